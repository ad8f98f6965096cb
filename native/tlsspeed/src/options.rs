//! The command line.

use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::ops::RangeInclusive;
use std::time::Duration;

use lexopt::Arg::{Long, Short};

use crate::catalogue::{self, CHAIN_BYTES, Primitive, Task};
use crate::library::{self, Library};

pub const USAGE: &str = include_str!("usage.txt");

const DEFAULT_SIZE_BYTES: usize = 16_384;
const LARGEST_KEY_BYTES: u64 = 1 << 20;
/// Each job in flight encrypts a buffer of its own.
const MOST_BUFFER_BYTES: usize = 16 << 30;
const MOST_INTERVALS: u128 = 1_000_000;

pub enum Command {
    Time(Box<Options>),
    List,
    Help,
    Version,
}

pub struct Options {
    pub primitive: Primitive,
    pub size_bytes: Option<usize>,
    pub library: &'static dyn Library,
    pub key_pem: Option<Vec<u8>>,
    pub expect: Option<String>,
    pub cpus: Vec<usize>,
    pub worker_count: usize,
    pub processes: bool,
    pub depth: usize,
    pub duration: Duration,
    pub warmup: Duration,
    pub interval: Duration,
    pub timeout: Duration,
    pub controlled: bool,
    pub hold: bool,
    pub probe: bool,
}

impl Options {
    pub fn cpu_of(&self, worker: usize) -> Option<usize> {
        self.cpus.iter().cycle().nth(worker).copied()
    }

    pub fn interval_count(&self) -> usize {
        self.duration.as_nanos().div_ceil(self.interval.as_nanos()) as usize
    }
}

pub fn parse(arguments: impl Iterator<Item = OsString>) -> Result<Command, String> {
    let mut parser = lexopt::Parser::from_args(arguments);
    let mut given = Given::default();
    while let Some(argument) = parser.next().map_err(with_help)? {
        let flag = match argument {
            Long("help") | Short('h') => return Ok(Command::Help),
            Long("version") => return Ok(Command::Version),
            Long("list") => return Ok(Command::List),
            Long(flag) => flag.to_owned(),
            other => return Err(with_help(other.unexpected())),
        };
        given.take(&flag, &mut parser)?;
    }
    given.finish().map(|options| Command::Time(Box::new(options)))
}

#[derive(Default)]
struct Given {
    algorithm: Option<String>,
    operation: Option<String>,
    size_bytes: Option<usize>,
    library: Option<&'static dyn Library>,
    key_pem: Option<Vec<u8>>,
    expect: Option<String>,
    cpus: Vec<usize>,
    worker_count: Option<usize>,
    processes: bool,
    depth: usize,
    duration: Option<Duration>,
    warmup: Option<Duration>,
    interval: Option<Duration>,
    timeout: Option<Duration>,
    controlled: bool,
    hold: bool,
    probe: bool,
}

impl Given {
    fn take(&mut self, flag: &str, parser: &mut lexopt::Parser) -> Result<(), String> {
        let mut next = Value { flag, parser };
        match flag {
            "algorithm" => self.algorithm = Some(next.read(|text| Ok(text.into()))?),
            "operation" => self.operation = Some(next.read(|text| Ok(text.into()))?),
            "expect" => self.expect = Some(next.read(|text| Ok(text.into()))?),
            "size" => self.size_bytes = Some(next.read(|text| number(text, 32..=4 << 20))?),
            "library" => self.library = Some(next.read(library::named)?),
            "key" => self.key_pem = Some(next.read(file)?),
            "cpus" => self.cpus = next.read(cpus)?,
            "worker-count" => self.worker_count = Some(next.read(|text| number(text, 1..=4096))?),
            "workers" => self.processes = next.read(is_processes)?,
            "depth" => self.depth = next.read(|text| number(text, 0..=65_536))?,
            "duration" => self.duration = Some(next.read(|text| time(text, 1))?),
            "warmup" => self.warmup = Some(next.read(|text| time(text, 0))?),
            "interval" => self.interval = Some(next.read(|text| time(text, 1))?),
            "timeout" => self.timeout = Some(next.read(|text| time(text, 1))?),
            "controlled" => self.controlled = true,
            "hold" => self.hold = true,
            "probe" => self.probe = true,
            _ => return Err(with_help(Long(flag).unexpected())),
        }
        Ok(())
    }

