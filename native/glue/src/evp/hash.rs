//! Digests and extendable-output functions.

use std::ffi::CStr;
use std::ptr::null_mut;

use super::errors::{check, own};
use super::key::Library;
use crate::error::Result;
use crate::libcrypto::{self, EVP_MD, Owned};

/// `EVP_MD`, fetched once.
pub struct Hash(Owned<EVP_MD>);

// SAFETY: openssl-threads(7): a fetched algorithm never changes, and may be shared.
unsafe impl Send for Hash {}
// SAFETY: as above.
unsafe impl Sync for Hash {}

impl Hash {
    pub fn fetch(library: &'static Library, name: &CStr, query: &CStr) -> Result<Self> {
        // SAFETY: terminated strings; the algorithm is ours to free.
        unsafe {
            let digest = libcrypto::EVP_MD_fetch(library.pointer(), name.as_ptr(), query.as_ptr());
            own(digest, libcrypto::EVP_MD_free, "find the digest").map(Self)
        }
    }

    /// Hashes the parts as one message. Only an extendable function takes any length of `output`.
    pub fn hash(&self, parts: &[&[u8]], output: &mut [u8]) -> Result<()> {
        // SAFETY: live objects, each buffer has the length that is passed, and a digest is written
        // only to a buffer of its own size.
        let done = unsafe {
            let context = own(libcrypto::EVP_MD_CTX_new(), libcrypto::EVP_MD_CTX_free, "hash")?;
            let add = |part: &&[u8]| {
                libcrypto::EVP_DigestUpdate(context.get(), part.as_ptr().cast(), part.len())
            };
            libcrypto::EVP_DigestInit_ex(context.get(), self.0.get(), null_mut()) == 1
                && parts.iter().all(|part| add(part) == 1)
                && if libcrypto::EVP_MD_get_size(self.0.get()) as usize == output.len() {
                    libcrypto::EVP_DigestFinal_ex(context.get(), output.as_mut_ptr(), null_mut())
                        == 1
                } else {
                    libcrypto::EVP_DigestFinalXOF(context.get(), output.as_mut_ptr(), output.len())
                        == 1
                }
        };
        check(done.into(), "hash")
    }
}
