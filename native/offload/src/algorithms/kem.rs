//! ML-KEM-768 (FIPS 203), and X25519MLKEM768, whose byte strings have the ML-KEM part first.
//!
//! A peer's key stays as bytes: OpenSSL's import would expand its matrix on the CPU.

use std::ffi::CStr;

use ossl_glue::evp::Library;
use ossl_glue::{
    Error, Kem, KeyBytes, Param, Params, RawKey, Reason, Result, Secret, Sizes, expect_length,
};
use zeroize::Zeroizing;

use super::x25519::{self, X25519, refuse_zero};
use crate::counts::Use;
use crate::cpu::{self, CIPHERTEXT_BYTES, DECAPSULATION_KEY_BYTES, ENCAPSULATION_KEY_BYTES};
use crate::operation::{Algorithm, Operation};
use crate::submit;

const Q: u16 = 3329;
const SEED_BYTES: usize = 64;

pub struct MlKem(KeyBytes);
pub struct Hybrid(KeyBytes);

impl RawKey for MlKem {
    const NAMES: &'static CStr = c"ML-KEM-768:MLKEM768:id-alg-ml-kem-768:2.16.840.1.101.3.4.4.2";
    const SIZES: Sizes =
        Sizes { bits: 768, security_bits: 192, max_output_bytes: CIPHERTEXT_BYTES };

    fn generate(_: &Library, seed: Option<&[u8]>) -> Result<Self> {
        if let Some(seed) = seed {
            expect_length::<SEED_BYTES>(Reason::InvalidKey, "an ML-KEM-768 seed", seed)?;
            return Ok(Self::pair(&cpu::ml_kem_keygen(seed)?, Some(seed)));
        }
        let made = submit::new_key(Operation::MlKemKeygen, Algorithm::MlKem, true)?;
        Ok(Self::pair(&made[SEED_BYTES..], Some(&made[..SEED_BYTES])))
    }

    fn from_public(_: &Library, public: &[u8]) -> Result<Self> {
        expect_length::<ENCAPSULATION_KEY_BYTES>(
            Reason::InvalidKey,
            "an ML-KEM-768 public key",
            public,
        )?;
        check_modulus(public).map(|()| Self(KeyBytes::public_only(public)))
    }

    fn from_private(_: &Library, private: &[u8], _: Option<&[u8]>) -> Result<Self> {
        expect_length::<DECAPSULATION_KEY_BYTES>(
            Reason::InvalidKey,
            "an ML-KEM-768 private key",
            private,
        )?;
        cpu::ml_kem_import(private).map(|_| Self::pair(private, None))
    }

    fn bytes(&self) -> &KeyBytes {
        &self.0
    }
}

impl Kem for MlKem {
    const CIPHERTEXT_BYTES: usize = CIPHERTEXT_BYTES;
    const SECRET_BYTES: usize = 32;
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
        let coins = coins.take();
        let parts = [&self.0.public[..], coins.as_ref().map_or(&[][..], |coins| &coins[..])];
        let counted = [(Algorithm::MlKem, Use::Encapsulate)];
        let output = submit::compute(Operation::MlKemEncapsulate, &parts, &counted)?;
        share_out(&output, ciphertext, secret);
        Ok(())
    }

    fn decapsulate(&self, _: &Library, ciphertext: &[u8], secret: &mut [u8]) -> Result<()> {
        decapsulate(self.0.private()?, ciphertext, secret)
    }
}

impl MlKem {
    fn pair(private: &[u8], seed: Option<&[u8]>) -> Self {
        Self(KeyBytes {
            public: cpu::encapsulation_key(private).to_vec(),
            private: Some(private.to_vec().into()),
            seed: seed.map(|seed| seed.to_vec().into()),
        })
    }
}

impl RawKey for Hybrid {
    const NAMES: &'static CStr = c"X25519MLKEM768";
    const SIZES: Sizes = Sizes { max_output_bytes: Self::CIPHERTEXT_BYTES, ..MlKem::SIZES };

    fn generate(library: &Library, seed: Option<&[u8]>) -> Result<Self> {
        if seed.is_some() {
            return Err(Error::new(Reason::NotSupported, "X25519MLKEM768 keys have no seed"));
        }
        Self::join(&MlKem::generate(library, None)?, &X25519::fresh(false)?)
    }

