//! A URL, split into what is sent and what may be shown.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use braidstream_sink::Error;
use percent_encoding::percent_decode_str;
use ureq::http::Uri;
use url::{Url, form_urlencoded};

/// A query parameter whose name ends in one of these can be rotated without a new destination.
const CREDENTIALS: [&str; 10] = [
    "accesskey",
    "apikey",
    "auth",
    "authorization",
    "credential",
    "password",
    "secret",
    "sig",
    "signature",
    "token",
];

pub(super) struct Address {
    /// Without the login.
    pub(super) uri: Uri,
    pub(super) authorization: Option<String>,
    /// The origin, and a fingerprint of the path and the query, since either may be a secret.
    pub(super) shown: String,
    /// Whether nobody on the way can read a request.
    pub(super) is_private: bool,
}

impl Address {
    pub(super) fn parse(text: &str) -> Result<Self, Error> {
        let invalid = |problem: &dyn std::fmt::Display| {
            Error::Invalid(format!("the destination is no valid HTTP URL: {problem}"))
        };
        let mut url = Url::parse(text).map_err(|error| invalid(&error))?;
        if !["http", "https"].contains(&url.scheme()) {
            return Err(invalid(&"it starts with neither https:// nor http://"));
        }
        let authorization = (!url.username().is_empty() || url.password().is_some()).then(|| {
            let login = format!("{}:{}", url.username(), url.password().unwrap_or_default());
            format!("Basic {}", STANDARD.encode(Vec::from_iter(percent_decode_str(&login))))
        });
        let origin = url.origin().ascii_serialization();
        let shown = match fingerprint(&url) {
            Some(fingerprint) => format!("{origin}/#{fingerprint:08x}"),
            None => origin.clone(),
        };
        let is_private = url.scheme() == "https"
            || matches!(url.host_str(), Some("127.0.0.1" | "[::1]" | "localhost"));
        url.set_fragment(None);
        let uri = format!("{origin}{}", &url[url::Position::BeforePath..]);
        Ok(Self {
            uri: uri.parse().map_err(|error| invalid(&error))?,
            authorization,
            shown,
            is_private,
        })
    }
}

/// 32 bits of FNV-1a: enough to tell two places apart, and too few to give a token away. It is
/// stored, so it must not change.
fn fingerprint(url: &Url) -> Option<u32> {
    let is_credential = |name: &str| {
        let name = name.to_lowercase().replace(['-', '_'], "");
        name == "key" || CREDENTIALS.iter().any(|ending| name.ends_with(ending))
    };
    let mut pairs: Vec<_> = url.query_pairs().filter(|(name, _)| !is_credential(name)).collect();
    pairs.sort();
    let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
    let place = format!("{}?{query}", url.path());
    let mix = |hash: u32, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    (place != "/?").then(|| place.bytes().fold(0x811c_9dc5, mix))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(url: &str) -> String {
        Address::parse(url).unwrap().shown
    }

    #[test]
    fn places_differ_and_credentials_do_not() {
        let plain = shown("https://example.com/in?a=1&b=2");
        assert_eq!(plain, "https://example.com/#58359560");
        assert_eq!(plain, shown("https://me:pw@EXAMPLE.com:443/in?b=2&api_key=x&a=1&Token=y#z"));
        assert_ne!(plain, shown("https://example.com/out?a=1&b=2"));
        assert_ne!(plain, shown("https://example.com/in?a=1&b=3"));
        assert_eq!(shown("http://[::1]:81/?key=x"), "http://[::1]:81");
    }

    #[test]
    fn a_login_becomes_a_header() {
        let address = Address::parse("https://me:a%40b+c&d%FF@example.com/in?x=1#y").unwrap();
        assert_eq!(address.uri, "https://example.com/in?x=1");
        assert_eq!(address.authorization.unwrap()[6..], STANDARD.encode(b"me:a@b+c&d\xff"));
    }

    #[test]
    fn plain_http_is_private_only_on_this_machine() {
        let urls = ["https://example.com", "http://127.0.0.1:1", "http://127.0.0.1.example.com"];
        assert_eq!(urls.map(|url| Address::parse(url).unwrap().is_private), [true, true, false]);
    }

    #[test]
    fn a_bad_url_is_not_repeated() {
        for url in ["https://me:hunter2@/", "https://me:hunter2/x", "ftp://hunter2"] {
            let message = Address::parse(url).err().unwrap().to_string();
            assert!(message.contains("HTTP URL") && !message.contains("hunter2"), "{message}");
        }
    }
}
