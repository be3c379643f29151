//! One token for all callers, and one request for it at a time.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use tokio::runtime::{Builder, Handle};

use crate::error::Kind;
use crate::exchange::OauthClient;
use crate::google::{Google, id_token};
use crate::{Error, Identity, Token};

const FETCH_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a failure answers for everybody, so that thousands of streams make one request.
const FAILURE_LIFE: Duration = Duration::from_secs(1);
/// How long a token server may take to come up, as it does for a new Pod.
const LONGEST_START: Duration = Duration::from_secs(30);
const RENEW_WITHIN: Duration = Duration::from_secs(120);
const LEAST_LIFE: Duration = Duration::from_secs(20);

/// Google's crate renews in a task. On a thread of its own, that task outlives any caller's runtime,
/// serves callers that have none, and delays no lease when it blocks.
static RUNTIME: LazyLock<Handle> = LazyLock::new(|| {
    // The HTTP client panics unless the process has a provider.
    crate::choose_ciphers();
    let runtime = Builder::new_current_thread().enable_all().build().expect("a runtime can start");
    let handle = runtime.handle().clone();
    std::thread::spawn(move || runtime.block_on(std::future::pending::<()>()));
    handle
});

/// A source of access tokens. Clones share their token. Nothing is read or sent until one is needed.
#[derive(Clone)]
pub struct Credentials(Arc<Shared>);

enum Issuer {
    Google,
    /// Google's identity tokens for this audience.
    GoogleIdentity(String),
    Oauth(OauthClient),
}

struct Shared {
    issuer: Issuer,
    latest: Mutex<Latest>,
    fetcher: tokio::sync::Mutex<Fetcher>,
}

#[derive(Default)]
struct Latest {
    token: Option<Token>,
    /// Google's crate holds this token too, and knows better when it expires.
    is_borrowed: bool,
}

#[derive(Default)]
struct Fetcher {
    google: Option<Google>,
    first_attempt: Option<Instant>,
    failure: Option<(Instant, Error)>,
    has_worked: bool,
}

impl Credentials {
    /// The process's Application Default Credentials. They are the first of:
    ///
    /// 1. The file in `GOOGLE_APPLICATION_CREDENTIALS`: a key, a user's login, an impersonation, or a
    ///    federated account.
    /// 2. The file that `gcloud auth application-default login` writes.
    /// 3. The machine's account, from the metadata server or `GCE_METADATA_HOST`.
    /// 4. The login of the `gcloud` program, if no metadata server can be reached.
    pub fn google() -> Self {
        static GOOGLE: LazyLock<Credentials> = LazyLock::new(|| Credentials::new(Issuer::Google));
        GOOGLE.clone()
    }

    /// Identity tokens for `audience`, of the service account that [`google`](Self::google) finds
    /// or impersonates.
    pub fn google_identity(audience: &str) -> Self {
        static ALL: Mutex<BTreeMap<String, Credentials>> = Mutex::new(BTreeMap::new());
        let new = || Self::new(Issuer::GoogleIdentity(audience.to_owned()));
        let mut all = ALL.lock().unwrap_or_else(PoisonError::into_inner);
        all.entry(audience.to_owned()).or_insert_with(new).clone()
    }

    /// OAuth's client-credentials grant, at the token endpoint `url`.
    pub fn oauth_client(url: &str, id: &str, secret: &str, scope: Option<&str>) -> Self {
        let (url, id, secret) = (url.to_owned(), id.to_owned(), secret.to_owned());
        Self::new(Issuer::Oauth(OauthClient { url, id, secret, scope: scope.map(str::to_owned) }))
    }

    fn new(issuer: Issuer) -> Self {
        Self(Arc::new(Shared { issuer, latest: Mutex::default(), fetcher: Default::default() }))
    }

    /// A token. Trouble at the token server is waited out in the 30 seconds after the first call.
    /// Once there has been a token, every failure is transient.
    pub async fn token(&self) -> Result<Token, Error> {
        let (shared, usable) = (self.0.clone(), self.0.lasting(LEAST_LIFE));
        let Some(token) = usable else {
            return run(async move { shared.await_start().await }).await;
        };
        if !token.outlasts(RENEW_WITHIN) && self.0.fetcher.try_lock().is_ok() {
            RUNTIME.spawn(async move { shared.renew().await });
        }
        Ok(token)
    }

