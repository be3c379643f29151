//! Finding Application Default Credentials, and getting a token from each kind.
//!
//! | Kind | Whom it asks |
//! |---|---|
//! | `service_account`, `authorized_user` | The file's `token_uri`, or else `oauth2.googleapis.com` |
//! | `external_account` | Its `credential_source`, its `token_url`, and any impersonation URL |
//! | `external_account_authorized_user` | Its `token_url`, or else `sts.googleapis.com` |
//! | `impersonated_service_account` | Whom its source asks, and its impersonation URL |
//! | No file | `GCE_METADATA_HOST`, or else `metadata.google.internal` |

mod id_token;
mod identity;
mod key;

use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;
use std::{env, io};

use google_cloud_auth::credentials::{
    AccessTokenCredentials, external_account, external_account_authorized_user, impersonated, mds,
    user_account,
};
use serde_json::Value;

pub(crate) use self::id_token::id_token;
pub use self::identity::Identity;
use self::key::Key;
use crate::error::{Kind, chain};
use crate::{Error, Token};

const TOKEN_URL: &str = "https://oauth2.googleapis.com/token";
/// Neither Google's crate nor `gcloud` says when a token expires, but both renew one that has less
/// than this left.
const ASSURED_LIFE: Duration = Duration::from_secs(180);

#[derive(Clone)]
pub(crate) struct Google {
    source: Source,
    path: Option<PathBuf>,
    /// Null without a file.
    file: Value,
}

#[derive(Clone)]
enum Source {
    Key(Key),
    File(AccessTokenCredentials),
    Machine(AccessTokenCredentials),
    Gcloud,
}

impl Google {
    pub(crate) fn find() -> Result<Self, Error> {
        let Some((path, file)) = find_file()? else {
            let machine = mds::Builder::default().build_access_token_credentials();
            let source = Source::Machine(machine.map_err(|it| Error::refused(it.to_string()))?);
            return Ok(Self { source, path: None, file: Value::Null });
        };
        Self::of(path, file)
    }

    fn of(path: PathBuf, file: Value) -> Result<Self, Error> {
        let source = Source::of(file.clone()).map_err(|cause| unusable(&path, cause))?;
        Ok(Self { source, path: Some(path), file })
    }

    pub(crate) fn has_own_cache(&self) -> bool {
        matches!(self.source, Source::File(_) | Source::Machine(_))
    }

    pub(crate) async fn token(&mut self) -> Result<Token, Error> {
        let token = match &self.source {
            Source::Key(key) => key.token().await?,
            Source::Gcloud => gcloud_token().await?,
            Source::File(source) | Source::Machine(source) => match source.access_token().await {
                Ok(token) => Token::new(&token.token, ASSURED_LIFE),
                Err(error) if self.path.is_none() && chain(&error).any(is_unreachable) => {
                    let token = gcloud_token().await.map_err(|_| absent())?;
                    self.source = Source::Gcloud;
                    token
                }
                Err(error) => return Err(Error::of_google(&error)),
            },
        };
        Ok(Token { quota_project: self.quota_project().map(Into::into), ..token })
    }

    /// Google's crate reads the file's quota project for some kinds only.
    fn quota_project(&self) -> Option<String> {
        variable("GOOGLE_CLOUD_QUOTA_PROJECT").or_else(|| text(&self.file["quota_project_id"]))
    }
}

impl Source {
    fn of(file: Value) -> Result<Self, String> {
        let built = match file["type"].as_str().unwrap_or_default() {
            "service_account" => return Key::new(file).map(Self::Key),
            "authorized_user" => user_account::Builder::new(file).build_access_token_credentials(),
            "external_account" => {
                external_account::Builder::new(file).build_access_token_credentials()
            }
            "external_account_authorized_user" => {
                external_account_authorized_user::Builder::new(file)
                    .build_access_token_credentials()
            }
            "impersonated_service_account" => {
                impersonated::Builder::new(file).build_access_token_credentials()
            }
            "" => return Err("it has no \"type\", so it holds no credentials".to_owned()),
            other => return Err(format!("credentials of the type {other:?} are not supported")),
        };
        built.map(Self::File).map_err(|error| error.to_string())
    }
}

fn find_file() -> Result<Option<(PathBuf, Value)>, Error> {
    let named = variable("GOOGLE_APPLICATION_CREDENTIALS").map(PathBuf::from);
    let Some(path) = named.or_else(|| login_file().filter(|path| path.exists())) else {
        return Ok(None);
    };
    let file = read(&path).map_err(|error| unusable(&path, error.to_string()))?;
    Ok(Some((path, file)))
}

fn unusable(path: &std::path::Path, cause: String) -> Error {
    Error::refused(format!("cannot use {}: {cause}", shown(path)))
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

fn text(value: &Value) -> Option<String> {
    value.as_str().filter(|text| !text.is_empty()).map(str::to_owned)
}

fn login_file() -> Option<PathBuf> {
    let (base, folder) =
        if cfg!(windows) { ("APPDATA", "gcloud") } else { ("HOME", ".config/gcloud") };
    let usual = || Some(PathBuf::from(variable(base)?).join(folder));
    let folder = variable("CLOUDSDK_CONFIG").map(PathBuf::from).or_else(usual)?;
    Some(folder.join("application_default_credentials.json"))
}

/// People put the key itself into the variable, plain or in base64.
fn shown(path: &std::path::Path) -> String {
    match path.display().to_string() {
        text if text.contains('{') || text.len() > 255 && !path.exists() => {
            "GOOGLE_APPLICATION_CREDENTIALS, which must name a file and not hold one".to_owned()
        }
        text => text,
    }
}

/// PowerShell saves UTF-16, and Notepad puts a mark before UTF-8.
fn read(path: &std::path::Path) -> io::Result<Value> {
    let bytes = std::fs::read(path)?;
    let text = match bytes.strip_prefix(b"\xff\xfe") {
        Some(wide) => {
            let units = wide.as_chunks().0.iter().copied().map(u16::from_le_bytes);
            String::from_utf16_lossy(&Vec::from_iter(units))
        }
        None => String::from_utf8_lossy(&bytes).into_owned(),
    };
    serde_json::from_str(text.trim_start_matches('\u{feff}'))
        .map_err(|error| io::Error::other(format!("it is not JSON: {error}")))
}

fn is_unreachable(error: &(dyn std::error::Error + 'static)) -> bool {
    error.downcast_ref().is_some_and(reqwest::Error::is_connect)
}

fn absent() -> Error {
    let cause = "no credentials are configured, and no metadata server can be reached";
    Error { cause: cause.to_owned(), kind: Kind::Absent }
}

async fn gcloud_token() -> Result<Token, Error> {
    Ok(Token::new(&gcloud(&["auth", "print-access-token"]).await?, ASSURED_LIFE))
}

async fn gcloud(arguments: &[&str]) -> Result<String, Error> {
    let mut command =
        tokio::process::Command::new(if cfg!(windows) { "gcloud.cmd" } else { "gcloud" });
    let output =
        command.args(arguments).arg("--quiet").stdin(Stdio::null()).kill_on_drop(true).output();
    let output = output.await.ok().filter(|it| it.status.success() && !it.stdout.is_empty());
    let output = output.ok_or_else(|| Error::refused("gcloud is not logged in"))?;
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}
