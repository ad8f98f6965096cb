//! OpenSSL's asynchronous jobs: each runs one operation on a stack of its own, and may pause.

use std::ffi::{c_int, c_void};
use std::mem::ManuallyDrop;
use std::os::fd::RawFd;
use std::ptr::{self, NonNull, null_mut};

use ossl_glue::libcrypto::{self, ASYNC_FINISH, ASYNC_JOB, ASYNC_PAUSE, ASYNC_WAIT_CTX, Owned};

use super::errors::{error, own};
use crate::problem::Result;
use crate::workload::Workload;

/// Runs one workload again and again, each time in a new job, as a server does its handshakes.
pub struct Job {
    /// Owned. A paused job borrows it mutably, so nothing else may touch it then.
    work: NonNull<Work>,
    /// Null unless paused.
    paused: *mut ASYNC_JOB,
    wait: ManuallyDrop<Owned<ASYNC_WAIT_CTX>>,
}

struct Work {
    workload: Box<dyn Workload>,
    outcome: Result<()>,
}

impl Job {
    pub fn new(workload: Box<dyn Workload>) -> Result<Self> {
        let (wait, free) = (libcrypto::ASYNC_WAIT_CTX_new(), libcrypto::ASYNC_WAIT_CTX_free);
        // SAFETY: the wait context is new.
        let wait = ManuallyDrop::new(unsafe { own(wait, free, "allocate") }?);
        let work = NonNull::from(Box::leak(Box::new(Work { workload, outcome: Ok(()) })));
        Ok(Self { work, paused: null_mut(), wait })
    }

    /// `None` while it is paused.
    pub fn workload(&mut self) -> Option<&mut dyn Workload> {
        if !self.paused.is_null() {
            return None;
        }
        // SAFETY: with no job paused, this is the only reference.
        Some(unsafe { &mut *self.work.as_mut().workload })
    }

    /// Starts the operation or resumes it. Gives its outcome, or `None` if it paused.
    pub fn advance(&mut self) -> Option<Result<()>> {
        let (mut work, mut unused) = (self.work, 0);
        let (argument, size) = (ptr::from_mut(&mut work).cast(), size_of_val(&work));
        // SAFETY: OpenSSL copies the argument, a pointer that outlives any paused job (see `drop`).
        let status = unsafe {
            libcrypto::ASYNC_start_job(
                &mut self.paused,
                self.wait.get(),
                &mut unused,
                run,
                argument,
                size,
            )
        };
        match status {
            ASYNC_PAUSE => None,
            ASYNC_FINISH => {
                // SAFETY: the job has ended, so this is the only reference.
                Some(std::mem::replace(unsafe { &mut self.work.as_mut().outcome }, Ok(())))
            }
            _ => Some(Err(error("start an asynchronous job"))),
        }
    }

    /// Lists what a paused job waits for, and returns whether it has added any since it last ran.
    pub fn descriptors(&self, list: &mut Vec<RawFd>) -> bool {
        let (wait, nowhere) = (self.wait.get(), ptr::null_mut());
        let (mut count, mut added, mut removed) = (0, 0, 0);
        // SAFETY: null lists ask for the counts, and then `list` has room for all.
        unsafe {
            libcrypto::ASYNC_WAIT_CTX_get_all_fds(wait, nowhere, &mut count);
            list.resize(count, -1);
            libcrypto::ASYNC_WAIT_CTX_get_all_fds(wait, list.as_mut_ptr(), &mut count);
            libcrypto::ASYNC_WAIT_CTX_get_changed_fds(
                wait,
                nowhere,
                &mut added,
                nowhere,
                &mut removed,
            );
        }
        added > 0
    }
}

impl Drop for Job {
    /// A paused job is leaked, since a device may yet write to its buffers.
    fn drop(&mut self) {
        if self.paused.is_null() {
            // SAFETY: both are owned, no job refers to them, and neither is used again.
            unsafe {
                drop(Box::from_raw(self.work.as_ptr()));
                ManuallyDrop::drop(&mut self.wait);
            }
        }
    }
}

/// # Safety
/// `argument` points to a pointer to a `Work` that nothing else uses until this returns.
unsafe extern "C" fn run(argument: *mut c_void) -> c_int {
    // SAFETY: by the contract.
    let work = unsafe { argument.cast::<NonNull<Work>>().read().as_mut() };
    work.outcome = work.workload.run();
    1
}
