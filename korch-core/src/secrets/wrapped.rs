//! Base64 as `base64` and PEM write it, in lines.

use super::spans::Span;

/// Encoders wrap at 60, 64 or 76 columns.
const MIN_LINE: usize = 60;

/// A text without the line ends that follow a full line of Base64.
pub(super) struct Unwrapped {
    pub bytes: Vec<u8>,
    /// Where each line end was taken out, and how many bytes had gone with it.
    joints: Vec<(usize, usize)>,
}

impl Unwrapped {
    /// `None` if the text has no such line.
    pub fn of(text: &str) -> Option<Self> {
        let is_base64 = |byte: &u8| byte.is_ascii_alphanumeric() || b"+/-_".contains(byte);
        let (mut bytes, mut joints, mut copied) = (Vec::new(), Vec::new(), 0);
        for (newline, _) in text.match_indices('\n') {
            let before = &text.as_bytes()[..newline];
            let before = before.strip_suffix(b"\r").unwrap_or(before);
            if before.last_chunk::<MIN_LINE>().is_some_and(|line| line.iter().rev().all(is_base64))
            {
                bytes.extend(&before[copied..]);
                copied = newline + 1;
                joints.push((bytes.len(), copied - bytes.len()));
            }
        }
        (!joints.is_empty()).then(|| {
            bytes.extend(&text.as_bytes()[copied..]);
            Self { bytes, joints }
        })
    }

    /// Where a stretch of the joined text stands in the text as it was.
    pub fn source_of(&self, span: Span) -> Span {
        let source = |position| {
            let passed = self.joints.partition_point(|(joint, _)| *joint <= position);
            position + self.joints[..passed].last().map_or(0, |(_, gone)| *gone)
        };
        source(span.start)..source(span.end - 1) + 1
    }
}
