//! The cheap path's ClientHello. It is cut from one that rustls wrote, so that a server sees the
//! same extensions from both paths.

use std::ops::Range;

use ring::digest;
use support::algorithms::{Group, Scheme, Suite};

use super::checks::{KEY_SHARE, PRE_SHARED_KEY};
use super::keys::{Schedule, Secret};
use super::names::Registered;
use super::tickets::Ticket;
use super::wire::{HANDSHAKE, MESSAGE_HEADER, RECORD_HEADER, Reader, lengthen, put_vector};
use crate::failure::Failure;

const SUPPORTED_GROUPS: u16 = 10;
const SIGNATURE_ALGORITHMS: u16 = 13;
const RANDOM: Range<usize> = 11..43;
const SESSION_ID: Range<usize> = 44..76;

/// Which lists of a hello offer everything that tlsload can name, instead of the one value asked.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Widened {
    pub groups: bool,
    pub signatures: bool,
    pub ciphers: bool,
}

/// A ClientHello record with room for a random, a session id and a key share.
pub struct Template {
    record: Vec<u8>,
    share_end: usize,
    /// Where the length of the extensions is.
    extensions_at: usize,
}

impl Template {
    /// `model` is a ClientHello record with a session id and one key share.
    pub fn new(model: &[u8], widened: Widened) -> Result<Self, Failure> {
        let mut fields = Reader(model);
        let headers = fields.take(RECORD_HEADER + MESSAGE_HEADER)?;
        let opening = fields.take(SESSION_ID.end - headers.len())?;
        let ciphers = fields.vector(2)?;
        let compression = fields.take(2)?;
        let mut rest = Reader(fields.vector(2)?);
        let mut extensions = Vec::new();
        while !rest.0.is_empty() {
            extensions.push((rest.u16()?, rest.vector(2)?));
        }
        // rustls shuffles them; sorted, every run sends the same hello.
        extensions.sort();

        let (mut share_end, mut extensions_at) = (0, 0);
        let mut put_extensions = |out: &mut Vec<u8>| {
            for &(kind, body) in &extensions {
                out.extend(kind.to_be_bytes());
                put_vector(out, 2, |out| match kind {
                    SUPPORTED_GROUPS if widened.groups => put_all::<Group>(out),
                    SIGNATURE_ALGORITHMS if widened.signatures => put_all::<Scheme>(out),
                    _ => out.extend(body),
                });
                if kind == KEY_SHARE {
                    share_end = out.len();
                }
            }
        };
        let mut record = vec![HANDSHAKE, headers[1], headers[2]];
        put_vector(&mut record, 2, |out| {
            out.push(headers[RECORD_HEADER]);
            put_vector(out, 3, |out| {
                out.extend(opening);
                match widened.ciphers {
                    true => put_all::<Suite>(out),
                    false => put_vector(out, 2, |out| out.extend(ciphers)),
                }
                out.extend(compression);
                extensions_at = out.len();
                put_vector(out, 2, &mut put_extensions);
            });
        });
        Ok(Self { record, share_end, extensions_at })
    }

    /// Appends a fresh hello to `out` and returns its handshake message.
    pub fn write<'a>(
        &self,
        share: &[u8],
        rng: &mut fastrand::Rng,
        out: &'a mut Vec<u8>,
    ) -> &'a [u8] {
        let start = out.len();
        out.extend_from_slice(&self.record);
        let record = &mut out[start..];
        rng.fill(&mut record[RANDOM]);
        rng.fill(&mut record[SESSION_ID]);
        record[self.share_end - share.len()..self.share_end].copy_from_slice(share);
        &record[RECORD_HEADER..]
    }

    /// Adds a ticket (RFC 8446, section 4.2.11) to the hello that `write` has just appended, and
    /// feeds the whole message to `transcript`. Returns the salt of the handshake's secret.
    pub fn offer(
        &self,
        ticket: &Ticket,
        schedule: &Schedule,
        transcript: &mut digest::Context,
        out: &mut Vec<u8>,
    ) -> Secret {
        let (start, end) = (out.len() - self.record.len(), out.len());
        let mut binders_at = 0;
        out.extend(PRE_SHARED_KEY.to_be_bytes());
        put_vector(out, 2, |out| {
            put_vector(out, 2, |out| {
                put_vector(out, 2, |out| out.extend(&ticket.identity));
                out.extend(ticket.obfuscated_age().to_be_bytes());
            });
            binders_at = out.len();
            put_vector(out, 2, |out| {
                put_vector(out, 1, |out| out.resize(out.len() + schedule.hash_size(), 0));
            });
        });
        let added = out.len() - end;
        for (at, width) in [(3, 2), (RECORD_HEADER + 1, 3), (self.extensions_at, 2)] {
            lengthen(&mut out[start + at..][..width], added);
        }

        // The binder covers the hello up to its own list, with every length already final.
        let (binding, salt) = schedule.resume(&ticket.key);
        transcript.update(&out[start + RECORD_HEADER..binders_at]);
        let binder = binding.finished(&transcript.clone().finish());
        out[binders_at + 3..].copy_from_slice(binder.as_ref());
        transcript.update(&out[binders_at..]);
        salt
    }
}

fn put_all<T: Registered>(out: &mut Vec<u8>) {
    put_vector(out, 2, |out| out.extend(T::code_points().flat_map(u16::to_be_bytes)));
}
