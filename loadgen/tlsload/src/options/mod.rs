//! The command line. All of it is checked before any connection is made.

mod flags;
mod routes;
pub mod values;

use std::ffi::OsString;
use std::sync::Arc;
use std::time::Duration;

use clap::parser::ValueSource;
use clap::{Args, CommandFactory, Parser};
use rustls::pki_types::ServerName;
use support::cli::one_line;
use support::cpus::Cpus;

use crate::floor::Shape;
use crate::fraction::Fraction;
use crate::load::pace::Spacing;
use crate::tls::checks::Asked;
use crate::tls::leaf::Leaves;
use crate::transport::Route;
use crate::{http, tls};
use flags::{Flags, RunFlags};

const MOST_INTERVALS: u128 = 1_000_000;

pub enum Command {
    /// One for each cell.
    Load(Vec<Options>),
    Features,
    ServeFloor {
        shape: Shape,
        service_time: Duration,
    },
    /// The help or the version.
    Print(String),
}

/// A cell and its run, with every default filled in.
pub struct Options {
    pub routes: Vec<Route>,
    pub tls: tls::Settings,
    pub workload: http::Workload,
    /// Takes the place of TLS.
    pub floor: Option<Shape>,
    /// Empty when threads are not pinned.
    pub cpus: Cpus,
    pub threads: usize,
    pub connections: usize,
    pub rate: Option<(f64, Spacing)>,
    pub abort_fraction: Fraction,
    pub abort_after: Duration,
    pub time_requests: bool,
    pub batch_wakeups: bool,
    pub seed: u64,
    /// In a controlled run, the limit of the warm-up.
    pub warmup: Duration,
    pub duration: Duration,
    pub interval: Duration,
    pub timeout: Duration,
    pub count: Option<u64>,
    pub controlled: bool,
    pub hold: bool,
    pub turn: Option<Duration>,
}

/// An error is one sentence without its full stop.
pub fn parse(arguments: impl IntoIterator<Item = OsString>) -> Result<Command, String> {
    let arguments: Vec<_> = arguments.into_iter().collect();
    let mut parts = arguments.split(|argument| argument == "--cell");
    let (common, cells) = (parts.next().unwrap_or_default(), parts.collect::<Vec<_>>());
    let flags = match Flags::try_parse_from(common) {
        Err(error) if !error.use_stderr() => return Ok(Command::Print(error.to_string())),
        outcome => outcome.map_err(|error| one_line(&error))?,
    };
    let run = &flags.run;
    if run.features {
        return Ok(Command::Features);
    }
    // JSON readers keep integers exact only up to 2^53.
    let seed = run.seed.unwrap_or_else(|| fastrand::u64(..1 << 53));
    let mut parsed = Vec::new();
    for own in cells {
        match Flags::command().try_get_matches_from(own) {
            Err(error) if !error.use_stderr() => return Ok(Command::Print(error.to_string())),
            outcome => refuse_run_flags(&outcome.map_err(|error| one_line(&error))?)?,
        }
        parsed.push(Flags::try_parse_from([common, own].concat()).map_err(|it| one_line(&it))?);
    }
    if run.turn.is_some() == parsed.is_empty() {
        return Err("--turn and --cell need each other: give both, or neither".into());
    } else if run.turn.is_some() {
        if !flags.target.is_empty() {
            return Err("--target belongs to one cell: put it after a --cell".into());
        } else if run.rate.is_some() || run.count.is_some() || run.hold {
            return Err("--turn is a closed loop: leave out --rate, --count and --hold".into());
        }
        let complete = |(index, cell): (usize, &Flags)| {
            cell.complete(seed).map_err(|problem| format!("cell {index}: {problem}"))
        };
        return parsed
            .iter()
            .enumerate()
            .map(complete)
            .collect::<Result<_, _>>()
            .map(Command::Load);
    }
    match (run.serve_floor, flags.floor) {
        (Some(service_time), Some(shape)) => Ok(Command::ServeFloor { shape, service_time }),
        (Some(_), None) => Err("--serve-floor needs --floor".into()),
        (None, _) => Ok(Command::Load(vec![flags.complete(seed)?])),
    }
}

fn refuse_run_flags(cell: &clap::ArgMatches) -> Result<(), String> {
    let run = RunFlags::augment_args(clap::Command::default());
    let given = |flag: &&clap::Arg| {
        cell.value_source(flag.get_id().as_str()) == Some(ValueSource::CommandLine)
    };
    let misplaced = run.get_arguments().find(given).and_then(clap::Arg::get_long);
    misplaced.map_or(Ok(()), |name| {
        Err(format!("--{name} holds for all cells: put it before the first --cell"))
    })
}

