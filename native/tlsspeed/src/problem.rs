//! Why a run gives no measurement.

pub type Result<T, E = Problem> = std::result::Result<T, E>;

#[derive(Clone, Debug)]
pub struct Problem {
    pub kind: Kind,
    /// What was seen and, where it is known, what to try.
    pub reason: String,
}

/// The value of each is the exit status.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Failed = 1,
    BadInput = 2,
    Unsupported = 3,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Failed => "failed",
            Self::BadInput => "bad-input",
            Self::Unsupported => "unsupported",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        [Self::Failed, Self::BadInput, Self::Unsupported].into_iter().find(|it| it.name() == name)
    }

    pub fn with(self, reason: impl ToString) -> Problem {
        Problem { kind: self, reason: reason.to_string() }
    }
}

pub fn failed(reason: impl ToString) -> Problem {
    Kind::Failed.with(reason)
}

pub fn bad_input(reason: impl ToString) -> Problem {
    Kind::BadInput.with(reason)
}

pub fn unsupported(reason: impl ToString) -> Problem {
    Kind::Unsupported.with(reason)
}
