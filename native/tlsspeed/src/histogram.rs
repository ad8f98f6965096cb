//! Latencies in nanoseconds, and their encoding: HdrHistogram V2, deflated, in base64.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hdrhistogram::serialization::{Deserializer, Serializer, V2DeflateSerializer};

/// An hour. A longer time is recorded as this.
const LONGEST_NS: u64 = 3_600_000_000_000;

pub type Histogram = hdrhistogram::Histogram<u64>;

pub fn new() -> Histogram {
    Histogram::new_with_bounds(1, LONGEST_NS, 3).expect("these bounds are valid")
}

pub fn encode(histogram: &Histogram) -> String {
    let mut bytes = Vec::new();
    V2DeflateSerializer::new().serialize(histogram, &mut bytes).expect("counts are far below 2^63");
    STANDARD.encode(bytes)
}

pub fn decode(text: &str) -> Option<Histogram> {
    Deserializer::new().deserialize(&mut &STANDARD.decode(text).ok()?[..]).ok()
}
