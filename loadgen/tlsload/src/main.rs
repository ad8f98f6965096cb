use std::io;
use std::process::ExitCode;
use std::time::Duration;

use serde_json::json;
use tlsload::control::{FEATURES, complain, emit};
use tlsload::floor::{Server, Shape};
use tlsload::options::{self, Command, Options};

const FAILED: u8 = 1;
const BAD_INPUT: u8 = 2;

/// An exit status, and the reason for it.
type Outcome = Result<(), (u8, String)>;

fn main() -> ExitCode {
    let outcome = match options::parse(std::env::args_os().skip(1)) {
        Ok(Command::Load(options)) => load(&options),
        Ok(Command::ServeFloor { shape, service_time }) => serve_floor(shape, service_time),
        Ok(Command::Features) => emit(&json!(FEATURES)).map_err(failed),
        Ok(Command::Print(text)) => support::cli::print(&text).map_err(failed),
        Err(problem) => Err((BAD_INPUT, problem)),
    };
    outcome.map_or_else(
        |(status, reason)| {
            complain(&reason);
            status.into()
        },
        |()| ExitCode::SUCCESS,
    )
}

fn load(options: &[Options]) -> Outcome {
    let report = tlsload::run::run(options).map_err(|problem| (BAD_INPUT, problem))?;
    emit(&report.json).map_err(failed)?;
    report.fault.map(failed).map_or(Ok(()), Err)
}

fn serve_floor(shape: Shape, service_time: Duration) -> Outcome {
    let server = Server::bind(shape, service_time).map_err(failed)?;
    let address = server.address().map_err(failed)?;
    emit(&json!({"event": "listening", "address": address.to_string()})).map_err(failed)?;
    std::thread::spawn(|| {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        std::process::exit(0);
    });
    server.run().map_err(failed)
}

fn failed(reason: impl ToString) -> (u8, String) {
    (FAILED, reason.to_string())
}
