//! What the event loop needs of the bytes that it moves. TLS and the plain-TCP floor both fit.

use crate::failure::{Cause, Failure};
use crate::http::{Response, Workload};
use crate::tls::checks::Seen;

/// One thread's side of a protocol, without any I/O.
pub trait Protocol {
    /// One connection's state.
    type Session;

    /// Begins a session, appending its first bytes to `out`.
    fn start(
        &mut self,
        purpose: Purpose,
        out: &mut Vec<u8>,
    ) -> Result<(Self::Session, Progress), Failure>;

    /// Takes bytes from the server, which it may overwrite, and appends any answer to `out`.
    fn receive(
        &mut self,
        session: &mut Self::Session,
        progress: &mut Progress,
        data: &mut [u8],
        out: &mut Vec<u8>,
    ) -> Result<(), Failure>;

    /// Appends the next request. Due only while `progress.requests_left` is above zero.
    fn request(&mut self, _: &mut Self::Session, _: &mut Progress, _out: &mut Vec<u8>) {}

    /// Notes that a session has had its last response.
    fn completed(&mut self, _: &Self::Session) {}

    /// Appends what a client sends when it is the first to close.
    fn close(&mut self, _session: &mut Self::Session, _out: &mut Vec<u8>) {}

    /// Whether the next connection to this server should wait for those that are open, since it
    /// depends on what they bring.
    fn is_learning(&self, _server: usize) -> bool {
        false
    }

    fn seen(&self) -> Seen {
        Seen::default()
    }
}

/// What a session is begun for.
#[derive(Clone, Copy)]
pub enum Purpose {
    /// To be completed with the server of this index among the targets.
    Complete { server: usize },
    /// To be dropped after its first bytes.
    Abort,
}

/// How far a connection has come.
#[derive(Default)]
pub struct Progress {
    /// The connection uses real keys and verifies the signature.
    pub verified: bool,
    /// The server's flight is checked and our answer is written.
    pub established: bool,
    /// The connection offers a ticket, which the server has not declined.
    pub resumed: bool,
    pub declined: bool,
    /// Requests still to be sent.
    pub requests_left: u32,
    pub handshake_sent: u64,
    pub handshake_received: u64,
    pub response: Response,
    /// The awaited response is not the first.
    pub kept_alive: bool,
    /// The server has ended the connection between two requests.
    pub ended: bool,
}

impl Progress {
    /// `last_flight` is the size of the client's answer, without the request.
    pub fn establish(&mut self, last_flight: usize) {
        self.established = true;
        self.handshake_sent += last_flight as u64;
    }

    /// Gives the next request's bytes, and awaits its response.
    pub fn next_request<'a>(&mut self, workload: &'a Workload) -> &'a [u8] {
        self.requests_left -= 1;
        self.kept_alive = self.response.is_complete();
        let (request, response) = workload.request(self.requests_left);
        self.response = response;
        request
    }

    /// Whether the last response is in that the server will give.
    pub fn is_done(&self) -> bool {
        let last = self.requests_left == 0 || self.response.closes();
        self.ended || (last && self.response.is_complete())
    }

    /// Whether a connection that is done had fewer responses than were asked for.
    pub fn is_cut_short(&self) -> bool {
        self.requests_left > 0 || !self.response.is_complete()
    }

    /// Notes that the connection is gone, and says whether HTTP allows that here: after a whole
    /// response, though the next request may be on its way (RFC 9112, section 9.5).
    pub fn end(&mut self) -> bool {
        self.ended = self.response.is_complete() || (self.kept_alive && !self.response.has_begun());
        self.ended
    }

    /// Notes the end of the server's stream.
    pub fn server_closed(&mut self) -> Result<(), Failure> {
        self.response.finish()?;
        if self.end() {
            return Ok(());
        }
        Err(Cause::ClosedEarly.with(match self.established {
            true => "The server closed the connection before the end of its response.",
            false => "The server closed the connection during the handshake.",
        }))
    }
}
