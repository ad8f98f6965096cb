//! Whatever the back end does, every caller gets the right answer.

use offload::glue::evp::take_errors;

use crate::support::job::in_job;
use crate::support::{Kind, load, wait_until};

#[test]
fn after_an_error_or_a_panic_the_back_end_is_left_alone() {
    for fault in ["error", "panic"] {
        let loaded = load(&format!("fault={fault} retry_ms=3600000"));
        (0..5).for_each(|_| loaded.exchanges(1));
        assert_eq!(loaded.counts(["fallback.fault", "pauses", "X25519"]), [5, 1, 0]);
    }
}

#[test]
fn a_back_end_that_mends_gets_all_the_work_again() {
    let loaded = load("fault=error fault_after=1 fault_count=2 retry_ms=10");
    wait_until(|| {
        loaded.exchanges(1);
        loaded.count("X25519") == 2
    });
    let by_cpu = loaded.count("fallback.fault");
    loaded.exchanges(10);
    assert!(by_cpu >= 2);
    assert_eq!(loaded.counts(["X25519", "operations.cpu"]), [12, by_cpu]);
}

#[test]
fn a_hung_back_end_holds_up_neither_its_batch_nor_those_behind_it() {
    let loaded = load("fault=hang batch_size=2 deadline_us=0 timeout_ms=500 retry_ms=3600000");
    loaded.exchanges(6);
    loaded.exchanges(3);
    assert_eq!(loaded.counts(["fallback.timeout", "fallback.fault"]), [6, 3]);
    wait_until(|| loaded.count("slots.returned") + loaded.count("batched") == 6);
}

#[test]
fn a_wrong_signature_is_never_released_when_checking() {
    for kind in [Kind::Rsa, Kind::P256, Kind::MlDsa] {
        let loaded = load("fault=wrong check=yes");
        let key = loaded.key(kind);
        in_job(|| kind.sign(&key, None, &[])).unwrap();
        assert_eq!(take_errors(), "");
        assert_eq!(loaded.counts(["fallback.fault", "operations.threads"]), [1, 0]);
    }
}

#[test]
fn a_back_end_that_fails_to_start_or_answers_wrongly_there_gets_no_request() {
    for fault in ["start", "wrong-at-start"] {
        let loaded = load(&format!("fault={fault} retry_ms=1"));
        (0..3).for_each(|_| loaded.exchanges(2));
        assert_eq!(loaded.counts(["fallback.fault", "batches"]), [6, 0]);
    }
}

#[test]
fn a_start_that_hangs_is_waited_for_only_once() {
    let loaded = load("fault=hang-at-start start_timeout_ms=500");
    (0..3).for_each(|_| loaded.exchanges(1));
    assert_eq!(loaded.counts(["fallback.timeout", "fallback.fault"]), [1, 2]);
}
