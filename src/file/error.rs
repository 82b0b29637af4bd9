use std::fmt;
use std::path::PathBuf;

use crate::{Error, ErrorCode, visible};

/// A mistake in a swarm file, or what keeps it from running. It is safe to print.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FileError {
    /// The file, as it was named.
    pub path: Option<PathBuf>,
    /// The line, from 1.
    pub line: Option<usize>,
    /// What is wrong, and how to mend it.
    pub message: String,
}

// The line itself is not quoted: it may hold a secret.
impl fmt::Display for FileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = match (&self.path, self.line) {
            (Some(path), Some(line)) => format!("{}:{line}: ", path.display()),
            (Some(path), None) => format!("{}: ", path.display()),
            (None, Some(line)) => format!("line {line}: "),
            (None, None) => String::new(),
        };
        f.write_str(&visible(&(place + &self.message)))
    }
}

impl std::error::Error for FileError {}

impl From<FileError> for Error {
    fn from(error: FileError) -> Self {
        Self::new(ErrorCode::Invalid, error)
    }
}

/// How many names an error lists.
const NAMES_SHOWN: usize = 30;

/// What to say after a name that is not one of these: the nearest, or else what there is.
pub(super) fn advice<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<&str> = known.into_iter().collect();
    let name: String = name.to_lowercase().chars().take(200).collect();
    let likeness = |other: &str| strsim::jaro_winkler(&name, &other.to_lowercase());
    let scored = known.iter().rev().map(|other| (likeness(other), other));
    let mut all = known.iter().take(NAMES_SHOWN).copied().collect::<Vec<_>>().join(", ");
    if known.len() > NAMES_SHOWN {
        all += ", …";
    }
    match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        None => String::new(),
        Some((score, nearest)) if score >= 0.8 => format!("; did you mean `{nearest}`?"),
        Some((_, nearest)) => format!("; the nearest is `{nearest}`, of: {all}"),
    }
}
