//! A topic's name, and where it is served.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use crate::Error;

const GLOBAL_ENDPOINT: &str = "https://pubsub.googleapis.com";

/// A topic that exists. As text it is `pubsub://PROJECT/TOPIC`.
///
/// It is reached on Google's global endpoint with Application Default Credentials, or on
/// `PUBSUB_EMULATOR_HOST` if that is set.
#[derive(Clone, Debug)]
pub struct Topic {
    project: String,
    id: String,
    endpoint: Option<String>,
    /// Clones share it, so each lane knows that the login has worked in another.
    pub(crate) has_taken_messages: Arc<AtomicBool>,
}

impl PartialEq for Topic {
    fn eq(&self, other: &Self) -> bool {
        (&self.project, &self.id, &self.endpoint) == (&other.project, &other.id, &other.endpoint)
    }
}

impl Eq for Topic {}

impl Topic {
    /// The topic with this id in this project.
    pub fn new(project: &str, id: &str) -> Result<Self, Error> {
        let is_made_of = |text: &str, signs: &str| {
            text.chars().all(|c| c.is_ascii_alphanumeric() || signs.contains(c))
        };
        if project.is_empty() || !is_made_of(project, "-_.:") {
            return Err(invalid("a project's id is made of letters, digits and - _ . :"));
        }
        if !(3..=255).contains(&id.len())
            || !id.starts_with(|c: char| c.is_ascii_alphabetic())
            || !is_made_of(id, "-_.~+%")
        {
            return Err(invalid(
                "a topic's id is 3 to 255 letters, digits and - _ . ~ + %, and begins with a letter",
            ));
        }
        let emulator = std::env::var("PUBSUB_EMULATOR_HOST").ok().filter(|host| !host.is_empty());
        let endpoint =
            emulator.map(|host| if host.contains("://") { host } else { format!("http://{host}") });
        Ok(Self {
            project: project.to_owned(),
            id: id.to_owned(),
            endpoint,
            has_taken_messages: Arc::default(),
        })
    }

    /// Another server, such as `https://us-east1-pubsub.googleapis.com`. Pub/Sub keeps order only
    /// within one region, so workers in several must all name the same.
    ///
    /// With `http://`, no credentials are looked for or sent.
    #[must_use]
    pub fn endpoint(self, url: impl Into<String>) -> Self {
        Self { endpoint: Some(url.into()), has_taken_messages: Arc::default(), ..self }
    }

    /// The server that will be called.
    pub fn url(&self) -> &str {
        self.endpoint.as_deref().unwrap_or(GLOBAL_ENDPOINT)
    }

    pub(crate) fn parent(&self) -> String {
        format!("projects/{}", self.project)
    }

    pub(crate) fn resource(&self) -> String {
        format!("{}/topics/{}", self.parent(), self.id)
    }

    /// For logs and errors.
    pub(crate) fn shown(&self) -> String {
        match &self.endpoint {
            Some(url) => format!("{} at {url}", self.resource()),
            None => self.resource(),
        }
    }

    pub(crate) fn refuses(&self, refusal: impl Into<String>) -> Error {
        Error::Refused { topic: self.shown(), refusal: refusal.into() }
    }
}

fn invalid(problem: &str) -> Error {
    Error::Invalid(format!("the destination is no Pub/Sub topic: {problem}"))
}

impl FromStr for Topic {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match text.strip_prefix("pubsub://").map(|rest| Vec::from_iter(rest.split('/'))).as_deref()
        {
            Some([project, id] | ["projects", project, "topics", id]) => Self::new(project, id),
            _ => Err(invalid("write pubsub://PROJECT/TOPIC")),
        }
    }
}

/// Without the endpoint, since every one leads to the same topic.
impl fmt::Display for Topic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "pubsub://{}/{}", self.project, self.id)
    }
}
