//! Waiting for sockets.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use rustix::buffer::spare_capacity;
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

const EVENTS_A_WAIT: usize = 256;

pub const READ: EventFlags = EventFlags::IN.union(EventFlags::RDHUP);
pub const WRITE: EventFlags = EventFlags::OUT;

/// A level-triggered epoll instance.
pub struct Poller {
    epoll: OwnedFd,
    events: Vec<epoll::Event>,
}

/// A socket that can be read or written.
#[derive(Clone, Copy)]
pub struct Ready {
    pub token: usize,
    /// The peer has sent its FIN, so a read that drains the socket has reached the end.
    pub peer_closed: bool,
}

impl Poller {
    pub fn new() -> io::Result<Self> {
        let events = Vec::with_capacity(EVENTS_A_WAIT);
        Ok(Self { epoll: epoll::create(CreateFlags::CLOEXEC)?, events })
    }

    /// Watches a socket until it is closed.
    pub fn add(&self, socket: impl AsFd, token: usize, interest: EventFlags) -> io::Result<()> {
        Ok(epoll::add(&self.epoll, socket, EventData::new_u64(token as u64), interest)?)
    }

    pub fn change(&self, socket: impl AsFd, token: usize, interest: EventFlags) -> io::Result<()> {
        Ok(epoll::modify(&self.epoll, socket, EventData::new_u64(token as u64), interest)?)
    }

    /// Returns how many sockets are ready. The timeout is rounded up to milliseconds.
    pub fn wait(&mut self, timeout: Duration) -> usize {
        self.events.clear();
        let timeout = Timespec::try_from(timeout).ok();
        // With valid arguments the only error is EINTR.
        epoll::wait(&self.epoll, spare_capacity(&mut self.events), timeout.as_ref()).unwrap_or(0)
    }

    /// Like `wait`, to the nanosecond, for one more system call.
    pub fn wait_precisely(&mut self, timeout: Duration) -> usize {
        let timeout = Timespec::try_from(timeout).ok();
        match poll(&mut [PollFd::new(&self.epoll, PollFlags::IN)], timeout.as_ref()) {
            Ok(1) => self.wait(Duration::ZERO),
            _ => 0,
        }
    }

    /// One of those that the latest wait found.
    pub fn ready(&self, index: usize) -> Ready {
        let epoll::Event { flags, data, .. } = self.events[index];
        let closing = flags & (EventFlags::RDHUP | EventFlags::ERR);
        Ready { token: data.u64() as usize, peer_closed: closing == EventFlags::RDHUP }
    }
}
