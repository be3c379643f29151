use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use rdkafka::ClientConfig;
use rdkafka::error::KafkaError;

use crate::{Error, Topic, java, oauth, properties};

/// Settings that pass through to librdkafka. A later value replaces an earlier one.
///
/// The Java client's names are understood where librdkafka has an equivalent, among them
/// `sasl.jaas.config` and trust stores in PEM. `Debug` shows names only.
#[derive(Clone, Default)]
pub struct Settings(BTreeMap<String, String>);

impl Settings {
    /// Sets one value.
    pub fn set(&mut self, key: &str, value: &str) -> Result<(), Error> {
        java::translate(key, value, &mut self.0)
    }

    /// The value of a setting, by librdkafka's name for it.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    /// Sets one value from `KEY=VALUE`.
    pub fn add_option(&mut self, option: &str) -> Result<(), Error> {
        let (key, value) = option.split_once('=').ok_or(Error::Option)?;
        self.set(key.trim(), value)
    }

    /// Sets every value in the text of a Java properties file.
    pub fn add_properties(&mut self, text: &str) -> Result<(), Error> {
        properties::parse(text)?.iter().try_for_each(|(key, value)| self.set(key, value))
    }

    /// Sets every value in a Java properties file, which is UTF-8 or else Latin-1.
    pub fn add_file(&mut self, path: &Path) -> Result<(), Error> {
        let bytes =
            std::fs::read(path).map_err(|source| Error::File { path: path.to_owned(), source })?;
        let text = String::from_utf8(bytes)
            .unwrap_or_else(|error| error.as_bytes().iter().copied().map(char::from).collect());
        self.add_properties(&text)
    }

    /// The configuration of a client: `defaults`, then these settings, then the topic's brokers.
    ///
    /// Set on the result whatever users may not change. Every value has been checked, because
    /// rdkafka's own error would quote it.
    #[doc(hidden)]
    pub fn client_config(
        &self,
        topic: &Topic,
        defaults: &[(&str, &str)],
    ) -> Result<ClientConfig, Error> {
        let mut config = ClientConfig::new();
        config.set("client.id", "braidstream");
        if self.needs_system_roots() {
            config.set("ssl.ca.location", "probe");
        }
        let settings = oauth::prepare(self.0.clone(), topic)?;
        let given = settings.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        for (key, value) in defaults.iter().copied().chain(given) {
            check(key, value)?;
            config.set(key, value);
        }
        config.remove("metadata.broker.list").set("bootstrap.servers", topic.brokers());
        Ok(config)
    }

    /// An OpenSSL that was built from source does not know where the system keeps its roots.
    fn needs_system_roots(&self) -> bool {
        cfg!(all(unix, feature = "vendored-openssl"))
            && !self.0.keys().any(|key| key.starts_with("ssl.ca."))
            && ["SSL_CERT_FILE", "SSL_CERT_DIR"].iter().all(|name| std::env::var_os(name).is_none())
    }
}

fn check(key: &str, value: &str) -> Result<(), Error> {
    match ClientConfig::new().set(key, value).create_native_config() {
        Ok(_) => Ok(()),
        // The description quotes only values from a fixed choice or a range, which are no secrets.
        Err(KafkaError::ClientConfig(_, description, ..)) => {
            let description = description.trim_end_matches(['\0', '\n']);
            Err(Error::setting(key, format!("{description}; see librdkafka's CONFIGURATION.md")))
        }
        Err(_) => Err(Error::setting(key, "it holds a NUL character")),
    }
}

impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn config(properties: &str) -> Result<ClientConfig, Error> {
        let mut settings = Settings::default();
        settings.add_properties(properties)?;
        settings.client_config(&"kafka://a:1/t".parse()?, &[])
    }

    #[test]
    fn a_java_client_file_works_as_it_is() {
        let config = config(
            r#"bootstrap.servers=elsewhere:9092
               sasl.mechanism=SCRAM-SHA-512
               sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required \
                   password="a username=\\"b;" \
                   username='me';
               ssl.truststore.type=PEM
               ssl.truststore.location=/etc/ca.pem
               key.serializer=org.apache.kafka.common.serialization.StringSerializer"#,
        )
        .unwrap();
        assert_eq!(config.get("bootstrap.servers"), Some("a:1"));
        assert_eq!(config.get("sasl.username"), Some("me"));
        assert_eq!(config.get("sasl.password"), Some("a username=\"b;"));
        assert_eq!(config.get("ssl.ca.location"), Some("/etc/ca.pem"));
    }

    #[test]
    fn a_refusal_names_the_setting_and_not_its_value() {
        for (line, reason) in [
            ("sasl.pasword=hunter2", "\"sasl.pasword\": No such configuration property"),
            ("ssl.truststore.location=hunter2.jks", "keytool"),
            ("sasl.jaas.config=Module required token=\"hunter2\";", "username and a password"),
        ] {
            let message = config(line).unwrap_err().to_string();
            assert!(message.contains(reason) && !message.contains("hunter2"), "{message}");
        }
    }

    #[test]
    fn codecs_and_security_are_built_in() {
        config("builtin.features=gzip,snappy,lz4,zstd,ssl,sasl_plain,sasl_scram").unwrap();
        config("builtin.features=sasl_gssapi").unwrap_err();
    }
}
