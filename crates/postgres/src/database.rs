//! A database's address, parsed from a URL.

use std::fmt;
use std::net::IpAddr;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio_postgres::Config;

use crate::Error;
use crate::parameters::{Parameters, without_scheme};
use crate::session::Wanted;
use crate::tls::Tls;

const DEFAULT_PORT: u16 = 5432;
/// Where the usual builds of Postgres put their socket.
pub(crate) const DEFAULT_SOCKET: &str =
    if cfg!(target_os = "linux") { "/var/run/postgresql" } else { "/tmp" };

/// Where a database is and how to log in, parsed from a `postgres://` or `postgresql://` URL.
///
/// `Display` and `Debug` show the user, hosts and database, and never the password.
///
/// As with `psql`, what the URL leaves out comes from `PGHOST`, `PGDATABASE`, `PGUSER` and the other
/// variables of libpq, and a missing password from `~/.pgpass`.
///
/// | Parameter | Default |
/// |---|---|
/// | `sslmode`: `disable`, `allow`, `prefer`, `require`, `verify-ca` or `verify-full` | `prefer` |
/// | `sslrootcert`: a PEM file, or `system` | the system's, for `verify-full` |
/// | `target_session_attrs`: `any`, `read-write`, `read-only`, `primary`, `standby` or `prefer-standby` | `any` |
/// | `connect_timeout`, in seconds for each address of each host | 10 |
/// | `keepalives_idle`, `keepalives_interval`, `keepalives_retries` | 15, 5, 3 |
/// | `tcp_user_timeout`, in milliseconds that sent data may stay unacknowledged, on Linux | 30000 |
///
/// As in libpq, `prefer` and `require` check the server's certificate only if `sslrootcert` is
/// given, and a socket has no TLS. Client certificates and service files are not supported. Other
/// parameters are those of [`tokio_postgres::Config`].
#[derive(Clone, PartialEq, Eq)]
pub struct Database {
    /// What all servers have in common.
    pub(crate) config: Box<Config>,
    pub(crate) servers: Vec<Server>,
    pub(crate) wanted: Wanted,
    pub(crate) tls: Tls,
    pub(crate) password_file: Option<PathBuf>,
    pub(crate) primary: LastPrimary,
}

/// The server that was last found to be the primary. It is no part of the address.
#[derive(Clone, Default)]
pub(crate) struct LastPrimary(Arc<Mutex<Option<Server>>>);

impl LastPrimary {
    pub(crate) fn get(&self) -> MutexGuard<'_, Option<Server>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl PartialEq for LastPrimary {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for LastPrimary {}

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Server {
    /// A name, an address, or the directory of a socket.
    pub(crate) host: String,
    pub(crate) address: Option<IpAddr>,
    pub(crate) port: u16,
}

impl Database {
    /// Whether `text` starts as a Postgres URL does.
    pub fn is_url(text: &str) -> bool {
        without_scheme(text).is_some()
    }

    fn parse(url: &str, variable: impl Fn(&str) -> Option<String>) -> Result<Self, Error> {
        let mut parameters = Parameters::read(url, &variable)?;
        let servers = Server::list(&mut parameters)?;
        let wanted = Wanted::named(parameters.take("target_session_attrs").as_deref())?;
        let (mode, roots) = (parameters.take("sslmode"), parameters.take("sslrootcert"));
        let tls = Tls::new(mode.as_deref(), roots.as_deref()).map_err(Error::url)?;
        let password = parameters.take_bytes("password");
        let password_file = parameters.take("passfile").map(PathBuf::from);
        let password_file = password_file
            .or_else(|| variable("HOME").map(|home| PathBuf::from(home).join(".pgpass")));

        let mut config = Config::from_str(&parameters.into_url()).map_err(|error| {
            let cause = std::error::Error::source(&error);
            Error::url(cause.map_or(error.to_string(), ToString::to_string))
        })?;
        if let Some(password) = password {
            config.password(password);
        }
        Ok(Self {
            config: Box::new(config),
            servers,
            wanted,
            tls,
            password_file,
            primary: LastPrimary::default(),
        })
    }
}

impl Server {
    fn list(parameters: &mut Parameters) -> Result<Vec<Self>, Error> {
        let [hosts, addresses, ports] =
            ["host", "hostaddr", "port"].map(|it| parameters.take_list(it));
        let count = hosts.len().max(addresses.len()).max(1);
        if [&hosts, &addresses].iter().any(|list| ![0, count].contains(&list.len()))
            || ![0, 1, count].contains(&ports.len())
        {
            return Err(Error::url("its lists of hosts, addresses and ports differ in length"));
        }
        let server = |index: usize| {
            let given = |list: &[String]| {
                list.get(index).or(list.first()).filter(|it| !it.is_empty()).cloned()
            };
            let address = given(&addresses).map(|it| it.parse()).transpose();
            let port = given(&ports).map_or(Ok(DEFAULT_PORT), |it| it.parse());
            Ok(Self {
                host: given(&hosts).or(given(&addresses)).unwrap_or(DEFAULT_SOCKET.to_owned()),
                address: address.map_err(|_| Error::url("a hostaddr is no IP address"))?,
                port: port.map_err(|_| Error::url("a port is no number from 0 to 65535"))?,
            })
        };
        (0..count).map(server).collect()
    }

