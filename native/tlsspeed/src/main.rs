//! Times one cryptographic operation through OpenSSL, ring or AWS-LC, and checks its outputs.

#![deny(unsafe_code)]

mod control;
mod histogram;
mod library;
mod options;
mod pool;
mod problem;
mod report;
mod shared;
#[allow(unsafe_code)]
mod sys;
mod task;
mod worker;
mod workload;

use std::io::{self, Write};

use serde_json::{Value, json};
use support::{cli, cpus, process};

use crate::control::{Controller, emit};
use crate::options::{Flags, Options};
use crate::pool::Pool;
use crate::problem::{Kind, Result, bad_input, failed};
use crate::shared::Shared;

fn main() {
    let outcome = cli::parse::<Flags>().map_err(bad_input).and_then(|flags| match flags.list {
        true => emit(&json!({"algorithms": algorithms()})),
        false => time(Box::leak(Box::new(Options::new(flags).map_err(bad_input)?))),
    });
    if let Err(problem) = outcome {
        let _ = writeln!(io::stderr(), "tlsspeed: {}.", problem.reason);
        process::exit_at_once(problem.kind as u8);
    }
}

fn time(options: &'static Options) -> Result<()> {
    // Each job in flight may have a descriptor.
    process::raise_descriptor_limit();
    cpus::pin(&options.cpus).map_err(|error| bad_input(format!("--cpus: {error}")))?;
    let cannot_start = |error| failed(format!("cannot start the workers: {error}"));
    let shared = Shared::new(options.worker_count, options.hold).map_err(cannot_start)?;
    let pool = Pool::start(options, shared).map_err(cannot_start)?;
    let (tallies, outcome) = Controller::new(options, shared, &pool).run();
    let problem = outcome.as_ref().err();
    if problem.is_none_or(|it| it.kind != Kind::BadInput) {
        emit(&report::result(options, shared, &tallies, problem))?;
    }
    outcome.map(|()| pool.join())
}

fn algorithms() -> Value {
    let operations =
        |tasks: Vec<task::Task>| Value::from_iter(tasks.iter().map(|it| it.operation()));
    task::by_algorithm().into_iter().map(|(name, tasks)| (name, operations(tasks))).collect()
}
