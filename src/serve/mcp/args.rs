//! The arguments of `run` and `resume`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Content, ErrorCode, File, ToolError};

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct RunArgs {
    /// What the agents are to do, with all that they need to know.
    objective: String,
    /// Files that go with the objective.
    #[serde(default)]
    files: Vec<FileArg>,
}

/// A file, with either `text` or `base64`.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct FileArg {
    name: Option<String>,
    /// The content of a text file.
    text: Option<String>,
    /// The content of an image, a PDF or a sound, in Base64.
    base64: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ResumeArgs {
    /// The id that an earlier result gave.
    pub(super) run_id: String,
}

impl RunArgs {
    pub(super) fn into_content(self) -> Result<Content, ToolError> {
        let mut content = Content::from(self.objective);
        for (number, FileArg { name, text, base64 }) in (1..).zip(self.files) {
            let file = match (text, base64) {
                (Some(text), None) => Ok(File::from_text(text)),
                (None, Some(data)) => File::from_base64(&data)
                    .ok_or("is not the Base64 of an image, a PDF, a sound or text"),
                _ => Err("needs either `text` or `base64`"),
            };
            let unfit = |why| {
                ToolError::with_code(
                    ErrorCode::ToolInvalidArguments,
                    format!("file {number} {why}"),
                )
            };
            content.push_file(file.map_err(unfit)?.named(name.unwrap_or_default()));
        }
        Ok(content)
    }
}
