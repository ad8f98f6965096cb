//! A timer on which one thread sleeps and which others set, without waking it to do so.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, FromRawFd};
use std::ptr::null_mut;
use std::time::Instant;

pub struct Alarm(File);

impl Alarm {
    pub fn new() -> io::Result<Self> {
        // SAFETY: no pointers.
        match unsafe { libc::timerfd_create(libc::CLOCK_MONOTONIC, libc::TFD_CLOEXEC) } {
            -1 => Err(io::Error::last_os_error()),
            // SAFETY: the descriptor is new, and nothing else owns it.
            number => Ok(Self(unsafe { File::from_raw_fd(number) })),
        }
    }

    /// Replaces any earlier setting.
    pub fn set(&self, due: Instant) {
        let left = due.saturating_duration_since(Instant::now());
        let setting = libc::itimerspec {
            it_interval: libc::timespec { tv_sec: 0, tv_nsec: 0 },
            it_value: libc::timespec {
                tv_sec: left.as_secs() as libc::time_t,
                // Zero would turn the timer off.
                tv_nsec: left.subsec_nanos().max(1).into(),
            },
        };
        // SAFETY: a live descriptor and a structure of ours.
        unsafe { libc::timerfd_settime(self.0.as_raw_fd(), 0, &setting, null_mut()) };
    }

    /// May return early.
    pub fn sleep(&self) {
        let _ = (&self.0).read(&mut [0; 8]);
    }
}
