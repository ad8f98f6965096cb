//! What can be timed.

use {Cipher::*, Exchange::*, Hash::*, Scheme::*, Task::*};

/// I, q, i, j and the previous hash: RFC 8554, section 4.3.
pub const CHAIN_BYTES: usize = 55;

/// An algorithm's operations are adjacent, and its first is the default.
pub const PRIMITIVES: &[Primitive] = &[
    // A TLS 1.3 server signs with PSS; the certificates that clients verify use PKCS #1 v1.5.
    primitive("RSA-2048", Sign(Rsa { bits: 2048, pss: true })),
    primitive("RSA-2048", Verify(Rsa { bits: 2048, pss: false })),
    primitive("RSA-3072", Sign(Rsa { bits: 3072, pss: true })),
    primitive("RSA-3072", Verify(Rsa { bits: 3072, pss: false })),
    primitive("RSA-4096", Sign(Rsa { bits: 4096, pss: true })),
    primitive("RSA-4096", Verify(Rsa { bits: 4096, pss: false })),
    primitive("ECDSA-P256", Sign(P256)),
    primitive("ECDSA-P256", Verify(P256)),
    primitive("ECDSA-P384", Sign(P384)),
    primitive("ECDSA-P384", Verify(P384)),
    primitive("Ed25519", Sign(Ed25519)),
    primitive("Ed25519", Verify(Ed25519)),
    primitive("ML-DSA-65", Sign(MlDsa65)),
    primitive("ML-DSA-65", Verify(MlDsa65)),
    primitive("Falcon-512", Sign(Falcon512)),
    primitive("Falcon-512", Verify(Falcon512)),
    primitive("SLH-DSA-SHA2-128s", Sign(SlhDsaSmall)),
    primitive("SLH-DSA-SHA2-128s", Verify(SlhDsaSmall)),
    primitive("SLH-DSA-SHA2-128f", Sign(SlhDsaFast)),
    primitive("SLH-DSA-SHA2-128f", Verify(SlhDsaFast)),
    primitive("X25519", Open(X25519)),
    primitive("X25519", Keygen(X25519)),
    primitive("ML-KEM-768", Encapsulate),
    primitive("ML-KEM-768", Open(MlKem768)),
    primitive("ML-KEM-768", Keygen(MlKem768)),
    primitive("SHA2-256", Digest(Sha256)),
    primitive("SHA2-256", Chain),
    primitive("SHA2-512", Digest(Sha512)),
    primitive("SHA3-256", Digest(Sha3)),
    primitive("AES-128-GCM", Encrypt(Aes128Gcm)),
    primitive("AES-256-GCM", Encrypt(Aes256Gcm)),
    primitive("AES-128-XTS", Encrypt(Aes128Xts)),
];

#[derive(Clone, Copy)]
pub struct Primitive {
    pub algorithm: &'static str,
    pub task: Task,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Task {
    Sign(Scheme),
    Verify(Scheme),
    Keygen(Exchange),
    /// Gets the shared secret from a private key and the peer's share or ciphertext.
    Open(Exchange),
    Encapsulate,
    Digest(Hash),
    Chain,
    Encrypt(Cipher),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Scheme {
    Rsa { bits: usize, pss: bool },
    P256,
    P384,
    Ed25519,
    MlDsa65,
    Falcon512,
    SlhDsaSmall,
    SlhDsaFast,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Exchange {
    X25519,
    MlKem768,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Hash {
    Sha256,
    Sha512,
    Sha3,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Cipher {
    Aes128Gcm,
    Aes256Gcm,
    Aes128Xts,
}

impl Task {
    pub fn operation(self) -> &'static str {
        match self {
            Sign(_) => "sign",
            Verify(_) => "verify",
            Keygen(_) => "keygen",
            Open(X25519) => "derive",
            Open(MlKem768) => "decapsulate",
            Encapsulate => "encapsulate",
            Digest(_) => "digest",
            Chain => "chain",
            Encrypt(_) => "encrypt",
        }
    }
}

pub fn algorithms() -> Vec<&'static str> {
    let mut names: Vec<_> = PRIMITIVES.iter().map(|it| it.algorithm).collect();
    names.dedup();
    names
}

pub fn primitives_of(algorithm: &str) -> impl Iterator<Item = Primitive> {
    PRIMITIVES.iter().copied().filter(move |it| it.algorithm.eq_ignore_ascii_case(algorithm))
}

pub fn operations_of(algorithm: &str) -> Vec<&'static str> {
    primitives_of(algorithm).map(|it| it.task.operation()).collect()
}

const fn primitive(algorithm: &'static str, task: Task) -> Primitive {
    Primitive { algorithm, task }
}
