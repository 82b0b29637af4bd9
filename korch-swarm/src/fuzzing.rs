//! The readers of outside text, for the targets in `fuzz/`.

use serde_json::Value;

use crate::provenance;

/// The URLs that a call would be asked about, without their schemes.
pub fn urls_in_arguments(args: &Value) -> Vec<&str> {
    provenance::urls_in_arguments(args).into_iter().map(provenance::without_scheme).collect()
}

/// The addresses that a reader of the text has seen.
pub fn addresses(text: &str) -> Vec<&str> {
    provenance::addresses(text).collect()
}

/// Whether the value is one or more whole words of the text.
pub fn stands_in(text: &str, value: &str) -> bool {
    provenance::stands_in(text, value)
}
