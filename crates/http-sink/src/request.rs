//! One request: its headers, its login and its body.

use std::io::{self, Read, Write};
use std::time::{Duration, SystemTime};

use braidstream_credentials::{Credentials, Token};
use braidstream_sink::kit::{Line, tls};
use braidstream_sink::{Lease, Probe, SinkError};
use flate2::Compression;
use flate2::write::GzEncoder;
use ureq::http::header::{AUTHORIZATION, CONTENT_ENCODING, CONTENT_TYPE, EXPECT};
use ureq::http::{HeaderMap, HeaderValue, Request};
use ureq::{Agent, Proxy};

use super::address::Address;
use super::answer::Answer;
use super::signature::Secrets;

/// Just under what nginx, and so many an ingress, takes by default.
pub(super) const LARGEST_BODY: usize = 1_000_000;
/// How long connecting may take, and one read or write.
const SILENCE: Duration = Duration::from_secs(60);
const LONGEST_REQUEST: Duration = Duration::from_secs(600);
/// An answer's body is read only so that its connection can be used again.
const LONGEST_DRAIN: u64 = 1 << 20;

/// What all requests of one sink share.
pub(super) struct Requests {
    agent: Agent,
    pub(super) address: Address,
    pub(super) headers: HeaderMap,
    pub(super) secrets: Secrets,
    identity: Option<Credentials>,
    pub(super) gzip: bool,
}

impl Requests {
    pub(super) fn new(address: Address) -> Self {
        let (headers, secrets, identity, gzip) = Default::default();
        Self {
            agent: Self::agent(Proxy::try_from_env()),
            address,
            headers,
            secrets,
            identity,
            gzip,
        }
    }

    pub(super) fn identify(&mut self, identity: Credentials) {
        // A proxy could read the token.
        if self.address.uri.scheme_str() == Some("http") {
            self.agent = Self::agent(None);
        }
        self.identity = Some(identity);
    }

    fn agent(proxy: Option<Proxy>) -> Agent {
        let config = Agent::config_builder()
            .proxy(proxy)
            .tls_config(tls())
            .http_status_as_error(false)
            // Following one would turn the POST into a GET, whose 200 would acknowledge nothing.
            .max_redirects(0)
            .user_agent(concat!("braidstream/", env!("CARGO_PKG_VERSION")))
            .timeout_connect(Some(SILENCE))
            .timeout_per_read(Some(SILENCE))
            .timeout_per_write(Some(SILENCE))
            .timeout_global(Some(LONGEST_REQUEST));
        config.build().into()
    }

    async fn token(&self) -> Result<Option<Token>, braidstream_credentials::Error> {
        let Some(identity) = &self.identity else { return Ok(None) };
        identity.token().await.map(Some)
    }

    /// The user's headers, the URL's login, and the identity token.
    fn login(&self, token: Option<&Token>) -> Result<HeaderMap, SinkError> {
        let mut headers = self.headers.clone();
        if let Some(login) = &self.address.authorization {
            headers.entry(AUTHORIZATION).or_insert(login.try_into()?);
        }
        if let Some(token) = token {
            let mut bearer = HeaderValue::try_from(format!("Bearer {}", token.secret()))?;
            bearer.set_sensitive(true);
            // Cloud Run checks this one instead, and leaves the other to the service.
            let is_taken = headers.contains_key(AUTHORIZATION);
            headers.insert(
                if is_taken { "x-serverless-authorization" } else { "authorization" },
                bearer,
            );
        }
        Ok(headers)
    }

