mod answer;
mod branches;
mod properties;
mod readings;
#[cfg(test)]
mod tests;

use std::fmt;
use std::sync::{Arc, OnceLock};

use jsonschema::Validator;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::branches::{Branches, MAX_BRANCHES};

/// How many faults of one value are explained.
const MAX_FAULTS: usize = 5;

/// How deep arguments and outputs may nest. Well past this, a stored run could not be read back.
const MAX_DEPTH: usize = 64;

/// Refuses a value that nests more than 64 levels deep.
///
/// # Errors
/// Says so, in words for a model.
pub fn check_depth(value: &Value) -> Result<(), String> {
    fn fits(value: &Value, room: usize) -> bool {
        match value {
            Value::Array(items) => room > 0 && items.iter().all(|item| fits(item, room - 1)),
            Value::Object(fields) => room > 0 && fields.values().all(|field| fits(field, room - 1)),
            _ => true,
        }
    }
    if fits(value, MAX_DEPTH) {
        Ok(())
    } else {
        Err(format!("the value nests over {MAX_DEPTH} levels deep"))
    }
}

/// A JSON Schema, compiled once, when it is first used. A clone shares both forms.
#[derive(Clone, Deserialize)]
#[serde(from = "Value")]
pub struct Schema(Arc<Inner>);

struct Inner {
    json: Value,
    compiled: OnceLock<Result<Compiled, SchemaError>>,
}

struct Compiled {
    validator: Validator,
    branches: Option<Branches>,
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

    fn compiled(&self) -> Result<&Compiled, &SchemaError> {
        let build = || {
            let branches = Branches::of(&self.0.json).map_err(|error| error.to_string())?;
            if !branches.as_ref().is_none_or(Branches::are_few) {
                return Err(format!("its references make over {MAX_BRANCHES} branches"));
            }
            // A format is advice to the model: servers differ too much on what each one allows.
            let options = jsonschema::options().offline().should_validate_formats(false);
            let validator = options.build(&self.0.json).map_err(|error| error.masked().to_string());
            Ok(Compiled { validator: validator?, branches })
        };
        let warn = |error: &SchemaError| tracing::warn!("{error}; values are passed on unchecked");
        let compile = || build().map_err(SchemaError).inspect_err(warn);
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

impl Compiled {
    /// Must pass before the faults of a value are asked for.
    fn check_branches(&self, value: &Value) -> Result<(), String> {
        if self.branches.as_ref().is_none_or(|branches| branches.are_few_for(value)) {
            return Ok(());
        }
        Err("the value does not fit the schema, which has too many branches to say where; leave \
            out each optional field that is null"
            .into())
    }

    fn faults(&self, value: &Value) -> String {
        let faults = self.validator.iter_errors(value).take(MAX_FAULTS).map(|fault| {
            match fault.instance_path().as_str() {
                "" => fault.masked_with("the value").to_string(),
                path => fault.masked_with(format!("`{}`", &path[1..])).to_string(),
            }
        });
        faults.collect::<Vec<_>>().join("; ")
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
