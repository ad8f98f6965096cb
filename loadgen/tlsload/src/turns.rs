//! Turns: several cells take the load one after another, so that a slow spell hits them alike.
//!
//! A cell's clock runs only during its turns. Its window is therefore their sum.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::cell::Cell;
use crate::control::{Controller, emit, ready};
use crate::load::timeline::{NEVER, nanos};
use crate::sys;

pub struct Turns<'a> {
    cells: &'a [Cell<'a>],
    controller: Controller<'a>,
    order: fastrand::Rng,
    measuring: bool,
}

/// What a cell has done so far.
#[derive(Clone, Copy)]
struct Counts {
    handshakes: u64,
    errors: u64,
    completed: u64,
    timeouts: u64,
    cpu_ns: u64,
    time_ns: u64,
}

impl<'a> Turns<'a> {
    pub fn new(cells: &'a [Cell<'a>], controller: Controller<'a>) -> Self {
        cells.iter().for_each(|cell| cell.timeline.pause());
        let order = fastrand::Rng::with_seed(cells[0].options.seed);
        Self { cells, controller, order, measuring: false }
    }

    pub fn run(mut self) -> Result<(), String> {
        let options = self.cells[0].options;
        if options.controlled {
            self.obey()?;
        } else {
            self.cycle_for(options.warmup)?;
            self.open_windows();
            self.cycle_for(options.duration)?;
        }
        self.cells.iter().for_each(|cell| cell.timeline.close_window());
        Ok(())
    }

    fn obey(&mut self) -> Result<(), String> {
        ready()?;
        loop {
            let line = self.controller.next_line()?;
            let before: Vec<_> = self.cells.iter().map(Counts::of).collect();
            let (word, number) = line.split_once(' ').unwrap_or((&line, ""));
            match (word, number.trim().parse::<usize>()) {
                ("cycles", Ok(cycles)) => {
                    for _ in 0..cycles {
                        if !self.cycle()? {
                            break;
                        }
                    }
                }
                ("turn", Ok(index)) if index < self.cells.len() => self.turn(index)?,
                _ if line == "measure" && !self.measuring => {
                    self.open_windows();
                    continue;
                }
                _ if line == "drain" => return Ok(()),
                _ => {
                    return Err(format!(
                        "stdin said {line:?} where `cycles N`, `turn K` with K from 0 to {}, one \
                         `measure` or `drain` was expected",
                        self.cells.len() - 1
                    ));
                }
            }
            let cells: Vec<_> = self.cells.iter().zip(before).map(block_json).collect();
            emit(&json!({"event": "cycles-done", "cells": cells}))?;
        }
    }

    fn open_windows(&mut self) {
        self.measuring = true;
        self.cells.iter().for_each(|cell| cell.timeline.open_window());
    }

    fn cycle_for(&mut self, time: Duration) -> Result<(), String> {
        let start = Instant::now();
        let mut goes_on = !time.is_zero();
        while goes_on {
            goes_on = self.cycle()? && start.elapsed() < time;
        }
        Ok(())
    }

    /// Returns whether any cell is left to take another turn.
    fn cycle(&mut self) -> Result<bool, String> {
        let mut order: Vec<_> = (0..self.cells.len()).collect();
        self.order.shuffle(&mut order);
        order.into_iter().try_for_each(|index| self.turn(index))?;
        Ok(self.cells.iter().any(|cell| !cell.stopped.load(Relaxed)))
    }

    fn turn(&mut self, index: usize) -> Result<(), String> {
        let cell = &self.cells[index];
        if cell.stopped.load(Relaxed) {
            return Ok(());
        }
        let (before, cpu_at_start_ns) = (Counts::of(cell), sys::thread_cpu_ns());
        cell.timeline.resume();
        let end = cell.options.turn.map_or(NEVER, |turn| cell.timeline.now() + nanos(turn));
        self.controller.start(index, 0..end);
        let outcome = self.controller.wait_for_workers();
        cell.timeline.pause();
        let cpu_ns = sys::thread_cpu_ns() - cpu_at_start_ns;
        cell.live[0].cpu_ns.fetch_add(cpu_ns, Relaxed);
        if self.measuring {
            cell.control_cpu_ns.fetch_add(cpu_ns, Relaxed);
        }
        let after = Counts::of(cell);
        let only_failed = after.errors > before.errors && after.completed == before.completed;
        cell.stopped.store(only_failed || after.timeouts > 0, Relaxed);
        outcome
    }
}

impl Counts {
    fn of(cell: &Cell) -> Self {
        Self {
            handshakes: cell.sum(|live| &live.handshakes),
            errors: cell.sum(|live| &live.errors),
            completed: cell.sum(|live| &live.completed),
            timeouts: cell.sum(|live| &live.timeouts),
            cpu_ns: cell.sum(|live| &live.cpu_ns),
            time_ns: cell.timeline.now(),
        }
    }
}

fn block_json((cell, before): (&Cell, Counts)) -> Value {
    let after = Counts::of(cell);
    json!({
        "handshakes": after.handshakes - before.handshakes,
        "errors": after.errors - before.errors,
        "seconds": (after.time_ns - before.time_ns) as f64 / 1e9,
        "cpu_us": (after.cpu_ns - before.cpu_ns) / 1000,
        "stopped": cell.stopped.load(Relaxed),
    })
}
