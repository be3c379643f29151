use std::fmt;
use std::str::FromStr;

use crate::Error;

/// A topic and the brokers to ask for it: `kafka://HOST:PORT[,HOST:PORT...]/TOPIC`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Topic {
    brokers: String,
    name: String,
}

impl Topic {
    /// The brokers, separated by commas.
    pub fn brokers(&self) -> &str {
        &self.brokers
    }

    /// The topic's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Another topic on the same brokers.
    pub fn sibling(&self, name: &str) -> Result<Self, Error> {
        format!("kafka://{}/{name}", self.brokers).parse()
    }

    pub(crate) fn is_on_this_machine(&self) -> bool {
        let mut hosts = self.brokers.split(',').map(|it| it.rsplit_once(':').map_or(it, |it| it.0));
        hosts.all(|host| ["localhost", "127.0.0.1", "[::1]"].contains(&host))
    }
}

impl FromStr for Topic {
    type Err = Error;

    fn from_str(address: &str) -> Result<Self, Error> {
        let refuse = |problem| Err(Error::Address(problem));
        let Some(rest) = address.strip_prefix("kafka://") else {
            return refuse("does not start with kafka://");
        };
        if rest.contains(['@', '?']) {
            return refuse("takes no credentials or parameters, which belong in the settings");
        }
        let (brokers, name) = rest.split_once('/').unwrap_or((rest, ""));
        if !brokers.split(',').all(is_broker) {
            return refuse("has a broker that is not HOST or HOST:PORT");
        }
        if name.is_empty() {
            return refuse("names no topic");
        }
        let allowed = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
        if name.len() > 249 || name == "." || name == ".." || !name.chars().all(allowed) {
            return refuse("needs a topic of at most 249 letters, digits, dots, _ and -");
        }
        Ok(Self { brokers: brokers.to_owned(), name: name.to_owned() })
    }
}

fn is_broker(broker: &str) -> bool {
    let host = match broker.rsplit_once(':').filter(|_| !broker.ends_with(']')) {
        Some((host, port)) if port.parse::<u16>().is_ok() => host,
        Some(_) => return false,
        None => broker,
    };
    !host.is_empty() && !host.contains(char::is_whitespace)
}

impl fmt::Display for Topic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "kafka://{}/{}", self.brokers, self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_has_brokers_and_a_topic() {
        let address = "kafka://a:9092,[::1]:9093,[::2],b/shop.public-1_x";
        let topic: Topic = address.parse().unwrap();
        assert_eq!(topic.brokers(), "a:9092,[::1]:9093,[::2],b");
        assert_eq!(topic.name(), "shop.public-1_x");
        assert_eq!(topic.to_string(), address);
    }

    #[test]
    fn a_bad_address_is_explained_and_not_repeated() {
        for (address, reason) in [
            ("http://a/t", "does not start"),
            ("kafka://a:9092", "no topic"),
            ("kafka:///t", "HOST or HOST:PORT"),
            ("kafka://a:99999/t", "HOST or HOST:PORT"),
            ("kafka://a,/t", "HOST or HOST:PORT"),
            ("kafka://a/t/u", "249"),
            ("kafka://me:hunter2@a/t", "credentials"),
        ] {
            let message = address.parse::<Topic>().unwrap_err().to_string();
            assert!(message.contains(reason) && !message.contains("hunter2"), "{message}");
        }
    }
}
