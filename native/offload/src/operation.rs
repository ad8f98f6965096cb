//! What a back end can be asked to do.

use support::algorithms::{self, Exchange, Named, Signature};

/// One kind of request. Inputs and outputs are the byte strings of the standards, joined in the
/// order given. The provider supplies all randomness, so each but the last two has one answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// scalar (32, not yet clamped) → public key (32).
    X25519Keygen,
    /// scalar (32), peer's key (32) → secret (32). The provider refuses a secret of zero.
    X25519Derive,
    /// d (32), z (32) → decapsulation key (2400), which holds the encapsulation key.
    MlKemKeygen,
    /// encapsulation key (1184, already checked), m (32) → ciphertext (1088), secret (32).
    MlKemEncapsulate,
    /// decapsulation key (2400), ciphertext (1088) → secret (32).
    MlKemDecapsulate,
    /// encapsulation key (1184), peer's X25519 key (32), m (32), scalar (32) →
    /// ciphertext (1088), own X25519 key (32), ML-KEM secret (32), X25519 secret (32).
    HybridEncapsulate,
    /// padded message (256, big-endian, below n) → its d-th power (256). Has a key.
    RsaSign,
    /// μ (64), rnd (32) → signature (3309). Has a key.
    MlDsaSign,
    /// k (32, big-endian, from 1 to n − 1) → r (32), k⁻¹ mod n (32), both big-endian.
    P256Nonce,
    /// A digest or a message, as the request's [`Scheme`] says → the signature as TLS carries it.
    /// Has a key, whose private half the provider may lack.
    RemoteSign,
    /// message → digest (32).
    Sha256,
}

/// How a [`Operation::RemoteSign`] request is to be signed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheme {
    /// The input is the digest.
    RsaPkcs1(Digest),
    /// The input is the digest. MGF1 uses the same function, and the salt is as long as the digest.
    RsaPss(Digest),
    /// The input is the digest, and the signature is DER.
    Ecdsa(Digest),
    /// The input is the message, and the context string is empty.
    MlDsa65,
    /// The input is the message.
    Falcon512,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Digest {
    Sha256,
    Sha384,
    Sha512,
}

impl Operation {
    pub const ALL: [Self; 11] = [
        Self::X25519Keygen,
        Self::X25519Derive,
        Self::MlKemKeygen,
        Self::MlKemEncapsulate,
        Self::MlKemDecapsulate,
        Self::HybridEncapsulate,
        Self::RsaSign,
        Self::MlDsaSign,
        Self::P256Nonce,
        Self::RemoteSign,
        Self::Sha256,
    ];
    /// The handshake's operations, with keys that the provider holds.
    pub const LOCAL: &[Self] = Self::ALL.split_at(9).0;

    /// `None` where the length varies.
    pub const fn input_bytes(self) -> Option<usize> {
        self.lengths().0
    }

    /// `None` where the length varies.
    pub const fn output_bytes(self) -> Option<usize> {
        self.lengths().1
    }

    const fn lengths(self) -> (Option<usize>, Option<usize>) {
        let (input, output) = match self {
            Self::X25519Keygen => (32, 32),
            Self::X25519Derive => (64, 32),
            Self::MlKemKeygen => (64, 2400),
            Self::MlKemEncapsulate => (1216, 1120),
            Self::MlKemDecapsulate => (3488, 32),
            Self::HybridEncapsulate => (1280, 1184),
            Self::RsaSign => (256, 256),
            Self::MlDsaSign => (96, 3309),
            Self::P256Nonce => (32, 64),
            Self::RemoteSign => return (None, None),
            Self::Sha256 => return (None, Some(32)),
        };
        (Some(input), Some(output))
    }
}

impl Digest {
    pub(crate) const ALL: [Self; 3] = [Self::Sha256, Self::Sha384, Self::Sha512];

    pub const fn bytes(self) -> usize {
        match self {
            Self::Sha256 => 32,
            Self::Sha384 => 48,
            Self::Sha512 => 64,
        }
    }

    /// Takes OpenSSL's spellings.
    pub(crate) fn named(name: &str) -> Option<Self> {
        match &*name.to_ascii_uppercase() {
            "SHA256" | "SHA-256" | "SHA2-256" => Some(Self::Sha256),
            "SHA384" | "SHA-384" | "SHA2-384" => Some(Self::Sha384),
            "SHA512" | "SHA-512" | "SHA2-512" => Some(Self::Sha512),
            _ => None,
        }
    }
}

/// What the `algorithms` setting and the counters name.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Algorithm {
    X25519,
    MlKem,
    Rsa,
    MlDsa,
    Ecdsa,
    Falcon,
    Sha256,
    Rsa3072,
    Rsa4096,
    EcdsaP384,
}

impl Algorithm {
    /// Those that the setting can name.
    pub const ALL: [Self; 7] = [
        Self::X25519,
        Self::MlKem,
        Self::Rsa,
        Self::MlDsa,
        Self::Ecdsa,
        Self::Falcon,
        Self::Sha256,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::X25519 => Exchange::X25519.name(),
            Self::MlKem => Exchange::MlKem768.name(),
            Self::Rsa => Signature::Rsa2048.name(),
            Self::MlDsa => Signature::MlDsa65.name(),
            Self::Ecdsa => Signature::EcdsaP256.name(),
            Self::Falcon => Signature::Falcon512.name(),
            Self::Sha256 => algorithms::Digest::Sha256.name(),
            Self::Rsa3072 => Signature::Rsa3072.name(),
            Self::Rsa4096 => Signature::Rsa4096.name(),
            Self::EcdsaP384 => Signature::EcdsaP384.name(),
        }
    }

    /// The larger keys that come with it where a key server signs.
    pub fn larger(self) -> &'static [Self] {
        match self {
            Self::Rsa => &[Self::Rsa3072, Self::Rsa4096],
            Self::Ecdsa => &[Self::EcdsaP384],
            Self::X25519 | Self::MlKem | Self::MlDsa | Self::Falcon | Self::Sha256 => &[],
            Self::Rsa3072 | Self::Rsa4096 | Self::EcdsaP384 => &[],
        }
    }

    /// What it needs of a back end that has these operations.
    pub fn needs(self, available: &[Operation]) -> &'static [Operation] {
        use Operation::*;
        match self {
            Self::X25519 => &[X25519Keygen, X25519Derive],
            Self::MlKem => &[MlKemKeygen, MlKemEncapsulate, MlKemDecapsulate],
            Self::Sha256 => &[Sha256],
            Self::Falcon | Self::Rsa3072 | Self::Rsa4096 | Self::EcdsaP384 => &[RemoteSign],
            Self::Rsa | Self::MlDsa | Self::Ecdsa if available.contains(&RemoteSign) => {
                &[RemoteSign]
            }
            Self::Rsa => &[RsaSign],
            Self::MlDsa => &[MlDsaSign],
            Self::Ecdsa => &[P256Nonce],
        }
    }
}
