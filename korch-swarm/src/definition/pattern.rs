use globset::{Glob, GlobSet};

/// A tool's name, or a glob over names.
#[derive(Clone, Debug)]
pub struct Pattern {
    pub(crate) text: String,
    glob: Option<GlobSet>,
}

impl Pattern {
    /// Reads a pattern.
    ///
    /// # Errors
    /// Says why a text with `*`, `?`, `[` or `{` is no glob.
    pub fn new(text: &str) -> Result<Self, String> {
        // A set refuses a glob that is too much for a regular expression, where a matcher panics.
        let compile = || GlobSet::new([Glob::new(text)?]);
        let glob = text.contains(['*', '?', '[', '{']).then(compile).transpose();
        let glob =
            glob.map_err(|error| format!("`{text}` is not a name or a glob: {}", error.kind()))?;
        Ok(Self { text: text.into(), glob })
    }

    /// Whether it can match more than its own text.
    pub fn is_glob(&self) -> bool {
        self.glob.is_some()
    }

    /// Whether it stands for the tool of this name.
    pub fn matches(&self, name: &str) -> bool {
        self.text == name || self.glob.as_ref().is_some_and(|glob| glob.is_match(name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_glob_that_nests_too_deep_is_refused() {
        let nested = |depth| Pattern::new(&("{a,b".repeat(depth) + &"}".repeat(depth)));
        assert!(nested(3).unwrap().matches("bba"));
        assert!(nested(99).unwrap_err().contains("is not a name or a glob"));
    }
}