    fn finish(self) -> Result<Options, String> {
        let primitive = self.primitive()?;
        let size_bytes = match (primitive.task, self.size_bytes) {
            (Task::Digest(_) | Task::Encrypt(_), size) => size.or(Some(DEFAULT_SIZE_BYTES)),
            (Task::Chain, None | Some(CHAIN_BYTES)) => Some(CHAIN_BYTES),
            (_, None) => None,
            (_, Some(_)) => return Err("--size is only for digest and encrypt: drop it".into()),
        };
        if self.key_pem.is_some() && !matches!(primitive.task, Task::Sign(_) | Task::Verify(_)) {
            return Err("--key is only for sign and verify: drop it".into());
        }
        if self.hold && !self.controlled {
            return Err("--hold waits for the line `drain`: add --controlled".into());
        }
        if self.probe && self.controlled {
            return Err("--probe has no window to control: drop --controlled".into());
        }
        let worker_count = self.worker_count.unwrap_or(self.cpus.len().max(1));
        let warmup = Duration::from_millis(if self.controlled { 120_000 } else { 200 });
        let options = Options {
            primitive,
            size_bytes,
            library: self.library.unwrap_or(library::DEFAULT),
            key_pem: self.key_pem,
            expect: self.expect,
            cpus: self.cpus,
            worker_count: if self.probe { 1 } else { worker_count },
            processes: self.processes,
            depth: self.depth,
            duration: self.duration.unwrap_or(Duration::from_secs(2)),
            warmup: self.warmup.unwrap_or(warmup),
            interval: self.interval.unwrap_or(Duration::from_millis(100)),
            timeout: self.timeout.unwrap_or(Duration::from_secs(60)),
            controlled: self.controlled,
            hold: self.hold,
            probe: self.probe,
        };
        check_memory(&options).map(|()| options)
    }

    fn primitive(&self) -> Result<Primitive, String> {
        let known = catalogue::algorithms().join(", ");
        let algorithm = self.algorithm.as_ref().ok_or(format!("give --algorithm: {known}"))?;
        let operations = catalogue::operations_of(algorithm);
        if operations.is_empty() {
            return Err(format!("--algorithm {algorithm:?}: choose from {known}"));
        }
        let operation = self.operation.as_deref().unwrap_or(operations[0]);
        let found = catalogue::primitives_of(algorithm).find(|it| it.task.operation() == operation);
        found.ok_or(format!("--operation {operation:?}: {algorithm} has {}", operations.join(", ")))
    }
}

fn check_memory(options: &Options) -> Result<(), String> {
    let buffers_bytes = options.size_bytes.unwrap_or(0) * options.depth * options.worker_count;
    if matches!(options.primitive.task, Task::Encrypt(_)) && buffers_bytes > MOST_BUFFER_BYTES {
        let gib = buffers_bytes >> 30;
        return Err(format!("the jobs in flight would hold {gib} GiB: lower --depth or --size"));
    }
    if options.interval_count() as u128 > MOST_INTERVALS {
        return Err(format!("the window has over {MOST_INTERVALS} intervals: raise --interval"));
    }
    Ok(())
}

struct Value<'a> {
    flag: &'a str,
    parser: &'a mut lexopt::Parser,
}

impl Value<'_> {
    fn read<T>(&mut self, parse: impl Fn(&str) -> Result<T, String>) -> Result<T, String> {
        let value = self.parser.value().map_err(with_help)?;
        let parsed = value.to_str().ok_or("give text in UTF-8".into()).and_then(parse);
        parsed.map_err(|advice| format!("--{} {value:?}: {advice}", self.flag))
    }
}

fn with_help(error: lexopt::Error) -> String {
    format!("{error}; --help lists the options")
}

fn number(text: &str, range: RangeInclusive<usize>) -> Result<usize, String> {
    let number = text.trim().parse().ok().filter(|number| range.contains(number));
    number.ok_or(format!("give a whole number from {} to {}", range.start(), range.end()))
}

/// A bare number is seconds.
fn time(text: &str, least_ms: u32) -> Result<Duration, String> {
    let units = [("us", 1e-3), ("ms", 1.0), ("s", 1e3), ("m", 60e3), ("h", 3600e3), ("", 1e3)];
    let ms = units.iter().find_map(|(unit, scale)| {
        Some(text.strip_suffix(unit)?.trim().parse::<f64>().ok()? * scale)
    });
    let ms = ms.filter(|ms| (f64::from(least_ms)..=86_400e3).contains(ms));
    let time = ms.map(|ms| Duration::from_nanos((ms * 1e6).round() as u64));
    time.ok_or(format!("give a time such as 500ms or 2s, from {least_ms}ms to 24h"))
}

fn cpus(text: &str) -> Result<Vec<usize>, String> {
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

fn is_processes(text: &str) -> Result<bool, String> {
    match text {
        "threads" => Ok(false),
        "processes" => Ok(true),
        _ => Err("choose threads or processes".into()),
    }
}

fn file(path: &str) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|it| it.take(LARGEST_KEY_BYTES).read_to_end(&mut bytes));
    read.map(|_| bytes).map_err(|error| error.to_string())
}
