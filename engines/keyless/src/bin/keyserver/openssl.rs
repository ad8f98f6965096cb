//! Private keys in OpenSSL's default library context, which `OPENSSL_CONF` sets up.

mod config;
mod ffi;
mod job;

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;
use std::ptr::{null, null_mut};

use keyless::public_key::{KeyType, PublicKey};
use keyless::wire::KeyId;
use ossl_glue::Secret;
use ossl_glue::evp::take_errors;

pub use config::start;
use ffi::Owned;
pub use job::{Job, Progress};

const MAX_KEY_FILE_BYTES: u64 = 1 << 20;

pub struct PrivateKey {
    pub id: KeyId,
    pub key_type: KeyType,
    key: Owned,
}

// SAFETY: openssl-threads(7): an `EVP_PKEY` is tied to no thread.
unsafe impl Send for PrivateKey {}

impl PrivateKey {
    pub fn read(file: &Path) -> Result<Self, String> {
        let pem = read_secret(file).map_err(|error| format!("cannot read {file:?}: {error}"))?;
        // SAFETY: the BIO reads `pem`, which outlives it, and both new objects are ours to free.
        // The empty passphrase keeps OpenSSL from asking the terminal for one.
        let key = unsafe {
            let bio = ffi::BIO_new_mem_buf(pem.as_ptr(), pem.len() as _);
            Owned::new(bio, ffi::BIO_vfree).and_then(|bio| {
                let key = ffi::PEM_read_bio_PrivateKey(bio.0, null_mut(), null(), c"".as_ptr());
                Owned::new(key, ffi::EVP_PKEY_free)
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
fn public_der(key: &Owned) -> Vec<u8> {
    // SAFETY: a live key. The first call gives the length that the second one writes.
    unsafe {
        let mut der = vec![0; ffi::i2d_PUBKEY(key.0, null_mut()).max(0) as usize];
        if !der.is_empty() {
            ffi::i2d_PUBKEY(key.0, &mut der.as_mut_ptr());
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
