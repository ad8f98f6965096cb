//! The counter file, by which a provider proves its work without being traced.
//!
//! The file is a row of 64-byte slots: a name padded with NULs to 56 bytes, then a little-endian
//! `u64`. A reader sums the slots of each name, over all `*.counters` files of the folder.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsRawFd;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{env, process, ptr, slice};

use crate::error::{Error, Reason, Result};

const NAME_BYTES: usize = 56;
/// Each name has a slot, and so a cache line, for each CPU up to this many.
const SHARDS: usize = 32;
const _: () = assert!(cfg!(target_endian = "little"), "the counts are added to in place");

/// Named counts in a shared mapping, which stay exact across threads and forks.
#[derive(Default)]
pub struct Counters {
    slots: &'static [Slot],
}

#[repr(C)]
struct Slot {
    name: [u8; NAME_BYTES],
    count: AtomicU64,
}

impl Counters {
    /// Counts in the folder that `TLSLAB_COUNTERS` names, and nowhere if it names none.
    pub fn from_environment(module: &str, names: &[&str]) -> Result<Self> {
        let Some(folder) = env::var_os("TLSLAB_COUNTERS").filter(|folder| !folder.is_empty())
        else {
            return Ok(Self::default());
        };
        Self::create(folder.as_ref(), module, names).map_err(|error| {
            let message = format!(
                "{module} cannot keep its counters in {folder:?}: {error}. \
                 Set TLSLAB_COUNTERS to a writable folder, or unset it."
            );
            Error::new(Reason::Failed, message)
        })
    }

    /// The mapping lasts as long as the process, so make one `Counters` and keep it.
    pub fn create(folder: &Path, module: &str, names: &[&str]) -> io::Result<Self> {
        if names.is_empty() || names.iter().any(|name| name.len() > NAME_BYTES || !name.is_ascii())
        {
            return Err(io::Error::new(
                ErrorKind::InvalidInput,
                "names are up to 56 ASCII characters",
            ));
        }
        let slot = |name: &&str| format!("{name:\0<width$}", width = size_of::<Slot>());
        let contents = names.iter().map(slot).collect::<String>().repeat(SHARDS);
        let mut file = new_file(folder, module)?;
        file.write_all(contents.as_bytes())?;

        let (access, descriptor) = (libc::PROT_READ | libc::PROT_WRITE, file.as_raw_fd());
        // SAFETY: a new mapping of a file of this length, at an address of the kernel's choice.
        let start = unsafe {
            libc::mmap(ptr::null_mut(), contents.len(), access, libc::MAP_SHARED, descriptor, 0)
        };
        if start == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        Ok(Self {
            // SAFETY: the mapping is page-aligned, holds this many slots and is never unmapped.
            slots: unsafe { slice::from_raw_parts(start.cast(), names.len() * SHARDS) },
        })
    }

    /// Adds to the counter whose name was at `index`.
    pub fn add(&self, index: usize, amount: u64) {
        if !self.slots.is_empty() {
            let names = self.slots.len() / SHARDS;
            // SAFETY: no arguments. On failure it returns -1, which picks a shard like any other.
            let shard = unsafe { libc::sched_getcpu() } as usize % SHARDS;
            self.slots[shard * names..][..names][index].count.fetch_add(amount, Ordering::Relaxed);
        }
    }
}

/// Processes in different containers can share both a folder and a process id.
fn new_file(folder: &Path, module: &str) -> io::Result<File> {
    let mut attempt = 0;
    loop {
        match File::create_new(
            folder.join(format!("{module}-{}-{attempt}.counters", process::id())),
        ) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => attempt += 1,
            outcome => return outcome,
        }
    }
}
