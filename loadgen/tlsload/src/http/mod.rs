//! HTTP/1.1: a connection's requests and responses, with no knowledge of what carries them.

mod response;

use crate::failure::{Cause, Failure};
pub use response::Response;

/// What each connection asks for, one request at a time.
#[derive(Clone, Debug)]
pub struct Workload {
    pub requests: u32,
    /// The size that each body must have.
    pub response_bytes: Option<u64>,
    keep_alive: Vec<u8>,
    last: Vec<u8>,
    /// A response is so many bytes of anything.
    opaque_bytes: Option<u64>,
}

/// One connection's way through its workload.
#[derive(Default)]
pub struct Exchange {
    requests_left: u32,
    response: Response,
    /// The response has been asked for, and not yet taken.
    awaited: bool,
    /// It is not the first.
    kept_alive: bool,
    /// The server has ended the connection between two requests.
    ended: bool,
    completion_taken: bool,
}

/// A whole response has come.
pub struct Answered {
    pub body_bytes: u64,
}

/// The last response has come that the server will give.
pub struct Completed {
    /// There were fewer than were asked for.
    pub cut_short: bool,
}

impl Workload {
    /// One request, for a body of any size.
    pub fn new(host: &str, path: &str) -> Self {
        let request = |more| format!("GET {path} HTTP/1.1\r\nHost: {host}\r\n{more}\r\n").into();
        let (keep_alive, last) = (request(""), request("Connection: close\r\n"));
        Self { requests: 1, response_bytes: None, keep_alive, last, opaque_bytes: None }
    }

    /// One request and its response, of these sizes and without meaning.
    pub fn opaque(request: usize, response: usize) -> Self {
        Self { last: vec![0; request], opaque_bytes: Some(response as u64), ..Self::new("", "") }
    }

    /// A request that `later` others will follow, and the reader of its response.
    pub fn request(&self, later: u32) -> (&[u8], Response) {
        let response = match self.opaque_bytes {
            Some(length) => Response::opaque(length),
            None => Response::new(self.response_bytes, later > 0),
        };
        (if later > 0 { &self.keep_alive } else { &self.last }, response)
    }
}

impl Exchange {
    pub fn new(workload: &Workload) -> Self {
        Self { requests_left: workload.requests, ..Self::default() }
    }

    /// Gives the next request's bytes, and awaits its response. Due only until `is_done`.
    pub fn next_request<'a>(&mut self, workload: &'a Workload) -> &'a [u8] {
        self.requests_left -= 1;
        (self.awaited, self.kept_alive) = (true, self.response.is_complete());
        let (request, response) = workload.request(self.requests_left);
        self.response = response;
        request
    }

    pub fn make_next_request_last(&mut self) {
        self.requests_left = 1;
    }

    pub fn receive(&mut self, data: &[u8]) -> Result<(), Failure> {
        self.response.feed(data)
    }

    /// Notes the end of the server's stream.
    pub fn server_closed(&mut self) -> Result<(), Failure> {
        self.response.finish()?;
        self.end();
        match (self.ended, self.awaited) {
            (true, _) => Ok(()),
            (false, true) => Err(Cause::ClosedEarly
                .with("The server closed the connection before the end of its response.")),
            (false, false) => {
                Err(Cause::ClosedEarly
                    .with("The server closed the connection during the handshake."))
            }
        }
    }

    /// Notes that the connection is gone. HTTP allows that after a whole response, though the next
    /// request may be on its way (RFC 9112, section 9.5).
    pub fn end(&mut self) {
        self.ended = self.response.is_complete() || (self.kept_alive && !self.response.has_begun());
    }

    /// Gives each response once.
    pub fn take_response(&mut self) -> Option<Answered> {
        let fresh = self.response.is_complete() && std::mem::take(&mut self.awaited);
        fresh.then(|| Answered { body_bytes: self.response.body_bytes() })
    }

    /// Gives the completion once.
    pub fn take_completion(&mut self) -> Option<Completed> {
        let fresh = self.is_done() && !std::mem::replace(&mut self.completion_taken, true);
        fresh.then(|| Completed {
            cut_short: self.requests_left > 0 || !self.response.is_complete(),
        })
    }

    /// Whether the last response is in that the server will give.
    pub fn is_done(&self) -> bool {
        let last = self.requests_left == 0 || self.response.closes();
        self.ended || (last && self.response.is_complete())
    }
}
