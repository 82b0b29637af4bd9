//! Takes files in Base64 out of a result's text. A model pays dearly for them, and cannot read them.

use std::ops::Range;

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use foldhash::HashSet;
use serde_json::Value;

use crate::message::{Content, ContentPart, File};

/// What stands in the text for a file that goes as a file.
pub(super) const ATTACHED: &str = "(the attached file)";

/// Anything shorter may be a cursor or a signature, which the model has to pass on.
const MIN_FILE_CHARS: usize = 4096;

/// The widths at which encoders wrap their lines.
const LINE_WIDTHS: [usize; 3] = [60, 64, 76];

/// Decodes each text, attaches each other file that a model may take, and leaves a note for the rest.
pub(super) fn unpack(content: Content) -> Content {
    if !may_hold_a_file(&content.text) {
        return content;
    }
    let mut attached: HashSet<String> =
        content.files.iter().map(|file| file.data().into()).collect();
    let mut found = Vec::new();
    let mut unpacked = Content::default();
    for part in content.parts() {
        let text = match part {
            ContentPart::Text(text) => text,
            ContentPart::File(file) => {
                unpacked.push_file(file.clone());
                continue;
            }
        };
        let mut from = 0;
        for (span, bytes) in files(text) {
            unpacked.push_text(&text[from..span.start]);
            from = span.end;
            if let Some(file) = File::from_bytes(&bytes).ok().filter(|it| it.text().is_none()) {
                unpacked.push_text(ATTACHED);
                found.extend(attached.insert(file.data().into()).then_some(file));
            } else {
                unpacked.push_text(&note(&bytes));
            }
        }
        unpacked.push_text(&text[from..]);
    }
    found.into_iter().fold(unpacked, Content::file)
}

/// Looks at a few bytes of every thousand, so that a long result costs next to nothing.
fn may_hold_a_file(text: &str) -> bool {
    let mut samples =
        text.as_bytes().chunks(MIN_FILE_CHARS / 4).filter_map(|chunk| chunk.get(..32));
    text.len() >= MIN_FILE_CHARS
        && samples.any(|sample| {
            sample.iter().all(|byte| is_base64(*byte) || b"\r\n\\".contains(byte))
                && sample.iter().any(u8::is_ascii_uppercase)
        })
}

fn is_base64(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'+' || byte == b'/'
}

fn files(text: &str) -> Vec<(Range<usize>, Vec<u8>)> {
    let mut files = Vec::new();
    let mut start = 0;
    let mut encoded = Vec::new();
    while start < text.len() {
        let bytes = &text.as_bytes()[start..];
        let length = read_lines(bytes, &mut encoded);
        // Sequences, hex and long words are of the same letters, but not of all three kinds.
        let kinds = [u8::is_ascii_uppercase, u8::is_ascii_lowercase, u8::is_ascii_digit];
        if encoded.len() >= MIN_FILE_CHARS
            && kinds.iter().all(|is_of_kind| encoded.iter().any(is_of_kind))
            && let Ok(file) = BASE64_STANDARD_NO_PAD.decode(&encoded)
        {
            let padding = bytes[length..].iter().take(2).take_while(|byte| **byte == b'=').count();
            files.push((start..start + length + padding, file));
        }
        start += if bytes.starts_with(b"\\n") { 2 } else { length.max(1) };
    }
    files
}

/// Collects the Base64 at the start, over wrapped lines, and says how many bytes it takes up.
fn read_lines(bytes: &[u8], encoded: &mut Vec<u8>) -> usize {
    let line_at = |at: usize| bytes[at..].iter().take_while(|byte| is_base64(**byte)).count();
    let width = line_at(0);
    encoded.clear();
    encoded.extend(&bytes[..width]);
    let mut end = width;
    while LINE_WIDTHS.contains(&width) && encoded.len().is_multiple_of(width) {
        let mut breaks = ["\n", "\r\n", "\\n", "\\r\\n"].into_iter();
        let Some(gap) = breaks.find(|gap| bytes[end..].starts_with(gap.as_bytes())) else { break };
        let next = end + gap.len();
        let length = line_at(next);
        if length == 0 || length > width {
            break;
        }
        end = next + length;
        encoded.extend(&bytes[next..end]);
    }
    end
}

fn note(file: &[u8]) -> String {
    let is_text = |text: &&str| !text.contains(|c: char| c.is_control() && !c.is_whitespace());
    match str::from_utf8(file).ok().filter(is_text) {
        Some(text) => {
            // Escaped, since it usually stands in a string of JSON.
            let quoted = Value::from(text).to_string();
            format!("(decoded from Base64: {})", &quoted[1..quoted.len() - 1])
        }
        None => format!("(a file of {} bytes in Base64, left out)", file.len()),
    }
}
