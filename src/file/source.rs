//! A file's text: reading it, parsing it within limits, and finding the line of a value.

use std::fmt::Display;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::granit_parser::{self, Event, Parser};
use serde_saphyr::{Error, ExternalMessageSource, MessageFormatter, UserMessageFormatter};

use super::FileError;
use super::error::advice;

const LARGEST_FILE: usize = 16 << 20;
const DEEPEST: usize = 64;
/// Keys and values, with every alias written out.
const MOST_NODES: usize = 1_000_000;
/// The keys, values and brackets that aliases stand for.
const MOST_ALIASED: usize = 250_000;

#[derive(Default)]
pub(super) struct Source {
    named: Option<PathBuf>,
    absolute: Option<PathBuf>,
    text: String,
}

impl Source {
    pub fn of_text(text: &str) -> Self {
        Self { text: text.trim_start_matches('\u{feff}').into(), ..Self::default() }
    }

    pub fn read(path: &Path) -> Result<Self, FileError> {
        let mut source = Self { named: Some(path.into()), ..Self::default() };
        let mut bytes = Vec::new();
        let read = std::fs::File::open(path)
            .and_then(|file| file.take(LARGEST_FILE as u64 + 1).read_to_end(&mut bytes))
            .and_then(|_| in_real_folder(path));
        source.absolute = Some(read.map_err(|error| match error.kind() {
            ErrorKind::NotFound => source.at(None, "there is no such file"),
            _ => source.at(None, format_args!("cannot be read: {error}")),
        })?);
        source.check_size(bytes.len())?;
        let text = str::from_utf8(&bytes).ok().filter(|text| !text.contains('\0'));
        let text = text.ok_or_else(|| source.at(None, "it is not UTF-8 text; save it as UTF-8"))?;
        Ok(Self { text: Self::of_text(text).text, ..source })
    }

    fn check_size(&self, bytes: usize) -> Result<(), FileError> {
        if bytes > LARGEST_FILE {
            return Err(self.at(None, format_args!("it is over {} MiB", LARGEST_FILE >> 20)));
        }
        Ok(())
    }

    #[cfg(feature = "evals")]
    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn absolute(&self) -> Option<&Path> {
        self.absolute.as_deref()
    }

    /// Where relative paths start.
    pub fn folder(&self) -> &Path {
        self.absolute().and_then(Path::parent).unwrap_or(Path::new("."))
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, FileError> {
        self.check_size(self.text.len())?;
        from_yaml(&self.text).map_err(|error| {
            let line = error.location().and_then(|at| at.line().try_into().ok());
            let written = line.and_then(|line: usize| self.text.lines().nth(line.checked_sub(1)?));
            self.at(line, explain(&error) + written.map_or("", unseen_cause))
        })
    }

    fn at(&self, line: Option<usize>, why: impl Display) -> FileError {
        FileError { path: self.named.clone(), line, message: why.to_string() }
    }

    /// A mistake in the value under these keys and list positions.
    pub fn mistake(&self, keys: &[&str], why: impl Display) -> FileError {
        self.at(line_of(&self.text, keys), why)
    }
}

/// One path however its folder was typed. A file that is a link stays one, since its relative paths
/// start beside the link.
fn in_real_folder(path: &Path) -> std::io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    let real = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
    Ok(real().unwrap_or(path))
}

pub(super) fn from_yaml<T: DeserializeOwned>(text: &str) -> Result<T, Error> {
    let options = serde_saphyr::options! {
        with_snippet: false,
        // Else `when: {country: no}` would ask for `false`.
        strict_booleans: true,
        // A variable gives text, also where a number is wanted.
        coerce_quoted_scalars: true,
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MOST_ALIASED },
        budget: serde_saphyr::budget! {
            max_depth: DEEPEST,
            max_nodes: MOST_NODES,
            max_events: 2 * MOST_NODES,
            // Many agents may well share one anchor. `MOST_ALIASED` bounds what that costs.
            enforce_alias_anchor_ratio: false,
            max_merge_keys: MOST_NODES,
        },
    };
    serde_saphyr::from_str_with_options(text, options)
}

