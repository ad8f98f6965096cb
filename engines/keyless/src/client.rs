//! A pipelining client. Every request ends, with an answer or a failure, within the timeout.

mod connection;

use std::net::{SocketAddr, ToSocketAddrs};
use std::os::fd::RawFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustls::ClientConfig;
use rustls::pki_types::ServerName;

use crate::channel::READ_BYTES;
use crate::identity::Identity;
use crate::poll::Poll;
use crate::wire::Message;
use connection::Connection;

#[derive(Clone)]
pub struct Target {
    pub address: SocketAddr,
    name: ServerName<'static>,
    tls: Arc<ClientConfig>,
    timeout: Duration,
}

/// Told how each request ends. `T` is what the request was submitted with.
pub trait Outcomes<T> {
    fn answered(&mut self, ticket: T, payload: &[u8], waited: Duration);
    fn failed(&mut self, ticket: T, why: &str);
    /// The key server has accepted a new connection.
    fn connected(&mut self) {}
}

pub struct Client<T> {
    target: Target,
    connections: Vec<Connection<T>>,
    last_used: usize,
    poll: Poll,
    scratch: Vec<u8>,
}

impl Target {
    /// A host's name is resolved here, once.
    pub fn new(
        server: &str,
        name: &str,
        identity: &Identity,
        timeout: Duration,
    ) -> Result<Self, String> {
        let address = server.to_socket_addrs().ok().and_then(|mut all| all.next());
        Ok(Self {
            address: address.ok_or_else(|| {
                format!("cannot find the key server {server:?}: give it as HOST:PORT")
            })?,
            name: ServerName::try_from(name.to_owned())
                .map_err(|_| format!("{name:?} is neither a DNS name nor an IP address"))?,
            tls: identity.client()?,
            timeout,
        })
    }
}

impl<T> Client<T> {
    /// Each connection is opened by its first request.
    pub fn new(target: Target, connections: usize) -> Self {
        Self {
            target,
            connections: (0..connections.max(1)).map(|_| Connection::new()).collect(),
            last_used: 0,
            poll: Poll::default(),
            scratch: vec![0; READ_BYTES],
        }
    }

    /// Queues a request on the connection with the fewest in flight, for the next turn to send.
    pub fn submit(&mut self, request: &Message, ticket: T, outcomes: &mut impl Outcomes<T>) {
        let count = self.connections.len();
        let in_turn = (1..=count).map(|step| (self.last_used + step) % count);
        let best = in_turn.min_by_key(|&index| {
            let connection = &self.connections[index];
            (connection.is_down(), connection.in_flight())
        });
        self.last_used = best.unwrap_or_default();
        self.connections[self.last_used].submit(&self.target, request, ticket, outcomes);
    }

    /// Sends what is queued, sleeps until the network, a timeout or `wake` has news, and reports
    /// the requests that have ended. Returns whether `wake` is readable.
    pub fn turn(&mut self, wake: Option<RawFd>, outcomes: &mut impl Outcomes<T>) -> bool {
        self.poll.clear();
        let woken = wake.map(|fd| self.poll.watch(fd, true, false));
        let mut deadline = None;
        for connection in &mut self.connections {
            let before = connection.in_flight();
            connection.send(&self.target, outcomes);
            // The caller must hear of a failure before any sleep.
            let ended = (connection.in_flight() < before).then(Instant::now);
            let due = [deadline, ended, connection.deadline(&self.target)];
            deadline = due.into_iter().flatten().min();
            connection.watch(&mut self.poll);
        }
        self.poll.wait(deadline);
        for connection in &mut self.connections {
            connection.receive(&self.poll, &mut self.scratch, outcomes);
            connection.expire(&self.target, outcomes);
        }
        woken.is_some_and(|watch| self.poll.readable(watch))
    }
}
