//! Public keys as certificates carry them. No provider is needed, so Falcon's can be read anywhere.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};

use crate::identity::certificates;
use crate::wire::KeyId;

const REFERENCE_LABEL: &str = "TLSLAB KEY REFERENCE";
const PEM_LINE_BYTES: usize = 48;

const INTEGER: u8 = 0x02;
const BIT_STRING: u8 = 0x03;
const OBJECT_IDENTIFIER: u8 = 0x06;
const SEQUENCE: u8 = 0x30;
const VERSION: u8 = 0xa0;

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
        Self::parse(subject_key(der).ok_or("it is not an X.509 certificate")?)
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

/// RSAPublicKey, from big-endian numbers without leading zeros.
pub fn rsa_bits(modulus: &[u8], exponent: &[u8]) -> Vec<u8> {
    let integer = |number: &[u8]| match number {
        [0x80..=0xff, ..] => element(INTEGER, &[&[0], number].concat()),
        _ => element(INTEGER, number),
    };
    element(SEQUENCE, &[integer(modulus), integer(exponent)].concat())
}

fn element(tag: u8, contents: &[u8]) -> Vec<u8> {
    let header: &[u8] = match (contents.len() as u16).to_be_bytes() {
        [0, short @ 0..=0x7f] => &[tag, short],
        [0, long] => &[tag, 0x81, long],
        [high, low] => &[tag, 0x82, high, low],
    };
    [header, contents].concat()
}

fn subject_key(mut certificate: &[u8]) -> Option<&[u8]> {
    let mut signed = take(&mut take(&mut certificate, SEQUENCE)?, SEQUENCE)?;
    // Version 1 has no such field.
    take(&mut signed, VERSION);
    // The serial number, then the algorithm, issuer, validity and subject.
    for tag in [INTEGER, SEQUENCE, SEQUENCE, SEQUENCE, SEQUENCE] {
        take(&mut signed, tag)?;
    }
    let from_key = signed;
    take(&mut signed, SEQUENCE)?;
    Some(&from_key[..from_key.len() - signed.len()])
}

fn oid_and_bits(mut der: &[u8]) -> Option<(&[u8], &[u8])> {
    let mut fields = take(&mut der, SEQUENCE)?;
    let oid = take(&mut take(&mut fields, SEQUENCE)?, OBJECT_IDENTIFIER)?;
    Some((oid, take(&mut fields, BIT_STRING)?.strip_prefix(&[0])?))
}

/// Moves past the first element if it has this tag, and returns its contents.
fn take<'a>(der: &mut &'a [u8], tag: u8) -> Option<&'a [u8]> {
    let (length, rest) = match der.strip_prefix(&[tag])? {
        [short @ 0..=0x7f, rest @ ..] => (u16::from(*short), rest),
        [0x81, long, rest @ ..] => (u16::from(*long), rest),
        [0x82, high, low, rest @ ..] => (u16::from_be_bytes([*high, *low]), rest),
        _ => return None,
    };
    let contents;
    (contents, *der) = rest.split_at_checked(length.into())?;
    Some(contents)
}
