//! The two ways to wake a paused job.

use std::ffi::c_void;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};

use ossl_glue::libcrypto::AsyncFunction;
use rustix::event::{EventfdFlags, eventfd};

use crate::config::config;
use crate::counts::Event;

/// An eventfd. It gets exactly one write for each request, and the job reads it.
pub struct Descriptor(OwnedFd);

/// The application's function, and its argument.
pub struct Callback(pub AsyncFunction, pub *mut c_void);

// SAFETY: ASYNC_WAIT_CTX_set_callback(3): the callback is meant for the engine's threads.
unsafe impl Send for Callback {}

impl Descriptor {
    pub fn open() -> Option<Self> {
        let descriptor = eventfd(0, EventfdFlags::NONBLOCK | EventfdFlags::CLOEXEC).ok()?;
        config().counts.note(Event::DescriptorsOpened);
        Some(Self(descriptor))
    }

    pub fn number(&self) -> RawFd {
        self.0.as_raw_fd()
    }

    pub fn wake(&self) {
        // It fails only after 2^64 writes without a read.
        let _ = rustix::io::write(&self.0, &1u64.to_ne_bytes());
    }

    pub fn drain(&self) -> bool {
        rustix::io::read(&self.0, &mut [0_u8; 8]).is_ok()
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        config().counts.note(Event::DescriptorsClosed);
    }
}

impl Callback {
    /// Only for a slot that is locked and not abandoned, which keeps the argument alive.
    pub fn call(&self) {
        // SAFETY: the application's function with its own argument.
        unsafe { self.0(self.1) };
    }
}
