//! The command line. All of it is checked before any connection is made.

mod routes;
pub mod values;

use std::ffi::OsString;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use lexopt::Arg::{Long, Short};
use rustls::pki_types::ServerName;

use crate::floor::Shape;
use crate::load::Route;
use crate::load::pace::Spacing;
use crate::share::Share;
use crate::tls::checks::Asked;
use crate::tls::leaf::Leaves;
use crate::tls::names::{Cipher, Group, Registered, Signature};
use crate::{http, tls};

pub const USAGE: &str = include_str!("usage.txt");

const MOST_INTERVALS: u128 = 1_000_000;

/// The options about threads, time and control, which hold for all cells.
const SHARED: &str = "cpus threads batch-wakeups seed warmup duration interval timeout controlled \
                      hold turn count rate arrivals serve-floor";

pub enum Command {
    /// One for each cell.
    Load(Vec<Options>),
    Features,
    ServeFloor {
        shape: Shape,
        service_time: Duration,
    },
    Help,
    Version,
}

/// A cell and its run, with every default filled in.
pub struct Options {
    pub routes: Vec<Route>,
    pub tls: tls::Settings,
    /// Takes the place of TLS.
    pub floor: Option<Shape>,
    /// Empty when threads are not pinned.
    pub cpus: Vec<usize>,
    pub threads: usize,
    pub connections: usize,
    pub rate: Option<(f64, Spacing)>,
    pub abort_share: Share,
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
    let mut parser = lexopt::Parser::from_args(arguments);
    // The options before the first --cell, and then each cell's.
    let mut parts = vec![Given::default()];
    let unexpected = |error: lexopt::Error| format!("{error}; see tlsload --help");
    while let Some(argument) = parser.next().map_err(unexpected)? {
        let in_cell = parts.len() > 1;
        let given = parts.last_mut().expect("there is a first part");
        match argument {
            Long("features") => return Ok(Command::Features),
            Long("cell") => {
                let seed = *parts[0].seed.get_or_insert_with(random_seed);
                parts.push(Given { seed: Some(seed), ..parts[0].clone() });
            }
            Long(name) if in_cell && SHARED.split(' ').any(|shared| shared == name) => {
                return Err(format!(
                    "--{name} holds for all cells: put it before the first --cell"
                ));
            }
            Long("help") | Short('h') => return Ok(Command::Help),
            Long("version") | Short('V') => return Ok(Command::Version),
            Long("allow-remote") => given.allow_remote = true,
            Long("batch-wakeups") => given.batch_wakeups = true,
            Long("controlled") => given.controlled = true,
            Long("single-use-tickets") => given.resumption.single_use = true,
            Long("hold") => given.hold = true,
            Long(name) if USAGE.contains(&format!("\n  --{name} ")) => {
                let name = name.to_owned();
                let value = parser.value().map_err(unexpected)?;
                given
                    .set(&name, &value)
                    .map_err(|problem| format!("--{name} {value:?}: {problem}"))?;
            }
            other => return Err(unexpected(other.unexpected())),
        }
    }
    let given = parts.remove(0);
    if given.turn.is_some() == parts.is_empty() {
        return Err("--turn and --cell need each other: give both, or neither".into());
    } else if given.turn.is_some() {
        if !given.targets.is_empty() {
            return Err("--target belongs to one cell: put it after a --cell".into());
        } else if given.rate.is_some() || given.count.is_some() || given.hold {
            return Err("--turn is a closed loop: leave out --rate, --count and --hold".into());
        }
        let complete = |(index, cell): (usize, Given)| {
            cell.complete().map_err(|problem| format!("cell {index}: {problem}"))
        };
        return parts
            .into_iter()
            .enumerate()
            .map(complete)
            .collect::<Result<_, _>>()
            .map(Command::Load);
    }
    match (given.serve_floor, given.floor) {
        (Some(service_time), Some(shape)) => Ok(Command::ServeFloor { shape, service_time }),
        (Some(_), None) => Err("--serve-floor needs --floor".into()),
        (None, _) => Ok(Command::Load(vec![given.complete()?])),
    }
}

/// JSON readers keep integers exact only up to 2^53.
fn random_seed() -> u64 {
    fastrand::u64(..1 << 53)
}

