//! AWS-LC, through aws-lc-rs, as rustls calls it.

use std::sync::Arc;

use aws_lc_rs::signature::{self, KeyPair, ML_DSA_65_SIGNING, PqdsaKeyPair};
use aws_lc_rs::{agreement, digest, kem};

pub use self::common::refused;
use super::{Call, ExchangeKey, Generator, Library, MESSAGE, SigningKey};
use super::{pkcs8, replace, ring_api, wrong_key, zeroed};
use crate::problem::Result;
use crate::task::{Cipher, Exchange, Hash, Scheme, Signature};

ring_api::common!(aws_lc_rs, super::AwsLc);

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
        if scheme.key != Signature::MlDsa65 {
            return common::signing_key(scheme, pem);
        }
        let algorithm = &ML_DSA_65_SIGNING;
        let pair = match pem {
            Some(pem) => {
                PqdsaKeyPair::from_pkcs8(algorithm, &pkcs8(pem)?).map_err(|_| wrong_key())?
            }
            None => PqdsaKeyPair::generate(algorithm).map_err(refused)?,
        };
        ring_api::key(&AwsLc, scheme, pair.public_key().as_ref().to_vec(), move |output| {
            pair.sign(MESSAGE, zeroed(output, algorithm.signature_len())).map(drop).map_err(refused)
        })
    }

    fn verifier(&self, scheme: Scheme, public: &[u8]) -> Result<Call> {
        let algorithm: &dyn signature::VerificationAlgorithm = match scheme.key {
            Signature::MlDsa65 => &signature::ML_DSA_65,
            _ => common::verification(scheme)?,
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
        Ok(common::hasher(match hash {
            Hash::Sha256 => &digest::SHA256,
            Hash::Sha512 => &digest::SHA512,
            Hash::Sha3_256 => &digest::SHA3_256,
        }))
    }

    fn encrypter(&self, cipher: Cipher) -> Result<Call> {
        common::encrypter(cipher)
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