    pub(crate) fn is_socket(&self) -> bool {
        self.address.is_none() && self.host.starts_with('/')
    }
}

impl FromStr for Database {
    type Err = Error;

    fn from_str(url: &str) -> Result<Self, Error> {
        Self::parse(url, |name| std::env::var(name).ok().filter(|value| !value.is_empty()))
    }
}

impl fmt::Display for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("postgres://")?;
        if let Some(user) = self.config.get_user() {
            write!(f, "{user}@")?;
        }
        for (index, Server { host, port, .. }) in self.servers.iter().enumerate() {
            f.write_str(if index == 0 { "" } else { "," })?;
            match host.contains(':') && !host.starts_with('/') {
                true => write!(f, "[{host}]:{port}")?,
                false => write!(f, "{}:{port}", host.replace('/', "%2F"))?,
            }
        }
        write!(f, "/{}", self.config.get_dbname().unwrap_or_default())
    }
}

impl fmt::Debug for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Database({self})")
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn parse(url: &str) -> Result<Database, Error> {
        Database::parse(url, |_| None)
    }

    #[test]
    fn the_password_is_never_shown() {
        for (url, shown) in [
            ("postgres://app:hunter2@db/shop", "postgres://app@db:5432/shop"),
            ("postgresql://db:6/shop?user=app&password=hunter2", "postgres://app@db:6/shop"),
            ("postgres://app:a%40hunter2@[::1]:7,b/shop", "postgres://app@[::1]:7,b:5432/shop"),
        ] {
            let database = parse(url).unwrap();
            assert_eq!(database.to_string(), shown);
            assert!(!format!("{database:?}").contains("hunter2"));
        }
    }

    #[test]
    fn a_bad_url_is_explained_without_its_password() {
        for (url, explanation) in [
            ("mysql://app:hunter2@db/shop", "must start with"),
            ("postgres://app:a@hunter2@db/shop", "%40"),
            ("postgres://app:1/hunter2@db/shop", "%2F"),
            ("postgres://app:hunter2@db:port/shop", "port"),
            ("postgres://app:hunter2@a,b/shop?port=1,2,3", "differ in length"),
            ("postgres://app:hunter2@db/shop?target_session_attrs=master", "primary"),
            ("postgres://db/shop?password=a&hunter2", "NAME=VALUE"),
            ("postgres://app:hunter2@db/shop?sslmode=on", "verify-full"),
            ("postgres://app:hunter2@db/shop?sslmode=verify-ca", "sslrootcert"),
            ("postgres://app:hunter2@db/shop?sslmode=require&sslrootcert=system", "verify-full"),
            ("postgres://app:hunter2@db/shop?colour=red", "colour"),
        ] {
            let message = parse(url).unwrap_err().to_string();
            assert!(message.contains(explanation) && !message.contains("hunter2"), "{message}");
        }
    }

    #[test]
    fn the_url_wins_over_the_environment_and_the_defaults() {
        let variable = |name: &str| (name == "PGPASSWORD").then(|| "outer".to_owned());
        let bare = Database::parse("postgres://app@db", variable).unwrap().config;
        assert_eq!(bare.get_password(), Some(&b"outer"[..]));
        assert_eq!(bare.get_keepalives_idle(), Duration::from_secs(15));
        assert_eq!(bare.get_tcp_user_timeout(), Some(&Duration::from_secs(30)));

        let full =
            Database::parse("postgres://app:inner@db?keepalives_idle=2", variable).unwrap().config;
        assert_eq!(full.get_password(), Some(&b"inner"[..]));
        assert_eq!(full.get_keepalives_idle(), Duration::from_secs(2));
    }

    #[test]
    fn the_environment_gives_what_the_url_leaves_out() {
        let known = [("PGHOST", "far"), ("PGPORT", "6"), ("PGUSER", "ops"), ("PGDATABASE", "shop")];
        let variable = |name: &str| known.iter().find(|it| it.0 == name).map(|it| it.1.to_owned());
        for (url, shown) in [
            ("postgres://", "postgres://ops@far:6/shop"),
            ("postgres://db/", "postgres://ops@db:6/shop"),
            ("postgres://app@:7/a%20b", "postgres://app@far:7/a b"),
            ("postgres://a:1,b", "postgres://ops@a:1,b:5432/shop"),
            ("postgres://db/one?host=/run/pg&dbname=two", "postgres://ops@%2Frun%2Fpg:6/two"),
            ("postgres://?host=a&host=b", "postgres://ops@a:6,b:6/shop"),
        ] {
            assert_eq!(Database::parse(url, variable).unwrap().to_string(), shown);
        }
    }

    #[test]
    fn a_service_is_refused_where_it_would_choose_the_database() {
        let variable = |name: &str| (name == "PGSERVICE").then(|| "shop".to_owned());
        let error = Database::parse("postgres://db", variable).unwrap_err();
        assert!(error.to_string().contains("PGSERVICE"), "{error}");
        Database::parse("postgres://db/shop", variable).unwrap();
    }
}
