//! Which connections are dropped after their hello, and when.

use std::collections::VecDeque;
use std::time::Duration;

use super::timeline::{NEVER, nanos};
use crate::fraction::Fraction;

#[derive(Clone, Debug)]
pub struct Aborts {
    /// One for each server, or targets taken in turn would get unequal fractions.
    fractions: Vec<Fraction>,
    delay_ns: u64,
    /// Times, in order, with their tokens.
    pending: VecDeque<(u64, usize)>,
}

impl Aborts {
    pub fn new(fraction: Fraction, delay: Duration, servers: usize) -> Self {
        Self {
            fractions: vec![fraction; servers],
            delay_ns: nanos(delay),
            pending: VecDeque::new(),
        }
    }

    /// Whether the next connection to this server is one to drop.
    pub fn is_due(&self, server: usize) -> bool {
        self.fractions[server].is_due()
    }

    pub fn turn(&mut self, server: usize) -> bool {
        let due = self.is_due(server);
        self.fractions[server].turn(due)
    }

    /// Notes that a hello has gone out, and returns when its connection is to be dropped.
    pub fn schedule(&mut self, token: usize, now: u64) -> u64 {
        self.pending.push_back((now + self.delay_ns, token));
        now + self.delay_ns
    }

    pub fn next_at(&self) -> u64 {
        self.pending.front().map_or(NEVER, |&(at, _)| at)
    }

    /// A token whose time has come. Its connection may have ended, and another taken its place.
    pub fn pop(&mut self, now: u64) -> Option<usize> {
        self.pending.front().filter(|&&(at, _)| at <= now)?;
        self.pending.pop_front().map(|(_, token)| token)
    }
}
