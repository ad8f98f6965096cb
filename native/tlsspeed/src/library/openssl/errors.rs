//! libcrypto's failures as problems.

use std::ffi::{CStr, c_char, c_int};

use ossl_glue::evp::take_errors;
use ossl_glue::libcrypto::Owned;

use crate::problem::{Problem, Result, failed};

/// # Safety
/// `object` is null, or the caller's to free with `free`.
pub unsafe fn own<T>(
    object: *mut T,
    free: unsafe extern "C" fn(*mut T),
    doing: &str,
) -> Result<Owned<T>> {
    // SAFETY: by the contract.
    unsafe { Owned::new(object, free) }.ok_or_else(|| error(doing))
}

#[inline]
pub fn check(status: c_int, doing: &str) -> Result<()> {
    if status > 0 { Ok(()) } else { Err(error(doing)) }
}

/// Empties the thread's error queue, and tells its first entry, which is nearest to the cause.
#[cold]
pub fn error(doing: &str) -> Problem {
    let errors = take_errors();
    let first = errors.lines().next().map(|it| it.trim_matches([':', ' ', '.']));
    let cause = first.filter(|it| !it.is_empty()).unwrap_or("it gave no reason");
    failed(format!("OpenSSL could not {doing}: {cause}"))
}

/// # Safety
/// `string` is null or a C string.
pub unsafe fn text(string: *const c_char) -> Option<String> {
    // SAFETY: by the contract.
    (!string.is_null()).then(|| unsafe { CStr::from_ptr(string) }.to_string_lossy().into_owned())
}
