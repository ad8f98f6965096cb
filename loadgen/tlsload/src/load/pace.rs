//! When things happen: an open loop's arrivals, and the sleeps that batch wake-ups.

use std::ops::Range;

support::named! {
    /// How arrivals are spaced.
    Spacing {
        Constant = "constant",
        Poisson = "poisson",
    }
}

/// One thread's schedule. It never looks at the server, and a backlog takes no memory: it is only
/// a next arrival that lies in the past.
#[derive(Clone, Debug)]
pub struct Arrivals {
    spacing: Spacing,
    mean_gap_ns: f64,
    origin: u64,
    /// Kept in parts, so that rounding does not bend the rate however long the run.
    whole_ns: u64,
    fraction_ns: f64,
    rng: fastrand::Rng,
}

impl Arrivals {
    /// Thread `index` of `threads`, which together arrive at `rate_per_s`.
    pub fn new(spacing: Spacing, rate_per_s: f64, index: usize, threads: usize, seed: u64) -> Self {
        let mut arrivals = Self {
            spacing,
            mean_gap_ns: 1e9 * threads as f64 / rate_per_s,
            origin: 0,
            whole_ns: 0,
            fraction_ns: 0.0,
            rng: fastrand::Rng::with_seed(seed),
        };
        match spacing {
            Spacing::Constant => arrivals.skip(1e9 * index as f64 / rate_per_s),
            Spacing::Poisson => arrivals.advance(),
        }
        arrivals
    }

    pub fn begin(&mut self, origin: u64) {
        self.origin = origin;
    }

    /// When the next arrival is due.
    pub fn due(&self) -> u64 {
        self.origin + self.whole_ns
    }

    pub fn advance(&mut self) {
        let gaps = match self.spacing {
            Spacing::Constant => 1.0,
            Spacing::Poisson => -(1.0 - self.rng.f64()).ln(),
        };
        self.skip(gaps * self.mean_gap_ns);
    }

    /// Takes every arrival that is due before the window's end, and counts those inside it.
    pub fn abandon(&mut self, window: &Range<u64>) -> u64 {
        // Past this many, drawing each would hold up the result, and their mean number is as good.
        const DRAWN_AT_MOST: u64 = 10_000_000;
        let mut inside = 0;
        for _ in 0..DRAWN_AT_MOST {
            if self.due() >= window.end {
                return inside;
            }
            inside += u64::from(self.due() >= window.start);
            self.advance();
        }
        let left = window.end.saturating_sub(self.due().max(window.start));
        self.skip(window.end.saturating_sub(self.due()) as f64);
        inside + (left as f64 / self.mean_gap_ns).ceil() as u64
    }

    fn skip(&mut self, gap_ns: f64) {
        let total = self.fraction_ns + gap_ns;
        self.whole_ns += total as u64;
        self.fraction_ns = total.fract();
    }
}

/// Sizes the sleep between two polls so that the server never runs out of work during it.
///
/// The hellos that the server has yet to answer, times the time that it takes for each, is how long
/// it can go on alone. A sleep is a part of that, counted from the previous poll, so a client that is
/// itself the limit never sleeps.
#[derive(Default)]
pub struct Sleeps {
    handshake_ns: u64,
    /// When the rate was last taken, and the handshakes until then.
    mark: (u64, u64),
}

impl Sleeps {
    pub const LONGEST_NS: u64 = 20_000_000;
    const SHARE_OF_BACKLOG: u64 = 3;
    /// Waking this long before an interval ends, a worker counts that interval's answers in it.
    pub const EDGE_MARGIN_NS: u64 = 2_000_000;
    /// Below this a sleep saves less than its timer costs.
    const SHORTEST_NS: u64 = 50_000;

    pub fn observe(&mut self, now: u64, handshakes: u64) {
        let (then, earlier) = std::mem::replace(&mut self.mark, (now, handshakes));
        let latest = (now - then).checked_div(handshakes - earlier).unwrap_or(0);
        // Slow to rise and quick to fall: a sleep that is too long costs throughput.
        self.handshake_ns = latest.min((self.handshake_ns + latest) / 2);
    }

    /// How long to sleep, if at all, with this many hellos unanswered.
    pub fn length_ns(&self, unanswered: usize, since_poll_ns: u64, to_edge_ns: u64) -> Option<u64> {
        let backlog_ns = unanswered as u64 * self.handshake_ns;
        let sleep = (backlog_ns / Self::SHARE_OF_BACKLOG).min(Self::LONGEST_NS);
        let sleep = sleep
            .saturating_sub(since_poll_ns)
            .min(to_edge_ns.saturating_sub(Self::EDGE_MARGIN_NS));
        (sleep >= Self::SHORTEST_NS).then_some(sleep)
    }
}
