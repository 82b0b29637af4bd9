use serde::{Deserialize, Serialize};

/// A text to be found.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[must_use]
pub struct Document {
    pub(super) title: String,
    pub(super) text: String,
    pub(super) details: String,
}

impl Document {
    /// A document with no title.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// Sets a name or heading, whose words count double.
    pub fn title(self, title: impl Into<String>) -> Self {
        Self { title: title.into(), ..self }
    }

    /// Sets text whose words count half, such as a tool's parameters.
    pub fn details(self, details: impl Into<String>) -> Self {
        Self { details: details.into(), ..self }
    }

    /// The text that it was made of.
    pub fn text(&self) -> &str {
        &self.text
    }
}

impl<T: Into<String>> From<T> for Document {
    fn from(text: T) -> Self {
        Self::new(text)
    }
}
