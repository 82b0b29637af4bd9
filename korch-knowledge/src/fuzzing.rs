//! Splitting without a folder, for the targets in `fuzz/`.

use crate::{collection, outline};

/// Each section of the file of this name: its heading, its text and its passages.
pub fn sections(name: &str, text: &str) -> Vec<(String, String, Vec<String>)> {
    let sections = collection::sections(name, text.into()).into_iter();
    sections.map(|it| (it.heading, it.text.clone(), outline::passages(&it.text))).collect()
}
