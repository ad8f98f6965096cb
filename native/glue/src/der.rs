//! The DER of PKCS #8 (RFC 5958) and SubjectPublicKeyInfo (RFC 5280) for keys that are byte strings.

use crate::key::Secret;

pub const SEQUENCE: u8 = 0x30;
const INTEGER: u8 = 0x02;
const BIT_STRING: u8 = 0x03;
const OCTET_STRING: u8 = 0x04;
const OBJECT_IDENTIFIER: u8 = 0x06;
/// A UTF8String.
const REFERENCE_MARK: &[u8] = b"\x0c\x09reference";

/// What a piece of DER turned out to hold.
#[derive(Debug, PartialEq, Eq)]
pub enum Found<'a> {
    Key(&'a [u8]),
    /// It names our algorithm, and the rest is wrong.
    Malformed,
    SomethingElse,
}

pub fn write_private(oid: &[u8], key: &[u8]) -> Secret {
    let field = element(OCTET_STRING, &[&element(OCTET_STRING, &[key])]);
    element(SEQUENCE, &[&element(INTEGER, &[&[0]]), &algorithm(oid), &field])
}

pub fn write_public(oid: &[u8], key: &[u8]) -> Secret {
    element(SEQUENCE, &[&algorithm(oid), &element(BIT_STRING, &[&[0], key])])
}

/// Attributes and the optional public key, which may follow the private key, are passed over.
pub fn read_private<'a>(oid: &[u8], der: &'a [u8]) -> Found<'a> {
    let fields = take(SEQUENCE, der).and_then(|(fields, _)| take(INTEGER, fields));
    let Some((version, rest)) = fields else {
        return Found::SomethingElse;
    };
    after_algorithm(oid, rest, |rest| {
        let (field, _) = take(OCTET_STRING, rest)?;
        let (key, trailing) = take(OCTET_STRING, field)?;
        (matches!(version, [0 | 1]) && trailing.is_empty()).then_some(key)
    })
}

pub fn read_public<'a>(oid: &[u8], der: &'a [u8]) -> Found<'a> {
    let Some((fields, _)) = take(SEQUENCE, der) else {
        return Found::SomethingElse;
    };
    after_algorithm(oid, fields, |rest| match take(BIT_STRING, rest)? {
        ([0, key @ ..], []) => Some(key),
        _ => None,
    })
}

/// A key reference between its two decoders. The mark keeps a plain public key from passing for one.
pub fn write_reference(public: &[u8]) -> Secret {
    element(SEQUENCE, &[REFERENCE_MARK, public])
}

/// The SubjectPublicKeyInfo in a key reference, if it names this algorithm.
pub fn read_reference<'a>(oid: &[u8], der: &'a [u8]) -> Option<&'a [u8]> {
    let public = take(SEQUENCE, der)?.0.strip_prefix(REFERENCE_MARK)?;
    let (algorithm, _) = take(SEQUENCE, take(SEQUENCE, public)?.0)?;
    (take(OBJECT_IDENTIFIER, algorithm)?.0 == oid).then_some(public)
}

/// The lengths of an element's header and contents. No key here needs more than two length bytes.
pub fn lengths(der: &[u8]) -> Option<(usize, usize)> {
    match *der {
        [_, short @ 0..=0x7f, ..] => Some((2, short.into())),
        [_, 0x81, long @ 0x80..=0xff, ..] => Some((3, long.into())),
        [_, 0x82, high @ 1..=0xff, low, ..] => Some((4, u16::from_be_bytes([high, low]).into())),
        _ => None,
    }
}

fn after_algorithm<'a>(
    oid: &[u8],
    der: &'a [u8],
    read: impl FnOnce(&'a [u8]) -> Option<&'a [u8]>,
) -> Found<'a> {
    let Some((algorithm, rest)) = take(SEQUENCE, der) else {
        return Found::SomethingElse;
    };
    match take(OBJECT_IDENTIFIER, algorithm) {
        Some((found, [])) if found == oid => read(rest).map_or(Found::Malformed, Found::Key),
        Some((found, _)) if found == oid => Found::Malformed,
        _ => Found::SomethingElse,
    }
}

/// The contents of the first element, if it has this tag, and what follows it.
fn take(tag: u8, der: &[u8]) -> Option<(&[u8], &[u8])> {
    let (header, contents) = lengths(der).filter(|_| der[0] == tag)?;
    der[header..].split_at_checked(contents)
}

fn algorithm(oid: &[u8]) -> Secret {
    element(SEQUENCE, &[&element(OBJECT_IDENTIFIER, &[oid])])
}

fn element(tag: u8, parts: &[&[u8]]) -> Secret {
    let length: usize = parts.iter().map(|part| part.len()).sum();
    // Sized once: growing would leave a copy behind that is never wiped.
    let mut der = Secret::new(Vec::with_capacity(length + 4));
    match u16::try_from(length).expect("a key is under 64 KB").to_be_bytes() {
        [0, short @ 0..=0x7f] => der.extend([tag, short]),
        [0, long] => der.extend([tag, 0x81, long]),
        [high, low] => der.extend([tag, 0x82, high, low]),
    }
    parts.iter().for_each(|part| der.extend_from_slice(part));
    der
}

#[cfg(test)]
mod tests {
    use super::*;

    const OID: &[u8] = &[0x2b, 0x65, 0x6e];

    #[test]
    fn keys_of_every_length_form_read_back() {
        for length in (0..300).chain([4000]) {
            let key = vec![7; length];
            assert_eq!(read_private(OID, &write_private(OID, &key)), Found::Key(&key));
            assert_eq!(read_public(OID, &write_public(OID, &key)), Found::Key(&key));
        }
    }

    #[test]
    fn another_algorithm_or_structure_is_left_to_other_decoders() {
        assert_eq!(read_public(&[0x2b], &write_public(OID, &[1])), Found::SomethingElse);
        assert_eq!(read_public(OID, &write_private(OID, &[1])), Found::SomethingElse);
        assert_eq!(read_private(OID, &write_public(OID, &[1])), Found::SomethingElse);
    }

    #[test]
    fn no_truncation_and_no_change_to_the_framing_yields_the_key() {
        let key = [7; 200];
        let der = write_public(OID, &key);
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