#[derive(Clone, Default)]
struct Given {
    turn: Option<Duration>,
    targets: Vec<(String, u16)>,
    sources: Vec<IpAddr>,
    allow_remote: bool,
    group: Option<Group>,
    signature: Option<Signature>,
    cipher: Option<Cipher>,
    certificate: Option<Vec<u8>>,
    server_name: Option<String>,
    path: Option<String>,
    resumption: tls::Resumption,
    requests: Option<u64>,
    response_bytes: Option<u64>,
    abort_share: Share,
    abort_after: Option<Duration>,
    verify_all: Option<bool>,
    sample_every: Option<u64>,
    cpus: Vec<usize>,
    threads: Option<u64>,
    connections: Option<u64>,
    rate: Option<f64>,
    spacing: Option<Spacing>,
    batch_wakeups: bool,
    seed: Option<u64>,
    warmup: Option<Duration>,
    duration: Option<Duration>,
    interval: Option<Duration>,
    timeout: Option<Duration>,
    count: Option<u64>,
    controlled: bool,
    hold: bool,
    floor: Option<Shape>,
    serve_floor: Option<Duration>,
}

impl Given {
    fn set(&mut self, name: &str, value: &OsString) -> Result<(), String> {
        let text = &*value.to_string_lossy();
        let spacings = [("constant", Spacing::Constant), ("poisson", Spacing::Poisson)];
        match name {
            "target" => self.targets.extend(values::targets(text)?),
            "source-addresses" => self.sources.extend(values::addresses(text)?),
            "group" => self.group = Some(Group::parse(text)?),
            "signature" => self.signature = Some(Signature::parse(text)?),
            "cipher" => self.cipher = Some(Cipher::parse(text)?),
            "certificate" => self.certificate = Some(values::certificate(value.as_ref())?),
            "server-name" => self.server_name = Some(text.to_owned()),
            "path" => self.path = Some(values::path(text)?),
            "resumed" => self.resumption.share = values::share(text)?,
            "requests" => self.requests = Some(values::number(text, 1..=1_000_000_000)?),
            "response-bytes" => self.response_bytes = Some(values::number(text, 0..=1 << 40)?),
            "abort-share" => self.abort_share = values::share(text)?,
            "abort-after" => self.abort_after = Some(values::time(text)?),
            "verify" => {
                self.verify_all = Some(values::choice(text, [("sample", false), ("all", true)])?)
            }
            "sample-every" => self.sample_every = Some(values::number(text, 1..=u32::MAX.into())?),
            "cpus" => self.cpus = values::cpus(text)?,
            "threads" => self.threads = Some(values::number(text, 1..=4096)?),
            "connections" => self.connections = Some(values::number(text, 1..=10_000_000)?),
            "rate" => self.rate = Some(values::rate(text)?),
            "arrivals" => self.spacing = Some(values::choice(text, spacings)?),
            "seed" => self.seed = Some(values::number(text, 0..=u64::MAX)?),
            "warmup" => self.warmup = Some(values::time(text)?),
            "duration" => self.duration = Some(values::positive_time(text)?),
            "interval" => self.interval = Some(values::positive_time(text)?),
            "timeout" => self.timeout = Some(values::positive_time(text)?),
            "turn" => self.turn = Some(values::positive_time(text)?),
            "count" => self.count = Some(values::number(text, 1..=1_000_000_000_000)?),
            "floor" => self.floor = Some(values::shape(text)?),
            "serve-floor" => self.serve_floor = Some(values::time(text)?),
            _ => return Err("no such option; see tlsload --help".into()),
        }
        Ok(())
    }

