//! Operations with a [`Pkey`].

use std::ffi::{CStr, c_int};
use std::marker::PhantomData;
use std::ptr::{null, null_mut};

use super::errors::{check, own};
use super::key::Pkey;
use crate::dispatch;
use crate::error::Result;
use crate::libcrypto::{self, EVP_MD_CTX, EVP_PKEY_CTX, Owned};
use crate::params::{Param, Requests, terminated};

/// An operation that has been set up and can be done any number of times. Doing another kind of
/// operation than the one that was set up is an error.
pub struct Operation<'a> {
    context: Owned<EVP_PKEY_CTX>,
    key: PhantomData<&'a Pkey<'a>>,
}

/// The same for signatures, which OpenSSL keeps in another type of context.
pub struct Signer<'a> {
    context: Owned<EVP_MD_CTX>,
    key: &'a Pkey<'a>,
}

impl Pkey<'_> {
    pub fn key_exchange(&self, query: &CStr, peer: &Pkey) -> Result<Operation<'_>> {
        // SAFETY: a live context, which takes its own reference to the peer.
        self.operation(query, |context| unsafe {
            libcrypto::EVP_PKEY_derive_init(context).min(libcrypto::EVP_PKEY_derive_set_peer_ex(
                context,
                peer.key.get(),
                1,
            ))
        })
    }

    pub fn encapsulation(&self, query: &CStr, params: &[Param]) -> Result<Operation<'_>> {
        // SAFETY: a live context and a terminated array.
        self.operation(query, |context| unsafe {
            libcrypto::EVP_PKEY_encapsulate_init(context, terminated(params).as_ptr().cast())
        })
    }

    pub fn decapsulation(&self, query: &CStr) -> Result<Operation<'_>> {
        // SAFETY: a live context.
        self.operation(query, |context| unsafe {
            libcrypto::EVP_PKEY_decapsulate_init(context, null())
        })
    }

    /// Signs what is given, which for most schemes is a digest.
    pub fn raw_signer(&self, query: &CStr) -> Result<Operation<'_>> {
        // SAFETY: a live context.
        self.operation(query, |context| unsafe { libcrypto::EVP_PKEY_sign_init(context) })
    }

    pub fn raw_verifier(&self, query: &CStr) -> Result<Operation<'_>> {
        // SAFETY: a live context.
        self.operation(query, |context| unsafe { libcrypto::EVP_PKEY_verify_init(context) })
    }

    pub fn signer(
        &self,
        query: &CStr,
        digest: Option<&CStr>,
        params: &[Param],
    ) -> Result<Signer<'_>> {
        self.begin_signature(true, query, digest, params)
    }

    pub fn verifier(
        &self,
        query: &CStr,
        digest: Option<&CStr>,
        params: &[Param],
    ) -> Result<Signer<'_>> {
        self.begin_signature(false, query, digest, params)
    }

    fn operation(
        &self,
        query: &CStr,
        begin: impl FnOnce(*mut EVP_PKEY_CTX) -> c_int,
    ) -> Result<Operation<'_>> {
        // SAFETY: live objects; the new context is ours to free.
        let context = unsafe {
            let context = libcrypto::EVP_PKEY_CTX_new_from_pkey(
                self.library.pointer(),
                self.key.get(),
                query.as_ptr(),
            );
            own(context, libcrypto::EVP_PKEY_CTX_free, "use the key")?
        };
        check(begin(context.get()), "use the key").map(|()| Operation { context, key: PhantomData })
    }

    fn begin_signature(
        &self,
        sign: bool,
        query: &CStr,
        digest: Option<&CStr>,
        params: &[Param],
    ) -> Result<Signer<'_>> {
        let begin = if sign {
            libcrypto::EVP_DigestSignInit_ex
        } else {
            libcrypto::EVP_DigestVerifyInit_ex
        };
        let (digest, library, params) =
            (dispatch::optional(digest), self.library.pointer(), terminated(params));
        // SAFETY: live objects and terminated arguments; the new context is ours to free.
        unsafe {
            let context =
                own(libcrypto::EVP_MD_CTX_new(), libcrypto::EVP_MD_CTX_free, "use the key")?;
            check(
                begin(
                    context.get(),
                    null_mut(),
                    digest,
                    library,
                    query.as_ptr(),
                    self.key.get(),
                    params.as_ptr().cast(),
                ),
                "use the key",
            )?;
            Ok(Signer { context, key: self })
        }
    }
}

