//! Frames over a non-blocking TLS connection, read and written in batches.

use std::io::{self, BufRead, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::os::fd::AsRawFd;
use std::time::Duration;

use rustls::Connection;
use socket2::{SockRef, TcpKeepalive};

use crate::poll::{Poll, Watch};
use crate::wire::{BadHeader, Frame, Message, TooLong};

/// The most that one read takes from the socket.
pub const READ_BYTES: usize = 64 * 1024;

pub struct Channel {
    socket: TcpStream,
    tls: Connection,
    inbox: Vec<u8>,
    /// How much of the inbox has been handed out.
    taken: usize,
    outbox: Vec<u8>,
}

impl Channel {
    pub fn new(socket: TcpStream, mut tls: Connection) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        socket.set_nodelay(true)?;
        // Ends the connections of a host that vanished.
        let keepalive = TcpKeepalive::new().with_time(Duration::from_secs(60));
        SockRef::from(&socket).set_tcp_keepalive(&keepalive)?;
        tls.set_buffer_limit(None);
        Ok(Self { socket, tls, inbox: Vec::new(), taken: 0, outbox: Vec::new() })
    }

    pub fn watch(&self, poll: &mut Poll, read: bool) -> Watch {
        poll.watch(self.socket.as_raw_fd(), read, self.tls.wants_write())
    }

    /// The peer has shown a valid certificate. No frame is read or written before that.
    pub fn authenticated(&self) -> bool {
        !self.tls.is_handshaking()
    }

    /// Reads the socket once. Frames that came before an error can still be taken.
    pub fn receive(&mut self, scratch: &mut [u8]) -> io::Result<()> {
        let closed = || io::Error::new(ErrorKind::UnexpectedEof, "the connection was closed");
        let mut records = match self.socket.read(scratch) {
            Ok(0) => return Err(closed()),
            Ok(length) => &scratch[..length],
            Err(error) => return unless_transient(error),
        };
        self.inbox.drain(..self.taken);
        self.taken = 0;
        while !records.is_empty() {
            self.tls.read_tls(&mut records)?;
            let state = self.tls.process_new_packets().map_err(|error| {
                // The alert tells the peer why, if there is room for it.
                let _ = self.flush();
                io::Error::new(ErrorKind::InvalidData, explain(&error))
            })?;
            let mut reader = self.tls.reader();
            while let Ok(plain @ [_, ..]) = reader.fill_buf() {
                self.inbox.extend_from_slice(plain);
                let length = plain.len();
                reader.consume(length);
            }
            if state.peer_has_closed() {
                return Err(closed());
            }
        }
        Ok(())
    }

    /// Whether [`Self::take`] has a frame or an error to give.
    pub fn has_frame(&self) -> bool {
        !matches!(Frame::first(&self.inbox[self.taken..]), Ok(None))
    }

    pub fn take(&mut self) -> Result<Option<Frame<'_>>, BadHeader> {
        let frame = Frame::first(&self.inbox[self.taken..])?;
        self.taken += frame.as_ref().map_or(0, Frame::bytes);
        Ok(frame)
    }

    /// Nothing leaves before [`Self::flush`].
    pub fn queue(&mut self, id: u32, message: &Message) -> Result<(), TooLong> {
        message.write(id, &mut self.outbox)
    }

    /// Writes what the socket will take. Only one batch is encrypted at a time, so a peer that does
    /// not read shows in [`Self::queued_bytes`].
    pub fn flush(&mut self) -> io::Result<()> {
        loop {
            if self.tls.wants_write() {
                if let Err(error) = self.tls.write_tls(&mut NoSignal(&self.socket)) {
                    return unless_transient(error);
                }
            } else if self.authenticated() && !self.outbox.is_empty() {
                self.tls.writer().write_all(&self.outbox)?;
                self.outbox.clear();
            } else {
                return Ok(());
            }
        }
    }

    pub fn unread_bytes(&self) -> usize {
        self.inbox.len() - self.taken
    }

    pub fn queued_bytes(&self) -> usize {
        self.outbox.len()
    }
}

/// Writes without SIGPIPE, which would end an application that has not ignored it.
struct NoSignal<'a>(&'a TcpStream);

impl Write for NoSignal<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[io::IoSlice::new(bytes)])
    }

    fn write_vectored(&mut self, parts: &[io::IoSlice]) -> io::Result<usize> {
        SockRef::from(self.0).send_vectored_with_flags(parts, libc::MSG_NOSIGNAL)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// `openssl req -x509` makes a CA unless told otherwise, and rustls has only a code for that.
fn explain(error: &rustls::Error) -> String {
    let text = error.to_string();
    if text.contains("CaUsedAsEndEntity") {
        return "its certificate is a CA's. Issue one with basicConstraints=CA:FALSE".into();
    }
    text
}

fn unless_transient(error: io::Error) -> io::Result<()> {
    match error.kind() {
        ErrorKind::WouldBlock | ErrorKind::Interrupted => Ok(()),
        _ => Err(error),
    }
}
