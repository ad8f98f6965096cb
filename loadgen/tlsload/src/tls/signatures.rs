//! Verifying a CertificateVerify against the leaf's key.

use fips204::traits::{SerDes, Verifier};
use pqcrypto_falcon::falcon512;
use pqcrypto_traits::sign::{DetachedSignature, PublicKey};
use rustls::pki_types::{
    AlgorithmIdentifier, InvalidSignature, SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer,
    alg_id,
};
use support::algorithms::Scheme;

use super::leaf::{public_key, rsa_bits};
use crate::failure::{Cause, Failure};

pub fn verify(
    scheme: Scheme,
    leaf: &[u8],
    message: &[u8],
    signature: &[u8],
) -> Result<(), Failure> {
    if let Some(bits) = rsa_bits(leaf).filter(|bits| !(2048..=8192).contains(bits)) {
        return Err(Cause::OwnLimit.with(format!(
            "The server's RSA key has {bits} bits, and tlsload verifies only 2048 to 8192."
        )));
    }
    let key = SubjectPublicKeyInfoDer::from(public_key(leaf)?);
    let key = webpki::RawPublicKeyEntity::try_from(&key).ok();
    let outcome = key.map(|key| key.verify_signature(algorithm(scheme), message, signature));
    match outcome {
        Some(Ok(())) => Ok(()),
        _ => Err(Cause::BadSignature.with(format!(
            "The server's {scheme} signature does not verify under its certificate."
        ))),
    }
}

fn algorithm(scheme: Scheme) -> &'static dyn SignatureVerificationAlgorithm {
    match scheme {
        Scheme::RsaPssSha256 => webpki::ring::RSA_PSS_2048_8192_SHA256_LEGACY_KEY,
        Scheme::RsaPssSha384 => webpki::ring::RSA_PSS_2048_8192_SHA384_LEGACY_KEY,
        Scheme::RsaPssSha512 => webpki::ring::RSA_PSS_2048_8192_SHA512_LEGACY_KEY,
        Scheme::EcdsaP256 => webpki::ring::ECDSA_P256_SHA256,
        Scheme::EcdsaP384 => webpki::ring::ECDSA_P384_SHA384,
        Scheme::Ed25519 => webpki::ring::ED25519,
        Scheme::MlDsa44 => &MLDSA44,
        Scheme::MlDsa65 => &MLDSA65,
        Scheme::MlDsa87 => &MLDSA87,
        Scheme::Falcon512 => &FALCON512,
    }
}

#[derive(Debug)]
struct PostQuantum {
    id: AlgorithmIdentifier,
    verify: Verify,
}

/// Gives `Some` only for a valid signature.
type Verify = fn(key: &[u8], message: &[u8], signature: &[u8]) -> Option<()>;

macro_rules! mldsa {
    ($id:ident, $module:ident) => {
        PostQuantum {
            id: alg_id::$id,
            verify: |key, message, signature| {
                let key = fips204::$module::PublicKey::try_from_bytes(key.try_into().ok()?).ok()?;
                key.verify(message, signature.try_into().ok()?, b"").then_some(())
            },
        }
    };
}

static MLDSA44: PostQuantum = mldsa!(ML_DSA_44, ml_dsa_44);
static MLDSA65: PostQuantum = mldsa!(ML_DSA_65, ml_dsa_65);
static MLDSA87: PostQuantum = mldsa!(ML_DSA_87, ml_dsa_87);

/// Round-3 Falcon-512, under oqs-provider's OID 1.3.9999.3.11.
static FALCON512: PostQuantum = PostQuantum {
    id: AlgorithmIdentifier::from_slice(&[0x06, 0x05, 0x2b, 0xce, 0x0f, 0x03, 0x0b]),
    verify: |key, message, signature| {
        let key = falcon512::PublicKey::from_bytes(key).ok()?;
        let signature = falcon512::DetachedSignature::from_bytes(signature).ok()?;
        falcon512::verify_detached_signature(&signature, message, &key).ok()
    },
};

impl SignatureVerificationAlgorithm for PostQuantum {
    fn verify_signature(
        &self,
        key: &[u8],
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), InvalidSignature> {
        (self.verify)(key, message, signature).ok_or(InvalidSignature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        self.id
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        self.id
    }
}
