//! OpenSSL's asynchronous jobs: pausing one, waking it, and noticing that it will never resume.
//!
//! HAProxy drops the job of a connection that is reset, stack and all. So a paused job owns nothing:
//! its request belongs to the wait context, whose clean-up callback does run.

use std::cell::RefCell;
use std::ffi::{c_int, c_void};
use std::ptr::{self, null_mut};
use std::sync::Arc;

use ossl_glue::libcrypto::*;

use crate::config::config;
use crate::counts::{Cause, Event};
use crate::queue::Queue;
use crate::request::{Callback, Descriptor, Slot, Waker};
use crate::work::Outcome;

const ASYNC_STATUS_OK: c_int = 2;
const SPARE_DESCRIPTORS: usize = 64;
/// Its address names our entry in a wait context.
static KEY: u8 = 0;

/// The wait context of the job that is running.
pub struct Job(*mut ASYNC_WAIT_CTX);

/// Our entry in a wait context.
struct Waiter {
    /// None where the application asked for callbacks.
    descriptor: Option<Arc<Descriptor>>,
    home: Home,
    slot: Option<Arc<Slot>>,
}

/// A thread of one process.
#[derive(Clone, Copy, PartialEq)]
struct Home(libc::pthread_t, *const Queue);

thread_local! {
    /// HAProxy may leave a descriptor in its thread's epoll set, counting on a close to remove it.
    /// That is harmless while it is drained and comes back to the same thread.
    static SPARE: RefCell<Vec<(Home, Arc<Descriptor>)>> = const { RefCell::new(Vec::new()) };
}

impl Job {
    pub fn current() -> Option<Self> {
        // SAFETY: both only read pointers, of a job that is running.
        unsafe {
            let job = ASYNC_get_current_job();
            let context = (!job.is_null()).then(|| ASYNC_get_wait_ctx(job))?;
            (!context.is_null()).then_some(Self(context))
        }
    }

    /// Queues the slot and pauses until it is finished. Gives it back if nothing could wake the job.
    #[inline(never)]
    pub fn wait(&self, queue: &'static Queue, slot: Arc<Slot>) -> Result<Outcome, Arc<Slot>> {
        let callback = self.callback();
        // HAProxy learns of a descriptor only at a pause, and crashes on one that it has not met.
        // So nothing may fail between here and the pause.
        let Some(waiter) = self.waiter(queue, callback.is_none()) else {
            return Err(slot);
        };
        // SAFETY: the entry lasts as long as the wait context, and a job cannot run without that.
        // No reference to it is kept over a pause, during which the context may be freed.
        unsafe {
            let waker = match (callback, &(*waiter).descriptor) {
                (_, Some(descriptor)) => Waker::Descriptor(Arc::clone(descriptor)),
                (Some(callback), None) => Waker::Callback(callback),
                (None, None) => return Err(slot),
            };
            (*waiter).slot = Some(Arc::clone(&slot));
            queue.push(slot, waker);
            config().counts.note(Event::Pauses);
            loop {
                ASYNC_WAIT_CTX_set_status(self.0, ASYNC_STATUS_OK);
                // SSL_get_error would take any stale entry for a failure of the handshake.
                if ERR_peek_error() != 0 {
                    ERR_clear_error();
                }
                ASYNC_pause_job();
                if let Some(outcome) = (*waiter).collect() {
                    return Ok(outcome);
                }
                config().counts.note(Event::EarlyResumes);
            }
        }
    }

    fn callback(&self) -> Option<Callback> {
        let (mut notify, mut argument) = (None, null_mut());
        // SAFETY: a live context, which leaves both alone if it has no callback.
        unsafe { ASYNC_WAIT_CTX_get_callback(self.0, &mut notify, &mut argument) };
        notify.map(|notify| Callback(notify, argument))
    }

    #[inline(never)]
    fn waiter(&self, queue: &Queue, with_descriptor: bool) -> Option<*mut Waiter> {
        let (mut number, mut entry) = (-1, null_mut());
        // SAFETY: a live context.
        if unsafe { ASYNC_WAIT_CTX_get_fd(self.0, &KEY, &mut number, &mut entry) } == 1 {
            let waiter = entry.cast::<Waiter>();
            // SAFETY: our own entry. One from before a fork shares its descriptor with the parent.
            return ptr::eq(unsafe { (*waiter).home.1 }, queue).then_some(waiter);
        }
        let home = Home::here(queue);
        let descriptor = match with_descriptor {
            true => Some(home.take(queue.descriptor_ceiling)?),
            false => None,
        };
        let number = descriptor.as_ref().map_or(-1, |descriptor| descriptor.number());
        let waiter = Box::into_raw(Box::new(Waiter { descriptor, home, slot: None }));
        // SAFETY: the context takes the box and gives it to `clean_up`, or else it is still ours.
        unsafe {
            if ASYNC_WAIT_CTX_set_wait_fd(self.0, &KEY, number, waiter.cast(), clean_up) != 1 {
                drop(Box::from_raw(waiter));
                return None;
            }
        }
        Some(waiter)
    }
}

impl Waiter {
    /// A result is taken only with its write, which would otherwise wake some later request.
    fn collect(&mut self) -> Option<Outcome> {
        if self.descriptor.as_ref().is_some_and(|descriptor| !descriptor.drain()) {
            return None;
        }
        let outcome = self.slot.as_ref().map_or(Some(Err(Cause::Fault)), |slot| slot.take())?;
        self.slot = None;
        Some(outcome)
    }
}

unsafe extern "C" fn clean_up(_: *mut ASYNC_WAIT_CTX, _: *const u8, _: c_int, waiter: *mut c_void) {
    // SAFETY: the box that `Job::waiter` gave to this context.
    let waiter = unsafe { Box::from_raw(waiter.cast::<Waiter>()) };
    let Waiter { descriptor, home, slot } = *waiter;
    let write_owed = slot.is_some_and(|slot| {
        config().counts.note(Event::Abandoned);
        slot.abandon()
    });
    // Closing it here could hand its number to another thread before HAProxy has let go of it.
    if let Some(descriptor) = descriptor.filter(|descriptor| !write_owed || descriptor.drain()) {
        home.give_back(descriptor);
    }
}

impl Home {
    /// The ceiling is on its number, which HAProxy and `select` use as an index.
    fn take(self, ceiling: u64) -> Option<Arc<Descriptor>> {
        let spare = SPARE.try_with(|spare| spare.borrow_mut().pop());
        // One from before a fork is shared with the parent.
        if let Some((_, descriptor)) = spare.ok().flatten().filter(|(from, _)| *from == self) {
            return Some(descriptor);
        }
        if ceiling == 0 {
            return None;
        }
        let descriptor = Descriptor::open()?;
        ((descriptor.number() as u64) < ceiling).then(|| Arc::new(descriptor))
    }

    fn give_back(self, descriptor: Arc<Descriptor>) {
        if self.0 != Self::this_thread() {
            return;
        }
        // A thread that is ending has no spares, and the descriptor is closed.
        let _ = SPARE.try_with(|spare| {
            let mut spare = spare.borrow_mut();
            spare.truncate(SPARE_DESCRIPTORS - 1);
            spare.push((self, descriptor));
        });
    }

    fn here(queue: &Queue) -> Self {
        Self(Self::this_thread(), ptr::from_ref(queue))
    }

    fn this_thread() -> libc::pthread_t {
        // SAFETY: no arguments.
        unsafe { libc::pthread_self() }
    }
}
