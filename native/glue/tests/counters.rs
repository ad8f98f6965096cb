use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, thread};

use ossl_glue::Counters;

#[test]
fn counts_stay_exact_across_threads_and_forks() {
    let folder = folder("forks");
    let counters = Counters::create(&folder, "test", &["X25519", "batches"]).unwrap();
    let count = || (0..100_000).for_each(|_| counters.add(0, 1));

    // SAFETY: the child only adds to atomics and exits.
    let child = unsafe { libc::fork() };
    if child == 0 {
        count();
        // SAFETY: ends the child without running the test harness on.
        unsafe { libc::_exit(0) };
    }
    thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(count))));
    // SAFETY: waits for our own child.
    assert_eq!(unsafe { libc::waitpid(child, &mut 0, 0) }, child);
    counters.add(1, 7);

    assert_eq!(sums(&folder), [("X25519".into(), 500_000), ("batches".into(), 7)].into());
}

#[test]
fn two_modules_with_one_name_and_process_id_do_not_overwrite_each_other() {
    let folder = folder("twice");
    for amount in [1, 2] {
        Counters::create(&folder, "test", &["RSA-2048"]).unwrap().add(0, amount);
    }
    assert_eq!(sums(&folder)["RSA-2048"], 3);
}

#[test]
fn a_name_that_does_not_fit_its_slot_is_refused() {
    assert!(Counters::create(&folder("long"), "test", &[&"n".repeat(57)]).is_err());
}

fn folder(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("counters-{name}"));
    fs::remove_dir_all(&folder).ok();
    fs::create_dir_all(&folder).unwrap();
    folder
}

fn sums(folder: &Path) -> BTreeMap<String, u64> {
    let mut sums = BTreeMap::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        assert_eq!(path.extension().unwrap(), "counters");
        for slot in fs::read(path).unwrap().chunks(64) {
            let name = String::from_utf8_lossy(&slot[..56]).trim_end_matches('\0').to_owned();
            *sums.entry(name).or_default() += u64::from_le_bytes(slot[56..].try_into().unwrap());
        }
    }
    sums
}
