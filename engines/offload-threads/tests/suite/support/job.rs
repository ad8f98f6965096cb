//! The application's side of OpenSSL's jobs. Their stacks have the usual size, and a guard page.

use std::ffi::{c_int, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::ptr::null_mut;
use std::sync::Once;
use std::thread;

use offload::glue::libcrypto::*;

use super::PATIENCE;

type Object = *mut c_void;
pub type Callback = extern "C" fn(Object) -> c_int;

const GUARD_BYTES: usize = 64 << 10;
const STACK_BYTES: usize = 32 << 10;

/// Dropping one that is paused frees its wait context and never resumes it, as HAProxy does.
pub struct Job<'a> {
    job: *mut ASYNC_JOB,
    context: *mut ASYNC_WAIT_CTX,
    body: *mut Body<'a>,
    pub paused: bool,
}

struct Body<'a> {
    run: Option<Box<dyn FnOnce() + 'a>>,
    outcome: thread::Result<()>,
}

/// Runs `body` in a job, to its end.
pub fn in_job<T>(body: impl FnOnce() -> T) -> T {
    let mut result = None;
    Job::start(|| result = Some(body())).finish();
    result.unwrap()
}

impl<'a> Job<'a> {
    pub fn start(run: impl FnOnce() + 'a) -> Self {
        Self::start_with(None, run)
    }

    pub fn start_with(callback: Option<(Callback, Object)>, run: impl FnOnce() + 'a) -> Self {
        static STACKS: Once = Once::new();
        STACKS.call_once(|| assert_eq!(unsafe { ASYNC_set_mem_functions(allocate, free) }, 1));
        let body = Box::into_raw(Box::new(Body { run: Some(Box::new(run)), outcome: Ok(()) }));
        let context = ASYNC_WAIT_CTX_new();
        if let Some((callback, argument)) = callback {
            unsafe { ASYNC_WAIT_CTX_set_callback(context, callback, argument) };
        }
        let mut job = Self { job: null_mut(), context, body, paused: false };
        job.resume();
        job
    }

    pub fn resume(&mut self) {
        let (argument, bytes) = ((&raw mut self.body).cast(), size_of::<Object>());
        let status =
            unsafe { ASYNC_start_job(&mut self.job, self.context, &mut 0, enter, argument, bytes) };
        assert!(status == ASYNC_PAUSE || status == ASYNC_FINISH);
        self.paused = status == ASYNC_PAUSE;
        if let Err(panic) = std::mem::replace(unsafe { &mut (*self.body).outcome }, Ok(())) {
            resume_unwind(panic);
        }
    }

    pub fn descriptor(&self) -> c_int {
        let (mut numbers, mut count) = ([-1; 8], 0);
        unsafe { ASYNC_WAIT_CTX_get_all_fds(self.context, numbers.as_mut_ptr(), &mut count) };
        assert_eq!(count, 1);
        numbers[0]
    }

    pub fn await_waking(&self) {
        assert!(is_readable(self.descriptor(), PATIENCE.as_millis() as c_int));
    }

    pub fn finish(mut self) {
        while self.paused {
            self.await_waking();
            self.resume();
        }
    }
}

impl Drop for Job<'_> {
    fn drop(&mut self) {
        unsafe {
            ASYNC_WAIT_CTX_free(self.context);
            drop(Box::from_raw(self.body));
        }
    }
}

pub fn is_readable(fd: c_int, patience_ms: c_int) -> bool {
    let mut watched = libc::pollfd { fd, events: libc::POLLIN, revents: 0 };
    unsafe { libc::poll(&mut watched, 1, patience_ms) };
    watched.revents & libc::POLLIN != 0
}

extern "C" fn enter(argument: Object) -> c_int {
    unsafe {
        let body = *argument.cast::<*mut Body>();
        let run = (*body).run.take().unwrap();
        (*body).outcome = catch_unwind(AssertUnwindSafe(run));
    }
    1
}

extern "C" fn allocate(bytes: &mut usize) -> Object {
    assert_eq!(*bytes, STACK_BYTES);
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    unsafe {
        let start =
            libc::mmap(null_mut(), GUARD_BYTES + STACK_BYTES, libc::PROT_NONE, flags, -1, 0);
        let stack = start.add(GUARD_BYTES);
        assert_eq!(libc::mprotect(stack, STACK_BYTES, libc::PROT_READ | libc::PROT_WRITE), 0);
        stack
    }
}

extern "C" fn free(stack: Object) {
    unsafe { libc::munmap(stack.sub(GUARD_BYTES), GUARD_BYTES + STACK_BYTES) };
}
