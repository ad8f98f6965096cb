//! X25519 (RFC 7748): keys from a pool, and secrets from the back end.

use std::cell::Cell;
use std::ffi::CStr;

use ossl_glue::evp::Library;
use ossl_glue::{Error, KeyBytes, KeyExchange, RawKey, Reason, Result, Sizes, expect_length};

use crate::counts::Use;
use crate::operation::{Algorithm, Operation};
use crate::{cpu, submit};

const BYTES: usize = 32;

thread_local! {
    static LAST_KEY_UNUSED: Cell<bool> = const { Cell::new(false) };
}

pub struct X25519(pub KeyBytes);

impl RawKey for X25519 {
    const NAMES: &'static CStr = c"X25519:1.3.101.110";
    const SIZES: Sizes = Sizes { bits: 253, security_bits: 128, max_output_bytes: BYTES };

    /// A server's handshake must not wait for its key: that would be a third pause. It uses the key
    /// at once, so a thread that asks for two in a row is no such server.
    fn generate(_: &Library, seed: Option<&[u8]>) -> Result<Self> {
        if seed.is_some() {
            return Err(Error::new(Reason::NotSupported, "X25519 keys have no seed"));
        }
        Self::fresh(LAST_KEY_UNUSED.replace(true))
    }

    fn from_public(_: &Library, public: &[u8]) -> Result<Self> {
        expect_length::<BYTES>(Reason::InvalidKey, "an X25519 public key", public)?;
        Ok(Self(KeyBytes::public_only(public)))
    }

    fn from_private(_: &Library, private: &[u8], _: Option<&[u8]>) -> Result<Self> {
        expect_length::<BYTES>(Reason::InvalidKey, "an X25519 private key", private)?;
        Ok(Self::pair(private, &cpu::x25519_public(private)?))
    }

    fn bytes(&self) -> &KeyBytes {
        &self.0
    }
}

impl KeyExchange for X25519 {
    const SECRET_BYTES: usize = BYTES;

    fn derive(&self, _: &Library, peer: &Self, secret: &mut [u8]) -> Result<()> {
        LAST_KEY_UNUSED.set(false);
        let (parts, counted) =
            ([self.0.private()?, &peer.0.public], [(Algorithm::X25519, Use::Derive)]);
        secret.copy_from_slice(&submit::compute(Operation::X25519Derive, &parts, &counted)?);
        refuse_zero(secret)
    }
}

impl X25519 {
    pub fn fresh(may_wait: bool) -> Result<Self> {
        let made = submit::new_key(Operation::X25519Keygen, Algorithm::X25519, may_wait)?;
        Ok(Self::pair(&made[..BYTES], &made[BYTES..]))
    }

    fn pair(private: &[u8], public: &[u8]) -> Self {
        Self(KeyBytes::pair(public, private))
    }
}

/// RFC 8446, section 7.4.2.
pub fn refuse_zero(secret: &[u8]) -> Result<()> {
    match secret.iter().fold(0, |bits, byte| bits | byte) {
        0 => Err(Error::new(Reason::InvalidKey, "the peer's X25519 key has small order")),
        _ => Ok(()),
    }
}
