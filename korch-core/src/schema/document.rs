use std::fmt;
use std::sync::{Arc, OnceLock};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::compiled::Compiled;
use super::depth::check_depth;
use super::readings;

/// A JSON Schema, compiled once, when it is first used. A clone shares both forms.
#[derive(Clone, Deserialize)]
#[serde(from = "Value")]
pub struct Schema(Arc<Inner>);

struct Inner {
    json: Value,
    compiled: OnceLock<Result<Compiled, SchemaError>>,
}

/// A schema that does not compile.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the schema does not compile: {0}")]
pub struct SchemaError(String);

impl Schema {
    /// The schema of a type. Nested types stand in place unless they are recursive.
    pub fn of<T: JsonSchema>() -> Self {
        let settings = schemars::generate::SchemaSettings::draft2020_12().with(|settings| {
            settings.meta_schema = None;
            settings.inline_subschemas = true;
        });
        let mut schema = settings.into_generator().into_root_schema_for::<T>();
        schema.remove("title");
        schema.to_value().into()
    }

    /// The schema as it was given.
    pub fn as_value(&self) -> &Value {
        &self.0.json
    }

    /// Compiles the schema now. A `$ref` to another document is never fetched.
    ///
    /// # Errors
    /// When it is not a schema, a `$ref` dangles, or a pattern is in a foreign dialect.
    pub fn compile(&self) -> Result<(), SchemaError> {
        self.compiled().map(drop).map_err(Clone::clone)
    }

    pub(super) fn compiled(&self) -> Result<&Compiled, &SchemaError> {
        let warn = |error: &SchemaError| tracing::warn!("{error}; values are passed on unchecked");
        let compile = || Compiled::new(&self.0.json).map_err(SchemaError).inspect_err(warn);
        self.0.compiled.get_or_init(compile).as_ref()
    }

    /// Checks a value that a model wrote. One that does not fit is replaced by its reading if it
    /// has exactly one: with a number, flag, list or object for a string that spells it, and
    /// without each `null` that stands for an absent optional field.
    ///
    /// ```
    /// # use serde_json::json;
    /// let mut value = json!(["20", "3"]);
    /// korch_core::Schema::of::<(u32, String)>().check(&mut value).unwrap();
    /// assert_eq!(value, json!([20, "3"]));
    /// ```
    ///
    /// # Errors
    /// Says what is wrong and where, in words for a model. The value is then as it was.
    pub fn check(&self, value: &mut Value) -> Result<(), String> {
        if let Some(compiled) = self.refusing(value)? {
            *value = readings::only_reading(compiled, value)?;
        }
        Ok(())
    }

    /// Checks a value as it is. Here and in [`check`](Self::check), a schema that does not compile
    /// lets everything pass.
    ///
    /// # Errors
    /// Says what is wrong and where.
    pub fn validate(&self, value: &Value) -> Result<(), String> {
        self.refusing(value)?.map_or(Ok(()), |compiled| Err(compiled.faults(value)))
    }

    /// The compiled schema, if the value does not fit it.
    fn refusing(&self, value: &Value) -> Result<Option<&Compiled>, String> {
        check_depth(value)?;
        match self.compiled() {
            Ok(compiled) if !compiled.validator.is_valid(value) => {
                compiled.check_branches(value).map(|()| Some(compiled))
            }
            _ => Ok(None),
        }
    }
}

impl From<Value> for Schema {
    fn from(json: Value) -> Self {
        Self(Arc::new(Inner { json, compiled: OnceLock::new() }))
    }
}

impl PartialEq for Schema {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.0.json == other.0.json
    }
}

impl Serialize for Schema {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.json.serialize(serializer)
    }
}

impl fmt::Debug for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0.json, f)
    }
}
