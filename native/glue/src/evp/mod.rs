//! Calling OpenSSL's EVP interface: to hand work to another provider, and to test one's own.
//!
//! Every `query` is a property query, such as `provider=default`. A failure leaves OpenSSL's
//! reasons on the thread's error queue: see [`take_errors`].

mod errors;
mod hash;
mod key;
mod operation;

pub use errors::{discarding_errors, take_errors};
pub use hash::Hash;
pub use key::{Library, Pkey};
pub use operation::{Operation, Signer};

/// Whether the caller runs inside an OpenSSL asynchronous job, on that job's small stack.
pub fn in_async_job() -> bool {
    !crate::libcrypto::ASYNC_get_current_job().is_null()
}
