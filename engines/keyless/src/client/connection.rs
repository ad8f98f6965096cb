//! One connection to the key server, through its failures and returns.
//!
//! A connection is proven by its first answer, for which it sends a ping: in TLS 1.3 a client's
//! handshake ends before the server has judged its certificate. Requests wait for an unproven
//! connection only while nothing is known to be wrong. After that they fail at once, and the connection
//! tries again by itself until a connection is proven.

use std::collections::VecDeque;
use std::io;
use std::time::{Duration, Instant};

use rustls::ClientConnection;
use socket2::{Domain, Socket, Type};

use super::{Outcomes, Target};
use crate::channel::Channel;
use crate::poll::{Poll, Watch};
use crate::wire::{self, Message, Refusal};

const RETRY_PAUSE: Duration = Duration::from_millis(100);
const MAX_QUEUED_BYTES: usize = 16 << 20;

pub struct Connection<T> {
    open: Option<Open>,
    down: Option<Down>,
    /// By id from `first_id`, and so by age. The front is never `None`.
    pending: VecDeque<Option<(T, Instant)>>,
    first_id: u32,
    in_flight: usize,
}

struct Open {
    channel: Channel,
    watch: Option<Watch>,
    proven: bool,
    /// When it was opened, or last gave an answer.
    heard: Instant,
}

struct Down {
    why: String,
    retry: Instant,
}

impl<T> Connection<T> {
    pub fn new() -> Self {
        Self { open: None, down: None, pending: VecDeque::new(), first_id: 1, in_flight: 0 }
    }

    pub fn is_down(&self) -> bool {
        self.down.is_some()
    }

    pub fn in_flight(&self) -> usize {
        self.in_flight
    }

    pub fn submit(
        &mut self,
        target: &Target,
        request: &Message,
        ticket: T,
        outcomes: &mut impl Outcomes<T>,
    ) {
        let submitted = Instant::now();
        if self.open.is_none() && self.down.is_none() {
            self.connect(target, outcomes);
        }
        let (Some(Open { channel, .. }), None) = (&mut self.open, &self.down) else {
            return outcomes.failed(ticket, self.down.as_ref().map_or("", |down| &down.why));
        };
        let id = self.first_id.wrapping_add(self.pending.len() as u32);
        if channel.queued_bytes() > MAX_QUEUED_BYTES {
            outcomes.failed(ticket, "it does not keep up with the requests");
        } else if channel.queue(id, request).is_err() {
            outcomes.failed(ticket, "the message is longer than a frame of 16 KiB");
        } else {
            self.pending.push_back(Some((ticket, submitted)));
            self.in_flight += 1;
        }
    }

    pub fn send(&mut self, target: &Target, outcomes: &mut impl Outcomes<T>) {
        let due = |down: &Down| down.retry <= Instant::now();
        if self.open.is_none() && self.down.as_ref().is_some_and(due) {
            self.connect(target, outcomes);
        }
        if let Some(Err(error)) = self.open.as_mut().map(|open| open.channel.flush()) {
            self.lose(&error.to_string(), outcomes);
        }
    }

    pub fn watch(&mut self, poll: &mut Poll) {
        if let Some(open) = &mut self.open {
            open.watch = Some(open.channel.watch(poll, true));
        }
    }

    /// When there is something to do, even if the network stays silent.
    pub fn deadline(&self, target: &Target) -> Option<Instant> {
        let Some(open) = &self.open else {
            return self.down.as_ref().map(|down| down.retry);
        };
        let began = [self.oldest(), (!open.proven).then_some(open.heard)];
        Some(began.into_iter().flatten().min()? + target.timeout)
    }

    pub fn receive(&mut self, poll: &Poll, scratch: &mut [u8], outcomes: &mut impl Outcomes<T>) {
        let ready = |open: &mut Open| open.watch.is_some_and(|watch| poll.readable(watch));
        let Some(mut open) = self.open.take_if(ready) else {
            return;
        };
        let received = open.channel.receive(scratch);
        let delivered = self.deliver(&mut open, outcomes);
        self.open = Some(open);
        match (delivered, received) {
            (Err(refusal), _) => self.give_up(&refusal.to_string(), outcomes),
            (_, Err(error)) => self.lose(&error.to_string(), outcomes),
            _ => {}
        }
    }

