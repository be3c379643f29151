//! SASL/OAUTHBEARER, with Google's credentials or an OIDC endpoint.
//!
//! librdkafka asks its client's context for each token, and passes it one setting. So that setting
//! carries the whole login, and a context only has to call [`token`].

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use braidstream_credentials::{Credentials, Token};
use rdkafka::ClientConfig;
use rdkafka::client::OAuthToken;
use rdkafka::consumer::{BaseConsumer, ConsumerContext};
use serde_json::{Value, json};

use crate::{Error, Topic};

const PREFIX: &str = "sasl.oauthbearer.";
const LOGIN: &str = "sasl.oauthbearer.config";
const URL: &str = "sasl.oauthbearer.token.endpoint.url";
pub(crate) const METHOD: &str = "sasl.oauthbearer.method";
pub(crate) const ID: &str = "sasl.oauthbearer.client.id";
pub(crate) const SECRET: &str = "sasl.oauthbearer.client.secret";
pub(crate) const SCOPE: &str = "sasl.oauthbearer.scope";

/// Ends the reason for a missing token, if the next attempt may bring one.
pub const PASSING: &str = "(this may pass)";

/// What `ClientContext::generate_oauth_token` returns.
pub type Generated = Result<OAuthToken, Box<dyn std::error::Error>>;

/// For a consumer that needs a context for nothing else.
#[derive(Debug)]
pub struct Context;

impl rdkafka::ClientContext for Context {
    const ENABLE_REFRESH_OAUTH_TOKEN: bool = true;

    fn generate_oauth_token(&self, login: Option<&str>) -> Generated {
        token(login)
    }
}

impl ConsumerContext for Context {}

/// Folds the settings of an OAUTHBEARER login into one.
pub(crate) fn prepare(
    mut settings: BTreeMap<String, String>,
    topic: &Topic,
) -> Result<BTreeMap<String, String>, Error> {
    let is = |key, value: &str| {
        settings.get(key).is_some_and(|it: &String| it.trim().eq_ignore_ascii_case(value))
    };
    if !is("sasl.mechanisms", "OAUTHBEARER") || is("enable.sasl.oauthbearer.unsecure.jwt", "true") {
        return Ok(settings);
    }
    let (is_encrypted, is_plain) =
        (is("security.protocol", "SASL_SSL"), is("security.protocol", "SASL_PLAINTEXT"));
    let is_oidc = is(METHOD, "oidc") || settings.contains_key(URL);
    let [url, id, secret, scope, login, _] =
        [URL, ID, SECRET, SCOPE, LOGIN, METHOD].map(|key| settings.remove(key));
    if let Some(key) = settings.keys().find(|key| key.starts_with(PREFIX)) {
        return Err(Error::setting(
            key,
            "of OIDC, only a login with a client's secret is supported",
        ));
    }
    // Google's token opens far more than Kafka, so it crosses no network in the clear.
    if !(is_encrypted || is_plain && (is_oidc || topic.is_on_this_machine())) {
        return Err(Error::setting("security.protocol", "this OAUTHBEARER login needs SASL_SSL"));
    }
    let login = if is_oidc {
        let needed = |key, value: Option<String>| {
            value.ok_or_else(|| Error::setting(key, "a login with OIDC needs it"))
        };
        let (url, id, secret) = (needed(URL, url)?, needed(ID, id)?, needed(SECRET, secret)?);
        json!({ "url": url.trim(), "id": id, "secret": secret, "scope": scope })
    } else if id.is_some() || secret.is_some() {
        return Err(Error::setting(URL, "a login with OIDC needs it"));
    } else {
        let mut words = login.iter().flat_map(|it| it.split_whitespace());
        json!({ "principal": words.find_map(|word| word.strip_prefix("principal=")) })
    };
    settings.insert(LOGIN.to_owned(), login.to_string());
    Ok(settings)
}

/// Whether a client of this configuration must be polled before it can connect.
pub fn is_used(config: &ClientConfig) -> bool {
    config.get(LOGIN).is_some()
}

/// Lets a new consumer, which has no partitions yet, ask for its first token.
pub fn log_in<C: ConsumerContext>(consumer: &BaseConsumer<C>, config: &ClientConfig) {
    if is_used(config) {
        consumer.poll(Duration::from_millis(100));
    }
}

