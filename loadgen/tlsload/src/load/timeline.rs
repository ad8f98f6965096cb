//! A run's clock and its window. Times are nanoseconds since the timeline was made.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

pub const NEVER: u64 = u64::MAX;

/// Written by the controlling thread a few times a run, and only read by workers.
pub struct Timeline {
    epoch: Instant,
    /// The time spent paused, and the time that the clock shows while it is.
    skipped: AtomicU64,
    paused_at: AtomicU64,
    unbatched_at: AtomicU64,
    timed_start: AtomicU64,
    timed_end: AtomicU64,
    start: AtomicU64,
    end: AtomicU64,
    held: AtomicBool,
    interrupted: AtomicBool,
}

impl Default for Timeline {
    fn default() -> Self {
        Self {
            epoch: Instant::now(),
            skipped: 0.into(),
            paused_at: NEVER.into(),
            unbatched_at: NEVER.into(),
            timed_start: NEVER.into(),
            timed_end: NEVER.into(),
            start: NEVER.into(),
            end: NEVER.into(),
            held: false.into(),
            interrupted: false.into(),
        }
    }
}

impl Timeline {
    pub fn now(&self) -> u64 {
        match self.paused_at.load(SeqCst) {
            NEVER => self.running_time(),
            time => time,
        }
    }

    fn running_time(&self) -> u64 {
        let skipped = self.skipped.load(SeqCst);
        nanos(self.epoch.elapsed()) - skipped
    }

    pub fn pause(&self) {
        self.paused_at.store(self.now(), SeqCst);
    }

    /// Due only while the clock is paused and no worker reads it.
    pub fn resume(&self) {
        self.skipped.fetch_add(self.running_time() - self.paused_at.swap(NEVER, SeqCst), SeqCst);
    }

    pub fn unbatch(&self) {
        self.unbatched_at.store(self.now(), SeqCst);
    }

    pub fn unbatched_at(&self) -> u64 {
        self.unbatched_at.load(SeqCst)
    }

    /// The part after a batched window in which times are recorded; `NEVER..NEVER` if none is.
    pub fn timed_part(&self) -> Range<u64> {
        self.timed_start.load(SeqCst)..self.timed_end.load(SeqCst)
    }

    pub fn set_timed_part(&self, start: u64, length: Duration) {
        self.timed_end.store(start + nanos(length), SeqCst);
        self.timed_start.store(start, SeqCst);
    }

    /// Opens a window that lasts until `close_window`.
    pub fn open_window(&self) {
        self.start.store(self.now(), SeqCst);
    }

    pub fn close_window(&self) {
        let now = self.now();
        self.end.fetch_min(now, SeqCst);
        self.start.fetch_min(now, SeqCst);
    }

    /// `NEVER..NEVER` until the window is set.
    pub fn window(&self) -> Range<u64> {
        self.start.load(SeqCst)..self.end.load(SeqCst)
    }

    pub fn set_window(&self, start: u64, length: Duration) {
        self.end.store(start + nanos(length), SeqCst);
        self.start.store(start, SeqCst);
    }

    /// When connections stop being started: at the window's end, or later while load is held.
    pub fn load_end(&self) -> u64 {
        if self.held.load(SeqCst) { NEVER } else { self.end.load(SeqCst) }
    }

    pub fn hold_load(&self, held: bool) {
        self.held.store(held, SeqCst);
    }

    /// The first end of an interval after `time`. The warm-up's intervals count from `origin`.
    pub fn next_edge(&self, time: u64, origin: u64, interval: Duration) -> u64 {
        let (window, interval) = (self.window(), nanos(interval));
        let (first, last) = match time {
            _ if time < window.start => (origin, window.start),
            _ if time < window.end => (window.start, window.end),
            _ => return NEVER,
        };
        last.min(time - (time - first) % interval + interval)
    }

    /// Ends the window now, and tells workers to drop what is in flight.
    pub fn interrupt(&self) {
        self.close_window();
        self.interrupted.store(true, SeqCst);
    }

    pub fn is_interrupted(&self) -> bool {
        self.interrupted.load(SeqCst)
    }
}

pub fn nanos(duration: Duration) -> u64 {
    duration.as_secs() * 1_000_000_000 + u64::from(duration.subsec_nanos())
}
