//! Public keys as certificates carry them. No provider is needed, so Falcon's can be read anywhere.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use der::asn1::{AnyRef, BitStringRef, UintRef};
use der::{Decode, Encode, Tag, Tagged};
use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};

use crate::identity::certificates;
use crate::wire::KeyId;

const REFERENCE_LABEL: &str = "TLSLAB KEY REFERENCE";
const PEM_LINE_BYTES: usize = 48;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyType {
    Rsa,
    Ecdsa,
    Ed25519,
    MlDsa65,
    Falcon512,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PublicKey {
    pub key_type: KeyType,
    /// The whole SubjectPublicKeyInfo.
    pub der: Vec<u8>,
    /// The contents of its BIT STRING.
    pub bits: Vec<u8>,
}

impl PublicKey {
    /// That of the first certificate in a PEM file.
    pub fn of_certificate_file(file: &Path) -> Result<Self, String> {
        Self::of_certificate(&certificates(file)?[0])
            .map_err(|why| format!("cannot use the certificate in {file:?}: {why}"))
    }

    pub fn of_certificate(der: &[u8]) -> Result<Self, &'static str> {
        Self::parse(&subject_key(der).ok_or("it is not an X.509 certificate")?)
    }

    /// Reads a SubjectPublicKeyInfo.
    pub fn parse(der: &[u8]) -> Result<Self, &'static str> {
        let (oid, bits) = oid_and_bits(der).ok_or("its public key is malformed")?;
        let key_type = match oid {
            [0x2a, 0x86, 0x48, 0x86, 0xf7, 0x0d, 0x01, 0x01, 0x01] => KeyType::Rsa,
            [0x2a, 0x86, 0x48, 0xce, 0x3d, 0x02, 0x01] => KeyType::Ecdsa,
            [0x2b, 0x65, 0x70] => KeyType::Ed25519,
            [0x60, 0x86, 0x48, 0x01, 0x65, 0x03, 0x04, 0x03, 0x12] => KeyType::MlDsa65,
            [0x2b, 0xce, 0x0f, 0x03, 0x0b] => KeyType::Falcon512,
            _ => return Err("the key must be RSA, ECDSA, Ed25519, ML-DSA-65 or Falcon-512"),
        };
        Ok(Self { key_type, der: der.to_vec(), bits: bits.to_vec() })
    }

    pub fn id(&self) -> KeyId {
        key_id(&self.bits)
    }

    /// The file that the provider takes in place of the private key.
    pub fn reference(&self) -> String {
        let lines = self.der.chunks(PEM_LINE_BYTES);
        let lines: String = lines.map(|line| BASE64_STANDARD.encode(line) + "\n").collect();
        format!("-----BEGIN {REFERENCE_LABEL}-----\n{lines}-----END {REFERENCE_LABEL}-----\n")
    }
}

/// RFC 5280, 4.2.1.2, method 1.
pub fn key_id(bits: &[u8]) -> KeyId {
    let mut id = KeyId::default();
    id.copy_from_slice(digest(&SHA1_FOR_LEGACY_USE_ONLY, bits).as_ref());
    id
}

/// RSAPublicKey, from big-endian numbers.
pub fn rsa_bits(modulus: &[u8], exponent: &[u8]) -> Vec<u8> {
    let encode = || [UintRef::new(modulus)?, UintRef::new(exponent)?].to_der();
    encode().expect("a key is far shorter than DER allows")
}

fn subject_key(certificate: &[u8]) -> Option<Vec<u8>> {
    let signed = *Vec::<AnyRef>::from_der(certificate).ok()?.first()?;
    let fields = signed.decode_as::<Vec<AnyRef>>().ok()?.into_iter();
    // It follows the serial number, the algorithm, the issuer, the validity and the subject.
    // Version 1 has no field for its version.
    fields.skip_while(|field| field.tag() != Tag::Integer).nth(5)?.to_der().ok()
}

fn oid_and_bits(der: &[u8]) -> Option<(&[u8], &[u8])> {
    let [algorithm, bits] = Vec::<AnyRef>::from_der(der).ok()?[..] else { return None };
    let oid = *algorithm.decode_as::<Vec<AnyRef>>().ok()?.first()?;
    let bits = bits.decode_as::<BitStringRef>().ok()?.as_bytes()?;
    (oid.tag() == Tag::ObjectIdentifier).then_some((oid.value(), bits))
}
