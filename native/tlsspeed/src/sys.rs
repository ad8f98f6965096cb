//! The Linux calls that the standard library lacks.

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::sync::atomic::AtomicU64;
use std::{io, process, ptr, slice};

use libc::c_int;

/// Few enough that finished jobs are soon started again, so that a device stays fed.
const EVENTS_A_WAIT: usize = 64;

#[derive(Clone, Copy)]
pub enum Clock {
    /// The same in every process.
    Monotonic = libc::CLOCK_MONOTONIC as isize,
    ThreadCpu = libc::CLOCK_THREAD_CPUTIME_ID as isize,
    ProcessCpu = libc::CLOCK_PROCESS_CPUTIME_ID as isize,
}

impl Clock {
    #[inline]
    pub fn read_ns(self) -> u64 {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: the pointer is to a live local.
        unsafe { libc::clock_gettime(self as c_int, &mut time) };
        time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
    }
}

/// A level-triggered epoll instance, whose events are the descriptors that can be read.
pub struct Poller(OwnedFd);

impl Poller {
    pub fn new() -> io::Result<Self> {
        // SAFETY: the call takes no pointer, and nothing else owns the descriptor that it returns.
        Ok(Self(unsafe { OwnedFd::from_raw_fd(check(libc::epoll_create1(libc::EPOLL_CLOEXEC))?) }))
    }

    pub fn watch(&self, descriptor: RawFd) -> io::Result<()> {
        match self.control(libc::EPOLL_CTL_ADD, descriptor) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
            _ => Ok(()),
        }
    }

    pub fn forget(&self, descriptor: RawFd) {
        // It fails only for a descriptor that has been closed, and so is forgotten.
        let _ = self.control(libc::EPOLL_CTL_DEL, descriptor);
    }

    pub fn wait(&self, timeout_ms: c_int) -> impl Iterator<Item = RawFd> + use<> {
        let mut events = [libc::epoll_event { events: 0, u64: 0 }; EVENTS_A_WAIT];
        let (epoll, room) = (self.0.as_raw_fd(), EVENTS_A_WAIT as c_int);
        // SAFETY: `events` has room for the number of entries given.
        let count = unsafe { libc::epoll_wait(epoll, events.as_mut_ptr(), room, timeout_ms) };
        // With valid arguments the only error is EINTR.
        events.into_iter().take(count.max(0) as usize).map(|event| event.u64 as RawFd)
    }

    fn control(&self, operation: c_int, descriptor: RawFd) -> io::Result<()> {
        let mut event = libc::epoll_event { events: libc::EPOLLIN as u32, u64: descriptor as u64 };
        // SAFETY: `event` is a live local, which the kernel copies.
        check(unsafe { libc::epoll_ctl(self.0.as_raw_fd(), operation, descriptor, &mut event) })
            .map(drop)
    }
}

/// Zeroed words that stay shared with the processes forked later.
pub fn shared_words(count: usize) -> io::Result<&'static [AtomicU64]> {
    let (access, kind) =
        (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_ANONYMOUS);
    // SAFETY: a new mapping, at an address of the kernel's choice.
    let start = unsafe { libc::mmap(ptr::null_mut(), count * 8, access, kind, -1, 0) };
    if start == libc::MAP_FAILED {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the mapping is page-aligned, zeroed, of this length and never unmapped.
    Ok(unsafe { slice::from_raw_parts(start.cast(), count) })
}

pub struct Child(libc::pid_t);

impl Child {
    /// Runs `work` in a copy of this process that dies with it. Call it before starting any thread.
    pub fn fork(work: impl FnOnce()) -> io::Result<Self> {
        let parent = process::id();
        // SAFETY: with one thread, no lock can be held in the copy.
        match check(unsafe { libc::fork() })? {
            0 => {
                // SAFETY: this option takes an integer and no pointer.
                unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong) };
                if std::os::unix::process::parent_id() == parent {
                    work();
                }
                process::exit(0)
            }
            child => Ok(Self(child)),
        }
    }

    pub fn wait(self) {
        // SAFETY: a null status is allowed.
        unsafe { libc::waitpid(self.0, ptr::null_mut(), 0) };
    }
}

/// Skips OpenSSL's clean-up, which would free what workers that are still running use.
pub fn exit_at_once(status: u8) -> ! {
    // SAFETY: the call takes no pointer.
    unsafe { libc::_exit(status.into()) }
}

/// Confines the calling thread, and those that it starts later, to `cpus`.
pub fn pin(cpus: &[usize]) -> io::Result<()> {
    let mut mask = vec![0_u64; cpus.iter().max().map_or(0, |cpu| cpu / 64 + 1)];
    cpus.iter().for_each(|cpu| mask[cpu / 64] |= 1 << (cpu % 64));
    // SAFETY: the kernel reads exactly the size given, which is that of `mask`.
    check(unsafe { libc::sched_setaffinity(0, size_of_val(&mask[..]), mask.as_ptr().cast()) })
        .map(drop)
}

/// Each job in flight may have a descriptor.
pub fn raise_descriptor_limit() {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: both calls take a pointer to a live local.
    unsafe {
        if libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) == 0 {
            limit.rlim_cur = limit.rlim_max;
            libc::setrlimit(libc::RLIMIT_NOFILE, &limit);
        }
    }
}

pub fn peak_rss_kb() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()
}

fn check(result: c_int) -> io::Result<c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}
