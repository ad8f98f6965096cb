//! Times one cryptographic operation through OpenSSL, ring or AWS-LC, and checks its outputs.

#![deny(unsafe_code)]

mod board;
mod catalogue;
mod control;
mod crew;
mod exercise;
mod histogram;
mod library;
mod options;
mod problem;
mod report;
#[allow(unsafe_code)]
mod sys;
mod worker;

use std::io::{self, Write};

use serde_json::{Value, json};

use crate::board::Board;
use crate::control::{Controller, emit};
use crate::crew::Crew;
use crate::options::{Command, Options, USAGE};
use crate::problem::{Kind, Result, bad_input, failed};

fn main() {
    let outcome = match options::parse(std::env::args_os().skip(1)) {
        Ok(Command::Time(options)) => time(Box::leak(options)),
        Ok(Command::List) => emit(&json!({"algorithms": algorithms()})),
        Ok(Command::Help) => print(USAGE),
        Ok(Command::Version) => print(concat!("tlsspeed ", env!("CARGO_PKG_VERSION"), "\n")),
        Err(reason) => Err(bad_input(reason)),
    };
    if let Err(problem) = outcome {
        let _ = writeln!(io::stderr(), "tlsspeed: {}.", problem.reason);
        sys::exit_at_once(problem.kind as u8);
    }
}

fn time(options: &'static Options) -> Result<()> {
    sys::raise_descriptor_limit();
    confine(&options.cpus)?;
    let cannot_start = |error| failed(format!("cannot start the workers: {error}"));
    let board = Board::new(options.worker_count, options.hold).map_err(cannot_start)?;
    let crew = Crew::start(options, board).map_err(cannot_start)?;
    let (tallies, outcome) = Controller::new(options, board, &crew).direct();
    let problem = outcome.as_ref().err();
    if problem.is_none_or(|it| it.kind != Kind::BadInput) {
        emit(&report::result(options, board, &tallies, problem))?;
    }
    outcome.map(|()| crew.dismiss())
}

/// The kernel takes a set of which any CPU is allowed, so each is tried alone first.
fn confine(cpus: &[usize]) -> Result<()> {
    for &cpu in cpus {
        let advice = "choose from those that `taskset -cp $$` lists";
        let refusal =
            |_| bad_input(format!("--cpus: this process may not run on CPU {cpu}; {advice}"));
        sys::pin(&[cpu]).map_err(refusal)?;
    }
    if cpus.is_empty() { Ok(()) } else { sys::pin(cpus).map_err(failed) }
}

fn algorithms() -> Value {
    catalogue::algorithms().into_iter().map(|it| (it, catalogue::operations_of(it))).collect()
}

fn print(text: &str) -> Result<()> {
    io::stdout().write_all(text.as_bytes()).map_err(failed)
}
