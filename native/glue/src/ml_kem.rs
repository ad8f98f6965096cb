//! ML-KEM-768 (FIPS 203) and X25519MLKEM768 as keys, for any provider that has the arithmetic.
//!
//! The hybrid's keys, ciphertexts and secrets are the ML-KEM part and then the X25519 part. A peer's
//! key stays as bytes: OpenSSL's import would expand its matrix.

use std::ffi::CStr;
use std::marker::PhantomData;

use zeroize::Zeroizing;

use crate::error::{Error, Reason, Result, expect_length};
use crate::evp::Library;
use crate::kem::Kem;
use crate::key::{KeyBytes, RawKey, Sizes};
use crate::params::{Param, Params};

pub const PUBLIC_BYTES: usize = 1184;
pub const PRIVATE_BYTES: usize = 2400;
pub const CIPHERTEXT_BYTES: usize = 1088;
pub const SECRET_BYTES: usize = 32;
pub const SEED_BYTES: usize = 64;
const X25519_BYTES: usize = 32;
/// A vector of 768 coefficients of 12 bits, with which both keys begin.
const VECTOR_BYTES: usize = 1152;
const Q: u16 = 3329;

/// The arithmetic. Every length has been checked, and so have the keys' coefficients.
pub trait Arithmetic: Send + Sync + 'static {
    /// From this seed or a random one, which the key keeps.
    fn generate(seed: Option<&[u8]>) -> Result<KeyBytes>;
    /// The hash check of section 7.3, and the pair-wise check of section 7.1.
    fn check_private(private: &[u8]) -> Result<()>;
    fn encapsulate(
        public: &[u8],
        coins: Option<&[u8]>,
        ciphertext: &mut [u8],
        secret: &mut [u8],
    ) -> Result<()>;
    fn decapsulate(private: &[u8], ciphertext: &[u8], secret: &mut [u8]) -> Result<()>;

    /// The key pair of this scalar, or of a random one.
    fn x25519_key(library: &Library, private: Option<&[u8]>) -> Result<KeyBytes>;
    /// A client's half of the hybrid. It fails for a share of small order.
    fn x25519(
        library: &Library,
        private: &[u8],
        public: &[u8],
        share: &[u8],
        secret: &mut [u8],
    ) -> Result<()>;
    /// A server's side, both halves at once. It fails for a share of small order.
    fn encapsulate_hybrid(
        library: &Library,
        public: &[u8],
        ciphertext: &mut [u8],
        secret: &mut [u8],
    ) -> Result<()>;
}

pub struct MlKem<A>(KeyBytes, PhantomData<A>);
pub struct Hybrid<A>(KeyBytes, PhantomData<A>);

impl<A: Arithmetic> RawKey for MlKem<A> {
    const NAMES: &'static CStr = c"ML-KEM-768:MLKEM768:id-alg-ml-kem-768:2.16.840.1.101.3.4.4.2";
    const SIZES: Sizes =
        Sizes { bits: 768, security_bits: 192, max_output_bytes: CIPHERTEXT_BYTES };

    fn generate(_: &Library, seed: Option<&[u8]>) -> Result<Self> {
        if let Some(seed) = seed {
            expect_length::<SEED_BYTES>(Reason::InvalidKey, "an ML-KEM-768 seed", seed)?;
        }
        Ok(Self(A::generate(seed)?, PhantomData))
    }

    fn from_public(_: &Library, public: &[u8]) -> Result<Self> {
        expect_length::<PUBLIC_BYTES>(Reason::InvalidKey, "an ML-KEM-768 public key", public)?;
        check_reduced("public", public).map(|()| Self(KeyBytes::public_only(public), PhantomData))
    }

    fn from_private(_: &Library, private: &[u8], _: Option<&[u8]>) -> Result<Self> {
        expect_length::<PRIVATE_BYTES>(Reason::InvalidKey, "an ML-KEM-768 private key", private)?;
        check_reduced("private", private)?;
        check_reduced("public", public_key(private))?;
        A::check_private(private)?;
        Ok(Self(KeyBytes::pair(public_key(private), private), PhantomData))
    }

    fn bytes(&self) -> &KeyBytes {
        &self.0
    }
}

impl<A: Arithmetic> Kem for MlKem<A> {
    const CIPHERTEXT_BYTES: usize = CIPHERTEXT_BYTES;
    const SECRET_BYTES: usize = SECRET_BYTES;
    const OPTION_FIELDS: &'static [Param<'static>] = &[Param::octets(c"ikme", &[]), Param::END];
    /// The randomness of the next encapsulation only, for known-answer tests.
    type Options = Option<Zeroizing<[u8; 32]>>;

    fn configure(coins: &mut Self::Options, params: Params) -> Result<()> {
        if let Some(given) = params.octets(c"ikme")? {
            *coins = Some(Zeroizing::new(*expect_length(Reason::InvalidData, "ikme", given)?));
        }
        Ok(())
    }

    fn encapsulate(
        &self,
        _: &Library,
        coins: &mut Self::Options,
        ciphertext: &mut [u8],
        secret: &mut [u8],
    ) -> Result<()> {
        let given = coins.as_ref().map(|coins| &coins[..]);
        let outcome = A::encapsulate(&self.0.public, given, ciphertext, secret);
        *coins = None;
        outcome
    }

    fn decapsulate(&self, _: &Library, ciphertext: &[u8], secret: &mut [u8]) -> Result<()> {
        A::decapsulate(self.0.private()?, ciphertext, secret)
    }
}

