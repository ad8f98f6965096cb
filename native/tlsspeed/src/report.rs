//! The result: the workers' tallies merged into one JSON object.

use serde_json::{Value, json};

use crate::histogram::{self, Histogram};
use crate::options::Options;
use crate::problem::Problem;
use crate::shared::Shared;

const FORMAT: u32 = 1;

pub fn result(
    options: &Options,
    shared: Shared,
    tallies: &[Value],
    problem: Option<&Problem>,
) -> Value {
    let counted: Vec<_> = tallies.iter().map(|tally| &tally["counted"]).collect();
    let windows: Vec<_> =
        counted.iter().map(|it| &it["window"]).filter(|it| !it.is_null()).collect();
    let measured = windows.len() == options.worker_count;
    let latency = measured.then(|| latencies(&windows));
    let first = |key: &str| tallies.iter().map(|tally| &tally[key]).find(|it| !it.is_null());
    let (subject, task) = (options.library.get(), options.task);
    let mut result = json!({
        "format": FORMAT,
        "version": env!("CARGO_PKG_VERSION"),
        "status": problem.map_or("ok", |it| it.kind.name()),
        "reason": problem.map(|it| format!("{}.", it.reason)),
        "library": subject.name(),
        "library_version": subject.version(),
        "algorithm": options.task.algorithm(),
        "operation": task.operation(),
        "size_bytes": options.size_bytes,
        "workers": options.workers.to_string(),
        "worker_count": options.worker_count,
        "depth": options.depth,
        "interrupted": shared.is_interrupted(),
        "served_by": first("served_by"),
        "served_by_kind": first("served_by_kind"),
        "checked_by": options.library.reference_for(task).name(),
        "window": measured.then(|| window(options, shared, &windows)),
        "total": total(&counted),
        "histograms": latency.as_ref().map(|it| json!({"latency_ns": histogram::encode(it)})),
        "latency_ns": latency.as_ref().filter(|it| !it.is_empty()).map(percentiles),
        "latency_samples": latency.as_ref().map(Histogram::len),
        "peak_rss_kb": Some(sum(&counted, "peak_rss_kb")).filter(|&it| it > 0),
    });
    if options.controlled {
        result["event"] = "result".into();
    }
    result
}

fn window(options: &Options, shared: Shared, windows: &[&Value]) -> Value {
    let per_second = |window: &Value, key| {
        number(&window[key]) as f64 * 1e9 / number(&window["length_ns"]).max(1) as f64
    };
    let operations = sum(windows, "operations");
    let rate: f64 = windows.iter().map(|it| per_second(it, "operations")).sum();
    let interval = |at: usize| windows.iter().map(|it| number(&it["intervals"][at])).sum::<u64>();
    let worker = |(index, window): (usize, &&Value)| {
        json!({
            "cpu": options.cpu_of(index),
            "operations": window["operations"],
            "seconds": number(&window["length_ns"]) as f64 / 1e9,
            "cpu_us": number(&window["thread_cpu_ns"]) / 1000,
        })
    };
    let busy = |window: &&Value| (per_second(window, "thread_cpu_ns") / 1e9).min(1.0);
    json!({
        "seconds": shared.window().end.saturating_sub(shared.window().start) as f64 / 1e9,
        "operations": operations,
        "operations_per_s": rate,
        "bytes": options.size_bytes.map(|size| operations * size as u64),
        "bytes_per_s": options.size_bytes.map(|size| rate * size as f64),
        "errors": sum(windows, "errors"),
        "cpu_us": sum(windows, "process_cpu_ns") / 1000,
        "interval_s": options.interval.as_secs_f64(),
        "intervals": (0..options.interval_count()).map(interval).collect::<Vec<_>>(),
        "thread_busy": windows.iter().map(busy).collect::<Vec<_>>(),
        "per_worker": windows.iter().enumerate().map(worker).collect::<Vec<_>>(),
    })
}

fn total(counted: &[&Value]) -> Value {
    let keys = ["operations", "errors", "checked", "paused", "peak_in_flight"];
    keys.into_iter().map(|key| (key, sum(counted, key))).collect()
}

fn latencies(windows: &[&Value]) -> Histogram {
    let parts = windows.iter().filter_map(|it| histogram::decode(it["latency_ns"].as_str()?));
    parts.fold(histogram::new(), |mut all, part| {
        all += part;
        all
    })
}

fn percentiles(histogram: &Histogram) -> Value {
    let at = |quantile| histogram.value_at_quantile(quantile);
    json!({"p50": at(0.5), "p90": at(0.9), "p99": at(0.99), "max": histogram.max()})
}

fn sum(objects: &[&Value], key: &str) -> u64 {
    objects.iter().map(|object| number(&object[key])).sum()
}

/// A worker that never got to work has counted nothing.
fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or(0)
}
