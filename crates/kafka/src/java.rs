//! The Java client's settings in librdkafka's words, so that one properties file serves both.

use std::collections::BTreeMap;

use crate::{Error, oauth};

/// These configure Java classes or a schema registry, not the connection.
const IGNORED: [&str; 8] = [
    "basic.auth.credentials.source",
    "basic.auth.user.info",
    "key.deserializer",
    "key.serializer",
    "schema.registry.url",
    "ssl.truststore.password",
    "value.deserializer",
    "value.serializer",
];

const RENAMED: [(&str, &str); 9] = [
    ("compression.type", "compression.codec"),
    ("max.request.size", "message.max.bytes"),
    ("sasl.mechanism", "sasl.mechanisms"),
    ("sasl.oauthbearer.client.credentials.client.id", oauth::ID),
    ("sasl.oauthbearer.client.credentials.client.secret", oauth::SECRET),
    ("ssl.keystore.certificate.chain", "ssl.certificate.pem"),
    ("ssl.keystore.key", "ssl.key.pem"),
    ("ssl.truststore.certificates", "ssl.ca.pem"),
    ("ssl.truststore.location", "ssl.ca.location"),
];

/// Puts one setting into `settings` under the name that librdkafka gives it.
pub(crate) fn translate(
    key: &str,
    value: &str,
    settings: &mut BTreeMap<String, String>,
) -> Result<(), Error> {
    let mut set = |key: &str, value: &str| drop(settings.insert(key.to_owned(), value.to_owned()));
    let lower = value.to_lowercase();
    let is_java_store = ["jks", "p12", "pkcs12"].iter().any(|kind| lower.ends_with(kind));
    match key {
        "sasl.jaas.config" if value.contains("OAuthBearerLoginModule") => {
            if value.contains("extension_") {
                return Err(Error::setting(key, "SASL extensions are not supported"));
            }
            let options =
                [("clientId", oauth::ID), ("clientSecret", oauth::SECRET), ("scope", oauth::SCOPE)];
            for (option, setting) in options {
                jaas_option(value, option).inspect(|found| set(setting, found));
            }
        }
        "sasl.login.callback.handler.class" => match value.trim().rsplit('.').next() {
            Some("GcpLoginCallbackHandler") => {}
            Some("OAuthBearerLoginCallbackHandler") => set(oauth::METHOD, "oidc"),
            _ => {
                return Err(Error::setting(key, "only Google's handler and Kafka's own are known"));
            }
        },
        "sasl.jaas.config" => {
            for (option, setting) in [("username", "sasl.username"), ("password", "sasl.password")]
            {
                let problem = "only OAUTHBEARER and logins with a username and a password work";
                let found = jaas_option(value, option);
                set(setting, &found.ok_or_else(|| Error::setting(key, problem))?);
            }
        }
        "ssl.truststore.type" | "ssl.truststore.location" if is_java_store => {
            let problem = "Java trust stores cannot be read; export the certificates with \
                           `keytool -list -rfc`, and name that file in ssl.ca.location";
            return Err(Error::setting(key, problem));
        }
        "ssl.keystore.type" | "ssl.keystore.location" if lower.ends_with("jks") => {
            let problem = "JKS files cannot be read; convert it with \
                           `keytool -importkeystore -deststoretype PKCS12`";
            return Err(Error::setting(key, problem));
        }
        "ssl.truststore.type" | "ssl.keystore.type" => {}
        "ssl.endpoint.identification.algorithm" if value.is_empty() => set(key, "none"),
        _ if IGNORED.contains(&key) => {}
        _ => set(RENAMED.iter().find(|(java, _)| *java == key).map_or(key, |pair| pair.1), value),
    }
    Ok(())
}

/// Finds `name="value"` in `Module required name="value" ...;`.
fn jaas_option(mut config: &str, name: &str) -> Option<String> {
    loop {
        let (before, after) = config.split_once('=')?;
        let value;
        (value, config) = jaas_value(after.trim_start())?;
        if before.split_whitespace().next_back() == Some(name) {
            return Some(value);
        }
    }
}

fn jaas_value(text: &str) -> Option<(String, &str)> {
    let Some(quote) = text.chars().next().filter(|c| ['"', '\''].contains(c)) else {
        let (value, rest) = text.split_at(text.find([' ', '\t', ';']).unwrap_or(text.len()));
        return Some((value.to_owned(), rest));
    };
    let mut value = String::new();
    let mut chars = text[1..].chars();
    loop {
        match chars.next()? {
            '\\' => value.push(chars.next()?),
            c if c == quote => return Some((value, chars.as_str())),
            c => value.push(c),
        }
    }
}
