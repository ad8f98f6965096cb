//! The result: the threads' tallies merged into one JSON object.

use std::sync::atomic::Ordering::Relaxed;

use base64::Engine;
use hdrhistogram::Histogram;
use hdrhistogram::serialization::{Serializer, V2DeflateSerializer};
use serde_json::{Map, Value, json};

use crate::cell::Cell;
use crate::failure::Cause;
use crate::load::tally::{Errors, Tally};
use crate::load::timeline::nanos;
use crate::options::Options;
use crate::sys;
use crate::tls::leaf::{fingerprint, rsa_bits};
use crate::transport::Bytes;

const FORMAT: u32 = 1;

pub struct Report {
    pub json: Value,
    /// Why the run is no measurement, if it is none.
    pub fault: Option<String>,
}

impl Report {
    pub fn of_turns(cells: Vec<Self>) -> Self {
        let fault = (0..)
            .zip(&cells)
            .find_map(|(index, cell)| Some(format!("cell {index}: {}", cell.fault.as_ref()?)));
        let cells: Vec<_> = cells.into_iter().map(|cell| cell.json).collect();
        Self { json: json!({"event": "result", "cells": cells}), fault }
    }

    pub fn new(cell: &Cell, tallies: &[Tally]) -> Self {
        let Cell { options, timeline, .. } = cell;
        let mut sum = Tally::default();
        for tally in tallies {
            sum.add(tally);
            sum.seen.merge(tally.seen, &options.tls.asked);
        }
        sum.window.cpu_ns += cell.control_cpu_ns.load(Relaxed);
        // With --count, the window ends with the last connection.
        let window = timeline.window();
        let end = options.count.map_or(window.end, |_| window.end.min(sum.finished_at));
        let length_ns = end.saturating_sub(window.start);
        let intervals = length_ns.div_ceil(nanos(options.interval)) as usize;
        sum.window.intervals.resize(intervals, 0);
        sum.window.resumed_intervals.resize(intervals, 0);

        let open = options.rate.is_some();
        let timed = !options.batch_wakeups || !timeline.timed_part().is_empty();
        let (total, times, leaf) = (&sum.total, &sum.times, options.tls.leaves.first());
        let full = total.handshakes - total.resumed - total.declined;
        let apart = timed && !options.tls.resumption.fraction.is_none();
        let mut json = json!({
            "format": FORMAT,
            "version": env!("CARGO_PKG_VERSION"),
            "mode": if open { "open" } else { "closed" },
            "protocol": if options.floor.is_some() { "floor" } else { "tls" },
            "connections": options.connections,
            "threads": options.threads,
            "offered_per_s": options.rate.map(|(rate, _)| rate),
            "seed": options.seed,
            "interrupted": timeline.is_interrupted(),
            "window": window_json(options, &sum, tallies, length_ns),
            "total": total_json(&sum),
            "error_examples": by_cause(&sum, |errors| errors.example.clone().into()),
            "negotiated": {
                "group": sum.seen.group.map(|group| group.to_string()),
                "signature": sum.seen.signature.map(|signature| signature.to_string()),
                "cipher": sum.seen.cipher.map(|cipher| cipher.to_string()),
            },
            "certificate_sha256": leaf.map(fingerprint),
            "rsa_bits": leaf.and_then(rsa_bits),
            "client_certificate_requested": sum.seen.certificate_request,
            "handshake_bytes": mean(total.full_bytes, full),
            "resumed_handshake_bytes": mean(total.resumed_bytes, total.resumed),
            "histograms": {
                "latency_us": timed.then(|| encode(&sum.times.latency_us)),
                "full_latency_us": apart.then(|| encode(&times.full_latency_us())),
                "resumed_latency_us": apart.then(|| encode(&times.resumed_latency_us)),
                "wait_us": open.then(|| encode(&sum.times.wait_us)),
                "service_us": open.then(|| encode(&sum.times.service_us)),
                "request_us": (timed && options.time_requests).then(|| encode(&sum.times.request_us)),
            },
            "latency_us": percentiles(&sum.times.latency_us),
            "request_us": percentiles(&sum.times.request_us),
            "peak_rss_kb": sys::peak_rss_kb(),
        });
        if options.turn.is_some() {
            json["stopped"] = cell.stopped.load(Relaxed).into();
        } else if options.controlled {
            json["event"] = "result".into();
        }
        Self { json, fault: fault(cell, &sum) }
    }
}

