//! What one worker counts.
//!
//! Its window opens at its first completion after the common one does, and closes at the first that
//! is the whole duration later. So it holds whole operations, or whole batches, however slow they
//! are, and its two edges cannot fall into one burst of completions.

use ossl_glue::Counters;
use serde_json::{Value, json};

use crate::histogram::{self, Histogram};
use crate::options::Options;
use crate::problem::{Problem, Result};
use crate::shared::{Counts, Shared, nanos};
use crate::sys::{self, ClockId};

pub struct Meter {
    shared: Shared,
    index: usize,
    counters: &'static Counters,
    /// Of the workers in one process, one accounts for the process.
    leads_process: bool,
    duration_ns: u64,
    interval_ns: u64,

    total: Counts,
    published: u64,
    first_error: Option<Problem>,
    opened: Option<Snapshot>,
    closed: Option<Snapshot>,
    intervals: Vec<u64>,
    latency_ns: Histogram,
    pub checked: u64,
    pub paused: u64,
    pub peak_in_flight: usize,
}

#[derive(Clone, Copy)]
struct Snapshot {
    time: u64,
    counts: Counts,
    thread_cpu_ns: u64,
    process_cpu_ns: u64,
}

impl Meter {
    pub fn new(
        options: &Options,
        shared: Shared,
        index: usize,
        counters: &'static Counters,
    ) -> Self {
        Self {
            shared,
            index,
            counters,
            leads_process: options.processes() || index == 0,
            duration_ns: nanos(options.duration),
            interval_ns: nanos(options.interval),
            total: Counts::default(),
            published: 0,
            first_error: None,
            opened: None,
            closed: None,
            intervals: vec![0; options.interval_count()],
            latency_ns: histogram::new(),
            checked: 0,
            paused: 0,
            peak_in_flight: 1,
        }
    }

    /// Returns whether the operation succeeded.
    #[inline]
    pub fn count(&mut self, outcome: Result<()>) -> bool {
        let Err(problem) = outcome else {
            self.total.operations += 1;
            return true;
        };
        self.total.errors += 1;
        self.first_error.get_or_insert(problem);
        false
    }

    /// Call it before the `tick` of the same operation.
    pub fn record_latency(&mut self, latency_ns: u64) {
        if self.opened.is_some() && self.closed.is_none() {
            self.latency_ns.saturating_record(latency_ns.max(1));
        }
    }

    /// Notes that all operations counted so far had ended at `now`, the last of them just then.
    pub fn tick(&mut self, now: u64) {
        let fresh = self.total.operations - self.published;
        self.published = self.total.operations;
        self.counters.add(0, fresh);
        self.shared.publish(self.index, self.total);

        let Some(opened) = &self.opened else {
            self.opened = (now >= self.shared.window().start).then(|| self.snapshot(now));
            return;
        };
        if self.closed.is_none() {
            let (elapsed_ns, last) = (now - opened.time, self.intervals.len() - 1);
            self.intervals[last.min((elapsed_ns / self.interval_ns) as usize)] += fresh;
            let over = elapsed_ns >= self.duration_ns || self.shared.is_interrupted();
            self.closed = over.then(|| self.snapshot(now));
        }
    }

    pub fn wants_more(&self) -> bool {
        (self.closed.is_none() || self.shared.is_held()) && !self.shared.is_interrupted()
    }

    pub fn first_error(&self) -> Option<&Problem> {
        self.first_error.as_ref()
    }

    pub fn to_json(&self) -> Value {
        let window = self.opened.zip(self.closed).map(|(opened, closed)| {
            let process_cpu_ns = closed.process_cpu_ns - opened.process_cpu_ns;
            json!({
                "length_ns": closed.time - opened.time,
                "operations": closed.counts.operations - opened.counts.operations,
                "errors": closed.counts.errors - opened.counts.errors,
                "thread_cpu_ns": closed.thread_cpu_ns - opened.thread_cpu_ns,
                "process_cpu_ns": if self.leads_process { process_cpu_ns } else { 0 },
                "intervals": self.intervals,
                "latency_ns": histogram::encode(&self.latency_ns),
            })
        });
        json!({
            "window": window,
            "operations": self.total.operations,
            "errors": self.total.errors,
            "checked": self.checked,
            "paused": self.paused,
            "peak_in_flight": self.peak_in_flight,
            "peak_rss_kb": self.leads_process.then(sys::peak_rss_kb),
        })
    }

    fn snapshot(&self, time: u64) -> Snapshot {
        Snapshot {
            time,
            counts: self.total,
            thread_cpu_ns: sys::read_ns(ClockId::ThreadCPUTime),
            process_cpu_ns: sys::read_ns(ClockId::ProcessCPUTime),
        }
    }
}