/// Each method returns the lengths that it wrote.
impl Operation<'_> {
    pub fn configure(&mut self, params: &[Param]) -> Result<()> {
        // SAFETY: a live context whose operation has been set up.
        unsafe { configure(self.context.get(), params) }
    }

    pub fn describe(&self, requests: &mut Requests) -> Result<()> {
        // SAFETY: a live context and the caller's array.
        let status =
            unsafe { libcrypto::EVP_PKEY_CTX_get_params(self.context.get(), requests.0.cast()) };
        check(status, "read the options")
    }

    pub fn sign(&mut self, input: &[u8], signature: &mut [u8]) -> Result<usize> {
        let (start, mut length) = (signature.as_mut_ptr(), signature.len());
        // SAFETY: each buffer has the length that is passed.
        let status = unsafe {
            libcrypto::EVP_PKEY_sign(
                self.context.get(),
                start,
                &mut length,
                input.as_ptr(),
                input.len(),
            )
        };
        check(status, "sign").map(|()| length)
    }

    pub fn verify(&mut self, input: &[u8], signature: &[u8]) -> bool {
        let (start, length) = (signature.as_ptr(), signature.len());
        // SAFETY: each buffer has the length that is passed.
        unsafe {
            libcrypto::EVP_PKEY_verify(
                self.context.get(),
                start,
                length,
                input.as_ptr(),
                input.len(),
            ) == 1
        }
    }

    pub fn derive(&mut self, secret: &mut [u8]) -> Result<usize> {
        let mut length = secret.len();
        check(
            // SAFETY: the buffer has the length that is passed.
            unsafe {
                libcrypto::EVP_PKEY_derive(self.context.get(), secret.as_mut_ptr(), &mut length)
            },
            "derive a secret",
        )?;
        Ok(length)
    }

    pub fn encapsulate(
        &mut self,
        ciphertext: &mut [u8],
        secret: &mut [u8],
    ) -> Result<(usize, usize)> {
        let mut lengths = (ciphertext.len(), secret.len());
        let (ciphertext, secret) = (ciphertext.as_mut_ptr(), secret.as_mut_ptr());
        check(
            // SAFETY: each buffer has the length that is passed.
            unsafe {
                libcrypto::EVP_PKEY_encapsulate(
                    self.context.get(),
                    ciphertext,
                    &mut lengths.0,
                    secret,
                    &mut lengths.1,
                )
            },
            "encapsulate",
        )?;
        Ok(lengths)
    }

    pub fn decapsulate(&mut self, ciphertext: &[u8], secret: &mut [u8]) -> Result<usize> {
        let mut length = secret.len();
        check(
            // SAFETY: each buffer has the length that is passed.
            unsafe {
                libcrypto::EVP_PKEY_decapsulate(
                    self.context.get(),
                    secret.as_mut_ptr(),
                    &mut length,
                    ciphertext.as_ptr(),
                    ciphertext.len(),
                )
            },
            "decapsulate",
        )?;
        Ok(length)
    }

    /// The name of the provider that does the operation.
    pub fn provider(&self) -> String {
        // SAFETY: a live context whose operation has been set up.
        unsafe { provider_name(self.context.get()) }
    }
}

impl Signer<'_> {
    pub fn configure(&mut self, params: &[Param]) -> Result<()> {
        // SAFETY: a live context whose operation has been set up.
        unsafe { configure(self.inner(), params) }
    }

    pub fn describe(&self, requests: &mut Requests) -> Result<()> {
        // SAFETY: a live context and the caller's array.
        let status = unsafe { libcrypto::EVP_PKEY_CTX_get_params(self.inner(), requests.0.cast()) };
        check(status, "read the options")
    }

    /// Returns the length of the signature.
    pub fn sign(&mut self, message: &[u8], signature: &mut [u8]) -> Result<usize> {
        let mut length = signature.len();
        check(
            // SAFETY: each buffer has the length that is passed.
            unsafe {
                libcrypto::EVP_DigestSign(
                    self.context.get(),
                    signature.as_mut_ptr(),
                    &mut length,
                    message.as_ptr(),
                    message.len(),
                )
            },
            "sign",
        )?;
        self.restart(true).map(|()| length)
    }

    pub fn verify(&mut self, message: &[u8], signature: &[u8]) -> Result<bool> {
        // SAFETY: each buffer has the length that is passed.
        let verdict = unsafe {
            libcrypto::EVP_DigestVerify(
                self.context.get(),
                signature.as_ptr(),
                signature.len(),
                message.as_ptr(),
                message.len(),
            )
        };
        self.restart(false).map(|()| verdict == 1)
    }

    /// The name of the provider that does the operation.
    pub fn provider(&self) -> String {
        // SAFETY: a live context whose operation has been set up.
        unsafe { provider_name(self.inner()) }
    }

    fn inner(&self) -> *mut EVP_PKEY_CTX {
        // SAFETY: a live context.
        unsafe { libcrypto::EVP_MD_CTX_get_pkey_ctx(self.context.get()) }
    }

    /// OpenSSL marks the context as finished after each message.
    fn restart(&mut self, sign: bool) -> Result<()> {
        let begin = if sign {
            libcrypto::EVP_DigestSignInit_ex
        } else {
            libcrypto::EVP_DigestVerifyInit_ex
        };
        let library = self.key.library.pointer();
        check(
            // SAFETY: a live context; null arguments keep what it had.
            unsafe {
                begin(self.context.get(), null_mut(), null(), library, null(), null_mut(), null())
            },
            "use the key again",
        )
    }
}

/// # Safety
/// `context` is live, and its operation has been set up.
unsafe fn provider_name(context: *mut EVP_PKEY_CTX) -> String {
    // SAFETY: the caller's promise; a provider always has a name.
    unsafe {
        let provider = libcrypto::EVP_PKEY_CTX_get0_provider(context);
        match provider.is_null() {
            true => String::new(),
            false => CStr::from_ptr(libcrypto::OSSL_PROVIDER_get0_name(provider))
                .to_string_lossy()
                .into_owned(),
        }
    }
}

/// # Safety
/// As for [`provider_name`].
unsafe fn configure(context: *mut EVP_PKEY_CTX, params: &[Param]) -> Result<()> {
    if params.is_empty() {
        return Ok(());
    }
    // SAFETY: the caller's promise, and a terminated array.
    let status =
        unsafe { libcrypto::EVP_PKEY_CTX_set_params(context, terminated(params).as_ptr().cast()) };
    check(status, "use these options")
}
