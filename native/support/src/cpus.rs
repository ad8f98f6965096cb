//! Lists of CPUs, and pinning threads to them.

use std::io;
use std::ops::Deref;
use std::str::FromStr;

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

/// In the order given. A CPU that is given twice gets two workers.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cpus(pub Vec<usize>);

/// The kernel's list format, as in `2,4-7`.
impl FromStr for Cpus {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut cpus = Vec::new();
        for part in text.split(',') {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            match (first.trim().parse::<u16>(), last.trim().parse()) {
                (Ok(first), Ok(last)) if first <= last => {
                    cpus.extend((first..=last).map(usize::from));
                }
                _ => return Err("give CPU numbers, as in 2,3 or 4-7".into()),
            }
        }
        Ok(Self(cpus))
    }
}

impl Deref for Cpus {
    type Target = [usize];

    fn deref(&self) -> &[usize] {
        &self.0
    }
}

/// Those that the calling thread may run on.
pub fn allowed() -> io::Result<Cpus> {
    let set = sched_getaffinity(None)?;
    Ok(Cpus((0..CpuSet::MAX_CPU).filter(|&cpu| set.is_set(cpu)).collect()))
}

/// Confines the calling thread, and those that it starts later, to `cpus`. With none it stays free.
pub fn pin(cpus: &[usize]) -> io::Result<()> {
    let mut set = CpuSet::new();
    cpus.iter().filter(|&&cpu| cpu < CpuSet::MAX_CPU).for_each(|&cpu| set.set(cpu));
    // Linux drops from the set, in silence, the CPUs that are absent or forbidden.
    let granted = if sched_setaffinity(None, &set).is_ok() { allowed()? } else { Cpus::default() };
    match cpus.iter().find(|cpu| !granted.contains(cpu)) {
        None => Ok(()),
        Some(cpu) => Err(io::Error::other(format!(
            "this process may not run on CPU {cpu}; choose from those that `taskset -cp $$` lists"
        ))),
    }
}
