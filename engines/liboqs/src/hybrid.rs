//! X25519MLKEM768. Keys, ciphertexts and secrets are the ML-KEM-768 part and then the X25519 part.
//!
//! liboqs has no X25519, so that half goes to the default provider and is not counted here.

use std::ffi::CStr;

use ossl_glue::evp::{Library, Pkey};
use ossl_glue::{
    Error, Kem, KeyBytes, Param, Params, RawKey, Reason, Result, Secret, Sizes, expect_length,
};

use crate::DEFAULT_PROVIDER;
use crate::count::Counted;
use crate::ml_kem::{self, MlKem};
use crate::oqs::{self, ML_KEM};

const X25519: &CStr = c"X25519";
const X25519_BYTES: usize = 32;
const PUBLIC_BYTES: usize = ML_KEM.public_bytes + X25519_BYTES;
const PRIVATE_BYTES: usize = ML_KEM.private_bytes + X25519_BYTES;

pub struct Hybrid(KeyBytes);

impl RawKey for Hybrid {
    const NAMES: &'static CStr = c"X25519MLKEM768";
    const SIZES: Sizes = Sizes { max_output_bytes: Self::CIPHERTEXT_BYTES, ..MlKem::SIZES };

    fn generate(library: &Library, seed: Option<&[u8]>) -> Result<Self> {
        if seed.is_some() {
            return Err(Error::new(Reason::NotSupported, "X25519MLKEM768 keys have no seed"));
        }
        let lattice = ML_KEM.generate(None)?;
        Self::join(
            &lattice.public,
            lattice.private()?,
            &library.generate(X25519, DEFAULT_PROVIDER, &[])?,
        )
    }

    fn from_public(_: &Library, public: &[u8]) -> Result<Self> {
        expect_length::<PUBLIC_BYTES>(Reason::InvalidKey, "an X25519MLKEM768 public key", public)?;
        ml_kem::check_public(halves(public).0).map(|()| Self(KeyBytes::public_only(public)))
    }

    fn from_private(library: &Library, private: &[u8], _: Option<&[u8]>) -> Result<Self> {
        expect_length::<PRIVATE_BYTES>(
            Reason::InvalidKey,
            "an X25519MLKEM768 private key",
            private,
        )?;
        let (lattice, curve) = halves(private);
        let curve = library.import(X25519, DEFAULT_PROVIDER, &[Param::octets(c"priv", curve)])?;
        Self::join(ml_kem::check_private(lattice)?, lattice, &curve)
    }

    fn bytes(&self) -> &KeyBytes {
        &self.0
    }
}

impl Kem for Hybrid {
    const CIPHERTEXT_BYTES: usize = MlKem::CIPHERTEXT_BYTES + X25519_BYTES;
    const SECRET_BYTES: usize = MlKem::SECRET_BYTES + X25519_BYTES;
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
        let (lattice_public, curve_public) = halves(&self.0.public);
        let (lattice_ciphertext, curve_share) = halves_mut(ciphertext);
        let (lattice_secret, curve_secret) = halves_mut(secret);
        let own = library.generate(X25519, DEFAULT_PROVIDER, &[])?;
        curve_share.copy_from_slice(&own.octets(c"pub")?);
        derive(library, &own, curve_public, curve_secret)?;
        oqs::encapsulate(lattice_public, None, lattice_ciphertext, lattice_secret)
            .map(|()| Counted::MlKem.count())
    }

    fn decapsulate(&self, library: &Library, ciphertext: &[u8], secret: &mut [u8]) -> Result<()> {
        let (lattice_private, curve_private) = halves(self.0.private()?);
        let (lattice_ciphertext, curve_share) = halves(ciphertext);
        let (lattice_secret, curve_secret) = halves_mut(secret);
        // Without the public key, OpenSSL would spend a scalar multiplication on finding it.
        let parts = [
            Param::octets(c"priv", curve_private),
            Param::octets(c"pub", halves(&self.0.public).1),
        ];
        derive(
            library,
            &library.import(X25519, DEFAULT_PROVIDER, &parts)?,
            curve_share,
            curve_secret,
        )?;
        oqs::decapsulate(lattice_private, lattice_ciphertext, lattice_secret)
    }
}

impl Hybrid {
    fn join(lattice_public: &[u8], lattice_private: &[u8], curve: &Pkey) -> Result<Self> {
        let public = [lattice_public, &curve.octets(c"pub")?].concat();
        let private = Secret::new([lattice_private, &curve.octets(c"priv")?].concat());
        Ok(Self(KeyBytes { public, private: Some(private), seed: None }))
    }
}

/// OpenSSL refuses a share of small order, whose secret would be zero, as RFC 8446 requires.
fn derive(library: &Library, own: &Pkey, share: &[u8], secret: &mut [u8]) -> Result<()> {
    let peer = library.import(X25519, DEFAULT_PROVIDER, &[Param::octets(c"pub", share)])?;
    own.key_exchange(DEFAULT_PROVIDER, &peer)?.derive(secret).map(drop)
}

fn halves(bytes: &[u8]) -> (&[u8], &[u8]) {
    bytes.split_at(bytes.len() - X25519_BYTES)
}

fn halves_mut(bytes: &mut [u8]) -> (&mut [u8], &mut [u8]) {
    bytes.split_at_mut(bytes.len() - X25519_BYTES)
}
