//! The Linux calls that the standard library lacks.

use std::io;

use libc::c_int;

/// Confines the calling thread, and those that it starts later, to `cpus`.
pub fn pin(cpus: &[usize]) -> io::Result<()> {
    let mut mask = vec![0_u64; cpus.iter().max().map_or(0, |cpu| cpu / 64 + 1)];
    cpus.iter().for_each(|cpu| mask[cpu / 64] |= 1 << (cpu % 64));
    // SAFETY: the kernel reads exactly the size given, which is that of `mask`.
    match unsafe { libc::sched_setaffinity(0, size_of_val(&mask[..]), mask.as_ptr().cast()) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Raises the soft limit to the hard one, and grows the table now: once threads share it, each
/// growth stalls them for milliseconds.
pub fn make_room_for_descriptors(count: usize) {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the pointers are to a live local, and only the new duplicate is closed.
    unsafe {
        if libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) == 0 {
            limit.rlim_cur = limit.rlim_max;
            libc::setrlimit(libc::RLIMIT_NOFILE, &limit);
            let highest = limit.rlim_max.saturating_sub(1).min(count as u64) as c_int;
            libc::close(libc::fcntl(libc::STDERR_FILENO, libc::F_DUPFD, highest));
        }
    }
}

/// The first process of a container gets only the signals that it handles.
pub fn exit_on_signals() {
    extern "C" fn exit(_: c_int) {
        // SAFETY: a signal handler may call this.
        unsafe { libc::_exit(0) }
    }
    for signal in [libc::SIGTERM, libc::SIGINT] {
        // SAFETY: the handler has the type that `signal` expects.
        unsafe { libc::signal(signal, exit as extern "C" fn(c_int) as libc::sighandler_t) };
    }
}
