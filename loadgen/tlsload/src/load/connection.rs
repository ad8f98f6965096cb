//! One socket: moving a session's bytes with as few system calls as they allow.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};

use super::Route;
use super::tally::Bytes;
use crate::failure::{Cause, Failure};
use crate::protocol::{Progress, Protocol};
use crate::sys::{self, Event, Interest, Poller};

/// What the connections of one thread take turns with. An idle connection holds no buffer.
pub struct Io {
    pub poller: Poller,
    /// Moved since the worker last took them.
    pub bytes: Bytes,
    pub out: Vec<u8>,
    input: Box<[u8]>,
    spares: Vec<Spare>,
    pub merge_ack: bool,
}

/// The socket of a finished connection. Connecting it again saves the kernel from freeing and
/// making a socket, a file and an epoll entry.
struct Spare {
    socket: TcpStream,
    /// It is still watched for reading, under this token.
    token: usize,
    route: Route,
    merges_ack: bool,
}

pub struct Connection<P: Protocol> {
    pub progress: Progress,
    /// When the connection should have begun, and when it did.
    pub due_at: u64,
    pub began_at: u64,
    /// When the latest request was sent.
    pub asked_at: u64,
    /// It is to be reset after its hello.
    pub doomed: bool,
    session: P::Session,
    socket: TcpStream,
    route: Route,
    merges_ack: bool,
    /// While this holds anything, the socket is watched for writing instead of reading.
    unsent: Vec<u8>,
}

/// The state of the server's stream after a read.
#[derive(PartialEq)]
pub enum Stream {
    Open,
    Ended,
}

impl Io {
    pub fn new(merge_ack: bool) -> io::Result<Self> {
        let input = vec![0; 64 * 1024].into();
        Ok(Self {
            poller: Poller::new()?,
            bytes: Bytes::default(),
            out: Vec::new(),
            input,
            spares: Vec::new(),
            merge_ack,
        })
    }

    /// Due before each poll, since a spare is always ready.
    pub fn drop_spares(&mut self) {
        self.spares.clear();
    }

    /// Tokens are reused last-in, first-out, so only the latest spare can be this token's.
    fn reuse_socket(&mut self, token: usize, route: Route) -> Option<TcpStream> {
        self.spares.last().filter(|spare| spare.token == token)?;
        let same_family = |spare: &Spare| spare.route.target.is_ipv4() == route.target.is_ipv4();
        let spare =
            self.spares.pop().filter(same_family).filter(|it| it.merges_ack == self.merge_ack)?;
        let socket = sys::recycle(spare.socket)?;
        match route.source {
            Some(source) if route.source != spare.route.source => {
                sys::bind(&socket, source).ok()?
            }
            _ => {}
        }
        Some(socket)
    }

    fn new_socket(&self, route: Route) -> io::Result<TcpStream> {
        let socket = sys::socket(route.target)?;
        if self.merge_ack {
            sys::merge_connect_ack(&socket)?;
        }
        if let Some(source) = route.source {
            sys::bind(&socket, source)?;
        }
        Ok(socket)
    }
}

impl<P: Protocol> Connection<P> {
    /// Connects and sends `io.out`. A nearby server has accepted by the time that connect returns,
    /// so the hello is tried at once, which saves a wake-up and a change of interest.
    pub fn open(
        (session, progress): (P::Session, Progress),
        route: Route,
        token: usize,
        (due_at, began_at): (u64, u64),
        io: &mut Io,
    ) -> Result<Self, Failure> {
        let spare = io.reuse_socket(token, route);
        let watched = spare.is_some();
        let socket = spare.map_or_else(|| io.new_socket(route), Ok)?;
        sys::connect(&socket, route.target)?;
        let sent = write(&socket, &io.out, &mut io.bytes)?;
        let unsent = io.out[sent..].to_vec();
        match (watched, unsent.is_empty()) {
            (true, true) => {}
            (true, false) => io.poller.change(&socket, token, Interest::Write)?,
            (false, true) => io.poller.add(&socket, token, Interest::Read)?,
            (false, false) => io.poller.add(&socket, token, Interest::Write)?,
        }
        let (asked_at, doomed) = (began_at, false);
        Ok(Self {
            progress,
            due_at,
            began_at,
            asked_at,
            doomed,
            session,
            socket,
            route,
            merges_ack: io.merge_ack,
            unsent,
        })
    }

