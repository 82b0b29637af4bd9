//! The answers of several targets in one result: the tally first, and a fair share for each.

use crate::fault::{Kind, Result};
use crate::target::one_line;
use crate::text::{Answer, fair_shares};

/// With less, an answer would be little but its notes.
const MIN_SHARE: usize = 700;
const MAX_NAME_BYTES: usize = 200;
/// For the tally's own words.
const TALLY_BYTES: usize = 300;

pub(crate) struct Section {
    name: String,
    answer: Answer,
    has_failed: bool,
}

impl Section {
    /// It keeps no more than `room` bytes, which is all that it can come to get.
    pub(crate) fn new(target: &str, answer: Result<Answer>, room: usize) -> Self {
        let mut name = one_line(target.trim());
        if name.len() > MAX_NAME_BYTES {
            name.replace_range(name.floor_char_boundary(MAX_NAME_BYTES).., "…");
        }
        let has_failed = answer.is_err();
        let answer = answer.unwrap_or_else(|fault| format!("Error: {fault}").into());
        Self { name, answer: answer.fit(room), has_failed }
    }

    fn heading(&self) -> String {
        let flag = if self.has_failed { "[FAILED] " } else { "" };
        format!("\n\n═══ {} {flag}═══\n", self.name)
    }

    /// The length of its text, or a little more.
    fn wanted(&self) -> usize {
        self.answer.size().max("(no output)".len())
    }
}

/// It fails only if every target has.
pub(crate) fn combine(sections: Vec<Section>, room: usize) -> Result<String> {
    let (count, failed) = (sections.len(), sections.iter().filter(|it| it.has_failed).count());
    let mut text = format!("─── {}/{count} hosts succeeded ───", count - failed);
    let names =
        |of: fn(&Section) -> bool| sections.iter().filter(move |it| of(it)).map(|it| &it.name);
    text += &list("Failed", names(|it| it.has_failed), room / 4);
    text += &list("Wrote to stderr", names(|it| it.answer.stderr.is_some()), room / 16);

    let mut room = room.saturating_sub(text.len() + TALLY_BYTES);
    let shown = those_that_fit(sections, room);
    room -= shown.iter().map(|section| section.heading().len()).sum::<usize>();
    let shares = fair_shares(&Vec::from_iter(shown.iter().map(Section::wanted)), room);
    let (left_out, mut cut, mut body) = (count - shown.len(), 0, String::new());
    for (section, share) in shown.into_iter().zip(shares) {
        body += &section.heading();
        let is_cut = section.answer.size() > share || section.answer.body.has_gap();
        cut += usize::from(is_cut);
        body += section.answer.fit(share).to_string().trim_end();
    }
    if cut > 0 {
        text += &format!("\nCut to fit: {cut} of the answers. Ask a target alone for more.");
    }
    if left_out > 0 {
        text += &format!("\nNot shown, for lack of room: {left_out} of them. Ask fewer at once.");
    }
    text += &body;
    if failed == count { Err(Kind::Failed.because(text)) } else { Ok(text) }
}

/// In their order. Where not all fit, failures have the first claim to half of the room.
fn those_that_fit(sections: Vec<Section>, room: usize) -> Vec<Section> {
    let (mut is_shown, mut used) = (vec![false; sections.len()], 0);
    for (only_failures, limit) in [(true, room / 2), (false, room)] {
        for (section, is_shown) in sections.iter().zip(&mut is_shown) {
            let needed = section.heading().len() + section.wanted().min(MIN_SHARE);
            if !*is_shown && (section.has_failed || !only_failures) && used + needed <= limit {
                (*is_shown, used) = (true, used + needed);
            }
        }
    }
    sections.into_iter().zip(is_shown).filter_map(|(it, is_shown)| is_shown.then_some(it)).collect()
}

/// A line of the tally, or nothing.
fn list<'a>(label: &str, mut names: impl Iterator<Item = &'a String>, room: usize) -> String {
    let Some(first) = names.next() else { return String::new() };
    let mut line = format!("\n{label}: {first}");
    while let Some(name) = names.next() {
        if line.len() + name.len() > room {
            return format!("{line} and {} more", 1 + names.count());
        }
        line.extend([", ", name]);
    }
    line
}
