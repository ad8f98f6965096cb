//! Operations with a [`Pkey`].

use std::ffi::{CStr, c_int};
use std::marker::PhantomData;
use std::ptr::{null, null_mut};

use super::{Pkey, check, own};
use crate::error::Result;
use crate::ffi::{self, Object, Owned};
use crate::params::{Param, Requests, terminated};

/// An operation that has been set up and can be done any number of times. Doing another kind of
/// operation than the one that was set up is an error.
pub struct Operation<'a> {
    context: Owned,
    key: PhantomData<&'a Pkey<'a>>,
}

/// The same for signatures, which OpenSSL keeps in another type of context.
pub struct Signer<'a> {
    context: Owned,
    key: &'a Pkey<'a>,
}

impl Pkey<'_> {
    pub fn key_exchange(&self, query: &CStr, peer: &Pkey) -> Result<Operation<'_>> {
        // SAFETY: a live context, which takes its own reference to the peer.
        self.operation(query, |context| unsafe {
            ffi::EVP_PKEY_derive_init(context)
                .min(ffi::EVP_PKEY_derive_set_peer_ex(context, peer.key.0, 1))
        })
    }

    pub fn encapsulation(&self, query: &CStr, params: &[Param]) -> Result<Operation<'_>> {
        // SAFETY: a live context and a terminated array.
        self.operation(query, |context| unsafe {
            ffi::EVP_PKEY_encapsulate_init(context, terminated(params).as_ptr())
        })
    }

    pub fn decapsulation(&self, query: &CStr) -> Result<Operation<'_>> {
        // SAFETY: a live context.
        self.operation(query, |context| unsafe { ffi::EVP_PKEY_decapsulate_init(context, null()) })
    }

    /// Signs what is given, which for most schemes is a digest.
    pub fn raw_signer(&self, query: &CStr) -> Result<Operation<'_>> {
        // SAFETY: a live context.
        self.operation(query, |context| unsafe { ffi::EVP_PKEY_sign_init(context) })
    }

    pub fn raw_verifier(&self, query: &CStr) -> Result<Operation<'_>> {
        // SAFETY: a live context.
        self.operation(query, |context| unsafe { ffi::EVP_PKEY_verify_init(context) })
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
        begin: impl FnOnce(Object) -> c_int,
    ) -> Result<Operation<'_>> {
        // SAFETY: live objects; the new context is ours to free.
        let context = unsafe {
            let context =
                ffi::EVP_PKEY_CTX_new_from_pkey(self.library.pointer(), self.key.0, query.as_ptr());
            own(context, ffi::EVP_PKEY_CTX_free, "use the key")?
        };
        check(begin(context.0), "use the key").map(|()| Operation { context, key: PhantomData })
    }

    fn begin_signature(
        &self,
        sign: bool,
        query: &CStr,
        digest: Option<&CStr>,
        params: &[Param],
    ) -> Result<Signer<'_>> {
        let begin = if sign { ffi::EVP_DigestSignInit_ex } else { ffi::EVP_DigestVerifyInit_ex };
        let (digest, library, params) =
            (ffi::optional(digest), self.library.pointer(), terminated(params));
        // SAFETY: live objects and terminated arguments; the new context is ours to free.
        unsafe {
            let context = own(ffi::EVP_MD_CTX_new(), ffi::EVP_MD_CTX_free, "use the key")?;
            check(
                begin(
                    context.0,
                    null_mut(),
                    digest,
                    library,
                    query.as_ptr(),
                    self.key.0,
                    params.as_ptr(),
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
        unsafe { configure(self.context.0, params) }
    }

    pub fn describe(&self, requests: &mut Requests) -> Result<()> {
        // SAFETY: a live context and the caller's array.
        let status = unsafe { ffi::EVP_PKEY_CTX_get_params(self.context.0, requests.0) };
        check(status, "read the options")
    }

    pub fn sign(&mut self, input: &[u8], signature: &mut [u8]) -> Result<usize> {
        let (start, mut length) = (signature.as_mut_ptr(), signature.len());
        // SAFETY: each buffer has the length that is passed.
        let status = unsafe {
            ffi::EVP_PKEY_sign(self.context.0, start, &mut length, input.as_ptr(), input.len())
        };
        check(status, "sign").map(|()| length)
    }

    pub fn verify(&mut self, input: &[u8], signature: &[u8]) -> bool {
        let (start, length) = (signature.as_ptr(), signature.len());
        // SAFETY: each buffer has the length that is passed.
        unsafe {
            ffi::EVP_PKEY_verify(self.context.0, start, length, input.as_ptr(), input.len()) == 1
        }
    }

    pub fn derive(&mut self, secret: &mut [u8]) -> Result<usize> {
        let mut length = secret.len();
        check(
            // SAFETY: the buffer has the length that is passed.
            unsafe { ffi::EVP_PKEY_derive(self.context.0, secret.as_mut_ptr(), &mut length) },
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
                ffi::EVP_PKEY_encapsulate(
                    self.context.0,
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
                ffi::EVP_PKEY_decapsulate(
                    self.context.0,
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
        unsafe { provider_name(self.context.0) }
    }
}

impl Signer<'_> {
    pub fn configure(&mut self, params: &[Param]) -> Result<()> {
        // SAFETY: a live context whose operation has been set up.
        unsafe { configure(self.inner(), params) }
    }

    pub fn describe(&self, requests: &mut Requests) -> Result<()> {
        // SAFETY: a live context and the caller's array.
        let status = unsafe { ffi::EVP_PKEY_CTX_get_params(self.inner(), requests.0) };
        check(status, "read the options")
    }

    /// Returns the length of the signature.
    pub fn sign(&mut self, message: &[u8], signature: &mut [u8]) -> Result<usize> {
        let mut length = signature.len();
        check(
            // SAFETY: each buffer has the length that is passed.
            unsafe {
                ffi::EVP_DigestSign(
                    self.context.0,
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
            ffi::EVP_DigestVerify(
                self.context.0,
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

    fn inner(&self) -> Object {
        // SAFETY: a live context.
        unsafe { ffi::EVP_MD_CTX_get_pkey_ctx(self.context.0) }
    }

    /// OpenSSL marks the context as finished after each message.
    fn restart(&mut self, sign: bool) -> Result<()> {
        let begin = if sign { ffi::EVP_DigestSignInit_ex } else { ffi::EVP_DigestVerifyInit_ex };
        let library = self.key.library.pointer();
        check(
            // SAFETY: a live context; null arguments keep what it had.
            unsafe {
                begin(self.context.0, null_mut(), null(), library, null(), null_mut(), null())
            },
            "use the key again",
        )
    }
}

/// # Safety
/// `context` is a live `EVP_PKEY_CTX` whose operation has been set up.
unsafe fn provider_name(context: Object) -> String {
    // SAFETY: the caller's promise; a provider always has a name.
    unsafe {
        let provider = ffi::EVP_PKEY_CTX_get0_provider(context);
        match provider.is_null() {
            true => String::new(),
            false => CStr::from_ptr(ffi::OSSL_PROVIDER_get0_name(provider))
                .to_string_lossy()
                .into_owned(),
        }
    }
}

/// # Safety
/// As for [`provider_name`].
unsafe fn configure(context: Object, params: &[Param]) -> Result<()> {
    if params.is_empty() {
        return Ok(());
    }
    // SAFETY: the caller's promise, and a terminated array.
    let status = unsafe { ffi::EVP_PKEY_CTX_set_params(context, terminated(params).as_ptr()) };
    check(status, "use these options")
}
