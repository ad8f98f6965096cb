//! ring.

use std::sync::Arc;

use ring::agreement::{self, EphemeralPrivateKey, X25519};
use ring::error::Unspecified;
use ring::rand::{self, SystemRandom};
use ring::signature::{self, EcdsaKeyPair, Ed25519KeyPair, KeyPair, RsaKeyPair};
use ring::{aead, digest};

use super::{
    CIPHER_KEY, Call, ExchangeKey, GCM_IV_BYTES, Generator, IV, Library, MESSAGE, SigningKey,
    lacks, pkcs8, replace, wrong_key, zeroed,
};
use crate::catalogue::{Cipher, Exchange, Hash, Scheme};
use crate::problem::{Problem, Result, failed};

const NAME: &str = "ring";
/// Cargo.toml allows no other.
const VERSION: &str = "0.17.14";

pub struct Ring;

impl Library for Ring {
    fn name(&self) -> &'static str {
        NAME
    }

    fn version(&self) -> Option<String> {
        Some(VERSION.into())
    }

    fn signing_key(&self, scheme: Scheme, pem: Option<&[u8]>) -> Result<Arc<dyn SigningKey>> {
        let random = SystemRandom::new();
        let ecdsa = |algorithm| -> Result<Pair> {
            let generated = EcdsaKeyPair::generate_pkcs8(algorithm, &random).map_err(refused)?;
            let der = pem.map_or(Ok(generated.as_ref().to_vec()), pkcs8)?;
            let key = EcdsaKeyPair::from_pkcs8(algorithm, &der, &random);
            key.map(Pair::Ecdsa).map_err(|_| wrong_key())
        };
        let pair = match scheme {
            Scheme::Rsa { bits, .. } => {
                let key = RsaKeyPair::from_pkcs8(&pkcs8(pem.unwrap_or_default())?).ok();
                let key = key.filter(|key| key.public().modulus_len() * 8 == bits);
                Pair::Rsa(key.ok_or_else(wrong_key)?)
            }
            Scheme::P256 => ecdsa(&signature::ECDSA_P256_SHA256_ASN1_SIGNING)?,
            Scheme::P384 => ecdsa(&signature::ECDSA_P384_SHA384_ASN1_SIGNING)?,
            Scheme::Ed25519 => {
                let generated = Ed25519KeyPair::generate_pkcs8(&random).map_err(refused)?;
                let der = pem.map_or(Ok(generated.as_ref().to_vec()), pkcs8)?;
                let key = Ed25519KeyPair::from_pkcs8_maybe_unchecked(&der);
                Pair::Ed25519(key.map_err(|_| wrong_key())?)
            }
            _ => return Err(lacks(NAME)),
        };
        Ok(Arc::new(Signing { scheme, pair }))
    }

    fn verifier(&self, scheme: Scheme, public: &[u8]) -> Result<Call> {
        let algorithm: &dyn signature::VerificationAlgorithm = match scheme {
            Scheme::Rsa { pss: true, .. } => &signature::RSA_PSS_2048_8192_SHA256,
            Scheme::Rsa { pss: false, .. } => &signature::RSA_PKCS1_2048_8192_SHA256,
            Scheme::P256 => &signature::ECDSA_P256_SHA256_ASN1,
            Scheme::P384 => &signature::ECDSA_P384_SHA384_ASN1,
            Scheme::Ed25519 => &signature::ED25519,
            _ => return Err(lacks(NAME)),
        };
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
        let algorithm = match hash {
            Hash::Sha256 => &digest::SHA256,
            Hash::Sha512 => &digest::SHA512,
            Hash::Sha3 => return Err(lacks(NAME)),
        };
        Ok(Call::new(|input, output| {
            replace(output, digest::digest(algorithm, input));
            Ok(())
        }))
    }

    fn encrypter(&self, cipher: Cipher) -> Result<Call> {
        let algorithm = match cipher {
            Cipher::Aes128Gcm => &aead::AES_128_GCM,
            Cipher::Aes256Gcm => &aead::AES_256_GCM,
            Cipher::Aes128Xts => return Err(lacks(NAME)),
        };
        let key = aead::UnboundKey::new(algorithm, &CIPHER_KEY[..algorithm.key_len()]);
        let key = aead::LessSafeKey::new(key.map_err(refused)?);
        Ok(Call::new(move |_, buffer| {
            let iv =
                aead::Nonce::try_assume_unique_for_key(&IV[..GCM_IV_BYTES]).map_err(refused)?;
            key.seal_in_place_append_tag(iv, aead::Aad::empty(), buffer).map_err(refused)
        }))
    }
}

struct Signing {
    scheme: Scheme,
    pair: Pair,
}

enum Pair {
    Rsa(RsaKeyPair),
    Ecdsa(EcdsaKeyPair),
    Ed25519(Ed25519KeyPair),
}

impl SigningKey for Signing {
    fn public(&self) -> Result<Vec<u8>> {
        Ok(match &self.pair {
            Pair::Rsa(key) => key.public_key().as_ref().to_vec(),
            Pair::Ecdsa(key) => key.public_key().as_ref().to_vec(),
            Pair::Ed25519(key) => key.public_key().as_ref().to_vec(),
        })
    }

    fn signer(self: Arc<Self>) -> Result<Call> {
        let random = SystemRandom::new();
        let padding: &dyn signature::RsaEncoding = match self.scheme {
            Scheme::Rsa { pss: true, .. } => &signature::RSA_PSS_SHA256,
            _ => &signature::RSA_PKCS1_SHA256,
        };
        Ok(Call::new(move |_, output| {
            match &self.pair {
                Pair::Rsa(key) => {
                    let signature = zeroed(output, key.public().modulus_len());
                    key.sign(padding, &random, MESSAGE, signature).map_err(refused)?;
                }
                Pair::Ecdsa(key) => replace(output, key.sign(&random, MESSAGE).map_err(refused)?),
                Pair::Ed25519(key) => replace(output, key.sign(MESSAGE)),
            }
            Ok(())
        }))
    }

    fn verifier(&self) -> Result<Call> {
        Ring.verifier(self.scheme, &self.public()?)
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

fn refused(_: Unspecified) -> Problem {
    failed("ring refused the operation")
}
