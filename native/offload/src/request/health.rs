//! Whether the back end is to be given work.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use crate::config::config;
use crate::process::lock;

#[derive(Default)]
pub struct Health {
    /// When start-up succeeded, or that it failed.
    pub started: OnceLock<Option<Instant>>,
    /// Spares the lock while all is well.
    faulty: AtomicBool,
    record: Mutex<Record>,
}

#[derive(Default)]
struct Record {
    fault: Option<Instant>,
    trial: Option<Instant>,
    warned: Option<Instant>,
    why: String,
}

impl Health {
    pub fn has_given_up(&self) -> bool {
        self.started.get() == Some(&None)
    }

    /// After a fault, one request in each `retry_ms` is let through as a trial.
    pub fn admits(&self) -> bool {
        if !self.faulty.load(Relaxed) {
            return true;
        }
        let mut record = lock(&self.record);
        let due =
            record.fault.max(record.trial).is_none_or(|last| last.elapsed() >= config().retry);
        if due {
            record.trial = Some(Instant::now());
        }
        due
    }

    pub fn succeeded(&self, sent: Instant) {
        if self.faulty.load(Relaxed) && lock(&self.record).fault < Some(sent) {
            self.faulty.store(false, Relaxed);
        }
    }

    pub fn failed(&self, why: &str) {
        let mut record = lock(&self.record);
        record.fault = Some(Instant::now());
        self.faulty.store(true, Relaxed);
        record.tell(why);
    }

    pub fn declined(&self, why: &str) {
        lock(&self.record).tell(why);
    }

    pub fn give_up(&self, why: &str) {
        lock(&self.record).why = why.into();
        if self.started.set(None).is_ok() {
            config().warn(&format!("{why}. This process will not use it."));
        }
    }

    /// The latest reason for a fault or a refusal.
    pub fn why(&self) -> String {
        lock(&self.record).why.clone()
    }
}

impl Record {
    fn tell(&mut self, why: &str) {
        const QUIET: Duration = Duration::from_secs(10);
        why.clone_into(&mut self.why);
        if self.warned.is_none_or(|warned| warned.elapsed() > QUIET) {
            self.warned = Some(Instant::now());
            config().warn(why);
        }
    }
}
