mod branches;

use std::fmt;
use std::sync::{Arc, OnceLock};

use jsonschema::error::ValidationErrorKind;
use jsonschema::{ValidationError, Validator};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::branches::{Branches, MOST_BRANCHES};

/// How many faults of one value are explained.
const MOST_FAULTS: usize = 5;

/// How deep arguments and outputs may nest. Well past this, a stored run could not be read back.
const DEEPEST: usize = 64;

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
    if fits(value, DEEPEST) {
        Ok(())
    } else {
        Err(format!("the value nests over {DEEPEST} levels deep"))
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
                return Err(format!("its references make over {MOST_BRANCHES} branches"));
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

    /// Checks a value, after removing each `null` that stands for an absent optional field.
    /// A schema that does not compile lets everything pass.
    ///
    /// # Errors
    /// Says what is wrong and where, in words for a model.
    pub fn check(&self, value: &mut Value) -> Result<(), String> {
        check_depth(value)?;
        let Ok(Compiled { validator, branches }) = self.compiled() else { return Ok(()) };
        if validator.is_valid(value) {
            return Ok(());
        }
        if !branches.as_ref().is_none_or(|branches| branches.are_few_for(value)) {
            return Err("the value does not fit the schema, which has too many branches to say \
                where; leave out each optional field that is null"
                .into());
        }
        let mut nulls = Vec::new();
        validator.iter_errors(value).for_each(|fault| refused_nulls(&fault, &mut nulls));
        let mut without = value.clone();
        for (parent, key) in nulls.iter().filter_map(|pointer| pointer.rsplit_once('/')) {
            if let Some(Value::Object(fields)) = without.pointer_mut(parent) {
                fields.shift_remove(&key.replace("~1", "/").replace("~0", "~"));
            }
        }
        if validator.is_valid(&without) {
            *value = without;
            return Ok(());
        }
        let faults = validator.iter_errors(&without).take(MOST_FAULTS).map(|fault| {
            match fault.instance_path().as_str() {
                "" => fault.masked_with("the value").to_string(),
                path => fault.masked_with(format!("`{}`", &path[1..])).to_string(),
            }
        });
        Err(faults.collect::<Vec<_>>().join("; "))
    }
}

fn refused_nulls(fault: &ValidationError<'_>, pointers: &mut Vec<String>) {
    if fault.instance().is_null() {
        pointers.push(fault.instance_path().as_str().to_owned());
    } else if let ValidationErrorKind::AnyOf { context }
    | ValidationErrorKind::OneOfNotValid { context } = fault.kind()
    {
        context.iter().flatten().for_each(|inner| refused_nulls(inner, pointers));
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn trip() -> Schema {
        let fields = json!({"city": {"type": "string"}, "days": {"type": "integer"},
            "note": {"type": ["string", "null"]}});
        json!({"type": "object", "properties": fields, "required": ["city"]}).into()
    }

    #[test]
    fn null_is_absent_only_where_the_schema_allows_none() {
        let mut value = json!({"city": "Austin", "days": null, "note": null});
        assert_eq!(trip().check(&mut value), Ok(()));
        assert_eq!(value, json!({"city": "Austin", "note": null}));
        assert!(trip().check(&mut json!({"city": null})).unwrap_err().contains("city"));
    }

    #[test]
    fn a_fault_names_its_field() {
        let why = trip().check(&mut json!({"city": "Austin", "days": "two"})).unwrap_err();
        assert_eq!(why, "`days` is not of type \"integer\"");
    }

    #[test]
    fn a_broken_schema_is_reported_and_checks_nothing() {
        let schema = Schema::from(json!({"$ref": "https://example.com/elsewhere.json"}));
        assert!(schema.compile().is_err());
        assert_eq!(schema.check(&mut json!(7)), Ok(()));
    }
}
