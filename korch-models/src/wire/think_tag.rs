use korch_core::Delta;

pub(super) const OPEN: &str = "<think>";
pub(super) const CLOSE: &str = "</think>";

/// Parts the thinking from the answer in a text that opens with `<think>`, as it streams.
#[derive(Default)]
pub(super) struct ThinkTag {
    stage: Stage,
    /// What may turn out to be part of a tag.
    held: String,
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
    pub fn feed(&mut self, text: &str, out: &mut impl FnMut(Delta<'_>)) {
        match self.stage {
            Stage::Answer => out(Delta::Text(text)),
            Stage::AfterThinking if text.trim_start().is_empty() => {}
            Stage::AfterThinking => self.enter(Stage::Answer, text.trim_start(), out),
            Stage::Opening if text.trim_start().is_empty() => self.held.push_str(text),
            Stage::Opening => {
                let seen = std::mem::take(&mut self.held) + text;
                match seen.trim_start().strip_prefix(OPEN) {
                    Some(rest) => self.enter(Stage::Thinking, rest, out),
                    None if OPEN.starts_with(seen.trim_start()) => self.held = seen,
                    None => self.enter(Stage::Answer, &seen, out),
                }
            }
            Stage::Thinking => {
                let mut seen = std::mem::take(&mut self.held) + text;
                if let Some((thought, rest)) = seen.split_once(CLOSE) {
                    out(Delta::Reasoning(thought));
                    return self.enter(Stage::AfterThinking, rest, out);
                }
                if let Some(at) = seen.rfind('<').filter(|at| CLOSE.starts_with(&seen[*at..])) {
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

    pub fn end(self, out: &mut impl FnMut(Delta<'_>)) {
        let thinking = self.stage == Stage::Thinking;
        out(if thinking { Delta::Reasoning(&self.held) } else { Delta::Text(&self.held) });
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
                tag.end(&mut out);
                assert_eq!((&*parts.0, &*parts.1), (thought, answer), "{whole:?} by {step}");
            }
        }
    }
}
