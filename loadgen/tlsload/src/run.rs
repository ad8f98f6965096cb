//! One run: starting the threads, and gathering what they counted.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;

use crate::control::{self, Done};
use crate::load::aborts::Aborts;
use crate::load::pace::Arrivals;
use crate::load::tally::{Live, Tally};
use crate::load::timeline::Timeline;
use crate::load::{EventLoop, Plan, Worker};
use crate::options::Options;
use crate::report::Report;
use crate::{sys, tls};

/// One kind of connection to its servers, and what the threads share about it.
pub struct Cell<'a> {
    pub options: &'a Options,
    pub timeline: Timeline,
    /// By thread.
    pub live: Vec<Live>,
    /// The controlling thread's CPU time in the window.
    pub control_cpu_ns: AtomicU64,
    /// It gets no further turns.
    pub stopped: AtomicBool,
}

/// Tells a thread to load one cell.
pub struct Order {
    pub cell: usize,
    pub span: Range<u64>,
    pub done: Done,
}

/// Fails only before any load is made. The cells agree on threads, time and control.
pub fn run(cells: &[Options]) -> Result<Report, String> {
    sys::raise_descriptor_limit();
    let shared = &cells[0];
    if !shared.cpus.is_empty() {
        sys::pin(&shared.cpus).map_err(|_| unusable(shared.cpus[0]))?;
    }
    let cells = &cells.iter().map(Cell::new).collect::<Vec<_>>();
    let mut seeds = fastrand::Rng::with_seed(shared.seed);

    thread::scope(|scope| {
        let (mut threads, mut senders) = (Vec::new(), Vec::new());
        for index in 0..cells.iter().map(|cell| cell.options.threads).max().unwrap_or(0) {
            let ((sender, orders), (ready, readiness)) = (mpsc::channel(), mpsc::channel());
            let seeds = [seeds.u64(..), seeds.u64(..)];
            let thread = thread::Builder::new().name(format!("tlsload-{index}"));
            let thread =
                thread.spawn_scoped(scope, move || work(cells, index, seeds, ready, orders));
            threads.push(thread.map_err(|error| format!("cannot start thread {index}: {error}"))?);
            if readiness.recv().is_err() {
                return Err(join(threads.swap_remove(index)).err().unwrap_or_default());
            }
            senders.push(sender);
        }
        control::direct(cells, senders);
        let mut tallies: Vec<_> = cells.iter().map(|_| Vec::new()).collect();
        for thread in threads {
            tallies.iter_mut().zip(join(thread)?).for_each(|(all, one)| all.extend(one));
        }
        let mut reports: Vec<_> =
            cells.iter().zip(&tallies).map(|(cell, tallies)| Report::new(cell, tallies)).collect();
        Ok(if shared.turn.is_some() { Report::of_turns(reports) } else { reports.remove(0) })
    })
}

/// One thread, until its orders end. A cell with few connections has no worker on later threads.
fn work(
    cells: &[Cell],
    index: usize,
    seeds: [u64; 2],
    ready: Sender<()>,
    orders: Receiver<Order>,
) -> Result<Vec<Option<Tally>>, String> {
    if let Some(&cpu) = cells[0].options.cpus.iter().cycle().nth(index) {
        sys::pin(&[cpu]).map_err(|_| unusable(cpu))?;
    }
    sys::use_private_descriptors();
    let mut workers = Vec::new();
    for cell in cells {
        workers
            .push((index < cell.options.threads).then(|| cell.worker(index, seeds)).transpose()?);
    }
    let _ = ready.send(());
    for Order { cell, span, done } in orders {
        if let Some(worker) = &mut workers[cell] {
            worker.run(span, &cells[cell].live[index]);
        }
        drop(done);
    }
    Ok(workers.into_iter().map(|worker| worker.map(|mut it| it.take_tally())).collect())
}

impl<'a> Cell<'a> {
    fn new(options: &'a Options) -> Self {
        let live = (0..options.threads).map(|_| Live::default()).collect();
        let timeline = Timeline::default();
        Self { options, timeline, live, control_cpu_ns: 0.into(), stopped: false.into() }
    }

    pub fn sum(&self, count: impl Fn(&Live) -> &AtomicU64) -> u64 {
        self.live.iter().map(|live| count(live).load(Relaxed)).sum()
    }

    fn worker(
        &self,
        index: usize,
        [schedule_seed, sample_seed]: [u64; 2],
    ) -> Result<Box<dyn EventLoop + '_>, String> {
        let plan = self.plan(index, schedule_seed);
        let no_loop = |error| format!("cannot make an event loop: {error}");
        if let Some(shape) = self.options.floor {
            return Ok(Box::new(Worker::new(plan, shape, &self.timeline).map_err(no_loop)?));
        }
        let client =
            tls::Client::new(self.options.tls.clone(), sample_seed).map_err(|it| it.detail)?;
        Ok(Box::new(Worker::new(plan, client, &self.timeline).map_err(no_loop)?))
    }

    fn plan(&self, index: usize, seed: u64) -> Plan {
        let (options, threads) = (self.options, self.options.threads);
        let share = |total: u64| (total + (threads - 1 - index) as u64) / threads as u64;
        let mut routes = options.routes.clone();
        routes.rotate_left(index % options.routes.len());
        Plan {
            routes,
            connections: share(options.connections as u64) as usize,
            quota: options.count.map_or(u64::MAX, share),
            arrivals: options
                .rate
                .map(|(rate, spacing)| Arrivals::new(spacing, rate, index, threads, seed)),
            aborts: Aborts::new(options.abort_share, options.abort_after, options.tls.servers),
            time_requests: options.time_requests,
            batch_wakeups: options.batch_wakeups,
            timeout: options.timeout,
            interval: options.interval,
        }
    }
}

fn join<T>(worker: thread::ScopedJoinHandle<'_, T>) -> T {
    worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

fn unusable(cpu: usize) -> String {
    format!(
        "--cpus: this process may not run on CPU {cpu}; choose from those that `taskset -cp $$` lists"
    )
}
