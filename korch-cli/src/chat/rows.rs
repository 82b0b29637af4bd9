//! Breaks text that comes in pieces into rows that fit a terminal.

use console::measure_text_width;

#[derive(Default)]
pub struct Rows {
    /// The row that is not complete yet.
    pub last: String,
}

impl Rows {
    /// Takes in more text, and gives the rows that it completes. They break at a space if they can.
    pub fn push(&mut self, text: &str, width: usize) -> Vec<String> {
        let mut complete = Vec::new();
        let mut used = measure_text_width(&self.last);
        for c in text.replace('\t', "    ").chars() {
            if c == '\n' {
                complete.push(std::mem::take(&mut self.last));
                used = 0;
                continue;
            }
            self.last.push(c);
            used += measure_text_width(c.encode_utf8(&mut [0; 4]));
            if used > width {
                let at_space = self.last.rfind(' ').filter(|at| *at > 0).map(|at| at + 1);
                let rest = self.last.split_off(at_space.unwrap_or(self.last.len() - c.len_utf8()));
                complete.push(std::mem::replace(&mut self.last, rest).trim_end().into());
                used = measure_text_width(&self.last);
            }
        }
        complete
    }
}

#[cfg(test)]
mod tests {
    use super::Rows;

    #[test]
    fn rows_break_at_spaces_however_the_text_is_cut() {
        let text = "one two three\n\nabcdefghij 日本語日本語";
        for (cut, _) in text.char_indices() {
            let mut rows = Rows::default();
            let all = [rows.push(&text[..cut], 8), rows.push(&text[cut..], 8), vec![rows.last]];
            assert_eq!(
                all.concat(),
                ["one two", "three", "", "abcdefgh", "ij", "日本語日", "本語"]
            );
        }
    }
}
