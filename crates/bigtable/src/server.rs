//! Where a server is, and the way to it.

use std::time::Duration;

use http::Uri;
use tonic::transport::{Channel, ClientTlsConfig, Endpoint};

use crate::error::chain;
use crate::proxy::Proxy;
use crate::{Error, ErrorKind, socket};

#[derive(Clone, Debug)]
pub(crate) struct Server {
    pub(crate) endpoint: Endpoint,
    pub(crate) proxy: Option<Proxy>,
    /// How many bytes one read of the socket may take.
    pub(crate) read_ahead: usize,
}

impl Server {
    pub(crate) fn at(url: &str) -> Result<Self, Error> {
        Self::of("Bigtable", url)
    }

    pub(crate) fn of(service: &str, url: &str) -> Result<Self, Error> {
        let endpoint = settings(service, url)?;
        let proxy = Proxy::for_server(endpoint.uri(), |name| std::env::var(name).ok())?;
        Ok(Self { endpoint, proxy, read_ahead: 16 << 10 })
    }

    pub(crate) fn is_plaintext(&self) -> bool {
        self.endpoint.uri().scheme_str() == Some("http")
    }

    /// A connection that opens at its first call.
    pub(crate) fn connect(&self) -> Channel {
        match &self.proxy {
            Some(proxy) => socket::reading_ahead(&self.endpoint, proxy.tunnel(), self.read_ahead),
            None => socket::reading_ahead(&self.endpoint, socket::direct(), self.read_ahead),
        }
    }
}

/// The URL of the admin service that goes with a data service of Google's.
pub(crate) fn admin_url(data: &Uri) -> Option<String> {
    let host = data.host().filter(|host| host.ends_with(".googleapis.com"))?;
    let rest = host.trim_start_matches("batch-").strip_prefix("bigtable")?;
    rest.starts_with(['.', '-']).then(|| format!("https://bigtableadmin{rest}"))
}

fn settings(service: &str, url: &str) -> Result<Endpoint, Error> {
    let invalid = |message: String| Error::new(ErrorKind::InvalidOptions, message);
    if url.contains('@') {
        return Err(invalid(format!(
            "the {service} endpoint may not hold a user name or password"
        )));
    }
    let uri = url.parse::<Uri>().ok().filter(|uri| {
        matches!(uri.scheme_str(), Some("http" | "https"))
            && uri.host().is_some_and(|host| !host.is_empty())
            && uri
                .authority()
                .is_some_and(|all| uri.port().is_some() || uri.host() == Some(all.as_str()))
            && uri.path_and_query().is_none_or(|path| path == "/")
    });
    let uri = uri.ok_or_else(|| {
        invalid(format!("{url:?} is no {service} endpoint; write https://HOST or http://HOST:PORT"))
    })?;
    let endpoint = Endpoint::from(uri)
        .user_agent(concat!("braidstream/", env!("CARGO_PKG_VERSION")))
        .expect("the user agent is a valid header")
        .connect_timeout(socket::CONNECT_TIMEOUT)
        // As Google's Java client does. Servers hang up on clients that ping much more often.
        .http2_keep_alive_interval(Duration::from_secs(30))
        .keep_alive_timeout(Duration::from_secs(10));
    if endpoint.uri().scheme_str() == Some("http") {
        return Ok(endpoint);
    }
    braidstream_credentials::choose_ciphers();
    let tls = ClientTlsConfig::new().with_native_roots().timeout(Duration::from_secs(10));
    endpoint.tls_config(tls).map_err(|error| {
        let way_out = "install the system's root certificates, or set SSL_CERT_FILE";
        invalid(format!("cannot set up TLS for {url} ({}); {way_out}", chain(&error)))
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_of_googles_data_hosts_has_its_admin_host() {
        for (data, admin) in [
            ("bigtable.googleapis.com:443", Some("bigtableadmin.googleapis.com")),
            ("batch-bigtable.googleapis.com", Some("bigtableadmin.googleapis.com")),
            ("bigtable-vpc.p.googleapis.com", Some("bigtableadmin-vpc.p.googleapis.com")),
            ("bigtable.example.com", None),
        ] {
            let found = super::admin_url(&format!("https://{data}").parse().unwrap());
            assert_eq!(found, admin.map(|host| format!("https://{host}")));
        }
    }
}
