//! How a command ends.

use std::fmt::Display;
use std::process::ExitCode;

use korch::Status;

use crate::output;

/// What every command returns.
pub type CommandResult = Result<Exit, Failure>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Done,
    /// The run, or the thing that was tried, failed or was cancelled.
    Failed,
    /// A mistake in the call or the file, or a refusal. Nothing ran.
    Refused,
    Paused,
    /// By the signal of this number.
    Interrupted(u8),
}

impl From<Status> for Exit {
    fn from(status: Status) -> Self {
        match status {
            Status::Completed => Self::Done,
            Status::Paused => Self::Paused,
            _ => Self::Failed,
        }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(match exit {
            Exit::Done => 0,
            Exit::Failed => 1,
            Exit::Refused => 2,
            Exit::Paused => 3,
            Exit::Interrupted(signal) => signal.saturating_add(128),
        })
    }
}

/// An error to print, and the exit code that goes with it. `?` makes any error a refusal.
#[derive(Debug)]
pub struct Failure {
    exit: Exit,
    message: String,
}

impl Failure {
    pub fn new(exit: Exit, message: impl Display) -> Self {
        Self { exit, message: message.to_string() }
    }

    pub fn refused(message: impl Display) -> Self {
        Self::new(Exit::Refused, message)
    }

    pub fn failed(message: impl Display) -> Self {
        Self::new(Exit::Failed, message)
    }

    pub fn report(self) -> Exit {
        output::note(format_args!("error: {}", self.message));
        self.exit
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

impl<E: std::error::Error> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::refused(error)
    }
}