    /// Asks again with a fresh token if the server finds the first one stale.
    pub(super) async fn post(
        &self,
        id: &str,
        lines: &[Line],
        lease: &Lease,
    ) -> Result<Answer, SinkError> {
        let mut may_renew = self.identity.as_ref();
        loop {
            let token = match self.token().await {
                Ok(token) => token,
                Err(error) if error.is_transient() => {
                    return Ok(Answer::Later(format!("must wait: {error}"), Duration::ZERO));
                }
                Err(error) => return Ok(Answer::Refused(format!("cannot be called: {error}"))),
            };
            let (status, answer) =
                self.send(self.request(id, lines, token.as_ref())?, lease).await?;
            match (status, may_renew.take().zip(token)) {
                (Some(401), Some((identity, token))) => identity.refused(&token),
                (Some(status @ (401 | 403)), _) if self.identity.is_some() => {
                    return Ok(Answer::Refused(format!(
                        "answered {status} to the identity token; check its audience, and that the \
                         account has run.routes.invoke (roles/run.invoker) on the service"
                    )));
                }
                _ => return Ok(answer),
            }
        }
    }

    fn request(
        &self,
        id: &str,
        lines: &[Line],
        token: Option<&Token>,
    ) -> Result<Request<Vec<u8>>, SinkError> {
        let body = lines.iter().map(|line| &line.text[..]).collect::<Vec<_>>().concat();
        let mut headers = self.login(token)?;
        headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static("application/x-ndjson"));
        let counts =
            generations(lines).map(|it| format!("{};lines={}", it[0].generation, it.len()));
        headers.insert("braidstream-generations", Vec::from_iter(counts).join(", ").try_into()?);
        let now = jiff::Timestamp::now().as_second();
        if let Some(signature) = self.secrets.sign(id, now, &body) {
            headers.insert("webhook-id", id.try_into()?);
            headers.insert("webhook-timestamp", now.into());
            headers.insert("webhook-signature", signature.try_into()?);
        }
        // A server that hangs up on a large body would otherwise never be heard saying 413.
        if body.len() > LARGEST_BODY {
            headers.insert(EXPECT, HeaderValue::from_static("100-continue"));
        }
        let mut request = Request::post(self.address.uri.clone()).body(body)?;
        *request.headers_mut() = headers;
        Ok(request)
    }

    async fn send(
        &self,
        mut request: Request<Vec<u8>>,
        lease: &Lease,
    ) -> Result<(Option<u16>, Answer), SinkError> {
        let (agent, gzip, lease) = (self.agent.clone(), self.gzip, lease.clone());
        let send = move || {
            if gzip {
                let mut packer = GzEncoder::new(Vec::new(), Compression::fast());
                packer.write_all(request.body())?;
                *request.body_mut() = packer.finish()?;
                request.headers_mut().insert(CONTENT_ENCODING, HeaderValue::from_static("gzip"));
            }
            lease.check()?;
            let mut response = match agent.run(request) {
                Ok(response) => response,
                Err(error) => return Ok((None, Answer::of_error(&error))),
            };
            let answer = Answer::of_response(&response, SystemTime::now());
            let mut body = response.body_mut().as_reader().take(LONGEST_DRAIN);
            // The status is the whole answer, so a broken body changes nothing.
            let _ = io::copy(&mut body, &mut io::sink());
            Ok((Some(response.status().as_u16()), answer))
        };
        tokio::task::spawn_blocking(send).await?
    }

    /// Sends a `HEAD`, which many servers that take a `POST` do not know.
    pub(super) async fn probe(&self) -> Result<Probe, SinkError> {
        let (agent, place) = (self.agent.clone(), &self.address.shown);
        let mut request = Request::head(self.address.uri.clone()).body(())?;
        *request.headers_mut() = self.login(self.token().await?.as_ref())?;
        match tokio::task::spawn_blocking(move || agent.run(request)).await? {
            Ok(response) => {
                let found = format!("{place} answered {} to a HEAD", response.status());
                let is_usual = matches!(response.status().as_u16(), 200..300 | 405 | 501);
                Ok(if is_usual { Probe::Ready(found) } else { Probe::Doubtful(found) })
            }
            Err(error) => Err(format!("{place} {}", Answer::of_error(&error).trouble()).into()),
        }
    }
}

pub(super) fn generations(lines: &[Line]) -> impl Iterator<Item = &[Line]> {
    lines.chunk_by(|a, b| a.generation == b.generation)
}
