//! What the provider counts of a device.

use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use offload::glue::Counters;

const NAMES: [&str; 2] = ["device.busy_us", "device.keys_uploaded"];
const BUSY_US: usize = 0;
const KEYS_UPLOADED: usize = 1;

#[derive(Default)]
pub struct DeviceCounters(Counters);

impl DeviceCounters {
    pub fn from_environment() -> Result<Self, String> {
        let counters = Counters::from_environment("gpu-device", &NAMES);
        counters.map(Self).map_err(|error| error.to_string())
    }

    pub fn key_uploaded(&self) {
        self.0.add(KEYS_UPLOADED, 1);
    }

    pub fn busy_for(&self, time_us: u64) {
        self.0.add(BUSY_US, time_us);
    }
}

/// Times the spells in which the device can take no more: every stream is working, and at least
/// one on a full batch. Streams alone prove nothing, as a light load fills them with small batches.
pub struct Occupancy {
    streams: usize,
    state: Mutex<State>,
}

struct State {
    working: usize,
    full: usize,
    since: Instant,
}

impl Occupancy {
    pub fn new(streams: usize, now: Instant) -> Self {
        let state = Mutex::new(State { working: 0, full: 0, since: now });
        Self { streams, state }
    }

    pub fn begin(&self, full: bool, now: Instant) {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        state.working += 1;
        state.full += usize::from(full);
        state.since = now;
    }

    /// The microseconds of the spell that this ends, if there was one.
    pub fn end(&self, full: bool, now: Instant) -> u64 {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let busy = state.working == self.streams && state.full > 0;
        state.working -= 1;
        state.full -= usize::from(full);
        u64::from(busy) * now.saturating_duration_since(state.since).as_micros() as u64
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_device_is_busy_only_while_every_stream_works_and_a_batch_is_full() {
        let start = Instant::now();
        let at = |time_us| start + Duration::from_micros(time_us);
        let occupancy = Occupancy::new(2, start);
        occupancy.begin(false, at(0));
        occupancy.begin(false, at(10));
        assert_eq!(occupancy.end(false, at(100)), 0);
        occupancy.begin(true, at(110));
        assert_eq!(occupancy.end(false, at(300)), 190);
        assert_eq!(occupancy.end(true, at(900)), 0);
    }
}