    /// A slow key server costs only the requests that are late. A silent one costs the connection.
    pub fn expire(&mut self, target: &Target, outcomes: &mut impl Outcomes<T>) {
        let Some(Open { proven, heard, .. }) = self.open else {
            return;
        };
        let now = Instant::now();
        let late = |since: Instant| since + target.timeout <= now;
        let why = || format!("no answer within {} ms", target.timeout.as_millis());
        if late(heard) && (!proven || self.oldest().is_some_and(late)) {
            return self.give_up(&why(), outcomes);
        }
        while self.oldest().is_some_and(late) {
            if let Some((ticket, _)) = self.remove(self.first_id) {
                outcomes.failed(ticket, &why());
            }
        }
    }

    fn deliver(&mut self, open: &mut Open, outcomes: &mut impl Outcomes<T>) -> Result<(), Refusal> {
        let now = Instant::now();
        while let Some(frame) = open.channel.take().map_err(|bad| bad.refusal)? {
            let answer = Message::parse(frame.body)?;
            open.heard = now;
            if !open.proven {
                open.proven = true;
                self.down = None;
                outcomes.connected();
            }
            if answer.opcode == wire::PONG {
                continue;
            }
            // An answer to no request is one that came too late.
            let Some((ticket, submitted)) = self.remove(frame.id) else {
                continue;
            };
            match (answer.opcode, answer.payload) {
                (wire::RESPONSE, [_, ..]) => {
                    outcomes.answered(ticket, answer.payload, now - submitted);
                }
                (wire::ERROR, &[code]) => outcomes.failed(ticket, &Refusal(code).to_string()),
                _ => outcomes.failed(ticket, "its answer is neither a signature nor an error"),
            }
        }
        Ok(())
    }

    fn oldest(&self) -> Option<Instant> {
        Some(self.pending.front()?.as_ref()?.1)
    }

    fn remove(&mut self, id: u32) -> Option<(T, Instant)> {
        let index = id.wrapping_sub(self.first_id) as usize;
        let request = self.pending.get_mut(index)?.take()?;
        self.in_flight -= 1;
        while let Some(None) = self.pending.front() {
            self.pending.pop_front();
            self.first_id = self.first_id.wrapping_add(1);
        }
        Some(request)
    }

    fn connect(&mut self, target: &Target, outcomes: &mut impl Outcomes<T>) {
        match dial(target) {
            Ok(mut channel) => {
                // A ping always fits, and the id before the first belongs to no request.
                let _ =
                    channel.queue(self.first_id.wrapping_sub(1), &Message::new(wire::PING, &[]));
                self.open =
                    Some(Open { channel, watch: None, proven: false, heard: Instant::now() });
            }
            Err(error) => self.give_up(&error.to_string(), outcomes),
        }
    }

    /// Key servers close idle connections, so the end of a proven one says nothing of the next.
    fn lose(&mut self, why: &str, outcomes: &mut impl Outcomes<T>) {
        let proven = self.open.as_ref().is_some_and(|open| open.proven);
        self.give_up(why, outcomes);
        if proven {
            self.down = None;
        }
    }

    fn give_up(&mut self, why: &str, outcomes: &mut impl Outcomes<T>) {
        self.open = None;
        self.down = Some(Down { why: why.to_owned(), retry: Instant::now() + RETRY_PAUSE });
        while let Some((ticket, _)) = self.remove(self.first_id) {
            outcomes.failed(ticket, why);
        }
    }
}

fn dial(target: &Target) -> io::Result<Channel> {
    let socket = Socket::new(Domain::for_address(target.address), Type::STREAM, None)?;
    socket.set_nonblocking(true)?;
    match socket.connect(&target.address.into()) {
        Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => return Err(error),
        _ => {}
    }
    let tls = ClientConnection::new(target.tls.clone(), target.name.clone());
    Channel::new(socket.into(), tls.map_err(io::Error::other)?.into())
}
