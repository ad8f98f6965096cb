//! A roomy stack for liboqs.
//!
//! Signing takes over 60 KB of stack for ML-DSA and over 40 KB for Falcon. An OpenSSL job, in which
//! HAProxy's `ssl-mode-async` runs a handshake, has 32 KB and no guard page.

use std::cell::RefCell;
use std::{io, ptr};

use ossl_glue::{Error, Reason, Result, in_async_job};

const STACK_BYTES: usize = 512 << 10;
/// Larger than any one frame, so that an overflow cannot step over it.
const GUARD_BYTES: usize = 128 << 10;

thread_local! {
    static STACK: RefCell<Option<Stack>> = const { RefCell::new(None) };
}

/// Runs `call`, which must neither panic nor pause its job, where there is room for it.
pub fn with_room<T>(call: impl FnOnce() -> T) -> Result<T> {
    if !in_async_job() {
        return Ok(call());
    }
    STACK.with_borrow_mut(|stack| {
        let Stack(start) = match stack {
            Some(stack) => stack,
            None => stack.insert(Stack::new().map_err(|error| {
                Error::new(Reason::Failed, format!("cannot map a stack for liboqs: {error}"))
            })?),
        };
        // SAFETY: the region is page-aligned, writable and borrowed by this call alone.
        Ok(unsafe { psm::on_stack(start.add(GUARD_BYTES), STACK_BYTES, call) })
    })
}

struct Stack(*mut u8);

impl Stack {
    fn new() -> io::Result<Self> {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_STACK;
        // SAFETY: a new mapping at an address of the kernel's choice, changed within its bounds.
        unsafe {
            let start = libc::mmap(
                ptr::null_mut(),
                GUARD_BYTES + STACK_BYTES,
                libc::PROT_NONE,
                flags,
                -1,
                0,
            );
            if start == libc::MAP_FAILED {
                return Err(io::Error::last_os_error());
            }
            let stack = Self(start.cast());
            match libc::mprotect(
                start.add(GUARD_BYTES),
                STACK_BYTES,
                libc::PROT_READ | libc::PROT_WRITE,
            ) {
                0 => Ok(stack),
                _ => Err(io::Error::last_os_error()),
            }
        }
    }
}

impl Drop for Stack {
    fn drop(&mut self) {
        // SAFETY: the mapping that `new` made, which nothing runs on any more.
        unsafe { libc::munmap(self.0.cast(), GUARD_BYTES + STACK_BYTES) };
    }
}
