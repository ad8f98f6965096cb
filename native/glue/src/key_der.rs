//! The DER of PKCS #8 (RFC 5958) and SubjectPublicKeyInfo (RFC 5280) for keys that are byte strings.

use der::asn1::{AnyRef, BitStringRef};
use der::{Decode, Encode, Result, Tag, Tagged};

use crate::params::Secret;

const REFERENCE_MARK: &[u8] = b"reference";

/// What a piece of DER turned out to hold.
#[derive(Debug, PartialEq, Eq)]
pub enum Found<'a> {
    Key(&'a [u8]),
    /// It names our algorithm, and the rest is wrong.
    Malformed,
    SomethingElse,
}

pub fn write_private(oid: &[u8], key: &[u8]) -> Result<Secret> {
    let (algorithm, field) = (oid_element(oid)?, encode(&AnyRef::new(Tag::OctetString, key)?)?);
    encode(&[
        AnyRef::new(Tag::Integer, &[0])?,
        AnyRef::new(Tag::Sequence, &algorithm)?,
        AnyRef::new(Tag::OctetString, &field)?,
    ])
}

pub fn write_public(oid: &[u8], key: &[u8]) -> Result<Secret> {
    let (algorithm, bits) = (oid_element(oid)?, BitStringRef::from_bytes(key)?.to_der()?);
    encode(&[AnyRef::new(Tag::Sequence, &algorithm)?, AnyRef::from_der(&bits)?])
}

/// Attributes and the optional public key, which may follow the private key, are passed over.
pub fn read_private<'a>(oid: &[u8], der: &'a [u8]) -> Found<'a> {
    let fields = fields(der);
    let [version, algorithm, rest @ ..] = &fields[..] else {
        return Found::SomethingElse;
    };
    judge(oid, *algorithm, || {
        let key = AnyRef::from_der(contents(Tag::OctetString, *rest.first()?)?).ok()?;
        contents(Tag::Integer, *version).filter(|version| matches!(version, [0 | 1]))?;
        contents(Tag::OctetString, key)
    })
}

pub fn read_public<'a>(oid: &[u8], der: &'a [u8]) -> Found<'a> {
    let fields = fields(der);
    let [algorithm, rest @ ..] = &fields[..] else {
        return Found::SomethingElse;
    };
    judge(oid, *algorithm, || match rest {
        [bits] => bits.decode_as::<BitStringRef>().ok()?.as_bytes(),
        _ => None,
    })
}

/// A key reference between its two decoders. The mark keeps a plain public key from passing for one.
pub fn write_reference(public: &[u8]) -> Result<Secret> {
    encode(&[AnyRef::new(Tag::Utf8String, REFERENCE_MARK)?, AnyRef::new(Tag::OctetString, public)?])
}

/// The SubjectPublicKeyInfo in a key reference, if it names this algorithm.
pub fn read_reference<'a>(oid: &[u8], der: &'a [u8]) -> Option<&'a [u8]> {
    let [mark, public] = fields(der)[..] else { return None };
    let public = contents(Tag::OctetString, public)?;
    let ours = read_public(oid, public) != Found::SomethingElse;
    (ours && contents(Tag::Utf8String, mark)? == REFERENCE_MARK).then_some(public)
}

fn judge<'a>(oid: &[u8], algorithm: AnyRef, key: impl FnOnce() -> Option<&'a [u8]>) -> Found<'a> {
    let is_ours = |name: AnyRef| contents(Tag::ObjectIdentifier, name) == Some(oid);
    match algorithm.decode_as::<Vec<AnyRef>>().unwrap_or_default()[..] {
        [name] if is_ours(name) => key().map_or(Found::Malformed, Found::Key),
        [name, ..] if is_ours(name) => Found::Malformed,
        _ => Found::SomethingElse,
    }
}

/// Of a SEQUENCE. Anything else has none.
fn fields(der: &[u8]) -> Vec<AnyRef<'_>> {
    Vec::from_der(der).unwrap_or_default()
}

fn contents(tag: Tag, element: AnyRef<'_>) -> Option<&[u8]> {
    (element.tag() == tag).then(|| element.value())
}

fn oid_element(oid: &[u8]) -> Result<Vec<u8>> {
    AnyRef::new(Tag::ObjectIdentifier, oid)?.to_der()
}

fn encode(value: &impl Encode) -> Result<Secret> {
    // Sized once: growing would leave a copy behind that is never wiped.
    let mut der = Secret::new(vec![0; value.encoded_len()?.try_into()?]);
    value.encode_to_slice(&mut der)?;
    Ok(der)
}

#[cfg(test)]
mod tests {
    use super::*;

    const OID: &[u8] = &[0x2b, 0x65, 0x6e];

    #[test]
    fn keys_of_every_length_form_read_back() {
        for length in (0..300).chain([4000]) {
            let key = vec![7; length];
            assert_eq!(read_private(OID, &write_private(OID, &key).unwrap()), Found::Key(&key));
            assert_eq!(read_public(OID, &write_public(OID, &key).unwrap()), Found::Key(&key));
        }
    }

    #[test]
    fn another_algorithm_or_structure_is_left_to_other_decoders() {
        assert_eq!(read_public(&[0x2b], &write_public(OID, &[1]).unwrap()), Found::SomethingElse);
        assert_eq!(read_public(OID, &write_private(OID, &[1]).unwrap()), Found::SomethingElse);
        assert_eq!(read_private(OID, &write_public(OID, &[1]).unwrap()), Found::SomethingElse);
    }

    #[test]
    fn no_truncation_and_no_change_to_the_framing_yields_the_key() {
        let key = [7; 200];
        let der = write_public(OID, &key).unwrap();
        for length in 0..der.len() {
            assert_eq!(read_public(OID, &der[..length]), Found::SomethingElse);
        }
        for bit in 0..8 * (der.len() - key.len()) {
            let mut changed = der.to_vec();
            changed[bit / 8] ^= 1 << (bit % 8);
            assert!(!matches!(read_public(OID, &changed), Found::Key(_)), "bit {bit}");
        }
    }
}
