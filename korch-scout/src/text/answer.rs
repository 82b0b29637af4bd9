//! What one target has to say, and how several share the room of a result.

use std::fmt;

use super::Excerpt;

const STDERR: &str = "[stderr]\n";

#[derive(Debug)]
pub(crate) struct Answer {
    pub(crate) body: Excerpt,
    pub(crate) stderr: Option<Excerpt>,
    /// A short last line, which is never cut.
    pub(crate) footer: Option<String>,
}

impl From<Excerpt> for Answer {
    fn from(body: Excerpt) -> Self {
        Self { body, stderr: None, footer: None }
    }
}

impl From<String> for Answer {
    fn from(text: String) -> Self {
        Excerpt::from(text).into()
    }
}

impl Answer {
    /// At least the length of its text.
    pub(crate) fn size(&self) -> usize {
        self.fixed_size() + self.body.size() + self.stderr.as_ref().map_or(0, Excerpt::size)
    }

    fn fixed_size(&self) -> usize {
        let footer = self.footer.as_ref().map_or(0, |footer| footer.len() + 1);
        footer + self.stderr.as_ref().map_or(0, |_| STDERR.len() + 1)
    }

    pub(crate) fn fit(self, room: usize) -> Self {
        let wanted = [self.body.size(), self.stderr.as_ref().map_or(0, Excerpt::size)];
        let shares = fair_shares(&wanted, room.saturating_sub(self.fixed_size()));
        let stderr = self.stderr.map(|stderr| stderr.fit(shares[1]));
        Self { body: self.body.fit(shares[0]), stderr, footer: self.footer }
    }
}

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = self.body.to_string();
        let stderr = self.stderr.as_ref().map(|stderr| format!("{STDERR}{stderr}"));
        for part in stderr.iter().chain(&self.footer) {
            if !text.is_empty() && !text.ends_with('\n') {
                text.push('\n');
            }
            text.push_str(part);
        }
        f.write_str(if text.is_empty() { "(no output)" } else { &text })
    }
}

/// Equal shares of the room, except that what a short one does not need goes to the others.
pub(crate) fn fair_shares(wanted: &[usize], mut room: usize) -> Vec<usize> {
    let mut shortest_first = Vec::from_iter(0..wanted.len());
    shortest_first.sort_by_key(|at| wanted[*at]);
    let mut shares = vec![0; wanted.len()];
    for (served, at) in shortest_first.into_iter().enumerate() {
        shares[at] = wanted[at].min(room / (wanted.len() - served));
        room -= shares[at];
    }
    shares
}