impl Flags {
    fn complete(&self, seed: u64) -> Result<Options, String> {
        self.check_combination()?;
        let (run, cpus) = (&self.run, self.run.cpus.clone().unwrap_or_default());
        let threads = run.threads.unwrap_or(cpus.len().max(1));
        let connections =
            self.connections.unwrap_or(threads * if run.rate.is_some() { 1024 } else { 64 });
        let longest = Duration::from_secs(3600) * values::LONGEST_TIME_H;
        let (warmup, duration) = match run.count {
            Some(_) => {
                (Duration::ZERO, run.interval.saturating_mul(MOST_INTERVALS as u32).min(longest))
            }
            None if run.controlled => (Duration::from_secs(120), Duration::from_secs(1)),
            None => (Duration::from_millis(300), Duration::from_secs(1)),
        };
        let duration = run.duration.unwrap_or(duration);
        if duration.as_nanos() > run.interval.as_nanos() * MOST_INTERVALS {
            return Err(format!(
                "--duration holds over {MOST_INTERVALS} intervals: raise --interval"
            ));
        }
        let routes = routes::resolve(&self.target, &self.source_addresses, self.allow_remote)?;
        let remote = routes.iter().any(|route| routes::is_remote(route.target));
        if remote && self.sample_every.is_some() && self.verify_all.is_none() {
            return Err(
                "beyond loopback, --sample-every needs --verify sample, which gives up the \
                        secrecy of the other connections"
                    .into(),
            );
        }
        Ok(Options {
            tls: self.tls(self.verify_all.unwrap_or(remote))?,
            workload: self.workload(),
            time_requests: self.asks_about_http(),
            routes,
            floor: self.floor,
            cpus,
            threads: threads.min(connections),
            connections,
            rate: run.rate.map(|rate| (rate, run.arrivals.unwrap_or(Spacing::Constant))),
            abort_fraction: self.abort_fraction,
            abort_after: self.abort_after.unwrap_or(Duration::from_millis(1)),
            batch_wakeups: run.batch_wakeups,
            seed,
            warmup: run.warmup.unwrap_or(warmup),
            duration,
            interval: run.interval,
            timeout: run.timeout,
            count: run.count,
            controlled: run.controlled,
            hold: run.hold,
            turn: run.turn,
        })
    }

    fn asks_about_http(&self) -> bool {
        self.requests.is_some() || self.response_bytes.is_some()
    }

    fn check_combination(&self) -> Result<(), &'static str> {
        let run = &self.run;
        if self.target.is_empty() {
            Err("--target HOST:PORT is needed; see tlsload --help")
        } else if run.batch_wakeups && run.rate.is_some() {
            Err("--batch-wakeups would spoil the schedule and the latency of --rate: leave one out")
        } else if run.batch_wakeups && self.requests.is_some_and(|requests| requests > 1) {
            Err("--batch-wakeups would leave the server idle between --requests: leave one out")
        } else if self.floor.is_some() && (self.asks_about_http() || !self.resumed.is_none()) {
            Err("--floor has no TLS or HTTP: leave out --resumed, --requests and --response-bytes")
        } else if self.single_use_tickets && self.resumed.is_none() {
            Err("--single-use-tickets needs --resumed")
        } else if self.abort_after.is_some() && self.abort_fraction.is_none() {
            Err("--abort-after needs --abort-share")
        } else if run.arrivals.is_some() && run.rate.is_none() {
            Err("--arrivals needs --rate")
        } else if run.hold && !run.controlled {
            Err("--hold needs --controlled")
        } else if run.count.is_some()
            && (run.controlled || run.warmup.is_some_and(|time| !time.is_zero()))
        {
            Err("--count measures from the first connection: leave out --warmup and --controlled")
        } else {
            Ok(())
        }
    }

    fn name(&self) -> &str {
        let host = &self.target[0].0;
        // An IPv6 address may carry a zone, which means nothing to the server.
        self.server_name.as_deref().unwrap_or(host.split('%').next().unwrap_or(host))
    }

    fn workload(&self) -> http::Workload {
        if let Some(shape) = self.floor {
            return http::Workload::opaque(shape.request, shape.response);
        }
        let (name, port) = (self.name(), self.target[0].1);
        let host =
            if name.contains(':') { format!("[{name}]:{port}") } else { format!("{name}:{port}") };
        let mut workload = http::Workload::new(host.trim_end_matches(":443"), &self.path);
        workload.requests = self.requests.unwrap_or(1);
        workload.response_bytes = self.response_bytes;
        workload
    }

    fn tls(&self, verify_all: bool) -> Result<tls::Settings, String> {
        let name = self.name();
        let server_name = ServerName::try_from(name.to_owned()).map_err(|_| {
            format!("{name:?} is no valid host name: correct it with --server-name")
        })?;
        let leaves = self.certificate.as_ref().map(|leaf| Leaves::pinned(leaf.to_vec()));
        Ok(tls::Settings {
            asked: Asked { group: self.group, signature: self.signature, cipher: self.cipher },
            server_name,
            leaves: Arc::new(leaves.unwrap_or_default()),
            sample_every: if verify_all { 1 } else { self.sample_every.unwrap_or(256) },
            resumption: tls::Resumption {
                fraction: self.resumed,
                single_use: self.single_use_tickets,
            },
            servers: self.target.len(),
        })
    }
}
