//! A request from its making to its answer. No thread of ours ever sees the memory of a job.

use std::mem;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError};
use std::time::Instant;

use super::health::Health;
use super::pool::Pool;
use super::waking::{Callback, Descriptor};
use crate::config::config;
use crate::counts::{Cause, Event};
use crate::process::lock;
use crate::work::{Outcome, Work};

pub enum Purpose {
    /// Only these count against the `slots` setting, here.
    Caller(&'static AtomicUsize),
    Pool,
    SelfTest,
}

pub struct Slot {
    pub health: &'static Health,
    pub work: Work,
    pub purpose: Purpose,
    pub made: Instant,
    pub sent: OnceLock<Instant>,
    state: Mutex<State>,
    finished: Condvar,
}

pub enum Waker {
    Descriptor(Arc<Descriptor>),
    Callback(Callback),
    /// One that is in [`Slot::block`].
    Thread,
    Pool(&'static Pool),
}

enum State {
    Waiting(Waker),
    Finished(Outcome),
    Closed,
}

impl Slot {
    /// `None` when callers hold all the slots.
    pub fn for_caller(
        health: &'static Health,
        taken: &'static AtomicUsize,
        work: Work,
    ) -> Option<Arc<Self>> {
        let take = |taken| (taken < config().slots).then_some(taken + 1);
        taken.fetch_update(Relaxed, Relaxed, take).ok()?;
        config().counts.note(Event::SlotsTaken);
        Some(Self::new(health, work, Purpose::Caller(taken)))
    }

    pub fn new(health: &'static Health, work: Work, purpose: Purpose) -> Arc<Self> {
        Arc::new(Self {
            health,
            work,
            purpose,
            made: Instant::now(),
            sent: OnceLock::new(),
            state: Mutex::new(State::Waiting(Waker::Thread)),
            finished: Condvar::new(),
        })
    }

    pub fn set_waker(&self, waker: Waker) {
        *lock(&self.state) = State::Waiting(waker);
    }

    pub fn is_waiting(&self) -> bool {
        matches!(*lock(&self.state), State::Waiting(_))
    }

    /// The first outcome counts, and a later one is dropped.
    pub fn finish(&self, outcome: Outcome) {
        let mut state = lock(&self.state);
        let waker = match mem::replace(&mut *state, State::Closed) {
            State::Waiting(waker) => waker,
            earlier => return *state = earlier,
        };
        if let Waker::Pool(pool) = waker {
            drop(state);
            return pool.receive(&self.work.input, outcome);
        }
        *state = State::Finished(outcome);
        if let Waker::Callback(callback) = &waker {
            callback.call();
        }
        // The woken thread may take this CPU at once, and must not find the lock held.
        drop(state);
        match waker {
            Waker::Descriptor(descriptor) => descriptor.wake(),
            Waker::Thread => self.finished.notify_one(),
            Waker::Callback(_) | Waker::Pool(_) => {}
        }
    }

    pub fn take(&self) -> Option<Outcome> {
        lock(&self.state).take()
    }

    pub fn block(&self) -> Outcome {
        let waiting = |state: &mut State| matches!(state, State::Waiting(_));
        let state = self.finished.wait_while(lock(&self.state), waiting);
        let outcome = state.unwrap_or_else(PoisonError::into_inner).take();
        outcome.unwrap_or(Err(Cause::Fault))
    }

    /// Nobody is woken from now on. Returns whether somebody has been, or is about to be.
    pub fn abandon(&self) -> bool {
        matches!(mem::replace(&mut *lock(&self.state), State::Closed), State::Finished(_))
    }
}

impl State {
    fn take(&mut self) -> Option<Outcome> {
        match mem::replace(self, Self::Closed) {
            Self::Finished(outcome) => Some(outcome),
            other => {
                *self = other;
                None
            }
        }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        if let Purpose::Caller(taken) = self.purpose {
            taken.fetch_sub(1, Relaxed);
            config().counts.note(Event::SlotsReturned);
        }
    }
}
