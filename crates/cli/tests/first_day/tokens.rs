//! Stands in for every server that Google's credentials ask, and for an OIDC provider.

use std::process::Command;
use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::{Value, json};
use tiny_http::{Response, Server};

use crate::scene::Scene;

pub(crate) const ROBOT: &str = "robot@example.invalid";

pub(crate) const AUDIENCE: &str = "https://service.example.invalid";

pub(crate) struct Tokens {
    server: Arc<Server>,
    /// What `status` gave for each request.
    pub(crate) statuses: Arc<Mutex<Vec<u16>>>,
}

/// A JWT without a signature.
pub(crate) fn jwt(claims: Value) -> String {
    [json!({ "alg": "none" }), claims]
        .map(|it| URL_SAFE_NO_PAD.encode(it.to_string()) + ".")
        .concat()
}

/// The claims of a request's assertion, or null.
fn asserted(request: &str) -> Value {
    let claims = request.split_once("assertion=").and_then(|(_, jwt)| jwt.split('.').nth(1));
    let claims = URL_SAFE_NO_PAD.decode(claims.unwrap_or_default()).unwrap();
    serde_json::from_slice(&claims).unwrap_or_default()
}

/// Each token is named after the way to it, and is given only for the right proof.
fn answer(path: &str, request: &str) -> Option<String> {
    let token = |name: &str| {
        let id_token = jwt(json!({ "email": "person@example.invalid" }));
        json!({ "access_token": name, "token_type": "Bearer", "expires_in": 3600, "issued_token_type": "", "id_token": id_token })
    };
    let has = |proof| request.contains(proof);
    let now = jiff::Timestamp::now();
    let body = match path.rsplit(['/', ':']).next()? {
        "email" if has("Google") => return Some("machine@example.invalid".to_owned()),
        "token" if has("Google") => token("of-machine"),
        "identity" if has("Google") && has("audience=https%3A%2F%2Fservice") => {
            return Some("id-of-machine".to_owned());
        }
        "oauth" if asserted(request)["target_audience"] == AUDIENCE => {
            json!({ "id_token": "id-of-key" })
        }
        "generateIdToken"
            if has(AUDIENCE) && (has("Bearer of-user") || has("Bearer of-federation")) =>
        {
            json!({ "token": "id-of-robot" })
        }
        "oauth" if has("jwt-bearer&assertion=ey") => token("of-key"),
        "oauth" if has("refresh-hunter2") => token("of-user"),
        "sts" if has("subject-hunter2") || has("refresh-hunter2") => token("of-federation"),
        "generateAccessToken" if has("Bearer of-user") || has("Bearer of-federation") => {
            let expiry = now + jiff::SignedDuration::from_hours(1);
            json!({ "accessToken": "of-robot", "expireTime": expiry.to_string() })
        }
        // "app:hunter2"
        "oidc" if has("Basic YXBwOmh1bnRlcjI=") && has("client_credentials&scope=kafka") => {
            token(&jwt(json!({ "sub": "app", "exp": now.as_second() + 3600 })))
        }
        _ => return None,
    };
    Some(body.to_string())
}

impl Tokens {
    pub(crate) fn start() -> Self {
        Self::with(|| 200)
    }

    pub(crate) fn with(mut status: impl FnMut() -> u16 + Send + 'static) -> Self {
        let server = Arc::new(Server::http("127.0.0.1:0").unwrap());
        let statuses = Arc::<Mutex<Vec<u16>>>::default();
        let tokens = Self { server: server.clone(), statuses: statuses.clone() };
        std::thread::spawn(move || {
            for mut request in server.incoming_requests() {
                let values = request.headers().iter().map(|header| format!("{}\n", header.value));
                let text = String::from_iter(values)
                    + request.url()
                    + &std::io::read_to_string(request.as_reader()).unwrap();
                let (status, body) = match answer(request.url().split('?').next().unwrap(), &text) {
                    Some(body) => (status(), body),
                    None => (400, json!({ "error": "invalid_grant" }).to_string()),
                };
                statuses.lock().unwrap().push(status);
                let _ = request.respond(Response::from_string(body).with_status_code(status));
            }
        });
        tokens
    }

    pub(crate) fn url(&self, path: &str) -> String {
        format!("http://{}/{path}", self.server.server_addr())
    }

    pub(crate) fn user(&self) -> Value {
        json!({
            "type": "authorized_user", "token_uri": self.url("oauth"),
            "client_id": "id", "client_secret": "hunter2", "refresh_token": "refresh-hunter2",
        })
    }

    pub(crate) fn impersonation_url(&self) -> String {
        self.url(&format!("v1/projects/-/serviceAccounts/{ROBOT}:generateAccessToken"))
    }

    /// Leaves the command nothing to find but this server, as the machine's metadata server.
    pub(crate) fn confine<'a>(&self, scene: &Scene, command: &'a mut Command) -> &'a mut Command {
        command.env("GCE_METADATA_HOST", self.server.server_addr().to_string());
        command.env("HOME", scene.path("")).env("PATH", scene.path("bin"))
    }
}

impl Drop for Tokens {
    fn drop(&mut self) {
        self.server.unblock();
    }
}
