//! Finds the end of a JSON object that comes in pieces, and reads no byte twice.

#[derive(Default)]
pub(super) struct Nesting {
    depth: usize,
    has_opened: bool,
    is_in_string: bool,
    is_escaped: bool,
}

impl Nesting {
    pub fn feed(&mut self, piece: &str) {
        for byte in piece.bytes() {
            match byte {
                _ if self.is_escaped => self.is_escaped = false,
                b'"' => self.is_in_string = !self.is_in_string,
                _ if self.is_in_string => self.is_escaped = byte == b'\\',
                b'{' => {
                    self.depth += 1;
                    self.has_opened = true;
                }
                b'}' => self.depth = self.depth.saturating_sub(1),
                _ => {}
            }
        }
    }

    /// Whether each brace has been closed. That does not make the text JSON.
    pub fn is_closed(&self) -> bool {
        self.has_opened && self.depth == 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_object_closes_at_its_last_brace_and_no_sooner() {
        for object in ["{}", r#" {"a": {"b": [{}]}}"#, r#"{"a": "}\"}{", "b": "\\"}"#] {
            let mut nesting = Nesting::default();
            for at in 0..object.len() {
                assert!(!nesting.is_closed(), "{object} at {at}");
                nesting.feed(&object[at..=at]);
            }
            assert!(nesting.is_closed(), "{object}");
        }
    }
}
