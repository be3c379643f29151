//! The client of one instance.

use std::sync::Arc;
use std::time::Duration;

use crate::pool::{Pool, Seat};
use crate::retry::History;
use crate::server::{self, Server};
use crate::{Channel, Error, ErrorKind, Options};

const DATA_ENDPOINT: &str = "https://bigtable.googleapis.com";

/// A client of one Bigtable instance. Clones share connections and credentials.
///
/// Its calls and channels need a tokio runtime with I/O and time.
#[derive(Clone, Debug)]
pub struct Client(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    options: Options,
    server: Server,
    pool: Pool,
    history: History,
}

impl Client {
    /// Checks the options. Connections open, and credentials are found, when calls need them.
    pub fn connect(options: Options) -> Result<Self, Error> {
        check_id("project", &options.project)?;
        check_id("instance", &options.instance)?;
        let server = Server::at(options.endpoint.as_deref().unwrap_or(DATA_ENDPOINT))?;
        let pool = Pool::new(server.clone(), options.clone());
        let history = History::default();
        Ok(Self(Arc::new(Shared { options, server, pool, history })))
    }

    /// A new connection for data calls, such as `ReadRows`.
    pub fn data_channel(&self) -> Channel {
        Channel::new(&self.0.server, self.0.server.connect())
    }

    /// A new connection for admin calls, such as `CreateTable`.
    ///
    /// Google serves those on a host of their own. Any other endpoint must serve both kinds, unless
    /// there is an [`Options::admin_endpoint`].
    pub fn admin_channel(&self) -> Result<Channel, Error> {
        let given = self.0.options.admin_endpoint.clone();
        match given.or_else(|| server::admin_url(self.0.server.endpoint.uri())) {
            Some(url) => Server::at(&url).map(|server| Channel::new(&server, server.connect())),
            None => Ok(self.data_channel()),
        }
    }

    /// Whether the endpoint is `http://`, as an emulator's is.
    pub fn is_plaintext(&self) -> bool {
        self.0.server.is_plaintext()
    }

    /// The app profile's id.
    pub fn app_profile(&self) -> &str {
        &self.0.options.app_profile
    }

    /// `projects/PROJECT/instances/INSTANCE`.
    pub fn instance_name(&self) -> String {
        format!("projects/{}/instances/{}", self.0.options.project, self.0.options.instance)
    }

    /// `projects/PROJECT/instances/INSTANCE/tables/TABLE`.
    pub fn table_name(&self, table: &str) -> Result<String, Error> {
        check_id("table", table)?;
        Ok(format!("{}/tables/{table}", self.instance_name()))
    }

    pub(crate) fn seat(&self) -> (Seat, Channel) {
        let seat = self.0.pool.seat();
        let channel = Channel::new(&self.0.server, seat.channel());
        (seat, channel)
    }

    /// How long a call may be silent, if it would otherwise be given `usual`.
    pub(crate) fn patience(&self, usual: Duration) -> Duration {
        usual.max(self.0.options.min_silence)
    }

    pub(crate) fn retry_history(&self) -> &History {
        &self.0.history
    }
}

fn check_id(what: &str, id: &str) -> Result<(), Error> {
    if id.is_empty() || id.contains(|c: char| c == '/' || c.is_control()) {
        let message = format!("{id:?} is no {what} id; give the id alone, without slashes");
        return Err(Error::new(ErrorKind::InvalidOptions, message));
    }
    Ok(())
}
