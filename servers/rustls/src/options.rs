//! The command line.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use support::algorithms::{Group, Named, Scheme, Suite};
use support::cli::{address, choice, duration, number};
use support::cpus::Cpus;

/// A TLS 1.3 server on rustls and AWS-LC, which answers every HTTP/1.1 request with the same body.
#[derive(clap::Parser)]
#[command(name = "rustls-server", version = &*crate::stats::versions().leak())]
#[command(args_override_self = true, allow_negative_numbers = true)]
pub struct Options {
    /// As in 127.0.0.1:8443 or [::1]:8443; may be repeated; port 0 is any free one
    #[arg(long = "listen", value_name = "ADDRESS", required = true, value_parser = address)]
    pub addresses: Vec<SocketAddr>,
    /// The chain in PEM, leaf first
    #[arg(long, value_name = "FILE")]
    pub certificate: PathBuf,
    /// Its private key in PEM
    #[arg(long, value_name = "FILE")]
    pub key: PathBuf,
    /// The key exchange, as in X25519MLKEM768
    #[arg(long, value_name = "NAME", value_parser = only(Group::ALL.to_vec()))]
    pub group: Group,
    /// The signature scheme, as in rsa_pss_rsae_sha256 or mldsa65
    #[arg(long = "signature", value_name = "NAME", value_parser = only(schemes()))]
    pub scheme: Scheme,
    /// The cipher suite
    #[arg(long, value_name = "NAME", value_parser = only(Suite::ALL.to_vec()))]
    #[arg(default_value = Suite::Aes128Gcm.name())]
    pub cipher: Suite,
    /// Send a stateless ticket, and resume sessions
    #[arg(long)]
    pub tickets: bool,
    /// The size of the body [default: the body is "ok"]
    #[arg(long, value_name = "N", value_parser = number(0..=1_usize << 40))]
    pub response_bytes: Option<usize>,
    /// One pinned event loop on each, as in 2,3 or 4-7 [default: one, not pinned]
    #[arg(long, value_name = "LIST")]
    pub cpus: Option<Cpus>,
    /// Open at once, over all loops; others wait to be accepted
    #[arg(long, value_name = "N", default_value = "65536", value_parser = number(1..=1_usize << 24))]
    pub max_connections: usize,
    /// For a handshake, a request, or progress in a response
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = duration(10, 24))]
    pub timeout: Duration,
    /// A Unix socket that gives its counts as one line of JSON
    #[arg(long, value_name = "PATH")]
    pub stats: Option<PathBuf>,
}

/// AWS-LC has no Falcon.
fn schemes() -> Vec<Scheme> {
    Scheme::ALL.iter().copied().filter(|&it| it != Scheme::Falcon512).collect()
}

fn only<T: Named>(known: Vec<T>) -> impl Fn(&str) -> Result<T, String> + Clone {
    move |text| {
        let names: Vec<_> = known.iter().map(|it| it.name()).collect();
        choice(text, known.iter().map(|&it| (it.name(), it)))
            .map_err(|_| format!("this server has only {}", names.join(", ")))
    }
}
