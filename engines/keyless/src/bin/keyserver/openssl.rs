//! Private keys in OpenSSL's default library context, which `OPENSSL_CONF` sets up.

mod config;
mod job;

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;
use std::ptr::null_mut;

use keyless::public_key::{KeyType, PublicKey};
use keyless::wire::KeyId;
use ossl_glue::Secret;
use ossl_glue::evp::take_errors;
use ossl_glue::libcrypto::{self, EVP_PKEY, Owned};

pub use config::start;
pub use job::{Job, Progress};

const MAX_KEY_FILE_BYTES: u64 = 1 << 20;

pub struct PrivateKey {
    pub id: KeyId,
    pub key_type: KeyType,
    key: Owned<EVP_PKEY>,
}

// SAFETY: openssl-threads(7): an `EVP_PKEY` is tied to no thread.
unsafe impl Send for PrivateKey {}

impl PrivateKey {
    pub fn read(file: &Path) -> Result<Self, String> {
        let pem = read_secret(file).map_err(|error| format!("cannot read {file:?}: {error}"))?;
        // SAFETY: the BIO reads `pem`, which outlives it, and both new objects are ours to free.
        // The empty passphrase keeps OpenSSL from asking the terminal for one.
        let key = unsafe {
            let bio = libcrypto::BIO_new_mem_buf(pem.as_ptr().cast(), pem.len() as _);
            Owned::new(bio, libcrypto::BIO_free_all).and_then(|bio| {
                let key = libcrypto::PEM_read_bio_PrivateKey(
                    bio.get(),
                    null_mut(),
                    None,
                    c"".as_ptr() as _,
                );
                Owned::new(key, libcrypto::EVP_PKEY_free)
            })
        };
        let key = key.ok_or_else(|| {
            format!(
                "{file:?} holds no private key that OpenSSL can read. Give an unencrypted PEM \
                 file, and for Falcon an OPENSSL_CONF that loads a provider of it."
            )
        })?;
        let public = PublicKey::parse(&public_der(&key))
            .map_err(|why| format!("cannot use the key in {file:?}: {why}"))?;
        // The decoders that did not fit leave errors behind, which an engine may take for its own.
        take_errors();
        Ok(Self { id: public.id(), key_type: public.key_type, key })
    }
}

fn read_secret(file: &Path) -> io::Result<Secret> {
    let mut contents = Secret::default();
    contents.reserve(fs::metadata(file)?.len().min(MAX_KEY_FILE_BYTES) as usize + 1);
    let mut start = File::open(file)?.take(MAX_KEY_FILE_BYTES);
    start.read_to_end(&mut contents)?;
    Ok(contents)
}

/// Empty if OpenSSL cannot encode the key.
fn public_der(key: &Owned<EVP_PKEY>) -> Vec<u8> {
    // SAFETY: a live key. The first call gives the length that the second one writes.
    unsafe {
        let mut der = vec![0; libcrypto::i2d_PUBKEY(key.get(), null_mut()).max(0) as usize];
        if !der.is_empty() {
            libcrypto::i2d_PUBKEY(key.get(), &mut der.as_mut_ptr());
        }
        der
    }
}

/// Empties OpenSSL's error queue into one line.
fn why() -> String {
    let errors = take_errors();
    let lines = errors.lines().map(|line| line.trim_end_matches([':', ' ']));
    match lines.collect::<Vec<_>>().join("; ") {
        line if line.is_empty() => "it gave no reason".to_owned(),
        line => line,
    }
}
