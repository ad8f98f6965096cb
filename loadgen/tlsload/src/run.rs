//! One run: starting the threads, and gathering what they counted.

use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;

use support::{cpus, process};

use crate::cell::Cell;
use crate::control::{Controller, Order, complain};
use crate::load::tally::Tally;
use crate::load::timeline::{NEVER, nanos};
use crate::options::Options;
use crate::report::Report;
use crate::sys;
use crate::turns::Turns;

/// Fails only before any load is made. The cells agree on threads, time and control.
pub fn run(cells: &[Options]) -> Result<Report, String> {
    process::raise_descriptor_limit();
    let shared = &cells[0];
    pin(&shared.cpus)?;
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
        direct(cells, senders);
        let mut tallies: Vec<_> = cells.iter().map(|_| Vec::new()).collect();
        for thread in threads {
            tallies.iter_mut().zip(join(thread)?).for_each(|(all, one)| all.extend(one));
        }
        let mut reports: Vec<_> =
            cells.iter().zip(&tallies).map(|(cell, tallies)| Report::new(cell, tallies)).collect();
        Ok(if shared.turn.is_some() { Report::of_turns(reports) } else { reports.remove(0) })
    })
}

/// Directs the run until the workers have ended or been told to.
fn direct(cells: &[Cell], threads: Vec<Sender<Order>>) {
    let (options, mut controller) = (cells[0].options, Controller::new(cells, threads));
    let outcome = match options.turn {
        Some(_) => Turns::new(cells, controller).run(),
        None if options.controlled => controller.obey(&cells[0]),
        None => {
            let origin = cells[0].timeline.now();
            cells[0].timeline.set_window(origin + nanos(options.warmup), options.duration);
            return controller.start(0, origin..NEVER);
        }
    };
    if let Err(reason) = outcome {
        cells.iter().for_each(|cell| cell.timeline.interrupt());
        complain(&format!("interrupted: {reason}"));
    }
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
        pin(&[cpu])?;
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

fn join<T>(worker: thread::ScopedJoinHandle<'_, T>) -> T {
    worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

fn pin(list: &[usize]) -> Result<(), String> {
    cpus::pin(list).map_err(|error| format!("--cpus: {error}"))
}
