//! Picking a fraction of a sequence by counting, so that it is met exactly and spread evenly.

const WHOLE: i64 = 1_000_000_000;

/// After any number of turns, those picked are that number times the fraction, rounded down, unless
/// some were due and not taken. Those stay due.
#[derive(Clone, Copy, Debug, Default)]
pub struct Fraction {
    step: i64,
    credit: i64,
}

impl Fraction {
    /// `fraction` is from 0 to 1, and counts to nine decimals.
    pub fn new(fraction: f64) -> Self {
        Self { step: (fraction * WHOLE as f64).round() as i64, credit: 0 }
    }

    pub fn is_none(&self) -> bool {
        self.step == 0
    }

    pub fn is_all(&self) -> bool {
        self.step == WHOLE
    }

    /// Whether the next turn should be picked.
    pub fn is_due(&self) -> bool {
        self.credit + self.step >= WHOLE
    }

    /// Makes a turn that was picked in vain due again.
    pub fn give_back(&mut self) {
        self.credit = (self.credit + WHOLE).min(i64::MAX / 2);
    }

    /// Counts a turn, and returns `picked`.
    pub fn turn(&mut self, picked: bool) -> bool {
        self.credit = (self.credit + self.step - WHOLE * i64::from(picked)).min(i64::MAX / 2);
        picked
    }
}
