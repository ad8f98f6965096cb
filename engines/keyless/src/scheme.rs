//! The ways to sign, and how a request names each.

use std::ffi::CStr;

use crate::public_key::KeyType;
use crate::wire::{self, KeyId, Message, Refusal};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheme {
    RsaPkcs1(Hash),
    /// MGF1 uses the same hash, and the salt is as long as the digest.
    RsaPss(Hash),
    Ecdsa(Hash),
    Ed25519,
    /// With an empty context.
    MlDsa65,
    Falcon512,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hash {
    Md5Sha1,
    Sha1,
    Sha224,
    Sha256,
    Sha384,
    Sha512,
}

/// Each scheme with its opcode and function. The last two are tlslab's extension.
pub const SCHEMES: [(Scheme, u8, &str); 18] = [
    (Scheme::RsaPss(Hash::Sha256), 0x35, ""),
    (Scheme::RsaPss(Hash::Sha384), 0x36, ""),
    (Scheme::RsaPss(Hash::Sha512), 0x37, ""),
    (Scheme::RsaPkcs1(Hash::Md5Sha1), 0x02, ""),
    (Scheme::RsaPkcs1(Hash::Sha1), 0x03, ""),
    (Scheme::RsaPkcs1(Hash::Sha224), 0x04, ""),
    (Scheme::RsaPkcs1(Hash::Sha256), 0x05, ""),
    (Scheme::RsaPkcs1(Hash::Sha384), 0x06, ""),
    (Scheme::RsaPkcs1(Hash::Sha512), 0x07, ""),
    (Scheme::Ecdsa(Hash::Md5Sha1), 0x12, ""),
    (Scheme::Ecdsa(Hash::Sha1), 0x13, ""),
    (Scheme::Ecdsa(Hash::Sha224), 0x14, ""),
    (Scheme::Ecdsa(Hash::Sha256), 0x15, ""),
    (Scheme::Ecdsa(Hash::Sha384), 0x16, ""),
    (Scheme::Ecdsa(Hash::Sha512), 0x17, ""),
    (Scheme::Ed25519, 0x18, ""),
    (Scheme::MlDsa65, wire::CUSTOM, "tlslab.sign.mldsa65"),
    (Scheme::Falcon512, wire::CUSTOM, "tlslab.sign.falcon512"),
];

impl Scheme {
    pub fn asked_by(request: &Message) -> Result<Self, Refusal> {
        if matches!(request.opcode, wire::RESPONSE | wire::PONG | wire::ERROR) {
            return Err(Refusal::UNEXPECTED_OPCODE);
        }
        let found = SCHEMES.iter().find(|&&(_, opcode, function)| {
            opcode == request.opcode
                && (opcode != wire::CUSTOM || function.as_bytes() == request.function)
        });
        found.map(|entry| entry.0).ok_or(Refusal::BAD_OPCODE)
    }

    /// `input` is the digest if the scheme has a hash, and else the message. Some pairs of padding
    /// and hash have no opcode.
    pub fn request<'a>(self, key: &'a KeyId, input: &'a [u8]) -> Option<Message<'a>> {
        let &(_, opcode, function) = SCHEMES.iter().find(|entry| entry.0 == self)?;
        Some(Message { opcode, payload: input, key: Some(key), function: function.as_bytes() })
    }

    pub fn hash(self) -> Option<Hash> {
        match self {
            Self::RsaPkcs1(hash) | Self::RsaPss(hash) | Self::Ecdsa(hash) => Some(hash),
            Self::Ed25519 | Self::MlDsa65 | Self::Falcon512 => None,
        }
    }

    pub fn key_type(self) -> KeyType {
        match self {
            Self::RsaPkcs1(_) | Self::RsaPss(_) => KeyType::Rsa,
            Self::Ecdsa(_) => KeyType::Ecdsa,
            Self::Ed25519 => KeyType::Ed25519,
            Self::MlDsa65 => KeyType::MlDsa65,
            Self::Falcon512 => KeyType::Falcon512,
        }
    }
}

impl Hash {
    /// As OpenSSL knows it.
    pub fn name(self) -> &'static CStr {
        match self {
            Self::Md5Sha1 => c"MD5-SHA1",
            Self::Sha1 => c"SHA1",
            Self::Sha224 => c"SHA224",
            Self::Sha256 => c"SHA256",
            Self::Sha384 => c"SHA384",
            Self::Sha512 => c"SHA512",
        }
    }

    pub fn digest_bytes(self) -> usize {
        match self {
            Self::Md5Sha1 => 36,
            Self::Sha1 => 20,
            Self::Sha224 => 28,
            Self::Sha256 => 32,
            Self::Sha384 => 48,
            Self::Sha512 => 64,
        }
    }
}
