//! What a server or a generator sets up for its whole process.

use std::ffi::c_int;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Raises the soft limit to the hard one, and returns the limit that then holds.
pub fn raise_descriptor_limit() -> u64 {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let raised = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    raised.map_or(current, |()| maximum).unwrap_or(u64::MAX)
}

/// The first process of a container gets only the signals that it handles.
pub fn exit_on_signals() {
    extern "C" fn exit(_: c_int) {
        exit_at_once(0)
    }
    for signal in [libc::SIGTERM, libc::SIGINT] {
        // SAFETY: the handler has the type that `signal` expects, and a handler may call `_exit`.
        unsafe { libc::signal(signal, exit as extern "C" fn(c_int) as libc::sighandler_t) };
    }
}

/// Skips the libraries' clean-up, which would free what threads that are still running use.
pub fn exit_at_once(status: u8) -> ! {
    // SAFETY: the call takes no pointer.
    unsafe { libc::_exit(status.into()) }
}