    fn complete(self) -> Result<Options, String> {
        self.check_combination()?;
        let threads = self.threads.unwrap_or(self.cpus.len().max(1) as u64);
        let connections =
            self.connections.unwrap_or(threads * if self.rate.is_some() { 1024 } else { 64 });
        let interval = self.interval.unwrap_or(Duration::from_millis(50));
        let (warmup, duration) = match self.count {
            Some(_) => (
                Duration::ZERO,
                interval.saturating_mul(MOST_INTERVALS as u32).min(values::LONGEST_TIME),
            ),
            None if self.controlled => (Duration::from_secs(120), Duration::from_secs(1)),
            None => (Duration::from_millis(300), Duration::from_secs(1)),
        };
        let duration = self.duration.unwrap_or(duration);
        if duration.as_nanos() > interval.as_nanos() * MOST_INTERVALS {
            return Err(format!(
                "--duration holds over {MOST_INTERVALS} intervals: raise --interval"
            ));
        }
        let routes = routes::resolve(&self.targets, &self.sources, self.allow_remote)?;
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
            time_requests: self.asks_about_http(),
            routes,
            floor: self.floor,
            cpus: self.cpus,
            threads: threads.min(connections) as usize,
            connections: connections as usize,
            rate: self.rate.map(|rate| (rate, self.spacing.unwrap_or(Spacing::Constant))),
            abort_share: self.abort_share,
            abort_after: self.abort_after.unwrap_or(Duration::from_millis(1)),
            batch_wakeups: self.batch_wakeups,
            seed: self.seed.unwrap_or_else(random_seed),
            warmup: self.warmup.unwrap_or(warmup),
            duration,
            interval,
            timeout: self.timeout.unwrap_or(Duration::from_secs(5)),
            count: self.count,
            controlled: self.controlled,
            hold: self.hold,
            turn: self.turn,
        })
    }

    fn asks_about_http(&self) -> bool {
        self.requests.is_some() || self.response_bytes.is_some()
    }

    fn check_combination(&self) -> Result<(), &'static str> {
        if self.targets.is_empty() {
            Err("--target HOST:PORT is needed; see tlsload --help")
        } else if self.batch_wakeups && self.rate.is_some() {
            Err("--batch-wakeups would spoil the schedule and the latency of --rate: leave one out")
        } else if self.batch_wakeups && self.requests.is_some_and(|requests| requests > 1) {
            Err("--batch-wakeups would leave the server idle between --requests: leave one out")
        } else if self.floor.is_some()
            && (self.asks_about_http() || !self.resumption.share.is_none())
        {
            Err("--floor has no TLS or HTTP: leave out --resumed, --requests and --response-bytes")
        } else if self.resumption.single_use && self.resumption.share.is_none() {
            Err("--single-use-tickets needs --resumed")
        } else if self.abort_after.is_some() && self.abort_share.is_none() {
            Err("--abort-after needs --abort-share")
        } else if self.spacing.is_some() && self.rate.is_none() {
            Err("--arrivals needs --rate")
        } else if self.hold && !self.controlled {
            Err("--hold needs --controlled")
        } else if self.count.is_some()
            && (self.controlled || self.warmup.is_some_and(|time| !time.is_zero()))
        {
            Err("--count measures from the first connection: leave out --warmup and --controlled")
        } else {
            Ok(())
        }
    }

    fn tls(&self, verify_all: bool) -> Result<tls::Settings, String> {
        let (host, port) = &self.targets[0];
        // An IPv6 address may carry a zone, which means nothing to the server.
        let name = self.server_name.as_deref().unwrap_or(host.split('%').next().unwrap_or(host));
        let server_name = ServerName::try_from(name.to_owned()).map_err(|_| {
            format!("{name:?} is no valid host name: correct it with --server-name")
        })?;
        let host =
            if name.contains(':') { format!("[{name}]:{port}") } else { format!("{name}:{port}") };
        let mut workload =
            http::Workload::new(host.trim_end_matches(":443"), self.path.as_deref().unwrap_or("/"));
        workload.requests = self.requests.unwrap_or(1) as u32;
        workload.response_bytes = self.response_bytes;
        Ok(tls::Settings {
            asked: Asked {
                group: self.group.unwrap_or(Group::X25519),
                signature: self.signature.unwrap_or(Signature::RSA_PSS_SHA256),
                cipher: self.cipher.unwrap_or(Cipher::AES_128_GCM),
            },
            server_name,
            leaves: Arc::new(self.certificate.clone().map(Leaves::pinned).unwrap_or_default()),
            sample_every: if verify_all { 1 } else { self.sample_every.unwrap_or(256) as u32 },
            workload,
            resumption: self.resumption,
            servers: self.targets.len(),
        })
    }
}
