mod files;
mod repeats;

use std::cell::Cell;
use std::fmt;
use std::time::Duration;

use serde::Serialize;
use serde_json::Value;

use self::repeats::Given;
use crate::code::ErrorCode;
use crate::message::{Content, File, Image};

/// What a tool returns. Made from a string, a JSON value, [`Json`], a [`File`], an [`Image`] or `()`.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ToolOutput {
    /// Text and files.
    pub content: Content,
    /// Data, which the model reads as JSON unless the text already carries it.
    pub structured: Option<Value>,
    /// For how long the run waits for the result, if this only says that it comes later.
    pub pending: Option<Duration>,
    /// Whether it outlives compaction.
    pub is_kept: bool,
}

impl ToolOutput {
    /// Says that the call has been made, and that its result comes later. The run rests until
    /// whoever has the call's [key](crate::CallContext::result_key) gives that.
    pub fn pending() -> Self {
        Self::pending_for(Duration::MAX)
    }

    /// As [`pending`](Self::pending). After so long the call is `TOOL_TIMEOUT`, and in doubt.
    pub fn pending_for(timeout: Duration) -> Self {
        Self { pending: Some(timeout), ..Self::from("(the result comes later)") }
    }

    /// Has its text stay in the conversation when room is made, as a skill's instructions have to.
    #[must_use]
    pub fn kept(self) -> Self {
        Self { is_kept: true, ..self }
    }

    /// Adds structured data to the text.
    #[must_use]
    pub fn structured(mut self, data: Value) -> Self {
        self.structured = Some(data);
        self
    }

    /// Adds a file.
    #[must_use]
    pub fn file(mut self, file: File) -> Self {
        self.content.push_file(file);
        self
    }

    /// Adds an image.
    #[must_use]
    pub fn image(self, image: Image) -> Self {
        self.file(image.into())
    }

    /// The output as a program reads it, byte for byte: the JSON of its data, or else its text.
    pub fn into_data(self) -> Content {
        let Self { mut content, structured, .. } = self;
        match structured {
            Some(data) => data.to_string().into(),
            None => {
                content.inline_text_files();
                content
            }
        }
    }

    /// The output as a model reads it: never empty, never with the same data twice, and with no
    /// file as Base64 in its text. Text files become part of the text, so that they are cut,
    /// masked and reviewed with it.
    pub fn into_content(self) -> Content {
        let Self { mut content, structured, .. } = self;
        if let Some(mut data) = structured {
            let given = Given::by(&content);
            if !given.covers(&data) {
                given.remove_files(&mut data);
                drop(given);
                let gap = if content.text.is_empty() { "" } else { "\n" };
                content.text = format!("{}{gap}{data}", content.text);
            }
        }
        content.inline_text_files();
        let mut content = files::unpack(content);
        if content.text.trim().is_empty() {
            content.text = match content.files.first() {
                Some(file) => format!("(the result is a file: {})", file.media_type()),
                None => "(the result is empty)".into(),
            };
        }
        content
    }
}

