//! The command line.

use std::ffi::OsString;
use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use lexopt::Arg::{Long, Short};
use rustls::{SignatureScheme, SupportedCipherSuite};

use crate::tls::{self, Group};

pub const USAGE: &str = include_str!("usage.txt");

pub enum Command {
    Serve(Box<Options>),
    Help,
    Version,
}

pub struct Options {
    pub addresses: Vec<SocketAddr>,
    pub certificate: PathBuf,
    pub key: PathBuf,
    pub group: Group,
    pub scheme: SignatureScheme,
    pub cipher: SupportedCipherSuite,
    pub tickets: bool,
    pub response_bytes: Option<usize>,
    pub cpus: Vec<usize>,
    pub max_connections: usize,
    pub timeout: Duration,
    pub stats: Option<PathBuf>,
}

pub fn parse(arguments: impl Iterator<Item = OsString>) -> Result<Command, String> {
    let mut parser = lexopt::Parser::from_args(arguments);
    let (mut certificate, mut key, mut group, mut scheme) = (None, None, None, None);
    let (mut addresses, mut cpus, mut stats) = (Vec::new(), Vec::new(), None);
    let (mut cipher, mut tickets, mut response_bytes) = (tls::CIPHERS[0].1, false, None);
    let (mut max_connections, mut timeout) = (65_536, Duration::from_secs(30));

    while let Some(argument) = parser.next().map_err(with_help)? {
        let flag = match argument {
            Long("help") | Short('h') => return Ok(Command::Help),
            Long("version") => return Ok(Command::Version),
            Long(flag) => flag.to_owned(),
            other => return Err(with_help(other.unexpected())),
        };
        let mut next = Value { flag: &flag, parser: &mut parser };
        match &*flag {
            "listen" => addresses.push(next.read(address)?),
            "certificate" => certificate = Some(next.path()?),
            "key" => key = Some(next.path()?),
            "stats" => stats = Some(next.path()?),
            "group" => group = Some(next.read(|text| choice(text, &tls::GROUPS))?),
            "signature" => scheme = Some(next.read(|text| choice(text, &tls::SCHEMES))?),
            "cipher" => cipher = next.read(|text| choice(text, &tls::CIPHERS))?,
            "tickets" => tickets = true,
            "response-bytes" => response_bytes = Some(next.read(|it| number(it, 0..=1 << 40))?),
            "cpus" => cpus = next.read(cpu_list)?,
            "max-connections" => max_connections = next.read(|it| number(it, 1..=1 << 24))?,
            "timeout" => timeout = next.read(time)?,
            _ => return Err(with_help(Long(&flag).unexpected())),
        }
    }
    let missing = |flag| with_help(format!("give --{flag}"));
    Ok(Command::Serve(Box::new(Options {
        addresses: Some(addresses).filter(|it| !it.is_empty()).ok_or(missing("listen"))?,
        certificate: certificate.ok_or(missing("certificate"))?,
        key: key.ok_or(missing("key"))?,
        group: group.ok_or(missing("group"))?,
        scheme: scheme.ok_or(missing("signature"))?,
        cipher,
        tickets,
        response_bytes,
        cpus,
        max_connections,
        timeout,
        stats,
    })))
}

struct Value<'a> {
    flag: &'a str,
    parser: &'a mut lexopt::Parser,
}

impl Value<'_> {
    fn path(&mut self) -> Result<PathBuf, String> {
        self.parser.value().map(PathBuf::from).map_err(with_help)
    }

    fn read<T>(&mut self, parse: impl Fn(&str) -> Result<T, String>) -> Result<T, String> {
        let value = self.parser.value().map_err(with_help)?;
        let parsed = parse(&value.to_string_lossy());
        parsed.map_err(|advice| format!("--{} {value:?}: {advice}", self.flag))
    }
}

fn with_help(problem: impl std::fmt::Display) -> String {
    format!("{problem}; --help lists the options")
}

fn address(text: &str) -> Result<SocketAddr, String> {
    text.parse().map_err(|_| "give IP:PORT, as in 127.0.0.1:8443 or [::1]:8443".into())
}

fn choice<T: Copy>(text: &str, known: &[(&str, T)]) -> Result<T, String> {
    let names: Vec<_> = known.iter().map(|(name, _)| *name).collect();
    let found = known.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
    found.map(|(_, value)| *value).ok_or(format!("this server has only {}", names.join(", ")))
}

fn number(text: &str, range: RangeInclusive<usize>) -> Result<usize, String> {
    let number = text.trim().parse().ok().filter(|number| range.contains(number));
    number.ok_or(format!("give a whole number from {} to {}", range.start(), range.end()))
}

fn time(text: &str) -> Result<Duration, String> {
    let units = [("ms", 1e-3), ("s", 1.0), ("m", 60.0), ("h", 3600.0), ("", 1.0)];
    let seconds = units.iter().find_map(|(unit, scale)| {
        Some(text.strip_suffix(unit)?.trim().parse::<f64>().ok()? * scale)
    });
    let time = seconds.filter(|it| (0.01..=86_400.0).contains(it)).map(Duration::from_secs_f64);
    time.ok_or("give a time such as 500ms or 30s, from 10ms to 24h".into())
}

fn cpu_list(text: &str) -> Result<Vec<usize>, String> {
    let mut cpus = Vec::new();
    for part in text.split(',') {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        match (number(first, 0..=4095), number(last, 0..=4095)) {
            (Ok(first), Ok(last)) if first <= last => cpus.extend(first..=last),
            _ => return Err("give CPU numbers, as in 2,3 or 4-7".into()),
        }
    }
    Ok(cpus)
}
