//! The HTTP proxy that the environment names, if any.

use http::Uri;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};

use crate::{Error, ErrorKind, socket};

/// gRPC's own clients read these, and take the first that is set.
const PROXY: [&str; 3] = ["grpc_proxy", "HTTPS_PROXY", "https_proxy"];
const EXCEPTIONS: [&str; 3] = ["no_grpc_proxy", "NO_PROXY", "no_proxy"];

/// Its `Debug` does not show the login.
#[derive(Clone, Debug)]
pub(crate) struct Proxy(Intercept);

impl Proxy {
    pub(crate) fn for_server(
        server: &Uri,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Option<Self>, Error> {
        let first = |names: [&'static str; 3]| {
            names
                .into_iter()
                .find_map(|name| Some((name, variable(name).filter(|it| !it.is_empty())?)))
        };
        let Some((name, url)) = first(PROXY).filter(|_| !is_local_emulator(server)) else {
            return Ok(None);
        };
        let exceptions = first(EXCEPTIONS).unwrap_or_default().1;
        let port = format!(":{}", server.port_u16().unwrap_or(443));
        let exceptions: Vec<_> =
            exceptions.split(',').map(|it| it.trim().trim_end_matches(&port)).collect();
        let ask = |url: &str| {
            Matcher::builder().all(url).no(exceptions.join(",")).build().intercept(server)
        };
        if exceptions.contains(&"*") || ask("http://proxy").is_none() {
            return Ok(None);
        }
        // Its value is not repeated, since it may hold a password.
        let proxy = ask(url.trim()).filter(|proxy| proxy.uri().scheme_str() == Some("http"));
        let problem = format!("{name} names no HTTP proxy; write http://[USER:PASSWORD@]HOST:PORT");
        proxy.map(|it| Some(Self(it))).ok_or_else(|| Error::new(ErrorKind::InvalidOptions, problem))
    }

    pub(crate) fn address(&self) -> String {
        self.0.uri().authority().map(ToString::to_string).unwrap_or_default()
    }

    pub(crate) fn tunnel(&self) -> Tunnel<HttpConnector> {
        let tunnel = Tunnel::new(self.0.uri().clone(), socket::direct());
        self.0.basic_auth().cloned().into_iter().fold(tunnel, Tunnel::with_auth)
    }
}

/// A proxy on another machine could not reach it.
fn is_local_emulator(server: &Uri) -> bool {
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
    let is_loopback = host.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback());
    server.scheme_str() == Some("http") && (is_loopback || host == "localhost")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn proxy(server: &str, url: &str, exceptions: &str) -> Result<Option<String>, Error> {
        let variable = |name: &str| match name {
            "https_proxy" => Some(url.to_owned()),
            "no_proxy" => Some(exceptions.to_owned()),
            _ => Some(String::new()),
        };
        Ok(Proxy::for_server(&server.parse().unwrap(), variable)?.map(|it| it.address()))
    }

    #[test]
    fn exceptions_are_domains_addresses_or_networks() {
        for (server, exceptions, tunnels) in [
            ("https://data.example.com", "", true),
            ("https://data.example.com", "localhost, .example.com", false),
            ("https://data.example.com", "EXAMPLE.com:443", false),
            ("https://data.example.com", "example.com:80,ample.com", true),
            ("https://10.1.2.3:7", "10.0.0.0/8", false),
            ("https://10.1.2.3:7", "*", false),
            ("http://emulator:8086", "", true),
            ("http://localhost:8086", "", false),
            ("http://[::1]:8086", "", false),
        ] {
            let found = proxy(server, "me:hunter2@gate:3128", exceptions).unwrap();
            assert_eq!(found.as_deref(), tunnels.then_some("gate:3128"), "{server} {exceptions}");
        }
    }

    #[test]
    fn a_proxy_that_cannot_be_used_is_not_passed_over() {
        for url in ["socks5://me:hunter2@gate:1", "https://me:hunter2@gate", "hunter2 gate"] {
            let message = proxy("https://example.com", url, "").unwrap_err().to_string();
            assert!(message.contains("https_proxy") && !message.contains("hunter2"), "{message}");
            assert_eq!(proxy("https://example.com", url, "example.com"), Ok(None));
        }
    }
}
