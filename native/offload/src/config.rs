//! What a module decides when it loads. It holds for the process and for all its forks.

use std::io::{self, Write};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use ossl_glue::Core;

use crate::backend::{Backend, Module};
use crate::counts::Counts;
use crate::operation::{Algorithm, Operation};
use crate::process::{self, Cpus, lock};
use crate::settings::{Asked, Settings};

static CONFIG: OnceLock<Config> = OnceLock::new();

pub struct Config {
    pub module: &'static str,
    pub backend_name: &'static str,
    pub backend: Box<dyn Backend>,
    pub algorithms: Vec<Algorithm>,
    /// Those that the algorithms will ask for.
    pub operations: Vec<Operation>,
    pub batch_size: usize,
    pub deadline: Duration,
    pub timeout: Duration,
    pub start_timeout: Duration,
    pub retry: Duration,
    pub slots: usize,
    pub pool_size: usize,
    pub descriptor_ceiling: Option<u64>,
    pub check: bool,
    pub wait_outside_jobs: bool,
    pub counts: Counts,
    /// Taken at loading, since a server pins the thread that later starts ours to one CPU.
    pub cpus: Cpus,
    asked: Asked,
}

pub fn config() -> &'static Config {
    CONFIG.get().expect("OpenSSL calls only a loaded provider")
}

/// A module has one set of threads, so a second load has to agree with the first.
pub fn load(module: &'static Module, core: &Core) -> Result<&'static Config, String> {
    static LOADING: Mutex<()> = Mutex::new(());
    let _loading = lock(&LOADING);
    let settings = Settings::new(core);
    let Some(loaded) = CONFIG.get() else {
        let config = Config::read(module, &settings)?;
        process::stay_loaded();
        return Ok(CONFIG.get_or_init(|| config));
    };
    match loaded.asked.iter().find(|(name, value)| settings.text(name) != *value) {
        Some((name, _)) => Err(format!(
            "this process has loaded the module with another `{}`. \
             Use the same settings, or a copy of the module.",
            name.to_string_lossy()
        )),
        None => Ok(loaded),
    }
}

impl Config {
    pub fn does(&self, operation: Operation) -> bool {
        self.operations.contains(&operation)
    }

    pub fn warn(&self, message: &str) {
        let line = format!("{}, back end {}: {message}\n", self.module, self.backend_name);
        // A daemon may have no standard error.
        let _ = io::stderr().write_all(line.as_bytes());
    }

    fn read(module: &'static Module, settings: &Settings) -> Result<Self, String> {
        const HOUR_MS: u64 = 3_600_000;
        let names: Vec<_> = module.backends.iter().map(|choice| choice.name).collect();
        let choice = &module.backends[settings.choice(c"backend", &names)?];
        let backend = (choice.configure)(settings)?;
        let algorithms = choose(settings.text(c"algorithms"), backend.operations())?;
        let mut counted = algorithms.clone();
        if backend.operations().contains(&Operation::RemoteSign) {
            counted.extend(algorithms.iter().flat_map(|algorithm| algorithm.larger()));
        }
        let count = |name, default, range| {
            settings.number(name, default, range).map(|count| count as usize)
        };
        let time =
            |name, default| settings.number(name, default, 1..=HOUR_MS).map(Duration::from_millis);
        let ceiling = |_| settings.number(c"descriptor_ceiling", 0, 0..=1 << 30);
        Ok(Self {
            module: module.name,
            backend_name: choice.name,
            operations: operations(&algorithms, backend.operations()),
            backend,
            batch_size: count(c"batch_size", 64, 1..=1 << 16)?,
            deadline: Duration::from_micros(settings.number(
                c"deadline_us",
                200,
                0..=60_000_000,
            )?),
            timeout: time(c"timeout_ms", 2000)?,
            start_timeout: time(c"start_timeout_ms", 20_000)?,
            retry: time(c"retry_ms", 1000)?,
            slots: count(c"slots", 8192, 1..=1 << 20)?,
            pool_size: count(c"pool_size", 1024, 0..=1 << 20)?,
            descriptor_ceiling: settings.text(c"descriptor_ceiling").map(ceiling).transpose()?,
            check: settings.choice(c"check", &["no", "yes"])? == 1,
            wait_outside_jobs: settings.choice(c"outside_jobs", &["cpu", "wait"])? == 1,
            counts: Counts::new(module.name, choice.name, &counted)?,
            algorithms,
            cpus: Cpus::of_this_thread(),
            asked: settings.asked(),
        })
    }
}

/// The digest has to be asked for: it would pause a handshake dozens of times.
fn choose(setting: Option<String>, available: &[Operation]) -> Result<Vec<Algorithm>, String> {
    let mut served = Algorithm::ALL.to_vec();
    served
        .retain(|algorithm| algorithm.needs(available).iter().all(|need| available.contains(need)));
    let Some(setting) = setting else {
        served.retain(|algorithm| *algorithm != Algorithm::Sha256);
        return Ok(served);
    };
    let names: Vec<_> = setting.split([',', ':']).map(str::trim).collect();
    let is = |algorithm: &Algorithm, name: &str| algorithm.name().eq_ignore_ascii_case(name);
    if let Some(unknown) = names.iter().find(|name| !served.iter().any(|known| is(known, name))) {
        let known: Vec<_> = served.iter().map(|algorithm| algorithm.name()).collect();
        let known = known.join(", ");
        return Err(format!(
            "this back end has no {unknown:?}. In `algorithms`, list some of {known}."
        ));
    }
    served.retain(|algorithm| names.iter().any(|name| is(algorithm, name)));
    Ok(served)
}

fn operations(algorithms: &[Algorithm], available: &[Operation]) -> Vec<Operation> {
    let hybrid = algorithms.contains(&Algorithm::X25519) && algorithms.contains(&Algorithm::MlKem);
    let wanted = |operation: &&Operation| match operation {
        Operation::HybridEncapsulate => hybrid,
        _ => algorithms.iter().any(|algorithm| algorithm.needs(available).contains(operation)),
    };
    available.iter().filter(wanted).copied().collect()
}