    /// Notes that a server refused `token`, so that the next one is fresh, and from a fresh reading
    /// of the credentials' file.
    pub fn refused(&self, token: &Token) {
        self.0.latest().token.take_if(|latest| latest.secret == token.secret);
    }

    /// Whose the tokens are. It fails if there is none at the first attempt.
    pub async fn identity(&self) -> Result<Identity, Error> {
        let shared = self.0.clone();
        run(async move {
            shared.renew().await?;
            if let Issuer::Oauth(client) = &shared.issuer {
                return Ok(Identity::of_client(&client.id));
            }
            let google = shared.fetcher.lock().await.google.clone();
            in_time(google.map_or_else(Google::find, Ok)?.identity()).await
        })
        .await
    }

    /// Waits for one of these calls, on a thread that runs no async tasks.
    pub fn block_on<T>(call: impl Future<Output = T>) -> T {
        RUNTIME.block_on(call)
    }
}

impl Shared {
    fn latest(&self) -> MutexGuard<'_, Latest> {
        self.latest.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn lasting(&self, span: Duration) -> Option<Token> {
        let latest = self.latest();
        latest.token.clone().filter(|token| !latest.is_borrowed && token.outlasts(span))
    }

    async fn await_start(&self) -> Result<Token, Error> {
        loop {
            match self.renew().await {
                Err(error) if error.is_transient() && self.fetcher.lock().await.is_starting() => {
                    tokio::time::sleep(FAILURE_LIFE).await;
                }
                outcome => return outcome,
            }
        }
    }

    async fn renew(&self) -> Result<Token, Error> {
        let mut fetcher = self.fetcher.lock().await;
        if let Some(token) = self.lasting(RENEW_WITHIN) {
            return Ok(token);
        } else if let Some((when, failure)) = &fetcher.failure
            && when.elapsed() < FAILURE_LIFE
        {
            return Err(failure.clone());
        }
        fetcher.first_attempt.get_or_insert_with(Instant::now);
        let mut error = match in_time(self.fetch(&mut fetcher)).await {
            Ok(token) => return Ok(token),
            Err(error) => error,
        };
        error.kind = match error.kind {
            // Credentials that have worked are probably right, and their file may be on its way.
            _ if fetcher.has_worked => Kind::Outage,
            Kind::Absent if !fetcher.is_starting() => Kind::Refused,
            kind => kind,
        };
        if error.is_transient() && fetcher.is_starting() && fetcher.failure.is_none() {
            tracing::warn!("{error}; the token server may still be starting");
        }
        fetcher.failure = Some((Instant::now(), error.clone()));
        Err(error)
    }

    async fn fetch(&self, fetcher: &mut Fetcher) -> Result<Token, Error> {
        let (token, is_borrowed) = match &self.issuer {
            Issuer::Oauth(client) => (client.token().await?, false),
            Issuer::GoogleIdentity(audience) => (id_token(audience).await?, false),
            Issuer::Google => {
                // Google's crate remembers a failure, and a token that has been refused.
                let trusted = fetcher.google.take().filter(|_| self.latest().token.is_some());
                let mut google = trusted.map_or_else(Google::find, Ok)?;
                (google.token().await?, fetcher.google.insert(google).has_own_cache())
            }
        };
        fetcher.has_worked = true;
        *self.latest() = Latest { token: Some(token.clone()), is_borrowed };
        Ok(token)
    }
}

impl Fetcher {
    fn is_starting(&self) -> bool {
        !self.has_worked && self.first_attempt.is_none_or(|first| first.elapsed() < LONGEST_START)
    }
}

async fn run<T: Send + 'static>(
    work: impl Future<Output = Result<T, Error>> + Send + 'static,
) -> Result<T, Error> {
    RUNTIME.spawn(work).await.unwrap_or_else(|error| Err(Error::outage(error.to_string())))
}

async fn in_time<T>(work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    let outcome = tokio::time::timeout(FETCH_TIMEOUT, work).await;
    outcome.unwrap_or_else(|_| Err(Error::outage("the token server does not answer")))
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials").finish_non_exhaustive()
    }
}
