//! What Linux tells and allows beyond the safe calls of rustix. All of the crate's `unsafe` is here.

use std::io;
use std::net::TcpStream;
use std::os::fd::AsRawFd;

use libc::{c_int, socklen_t};
use rustix::thread::{UnshareFlags, unshare_unsafe};
use rustix::time::{ClockId, clock_gettime};

/// Turns a socket option on.
pub fn enable(socket: &TcpStream, level: c_int, name: c_int) -> io::Result<()> {
    let (on, size): (c_int, _) = (1, size_of::<c_int>() as socklen_t);
    // SAFETY: the pointer is to a live local of the size given.
    match unsafe { libc::setsockopt(socket.as_raw_fd(), level, name, (&raw const on).cast(), size) }
    {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Whether a connection is fully closed, and used TCP's timestamps.
pub fn closed_with_timestamps(socket: &TcpStream) -> bool {
    const TCP_CLOSE: u8 = 7;
    const TCPI_OPT_TIMESTAMPS: u8 = 1;
    // The first bytes of tcp_info: its state, four others, and its options.
    let (fd, mut info, mut size) = (socket.as_raw_fd(), [0_u8; 6], 6 as socklen_t);
    // SAFETY: the kernel writes at most `size` bytes, which is the size of `info`.
    unsafe {
        libc::getsockopt(fd, libc::IPPROTO_TCP, libc::TCP_INFO, info.as_mut_ptr().cast(), &mut size)
    };
    info[0] == TCP_CLOSE && info[5] & TCPI_OPT_TIMESTAMPS != 0
}

/// Gives the calling thread a descriptor table of its own, where the system allows that.
///
/// A shared table costs a lock for each socket and close, and stalls for milliseconds whenever it
/// grows. Descriptors that the thread opens afterwards must stay on that thread.
pub fn use_private_descriptors() {
    // SAFETY: every open descriptor stays open in both tables.
    let _ = unsafe { unshare_unsafe(UnshareFlags::FILES) };
}

/// The calling thread's CPU time, user and system.
pub fn thread_cpu_ns() -> u64 {
    let time = clock_gettime(ClockId::ThreadCPUTime);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// The peak resident set. getrusage would report the parent's, where that was larger at the fork.
pub fn peak_rss_kb() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()
}
