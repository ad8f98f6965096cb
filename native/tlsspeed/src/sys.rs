//! The Linux calls that the standard library lacks.

use std::os::fd::{BorrowedFd, OwnedFd, RawFd};
use std::sync::atomic::AtomicU64;
use std::{io, process, ptr, slice};

use rustix::event::epoll::{self, CreateFlags, Event, EventData, EventFlags};
use rustix::io::Errno;
use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous};
use rustix::process::{Pid, Signal, WaitOptions, set_parent_process_death_signal, waitpid};
pub use rustix::time::ClockId;
use rustix::time::{Timespec, clock_gettime};

/// Few enough that finished jobs are soon started again, so that a device stays fed.
const EVENTS_A_WAIT: usize = 64;

#[inline]
pub fn read_ns(clock: ClockId) -> u64 {
    let time = clock_gettime(clock);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// A level-triggered epoll instance, whose events are the descriptors that can be read.
pub struct Poller(OwnedFd);

impl Poller {
    pub fn new() -> io::Result<Self> {
        Ok(Self(epoll::create(CreateFlags::CLOEXEC)?))
    }

    pub fn watch(&self, descriptor: RawFd) -> io::Result<()> {
        let data = EventData::new_u64(descriptor as u64);
        match epoll::add(&self.0, borrow(descriptor), data, EventFlags::IN) {
            Ok(()) | Err(Errno::EXIST) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    pub fn forget(&self, descriptor: RawFd) {
        // It fails only for a descriptor that has been closed, and so is forgotten.
        let _ = epoll::delete(&self.0, borrow(descriptor));
    }

    /// For less than a second, or with `None` until something is ready.
    pub fn wait(&self, timeout_ms: Option<i64>) -> impl Iterator<Item = RawFd> + use<> {
        let mut events =
            [Event { flags: EventFlags::IN, data: EventData::new_u64(0) }; EVENTS_A_WAIT];
        let timeout = timeout_ms.map(|ms| Timespec { tv_sec: 0, tv_nsec: ms * 1_000_000 });
        // With valid arguments the only error is EINTR.
        let count = epoll::wait(&self.0, &mut events, timeout.as_ref()).unwrap_or(0);
        events.into_iter().take(count).map(|Event { data, .. }| data.u64() as RawFd)
    }
}

fn borrow(descriptor: RawFd) -> BorrowedFd<'static> {
    // SAFETY: it is only named to epoll, which refuses one that its module has closed.
    unsafe { BorrowedFd::borrow_raw(descriptor) }
}

/// Zeroed words that stay shared with the processes forked later.
pub fn shared_words(count: usize) -> io::Result<&'static [AtomicU64]> {
    let access = ProtFlags::READ | ProtFlags::WRITE;
    // SAFETY: a new mapping, which is page-aligned, zeroed, of this length and never unmapped.
    unsafe {
        let start = mmap_anonymous(ptr::null_mut(), count * 8, access, MapFlags::SHARED)?;
        Ok(slice::from_raw_parts(start.cast(), count))
    }
}

pub struct Child(Option<Pid>);

impl Child {
    /// Runs `work` in a copy of this process that dies with it. Call it before starting any thread.
    pub fn fork(work: impl FnOnce()) -> io::Result<Self> {
        let parent = process::id();
        // SAFETY: with one thread, no lock can be held in the copy.
        match unsafe { libc::fork() } {
            ..0 => Err(io::Error::last_os_error()),
            0 => {
                let _ = set_parent_process_death_signal(Some(Signal::KILL));
                if std::os::unix::process::parent_id() == parent {
                    work();
                }
                process::exit(0)
            }
            child => Ok(Self(Pid::from_raw(child))),
        }
    }

    pub fn wait(self) {
        let _ = waitpid(self.0, WaitOptions::empty());
    }
}

pub fn peak_rss_kb() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()
}
