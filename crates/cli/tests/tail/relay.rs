//! The network between the workers and a store.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep_until};

use crate::world::World;

#[derive(Clone, Copy)]
pub(crate) struct Route {
    /// `None` refuses every connection. A change breaks the open ones.
    pub(crate) to: Option<SocketAddr>,
    /// In each direction.
    pub(crate) delay: Duration,
    /// A change leaves the open connections open, and passes nothing more on.
    pub(crate) silences: usize,
}

pub(crate) struct Relay {
    pub(crate) address: SocketAddr,
    route: watch::Sender<Route>,
}

impl Relay {
    pub(crate) fn to(server: SocketAddr, world: &World) -> Self {
        let listener = world.runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let first = Route { to: Some(server), delay: Duration::ZERO, silences: 0 };
        let (address, (route, routes)) = (listener.local_addr().unwrap(), watch::channel(first));
        world.runtime.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(connect(client, routes.clone()));
            }
        });
        Self { address, route }
    }

    pub(crate) fn change(&self, change: impl FnOnce(&mut Route)) {
        self.route.send_modify(change);
    }
}

async fn connect(client: TcpStream, mut routes: watch::Receiver<Route>) -> io::Result<()> {
    let first = *routes.borrow();
    let server = TcpStream::connect(first.to.ok_or(io::ErrorKind::ConnectionRefused)?).await?;
    server.set_nodelay(true).and(client.set_nodelay(true))?;
    let (mut client, mut server, route) =
        (client.into_split(), server.into_split(), routes.clone());
    let is_silenced = tokio::select! {
        biased;
        now = routes.wait_for(|now| (now.to, now.silences) != (first.to, first.silences)) => {
            now.is_ok_and(|now| now.to == first.to)
        }
        _ = pass(&mut client.0, &mut server.1, &route) => false,
        _ = pass(&mut server.0, &mut client.1, &route) => false,
    };
    if is_silenced {
        tokio::io::copy(&mut client.0, &mut tokio::io::sink()).await?;
    }
    Ok(())
}

async fn pass(from: &mut OwnedReadHalf, to: &mut OwnedWriteHalf, route: &watch::Receiver<Route>) {
    let (sender, mut on_the_way) = mpsc::unbounded_channel();
    let read = async move {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(length @ 1..) = from.read(&mut buffer).await {
            let _ = sender.send((Instant::now() + route.borrow().delay, buffer[..length].to_vec()));
        }
    };
    let write = async move {
        while let Some((due, bytes)) = on_the_way.recv().await {
            if due > Instant::now() {
                sleep_until(due).await;
            }
            to.write_all(&bytes).await.ok()?;
        }
        Some(())
    };
    tokio::join!(read, write);
}
