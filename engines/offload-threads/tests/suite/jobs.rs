//! Pausing and waking, and the ways in which applications treat a paused job.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use offload::glue::evp::take_errors;

use crate::support::job::{Job, is_readable};
use crate::support::{ANY, load, wait_until};

extern "C" fn count_call(calls: *mut c_void) -> c_int {
    unsafe { &*calls.cast::<AtomicU32>() }.fetch_add(1, SeqCst);
    1
}

#[test]
fn outside_a_job_the_cpu_works_unless_told_to_wait() {
    for (settings, expected) in [("", [1, 0, 0]), ("outside_jobs=wait", [0, 1, 1])] {
        let loaded = load(settings);
        loaded.exchange();
        assert_eq!(loaded.counts(["fallback.no_job", "X25519", "blocked"]), expected);
    }
}

#[test]
fn a_callback_is_called_once_and_needs_no_descriptor() {
    let (loaded, calls) = (load(""), AtomicU32::new(0));
    let mut job = Job::start_with(Some((count_call, calls.as_ptr().cast())), || loaded.exchange());
    wait_until(|| calls.load(SeqCst) > 0);
    job.resume();
    assert!(!job.paused && calls.load(SeqCst) == 1);
    assert_eq!(loaded.counts(["X25519", "descriptors.opened"]), [1, 0]);
}

#[test]
fn no_callback_comes_after_its_context_is_freed() {
    let (loaded, calls) = (load("batch_size=2 deadline_us=30000000"), AtomicU32::new(0));
    drop(Job::start_with(Some((count_call, calls.as_ptr().cast())), || loaded.exchange()));
    loaded.exchanges(1);
    assert_eq!((calls.load(SeqCst), loaded.count("batched")), (0, 1));
}

#[test]
fn a_job_that_is_resumed_early_pauses_again() {
    let loaded = load("batch_size=2 deadline_us=30000000");
    let mut job = Job::start(|| loaded.exchange());
    job.resume();
    assert!(job.paused);
    loaded.exchanges(1);
    job.finish();
    assert_eq!(loaded.counts(["pauses", "early_resumes"]), [2, 1]);
}

#[test]
fn one_descriptor_serves_job_after_job() {
    let loaded = load("");
    (0..20).for_each(|_| loaded.exchanges(1));
    assert_eq!(loaded.counts(["X25519", "descriptors.opened"]), [20, 1]);
}

#[test]
fn a_job_that_is_never_resumed_gives_back_its_slot_and_a_quiet_descriptor() {
    let loaded = load("slots=8");
    for turn in 0..100 {
        let job = Job::start(|| loaded.exchange());
        let descriptor = job.descriptor();
        if turn % 2 == 0 {
            job.await_waking();
        }
        drop(job);
        wait_until(|| loaded.count("slots.returned") == turn + 1);
        assert!(turn % 2 == 1 || !is_readable(descriptor, 0));
    }
    let [abandoned, opened, closed] =
        loaded.counts(["abandoned", "descriptors.opened", "descriptors.closed"]);
    assert!(abandoned == 100 && opened - closed <= 1);
    loaded.exchanges(8);
    assert_eq!(loaded.counts(["operations.cpu", "early_resumes"]), [0, 0]);
}

#[test]
fn a_stale_error_is_gone_by_the_pause() {
    let loaded = load("");
    let job = Job::start(|| {
        assert!(loaded.library.generate(c"no such algorithm", ANY, &[]).is_err());
        loaded.exchange();
    });
    assert!(job.paused);
    assert_eq!(take_errors(), "");
    job.finish();
}

#[test]
fn past_its_slots_the_cpu_works() {
    let loaded = load("slots=3");
    loaded.exchanges(10);
    assert_eq!(loaded.counts(["X25519", "fallback.overload"]), [3, 7]);
}

#[test]
fn a_descriptor_at_or_above_the_ceiling_is_closed_unseen() {
    let loaded = load("descriptor_ceiling=1");
    loaded.exchanges(2);
    let names = ["fallback.descriptors", "pauses", "descriptors.opened", "descriptors.closed"];
    assert_eq!(loaded.counts(names), [2, 0, 2, 2]);
}