/// What a person would not see in a line that does not parse.
fn unseen_cause(line: &str) -> &'static str {
    if line.contains('\u{a0}') {
        " (the line has a no-break space, which YAML does not take for a space)"
    } else if line.trim_start().starts_with("//") || line.trim_start().starts_with("/*") {
        " (a comment begins with `#`, also in a JSON swarm file)"
    } else {
        ""
    }
}

/// The error in a file's own terms, without its place.
pub(super) fn explain(error: &Error) -> String {
    let too_large = "it is too large, with every alias written out";
    let too_deep = || format!("it is nested more than {DEEPEST} deep");
    match error.original_error() {
        Error::SerdeUnknownField { field, expected, .. } => match field.split_once(':') {
            // What follows the colon is a value, and may be a secret.
            Some((key, _)) => format!("`{key}:` needs a space after its colon"),
            None => format!("unknown key `{field}`{}", advice(field, expected.iter().copied())),
        },
        Error::SerdeUnknownVariant { variant, expected, .. } => {
            format!("unknown value `{variant}`{}", advice(variant, expected.iter().copied()))
        }
        Error::SerdeMissingField { field, .. } => format!("the key `{field}` is missing"),
        Error::InvalidScalar { ty, .. } if ty.starts_with('u') => {
            "this must be a whole number from 0 up, and not a huge one".into()
        }
        Error::InvalidScalar { ty, .. } if ty.starts_with('f') => "this must be a number".into(),
        Error::Unexpected { expected: "sequence start", .. } => {
            "this must be a list, such as `[a, b]`".into()
        }
        Error::Unexpected { expected: "mapping start", .. } => {
            "this must be keys with values, such as `key: value`".into()
        }
        Error::Unexpected { expected: "string scalar", .. } => {
            "this must be a text; put it in quotes if it begins with `[` or `{`".into()
        }
        Error::Budget { breach: BudgetBreach::Depth { .. }, .. } => too_deep(),
        Error::ExternalMessage { source, .. } if is_too_deep(source) => too_deep(),
        Error::Budget { .. } | Error::AliasReplayLimitExceeded { .. } => too_large.into(),
        other => UserMessageFormatter.format_message(other).into_owned(),
    }
}

/// The scanner looks ahead through brackets, so it may meet their depth before the budget does.
fn is_too_deep(source: &ExternalMessageSource) -> bool {
    let ExternalMessageSource::Parser(error) = source else { return false };
    matches!(error.kind(), granit_parser::ErrorKind::RecursionLimitExceeded)
}

/// An open map or list, on the way through a document.
struct Level {
    is_map: bool,
    /// How many keys and values, or items, have begun.
    seen: usize,
    /// Whether the latest key or position is the one looked for.
    is_wanted: bool,
}

/// The line of the value under these keys, or of the nearest one around it that is written out.
fn line_of(text: &str, keys: &[&str]) -> Option<usize> {
    let (mut open, mut line) = (Vec::<Level>::new(), None);
    for (event, span) in Parser::new_from_str(text).map_while(Result::ok) {
        let (word, opens_map) = match &event {
            Event::MappingEnd { .. } | Event::SequenceEnd { .. } => {
                open.pop();
                continue;
            }
            Event::MappingStart { .. } => (None, Some(true)),
            Event::SequenceStart { .. } => (None, Some(false)),
            Event::Scalar { value, .. } => (Some(&**value), None),
            Event::Alias { .. } => (None, None),
            _ => continue,
        };
        if let Some((level, outer)) = open.split_last_mut() {
            if !level.is_map || level.seen.is_multiple_of(2) {
                let key =
                    keys.get(outer.len()).filter(|_| outer.last().is_none_or(|it| it.is_wanted));
                level.is_wanted = key.is_some_and(|key| {
                    if level.is_map { word == Some(key) } else { key.parse() == Ok(level.seen) }
                });
                line = level.is_wanted.then(|| span.start.line()).or(line);
            }
            level.seen += 1;
        }
        open.extend(opens_map.map(|is_map| Level { is_map, seen: 0, is_wanted: false }));
    }
    line
}
