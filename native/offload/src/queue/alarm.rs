//! A timer on which one thread sleeps and which others set, without waking it to do so.

use std::io;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use rustix::time::{self, Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec};

pub struct Alarm(OwnedFd);

impl Alarm {
    pub fn new() -> io::Result<Self> {
        Ok(Self(time::timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)?))
    }

    /// Replaces any earlier setting.
    pub fn set(&self, due: Instant) {
        // Zero would turn the timer off.
        let left = due.saturating_duration_since(Instant::now()).max(Duration::from_nanos(1));
        let it_value =
            Timespec { tv_sec: left.as_secs() as _, tv_nsec: left.subsec_nanos().into() };
        let setting = Itimerspec { it_interval: Timespec::default(), it_value };
        let _ = time::timerfd_settime(&self.0, TimerfdTimerFlags::empty(), &setting);
    }

    /// May return early.
    pub fn sleep(&self) {
        let _ = rustix::io::read(&self.0, &mut [0_u8; 8]);
    }
}
