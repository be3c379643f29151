//! Spreads streams over connections, and gives each connection its window.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tonic::transport::Channel;

use crate::Options;
use crate::server::Server;

/// How many streams get the widest window.
const WIDE_STREAMS: usize = 16;
/// The most that HTTP/2 allows. The streams' windows bound memory, so this one need not. Their sum
/// would be too little: `h2` drops a connection whose waiting frames are many for its window, as
/// the heartbeats of stalled streams are.
const CONNECTION_WINDOW: u32 = (1 << 31) - 1;

#[derive(Debug)]
pub(crate) struct Pool {
    server: Server,
    options: Options,
    connections: Mutex<Vec<Arc<Connection>>>,
}

/// Every reference but the pool's own is a seat that is taken.
#[derive(Debug)]
struct Connection {
    server: Server,
    seats: usize,
    channel: Mutex<Arc<Channel>>,
}

/// Room for one call on one connection, until it is dropped.
#[derive(Debug)]
pub(crate) struct Seat {
    connection: Arc<Connection>,
    channel: Arc<Channel>,
}

impl Pool {
    pub(crate) fn new(server: Server, options: Options) -> Self {
        Self { server, options, connections: Mutex::default() }
    }

    /// The free seat with the widest window.
    pub(crate) fn seat(&self) -> Seat {
        let mut connections = lock(&self.connections);
        let free = connections.iter().find(|each| Arc::strong_count(each) <= each.seats).cloned();
        let connection = free.unwrap_or_else(|| {
            let taken = connections.iter().map(|each| each.seats).sum();
            let (seats, window) = plan(&self.options, taken);
            let endpoint = self.server.endpoint.clone().initial_stream_window_size(window);
            let endpoint = endpoint.initial_connection_window_size(CONNECTION_WINDOW);
            let endpoint = endpoint.max_frame_size(largest_frame(window));
            let read_ahead = window as usize / 4;
            let server = Server { endpoint, read_ahead, proxy: self.server.proxy.clone() };
            let channel = Mutex::new(Arc::new(server.connect()));
            let connection = Arc::new(Connection { server, seats, channel });
            connections.push(connection.clone());
            connection
        });
        let channel = lock(&connection.channel).clone();
        Seat { connection, channel }
    }
}

impl Seat {
    pub(crate) fn channel(&self) -> Channel {
        Channel::clone(&self.channel)
    }

    /// Sends later calls over a new socket, since this one may be dead. Open calls stay.
    pub(crate) fn distrust(&self) {
        let mut current = lock(&self.connection.channel);
        if Arc::ptr_eq(&current, &self.channel) {
            *current = Arc::new(self.connection.server.connect());
        }
    }
}

/// The seats and the window of the connection that follows `taken` seats.
fn plan(options: &Options, taken: usize) -> (usize, u32) {
    let seats = (3 * taken).max(WIDE_STREAMS).min(options.streams_per_connection);
    let share = options.widest_window as usize * WIDE_STREAMS / (taken + seats);
    (seats, (share as u32).clamp(options.narrowest_window, options.widest_window))
}

/// Each frame costs a system call, and a message that spans two is copied. But a stalled stream
/// keeps one beside its window, so they grow only with the window, from HTTP/2's least.
fn largest_frame(window: u32) -> u32 {
    (window / 8).clamp(16 << 10, 128 << 10)
}

/// Nothing in this crate leaves a value half changed under a lock.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn windows_are_as_documented() {
        let (options, mut windows) = (Options::new("p", "i"), Vec::new());
        while windows.len() < 10_000 {
            let (seats, window) = plan(&options, windows.len());
            windows.extend(std::iter::repeat_n(window, seats));
        }
        let table = [16, 64, 1_000, 10_000].map(|streams| {
            (windows[streams - 1] >> 10, windows[..streams].iter().sum::<u32>().div_ceil(1 << 20))
        });
        assert_eq!(table, [(1024, 16), (256, 28), (16, 64), (16, 204)]);
    }
}
