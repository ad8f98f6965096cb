//! The command line.

use std::fs::File;
use std::io::Read;
use std::ops::Deref;
use std::time::Duration;

use support::algorithms::Named;
use support::cli::{choice, duration, number};
use support::cpus::Cpus;

use crate::library::{self, Subject};
use crate::task::{self, CHAIN_BYTES, Task};

const DEFAULT_SIZE_BYTES: usize = 16_384;
const LARGEST_KEY_BYTES: u64 = 1 << 20;
/// Each job in flight encrypts a buffer of its own.
const MOST_BUFFER_BYTES: usize = 16 << 30;
const MOST_INTERVALS: usize = 1_000_000;

/// Times one cryptographic operation, checks its outputs, and prints one JSON object.
#[derive(clap::Parser)]
#[command(name = "tlsspeed", version = &*library::versions().leak())]
#[command(args_override_self = true, allow_negative_numbers = true)]
#[command(after_help = "Exit status: 0 measured, 1 failed, 2 bad input, 3 unsupported.")]
pub struct Flags {
    /// As --list names it
    #[arg(long, value_name = "NAME")]
    algorithm: Option<String>,
    /// By default, the algorithm's first
    #[arg(long, value_name = "NAME")]
    operation: Option<String>,
    /// Of a digest's or a cipher's input [default: 16384]
    #[arg(long, value_name = "BYTES", value_parser = number(32..=4_usize << 20))]
    size: Option<usize>,
    /// openssl (with the modules of OPENSSL_CONF), ring or aws-lc
    #[arg(long, value_name = "NAME", default_value = "openssl", value_parser = Subject::parse)]
    pub library: Subject,
    /// A private key in PEM [default: built in for RSA, otherwise generated]
    #[arg(long = "key", value_name = "FILE", value_parser = file)]
    pub key_pem: Option<Box<[u8]>>,
    /// The provider or ENGINE that must be loaded, and must serve it
    #[arg(long, value_name = "NAME")]
    pub expect: Option<String>,

    /// Pin one worker to each, as in 2,3 or 4-7 [default: one worker, not pinned]
    #[arg(long, value_name = "LIST")]
    cpus: Option<Cpus>,
    /// So many instead, dealt to the CPUs in turn
    #[arg(long, value_name = "N", value_parser = number(1..=4096_usize))]
    worker_count: Option<usize>,
    /// threads or processes
    #[arg(long, value_name = "KIND", default_value = "threads", value_parser = Workers::parse)]
    pub workers: Workers,
    /// OpenSSL jobs in flight in each worker; 0 is synchronous
    #[arg(long, value_name = "N", default_value = "0", value_parser = number(0..=65_536_usize))]
    pub depth: usize,

    /// Of the window
    #[arg(long, value_name = "TIME", default_value = "2s", value_parser = duration(1, 24))]
    pub duration: Duration,
    /// Before it; with --controlled, the longest, and by default 120s
    #[arg(long, value_name = "TIME", default_value = "200ms", value_parser = duration(0, 24))]
    #[arg(default_value_if("controlled", "true", "120s"))]
    pub warmup: Duration,
    /// Of the counts inside it
    #[arg(long, value_name = "TIME", default_value = "100ms", value_parser = duration(1, 24))]
    pub interval: Duration,
    /// For setting up, and for the last operations to end
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = duration(1, 24))]
    pub timeout: Duration,

    /// Follow the lines `start` and `measure` on stdin, and print events
    #[arg(long)]
    pub controlled: bool,
    /// With --controlled, work on after the window until the line `drain`
    #[arg(long)]
    pub hold: bool,
    /// Time nothing: do a few checked operations and say who served them
    #[arg(long)]
    pub probe: bool,
    /// Print the algorithms and their operations
    #[arg(long)]
    pub list: bool,
}

support::named! {
    Workers {
        Threads = "threads",
        Processes = "processes",
    }
}

/// Flags that fit together, and what follows from them.
pub struct Options {
    flags: Flags,
    pub task: Task,
    pub size_bytes: Option<usize>,
    pub cpus: Cpus,
    pub worker_count: usize,
}

impl Deref for Options {
    type Target = Flags;

    fn deref(&self) -> &Flags {
        &self.flags
    }
}

impl Options {
    pub fn new(flags: Flags) -> Result<Self, String> {
        let task = flags.task()?;
        let size_bytes = match (task, flags.size) {
            (Task::Digest(_) | Task::Encrypt(_), size) => size.or(Some(DEFAULT_SIZE_BYTES)),
            (Task::Chain, None | Some(CHAIN_BYTES)) => Some(CHAIN_BYTES),
            (_, None) => None,
            (_, Some(_)) => return Err("--size is only for digest and encrypt: drop it".into()),
        };
        let cpus = flags.cpus.clone().unwrap_or_default();
        let worker_count =
            if flags.probe { 1 } else { flags.worker_count.unwrap_or(cpus.len().max(1)) };
        let options = Self { flags, task, size_bytes, cpus, worker_count };
        options.check().map(|()| options)
    }

    pub fn processes(&self) -> bool {
        self.workers == Workers::Processes
    }

    pub fn cpu_of(&self, worker: usize) -> Option<usize> {
        self.cpus.iter().cycle().nth(worker).copied()
    }

    pub fn interval_count(&self) -> usize {
        self.duration.as_nanos().div_ceil(self.interval.as_nanos()) as usize
    }

    fn check(&self) -> Result<(), String> {
        if self.key_pem.is_some() && !matches!(self.task, Task::Sign(_) | Task::Verify(_)) {
            return Err("--key is only for sign and verify: drop it".into());
        }
        if self.hold && !self.controlled {
            return Err("--hold waits for the line `drain`: add --controlled".into());
        }
        if self.probe && self.controlled {
            return Err("--probe has no window to control: drop --controlled".into());
        }
        let buffers_bytes = self.size_bytes.unwrap_or(0) * self.depth * self.worker_count;
        if matches!(self.task, Task::Encrypt(_)) && buffers_bytes > MOST_BUFFER_BYTES {
            let gib = buffers_bytes >> 30;
            return Err(format!(
                "the jobs in flight would hold {gib} GiB: lower --depth or --size"
            ));
        }
        if self.interval_count() > MOST_INTERVALS {
            return Err(format!(
                "the window has over {MOST_INTERVALS} intervals: raise --interval"
            ));
        }
        Ok(())
    }
}

impl Flags {
    fn task(&self) -> Result<Task, String> {
        let name = self.algorithm.as_ref().ok_or("give --algorithm; --list names them")?;
        let tasks = choice(name, task::by_algorithm())
            .map_err(|advice| format!("--algorithm {name:?}: {advice}"))?;
        let Some(operation) = &self.operation else { return Ok(tasks[0]) };
        let known: Vec<_> = tasks.iter().map(|it| it.operation()).collect();
        let found = tasks.into_iter().find(|it| it.operation() == operation);
        found.ok_or(format!("--operation {operation:?}: {name} has {}", known.join(", ")))
    }
}

fn file(path: &str) -> std::io::Result<Box<[u8]>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(LARGEST_KEY_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes.into())
}
