//! Who checks whom. An ENGINE can reach into all of OpenSSL, so OpenSSL checks itself only where
//! nothing else has the algorithm.

use aws_lc_rs::cipher::{AES_128, EncryptingKey, UnboundCipherKey};
use pqcrypto_falcon::falcon512;
use pqcrypto_traits::sign::{DetachedSignature, PublicKey};

use super::aws_lc::{self, AwsLc, refused};
use super::ring::Ring;
use super::{CIPHER_KEY, Call, IV, Library, MESSAGE, Subject, openssl};
use crate::problem::{Result, failed};
use crate::task::{Cipher, Exchange, Hash, Scheme, Signature, Task};

const BLOCK_BYTES: usize = 16;

impl Subject {
    pub fn reference_for(self, task: Task) -> &'static dyn Library {
        use {Cipher::*, Exchange::*, Hash::*, Signature::*, Task::*};
        // AWS-LC checks whatever it has, and this library checks AWS-LC.
        let second: &dyn Library = match task {
            Sign(scheme) | Verify(scheme) => match scheme.key {
                Rsa2048 | Rsa3072 | Rsa4096 | EcdsaP256 | EcdsaP384 | Ed25519 => &Ring,
                MlDsa65 => &openssl::BUILT_IN,
                MlDsa44 | MlDsa87 | SlhDsaSha2Small | SlhDsaSha2Fast => return &openssl::BUILT_IN,
                Falcon512 => return &PqClean,
            },
            Keygen(X25519) | Open(X25519) | Digest(Sha256 | Sha512) | Chain => &Ring,
            Keygen(MlKem768) | Open(MlKem768) | Encapsulate | Digest(Sha3_256) => {
                &openssl::BUILT_IN
            }
            Encrypt(Aes128Gcm | Aes256Gcm | ChaCha20Poly1305) => &Ring,
            Encrypt(Aes128Xts) => return &XtsFromBlocks,
        };
        match self {
            Self::AwsLc => second,
            Self::OpenSsl | Self::Ring => &AwsLc,
        }
    }
}

struct PqClean;

impl Library for PqClean {
    fn name(&self) -> &'static str {
        "pqclean"
    }

    fn verifier(&self, _: Scheme, public: &[u8]) -> Result<Call> {
        let key = falcon512::PublicKey::from_bytes(public).map_err(failed)?;
        Ok(Call::new(move |signature, _| {
            let signature = falcon512::DetachedSignature::from_bytes(signature).map_err(failed)?;
            falcon512::verify_detached_signature(&signature, MESSAGE, &key).map_err(failed)
        }))
    }
}

/// IEEE 1619, section 5.3, over AWS-LC's block cipher: its own XTS has only 256-bit keys.
struct XtsFromBlocks;

impl Library for XtsFromBlocks {
    fn name(&self) -> &'static str {
        aws_lc::NAME
    }

    fn encrypter(&self, _: Cipher) -> Result<Call> {
        Ok(Call::new(|_, buffer| {
            let (data_key, tweak_key) = CIPHER_KEY.split_at(BLOCK_BYTES);
            let mut first = *IV;
            encrypt_blocks(tweak_key, &mut first)?;
            let doubled = |it: &u128| Some((it << 1) ^ ((it >> 127) * 0x87));
            let tweaks = std::iter::successors(Some(u128::from_le_bytes(first)), doubled);
            let masks: Vec<_> =
                tweaks.flat_map(u128::to_le_bytes).take(buffer.len() + 16).collect();

            let whole_bytes = buffer.len() / BLOCK_BYTES * BLOCK_BYTES;
            let (whole, rest) = buffer.split_at_mut(whole_bytes);
            encrypt_masked(data_key, whole, &masks)?;
            if !rest.is_empty() {
                // Ciphertext stealing.
                let last = &mut whole[whole_bytes - BLOCK_BYTES..];
                last[..rest.len()].swap_with_slice(rest);
                encrypt_masked(data_key, last, &masks[whole_bytes..])?;
            }
            Ok(())
        }))
    }
}

fn encrypt_masked(key: &[u8], blocks: &mut [u8], masks: &[u8]) -> Result<()> {
    let mask = |blocks: &mut [u8]| blocks.iter_mut().zip(masks).for_each(|(it, mask)| *it ^= mask);
    mask(blocks);
    encrypt_blocks(key, blocks)?;
    mask(blocks);
    Ok(())
}

fn encrypt_blocks(key: &[u8], blocks: &mut [u8]) -> Result<()> {
    let key = UnboundCipherKey::new(&AES_128, key).and_then(EncryptingKey::ecb);
    key.and_then(|key| key.encrypt(blocks)).map(drop).map_err(refused)
}