/// Gets a token for the login that librdkafka has passed to a context. It blocks.
pub fn token(login: Option<&str>) -> Generated {
    let login: Value = serde_json::from_str(login.unwrap_or_default()).unwrap_or_default();
    let field = |name| login[name].as_str();
    let explain = |error: braidstream_credentials::Error| match error.is_transient() {
        true => format!("{error} {PASSING}"),
        false => error.to_string(),
    };
    let (text, principal, token) = match (field("url"), field("id"), field("secret")) {
        (Some(url), Some(id), Some(secret)) => {
            let client = Credentials::oauth_client(url, id, secret, field("scope"));
            let token = Credentials::block_on(client.token()).map_err(explain)?;
            (token.secret().to_owned(), id.to_owned(), token)
        }
        _ if login.get("principal").is_none() => {
            return Err("the login is not ours to renew".into());
        }
        _ => {
            let google = Credentials::google();
            let token = Credentials::block_on(google.token()).map_err(explain)?;
            let principal = match field("principal") {
                Some(principal) => Some(principal.to_owned()),
                None => Credentials::block_on(google.identity()).map_err(explain)?.account,
            };
            let principal = principal.ok_or(
                "the Google credentials name no account; set sasl.oauthbearer.config=principal=NAME",
            )?;
            (for_managed_kafka(&token, &principal), principal, token)
        }
    };
    let lifetime_ms = since_epoch(token.expires()).as_millis().try_into()?;
    Ok(OAuthToken { token: text, principal_name: principal, lifetime_ms })
}

/// Google's brokers take the shape of a JWT, with the access token in place of its signature.
fn for_managed_kafka(token: &Token, principal: &str) -> String {
    let [now, expiry] = [SystemTime::now(), token.expires()].map(|it| since_epoch(it).as_secs());
    let header = json!({ "typ": "JWT", "alg": "GOOG_OAUTH2_TOKEN" });
    let claims =
        json!({ "exp": expiry, "iat": now, "iss": "Google", "scope": "kafka", "sub": principal });
    let parts = [header.to_string(), claims.to_string(), token.secret().to_owned()];
    parts.map(|part| URL_SAFE_NO_PAD.encode(part)).join(".")
}

fn since_epoch(time: SystemTime) -> Duration {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Settings;

    fn login(properties: &str) -> Result<Value, Error> {
        let mut settings = Settings::default();
        settings.add_properties(&format!(
            "sasl.mechanism=OAUTHBEARER\nsecurity.protocol=SASL_SSL\n{properties}"
        ))?;
        let config = settings.client_config(&"kafka://a:1/t".parse()?, &[])?;
        Ok(config.get(LOGIN).unwrap().parse().unwrap())
    }

    #[test]
    fn the_java_clients_files_name_the_same_logins() {
        let module = "sasl.jaas.config=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required";
        let google = "sasl.login.callback.handler.class=com.google.cloud.hosted.kafka.auth.GcpLoginCallbackHandler";
        assert_eq!(login(&format!("{module};\n{google}")).unwrap(), json!({ "principal": null }));
        let oidc = format!("{module} clientId='me' clientSecret='a b';\n{URL}=https://idp/token");
        let expected =
            json!({ "url": "https://idp/token", "id": "me", "secret": "a b", "scope": null });
        assert_eq!(login(&oidc).unwrap(), expected);
    }

    #[test]
    fn half_a_login_never_sends_googles_token_instead() {
        for (properties, named) in [
            ("sasl.oauthbearer.method=oidc", URL),
            ("sasl.oauthbearer.client.secret=hunter2", URL),
            ("sasl.oauthbearer.token.endpoint.url=https://idp", ID),
            ("sasl.oauthbearer.extensions=a=hunter2", "extensions"),
            ("sasl.login.callback.handler.class=com.example.Handler", "handler"),
            ("security.protocol=SASL_PLAINTEXT", "SASL_SSL"),
        ] {
            let message = login(properties).unwrap_err().to_string();
            assert!(message.contains(named) && !message.contains("hunter2"), "{message}");
        }
    }
}
