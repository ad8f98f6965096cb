//! The key server's counters and log.

use std::fmt::Display;

use ossl_glue::Counters;

use crate::log::Log;

const NAMES: [&str; 5] = [
    "key_server.signed",
    "key_server.errors",
    "key_server.pauses",
    "key_server.accepted",
    "key_server.refused",
];

/// In the order of [`NAMES`].
pub enum Event {
    Signed,
    /// A request was answered with an error.
    Error,
    /// The engine paused a job.
    Pause,
    Accepted,
    /// A connection ended before it had shown a valid certificate.
    Refused,
}

pub struct Tally {
    counters: Counters,
    log: Log,
}

impl Tally {
    pub fn new() -> Result<Self, String> {
        let counters = Counters::from_environment("keyserver", &NAMES);
        Ok(Self { counters: counters.map_err(|error| error.to_string())?, log: Log::default() })
    }

    pub fn count(&self, event: Event) {
        self.counters.add(event as usize, 1);
    }

    pub fn complain(&self, message: impl Display) {
        self.log.line(format_args!("keyserver: {message}"));
    }
}
