//! Requests to an OAuth token endpoint.

use std::time::Duration;

use reqwest::{Client, RequestBuilder, redirect};
use serde_json::Value;

use crate::error::{describe, stated_reason};
use crate::{Error, Token};

/// For an answer that does not say how long its token lasts.
const ASSUMED_LIFE: Duration = Duration::from_secs(300);

/// OAuth's client-credentials grant.
#[derive(Clone)]
pub(crate) struct OauthClient {
    pub(crate) url: String,
    pub(crate) id: String,
    pub(crate) secret: String,
    pub(crate) scope: Option<String>,
}

impl OauthClient {
    pub(crate) async fn token(&self) -> Result<Token, Error> {
        let mut form = vec![("grant_type", "client_credentials")];
        form.extend(self.scope.as_deref().map(|scope| ("scope", scope)));
        let request = post(&self.url, &form)?.basic_auth(&self.id, Some(&self.secret));
        token_in(&send(request).await?)
    }
}

pub(crate) fn client() -> Result<Client, Error> {
    // A redirect would carry the secret to a place that nobody has named.
    Client::builder().redirect(redirect::Policy::none()).build().map_err(failure)
}

pub(crate) fn post(url: &str, form: &[(&str, &str)]) -> Result<RequestBuilder, Error> {
    Ok(client()?.post(url).form(form))
}

pub(crate) async fn send(request: RequestBuilder) -> Result<Value, Error> {
    Ok(serde_json::from_str(&text_of(request.send().await).await?).unwrap_or_default())
}

pub(crate) async fn text_of(answer: reqwest::Result<reqwest::Response>) -> Result<String, Error> {
    let response = answer.map_err(failure)?;
    let (status, origin) = (response.status(), response.url().origin().ascii_serialization());
    let body = response.bytes().await.map_err(failure)?;
    let cause = format!("{origin} answered {status}{}", stated_reason(&body));
    match status.as_u16() {
        200..300 => Ok(String::from_utf8_lossy(&body).trim().to_owned()),
        408 | 429 | 500.. => Err(Error::outage(cause)),
        _ => Err(Error::refused(cause)),
    }
}

pub(crate) fn token_in(answer: &Value) -> Result<Token, Error> {
    let secret = answer["access_token"].as_str();
    let secret = secret.ok_or_else(|| Error::refused("the token server's answer holds none"))?;
    let life = &answer["expires_in"];
    // Some servers give a fraction, and some give text.
    let life = life.as_f64().or_else(|| life.as_str()?.parse().ok());
    let life = life.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    Ok(Token::new(secret, life.unwrap_or(ASSUMED_LIFE)))
}

pub(crate) fn failure(error: reqwest::Error) -> Error {
    let origin = error.url().map(|url| url.origin().ascii_serialization());
    let origin = origin.unwrap_or_else(|| "the token server".to_owned());
    let is_final = error.is_builder();
    let cause = format!("cannot ask {origin}: {}", describe(&error.without_url()));
    if is_final { Error::refused(cause) } else { Error::outage(cause) }
}
