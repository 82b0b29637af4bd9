use globset::{Glob, GlobMatcher};

/// A tool's name, or a glob over names.
#[derive(Clone, Debug)]
pub(crate) struct Pattern {
    pub text: String,
    glob: Option<GlobMatcher>,
}

impl Pattern {
    pub fn new(text: &str) -> Result<Self, String> {
        let glob = text.contains(['*', '?', '[', '{']).then(|| Glob::new(text)).transpose();
        let glob =
            glob.map_err(|error| format!("`{text}` is not a name or a glob: {}", error.kind()))?;
        Ok(Self { text: text.into(), glob: glob.map(|glob| glob.compile_matcher()) })
    }

    pub fn is_glob(&self) -> bool {
        self.glob.is_some()
    }

    pub fn matches(&self, name: &str) -> bool {
        self.text == name || self.glob.as_ref().is_some_and(|glob| glob.is_match(name))
    }
}
