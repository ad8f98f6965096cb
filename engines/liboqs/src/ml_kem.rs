//! ML-KEM-768 (FIPS 203).

use std::ffi::CStr;

use ossl_glue::evp::Library;
use ossl_glue::{
    Error, Kem, KeyBytes, Param, Params, RawKey, Reason, Result, Sizes, expect_length,
};
use zeroize::Zeroizing;

use crate::count::Counted;
use crate::oqs::{self, ML_KEM};

const Q: u16 = 3329;
const SEED_BYTES: usize = 64;
/// A vector of 768 coefficients of 12 bits: `t` in the public key and `s` in the private one.
const VECTOR_BYTES: usize = 1152;

pub struct MlKem(KeyBytes);

impl RawKey for MlKem {
    const NAMES: &'static CStr = c"ML-KEM-768:MLKEM768:id-alg-ml-kem-768:2.16.840.1.101.3.4.4.2";
    const SIZES: Sizes =
        Sizes { bits: 768, security_bits: 192, max_output_bytes: Self::CIPHERTEXT_BYTES };

    fn generate(_: &Library, seed: Option<&[u8]>) -> Result<Self> {
        ML_KEM.generate_from_seed(SEED_BYTES, seed).map(Self)
    }

    fn from_public(_: &Library, public: &[u8]) -> Result<Self> {
        check_public(public).map(|()| Self(KeyBytes::public_only(public)))
    }

    fn from_private(_: &Library, private: &[u8], _: Option<&[u8]>) -> Result<Self> {
        let public = check_private(private)?.to_vec();
        Ok(Self(KeyBytes { public, private: Some(private.to_vec().into()), seed: None }))
    }

    fn bytes(&self) -> &KeyBytes {
        &self.0
    }
}

impl Kem for MlKem {
    const CIPHERTEXT_BYTES: usize = oqs::ML_KEM_CIPHERTEXT_BYTES;
    const SECRET_BYTES: usize = oqs::ML_KEM_SECRET_BYTES;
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
        let outcome = oqs::encapsulate(
            &self.0.public,
            coins.as_ref().map(|coins| &coins[..]),
            ciphertext,
            secret,
        );
        *coins = None;
        outcome.map(|()| Counted::MlKem.count())
    }

    fn decapsulate(&self, _: &Library, ciphertext: &[u8], secret: &mut [u8]) -> Result<()> {
        oqs::decapsulate(self.0.private()?, ciphertext, secret)
    }
}

/// The type and modulus checks of FIPS 203, section 7.2. liboqs repeats them when it encapsulates,
/// but only a failure here makes libssl send the `illegal_parameter` alert that a bad share calls for.
pub fn check_public(public: &[u8]) -> Result<()> {
    check_reduced("public", &ML_KEM.public(public)?[..VECTOR_BYTES])
}

/// The checks of section 7.3 and the pair-wise check of section 7.1. Returns the public key.
pub fn check_private(private: &[u8]) -> Result<&[u8]> {
    let (vector, rest) = ML_KEM.private(private)?.split_at(VECTOR_BYTES);
    let public = &rest[..ML_KEM.public_bytes];
    check_reduced("private", vector)?;
    check_public(public)?;
    let mut ciphertext = [0; MlKem::CIPHERTEXT_BYTES];
    let (mut sent, mut received) = (Zeroizing::new([0; 32]), Zeroizing::new([0; 32]));
    oqs::encapsulate(public, None, &mut ciphertext, &mut *sent)?;
    if oqs::decapsulate(private, &ciphertext, &mut *received).is_err() || sent != received {
        let message = "the ML-KEM-768 private key does not match the public key or the hash in it";
        return Err(Error::new(Reason::InvalidKey, message));
    }
    Ok(public)
}

/// Has no branch on any one coefficient, since they may be secret.
fn check_reduced(which: &str, vector: &[u8]) -> Result<()> {
    let borrows = vector.chunks_exact(3).fold(0, |borrows, pair| {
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
