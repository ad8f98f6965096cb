//! One test to a program, since the heap that it measures is the whole process's.

mod common;

use std::ffi::CString;

use common::*;
use ossl_glue::evp::Library;

const ROUNDS: usize = 300;
/// Half of what one block of the smallest size would add if every round lost it.
const ALLOWED_BYTES: usize = ROUNDS * 16;

#[test]
fn the_heap_does_not_grow_with_successes_failures_or_reloads() {
    let keys = signing_keys();
    let falcon_public = part(&keys[1], c"pub");
    let round = || {
        exercise(&keys);
        // A key of the default provider, which OpenSSL copies into ours to use it.
        encapsulate(&generate(ML_KEM, DEFAULT), OURS, &[]).unwrap();
        assert_refused(import(ML_KEM, OURS, &[(c"pub", &[0xff; 1184])]), "coefficient");
        assert_refused(
            import(ML_DSA, OURS, &[(c"seed", &[0; 32]), (c"pub", &[0; 1952])]),
            "belong",
        );
        assert_refused(import(FALCON, OURS, &[(c"priv", &[0]), (c"pub", &falcon_public)]), "bytes");
        assert_refused(
            encapsulate(&import(HYBRID, OURS, &[(c"pub", &[0; 1216])]).unwrap(), OURS, &[]),
            "derive",
        );
    };

    assert!(
        growth_bytes(|| std::mem::forget(std::hint::black_box(Box::new(0_u8)))) > ALLOWED_BYTES
    );
    for (name, bytes) in [("operations", growth_bytes(round)), ("reloads", growth_bytes(reload))] {
        assert!(bytes <= ALLOWED_BYTES, "{ROUNDS} {name} left {bytes} bytes on the heap");
    }
}

/// Loads without a configuration file, since OpenSSL keeps a record of each one that it has read.
fn reload() {
    use ossl_glue::libcrypto::{OSSL_PROVIDER_load, OSSL_PROVIDER_unload};
    let library = Library::new().unwrap();
    let module = CString::new(module().to_str().unwrap()).unwrap();
    let providers = [c"default", &module]
        // SAFETY: a live library and terminated strings.
        .map(|name| unsafe { OSSL_PROVIDER_load(library.pointer(), name.as_ptr()) });
    library.generate(HYBRID, OURS, &[]).unwrap();
    for provider in providers {
        // SAFETY: both were loaded, or there would have been no key.
        assert_eq!(unsafe { OSSL_PROVIDER_unload(provider) }, 1);
    }
}

/// The least of three tries: caches stop growing, and a leak does not.
fn growth_bytes(round: impl Fn() + Sync) -> usize {
    // SAFETY: only reads the allocator's statistics.
    let used = || unsafe { libc::mallinfo2() }.uordblks;
    let growth = |_| {
        let before = used();
        // Blocks in a thread's cache count as used until the thread ends.
        std::thread::scope(|scope| {
            scope.spawn(|| (0..ROUNDS).for_each(|_| round())).join().unwrap()
        });
        used().saturating_sub(before)
    };
    (0..3).map(growth).min().unwrap()
}
