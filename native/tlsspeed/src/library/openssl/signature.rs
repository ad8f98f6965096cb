//! Signing and verifying: RSA and ECDSA on a digest, the other schemes on the message.

use std::ffi::{CStr, c_int};
use std::ptr;
use std::sync::Arc;

use ring::digest::{self, Digest};

use super::OpenSsl;
use super::ffi::{self, NULL, Object, Owned, check};
use super::key::{Context, Key, Maker, check_beginning};
use crate::catalogue::Scheme;
use crate::library::{Call, MESSAGE, Module, SigningKey, wrong_key, zeroed};
use crate::problem::Result;

const RSA_PKCS1_PADDING: c_int = 1;
const RSA_PSS_PADDING: c_int = 6;
const SALT_AS_LONG_AS_DIGEST: c_int = -1;

pub struct Signing {
    scheme: Scheme,
    key: Key,
}

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Sign,
    Verify,
}

impl Signing {
    pub fn private(library: OpenSsl, scheme: Scheme, pem: Option<&[u8]>) -> Result<Self> {
        let (bits, curve) = match scheme {
            Scheme::Rsa { bits, .. } => (Some(bits), None),
            Scheme::P256 => (Some(256), Some(c"P-256")),
            Scheme::P384 => (Some(384), Some(c"P-384")),
            _ => (None, None),
        };
        let key = match pem {
            Some(pem) => Key::from_pem(library, pem)?,
            None => Maker::new(library, key_type(scheme), curve)?.generate()?,
        };
        key.is(key_type(scheme), bits).then_some(Self { scheme, key }).ok_or_else(wrong_key)
    }

    /// Only for schemes whose public keys have a raw form.
    pub fn public_only(library: OpenSsl, scheme: Scheme, public: &[u8]) -> Result<Self> {
        Ok(Self { scheme, key: Key::from_raw_public(library, key_type(scheme), public)? })
    }

    /// The digest that the scheme signs, and OpenSSL's name for its algorithm.
    fn digest(&self) -> Option<(Digest, Object)> {
        let (ours, theirs) = match self.scheme {
            Scheme::Rsa { .. } | Scheme::P256 => (&digest::SHA256, ffi::EVP_sha256()),
            Scheme::P384 => (&digest::SHA384, ffi::EVP_sha384()),
            _ => return None,
        };
        Some((digest::digest(ours, MESSAGE), theirs))
    }

    fn for_digests(&self, side: Side, algorithm: Object) -> Result<(Context, Module)> {
        // SAFETY: each call takes the new context, and `algorithm` is static.
        unsafe {
            let context = self.key.context(|context| match side {
                Side::Sign => ffi::EVP_PKEY_sign_init(context),
                Side::Verify => ffi::EVP_PKEY_verify_init(context),
            })?;
            let raw = context.get();
            if let Scheme::Rsa { pss, .. } = self.scheme {
                let padding = if pss { RSA_PSS_PADDING } else { RSA_PKCS1_PADDING };
                check(ffi::EVP_PKEY_CTX_set_rsa_padding(raw, padding), "set the padding")?;
            }
            check(ffi::EVP_PKEY_CTX_set_signature_md(raw, algorithm), "set the digest")?;
            if let Scheme::Rsa { pss: true, .. } = self.scheme {
                let status = ffi::EVP_PKEY_CTX_set_rsa_pss_saltlen(raw, SALT_AS_LONG_AS_DIGEST);
                check(status, "set the salt's length")?;
            }
            Ok((context, self.key.module(raw)))
        }
    }

    fn for_messages(&self, side: Side) -> Result<(Owned, Module)> {
        // SAFETY: the context is new and the key is live; a context that has begun has an inner one.
        unsafe {
            let context = Owned::new(ffi::EVP_MD_CTX_new(), ffi::EVP_MD_CTX_free, "allocate")?;
            check_beginning(begin(side, &context, self.key.library, self.key.get()))?;
            let module = self.key.module(ffi::EVP_MD_CTX_get_pkey_ctx(context.get()));
            Ok((context, module))
        }
    }
}