impl<A: Arithmetic> RawKey for Hybrid<A> {
    const NAMES: &'static CStr = c"X25519MLKEM768";
    const SIZES: Sizes = Sizes { max_output_bytes: Self::CIPHERTEXT_BYTES, ..MlKem::<A>::SIZES };

    fn generate(library: &Library, seed: Option<&[u8]>) -> Result<Self> {
        if seed.is_some() {
            return Err(Error::new(Reason::NotSupported, "X25519MLKEM768 keys have no seed"));
        }
        Self::join(&A::generate(None)?, &A::x25519_key(library, None)?)
    }

    fn from_public(_: &Library, public: &[u8]) -> Result<Self> {
        const BYTES: usize = PUBLIC_BYTES + X25519_BYTES;
        expect_length::<BYTES>(Reason::InvalidKey, "an X25519MLKEM768 public key", public)?;
        check_reduced("public", public).map(|()| Self(KeyBytes::public_only(public), PhantomData))
    }

    fn from_private(library: &Library, private: &[u8], _: Option<&[u8]>) -> Result<Self> {
        const BYTES: usize = PRIVATE_BYTES + X25519_BYTES;
        expect_length::<BYTES>(Reason::InvalidKey, "an X25519MLKEM768 private key", private)?;
        let (lattice, curve) = private.split_at(PRIVATE_BYTES);
        let lattice = MlKem::<A>::from_private(library, lattice, None)?;
        Self::join(&lattice.0, &A::x25519_key(library, Some(curve))?)
    }

    fn bytes(&self) -> &KeyBytes {
        &self.0
    }
}

impl<A: Arithmetic> Kem for Hybrid<A> {
    const CIPHERTEXT_BYTES: usize = CIPHERTEXT_BYTES + X25519_BYTES;
    const SECRET_BYTES: usize = SECRET_BYTES + X25519_BYTES;
    const OPTION_FIELDS: &'static [Param<'static>] = &[Param::END];
    type Options = ();

    fn configure((): &mut (), _: Params) -> Result<()> {
        Ok(())
    }

    fn encapsulate(
        &self,
        library: &Library,
        (): &mut (),
        ciphertext: &mut [u8],
        secret: &mut [u8],
    ) -> Result<()> {
        A::encapsulate_hybrid(library, &self.0.public, ciphertext, secret)
    }

    fn decapsulate(&self, library: &Library, ciphertext: &[u8], secret: &mut [u8]) -> Result<()> {
        let (private, scalar) = self.0.private()?.split_at(PRIVATE_BYTES);
        let (ciphertext, share) = ciphertext.split_at(CIPHERTEXT_BYTES);
        let (lattice_secret, curve_secret) = secret.split_at_mut(SECRET_BYTES);
        A::x25519(library, scalar, &self.0.public[PUBLIC_BYTES..], share, curve_secret)?;
        A::decapsulate(private, ciphertext, lattice_secret)
    }
}

impl<A> Hybrid<A> {
    fn join(lattice: &KeyBytes, curve: &KeyBytes) -> Result<Self> {
        let public = [&lattice.public[..], &curve.public].concat();
        let private = Some([lattice.private()?, curve.private()?].concat().into());
        Ok(Self(KeyBytes { public, private, seed: None }, PhantomData))
    }
}

/// A private key holds its public key.
pub fn public_key(private: &[u8]) -> &[u8] {
    &private[VECTOR_BYTES..][..PUBLIC_BYTES]
}

/// The modulus check of section 7.2. Only a failure this early makes libssl send the
/// `illegal_parameter` alert that a bad share calls for. No branch depends on one coefficient,
/// since they may be secret.
fn check_reduced(which: &str, key: &[u8]) -> Result<()> {
    let borrows = key[..VECTOR_BYTES].chunks_exact(3).fold(0, |borrows, pair| {
        let low = u16::from_le_bytes([pair[0], pair[1]]) & 0xfff;
        let high = u16::from_le_bytes([pair[1], pair[2]]) >> 4;
        borrows | (Q - 1).wrapping_sub(low) | (Q - 1).wrapping_sub(high)
    });
    if borrows >> 15 != 0 {
        let message = format!("the ML-KEM-768 {which} key has a coefficient of {Q} or more");
        return Err(Error::new(Reason::InvalidKey, message));
    }
    Ok(())
}
