//! Batches of JSON lines, posted to a URL.

use std::fmt;

use braidstream_credentials::Credentials;
use braidstream_sink::kit::{self, Backoff, Line, too_large};
use braidstream_sink::{Batch, DeadLetters, Error, JsonEncoder, Probe, Sink, SinkError};
use ureq::http::{HeaderName, HeaderValue};

use crate::address::Address;
use crate::answer::Answer;
use crate::refusals::Refusals;
use crate::request::{LARGEST_BODY, Requests, generations};

/// The header of generations then stays well within the 8 KiB that servers take.
const MOST_GENERATIONS: usize = 128;

/// Posts JSON lines, one request at a time, and acknowledges on a 2xx.
///
/// Failed connections, 408, 425, 429 and most 5xx are tried again for ever, with backoff and after
/// any `Retry-After`. A 413 halves the request. Any other answer, redirects included, is an error,
/// unless it is one that [sets a line aside](Self::set_aside_on).
/// A request whose answer was lost is sent again, so the server may see its lines twice.
///
/// The lines of a request are in order of their [`Generation`](braidstream_sink::Generation), and the header
/// `Braidstream-Generations: 3;lines=20, 7;lines=1` says how many have which. Nothing is sent once
/// the worker's lease has lapsed.
///
/// Logs, errors and the destination show the URL's origin and a fingerprint of the rest.
pub struct Http {
    requests: Requests,
    encoder: JsonEncoder,
    dead_letters: Option<DeadLetters>,
    refusals: Refusals,
    body_limit: usize,
}

impl Http {
    /// A sink for `url`. A login in it is sent as basic authentication.
    ///
    /// The system's authorities are trusted, or those in `SSL_CERT_FILE` and `SSL_CERT_DIR`.
    pub fn new(url: &str, encoder: JsonEncoder) -> Result<Self, Error> {
        Ok(Self {
            requests: Requests::new(Address::parse(url)?),
            encoder,
            dead_letters: None,
            refusals: Refusals::default(),
            body_limit: LARGEST_BODY,
        })
    }

    /// Sends this header with every request. Its value is treated as a secret.
    pub fn header(mut self, name: &str, value: &str) -> Result<Self, Error> {
        let invalid = |problem| Error::Invalid(format!("an HTTP header {problem}"));
        let name = HeaderName::try_from(name).map_err(|_| invalid("has a malformed name"))?;
        if ["content-length", "transfer-encoding", "expect"].contains(&name.as_str()) {
            return Err(invalid("that frames the body cannot be set"));
        }
        let value = HeaderValue::try_from(value).ok().filter(|value| value.to_str().is_ok());
        let mut value = value.ok_or_else(|| invalid("has a value that is not printable ASCII"))?;
        value.set_sensitive(true);
        self.requests.headers.insert(name, value);
        Ok(self)
    }

    /// Signs each request as [Standard Webhooks](https://www.standardwebhooks.com) does, with a
    /// secret like `whsec_BASE64`. Each secret that is added gives a signature of its own.
    ///
    /// `webhook-id` stays the same when a request is sent again, and no other request has it.
    pub fn signing_secret(mut self, secret: &str) -> Result<Self, Error> {
        self.requests.secrets.add(secret)?;
        Ok(self)
    }

    /// Compresses each body. The signature and the limit on its size concern the text.
    #[must_use]
    pub fn gzip(mut self) -> Self {
        self.requests.gzip = true;
        self
    }

    /// Sends an identity token of the process's Google service account, as Cloud Run wants. The
    /// `audience` is the service's URL. Plain `http://` is refused, except to this machine.
    pub fn google_audience(mut self, audience: &str) -> Result<Self, Error> {
        if !self.requests.address.is_private {
            return Err(Error::Invalid("an identity token is sent only over https://".into()));
        }
        self.requests.identify(Credentials::google_identity(audience));
        Ok(self)
    }

    /// Keeps a single line that gets a 413 there, instead of failing.
    #[must_use]
    pub fn dead_letters(self, dead_letters: DeadLetters) -> Self {
        Self { dead_letters: Some(dead_letters), ..self }
    }