impl From<Content> for ToolOutput {
    fn from(content: Content) -> Self {
        Self { content, structured: None, pending: None, is_kept: false }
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

impl From<File> for ToolOutput {
    fn from(file: File) -> Self {
        Self::default().file(file)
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

/// Any serialisable value, as a tool's result (`Ok(Json(order))`) or as a run's objective.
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

/// A value that JSON cannot hold gives no text, which no run takes as its objective.
impl<T: Serialize> From<Json<T>> for Content {
    fn from(Json(data): Json<T>) -> Self {
        let text = serde_json::to_string(&data);
        let text =
            text.inspect_err(|why| tracing::error!("the input cannot be written as JSON: {why}"));
        text.unwrap_or_default().into()
    }
}

/// Why a tool, a hook or a step failed. `?` makes one from any error that is `Send` and `Sync`,
/// from a boxed one, from an `anyhow::Error` and from a string.
///
/// It does not implement [`std::error::Error`], which is what allows that conversion. One that
/// another error wraps, as in `anyhow::bail!(tool_error)`, comes out with its code and its doubt.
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

thread_local! {
    /// The code and the doubt of the `ToolError` that was last displayed. A boxed error cannot be
    /// downcast to what is no `std::error::Error`, so displaying it is how one inside is found.
    static DISPLAYED: Cell<Option<(ErrorCode, bool)>> = const { Cell::new(None) };
}

impl fmt::Display for ToolError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        DISPLAYED.set(Some((self.code, self.in_doubt)));
        write!(f, "{}: {}", self.code, self.message)
    }
}

impl<'a, E: Into<Box<dyn std::error::Error + Send + Sync + 'a>>> From<E> for ToolError {
    fn from(error: E) -> Self {
        let error = error.into();
        DISPLAYED.set(None);
        let mut message = error.to_string();
        for cause in std::iter::successors(error.source(), |cause| cause.source()) {
            let cause = cause.to_string();
            if !message.contains(&cause) {
                message = format!("{message}: {cause}");
            }
        }
        match DISPLAYED.take() {
            Some((code, in_doubt)) => {
                Self { code, message: message.replacen(&format!("{code}: "), "", 1), in_doubt }
            }
            None => Self::new(message),
        }
    }
}

impl From<ToolError> for Box<dyn std::error::Error> {
    fn from(error: ToolError) -> Self {
        error.to_string().into()
    }
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD, Engine};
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

    #[test]
    fn a_list_that_came_as_one_block_for_each_item_is_sent_once() {
        let is_added =
            |text: &str, data| ToolOutput::from(text).structured(data).into_content().text != text;
        assert!(!is_added("Aldbury\nBrill", json!({"result": ["Aldbury", "Brill"]})));
        assert!(!is_added("{\n  \"n\": 1\n}\n2\ntrue", json!({"result": [{"n": 1}, 2, true]})));
        assert!(!is_added("hi", json!({"content": [{"type": "text", "text": "hi"}]})));
        assert!(!is_added("Found:\n{\"n\": 1, \"m\": 2}", json!({"n": 1, "m": 2})));
        assert!(is_added("Aldbury", json!({"result": ["Aldbury", "Brill"]})));
        assert!(is_added("12", json!({"result": [1, 2]})));
        assert!(is_added("hi", json!({"type": "text", "text": "hi", "id": 7})));
    }

    fn file(start: &[u8], length: usize) -> String {
        let bytes = start.iter().copied().chain((0..=255).cycle()).take(length);
        BASE64_STANDARD.encode(bytes.collect::<Vec<_>>())
    }

    #[test]
    fn an_image_goes_once_and_as_an_image() {
        for data in [file(b"GIF89a", 50), file(b"GIF89a", 5000)] {
            let image = Image::from_base64(&data).unwrap();
            let read = |data| ToolOutput::from(image.clone()).structured(data).into_content();
            let block = json!({"type": "image", "mimeType": "image/gif", "data": data});
            assert_eq!(read(json!({"content": [block]})).text, "(the result is a file: image/gif)");
            let content = read(json!({"url": format!("data:image/gif;base64,{data}"), "width": 9}));
            assert_eq!(content.text, r#"{"url":"(the attached file)","width":9}"#);
            assert_eq!(content.files.len(), 1);
        }
        let content = ToolOutput::from(json!({"shot": file(b"GIF89a", 5000)})).into_content();
        assert_eq!((&*content.text, content.files.len()), (r#"{"shot":"(the attached file)"}"#, 1));
    }

    #[test]
    fn no_long_file_goes_as_base64() {
        let read = |data: &str| ToolOutput::from(json!({"data": data})).into_content().text;
        let pdf = ToolOutput::from(json!({"data": file(b"%PDF-", 5000)})).into_content();
        assert_eq!(pdf.text, r#"{"data":"(the attached file)"}"#);
        assert_eq!(pdf.files[0].media_type(), "application/pdf");
        let archive = file(b"PK", 5000);
        let lines: Vec<_> = archive.as_bytes().chunks(76).map(String::from_utf8_lossy).collect();
        for data in [&archive, &lines.join("\n")] {
            assert_eq!(read(data), r#"{"data":"(a file of 5000 bytes in Base64, left out)"}"#);
        }
        let text = "A \"line\" of text.\n".repeat(300);
        let decoded = json!({"data": format!("(decoded from Base64: {text})")});
        assert_eq!(read(&BASE64_STANDARD.encode(&text)), decoded.to_string());
        for other in
            [file(b"", 2000), "ACGTacgt".repeat(1000), "0A9F".repeat(2000), "Id7x\n".repeat(2000)]
        {
            assert_eq!(read(&other), json!({"data": other}).to_string());
        }
    }
}
