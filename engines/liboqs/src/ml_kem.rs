//! ML-KEM-768 and X25519MLKEM768. liboqs has no X25519, so that half goes to the default provider
//! and is not counted here.

use std::ffi::CStr;

use ossl_glue::evp::{Library, Pkey};
use ossl_glue::ml_kem::{self, Arithmetic, CIPHERTEXT_BYTES, PUBLIC_BYTES, SECRET_BYTES};
use ossl_glue::{Error, KeyBytes, Param, Reason, Result};
use zeroize::Zeroizing;

use crate::count::Counted;
use crate::oqs::{self, DEFAULT_PROVIDER, ML_KEM};

const X25519: &CStr = c"X25519";

pub type MlKem = ml_kem::MlKem<Liboqs>;
pub type Hybrid = ml_kem::Hybrid<Liboqs>;

pub struct Liboqs;

impl Arithmetic for Liboqs {
    fn generate(seed: Option<&[u8]>) -> Result<KeyBytes> {
        ML_KEM.generate_from_seed(ml_kem::SEED_BYTES, seed)
    }

    fn check_private(private: &[u8]) -> Result<()> {
        let mut ciphertext = [0; CIPHERTEXT_BYTES];
        let (mut sent, mut received) = (Zeroizing::new([0; 32]), Zeroizing::new([0; 32]));
        oqs::encapsulate(ml_kem::public_key(private), None, &mut ciphertext, &mut *sent)?;
        if oqs::decapsulate(private, &ciphertext, &mut *received).is_err() || sent != received {
            let message =
                "the ML-KEM-768 private key does not match the public key or the hash in it";
            return Err(Error::new(Reason::InvalidKey, message));
        }
        Ok(())
    }

    fn encapsulate(
        public: &[u8],
        coins: Option<&[u8]>,
        ciphertext: &mut [u8],
        secret: &mut [u8],
    ) -> Result<()> {
        oqs::encapsulate(public, coins, ciphertext, secret).map(|()| Counted::MlKem.count())
    }

    fn decapsulate(private: &[u8], ciphertext: &[u8], secret: &mut [u8]) -> Result<()> {
        oqs::decapsulate(private, ciphertext, secret)
    }

    fn x25519_key(library: &Library, private: Option<&[u8]>) -> Result<KeyBytes> {
        let key = match private {
            Some(it) => library.import(X25519, DEFAULT_PROVIDER, &[Param::octets(c"priv", it)])?,
            None => library.generate(X25519, DEFAULT_PROVIDER, &[])?,
        };
        Ok(KeyBytes::pair(&key.octets(c"pub")?, &key.octets(c"priv")?))
    }

    fn x25519(
        library: &Library,
        private: &[u8],
        public: &[u8],
        share: &[u8],
        secret: &mut [u8],
    ) -> Result<()> {
        // Without the public key, OpenSSL would spend a scalar multiplication on finding it.
        let parts = [Param::octets(c"priv", private), Param::octets(c"pub", public)];
        derive(library, &library.import(X25519, DEFAULT_PROVIDER, &parts)?, share, secret)
    }

    fn encapsulate_hybrid(
        library: &Library,
        public: &[u8],
        ciphertext: &mut [u8],
        secret: &mut [u8],
    ) -> Result<()> {
        let (lattice_public, curve_public) = public.split_at(PUBLIC_BYTES);
        let (lattice_ciphertext, curve_share) = ciphertext.split_at_mut(CIPHERTEXT_BYTES);
        let (lattice_secret, curve_secret) = secret.split_at_mut(SECRET_BYTES);
        let own = library.generate(X25519, DEFAULT_PROVIDER, &[])?;
        curve_share.copy_from_slice(&own.octets(c"pub")?);
        derive(library, &own, curve_public, curve_secret)?;
        Self::encapsulate(lattice_public, None, lattice_ciphertext, lattice_secret)
    }
}

/// OpenSSL refuses a share of small order, whose secret would be zero, as RFC 8446 requires.
fn derive(library: &Library, own: &Pkey, share: &[u8], secret: &mut [u8]) -> Result<()> {
    let peer = library.import(X25519, DEFAULT_PROVIDER, &[Param::octets(c"pub", share)])?;
    own.key_exchange(DEFAULT_PROVIDER, &peer)?.derive(secret).map(drop)
}
