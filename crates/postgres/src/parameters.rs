//! libpq's connection parameters: from a URL, or else from the environment.

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;

use crate::Error;

/// Each parameter that the environment can give, with its variable.
const VARIABLES: [(&str, &str); 16] = [
    ("application_name", "PGAPPNAME"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("dbname", "PGDATABASE"),
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("load_balance_hosts", "PGLOADBALANCEHOSTS"),
    ("options", "PGOPTIONS"),
    ("passfile", "PGPASSFILE"),
    ("password", "PGPASSWORD"),
    ("port", "PGPORT"),
    ("sslmode", "PGSSLMODE"),
    ("sslnegotiation", "PGSSLNEGOTIATION"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("user", "PGUSER"),
];

const DEFAULTS: [(&str, &str); 6] = [
    ("application_name", "braidstream"),
    ("connect_timeout", "10"),
    // The client library's own defaults would notice a dead server after two hours.
    ("keepalives_idle", "15"),
    ("keepalives_interval", "5"),
    ("keepalives_retries", "3"),
    // In milliseconds. No keep-alive is sent while data is unacknowledged.
    ("tcp_user_timeout", "30000"),
];

/// Values by name. They are bytes, since a password need not be text.
pub(crate) struct Parameters(BTreeMap<String, Vec<u8>>);

impl Parameters {
    pub(crate) fn read(
        url: &str,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Self, Error> {
        let mut values = of_url(url)?;
        let is_whole = values.contains_key("host") && values.contains_key("dbname");
        if !is_whole && variable("PGSERVICE").is_some() {
            return Err(Error::url("PGSERVICE is not read, so name the host and the database"));
        }
        let given = VARIABLES.into_iter().filter_map(|(name, it)| Some((name, variable(it)?)));
        for (name, value) in given.chain(DEFAULTS.map(|(name, value)| (name, value.to_owned()))) {
            values.entry(name.to_owned()).or_insert(value.into());
        }
        Ok(Self(values))
    }

    pub(crate) fn take_bytes(&mut self, name: &str) -> Option<Vec<u8>> {
        self.0.remove(name).filter(|value| !value.is_empty())
    }

    pub(crate) fn take(&mut self, name: &str) -> Option<String> {
        self.take_bytes(name).map(|value| String::from_utf8_lossy(&value).into_owned())
    }

    /// A parameter that has one value for each host.
    pub(crate) fn take_list(&mut self, name: &str) -> Vec<String> {
        self.take(name).iter().flat_map(|list| list.split(',')).map(str::to_owned).collect()
    }

    /// What has not been taken, as a URL that the client library reads.
    pub(crate) fn into_url(self) -> String {
        let encode = |text: &[u8]| {
            percent_encoding::percent_encode(text, percent_encoding::NON_ALPHANUMERIC).to_string()
        };
        let given = self.0.iter().filter(|(_, value)| !value.is_empty());
        let pairs = given.map(|(name, it)| format!("{}={}", encode(name.as_bytes()), encode(it)));
        format!("postgres://?{}", Vec::from_iter(pairs).join("&"))
    }
}

pub(crate) fn without_scheme(url: &str) -> Option<&str> {
    url.strip_prefix("postgres://").or_else(|| url.strip_prefix("postgresql://"))
}

fn of_url(url: &str) -> Result<BTreeMap<String, Vec<u8>>, Error> {
    let rest = without_scheme(url)
        .ok_or_else(|| Error::url("it must start with postgres:// or postgresql://"))?;
    let (authority, tail) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    // Otherwise a part of the password could pass for a host or a database, and be shown.
    if tail.contains('@') || authority.matches('@').count() > 1 {
        let reason = "in a user, password or parameter, write @ as %40, / as %2F and ? as %3F";
        return Err(Error::url(reason));
    }
    let (path, query) = tail.split_once('?').unwrap_or((tail, ""));
    let (login, servers) = authority.split_once('@').unwrap_or(("", authority));
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let (hosts, ports): (Vec<_>, Vec<_>) = servers.split(',').map(host_and_port).unzip();
    let (hosts, ports) = (hosts.join(","), ports.join(","));
    let dbname = path.strip_prefix('/').unwrap_or(path);

    let mut parameters = BTreeMap::<String, Vec<u8>>::new();
    for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
        let (name, value) = parameter
            .split_once('=')
            .ok_or_else(|| Error::url("every parameter must have the form NAME=VALUE"))?;
        let stored = parameters.entry(percent_decode_str(name).decode_utf8_lossy().into());
        match stored.or_default() {
            list if !list.is_empty() && ["host", "hostaddr", "port"].contains(&name) => {
                list.push(b',');
                list.extend(percent_decode_str(value));
            }
            single => *single = percent_decode_str(value).collect(),
        }
    }
    let parts = [
        ("user", user),
        ("password", password),
        ("host", &hosts),
        ("port", &ports),
        ("dbname", dbname),
    ];
    for (name, part) in parts.into_iter().filter(|(_, part)| !part.is_empty()) {
        parameters.entry(name.to_owned()).or_insert_with(|| percent_decode_str(part).collect());
    }
    Ok(parameters)
}

fn host_and_port(server: &str) -> (&str, &str) {
    match server.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((host, rest)) => (host, rest.strip_prefix(':').unwrap_or(rest)),
        None => server.split_once(':').unwrap_or((server, "")),
    }
}
