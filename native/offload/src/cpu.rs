//! Every operation by OpenSSL's default provider: the fallback, the known answers, and the work of
//! the `threads` back end.

use std::ffi::CStr;
use std::sync::OnceLock;

use ossl_glue::evp::{Hash, Library, Pkey, quietly};
use ossl_glue::{Error, Param, Reason, Result, Secret};

use crate::operation::{Digest, Operation};
use crate::p256;
use crate::queue::Work;

pub const DEFAULT: &CStr = c"provider=default";
pub const ML_KEM: &CStr = c"ML-KEM-768";
pub const ENCAPSULATION_KEY_BYTES: usize = 1184;
pub const DECAPSULATION_KEY_BYTES: usize = 2400;
pub const CIPHERTEXT_BYTES: usize = 1088;
/// A vector of 768 coefficients of 12 bits, with which both of ML-KEM's keys begin.
pub const VECTOR_BYTES: usize = 1152;
const X25519: &CStr = c"X25519";
const RSA_NO_PADDING: i32 = 3;

/// A library of our own: nothing in it can call back into this provider, and our threads can use
/// it after the application has freed its own.
pub fn library() -> Result<&'static Library> {
    static LIBRARY: OnceLock<Library> = OnceLock::new();
    once(&LIBRARY, Library::new)
}

pub fn compute(work: &Work) -> Result<Secret> {
    let input = &work.input[..];
    let key = || {
        let key = work.key.as_ref().and_then(|key| key.on_cpu.as_deref());
        key.ok_or_else(|| Error::new(Reason::MissingKey, "the private key is elsewhere"))
    };
    match work.operation {
        Operation::X25519Keygen => x25519_public(input),
        Operation::X25519Derive => x25519(&input[..32], &input[32..]),
        Operation::MlKemKeygen => ml_kem_keygen(input),
        Operation::MlKemEncapsulate => {
            let (public, coins) = input.split_at(ENCAPSULATION_KEY_BYTES);
            ml_kem_encapsulate(public, coins)
        }
        Operation::MlKemDecapsulate => {
            let (private, ciphertext) = input.split_at(DECAPSULATION_KEY_BYTES);
            let key = ml_kem_import(private)?;
            filled(32, |secret| key.decapsulation(DEFAULT)?.decapsulate(ciphertext, secret))
        }
        Operation::HybridEncapsulate => {
            let (public, rest) = input.split_at(ENCAPSULATION_KEY_BYTES);
            let (peer, coins, scalar) = (&rest[..32], &rest[32..64], &rest[64..]);
            let lattice = ml_kem_encapsulate(public, coins)?;
            let (ciphertext, secret) = lattice.split_at(CIPHERTEXT_BYTES);
            Ok([ciphertext, &x25519_public(scalar)?, secret, &x25519(scalar, peer)?]
                .concat()
                .into())
        }
        Operation::RsaSign => {
            let mut signer = key()?.raw_signer(DEFAULT)?;
            signer.configure(&[Param::int(c"pad-mode", &RSA_NO_PADDING)])?;
            filled(input.len(), |signature| signer.sign(input, signature))
        }
        Operation::MlDsaSign => {
            let (key, (mu, coins)) = (key()?, input.split_at(64));
            let options = [Param::int(c"mu", &1), Param::octets(c"test-entropy", coins)];
            let mut signer = key.signer(DEFAULT, None, &options)?;
            filled(key.max_output_bytes(), |signature| signer.sign(mu, signature))
        }
        Operation::P256Nonce => p256::nonce(input),
        Operation::Sha256 => hash(Digest::Sha256, &[input]).map(Secret::new),
        Operation::RemoteSign => {
            Err(Error::new(Reason::NotSupported, "only a key server signs remotely"))
        }
    }
}

pub fn x25519_public(scalar: &[u8]) -> Result<Secret> {
    library()?.import(X25519, DEFAULT, &[Param::octets(c"priv", scalar)])?.octets(c"pub")
}

/// A peer's key of small order gives zeros, as on any back end: it is the peer's fault, not ours.
pub fn x25519(scalar: &[u8], peer: &[u8]) -> Result<Secret> {
    let library = library()?;
    let peer = [Param::octets(c"pub", peer)];
    // Given any public key, OpenSSL spends no multiplication on finding the true one.
    let own = library.import(X25519, DEFAULT, &[Param::octets(c"priv", scalar), peer[0]])?;
    let mut exchange = own.key_exchange(DEFAULT, &library.import(X25519, DEFAULT, &peer)?)?;
    let secret = quietly(|| filled(32, |secret| exchange.derive(secret)));
    Ok(secret.unwrap_or_else(|_| vec![0; 32].into()))
}

pub fn ml_kem_keygen(seed: &[u8]) -> Result<Secret> {
    library()?.generate(ML_KEM, DEFAULT, &[Param::octets(c"seed", seed)])?.octets(c"priv")
}

/// Checks the key, as FIPS 203 asks.
pub fn ml_kem_import(private: &[u8]) -> Result<Pkey<'static>> {
    library()?.import(ML_KEM, DEFAULT, &[Param::octets(c"priv", private)])
}

pub fn ml_kem_encapsulate(public: &[u8], coins: &[u8]) -> Result<Secret> {
    let key = library()?.import(ML_KEM, DEFAULT, &[Param::octets(c"pub", public)])?;
    let mut encapsulation = key.encapsulation(DEFAULT, &[Param::octets(c"ikme", coins)])?;
    filled(CIPHERTEXT_BYTES + 32, |output| {
        let (ciphertext, secret) = output.split_at_mut(CIPHERTEXT_BYTES);
        encapsulation.encapsulate(ciphertext, secret)
    })
}

pub fn encapsulation_key(private: &[u8]) -> &[u8] {
    &private[VECTOR_BYTES..][..ENCAPSULATION_KEY_BYTES]
}

pub fn hash(digest: Digest, parts: &[&[u8]]) -> Result<Vec<u8>> {
    static HASHES: [OnceLock<Hash>; 3] = [const { OnceLock::new() }; 3];
    let name = [c"SHA2-256", c"SHA2-384", c"SHA2-512"][digest as usize];
    let hash = once(&HASHES[digest as usize], || Hash::fetch(library()?, name, DEFAULT))?;
    let mut output = vec![0; digest.bytes()];
    hash.hash(parts, &mut output).map(|()| output)
}

pub fn shake256(parts: &[&[u8]], output: &mut [u8]) -> Result<()> {
    static SHAKE: OnceLock<Hash> = OnceLock::new();
    once(&SHAKE, || Hash::fetch(library()?, c"SHAKE-256", DEFAULT))?.hash(parts, output)
}

/// Makes the value outside the lock, so that a fork is unlikely to find that held.
pub fn once<T>(cell: &'static OnceLock<T>, make: impl FnOnce() -> Result<T>) -> Result<&'static T> {
    match cell.get() {
        Some(value) => Ok(value),
        None => make().map(|value| cell.get_or_init(|| value)),
    }
}

fn filled<T>(bytes: usize, fill: impl FnOnce(&mut [u8]) -> Result<T>) -> Result<Secret> {
    let mut output = Secret::new(vec![0; bytes]);
    fill(&mut output).map(|_| output)
}
