//! Opening a connection to the first server that will do, and the task that drives it.

use std::future::poll_fn;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_postgres::config::{LoadBalanceHosts, SslMode};
use tokio_postgres::error::SqlState;
use tokio_postgres::{AsyncMessage, Client, Config, Notification};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::database::{DEFAULT_SOCKET, Server};
use crate::session::{Session, Wanted};
use crate::tls::Tls;
use crate::{Database, Error, passwords};

/// For `connect_timeout=0`. libpq would wait for ever, and a worker would stall without a word.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const UNREAD_NOTIFICATIONS: usize = 1024;

/// What arrives on the channels that a connection has run `LISTEN` on.
///
/// Treat each as a hint to look again: Postgres keeps none for a closed connection, and beyond
/// 1,024 unread ones the newest are dropped, so that a slow reader cannot stall queries.
#[derive(Debug)]
pub struct Notifications(mpsc::Receiver<Notification>);

impl Notifications {
    /// Waits for the next one, or gives `None` once the connection has closed. Cancel-safe.
    pub async fn next(&mut self) -> Option<Notification> {
        self.0.recv().await
    }
}

impl Database {
    /// Opens a connection, which a Tokio task drives until the client is dropped.
    ///
    /// A lost connection stays lost: when [`Client::is_closed`], connect again.
    pub async fn connect(&self) -> Result<Client, Error> {
        Ok(self.connect_with_notifications().await?.0)
    }

    /// Like [`connect`](Self::connect), for a client whose reads must see every earlier write. It
    /// passes over standbys, and begins with the last primary, so that a silent host costs its
    /// timeout only once.
    pub async fn connect_to_primary(&self) -> Result<Client, Error> {
        Ok(self.connect_to_first(true).await?.0)
    }

    /// Like [`connect`](Self::connect), for a client that will run `LISTEN`.
    pub async fn connect_with_notifications(&self) -> Result<(Client, Notifications), Error> {
        self.connect_to_first(false).await
    }

    async fn connect_to_first(
        &self,
        needs_primary: bool,
    ) -> Result<(Client, Notifications), Error> {
        // The client's own timeout covers only the TCP handshake, not a server that stays silent.
        let limit = self.config.get_connect_timeout().copied().unwrap_or(CONNECT_TIMEOUT);
        let timed_out = || Error::Timeout { database: self.to_string(), limit };
        let mut servers = self.servers.clone();
        if self.config.get_load_balance_hosts() == LoadBalanceHosts::Random {
            fastrand::shuffle(&mut servers);
        }
        let last_primary = self.primary.get().clone().filter(|_| needs_primary);
        servers.sort_by_key(|server| Some(server) != last_primary.as_ref());
        let (mut failure, mut is_primary_away) = (timed_out(), false);
        for wanted in self.wanted.rounds() {
            for server in &servers {
                for address in timeout(limit, addresses_of(server)).await.unwrap_or_default() {
                    let attempt = timeout(limit, self.try_server(&address, wanted, needs_primary));
                    let error = match attempt.await.unwrap_or_else(|_| Err(timed_out())) {
                        Ok(connected) => {
                            if needs_primary {
                                *self.primary.get() = Some(server.clone());
                            }
                            return Ok(connected);
                        }
                        Err(error) => error,
                    };
                    // A refusal says more than another server's outage, unless that server is the
                    // last primary, which may be back in a moment.
                    let was_primary = Some(server) == last_primary.as_ref();
                    if failure.is_transient() && (was_primary || !is_primary_away) {
                        is_primary_away = was_primary && !matches!(error, Error::Standby { .. });
                        failure = error;
                    }
                }
            }
        }
        Err(failure)
    }

    async fn try_server(
        &self,
        server: &Server,
        wanted: Wanted,
        needs_primary: bool,
    ) -> Result<(Client, Notifications), Error> {
        let failed = |source| Error::Connect { database: self.to_string(), source };
        let tls = if server.is_socket() { &Tls::NONE } else { &self.tls };
        let connector = tls.connector().map_err(|reason| Error::Tls { reason })?;
        let (mut config, (first, second)) = (self.config_for(server), tls.negotiation());
        let mut opened = open(&mut config, first, connector.clone()).await;
        // `pg_hba.conf` may admit only connections with TLS, or only those without.
        if let (Err(error), Some(second)) = (&opened, second)
            && error.code() == Some(&SqlState::INVALID_AUTHORIZATION_SPECIFICATION)
        {
            opened = open(&mut config, second, connector).await.or(opened);
        }
        let (client, notifications) = opened.map_err(failed)?;
        if needs_primary || wanted != Wanted::Any {
            let session = Session::of(&client).await.map_err(failed)?;
            if needs_primary && session.is_standby {
                return Err(Error::Standby { database: self.to_string() });
            } else if !wanted.accepts(session) {
                return Err(Error::Unwanted { database: self.to_string() });
            }
        }
        Ok((client, notifications))
    }

    fn config_for(&self, server: &Server) -> Config {
        let mut config = Config::clone(&self.config);
        config.host(&server.host).port(server.port);
        if let Some(address) = server.address {
            config.hostaddr(address);
        }
        if let (None, Some(file)) = (config.get_password(), &self.password_file) {
            let host = if server.host == DEFAULT_SOCKET { "localhost" } else { &server.host };
            let user = config.get_user().map(str::to_owned).or_else(|| whoami::username().ok());
            let (user, port) = (user.unwrap_or_default(), server.port.to_string());
            let name = config.get_dbname().unwrap_or(&user);
            if let Some(password) = passwords::look_up(file, [host, &port, name, &user]) {
                config.password(password);
            }
        }
        config
    }
}

/// The server once for each of its addresses. If it has none, the client library will say why.
async fn addresses_of(server: &Server) -> Vec<Server> {
    if server.address.is_none()
        && !server.is_socket()
        && let Ok(found) = tokio::net::lookup_host((&*server.host, server.port)).await
    {
        return found.map(|it| Server { address: Some(it.ip()), ..server.clone() }).collect();
    }
    vec![server.clone()]
}

async fn open(
    config: &mut Config,
    mode: SslMode,
    tls: MakeRustlsConnect,
) -> Result<(Client, Notifications), tokio_postgres::Error> {
    let (client, mut connection) = config.ssl_mode(mode).connect(tls).await?;
    let (sender, receiver) = mpsc::channel(UNREAD_NOTIFICATIONS);
    tokio::spawn(async move {
        while let Some(message) = poll_fn(|context| connection.poll_message(context)).await {
            match message {
                Ok(AsyncMessage::Notification(notification)) => _ = sender.try_send(notification),
                Ok(_) => {}
                Err(error) => return tracing::debug!(%error, "a Postgres connection ended"),
            }
        }
    });
    Ok((client, Notifications(receiver)))
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::net::TcpListener;

    use super::*;

    #[tokio::test]
    async fn an_outage_of_the_last_primary_outranks_another_hosts_refusal() {
        let [without_tls, away] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let hosts = [&without_tls, &away].map(|it| it.local_addr().unwrap().to_string()).join(",");
        drop(away);
        std::thread::spawn(move || {
            for mut stream in without_tls.incoming().map_while(Result::ok) {
                stream.read_exact(&mut [0; 8]).unwrap();
                stream.write_all(b"N").unwrap();
            }
        });
        let database: Database =
            format!("postgres://app@{hosts}/shop?sslmode=require").parse().unwrap();
        assert!(!database.connect_to_primary().await.unwrap_err().is_transient());
        *database.primary.get() = Some(database.servers[1].clone());
        assert!(database.connect_to_primary().await.unwrap_err().is_transient());
    }
}
