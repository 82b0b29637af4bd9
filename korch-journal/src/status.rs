use std::fmt;

use korch_core::Error;
use serde::{Deserialize, Serialize};

/// Where a run stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// It is a message that waits for the earlier turns of its thread to end.
    Queued,
    /// A process is driving it.
    Running,
    /// Its process ended in the middle. It can be resumed.
    Interrupted,
    /// Nothing can go on until a person decides, or a time or a signal comes.
    Paused,
    /// It has its answer.
    Completed,
    /// An agent failed or a limit was hit. It can be resumed.
    Failed,
    /// It was ended for good.
    Cancelled,
}

impl Status {
    /// Every status.
    pub const ALL: [Self; 7] = [
        Self::Queued,
        Self::Running,
        Self::Interrupted,
        Self::Paused,
        Self::Completed,
        Self::Failed,
        Self::Cancelled,
    ];

    /// The status as reports write it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Running => "running",
            Self::Interrupted => "interrupted",
            Self::Paused => "paused",
            Self::Completed => "completed",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
        }
    }

    /// Whether it has come to an end, so that another run can follow it.
    pub fn has_ended(self) -> bool {
        self.is_final() || self == Self::Failed
    }

    /// Whether nothing more will ever happen to the run.
    pub fn is_final(self) -> bool {
        matches!(self, Self::Completed | Self::Cancelled)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl std::str::FromStr for Status {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::ALL.into_iter().find(|status| status.as_str() == text).ok_or_else(|| {
            let known = Self::ALL.map(Self::as_str).join(", ");
            Error::invalid(format!("`{text}` is not a status; there are {known}"))
        })
    }
}
