//! Whose the credentials are.

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::Value;

use super::{Google, Source, TOKEN_URL, absent, gcloud, text, variable};
use crate::{Error, exchange};

/// Whose the tokens are, and where they come from. It holds no secret.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Identity {
    /// The account's address. A federated identity that impersonates nobody has none.
    pub account: Option<String>,
    /// The kind of the credentials, and their file.
    pub source: String,
    /// The project that pays for calls, if one is set.
    pub quota_project: Option<String>,
}

impl Identity {
    pub(crate) fn of_client(id: &str) -> Self {
        Self { account: Some(id.to_owned()), source: "an OAuth client".into(), quota_project: None }
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let account = self.account.as_deref().unwrap_or("an identity without an address");
        write!(f, "{account}, from {}", self.source)?;
        self.quota_project.iter().try_for_each(|project| write!(f, ", with the quota of {project}"))
    }
}

impl Google {
    pub(crate) async fn identity(self) -> Result<Identity, Error> {
        let kind = self.file["type"].as_str().unwrap_or_default();
        let (account, source) = match (&self.path, &self.source) {
            (Some(path), _) => {
                (account_in(&self.file).await?, format!("the {kind} in {}", path.display()))
            }
            (None, Source::Gcloud) => {
                (gcloud(&["config", "get-value", "account"]).await.ok(), "gcloud's login".into())
            }
            (None, _) => (Some(ask_machine("email", &[]).await?), "the metadata server".into()),
        };
        Ok(Identity { account, source, quota_project: self.quota_project() })
    }
}

async fn account_in(file: &Value) -> Result<Option<String>, Error> {
    let impersonated = file["service_account_impersonation_url"].as_str().and_then(|url| {
        let (_, account) = url.rsplit_once("/serviceAccounts/")?;
        Some(account.trim_end_matches(":generateAccessToken").replace("%40", "@"))
    });
    let named = impersonated.or_else(|| text(&file["client_email"]).or(text(&file["account"])));
    if named.is_some() || file["type"] != "authorized_user" {
        return Ok(named);
    }
    // A user's file seldom names the user, but the ID token that comes with each renewal does.
    let field = |name| (name, file[name].as_str().unwrap_or_default());
    let form = [
        ("grant_type", "refresh_token"),
        field("client_id"),
        field("client_secret"),
        field("refresh_token"),
    ];
    let request = exchange::post(file["token_uri"].as_str().unwrap_or(TOKEN_URL), &form)?;
    let answer = exchange::send(request).await?;
    let claims = answer["id_token"].as_str().and_then(|token| token.split('.').nth(1));
    let claims = claims.and_then(|claims| URL_SAFE_NO_PAD.decode(claims).ok()).unwrap_or_default();
    Ok(text(&serde_json::from_slice::<Value>(&claims).unwrap_or_default()["email"]))
}

/// What the metadata server says of the machine's account.
pub(super) async fn ask_machine(what: &str, query: &[(&str, &str)]) -> Result<String, Error> {
    let host = variable("GCE_METADATA_HOST").unwrap_or("metadata.google.internal".to_owned());
    let url = format!("http://{host}/computeMetadata/v1/instance/service-accounts/default/{what}");
    let client = reqwest::Client::builder().no_proxy().build().map_err(exchange::failure)?;
    match client.get(url).query(query).header("Metadata-Flavor", "Google").send().await {
        Err(error) if error.is_connect() => Err(absent()),
        answer => exchange::text_of(answer).await,
    }
}
