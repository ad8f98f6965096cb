//! ring.

use std::sync::Arc;

use ring::agreement::{self, EphemeralPrivateKey, X25519};
use ring::rand::{self, SystemRandom};
use ring::{digest, signature};

use self::common::refused;
use super::{Call, ExchangeKey, Generator, Library, MESSAGE, SigningKey, lacks, replace, ring_api};
use crate::problem::Result;
use crate::task::{Cipher, Exchange, Hash, Scheme};

ring_api::common!(ring, super::Ring, SystemRandom::new());

const NAME: &str = "ring";
/// Cargo.toml allows no other.
pub const VERSION: &str = "0.17.14";

pub struct Ring;

impl Library for Ring {
    fn name(&self) -> &'static str {
        NAME
    }

    fn version(&self) -> Option<String> {
        Some(VERSION.into())
    }

    fn signing_key(&self, scheme: Scheme, pem: Option<&[u8]>) -> Result<Arc<dyn SigningKey>> {
        common::signing_key(scheme, pem)
    }

    fn verifier(&self, scheme: Scheme, public: &[u8]) -> Result<Call> {
        let algorithm = common::verification(scheme)?;
        let key = signature::UnparsedPublicKey::new(algorithm, public.to_vec());
        Ok(Call::new(move |signature, _| key.verify(MESSAGE, signature).map_err(refused)))
    }

    fn generator(&self, exchange: Exchange) -> Result<Generator> {
        if exchange != Exchange::X25519 {
            return Err(lacks(NAME));
        }
        Ok(Generator::new(|| {
            let scalar = rand::generate(&SystemRandom::new()).map_err(refused)?.expose();
            let public = private_key(&scalar)?.compute_public_key().map_err(refused)?;
            Ok(Arc::new(Share { scalar, public }))
        }))
    }

    fn hasher(&self, hash: Hash) -> Result<Call> {
        Ok(common::hasher(match hash {
            Hash::Sha256 => &digest::SHA256,
            Hash::Sha512 => &digest::SHA512,
            Hash::Sha3_256 => return Err(lacks(NAME)),
        }))
    }

    fn encrypter(&self, cipher: Cipher) -> Result<Call> {
        common::encrypter(cipher)
    }
}

struct Share {
    scalar: [u8; 32],
    public: agreement::PublicKey,
}

impl ExchangeKey for Share {
    fn public(&self) -> Result<Vec<u8>> {
        Ok(self.public.as_ref().to_vec())
    }

    fn opener(self: Arc<Self>, received: Vec<u8>) -> Result<Call> {
        let peer = agreement::UnparsedPublicKey::new(&X25519, received);
        Ok(Call::new(move |_, output| {
            let key = private_key(&self.scalar)?;
            agreement::agree_ephemeral(key, &peer, |it| replace(output, it)).map_err(refused)
        }))
    }
}

/// An agreement uses up ring's key, and only this generator can make the same one again. That
/// copies 32 bytes and computes nothing.
#[allow(deprecated)]
fn private_key(scalar: &[u8; 32]) -> Result<EphemeralPrivateKey> {
    let fixed = ring::test::rand::FixedSliceRandom { bytes: scalar };
    EphemeralPrivateKey::generate(&X25519, &fixed).map_err(refused)
}
