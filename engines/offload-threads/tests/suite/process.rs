//! Forks, exits and loading twice.

use std::collections::HashSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Command;
use std::time::Duration;
use std::{env, fs, thread};

use crate::support::job::{Job, in_job};
use crate::support::{ANY, Kind, Loaded, load, load_in, new_folder, wait_until};

/// Runs the calling test again in a process where no other test holds a lock or starts a thread.
fn alone(body: fn()) {
    if env::var_os("ALONE").is_some() {
        return body();
    }
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", thread::current().name().unwrap()]);
    let done = command.env("ALONE", "1").output().unwrap();
    let said = String::from_utf8_lossy(&done.stdout);
    assert!(done.status.success() && said.contains("1 passed"), "{}: {said}", done.status);
}

fn threads() -> usize {
    fs::read_dir("/proc/self/task").unwrap().count()
}

/// Keys and the r of signatures, until the pools have given some of each.
fn drawn(loaded: &Loaded) -> Vec<String> {
    let (key, mut drawn) = (loaded.key(Kind::P256), vec![]);
    let counters = ["X25519.keygen", "ML-KEM-768.keygen", "ECDSA-P256"];
    let before = loaded.counts(counters);
    wait_until(|| {
        for name in [c"X25519", c"ML-KEM-768"] {
            let made = loaded.library.generate(name, ANY, &[]).unwrap();
            drawn.push(format!("{:?}", &made.octets(c"pub").unwrap()[..32]));
        }
        let signature = in_job(|| Kind::P256.sign(&key, None, &[])).unwrap();
        drawn.push(format!("{:?}", &signature[4..24]));
        loaded.counts(counters).iter().zip(before).all(|(now, before)| *now >= before + 8)
    });
    drawn
}

#[test]
fn a_fork_starts_its_own_threads_and_shares_no_key_nonce_or_descriptor() {
    alone(|| {
        let before = threads();
        let loaded = load("pool_size=16 batch_size=8");
        assert_eq!(threads(), before, "loading starts nothing");
        let mut all = drawn(&loaded);
        loaded.exchanges(1);
        thread::sleep(Duration::from_millis(300));
        let (report, opened) = (loaded.folder.join("child"), loaded.count("descriptors.opened"));
        let child = unsafe { libc::fork() };
        if child == 0 {
            let failed = catch_unwind(AssertUnwindSafe(|| {
                loaded.exchanges(1);
                fs::write(&report, drawn(&loaded).join("\n")).unwrap();
            }));
            unsafe { libc::_exit(failed.is_err().into()) };
        }
        let mut status = -1;
        unsafe { libc::waitpid(child, &mut status, 0) };
        assert_eq!((status, loaded.count("descriptors.opened")), (0, opened + 1));
        all.extend(fs::read_to_string(report).unwrap().lines().map(String::from));
        all.extend(drawn(&loaded));
        assert_eq!(all.iter().collect::<HashSet<_>>().len(), all.len());
    });
}

#[test]
fn a_wait_context_from_before_a_fork_is_not_used_after_it() {
    alone(|| {
        let loaded = load("");
        let child = in_job(|| {
            loaded.exchange();
            let child = unsafe { libc::fork() };
            if child == 0 {
                loaded.exchange();
                unsafe { libc::_exit(0) };
            }
            child
        });
        let mut status = -1;
        unsafe { libc::waitpid(child, &mut status, 0) };
        assert_eq!(status, 0);
        assert_eq!(loaded.counts(["pauses", "fallback.descriptors"]), [1, 1]);
    });
}

#[test]
fn a_process_exits_cleanly_while_the_back_end_works() {
    alone(|| {
        let loaded = load("batch_size=4 threads=2");
        let key = loaded.key(Kind::MlDsa);
        in_job(|| Kind::MlDsa.sign(&key, None, &[])).unwrap();
        for _ in 0..200 {
            std::mem::forget(Job::start(|| drop(Kind::MlDsa.sign(&key, None, &[]))));
        }
    });
}

#[test]
fn a_second_load_must_have_the_settings_of_the_first() {
    let first = load("batch_size=5");
    let source = format!("module = {:?}", first.folder.join("offload.so"));
    load_in(new_folder(), &source, "batch_size=5").unwrap().exchanges(1);
    assert_eq!(first.count("X25519"), 1);
    assert!(load_in(new_folder(), &source, "batch_size=6").is_err());
}
