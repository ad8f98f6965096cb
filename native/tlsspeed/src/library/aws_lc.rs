//! AWS-LC, through aws-lc-rs, as rustls calls it.

use std::sync::Arc;

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{
    self, EcdsaKeyPair, Ed25519KeyPair, KeyPair, ML_DSA_65_SIGNING, PqdsaKeyPair, RsaKeyPair,
};
use aws_lc_rs::{aead, agreement, digest, kem};

use super::{
    CIPHER_KEY, Call, ExchangeKey, GCM_IV_BYTES, Generator, IV, Library, MESSAGE, SigningKey,
    lacks, pkcs8, replace, wrong_key, zeroed,
};
use crate::catalogue::{Cipher, Exchange, Hash, Scheme};
use crate::problem::{Problem, Result, failed};

pub const NAME: &str = "aws-lc";

pub struct AwsLc;

impl Library for AwsLc {
    fn name(&self) -> &'static str {
        NAME
    }

    fn version(&self) -> Option<String> {
        Some(aws_lc_rs::awslc_version().into())
    }

    fn signing_key(&self, scheme: Scheme, pem: Option<&[u8]>) -> Result<Arc<dyn SigningKey>> {
        let ecdsa = |algorithm| {
            let load = |der: &[u8]| EcdsaKeyPair::from_pkcs8(algorithm, der).ok();
            load_or(pem, load, || EcdsaKeyPair::generate(algorithm).ok()).map(Pair::Ecdsa)
        };
        let pair = match scheme {
            Scheme::Rsa { bits, .. } => {
                let fits = |key: &RsaKeyPair| key.public_modulus_len() * 8 == bits;
                Pair::Rsa(load_or(pem, |it| RsaKeyPair::from_pkcs8(it).ok().filter(fits), || None)?)
            }
            Scheme::P256 => ecdsa(&signature::ECDSA_P256_SHA256_ASN1_SIGNING)?,
            Scheme::P384 => ecdsa(&signature::ECDSA_P384_SHA384_ASN1_SIGNING)?,
            Scheme::Ed25519 => {
                let load = |der: &[u8]| Ed25519KeyPair::from_pkcs8_maybe_unchecked(der).ok();
                Pair::Ed25519(load_or(pem, load, || Ed25519KeyPair::generate().ok())?)
            }
            Scheme::MlDsa65 => {
                let load = |der: &[u8]| PqdsaKeyPair::from_pkcs8(&ML_DSA_65_SIGNING, der).ok();
                Pair::MlDsa(load_or(pem, load, || PqdsaKeyPair::generate(&ML_DSA_65_SIGNING).ok())?)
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
            Scheme::MlDsa65 => &signature::ML_DSA_65,
            _ => return Err(lacks(NAME)),
        };
        let key = signature::ParsedPublicKey::new(algorithm, public).map_err(refused)?;
        Ok(Call::new(move |signature, _| key.verify_sig(MESSAGE, signature).map_err(refused)))
    }

    fn generator(&self, exchange: Exchange) -> Result<Generator> {
        Ok(match exchange {
            Exchange::X25519 => Generator::new(|| {
                Ok(Arc::new(agreement::PrivateKey::generate(&agreement::X25519).map_err(refused)?))
            }),
            Exchange::MlKem768 => Generator::new(|| {
                Ok(Arc::new(kem::DecapsulationKey::generate(&kem::ML_KEM_768).map_err(refused)?))
            }),
        })
    }

    fn encapsulator(&self, public: &[u8]) -> Result<Call> {
        let key = kem::EncapsulationKey::new(&kem::ML_KEM_768, public).map_err(refused)?;
        Ok(Call::new(move |_, output| {
            let (ciphertext, secret) = key.encapsulate().map_err(refused)?;
            replace(output, ciphertext);
            output.extend_from_slice(secret.as_ref());
            Ok(())
        }))
    }

    fn hasher(&self, hash: Hash) -> Result<Call> {
        let algorithm = match hash {
            Hash::Sha256 => &digest::SHA256,
            Hash::Sha512 => &digest::SHA512,
            Hash::Sha3 => &digest::SHA3_256,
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
    MlDsa(PqdsaKeyPair),
}

impl SigningKey for Signing {
    fn public(&self) -> Result<Vec<u8>> {
        Ok(match &self.pair {
            Pair::Rsa(key) => key.public_key().as_ref().to_vec(),
            Pair::Ecdsa(key) => key.public_key().as_ref().to_vec(),
            Pair::Ed25519(key) => key.public_key().as_ref().to_vec(),
            Pair::MlDsa(key) => key.public_key().as_ref().to_vec(),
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
                    let signature = zeroed(output, key.public_modulus_len());
                    key.sign(padding, &random, MESSAGE, signature).map_err(refused)?;
                }
                Pair::Ecdsa(key) => replace(output, key.sign(&random, MESSAGE).map_err(refused)?),
                Pair::Ed25519(key) => replace(output, key.try_sign(MESSAGE).map_err(refused)?),
                Pair::MlDsa(key) => {
                    let signature = zeroed(output, ML_DSA_65_SIGNING.signature_len());
                    key.sign(MESSAGE, signature).map_err(refused)?;
                }
            }
            Ok(())
        }))
    }

    fn verifier(&self) -> Result<Call> {
        AwsLc.verifier(self.scheme, &self.public()?)
    }
}

impl ExchangeKey for agreement::PrivateKey {
    fn public(&self) -> Result<Vec<u8>> {
        Ok(self.compute_public_key().map_err(refused)?.as_ref().to_vec())
    }

    fn opener(self: Arc<Self>, received: Vec<u8>) -> Result<Call> {
        let peer = agreement::UnparsedPublicKey::new(&agreement::X25519, received);
        let peer = agreement::ParsedPublicKey::try_from(peer).map_err(refused)?;
        Ok(Call::new(move |_, output| {
            let keep = |secret: &[u8]| {
                replace(output, secret);
                Ok(())
            };
            agreement::agree(&self, peer.clone(), (), keep).map_err(refused)
        }))
    }
}

impl ExchangeKey for kem::DecapsulationKey {
    fn public(&self) -> Result<Vec<u8>> {
        let key = self.encapsulation_key().and_then(|key| key.key_bytes());
        Ok(key.map_err(refused)?.as_ref().to_vec())
    }

    fn opener(self: Arc<Self>, received: Vec<u8>) -> Result<Call> {
        Ok(Call::new(move |_, output| {
            replace(output, self.decapsulate(received[..].into()).map_err(refused)?);
            Ok(())
        }))
    }
}

fn load_or<K>(
    pem: Option<&[u8]>,
    load: impl Fn(&[u8]) -> Option<K>,
    generate: impl Fn() -> Option<K>,
) -> Result<K> {
    match pem {
        Some(pem) => load(&pkcs8(pem)?).ok_or_else(wrong_key),
        None => generate().ok_or_else(|| refused(())),
    }
}

/// Its errors say nothing more.
pub fn refused<E>(_: E) -> Problem {
    failed("AWS-LC refused the operation")
}
