//! One worker, a thread or a process. It tells the controller when it is ready, waits for a byte,
//! works until the shared memory says to stop, and sends its tally. Each message is a line of JSON.

mod meter;
mod pipeline;
mod serial;

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use ossl_glue::Counters;
use serde_json::{Value, json};

use self::meter::Meter;
use self::pipeline::Pipeline;
use self::serial::Serial;
use crate::library::{Module, Subject};
use crate::options::Options;
use crate::problem::{Result, bad_input, failed, unsupported};
use crate::shared::Shared;
use crate::workload::{self, Factory, Workload};

const PROBE_ROUNDS: usize = 4;
/// A probe of a slow operation stops sooner.
const PROBE_TIME: Duration = Duration::from_millis(200);

trait Driver {
    /// Runs a rewound operation in each slot that it takes, and waits for all.
    fn round(&mut self, meter: &mut Meter) -> Result<()>;
    /// Works for as long as the meter wants, and waits for what is then in flight.
    fn run(&mut self, meter: &mut Meter) -> Result<()>;
    /// The workloads whose last operation in the latest `round` or `run` succeeded.
    fn succeeded(&mut self) -> Vec<&mut dyn Workload>;
}

pub struct Worker {
    pub options: &'static Options,
    pub shared: Shared,
    pub index: usize,
    pub socket: UnixStream,
}

/// What the workers of one process share.
struct Common {
    factory: Factory,
    counters: Counters,
}

impl Worker {
    pub fn work(self) {
        let mut tally = json!({"event": "tally"});
        if let Err(problem) = self.attempt(&mut tally) {
            tally["problem"] = json!({"kind": problem.kind.name(), "reason": problem.reason});
        }
        self.send(&tally);
    }

    fn attempt(&self, tally: &mut Value) -> Result<()> {
        static COMMON: OnceLock<Result<Common>> = OnceLock::new();
        let options = self.options;
        let common = COMMON.get_or_init(|| Common::new(options)).as_ref().map_err(Clone::clone)?;
        let first = (common.factory)()?;
        let itself = Module { name: options.library.get().name().into(), kind: "library" };
        let module = first.module().unwrap_or(itself);
        tally["served_by"] = module.name.clone().into();
        tally["served_by_kind"] = module.kind.into();
        if let Some(expected) = options.expect.as_ref().filter(|it| **it != module.name) {
            let served_by = module.name;
            return Err(unsupported(format!("{expected} does not serve this; {served_by} does")));
        }

        let mut driver: Box<dyn Driver> = if options.depth == 0 {
            Box::new(Serial::new(first))
        } else {
            let all = [Ok(first)].into_iter().chain((1..options.depth).map(|_| (common.factory)()));
            Box::new(Pipeline::new(all.collect::<Result<_>>()?)?)
        };
        let mut meter = Meter::new(options, self.shared, self.index, &common.counters);
        let outcome = match options.probe {
            true => probe(&mut *driver, &mut meter),
            false => self.measure(&mut *driver, &mut meter),
        };
        tally["counted"] = meter.to_json();
        outcome
    }

    fn measure(&self, driver: &mut dyn Driver, meter: &mut Meter) -> Result<()> {
        checked_round(driver, meter)?;
        // Only now, so that the threads which a module has started may use all of the CPUs.
        if let Some(cpu) = self.options.cpu_of(self.index) {
            support::cpus::pin(&[cpu])
                .map_err(|error| failed(format!("cannot keep to CPU {cpu}: {error}")))?;
        }
        self.send(&json!({"event": "ready"}));
        (&self.socket).read_exact(&mut [0]).map_err(failed)?;

        driver.run(meter)?;
        if check(driver, meter)? == 0 {
            checked_round(driver, meter)?;
        }
        meter.first_error().cloned().map_or(Ok(()), Err)
    }

    fn send(&self, message: &Value) {
        // With the controller gone, this process is about to end.
        let _ = (&self.socket).write_all(format!("{message}\n").as_bytes());
    }
}

impl Common {
    fn new(options: &Options) -> Result<Self> {
        let (library, is_openssl) =
            (options.library.get().name(), options.library == Subject::OpenSsl);
        if options.depth > 0 && !is_openssl {
            return Err(unsupported(format!("{library} has no asynchronous jobs: use --depth 0")));
        }
        options.library.get().start()?;
        // OpenSSL passes over a provider that it cannot load, even with config_diagnostics.
        let absent = |name: &&String| is_openssl && !options.library.get().has_module(name);
        if let Some(name) = options.expect.as_ref().filter(absent) {
            let advice = "check its path, settings and libraries in OPENSSL_CONF";
            return Err(failed(format!("OpenSSL has loaded no module {name}: {advice}")));
        }
        // Under OpenSSL only a module can say what it really did.
        let counters = match is_openssl {
            true => Counters::default(),
            false => Counters::from_environment(library, &[options.task.algorithm()])
                .map_err(|error| bad_input(error.to_string().trim_end_matches('.')))?,
        };
        Ok(Self { factory: workload::factory(options)?, counters })
    }
}

fn probe(driver: &mut dyn Driver, meter: &mut Meter) -> Result<()> {
    let began = Instant::now();
    let mut rounds = (0..PROBE_ROUNDS).take_while(|&it| it == 0 || began.elapsed() < PROBE_TIME);
    rounds.try_for_each(|_| checked_round(driver, meter))
}

fn checked_round(driver: &mut dyn Driver, meter: &mut Meter) -> Result<()> {
    driver.round(meter)?;
    check(driver, meter)?;
    meter.first_error().cloned().map_or(Ok(()), Err)
}

/// Returns how many outputs it could check.
fn check(driver: &mut dyn Driver, meter: &mut Meter) -> Result<u64> {
    let earlier = meter.checked;
    for verdict in driver.succeeded().into_iter().filter_map(Workload::check) {
        verdict?;
        meter.checked += 1;
    }
    Ok(meter.checked - earlier)
}
