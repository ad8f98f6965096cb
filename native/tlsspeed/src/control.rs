//! The controller: it sets the window, by the clock or as stdin says, and gathers the tallies.

use serde_json::{Value, json};

use crate::options::Options;
use crate::pool::{Message, Pool};
use crate::problem::{Kind, Problem, Result, failed};
use crate::shared::{NEVER, Shared, nanos, now};

/// A window opens this long after it is set, so that no worker learns of it late.
const NOTICE_NS: u64 = 200_000;

pub struct Controller<'a> {
    options: &'a Options,
    shared: Shared,
    pool: &'a Pool,
    /// By worker; `None` until it has ended.
    tallies: Vec<Option<Value>>,
}

impl<'a> Controller<'a> {
    pub fn new(options: &'a Options, shared: Shared, pool: &'a Pool) -> Self {
        Self { options, shared, pool, tallies: vec![None; options.worker_count] }
    }

    /// Returns the tallies that came, and why the run is no measurement if it is none.
    pub fn run(mut self) -> (Vec<Value>, Result<()>) {
        let outcome = self.measure();
        (self.tallies.into_iter().flatten().collect(), outcome)
    }

    fn measure(&mut self) -> Result<()> {
        if self.options.probe {
            return self.gather(now());
        }
        self.await_readiness()?;
        if !self.options.controlled {
            let start = now() + NOTICE_NS + nanos(self.options.warmup);
            let window = self.shared.set_window(start, self.options.duration);
            self.pool.begin();
            return self.gather(window.end);
        }
        let followed = self.follow_stdin();
        if followed.is_err() && !self.tallies.iter().flatten().any(|it| problem_in(it).is_err()) {
            self.shared.interrupt();
            self.pool.begin();
            return followed.and(self.gather(now()));
        }
        followed.and_then(|()| self.gather(now()))
    }

    fn await_readiness(&mut self) -> Result<()> {
        let deadline = now() + nanos(self.options.timeout);
        for _ in 0..self.options.worker_count {
            match self.pool.next_message(deadline) {
                Some(Message::Ended(index, tally)) => self.keep(index, tally)?,
                Some(_) => {}
                None => return Err(self.timed_out("setting up, with a first operation,")),
            }
        }
        Ok(())
    }

    fn follow_stdin(&mut self) -> Result<()> {
        self.pool.listen_to_stdin().map_err(failed)?;
        emit(&json!({"event": "ready"}))?;
        self.wait(Some("start"), NEVER)?;
        self.pool.begin();
        self.warm_up()?;

        let window = self.shared.set_window(now() + NOTICE_NS, self.options.duration);
        self.wait(None, window.start)?;
        emit(&json!({"event": "window-open"}))?;
        self.wait(None, window.end)?;
        emit(&json!({"event": "window-closed"}))?;
        if self.options.hold
            && !self.wait(Some("drain"), window.end + nanos(self.options.warmup))?
        {
            return Err(interrupted(&format!("no `drain` came within {:?}", self.options.warmup)));
        }
        self.shared.release();
        Ok(())
    }

    fn warm_up(&mut self) -> Result<()> {
        let (interval, limit) = (nanos(self.options.interval), now() + nanos(self.options.warmup));
        let (mut tick, mut earlier) = (now() + interval, self.shared.counts());
        while !self.wait(Some("measure"), tick.min(limit))? {
            if tick > limit {
                let warmup = self.options.warmup;
                return Err(interrupted(&format!("no `measure` came within {warmup:?}")));
            }
            let counts = self.shared.counts();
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
        while let Some(message) = self.pool.next_message(deadline) {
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
            match self.pool.next_message(deadline) {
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
    support::cli::print(&value.to_string()).map_err(failed)
}

fn problem_in(tally: &Value) -> Result<()> {
    if tally.is_null() {
        return Err(failed("a worker died: it was killed, or a module crashed it"));
    }
    match (tally["problem"]["kind"].as_str().map(Kind::named), tally["problem"]["reason"].as_str())
    {
        (None, None) => Ok(()),
        (Some(Some(kind)), Some(reason)) => Err(kind.with(reason)),
        _ => Err(failed("a worker's tally cannot be read")),
    }
}

fn interrupted(why: &str) -> Problem {
    failed(format!("interrupted: {why}"))
}
