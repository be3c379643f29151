//! The gRPC server: its settings, its socket and its connections.

mod churn;
mod fault;
mod injected;
mod log;
mod proxy;
mod reads;
mod replies;
mod routes;
mod rows;
mod session;
mod table;
mod tables;
mod wire;

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use googleapis_tonic_google_bigtable_v2::google::bigtable::v2 as proto;
use hyper::server::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::TcpListener;
use tokio::task::{JoinHandle, JoinSet};

pub use self::churn::{Churn, Churning};
pub use self::fault::{Fault, Refusal};
pub use self::injected::Injected;
use self::proxy::Upstream;
use self::routes::Routes;
pub use self::table::Table;
use crate::Layout;

/// The largest message, in either direction, as in Google's clients.
const MAX_MESSAGE_BYTES: usize = 256 << 20;

/// How an [`Emulator`] starts. Change the fields of the default.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// Where to listen, as `HOST:PORT`. The default is a free port of 127.0.0.1.
    pub listen: String,
    /// Google's emulator, as `HOST:PORT`. It gets the data and admin calls, each of its tables has
    /// a change stream here, and each write that it accepts becomes a change.
    pub upstream: Option<String>,
    /// How many calls one connection may have open. The default is 100, as at Google.
    pub streams_per_connection: u32,
    /// The partitions that each table starts with. The default is one.
    pub layout: Layout,
    /// Keeps the partitions of every table moving.
    pub churn: Option<Churn>,
    /// How long changes are kept, in memory. The default is a day.
    pub retention: Duration,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            listen: "127.0.0.1:0".into(),
            upstream: None,
            streams_per_connection: 100,
            layout: Layout::default(),
            churn: None,
            retention: Duration::from_secs(24 * 60 * 60),
        }
    }
}

/// Why an [`Emulator`] did not start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    /// The address is taken, or is none of this machine's.
    #[error("cannot listen on {address:?}; give a free HOST:PORT, such as 127.0.0.1:8087")]
    #[non_exhaustive]
    Listen {
        /// The address as it was given.
        address: String,
        /// What the system said.
        source: io::Error,
    },
    /// The upstream is no address, or is the emulator's own.
    #[error("{address:?} cannot be the upstream; give the HOST:PORT of Google's emulator")]
    #[non_exhaustive]
    Upstream {
        /// The address as it was given.
        address: String,
        /// What is wrong with it.
        source: io::Error,
    },
}

/// A running change-stream server, without TLS or credentials. Dropping it stops it.
#[derive(Debug)]
#[must_use = "the server stops when this is dropped"]
pub struct Emulator {
    address: SocketAddr,
    routes: Arc<Routes>,
    /// The accepting task has only a weak reference, so the connections end with the emulator.
    connections: Arc<Mutex<JoinSet<()>>>,
    _accepting: Task,
}

impl Emulator {
    /// Starts on a free port of 127.0.0.1, with no tables.
    pub async fn start() -> Result<Self, StartError> {
        Self::start_with(Config::default()).await
    }

    /// Starts as `config` says.
    pub async fn start_with(config: Config) -> Result<Self, StartError> {
        let cannot_listen = |source| StartError::Listen { address: config.listen.clone(), source };
        let listener = TcpListener::bind(&config.listen).await.map_err(cannot_listen)?;
        let address = listener.local_addr().map_err(cannot_listen)?;
        let upstream = match config.upstream.clone() {
            None => None,
            Some(upstream) => match Upstream::new(&upstream, address).await {
                Ok(upstream) => Some(upstream),
                Err(source) => return Err(StartError::Upstream { address: upstream, source }),
            },
        };
        let mut http = http2::Builder::new(TokioExecutor::new());
        http.max_concurrent_streams(config.streams_per_connection);
        // Readers cancel calls by the hundred when they stop, which is no attack here.
        http.max_pending_accept_reset_streams(usize::MAX);

        let routes = Arc::new(Routes::new(config, upstream));
        let connections = Arc::<Mutex<JoinSet<()>>>::default();
        let (served, open) = (routes.clone(), Arc::downgrade(&connections));
        let accepting = Task(tokio::spawn(async move {
            loop {
                let socket = accept(&listener).await;
                let routes = served.clone();
                let service = hyper::service::service_fn(move |request| {
                    let routes = routes.clone();
                    async move { Ok::<_, Infallible>(routes.answer(request).await) }
                });
                let connection = http.serve_connection(TokioIo::new(socket), service);
                let Some(open) = open.upgrade() else { return };
                without_ended(&open).spawn(async move {
                    if let Err(error) = connection.await {
                        tracing::debug!(%error, "a connection ended");
                    }
                });
            }
        }));
        Ok(Self { address, routes, connections, _accepting: accepting })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Its `http://` URL.
    pub fn endpoint(&self) -> String {
        format!("http://{}", self.address)
    }

    /// The table of this name, which is created if there is none.
    ///
    /// A bare id such as `orders` is served in every project and instance. The upstream's tables
    /// have whole names, such as `projects/p/instances/i/tables/orders`.
    pub fn table(&self, name: &str) -> Table {
        self.routes.tables.table(name)
    }

    /// How many connections are open.
    pub fn connections(&self) -> usize {
        without_ended(&self.connections).len()
    }

    /// Closes every socket without a word, as a network failure does. New ones are accepted.
    pub fn drop_connections(&self) {
        lock(&self.connections).abort_all();
    }
}

async fn accept(listener: &TcpListener) -> tokio::net::TcpStream {
    loop {
        let accepted = listener.accept().await;
        match accepted.and_then(|(socket, _)| socket.set_nodelay(true).map(|()| socket)) {
            Ok(socket) => return socket,
            Err(error) => tracing::warn!(%error, "cannot accept a connection"),
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

fn without_ended(connections: &Mutex<JoinSet<()>>) -> MutexGuard<'_, JoinSet<()>> {
    let mut connections = lock(connections);
    while connections.try_join_next().is_some() {}
    connections
}

/// A task that ends when this is dropped.
#[derive(Debug)]
struct Task(JoinHandle<()>);

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// Guards take locks as they drop, and a failing test should not turn into an abort.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