    fn from_public(_: &Library, public: &[u8]) -> Result<Self> {
        const BYTES: usize = ENCAPSULATION_KEY_BYTES + x25519::BYTES;
        expect_length::<BYTES>(Reason::InvalidKey, "an X25519MLKEM768 public key", public)?;
        check_modulus(public).map(|()| Self(KeyBytes::public_only(public)))
    }

    fn from_private(library: &Library, private: &[u8], _: Option<&[u8]>) -> Result<Self> {
        const BYTES: usize = DECAPSULATION_KEY_BYTES + x25519::BYTES;
        expect_length::<BYTES>(Reason::InvalidKey, "an X25519MLKEM768 private key", private)?;
        let (lattice, curve) = private.split_at(DECAPSULATION_KEY_BYTES);
        Self::join(
            &MlKem::from_private(library, lattice, None)?,
            &X25519::from_private(library, curve, None)?,
        )
    }

    fn bytes(&self) -> &KeyBytes {
        &self.0
    }
}

impl Kem for Hybrid {
    const CIPHERTEXT_BYTES: usize = CIPHERTEXT_BYTES + x25519::BYTES;
    const SECRET_BYTES: usize = MlKem::SECRET_BYTES + x25519::BYTES;
    const OPTION_FIELDS: &'static [Param<'static>] = &[Param::END];
    type Options = ();

    fn configure((): &mut (), _: Params) -> Result<()> {
        Ok(())
    }

    fn encapsulate(
        &self,
        _: &Library,
        (): &mut (),
        ciphertext: &mut [u8],
        secret: &mut [u8],
    ) -> Result<()> {
        let counted = [(Algorithm::MlKem, Use::Encapsulate), (Algorithm::X25519, Use::Derive)];
        let output = submit::compute(Operation::HybridEncapsulate, &[&self.0.public], &counted)?;
        share_out(&output, ciphertext, secret);
        refuse_zero(&secret[MlKem::SECRET_BYTES..])
    }

    /// A client's side. Its X25519 half is done here, to keep to one pause.
    fn decapsulate(&self, _: &Library, ciphertext: &[u8], secret: &mut [u8]) -> Result<()> {
        let (private, scalar) = self.0.private()?.split_at(DECAPSULATION_KEY_BYTES);
        let (ciphertext, peer) = ciphertext.split_at(CIPHERTEXT_BYTES);
        let (lattice_secret, curve_secret) = secret.split_at_mut(MlKem::SECRET_BYTES);
        curve_secret.copy_from_slice(&cpu::x25519(scalar, peer)?);
        refuse_zero(curve_secret)?;
        decapsulate(private, ciphertext, lattice_secret)
    }
}

impl Hybrid {
    fn join(MlKem(lattice): &MlKem, curve: &X25519) -> Result<Self> {
        let curve = curve.bytes();
        Ok(Self(KeyBytes {
            public: [&lattice.public[..], &curve.public].concat(),
            private: Some(Secret::new([lattice.private()?, curve.private()?].concat())),
            seed: None,
        }))
    }
}

fn decapsulate(private: &[u8], ciphertext: &[u8], secret: &mut [u8]) -> Result<()> {
    let counted = [(Algorithm::MlKem, Use::Decapsulate)];
    submit::compute(Operation::MlKemDecapsulate, &[private, ciphertext], &counted)
        .map(|output| secret.copy_from_slice(&output))
}

fn share_out(output: &[u8], ciphertext: &mut [u8], secret: &mut [u8]) {
    ciphertext.copy_from_slice(&output[..ciphertext.len()]);
    secret.copy_from_slice(&output[ciphertext.len()..]);
}

/// FIPS 203, section 7.2. Checked here, a bad share gets its alert and never reaches a back end.
fn check_modulus(public: &[u8]) -> Result<()> {
    let reduced = public[..cpu::VECTOR_BYTES].chunks_exact(3).all(|pair| {
        let low = u16::from_le_bytes([pair[0], pair[1]]) & 0xfff;
        low < Q && u16::from_le_bytes([pair[1], pair[2]]) >> 4 < Q
    });
    let message = || format!("the ML-KEM-768 public key has a coefficient of {Q} or more");
    reduced.then_some(()).ok_or_else(|| Error::new(Reason::InvalidKey, message()))
}
