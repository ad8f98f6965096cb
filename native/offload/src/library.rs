//! The OpenSSL library context in which the CPU computes.

use std::ffi::CStr;
use std::sync::OnceLock;

use ossl_glue::Result;
use ossl_glue::evp::Library;

pub const DEFAULT: &CStr = c"provider=default";

/// A library of our own: nothing in it can call back into this provider, and our threads can use
/// it after the application has freed its own.
pub fn library() -> Result<&'static Library> {
    static LIBRARY: OnceLock<Library> = OnceLock::new();
    once(&LIBRARY, Library::new)
}

/// Makes the value outside the lock, so that a fork is unlikely to find that held.
pub fn once<T>(cell: &'static OnceLock<T>, make: impl FnOnce() -> Result<T>) -> Result<&'static T> {
    match cell.get() {
        Some(value) => Ok(value),
        None => make().map(|value| cell.get_or_init(|| value)),
    }
}
