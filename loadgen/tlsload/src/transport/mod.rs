//! Moving bytes, with no knowledge of what they mean.

pub mod poller;
pub mod tcp;

use std::net::{IpAddr, SocketAddr};

#[derive(Clone, Copy, Debug)]
pub struct Route {
    pub target: SocketAddr,
    /// The target's index among all targets.
    pub server: usize,
    pub source: Option<IpAddr>,
}

/// What a stream that was ready has brought.
pub enum Received<'a> {
    Nothing,
    Data(&'a mut [u8]),
    /// The server has closed the stream after these bytes.
    Last(&'a mut [u8]),
}

#[derive(Clone, Copy, Default)]
pub struct Bytes {
    pub sent: u64,
    pub received: u64,
}

impl Bytes {
    pub fn add(&mut self, other: Self) {
        self.sent += other.sent;
        self.received += other.received;
    }
}
