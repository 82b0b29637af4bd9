use korch_core::Delta;

pub(super) const OPEN: &str = "<think>";
pub(super) const CLOSE: &str = "</think>";
/// What opens and closes the thinking of each family of models.
pub(super) const TAGS: [(&str, &str); 8] = [
    (OPEN, CLOSE),
    ("<thinking>", "</thinking>"),
    ("<thought>", "</thought>"),
    ("[THINK]", "[/THINK]"),
    ("<seed:think>", "</seed:think>"),
    ("◁think▷", "◁/think▷"),
    ("<|channel>thought", "<channel|>"),
    ("<|channel|>analysis<|message|>", "<|channel|>final<|message|>"),
];

/// Parts the thinking from the answer in a text that opens with a tag such as `<think>`, as it streams.
#[derive(Default)]
pub(super) struct ThinkTag {
    stage: Stage,
    /// What may turn out to be part of a tag.
    held: String,
    /// Empty until a tag has opened.
    closing: &'static str,
    /// The opening tags that belong to the answer.
    wanted: Vec<&'static str>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Stage {
    #[default]
    Opening,
    Thinking,
    AfterThinking,
    Answer,
}

impl ThinkTag {
    /// Leaves a tag in the answer if the instructions ask for it, unless it is `<think>`.
    pub fn new(instructions: &str) -> Self {
        let openings = TAGS.into_iter().map(|(opening, _)| opening);
        let wanted = openings.filter(|it| *it != OPEN && instructions.contains(it)).collect();
        Self { wanted, ..Self::default() }
    }

    pub fn feed(&mut self, text: &str, out: &mut impl FnMut(Delta<'_>)) {
        match self.stage {
            Stage::Answer => out(Delta::Text(text)),
            Stage::AfterThinking if text.trim_start().is_empty() => {}
            Stage::AfterThinking => self.enter(Stage::Answer, text.trim_start(), out),
            Stage::Opening if text.trim_start().is_empty() => self.held.push_str(text),
            Stage::Opening => {
                let seen = std::mem::take(&mut self.held) + text;
                let start = seen.trim_start();
                if let Some((opening, closing)) =
                    TAGS.iter().find(|it| start.starts_with(it.0) && !self.wanted.contains(&it.0))
                {
                    self.closing = closing;
                    self.enter(Stage::Thinking, &start[opening.len()..], out);
                } else if TAGS.iter().any(|(opening, _)| opening.starts_with(start)) {
                    self.held = seen;
                } else {
                    self.enter(Stage::Answer, &seen, out);
                }
            }
            Stage::Thinking => {
                let mut seen = std::mem::take(&mut self.held) + text;
                if let Some((thought, rest)) = seen.split_once(self.closing) {
                    out(Delta::Reasoning(thought));
                    return self.enter(Stage::AfterThinking, rest, out);
                }
                let mut ends = (seen.len().saturating_sub(self.closing.len())..seen.len())
                    .filter(|at| seen.is_char_boundary(*at));
                if let Some(at) = ends.find(|at| self.closing.starts_with(&seen[*at..])) {
                    self.held = seen.split_off(at);
                }
                out(Delta::Reasoning(&seen));
            }
        }
    }

    fn enter(&mut self, stage: Stage, rest: &str, out: &mut impl FnMut(Delta<'_>)) {
        self.stage = stage;
        self.feed(rest, out);
    }

    /// Passes on what was held back.
    pub fn flush(&mut self, out: &mut impl FnMut(Delta<'_>)) {
        let held = std::mem::take(&mut self.held);
        out(if self.stage == Stage::Thinking {
            Delta::Reasoning(&held)
        } else {
            Delta::Text(&held)
        });
    }

    /// The tag that closes the thinking, if there was any.
    pub fn closing(&self) -> Option<&'static str> {
        Some(self.closing).filter(|closing| !closing.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_parts_are_the_same_however_the_text_is_cut() {
        for (whole, thought, answer) in [
            ("\n<think>a < b 天</think>\n\nYes <think>", "a < b 天", "Yes <think>"),
            (" <thing> x", "", " <thing> x"),
            ("◁think▷a◁/think▷b", "a", "b"),
            ("<|channel|>analysis<|message|>a<|channel|>final<|message|>b", "a", "b"),
            ("[1] x", "", "[1] x"),
            ("<thi", "", "<thi"),
            ("<think>cut </thi", "cut </thi", ""),
        ] {
            let chars: Vec<char> = whole.chars().collect();
            for step in 1..=chars.len() {
                let (mut tag, mut parts) = (ThinkTag::default(), (String::new(), String::new()));
                let mut out = |piece: Delta<'_>| match piece {
                    Delta::Reasoning(text) => parts.0.push_str(text),
                    Delta::Text(text) => parts.1.push_str(text),
                    _ => {}
                };
                chars.chunks(step).for_each(|cut| tag.feed(&String::from_iter(cut), &mut out));
                tag.flush(&mut out);
                assert_eq!((&*parts.0, &*parts.1), (thought, answer), "{whole:?} by {step}");
            }
        }
    }
}