    /// Halves a request that gets one of these statuses until it has found each line at fault, and
    /// puts those among the [dead letters](Self::dead_letters), without which it fails as before.
    ///
    /// If more than `limit` of the last 100 lines are at fault, the server is taken to be broken. The
    /// batch then fails, and none of its refused lines is set aside.
    ///
    /// A status must be from 400 to 499, and none that is about the login, the URL or the moment.
    pub fn set_aside_on(self, statuses: &[u16], limit: u8) -> Result<Self, Error> {
        Ok(Self { refusals: Refusals::new(statuses, limit)?, ..self })
    }

    /// How many of `lines` go into the next request: at least one.
    fn fitting(&self, lines: &[Line]) -> usize {
        let mut size = 0;
        let fits = |line: &&Line| {
            size += line.text.len();
            size <= self.body_limit
        };
        generations(lines).take(MOST_GENERATIONS).flatten().take_while(fits).count().max(1)
    }
}

impl Sink for Http {
    async fn write(&mut self, batch: Batch) -> Result<(), SinkError> {
        let lease = batch.lease().clone();
        let mut lines = kit::encode(&mut self.encoder, batch)?;
        // A key's generation only rises, so its changes stay in order.
        lines.sort_by_key(|line| line.generation);
        let (mut waiting, mut backoff) = (lines.as_slice(), Backoff::default());
        // How many of the first waiting lines are known to hold one at fault, and those found so far.
        let (mut suspects, mut at_fault) = (0_usize, Vec::new());
        // An id made of the text would be the same for a row that returns to an earlier state.
        let nonce = u128::from(getrandom::u64()?) << 64 | u128::from(getrandom::u64()?);
        while !waiting.is_empty() {
            let offered = if suspects == 0 { waiting } else { &waiting[..suspects.div_ceil(2)] };
            let (posted, rest) = waiting.split_at(self.fitting(offered));
            let place = &self.requests.address.shown;
            let id = format!("msg_{nonce:032x}_{}_{}", lines.len() - waiting.len(), posted.len());
            match (self.requests.post(&id, posted, &lease).await?, posted) {
                (Answer::Accepted, _) => {
                    self.refusals.note_accepted(posted.len());
                    suspects = suspects.saturating_sub(posted.len());
                    (waiting, backoff) = (rest, Backoff::default());
                }
                (Answer::Rejected(status, _), _)
                    if self.dead_letters.is_some() && self.refusals.blames_a_line(status) =>
                {
                    suspects = posted.len();
                    if let [line] = posted {
                        self.refusals
                            .note_refused()
                            .map_err(|it| format!("{place} answered {status} {it}"))?;
                        at_fault.push((line, status));
                        (waiting, suspects) = (rest, 0);
                    }
                }
                (Answer::TooLarge, [line]) => {
                    let remedy = "the server's limit on a request's body";
                    too_large(line, place, remedy, self.dead_letters.as_ref()).await?;
                    (waiting, suspects) = (rest, 0);
                }
                (Answer::TooLarge, _) => {
                    self.body_limit = posted.iter().map(|it| it.text.len()).sum::<usize>() / 2;
                }
                (Answer::Later(trouble, wait), _) => {
                    backoff.pause(&format!("{place} {trouble}"), wait, &lease).await?;
                }
                (Answer::Refused(refusal) | Answer::Rejected(_, refusal), _) => {
                    return Err(format!("{place} {refusal}").into());
                }
            }
        }
        if let Some(file) = &self.dead_letters {
            for (line, status) in at_fault {
                let (place, change) = (&self.requests.address.shown, kit::name(line));
                file.keep(line, &format!("{place} answered {status} to {change}")).await?;
            }
        }
        Ok(())
    }

    async fn probe(&mut self) -> Result<Probe, SinkError> {
        self.requests.probe().await
    }

    fn destination(&self) -> String {
        self.encoder.destination(&self.requests.address.shown)
    }
}

impl fmt::Debug for Http {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Http")
            .field("destination", &self.requests.address.shown)
            .finish_non_exhaustive()
    }
}
