use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::code::ErrorCode;
use crate::output::ToolError;
use crate::schema::Schema;
use crate::secrets::MASK;

/// What a tool says of its own effects. With no hint, a call runs unasked and is never repeated.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Hints {
    /// `Some(true)`: it changes nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub read_only: Option<bool>,
    /// `Some(true)`: it may destroy something.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub destructive: Option<bool>,
    /// `Some(true)`: calling it twice does no more than calling it once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idempotent: Option<bool>,
    /// `Some(true)`: it reaches things that others control, such as the web or a mailbox.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub open_world: Option<bool>,
    /// `Some(true)`: outside text must not steer a call, although it is not open-world.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub guarded: Option<bool>,
}

impl Hints {
    /// Whether calls may overlap their neighbours.
    pub fn is_read_only(&self) -> bool {
        self.read_only == Some(true)
    }

    /// Whether a call needs approval when no permission rule speaks of it.
    pub fn is_destructive(&self) -> bool {
        !self.is_read_only() && self.destructive.unwrap_or(self.read_only == Some(false))
    }

    /// Whether its results are outside text, and its calls can carry something out.
    pub fn is_open_world(&self) -> bool {
        self.open_world == Some(true)
    }

    /// Whether every call asks once its conversation has read outside text.
    pub fn is_guarded(&self) -> bool {
        self.guarded == Some(true)
    }

    /// Whether a call that was cut off may be made again unasked.
    pub fn is_repeatable(&self) -> bool {
        self.is_read_only() || self.idempotent == Some(true)
    }
}

/// A tool as a model sees it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolSpec {
    /// The real name.
    pub name: String,
    /// What the tool does.
    pub description: String,
    /// The schema of its arguments.
    pub schema: Schema,
    /// What it says of its effects.
    pub hints: Hints,
}

impl ToolSpec {
    /// A tool with no hints.
    pub fn new(
        name: impl Into<String>,
        description: impl Into<String>,
        schema: impl Into<Schema>,
    ) -> Self {
        Self {
            name: name.into(),
            description: description.into(),
            schema: schema.into(),
            hints: Hints::default(),
        }
    }

    /// Checks arguments: a JSON object that fits the schema and holds no [`MASK`]. Returns
    /// whether they had to be changed to fit, as [`Schema::check`] does.
    ///
    /// # Errors
    /// `TOOL_INVALID_ARGUMENTS`, saying what is wrong.
    pub fn check(&self, args: &mut Value) -> Result<bool, ToolError> {
        check_shape(args)?;
        if self.schema.validate(args).is_ok() {
            return Ok(false);
        }
        self.schema.check(args).map(|()| true).map_err(invalid)
    }

    /// Checks arguments as they are, where [`check`](Self::check) would change them to fit.
    ///
    /// # Errors
    /// As that.
    pub fn validate(&self, args: &Value) -> Result<(), ToolError> {
        check_shape(args)?;
        self.schema.validate(args).map_err(invalid)
    }
}

fn check_shape(args: &Value) -> Result<(), ToolError> {
    if !args.is_object() {
        Err(invalid("the arguments must be a JSON object".into()))
    } else if holds_mask(args) {
        Err(invalid(format!("{MASK} stands for a secret, and must not be written in its place")))
    } else {
        Ok(())
    }
}

fn invalid(why: String) -> ToolError {
    ToolError::with_code(ErrorCode::ToolInvalidArguments, why)
}

fn holds_mask(value: &Value) -> bool {
    match value {
        Value::String(text) => text.contains(MASK),
        Value::Array(items) => items.iter().any(holds_mask),
        Value::Object(fields) => {
            fields.iter().any(|(key, field)| key.contains(MASK) || holds_mask(field))
        }
        _ => false,
    }
}
