//! The controller: it sets the window, by the clock or as stdin says, and gathers the tallies.

use std::io::{self, Write};

use serde_json::{Value, json};

use crate::board::{Board, NEVER, nanos, now};
use crate::crew::{Crew, Message};
use crate::options::Options;
use crate::problem::{Kind, Problem, Result, failed};

/// A window opens this long after it is set, so that no worker learns of it late.
const NOTICE_NS: u64 = 200_000;

pub struct Controller<'a> {
    options: &'a Options,
    board: Board,
    crew: &'a Crew,
    /// By worker; `None` until it has ended.
    tallies: Vec<Option<Value>>,
}

impl<'a> Controller<'a> {
    pub fn new(options: &'a Options, board: Board, crew: &'a Crew) -> Self {
        Self { options, board, crew, tallies: vec![None; options.worker_count] }
    }

    /// Returns the tallies that came, and why the run is no measurement if it is none.
    pub fn direct(mut self) -> (Vec<Value>, Result<()>) {
        let outcome = self.conduct();
        (self.tallies.into_iter().flatten().collect(), outcome)
    }

    fn conduct(&mut self) -> Result<()> {
        if self.options.probe {
            return self.gather(now());
        }
        self.await_readiness()?;
        if !self.options.controlled {
            let start = now() + NOTICE_NS + nanos(self.options.warmup);
            let window = self.board.set_window(start, self.options.duration);
            self.crew.set_to_work();
            return self.gather(window.end);
        }
        let obeyed = self.obey();
        if obeyed.is_err() && !self.tallies.iter().flatten().any(|it| problem_in(it).is_err()) {
            self.board.interrupt();
            self.crew.set_to_work();
            return obeyed.and(self.gather(now()));
        }
        obeyed.and_then(|()| self.gather(now()))
    }

    fn await_readiness(&mut self) -> Result<()> {
        let deadline = now() + nanos(self.options.timeout);
        for _ in 0..self.options.worker_count {
            match self.crew.next_message(deadline) {
                Some(Message::Ended(index, tally)) => self.keep(index, tally)?,
                Some(_) => {}
                None => return Err(self.timed_out("setting up, with a first operation,")),
            }
        }
        Ok(())
    }

    fn obey(&mut self) -> Result<()> {
        self.crew.listen_to_stdin().map_err(failed)?;
        emit(&json!({"event": "ready"}))?;
        self.wait(Some("start"), NEVER)?;
        self.crew.set_to_work();
        self.warm_up()?;

        let window = self.board.set_window(now() + NOTICE_NS, self.options.duration);
        self.wait(None, window.start)?;
        emit(&json!({"event": "window-open"}))?;
        self.wait(None, window.end)?;
        emit(&json!({"event": "window-closed"}))?;
        if self.options.hold
            && !self.wait(Some("drain"), window.end + nanos(self.options.warmup))?
        {
            return Err(interrupted(&format!("no `drain` came within {:?}", self.options.warmup)));
        }
        self.board.release();
        Ok(())
    }

    fn warm_up(&mut self) -> Result<()> {
        let (interval, limit) = (nanos(self.options.interval), now() + nanos(self.options.warmup));
        let (mut tick, mut earlier) = (now() + interval, self.board.counts());
        while !self.wait(Some("measure"), tick.min(limit))? {
            if tick > limit {
                let warmup = self.options.warmup;
                return Err(interrupted(&format!("no `measure` came within {warmup:?}")));
            }
            let counts = self.board.counts();
            emit(&json!({
                "event": "interval",
                "operations": counts.operations - earlier.operations,
                "errors": counts.errors - earlier.errors,
            }))?;
            (tick, earlier) = (tick + interval, counts);
        }
        Ok(())
    }

    /// Returns whether the `expected` line came before the deadline.
    fn wait(&mut self, expected: Option<&str>, deadline: u64) -> Result<bool> {
        while let Some(message) = self.crew.next_message(deadline) {
            match message {
                Message::Line(line) if Some(&*line) == expected => return Ok(true),
                Message::Line(line) => {
                    let expected = expected.map_or("nothing more".into(), |it| format!("`{it}`"));
                    let what = format!("stdin said {line:?} where {expected} was expected");
                    return Err(interrupted(&what));
                }
                Message::EndOfInput => return Err(interrupted("stdin ended")),
                Message::Ended(index, tally) => self.keep(index, tally)?,
                Message::Ready => {}
            }
        }
        Ok(false)
    }

    /// Waits for the workers, which stop starting operations at `end`.
    fn gather(&mut self, end: u64) -> Result<()> {
        let (deadline, mut outcome) = (end + nanos(self.options.timeout), Ok(()));
        while self.tallies.iter().any(Option::is_none) {
            match self.crew.next_message(deadline) {
                Some(Message::Ended(index, tally)) => {
                    outcome = outcome.and(self.keep(index, tally))
                }
                Some(_) => {}
                None => return outcome.and(Err(self.timed_out("an operation"))),
            }
        }
        outcome
    }

    fn keep(&mut self, index: usize, tally: Value) -> Result<()> {
        problem_in(self.tallies[index].insert(tally))
    }

    fn timed_out(&self, what: &str) -> Problem {
        let timeout = self.options.timeout;
        failed(format!(
            "{what} took over {timeout:?}: the module has hung, or needs a longer --timeout"
        ))
    }
}

/// Prints one JSON object on a line of its own.
pub fn emit(value: &Value) -> Result<()> {
    let written = io::stdout().write_all(format!("{value}\n").as_bytes());
    written.map_err(|error| failed(format!("cannot write to stdout: {error}")))
}

fn problem_in(tally: &Value) -> Result<()> {
    if tally.is_null() {
        return Err(failed("a worker died: it was killed, or a module crashed it"));
    }
    match (tally["problem"]["kind"].as_str(), tally["problem"]["reason"].as_str()) {
        (Some(kind), Some(reason)) => Err(Kind::named(kind).with(reason)),
        _ => Ok(()),
    }
}

fn interrupted(why: &str) -> Problem {
    failed(format!("interrupted: {why}"))
}
