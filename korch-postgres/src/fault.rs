//! Why a request came to nothing, and whether another try may help.

use std::time::Duration;

use korch_core::{Error, ErrorCode};
use tokio_postgres::error::SqlState;

/// The classes of SQLSTATE that pass: connections, idle or read-only transactions, deadlocks,
/// resources, and a shutdown.
const TRANSIENT_CLASSES: [&str; 5] = ["08", "25", "40", "53", "57"];

#[derive(Clone, Debug)]
pub(crate) enum Fault {
    /// The store works, and its answer is no.
    Refused(Error),
    /// The server is away or too busy.
    Transient(Error),
    Permanent(Error),
}

fn failed(why: impl std::fmt::Display) -> Error {
    Error::new(ErrorCode::StoreFailed, why)
}

/// An error and its sources, on one line.
pub(crate) fn causes(error: &(dyn std::error::Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

impl Fault {
    pub fn transient(why: impl std::fmt::Display) -> Self {
        Self::Transient(failed(why))
    }

    pub fn permanent(why: impl std::fmt::Display) -> Self {
        Self::Permanent(failed(why))
    }

    pub fn no_answer(deadline: Duration) -> Self {
        Self::transient(format!("no answer within {} s", deadline.as_secs()))
    }

    pub fn shared_sessions() -> Self {
        Self::permanent(
            "a pooler, such as PgBouncer in transaction mode, shares the server's sessions among \
             its clients, and korch needs its own for locks and prepared statements: set \
             `pool_mode = session` for this database, or connect to the server itself",
        )
    }

    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Transient(_))
    }

    /// The error for a caller, who is told which database failed.
    pub fn at(self, database: &str) -> Error {
        match self {
            Self::Refused(error) => error,
            Self::Transient(mut error) | Self::Permanent(mut error) => {
                error.message = format!("PostgreSQL at {database}: {}", error.message);
                error
            }
        }
    }
}

impl From<Error> for Fault {
    fn from(refusal: Error) -> Self {
        Self::Refused(refusal)
    }
}

impl From<serde_json::Error> for Fault {
    fn from(why: serde_json::Error) -> Self {
        let error = failed(format!("a record is damaged, or of a newer korch: {why}"));
        Self::Permanent(error.with_source(why))
    }
}

impl From<tokio_postgres::Error> for Fault {
    fn from(error: tokio_postgres::Error) -> Self {
        let is_transient = match error.code() {
            Some(&SqlState::DUPLICATE_PSTATEMENT | &SqlState::UNDEFINED_PSTATEMENT) => {
                return Self::shared_sessions();
            }
            Some(state) => TRANSIENT_CLASSES.iter().any(|class| state.code().starts_with(class)),
            None => {
                let source = std::error::Error::source(&error);
                error.is_closed() || source.is_some_and(|why| why.is::<std::io::Error>())
            }
        };
        let why = error.as_db_error().map_or_else(|| causes(&error), |why| why.message().into());
        let error = failed(why).with_source(error);
        if is_transient { Self::Transient(error) } else { Self::Permanent(error) }
    }
}
