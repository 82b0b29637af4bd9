use std::fmt;

use serde::Serialize;
use serde_json::Value;

use crate::{Content, ErrorCode, Image};

/// What a tool returns. Made from a string, a JSON value, [`Json`], an [`Image`] or `()`.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ToolOutput {
    /// Text and images.
    pub content: Content,
    /// Data, which the model reads as JSON unless the text already carries it.
    pub structured: Option<Value>,
}

impl ToolOutput {
    /// Adds structured data to the text.
    #[must_use]
    pub fn structured(mut self, data: Value) -> Self {
        self.structured = Some(data);
        self
    }

    /// Adds an image.
    #[must_use]
    pub fn image(mut self, image: Image) -> Self {
        self.content.images.push(image);
        self
    }

    /// The output as a model reads it: never empty, and never with the same data twice.
    pub fn into_content(self) -> Content {
        let Self { mut content, structured } = self;
        if let Some(data) = structured.filter(|data| !carries(&content.text, data)) {
            let gap = if content.text.is_empty() { "" } else { "\n" };
            content.text = format!("{}{gap}{data}", content.text);
        }
        if content.text.trim().is_empty() {
            let note = if content.images.is_empty() { "empty" } else { "an image" };
            content.text = format!("(the result is {note})");
        }
        content
    }
}

fn carries(text: &str, data: &Value) -> bool {
    let only_field = data.as_object().filter(|fields| fields.len() == 1);
    let only_field = only_field.and_then(|fields| fields.values().next());
    only_field.is_some_and(|field| field.as_str() == Some(text))
        || serde_json::from_str::<Value>(text)
            .is_ok_and(|parsed| parsed == *data || Some(&parsed) == only_field)
}

impl From<Content> for ToolOutput {
    fn from(content: Content) -> Self {
        Self { content, structured: None }
    }
}

impl From<String> for ToolOutput {
    fn from(text: String) -> Self {
        Content::from(text).into()
    }
}

impl From<&str> for ToolOutput {
    fn from(text: &str) -> Self {
        Content::from(text).into()
    }
}

impl From<Image> for ToolOutput {
    fn from(image: Image) -> Self {
        Self::default().image(image)
    }
}

impl From<()> for ToolOutput {
    fn from((): ()) -> Self {
        Self::default()
    }
}

impl From<Value> for ToolOutput {
    fn from(value: Value) -> Self {
        match value {
            Value::String(text) => text.into(),
            data => Self::default().structured(data),
        }
    }
}

/// Returns any serialisable value from a tool: `Ok(Json(order))`.
#[derive(Clone, Copy, Debug)]
pub struct Json<T>(pub T);

impl<T: Serialize> From<Json<T>> for ToolOutput {
    fn from(Json(data): Json<T>) -> Self {
        // Not an error result: the tool did its work, and the model must not try it again.
        serde_json::to_value(data).map_or_else(
            |error| format!("(the tool ran, but its result is not JSON: {error})").into(),
            Self::from,
        )
    }
}

/// Why a tool, a hook or a step failed. `?` makes one from any error that is `Send` and `Sync`,
/// from a boxed one, from an `anyhow::Error` and from a string.
///
/// It does not implement [`std::error::Error`], which is what allows that conversion.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ToolError {
    /// The kind of failure.
    pub code: ErrorCode,
    /// What happened, without the code.
    pub message: String,
    in_doubt: bool,
}

impl ToolError {
    /// A failure that the model reads as `TOOL_EXECUTION_FAILED`.
    pub fn new(message: impl fmt::Display) -> Self {
        Self::with_code(ErrorCode::ToolExecutionFailed, message)
    }

    /// A failure under another code, such as [`ErrorCode::ToolInvalidArguments`].
    pub fn with_code(code: ErrorCode, message: impl fmt::Display) -> Self {
        Self { code, message: format!("{message:#}"), in_doubt: false }
    }

    /// Says that the call may have taken effect although it failed, as when a request was sent and
    /// no answer came. The model cannot then call the tool again without a person's decision.
    #[must_use]
    pub fn in_doubt(self) -> Self {
        Self { in_doubt: true, ..self }
    }

    /// Whether the call may have taken effect: it timed out, lost its connection, or said so.
    pub fn is_in_doubt(&self) -> bool {
        self.in_doubt || matches!(self.code, ErrorCode::ToolTimeout | ErrorCode::ToolConnectionLost)
    }
}

impl fmt::Display for ToolError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.code, self.message)
    }
}

impl<'a, E: Into<Box<dyn std::error::Error + Send + Sync + 'a>>> From<E> for ToolError {
    fn from(error: E) -> Self {
        let error = error.into();
        let mut message = error.to_string();
        for cause in std::iter::successors(error.source(), |cause| cause.source()) {
            let cause = cause.to_string();
            if !message.contains(&cause) {
                message = format!("{message}: {cause}");
            }
        }
        Self::new(message)
    }
}

impl From<ToolError> for Box<dyn std::error::Error> {
    fn from(error: ToolError) -> Self {
        error.to_string().into()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn structured_data_is_sent_once() {
        let read = |text: &str, data| ToolOutput::from(text).structured(data).into_content().text;
        assert_eq!(read("6 items", json!({"n": 6, "m": 1})), "6 items\n{\"n\":6,\"m\":1}");
        assert_eq!(read("{ \"n\": 6 }", json!({"n": 6})), "{ \"n\": 6 }");
        assert_eq!(read("42", json!({"result": 42})), "42");
        assert_eq!(read("héron", json!({"content": "héron"})), "héron");
        assert_eq!(read("", json!({"celsius": 21})), "{\"celsius\":21}");
        assert_eq!(ToolOutput::from(()).into_content().text, "(the result is empty)");
    }
}
