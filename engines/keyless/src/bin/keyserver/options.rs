//! The command line.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use keyless::identity::{Identity, SERVER_NAME};
use support::cli::number;
use support::cpus::Cpus;

/// A key server for Cloudflare's keyless protocol. OPENSSL_CONF chooses the engine that signs.
#[derive(Parser)]
#[command(name = "keyserver", version)]
pub struct Options {
    #[command(subcommand)]
    pub command: Option<Command>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Signs for TLS servers. Prints `ready ADDRESS:PORT` once it listens
    Serve(Serve),
    /// Prints the file that a TLS server takes in place of a certificate's private key
    Reference { certificate: PathBuf },
    /// Keeps a key server on this machine busy, and prints its rate as JSON
    Load(Load),
}

#[derive(Args)]
#[command(args_override_self = true, allow_negative_numbers = true)]
pub struct Serve {
    /// Port 0 picks a free one
    #[arg(long, value_name = "ADDRESS:PORT", value_parser = support::cli::address)]
    pub listen: SocketAddr,
    /// The private keys to sign with
    #[arg(long = "key", value_name = "FILE", required = true, num_args = 1..)]
    pub keys: Vec<PathBuf>,
    /// One pinned worker on each, such as 2,4-7 [default: all that it may use]
    #[arg(long, value_name = "LIST", value_parser = distinct)]
    pub cpus: Option<Cpus>,
    /// Signatures in flight in each worker; 0 uses no OpenSSL jobs
    #[arg(long, value_name = "N", default_value = "64", value_parser = number(0..=16_384_usize))]
    pub jobs: usize,
    #[command(flatten)]
    pub identity: Identity,
}

#[derive(Args)]
#[command(args_override_self = true, allow_negative_numbers = true)]
pub struct Load {
    /// The key server
    #[arg(long, value_name = "ADDRESS:PORT")]
    pub server: String,
    /// The name in its certificate
    #[arg(long, value_name = "NAME", default_value = SERVER_NAME)]
    pub server_name: String,
    /// The certificate whose key it is to sign with
    #[arg(long, value_name = "FILE")]
    pub sign_for: PathBuf,
    /// Requests in flight
    #[arg(long, value_name = "N", default_value = "64", value_parser = number(1..=16_000_u64))]
    pub depth: u64,
    /// To the key server
    #[arg(long, value_name = "N", default_value = "1", value_parser = number(1..=256_usize))]
    pub connections: usize,
    /// How long to send requests
    #[arg(long, value_name = "N", default_value = "1000", value_parser = number(1..=3_600_000_u64))]
    pub duration_ms: u64,
    /// The key server is yours, and not on loopback
    #[arg(long)]
    pub allow_remote: bool,
    #[command(flatten)]
    pub identity: Identity,
}

fn distinct(text: &str) -> Result<Cpus, String> {
    let cpus: Cpus = text.parse()?;
    let repeats = BTreeSet::from_iter(cpus.iter()).len() < cpus.len();
    if repeats { Err("give distinct numbers, as in 2,4-7".into()) } else { Ok(cpus) }
}