fn window_json(options: &Options, sum: &Tally, tallies: &[Tally], length_ns: u64) -> Value {
    let (window, open) = (&sum.window, options.rate.is_some());
    let handshakes: u64 = window.intervals.iter().sum();
    let busy = |tally: &Tally| (tally.window.cpu_ns as f64 / length_ns.max(1) as f64).min(1.0);
    json!({
        "seconds": length_ns as f64 / 1e9,
        "handshakes": handshakes,
        "handshakes_per_s": (length_ns > 0).then(|| handshakes as f64 * 1e9 / length_ns as f64),
        "resumed": window.resumed_intervals.iter().sum::<u64>(),
        "requests": window.responses.count,
        "body_bytes": window.responses.body_bytes,
        "aborted": window.aborted,
        "errors": window.errors,
        "cpu_us": window.cpu_ns / 1000,
        "thread_busy": tallies.iter().map(busy).collect::<Vec<_>>(),
        "interval_s": options.interval.as_secs_f64(),
        "intervals": window.intervals,
        "resumed_intervals": window.resumed_intervals,
        "bytes_sent": window.bytes.sent,
        "bytes_received": window.bytes.received,
        "scheduled": open.then_some(window.started + window.missed),
        "missed": open.then_some(window.missed),
    })
}

fn total_json(sum: &Tally) -> Value {
    let count = |cause| sum.errors.get(&cause).map_or(0, |errors| errors.count);
    json!({
        "started": sum.total.started,
        "handshakes": sum.total.handshakes,
        "requests": sum.total.responses.count,
        "body_bytes": sum.total.responses.body_bytes,
        "completed": sum.total.completed,
        "cut_short": sum.total.cut_short,
        "aborted": sum.total.aborted,
        "resumed": sum.total.resumed + count(Cause::Resumed),
        "declined": sum.total.declined,
        "hello_retries": count(Cause::HelloRetry),
        "verified": sum.total.verified,
        "peak_open": sum.total.peak_open,
        "closed_by_client": sum.total.closed_by_client,
        "closed_by_reset": sum.total.closed_by_reset,
        "errors": by_cause(sum, |errors| errors.count.into()),
    })
}

fn mean(bytes: Bytes, handshakes: u64) -> Value {
    let mean = |bytes: u64| (bytes + handshakes / 2).checked_div(handshakes);
    json!({"sent": mean(bytes.sent), "received": mean(bytes.received)})
}

fn by_cause(sum: &Tally, value: impl Fn(&Errors) -> Value) -> Map<String, Value> {
    sum.errors.iter().map(|(cause, errors)| (cause.name().to_owned(), value(errors))).collect()
}

fn percentiles(histogram: &Histogram<u64>) -> Value {
    if histogram.is_empty() {
        return Value::Null;
    }
    let at = |quantile| histogram.value_at_quantile(quantile);
    json!({"p50": at(0.5), "p90": at(0.9), "p99": at(0.99), "max": histogram.max()})
}

fn encode(histogram: &Histogram<u64>) -> String {
    let mut bytes = Vec::new();
    V2DeflateSerializer::new().serialize(histogram, &mut bytes).expect("counts are far below 2^63");
    base64::engine::general_purpose::STANDARD.encode(bytes)
}

fn fault(Cell { options, timeline, stopped, .. }: &Cell, sum: &Tally) -> Option<String> {
    let describe = |(cause, errors): (&Cause, &Errors)| {
        let advice = cause.advice().map_or(String::new(), |advice| format!(". {advice}"));
        format!("{}: {}{advice}", cause.name(), errors.example.trim_end_matches('.'))
    };
    if let Some(failed) = sum.errors.iter().find(|(cause, _)| cause.is_failed_check()) {
        Some(describe(failed))
    } else if timeline.is_interrupted() {
        Some("the result covers only a part of the run".into())
    } else if stopped.load(Relaxed) {
        let commonest = sum.errors.iter().max_by_key(|(_, errors)| errors.count);
        commonest.map(|errors| format!("its turns were stopped: {}", describe(errors)))
    } else if sum.total.completed == 0
        && !(options.abort_fraction.is_all() && sum.total.aborted > 0)
    {
        let commonest = sum.errors.iter().max_by_key(|(_, errors)| errors.count);
        Some(commonest.map_or("no connection was due: raise --rate or --duration".into(), describe))
    } else if sum.total.declined > 0 && sum.total.resumed == 0 {
        Some("the server declined every ticket: have all its processes share their keys".into())
    } else {
        None
    }
}
