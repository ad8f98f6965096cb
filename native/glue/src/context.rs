//! The provider's context, as the functions of its algorithms get it.

use crate::error::{Error, Reason, Result};
use crate::evp::Library;
use crate::libcrypto::{self, BIO, OSSL_CORE_BIO, Owned};

pub(crate) struct Context {
    pub library: Library,
}

impl Context {
    /// # Safety
    /// `core_bio` is live.
    pub unsafe fn bio(&self, core_bio: *mut OSSL_CORE_BIO) -> Result<Owned<BIO>> {
        // SAFETY: the caller's promise; the new BIO is ours to free.
        let bio = unsafe {
            let bio = libcrypto::BIO_new_from_core_bio(self.library.pointer(), core_bio);
            Owned::new(bio, libcrypto::BIO_free_all)
        };
        bio.ok_or_else(|| Error::new(Reason::Failed, "cannot open the key's file"))
    }
}
