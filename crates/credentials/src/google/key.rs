//! A service account's key, traded for an access token.
//!
//! Google's crate would sign a token itself and ask nobody. Bigtable takes those, but Google's own
//! login for its managed Kafka sends an access token.

use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use google_cloud_auth::credentials::service_account::Builder;
use google_cloud_auth::signer::Signer;
use serde_json::{Value, json};

use super::{TOKEN_URL, text};
use crate::{Error, Token, exchange};

const GRANT: &str = "urn:ietf:params:oauth:grant-type:jwt-bearer";
const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";

#[derive(Clone)]
pub(super) struct Key {
    signer: Signer,
    email: Value,
    url: String,
}

impl Key {
    pub(super) fn new(mut file: Value) -> Result<Self, String> {
        // The signer demands these, and does not use them.
        for field in ["private_key_id", "project_id"] {
            file[field] = "".into();
        }
        let url = text(&file["token_uri"]).unwrap_or(TOKEN_URL.to_owned());
        let email = file["client_email"].clone();
        let signer = Builder::new(file).build_signer().map_err(|error| error.to_string())?;
        Ok(Self { signer, email, url })
    }

    pub(super) async fn token(&self) -> Result<Token, Error> {
        exchange::token_in(&self.ask("scope", SCOPE).await?)
    }

    /// The token server's answer to an assertion with this claim.
    pub(super) async fn ask(&self, claim: &str, value: &str) -> Result<Value, Error> {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or(Duration::ZERO).as_secs();
        let claims = json!({ "iss": self.email, claim: value, "aud": self.url, "iat": now, "exp": now + 3600 });
        let parts = [json!({ "alg": "RS256", "typ": "JWT" }), claims];
        let signed = parts.map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        // Its error may quote the key.
        let signature = self.signer.sign(&signed).await;
        let signature = signature.map_err(|_| Error::refused("the private key is damaged"))?;
        let assertion = format!("{signed}.{}", URL_SAFE_NO_PAD.encode(signature));
        let request =
            exchange::post(&self.url, &[("grant_type", GRANT), ("assertion", &assertion)])?;
        exchange::send(request).await
    }
}
