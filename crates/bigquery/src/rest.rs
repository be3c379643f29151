//! Requests to BigQuery's REST API.

use std::fmt;
use std::net::IpAddr;
use std::time::Duration;

use braidstream_credentials::Credentials;
use serde_json::Value;
use ureq::Agent;
use ureq::http::{HeaderValue, Request, Uri};

use crate::Error;
use crate::trouble::Trouble;

/// The reasons for which a 403 is about the moment, and not about rights.
const LIMITS: [&str; 2] = ["rateLimitExceeded", "quotaExceeded"];

#[derive(Debug)]
pub(crate) struct Rest {
    agent: Agent,
    origin: String,
    credentials: Option<Credentials>,
}

/// An answer that asking again would not change.
pub(crate) struct Answer {
    pub(crate) status: u16,
    pub(crate) body: Value,
}

impl Rest {
    pub(crate) fn new(url: &str, timeout: Duration) -> Result<Self, Error> {
        let is_origin = |uri: &Uri| {
            matches!(uri.scheme_str(), Some("http" | "https"))
                && uri.host().is_some_and(|host| !host.is_empty())
                && uri.path_and_query().is_none_or(|path| path == "/")
        };
        let Some(uri) = url.parse().ok().filter(is_origin).filter(|_| !url.contains(['@', '#']))
        else {
            let problem = "the BigQuery endpoint must be https://HOST or http://HOST:PORT";
            return Err(Error::Invalid(problem.to_owned()));
        };
        let mut config = Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .user_agent(concat!("braidstream/", env!("CARGO_PKG_VERSION")))
            .timeout_global(Some(timeout));
        let is_secure = uri.scheme_str() == Some("https");
        if is_secure {
            config = config.tls_config(braidstream_sink::kit::tls());
        } else if is_local(&uri) {
            // A proxy on another machine could not reach it.
            config = config.proxy(None);
        }
        Ok(Self {
            agent: config.build().into(),
            origin: url.trim_end_matches('/').to_owned(),
            credentials: is_secure.then(Credentials::google),
        })
    }

    /// A `POST` of `body`, or else a `GET`. Every message starts with `failure`.
    pub(crate) async fn call(
        &self,
        path: &str,
        body: Option<Value>,
        failure: &str,
    ) -> Result<Answer, Trouble> {
        let url = format!("{}/bigquery/v2/{path}", self.origin);
        let mut request = if body.is_some() { Request::post(url) } else { Request::get(url) };
        let mut login = None;
        if let Some(credentials) = &self.credentials {
            let token = credentials.token().await.map_err(|error| match error.is_transient() {
                true => Trouble::Passing(format!("{failure}: {error}")),
                false => Trouble::Login(format!("{failure}: {error}")),
            })?;
            let mut bearer = HeaderValue::try_from(format!("Bearer {}", token.secret()))
                .map_err(|_| Trouble::Login(format!("{failure}: the token is not plain text")))?;
            bearer.set_sensitive(true);
            request = request.header("authorization", bearer);
            if let Some(project) = token.quota_project() {
                request = request.header("x-goog-user-project", project);
            }
            login = Some((credentials, token));
        }
        let agent = self.agent.clone();
        let exchange = move || -> Result<Answer, ureq::Error> {
            let mut response = match body {
                Some(body) => agent.run(
                    request.header("content-type", "application/json").body(body.to_string())?,
                ),
                None => agent.run(request.body(())?),
            }?;
            let body = serde_json::from_slice(&response.body_mut().read_to_vec()?);
            Ok(Answer { status: response.status().as_u16(), body: body.unwrap_or_default() })
        };
        let outcome = tokio::task::spawn_blocking(exchange).await;
        let outcome = outcome.map_err(|error| Trouble::Final(error.into()))?;
        let answer = outcome.map_err(|error| self.unanswered(&error, failure))?;
        let message = format!("{failure}: {answer}");
        let reason = answer.body["error"]["errors"][0]["reason"].as_str().unwrap_or_default();
        match answer.status {
            200 if !answer.body.is_object() => {
                Err(Trouble::refusal(format!("{failure}: {} is not BigQuery", self.origin)))
            }
            401 => {
                login.inspect(|(credentials, token)| credentials.refused(token));
                Err(Trouble::Login(message))
            }
            403 if LIMITS.contains(&reason) => Err(Trouble::Passing(message)),
            408 | 429 | 500 | 502.. => Err(Trouble::Passing(message)),
            _ => Ok(answer),
        }
    }

    fn unanswered(&self, error: &ureq::Error, failure: &str) -> Trouble {
        let message = format!("{failure}: {} gave no answer ({error})", self.origin);
        // rustls's errors come wrapped in I/O errors, where their text tells them apart.
        if message.contains("invalid peer certificate") {
            Trouble::refusal(format!("{message}; name a private authority's file in SSL_CERT_FILE"))
        } else if matches!(error, ureq::Error::BadUri(_) | ureq::Error::Http(_)) {
            Trouble::refusal(message)
        } else {
            Trouble::Passing(message)
        }
    }
}

impl Answer {
    /// As the error of a call that needs `permission`.
    pub(crate) fn refusal(&self, failure: &str, permission: &str) -> Trouble {
        Trouble::refusal(match self.status {
            403 => format!("{failure}: {self}; the account needs {permission}"),
            _ => format!("{failure}: {self}"),
        })
    }
}

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "BigQuery answered {}", self.status)?;
        self.body["error"]["message"].as_str().map_or(Ok(()), |words| write!(f, " ({words:?})"))
    }
}

fn is_local(uri: &Uri) -> bool {
    let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}
