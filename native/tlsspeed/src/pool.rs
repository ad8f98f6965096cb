//! Starting the workers, and hearing from them and from stdin.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use serde_json::Value;

use crate::options::Options;
use crate::shared::{Shared, now};
use crate::sys::Child;
use crate::worker::Worker;

const LONGEST_LINE: u64 = 256;
/// What a C program's threads have, and so what modules are used to.
const STACK_BYTES: usize = 8 << 20;

pub enum Message {
    Ready,
    /// A worker's last message: its index and its tally, which is null if it died.
    Ended(usize, Value),
    Line(String),
    EndOfInput,
}

pub struct Pool {
    sockets: Vec<Arc<UnixStream>>,
    members: Vec<Member>,
    inbox: Receiver<Message>,
    messages: Sender<Message>,
}

enum Member {
    Thread(JoinHandle<()>),
    Process(Child),
}

impl Pool {
    /// Processes are forked before OpenSSL is loaded, so each has modules and devices of its own.
    pub fn start(options: &'static Options, shared: Shared) -> io::Result<Self> {
        let (messages, inbox) = mpsc::channel();
        let (mut sockets, mut members) = (Vec::new(), Vec::new());
        for index in 0..options.worker_count {
            let (ours, socket) = UnixStream::pair()?;
            let worker = Worker { options, shared, index, socket };
            let thread = thread::Builder::new().name(format!("tlsspeed-{index}"));
            members.push(match options.processes() {
                true => Member::Process(Child::fork(|| worker.work())?),
                false => Member::Thread(thread.stack_size(STACK_BYTES).spawn(|| worker.work())?),
            });
            sockets.push(Arc::new(ours));
        }
        for (index, socket) in sockets.iter().cloned().enumerate() {
            let messages = messages.clone();
            thread::Builder::new().spawn(move || forward_worker(index, &socket, &messages))?;
        }
        Ok(Self { sockets, members, inbox, messages })
    }

    pub fn listen_to_stdin(&self) -> io::Result<()> {
        let messages = self.messages.clone();
        thread::Builder::new().spawn(move || forward_input(&messages)).map(drop)
    }

    pub fn begin(&self) {
        for socket in &self.sockets {
            // A worker that has gone is reported by its reader.
            let _ = (&**socket).write_all(&[1]);
        }
    }

    pub fn next_message(&self, deadline: u64) -> Option<Message> {
        self.inbox.recv_timeout(Duration::from_nanos(deadline.saturating_sub(now()))).ok()
    }

    /// Waits for workers that have all sent their tallies.
    pub fn join(self) {
        for member in self.members {
            match member {
                Member::Thread(thread) => drop(thread.join()),
                Member::Process(child) => child.wait(),
            }
        }
    }
}

fn forward_worker(index: usize, socket: &UnixStream, messages: &Sender<Message>) {
    let lines = BufReader::new(socket).lines().map_while(Result::ok);
    let mut said = lines.map(|line| serde_json::from_str::<Value>(&line).unwrap_or_default());
    let mut message = said.next().unwrap_or_default();
    if message["event"] == "ready" {
        let _ = messages.send(Message::Ready);
        message = said.next().unwrap_or_default();
    }
    let _ = messages.send(Message::Ended(index, message));
}

fn forward_input(messages: &Sender<Message>) {
    let mut input = io::stdin().lock();
    let mut line = Vec::new();
    while let Ok(1..) = input.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line) {
        let text = String::from_utf8_lossy(line.trim_ascii()).into_owned();
        if !text.is_empty() && messages.send(Message::Line(text)).is_err() {
            return;
        }
        line.clear();
    }
    let _ = messages.send(Message::EndOfInput);
}