impl SigningKey for Signing {
    fn public(&self) -> Result<Vec<u8>> {
        if self.digest().is_some() { self.key.encoded_public() } else { self.key.raw_public() }
    }

    fn signer(self: Arc<Self>) -> Result<Call> {
        let (room, library) = (self.key.largest_output_bytes(), self.key.library);
        if let Some((digest, algorithm)) = self.digest() {
            let (context, module) = self.for_digests(Side::Sign, algorithm)?;
            let sign = move |out, length: &mut usize| {
                let (digest, size) = (digest.as_ref().as_ptr(), digest.as_ref().len());
                // SAFETY: the context is ready to sign, and `length` is the room at `out`.
                unsafe { ffi::EVP_PKEY_sign(context.get(), out, length, digest, size) }
            };
            return Ok(signing_into(room, sign).by(module));
        }
        let (context, module) = self.for_messages(Side::Sign)?;
        // SAFETY: the context has a key, and `length` is the room at `out`.
        let sign = move |out, length: &mut usize| unsafe {
            match begin(Side::Sign, &context, library, NULL) {
                1 => {
                    ffi::EVP_DigestSign(context.get(), out, length, MESSAGE.as_ptr(), MESSAGE.len())
                }
                status => status,
            }
        };
        Ok(signing_into(room, sign).by(module))
    }

    fn verifier(&self) -> Result<Call> {
        if let Some((digest, algorithm)) = self.digest() {
            let (context, module) = self.for_digests(Side::Verify, algorithm)?;
            let verify = Call::new(move |signature, _| {
                let (digest, size) = (digest.as_ref().as_ptr(), digest.as_ref().len());
                // SAFETY: the context is ready to verify, and each pointer has its length.
                let status = unsafe {
                    ffi::EVP_PKEY_verify(
                        context.get(),
                        signature.as_ptr(),
                        signature.len(),
                        digest,
                        size,
                    )
                };
                check(status, "verify")
            });
            return Ok(verify.by(module));
        }
        let (library, (context, module)) = (self.key.library, self.for_messages(Side::Verify)?);
        let verify = Call::new(move |signature, _| {
            let (signature, length) = (signature.as_ptr(), signature.len());
            let (message, size) = (MESSAGE.as_ptr(), MESSAGE.len());
            // SAFETY: the context has a key, and each pointer has its length.
            unsafe {
                check(begin(Side::Verify, &context, library, NULL), "verify")?;
                check(
                    ffi::EVP_DigestVerify(context.get(), signature, length, message, size),
                    "verify",
                )
            }
        });
        Ok(verify.by(module))
    }
}

fn signing_into(room: usize, sign: impl Fn(*mut u8, &mut usize) -> c_int + 'static) -> Call {
    Call::new(move |_, output| {
        let mut length = room;
        let status = sign(zeroed(output, room).as_mut_ptr(), &mut length);
        output.truncate(length);
        check(status, "sign")
    })
}

/// # Safety
/// `context` is an `EVP_MD_CTX`. `key` is a live key, or null to begin again with the same one.
unsafe fn begin(side: Side, context: &Owned, library: OpenSsl, key: Object) -> c_int {
    let init = match side {
        Side::Sign => ffi::EVP_DigestSignInit_ex,
        Side::Verify => ffi::EVP_DigestVerifyInit_ex,
    };
    // SAFETY: by the contract; the other arguments may be null.
    unsafe { init(context.get(), NULL, ptr::null(), NULL, library.properties(), key, NULL) }
}

fn key_type(scheme: Scheme) -> &'static CStr {
    match scheme {
        Scheme::Rsa { .. } => c"RSA",
        Scheme::P256 | Scheme::P384 => c"EC",
        Scheme::Ed25519 => c"ED25519",
        Scheme::MlDsa65 => c"ML-DSA-65",
        Scheme::Falcon512 => c"falcon512",
        Scheme::SlhDsaSmall => c"SLH-DSA-SHA2-128s",
        Scheme::SlhDsaFast => c"SLH-DSA-SHA2-128f",
    }
}
