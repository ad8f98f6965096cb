//! Frames of the keyless protocol.
//!
//! A frame is a header (version 1.0, the body's length in 2 bytes, an id in 4) and a body of items
//! (a tag, a length in 2 bytes, a value). Numbers are big-endian. An answer repeats the id.

use std::fmt;

pub const HEADER_BYTES: usize = 8;
/// The largest frame that is read or written. The format itself would allow 64 KiB.
pub const MAX_FRAME_BYTES: usize = 16 * 1024;
/// Shorter frames are padded to this, so that their length does not tell what they ask.
pub const PADDED_BYTES: usize = 1024;

pub const CUSTOM: u8 = 0x24;
pub const RESPONSE: u8 = 0xf0;
pub const PING: u8 = 0xf1;
pub const PONG: u8 = 0xf2;
pub const ERROR: u8 = 0xff;

const MAJOR_VERSION: u8 = 1;
const ITEM_HEADER_BYTES: usize = 3;
const TAG_KEY: u8 = 0x04;
const TAG_OPCODE: u8 = 0x11;
const TAG_PAYLOAD: u8 = 0x12;
const TAG_FUNCTION: u8 = 0x13;
const TAG_PADDING: u8 = 0x20;

/// The subject key identifier: SHA-1 of a public key's BIT STRING.
pub type KeyId = [u8; 20];

/// A body's items. Those that we have no use for, such as the server's name, are skipped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Message<'a> {
    pub opcode: u8,
    pub payload: &'a [u8],
    pub key: Option<&'a KeyId>,
    /// Names the operation when the opcode is [`CUSTOM`].
    pub function: &'a [u8],
}

#[derive(Debug, PartialEq, Eq)]
pub struct Frame<'a> {
    pub id: u32,
    pub body: &'a [u8],
}

/// A header after which the stream cannot be followed.
#[derive(Debug, PartialEq, Eq)]
pub struct BadHeader {
    pub id: u32,
    pub refusal: Refusal,
}

/// The one byte of an [`ERROR`]'s payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Refusal(pub u8);

#[derive(Debug, PartialEq, Eq)]
pub struct TooLong;

impl<'a> Frame<'a> {
    /// The frame at the start of `stream`, if all of it is there.
    pub fn first(stream: &'a [u8]) -> Result<Option<Self>, BadHeader> {
        let Some((&[major, _, high, low, id @ ..], rest)) =
            stream.split_first_chunk::<HEADER_BYTES>()
        else {
            return Ok(None);
        };
        let id = u32::from_be_bytes(id);
        let length = usize::from(u16::from_be_bytes([high, low]));
        let refusal = if major != MAJOR_VERSION {
            Refusal::VERSION
        } else if HEADER_BYTES + length > MAX_FRAME_BYTES {
            Refusal::FORMAT
        } else {
            return Ok(rest.get(..length).map(|body| Self { id, body }));
        };
        Err(BadHeader { id, refusal })
    }

    pub fn bytes(&self) -> usize {
        HEADER_BYTES + self.body.len()
    }
}

impl<'a> Message<'a> {
    pub fn new(opcode: u8, payload: &'a [u8]) -> Self {
        Self { opcode, payload, ..Self::default() }
    }

    pub fn parse(mut body: &'a [u8]) -> Result<Self, Refusal> {
        let (mut opcode, mut payload, mut key, mut function) = (None, None, None, None);
        while !body.is_empty() {
            let (&[tag, high, low], rest) = body.split_first_chunk().ok_or(Refusal::FORMAT)?;
            let length = u16::from_be_bytes([high, low]).into();
            let value;
            (value, body) = rest.split_at_checked(length).ok_or(Refusal::FORMAT)?;
            let item = match tag {
                TAG_OPCODE => &mut opcode,
                TAG_PAYLOAD => &mut payload,
                TAG_KEY => &mut key,
                TAG_FUNCTION => &mut function,
                _ => continue,
            };
            if item.replace(value).is_some() {
                return Err(Refusal::FORMAT);
            }
        }
        let Some(&[opcode]) = opcode else {
            return Err(Refusal::FORMAT);
        };
        let key = key.map(TryInto::try_into).transpose();
        Ok(Self {
            opcode,
            payload: payload.unwrap_or_default(),
            key: key.map_err(|_| Refusal::FORMAT)?,
            function: function.unwrap_or_default(),
        })
    }

    /// Appends the message's frame to `stream`, or nothing.
    pub fn write(&self, id: u32, stream: &mut Vec<u8>) -> Result<(), TooLong> {
        let items = [
            (TAG_OPCODE, &[self.opcode][..]),
            (TAG_PAYLOAD, self.payload),
            (TAG_KEY, self.key.map_or(&[][..], |key| key)),
            (TAG_FUNCTION, self.function),
        ];
        let items = items.iter().filter(|(_, value)| !value.is_empty());
        let bytes = items
            .clone()
            .fold(HEADER_BYTES, |sum, (_, value)| sum + ITEM_HEADER_BYTES + value.len());
        if bytes > MAX_FRAME_BYTES {
            return Err(TooLong);
        }
        let padding = (bytes < PADDED_BYTES).then(|| {
            let length = (PADDED_BYTES - bytes).saturating_sub(ITEM_HEADER_BYTES);
            (TAG_PADDING, &[0; PADDED_BYTES][..length])
        });
        let padded = bytes + padding.map_or(0, |(_, zeros)| ITEM_HEADER_BYTES + zeros.len());

        stream.extend([MAJOR_VERSION, 0]);
        stream.extend(((padded - HEADER_BYTES) as u16).to_be_bytes());
        stream.extend(id.to_be_bytes());
        for (tag, value) in items.copied().chain(padding) {
            stream.push(tag);
            stream.extend((value.len() as u16).to_be_bytes());
            stream.extend_from_slice(value);
        }
        Ok(())
    }
}

impl Refusal {
    pub const CRYPTO: Self = Self(1);
    pub const KEY_NOT_FOUND: Self = Self(2);
    pub const VERSION: Self = Self(4);
    pub const BAD_OPCODE: Self = Self(5);
    pub const UNEXPECTED_OPCODE: Self = Self(6);
    pub const FORMAT: Self = Self(7);
    pub const INTERNAL: Self = Self(8);
}

impl fmt::Display for Refusal {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match *self {
            Self::CRYPTO => "the key cannot sign this",
            Self::KEY_NOT_FOUND => "the key server does not hold this key",
            Self::VERSION => "the protocol's version is not 1",
            Self::BAD_OPCODE => "the key server lacks this operation",
            Self::UNEXPECTED_OPCODE => "an answer came in place of a request",
            Self::FORMAT => "a frame is malformed or too long",
            Self::INTERNAL => "the key server had an internal error",
            Self(code) => return write!(out, "the key server gave error {code}"),
        })
    }
}
