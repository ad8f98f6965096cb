//! Digests and extendable-output functions.

use std::ffi::CStr;
use std::ptr::{null, null_mut};

use super::{Library, check, own};
use crate::error::Result;
use crate::ffi::{self, Owned};

/// `EVP_MD`, fetched once.
pub struct Hash(Owned);

// SAFETY: openssl-threads(7): a fetched algorithm never changes, and may be shared.
unsafe impl Send for Hash {}
// SAFETY: as above.
unsafe impl Sync for Hash {}

impl Hash {
    pub fn fetch(library: &'static Library, name: &CStr, query: &CStr) -> Result<Self> {
        // SAFETY: terminated strings; the algorithm is ours to free.
        unsafe {
            let digest = ffi::EVP_MD_fetch(library.pointer(), name.as_ptr(), query.as_ptr());
            own(digest, ffi::EVP_MD_free, "find the digest").map(Self)
        }
    }

    /// Hashes the parts as one message. Only an extendable function takes any length of `output`.
    pub fn hash(&self, parts: &[&[u8]], output: &mut [u8]) -> Result<()> {
        // SAFETY: live objects, each buffer has the length that is passed, and a digest is written
        // only to a buffer of its own size.
        let done = unsafe {
            let context = own(ffi::EVP_MD_CTX_new(), ffi::EVP_MD_CTX_free, "hash")?;
            let add = |part: &&[u8]| ffi::EVP_DigestUpdate(context.0, part.as_ptr(), part.len());
            ffi::EVP_DigestInit_ex2(context.0, self.0.0, null()) == 1
                && parts.iter().all(|part| add(part) == 1)
                && if ffi::EVP_MD_get_size(self.0.0) as usize == output.len() {
                    ffi::EVP_DigestFinal_ex(context.0, output.as_mut_ptr(), null_mut()) == 1
                } else {
                    ffi::EVP_DigestFinalXOF(context.0, output.as_mut_ptr(), output.len()) == 1
                }
        };
        check(done.into(), "hash")
    }
}
