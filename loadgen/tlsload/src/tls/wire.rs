//! TLS framing: cutting a stream into records and messages, and reading their fields.

use crate::failure::{Cause, Failure};

pub const RECORD_HEADER: usize = 5;
pub const CHANGE_CIPHER_SPEC: u8 = 20;
pub const ALERT: u8 = 21;
pub const HANDSHAKE: u8 = 22;
pub const APPLICATION_DATA: u8 = 23;

pub const MESSAGE_HEADER: usize = 4;
pub const SERVER_HELLO: u8 = 2;
pub const NEW_SESSION_TICKET: u8 = 4;
pub const ENCRYPTED_EXTENSIONS: u8 = 8;
pub const CERTIFICATE: u8 = 11;
pub const CERTIFICATE_REQUEST: u8 = 13;
pub const CERTIFICATE_VERIFY: u8 = 15;
pub const FINISHED: u8 = 20;
pub const KEY_UPDATE: u8 = 24;

const LONGEST_RECORD: usize = (1 << 14) + 256;
/// TLS allows 16 MiB, which each open connection would have to hold.
const LONGEST_MESSAGE: usize = 1 << 20;

/// A length-prefixed unit of the stream.
#[derive(Clone, Copy)]
pub enum Unit {
    Record,
    Message,
}

/// Cuts a stream into whole units. It copies and allocates only for a unit that arrives in pieces.
#[derive(Default)]
pub struct Splitter {
    partial: Vec<u8>,
}

impl Splitter {
    /// Calls `each` with every unit, header included, that `data` completes.
    pub fn feed(
        &mut self,
        unit: Unit,
        mut data: &mut [u8],
        mut each: impl FnMut(&mut [u8]) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        while !data.is_empty() {
            if self.partial.is_empty() {
                let size = unit.size(data)?;
                if size <= data.len() {
                    let (whole, rest) = data.split_at_mut(size);
                    each(whole)?;
                    data = rest;
                    continue;
                }
            }
            let missing = unit.size(&self.partial)? - self.partial.len();
            let (piece, rest) = data.split_at_mut(missing.min(data.len()));
            self.partial.reserve_exact(missing);
            self.partial.extend_from_slice(piece);
            data = rest;
            if unit.size(&self.partial)? == self.partial.len() {
                each(&mut std::mem::take(&mut self.partial))?;
            }
        }
        Ok(())
    }
}

impl Unit {
    /// The size of the unit that `start` begins, or of a header while that is incomplete.
    fn size(self, start: &[u8]) -> Result<usize, Failure> {
        let (header, body, longest) = match (self, start) {
            (Self::Record, [kind, ..])
                if !(CHANGE_CIPHER_SPEC..=APPLICATION_DATA).contains(kind) =>
            {
                return Err(Cause::Protocol.with(format!(
                    "The server sent byte {kind:#04x} where a TLS record should begin: is this a TLS port?"
                )));
            }
            (Self::Record, [_, _, _, length @ ..]) if length.len() >= 2 => {
                (RECORD_HEADER, big_endian(&length[..2]), LONGEST_RECORD)
            }
            (Self::Message, [_, length @ ..]) if length.len() >= 3 => {
                (MESSAGE_HEADER, big_endian(&length[..3]), LONGEST_MESSAGE)
            }
            (Self::Record, _) => return Ok(RECORD_HEADER),
            (Self::Message, _) => return Ok(MESSAGE_HEADER),
        };
        match self {
            _ if body <= longest => Ok(header + body),
            Self::Record => Err(Cause::Protocol
                .with(format!("The server announced {body} bytes where {longest} is the limit."))),
            Self::Message => Err(Cause::OwnLimit.with(format!(
                "The server announced a message of {body} bytes, and tlsload holds only {longest}."
            ))),
        }
    }
}

/// Reads the fields of one message.
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    pub fn take(&mut self, count: usize) -> Result<&'a [u8], Failure> {
        let Some((field, rest)) = self.0.split_at_checked(count) else {
            return Err(Cause::Protocol.with("The server sent a truncated handshake message."));
        };
        self.0 = rest;
        Ok(field)
    }

    pub fn u16(&mut self) -> Result<u16, Failure> {
        Ok(big_endian(self.take(2)?) as u16)
    }

    pub fn u32(&mut self) -> Result<u32, Failure> {
        Ok(big_endian(self.take(4)?) as u32)
    }

    /// A field that follows its own length of `width` bytes.
    pub fn vector(&mut self, width: usize) -> Result<&'a [u8], Failure> {
        let length = big_endian(self.take(width)?);
        self.take(length)
    }
}

/// Appends what `body` writes, after its length in `width` bytes.
pub fn put_vector(out: &mut Vec<u8>, width: usize, body: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len() + width;
    out.resize(start, 0);
    body(out);
    let length = (out.len() - start).to_be_bytes();
    out[start - width..start].copy_from_slice(&length[length.len() - width..]);
}

/// Adds to a length that is already written.
pub fn lengthen(field: &mut [u8], by: usize) {
    let length = (big_endian(field) + by).to_be_bytes();
    field.copy_from_slice(&length[length.len() - field.len()..]);
}

fn big_endian(bytes: &[u8]) -> usize {
    bytes.iter().fold(0, |value, &byte| (value << 8) | usize::from(byte))
}
