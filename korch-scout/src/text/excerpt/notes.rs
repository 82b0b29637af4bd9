//! An excerpt as text: what is missing from it, and how to get that.

use std::fmt;

use super::{Excerpt, Lines, Source, count};

/// Stands where the middle is missing.
const GAP: &str = "[…]";

impl Excerpt {
    /// What is shown of the whole, if that is not all.
    pub(crate) fn summary(&self) -> Option<String> {
        let whole = match self.source {
            Source::File { size } => format!("The file has {size} bytes ({}).", in_units(size)),
            Source::Output { size } => format!("The output has {size} bytes."),
            Source::Stopped { after } => format!("The output was stopped after {after} bytes."),
        };
        let shown = count(&self.start);
        let part = match (self.lines, &self.end) {
            (Some(Lines { total, .. }), _) if shown == 0 => {
                let total = total.map(|total| format!(", of {total}")).unwrap_or_default();
                format!("It has no lines at that offset{total}.")
            }
            (Some(Lines { first, total, .. }), _) => {
                let total = total.map(|total| format!(" of {total}")).unwrap_or_default();
                format!("Shown: lines {first} to {}{total}.", first.saturating_add(shown - 1))
            }
            (None, Some(end)) if end.is_empty() => format!("Shown: only the first {shown} lines."),
            (None, Some(end)) => {
                format!("Shown: only the first {shown} and the last {} lines.", count(end))
            }
            (None, None) => return None,
        };
        let partial = if self.has_partial_line { " A long line is cut." } else { "" };
        Some(format!("{whole} {part}{partial}"))
    }

    fn advice(&self) -> String {
        let shown = count(&self.start);
        let back = |first: i64, lines: i64| {
            let lines = if first > 0 { lines.min(first - 1) } else { lines };
            format!("offset {} and limit {lines}", first.saturating_sub(lines))
        };
        match (self.lines, self.source) {
            (Some(_), _) if shown == 0 => String::new(),
            (Some(lines), _) if lines.keeps_end && lines.first != 1 => {
                format!(" Read back with {}.", back(lines.first, shown))
            }
            (Some(lines), _) if lines.is_last => " That is the end.".into(),
            (Some(lines), _) => {
                format!(" Read on with offset {}.", lines.first.saturating_add(shown))
            }
            (None, Source::File { .. }) => {
                let last = self.end.as_deref().map_or(0, count).max(1);
                format!(" Read on with offset {}, or back with {}.", shown + 1, back(-last, last))
            }
            (None, _) => " Narrow it, as with `| grep TEXT` or `| tail -n 100`.".into(),
        }
    }
}

impl fmt::Display for Excerpt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(summary) = self.summary() {
            writeln!(f, "[{summary}{}]", self.advice())?;
        }
        f.write_str(&self.start)?;
        let line_break =
            if self.start.ends_with('\n') || self.start.is_empty() { "" } else { "\n" };
        self.end.iter().try_for_each(|end| write!(f, "{line_break}{GAP}\n{end}"))
    }
}

pub(crate) fn in_units(bytes: u64) -> String {
    let power = bytes.checked_ilog(1024).unwrap_or(0);
    match ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"].get(power as usize) {
        Some(unit) if power > 0 => {
            format!("{:.1} {unit}", bytes as f64 / 1024f64.powf(power.into()))
        }
        _ => format!("{bytes} B"),
    }
}
