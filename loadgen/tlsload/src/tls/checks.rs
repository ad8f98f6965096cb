//! What every connection checks, whichever path it takes.

use support::algorithms::{Group, Scheme, Suite};

use super::names::Chosen::{self, Usable};
use super::names::{Registered, alert_name};
use super::wire::{MESSAGE_HEADER, Reader, SERVER_HELLO};
use crate::failure::{Cause, Failure};

pub const KEY_SHARE: u16 = 51;
pub const PRE_SHARED_KEY: u16 = 41;
const SUPPORTED_VERSIONS: u16 = 43;
const TLS_1_3: u16 = 0x0304;

/// The random of a HelloRetryRequest: SHA-256 of that name (RFC 8446, section 4.1.3).
const RETRY_RANDOM: &[u8; 32] = b"\xcf\x21\xad\x74\xe5\x9a\x61\x11\xbe\x1d\x8c\x02\x1e\x65\xb8\x91\
                                  \xc2\xa2\x11\x16\x7a\xbb\x8c\x5e\x07\x9e\x09\xe2\xc8\xa8\x33\x9c";

/// The one handshake that counts.
#[derive(Clone, Copy, Debug)]
pub struct Asked {
    pub group: Group,
    pub signature: Scheme,
    pub cipher: Suite,
}

/// What servers chose. A choice that differs from what was asked is never overwritten.
#[derive(Clone, Copy, Debug, Default)]
pub struct Seen {
    pub group: Option<Chosen<Group>>,
    pub signature: Option<Chosen<Scheme>>,
    pub cipher: Option<Chosen<Suite>>,
    /// A server asked for the client's certificate.
    pub certificate_request: bool,
}

impl Seen {
    pub fn merge(&mut self, other: Seen, asked: &Asked) {
        note(&mut self.group, other.group, asked.group);
        note(&mut self.signature, other.signature, asked.signature);
        note(&mut self.cipher, other.cipher, asked.cipher);
        self.certificate_request |= other.certificate_request;
    }
}

/// Checks a ServerHello. Returns the server's key share, and whether it took the ticket that was
/// offered if `resuming`.
pub fn server_hello<'a>(
    message: &'a [u8],
    asked: &Asked,
    resuming: bool,
    seen: &mut Seen,
) -> Result<(&'a [u8], bool), Failure> {
    let hello = ServerHello::parse(message)?;
    if hello.version != TLS_1_3 {
        return Err(Cause::WrongVersion.with(format!(
            "TLS 1.3 was asked for, but the server chose version {:#06x}.",
            hello.version
        )));
    }
    seen.merge(Seen { group: hello.group, cipher: Some(hello.cipher), ..Seen::default() }, asked);
    let Asked { group, cipher, .. } = *asked;
    match hello.group {
        Some(other) if hello.retry => Err(Cause::HelloRetry.with(format!(
            "{group} was asked for, but the server's HelloRetryRequest asks for {other}."
        ))),
        None if hello.retry => Err(Cause::HelloRetry.with(format!(
            "{group} was asked for, but the server's HelloRetryRequest asks for a cookie."
        ))),
        _ if hello.ticket.is_some() && !resuming => Err(Cause::Resumed
            .with("A full handshake was asked for, but the server chose a pre-shared key.")),
        None => Err(Cause::Protocol.with("The ServerHello has no key share.")),
        Some(other) if other != Usable(group) => {
            Err(Cause::WrongGroup
                .with(format!("{group} was asked for, but the server chose {other}.")))
        }
        Some(_) if hello.cipher != Usable(cipher) => Err(Cause::WrongCipher
            .with(format!("{cipher} was asked for, but the server chose {}.", hello.cipher))),
        Some(_) if hello.ticket.is_some_and(|index| index != 0) => {
            Err(Cause::Protocol.with("The server chose a ticket that was not offered."))
        }
        Some(_) => Ok((hello.share, hello.ticket.is_some())),
    }
}

pub fn signature_scheme(
    scheme: Chosen<Scheme>,
    asked: &Asked,
    seen: &mut Seen,
) -> Result<(), Failure> {
    note(&mut seen.signature, Some(scheme), asked.signature);
    if scheme == Usable(asked.signature) {
        return Ok(());
    }
    Err(Cause::WrongSignatureScheme
        .with(format!("{} was asked for, but the server signed with {scheme}.", asked.signature)))
}

pub fn bad_finished() -> Failure {
    Cause::BadFinished.with("The server's Finished does not match the transcript.")
}

/// The failure that a fatal alert stands for.
pub fn alert(code: u8, asked: &Asked) -> Failure {
    let (name, Asked { group, signature, cipher }) = (alert_name(code), asked);
    let cause = if name == "protocol_version" { Cause::WrongVersion } else { Cause::Alert };
    cause.with(format!(
        "TLS 1.3 with {group}, {signature} and {cipher} was asked for, but the server sent the alert {name}."
    ))
}

struct ServerHello<'a> {
    version: u16,
    retry: bool,
    /// The index of the ticket that the server took.
    ticket: Option<u16>,
    cipher: Chosen<Suite>,
    group: Option<Chosen<Group>>,
    share: &'a [u8],
}

impl<'a> ServerHello<'a> {
    fn parse(message: &'a [u8]) -> Result<Self, Failure> {
        let mut fields = Reader(message);
        if fields.take(MESSAGE_HEADER)?[0] != SERVER_HELLO {
            return Err(Cause::Protocol.with("The server's first message is no ServerHello."));
        }
        let version = fields.u16()?;
        let retry = fields.take(32)? == RETRY_RANDOM;
        let _session_id = fields.vector(1)?;
        let cipher = Suite::chosen(fields.u16()?);
        let _compression = fields.take(1)?;
        let mut hello = Self { version, retry, ticket: None, cipher, group: None, share: &[] };

        // Before TLS 1.3 a hello may end without extensions.
        let mut extensions = Reader(if fields.0.is_empty() { &[] } else { fields.vector(2)? });
        while !extensions.0.is_empty() {
            let kind = extensions.u16()?;
            let mut body = Reader(extensions.vector(2)?);
            match kind {
                SUPPORTED_VERSIONS => hello.version = body.u16()?,
                PRE_SHARED_KEY => hello.ticket = Some(body.u16()?),
                KEY_SHARE => {
                    hello.group = Some(Group::chosen(body.u16()?));
                    if !retry {
                        hello.share = body.vector(2)?;
                    }
                }
                _ => {}
            }
        }
        Ok(hello)
    }
}

fn note<T: Copy + PartialEq>(slot: &mut Option<Chosen<T>>, value: Option<Chosen<T>>, asked: T) {
    if value.is_some() && slot.is_none_or(|earlier| earlier == Usable(asked)) {
        *slot = value;
    }
}