    /// Does one read, or one delayed write. Any answer is left in `io.out` for `send`.
    pub fn advance(
        &mut self,
        event: Event,
        protocol: &mut P,
        io: &mut Io,
    ) -> Result<Stream, Failure> {
        io.out.clear();
        if !self.unsent.is_empty() {
            let sent = write(&self.socket, &self.unsent, &mut io.bytes)?;
            self.unsent = self.unsent[sent..].to_vec();
            if self.unsent.is_empty() {
                io.poller.change(&self.socket, event.token, Interest::Read)?;
            }
            return Ok(Stream::Open);
        }
        if event.peer_closed && self.progress.established {
            // Before the read, our FIN also acknowledges the response, which saves a packet.
            let _ = self.socket.shutdown(Shutdown::Write);
        }
        let size = match self.socket.read(&mut io.input) {
            Err(error) if must_wait(&error) => return Ok(Stream::Open),
            outcome => outcome?,
        };
        io.bytes.received += size as u64;
        protocol.receive(
            &mut self.session,
            &mut self.progress,
            &mut io.input[..size],
            &mut io.out,
        )?;
        if size == 0 || (event.peer_closed && size < io.input.len()) {
            return self.progress.server_closed().map(|()| Stream::Ended);
        }
        Ok(Stream::Open)
    }

    pub fn send(&mut self, token: usize, io: &mut Io) -> Result<(), Failure> {
        if io.out.is_empty() {
            return Ok(());
        }
        let sent = write(&self.socket, &io.out, &mut io.bytes)?;
        if sent < io.out.len() {
            self.unsent = io.out[sent..].to_vec();
            io.poller.change(&self.socket, token, Interest::Write)?;
        }
        Ok(())
    }

    /// Follows a response with the next request, which is left in `io.out` for `send`.
    pub fn request(&mut self, protocol: &mut P, io: &mut Io) {
        protocol.request(&mut self.session, &mut self.progress, &mut io.out);
    }

    pub fn completed(&self, protocol: &mut P) {
        protocol.completed(&self.session);
    }

    pub fn has_sent_all(&self) -> bool {
        self.unsent.is_empty()
    }

    /// Makes dropping the connection reset it. Fails if the server has done so first.
    pub fn abort(&self) -> Result<(), Failure> {
        sys::reset_on_close(&self.socket)?;
        self.socket.take_error()?.map_or(Ok(()), |error| Err(error.into()))
    }

    /// Says goodbye to a server that waits for the client to close.
    pub fn close_first(&mut self, protocol: &mut P, io: &mut Io) {
        io.out.clear();
        protocol.close(&mut self.session, &mut io.out);
        // The response is in, so a server that has gone meanwhile is no failure.
        let _ = write(&self.socket, &io.out, &mut io.bytes);
    }

    /// Ends a connection that the server has closed, keeping its socket for the token's next.
    pub fn retire(self, token: usize, io: &mut Io) {
        io.spares.push(Spare {
            socket: self.socket,
            token,
            route: self.route,
            merges_ack: self.merges_ack,
        });
    }

    pub fn timeout(&self) -> Failure {
        let awaited = match &self.progress {
            Progress { established: true, .. } => "finish its response",
            Progress { handshake_received: 1.., .. } => "finish its handshake",
            _ if self.unsent.is_empty() => "answer the hello",
            _ => "accept the connection",
        };
        Cause::Timeout.with(format!("The server did not {awaited} in time."))
    }
}

fn write(mut socket: &TcpStream, data: &[u8], bytes: &mut Bytes) -> io::Result<usize> {
    let sent = match socket.write(data) {
        Err(error) if must_wait(&error) => 0,
        outcome => outcome?,
    };
    bytes.sent += sent as u64;
    Ok(sent)
}

fn must_wait(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
}
