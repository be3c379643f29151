//! Identity tokens, which prove an account to one audience, such as a service on Cloud Run.
//!
//! Google's crate makes none for federated accounts, and brings a JWT library for the others.

use std::path::PathBuf;
use std::time::Duration;

use serde_json::{Value, json};

use super::identity::ask_machine;
use super::{Google, Key, find_file, text, unusable};
use crate::{Error, Token, exchange};

/// Google's last an hour, but the metadata server may hand out one that it has kept for a while.
const LIFE: Duration = Duration::from_secs(300);
const IMPERSONATION: &str = "service_account_impersonation_url";

pub(crate) async fn id_token(audience: &str) -> Result<Token, Error> {
    let token = match find_file()? {
        None => {
            Some(ask_machine("identity", &[("audience", audience)]).await.map_err(|error| {
                let needs = "an identity token needs a service account, from a file or the machine";
                Error { cause: format!("{}; {needs}", error.cause), ..error }
            })?)
        }
        Some((path, file)) if file["type"] == "service_account" => {
            let key = Key::new(file).map_err(|cause| unusable(&path, cause))?;
            text(&key.ask("target_audience", audience).await?["id_token"])
        }
        Some((path, file)) => text(&impersonate(path, &file, audience).await?["token"]),
    };
    let token = token.ok_or_else(|| Error::refused("the token server's answer holds none"))?;
    Ok(Token::new(&token, LIFE))
}

/// Asks as the impersonator, since the account itself may lack the right to.
async fn impersonate(path: PathBuf, file: &Value, audience: &str) -> Result<Value, Error> {
    let url = file[IMPERSONATION].as_str().ok_or_else(|| {
        unusable(&path, "only a service account has identity tokens; impersonate one".into())
    })?;
    let mut own = file.get("source_credentials").unwrap_or(file).clone();
    own.as_object_mut().map(|fields| fields.remove(IMPERSONATION));
    let token = Google::of(path, own)?.token().await?;
    let url = url.replace(":generateAccessToken", ":generateIdToken");
    let delegates = file.get("delegates").cloned().unwrap_or(json!([]));
    let body = json!({ "audience": audience, "includeEmail": true, "delegates": delegates });
    exchange::send(exchange::client()?.post(url).bearer_auth(token.secret()).json(&body)).await
}
