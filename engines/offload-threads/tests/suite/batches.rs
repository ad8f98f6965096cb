//! When a batch goes, and what is in it.

use std::time::{Duration, Instant};

use offload::glue::Selection;

use crate::support::job::Job;
use crate::support::{ANY, DEFAULT, Kind, load};

#[test]
fn a_full_batch_goes_whole() {
    let loaded = load("batch_size=8 threads=3 deadline_us=30000000");
    loaded.exchanges(24);
    assert_eq!(loaded.counts(["batches", "batch_size.8", "batched"]), [3, 3, 24]);
}

#[test]
fn a_small_batch_goes_at_its_deadline_and_meets_the_delay() {
    let loaded = load("deadline_us=100000 delay_us=50000");
    let began = Instant::now();
    loaded.exchanges(1);
    assert!(began.elapsed() >= Duration::from_millis(150));
    let [queued_us, sent_us] = loaded.counts(["wait_us.queue", "wait_us.backend"]);
    assert!(queued_us >= 100_000 && sent_us >= 50_000);
}

#[test]
fn a_batch_has_one_key() {
    let loaded = load("batch_size=4 deadline_us=200000");
    let parts = Kind::Rsa.plain().export(Selection::KEY_PAIR).unwrap();
    let keys = [(); 2].map(|()| loaded.library.import(c"RSA", DEFAULT, &parts.params()).unwrap());
    let sign =
        |turn: usize| keys[turn % 2].raw_signer(ANY).unwrap().sign(b"x", &mut [0; 256]).map(drop);
    let jobs: Vec<_> = (0..4).map(|turn| Job::start(move || sign(turn).unwrap())).collect();
    jobs.into_iter().for_each(Job::finish);
    assert_eq!(loaded.counts(["batched", "batch_size.4"]), [4, 0]);
}

#[test]
fn no_waking_is_lost_among_many_threads() {
    for settings in
        ["threads=3 deadline_us=50", "threads=1 deadline_us=50", "threads=2 deadline_us=0"]
    {
        let loaded = load(&format!("batch_size=3 {settings}"));
        std::thread::scope(|scope| {
            for jobs in 1..=4 {
                let loaded = &loaded;
                scope.spawn(move || (0..40).for_each(|_| loaded.exchanges(jobs)));
            }
        });
        assert_eq!(loaded.counts(["X25519", "pauses", "early_resumes"]), [400, 400, 0]);
    }
}
