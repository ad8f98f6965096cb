//! A key server for Cloudflare's keyless protocol, on whichever engine OpenSSL is set up with.

mod load;
mod log;
mod openssl;
mod options;
mod peer;
mod serve;
mod tally;
mod worker;

use std::process::ExitCode;

use keyless::public_key::PublicKey;
use options::{Command, Options};
use support::cli::{self, print};

fn main() -> ExitCode {
    let nothing = "the first word must be serve, reference or load; --help says more";
    let outcome = match cli::parse::<Options>().and_then(|it| it.command.ok_or(nothing.into())) {
        Ok(Command::Serve(options)) => serve::run(&options),
        Ok(Command::Load(options)) => load::run(&options),
        Ok(Command::Reference { certificate: file }) => {
            PublicKey::of_certificate_file(&file).and_then(|key| print(&key.reference()))
        }
        Err(error) => {
            eprintln!("keyserver: {error}.");
            return ExitCode::from(2);
        }
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(message) => {
            eprintln!("keyserver: {message}");
            ExitCode::FAILURE
        }
    }
}
