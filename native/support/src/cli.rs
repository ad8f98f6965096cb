//! Command lines: one line for a mistake, and the value parsers for clap that programs share.
//!
//! A parser's error says what to give, as the end of a sentence.

use std::fmt::Display;
use std::io::{self, Write};
use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use clap::error::{ContextKind, ErrorKind};

/// This process's arguments. `--help` and `--version` print and exit.
pub fn parse<T: clap::Parser>() -> Result<T, String> {
    T::try_parse().map_err(|error| if error.use_stderr() { one_line(&error) } else { error.exit() })
}

/// What clap would say in several lines, with no full stop.
pub fn one_line(error: &clap::Error) -> String {
    let context = |kind| error.get(kind).map(ToString::to_string).unwrap_or_default();
    // clap names an option with its value, as in `--cpus <LIST>`.
    let arguments = context(ContextKind::InvalidArg);
    let flag = arguments.split(' ').next().unwrap_or_default();
    let problem = match (error.kind(), std::error::Error::source(error)) {
        (ErrorKind::ValueValidation, Some(advice)) => {
            return format!("{flag} {:?}: {advice}", context(ContextKind::InvalidValue));
        }
        (ErrorKind::MissingRequiredArgument, _) => format!("{flag} is missing"),
        _ => {
            let text = error.to_string();
            let first = text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
            first.split_whitespace().collect::<Vec<_>>().join(" ")
        }
    };
    format!("{problem}; --help lists the options")
}

/// One line on standard output. Unlike `println!`, it does not panic if that is closed.
pub fn print(line: &str) -> Result<(), String> {
    let written = io::stdout().write_all(format!("{}\n", line.trim_end()).as_bytes());
    written.map_err(|error| format!("cannot write to stdout: {error}"))
}

pub fn address(text: &str) -> Result<SocketAddr, String> {
    text.parse().map_err(|_| "give IP:PORT, as in 127.0.0.1:8443 or [::1]:8443".into())
}

/// A whole number, such as a count or a size in bytes.
pub fn number<T>(range: RangeInclusive<T>) -> impl Fn(&str) -> Result<T, String> + Clone
where
    T: FromStr + PartialOrd + Display + Clone,
{
    move |text| {
        let number = text.trim().parse().ok().filter(|number| range.contains(number));
        number
            .ok_or_else(|| format!("give a whole number from {} to {}", range.start(), range.end()))
    }
}

/// A time of `least_ms` to `most_h` hours. A bare number is seconds.
pub fn duration(least_ms: u32, most_h: u32) -> impl Fn(&str) -> Result<Duration, String> + Clone {
    const UNITS_NS: [(&str, f64); 7] =
        [("us", 1e3), ("µs", 1e3), ("ms", 1e6), ("s", 1e9), ("m", 60e9), ("h", 3600e9), ("", 1e9)];
    move |text| {
        let ns = UNITS_NS.iter().find_map(|(unit, scale)| {
            Some(text.trim().strip_suffix(unit)?.trim().parse::<f64>().ok()? * scale)
        });
        ns.filter(|ns| (f64::from(least_ms) * 1e6..=f64::from(most_h) * 3600e9).contains(ns))
            .map(|ns| Duration::from_nanos(ns.round() as u64))
            .ok_or_else(|| {
                format!("give a time such as 500ms or 2s, from {least_ms}ms to {most_h}h")
            })
    }
}

/// The value whose name `text` spells, in any letter case and punctuation.
pub fn choice<'a, T>(
    text: &str,
    known: impl IntoIterator<Item = (&'a str, T)>,
) -> Result<T, String> {
    let fold = |name: &str| name.to_lowercase().replace(|it: char| !it.is_alphanumeric(), "");
    let mut names = Vec::new();
    for (name, value) in known {
        if fold(name) == fold(text) {
            return Ok(value);
        }
        names.push(name);
    }
    let last = names.pop().unwrap_or_default();
    Err(match names.join(", ") {
        others if others.is_empty() => format!("choose {last}"),
        others => format!("choose from {others} or {last}"),
    })
}
