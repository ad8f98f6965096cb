//! What the controller and its workers share while they run, be they threads or processes.

use std::io;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use crate::sys::{self, ClockId};

pub const NEVER: u64 = u64::MAX;

/// A row is two cache lines, since processors fetch them in pairs. The first is the controller's.
const ROW_WORDS: usize = 16;
const START: usize = 0;
const END: usize = 1;
const HELD: usize = 2;
const INTERRUPTED: usize = 3;
const OPERATIONS: usize = 0;
const ERRORS: usize = 1;

#[derive(Clone, Copy)]
pub struct Shared(&'static [AtomicU64]);

/// Operations that succeeded, and those that did not.
#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub operations: u64,
    pub errors: u64,
}

impl Shared {
    pub fn new(workers: usize, held: bool) -> io::Result<Self> {
        let words = sys::shared_words((1 + workers) * ROW_WORDS)?;
        words[START].store(NEVER, Relaxed);
        words[END].store(NEVER, Relaxed);
        words[HELD].store(held.into(), Relaxed);
        Ok(Self(words))
    }

    /// `NEVER..NEVER` until the window is set.
    pub fn window(self) -> Range<u64> {
        self.0[START].load(Acquire)..self.0[END].load(Relaxed)
    }

    pub fn set_window(self, start: u64, length: Duration) -> Range<u64> {
        self.0[END].store(start + nanos(length), Relaxed);
        self.0[START].store(start, Release);
        self.window()
    }

    pub fn is_held(self) -> bool {
        self.0[HELD].load(Relaxed) != 0
    }

    pub fn release(self) {
        self.0[HELD].store(0, Relaxed);
    }

    pub fn is_interrupted(self) -> bool {
        self.0[INTERRUPTED].load(Relaxed) != 0
    }

    /// Ends the window now.
    pub fn interrupt(self) {
        self.0[END].fetch_min(now(), Relaxed);
        self.0[INTERRUPTED].store(1, Relaxed);
    }

    pub fn publish(self, worker: usize, counts: Counts) {
        let row = &self.0[(1 + worker) * ROW_WORDS..];
        row[OPERATIONS].store(counts.operations, Relaxed);
        row[ERRORS].store(counts.errors, Relaxed);
    }

    pub fn counts(self) -> Counts {
        let sum = |at: usize| self.0.chunks(ROW_WORDS).skip(1).map(|it| it[at].load(Relaxed)).sum();
        Counts { operations: sum(OPERATIONS), errors: sum(ERRORS) }
    }
}

/// The same in every process.
#[inline]
pub fn now() -> u64 {
    sys::read_ns(ClockId::Monotonic)
}

pub fn nanos(duration: Duration) -> u64 {
    duration.as_nanos() as u64
}
