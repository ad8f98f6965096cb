//! poll(2). The set is made anew for each wait, so a descriptor that an engine closes, reuses or
//! shares between jobs needs no bookkeeping.

use std::os::fd::RawFd;
use std::time::Instant;

#[derive(Default)]
pub struct Poll(Vec<libc::pollfd>);

/// A descriptor's place in the set.
#[derive(Clone, Copy)]
pub struct Watch(usize);

impl Poll {
    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn watch(&mut self, fd: RawFd, read: bool, write: bool) -> Watch {
        let events = if read { libc::POLLIN } else { 0 } | if write { libc::POLLOUT } else { 0 };
        self.0.push(libc::pollfd { fd, events, revents: 0 });
        Watch(self.0.len() - 1)
    }

    /// A signal ends the wait early, with nothing ready.
    pub fn wait(&mut self, deadline: Option<Instant>) {
        let timeout_ms = deadline.map_or(-1, |deadline| {
            let left = deadline.saturating_duration_since(Instant::now());
            left.as_micros().div_ceil(1000).min(i32::MAX as u128) as i32
        });
        // SAFETY: the array has the length that is passed.
        unsafe { libc::poll(self.0.as_mut_ptr(), self.0.len() as libc::nfds_t, timeout_ms) };
    }

    /// A read would return at once, with data, the end or an error.
    pub fn readable(&self, watch: Watch) -> bool {
        self.0[watch.0].revents & !libc::POLLOUT != 0
    }
}
