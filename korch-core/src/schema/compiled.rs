use jsonschema::Validator;
use serde_json::Value;

use super::branches::{Branches, MAX_BRANCHES};

/// How many faults of one value are explained.
const MAX_FAULTS: usize = 5;

pub(super) struct Compiled {
    pub validator: Validator,
    branches: Option<Branches>,
}

impl Compiled {
    pub fn new(json: &Value) -> Result<Self, String> {
        let branches = Branches::of(json).map_err(|error| error.to_string())?;
        if !branches.as_ref().is_none_or(Branches::are_few) {
            return Err(format!("its references make over {MAX_BRANCHES} branches"));
        }
        // A format is advice to the model: servers differ too much on what each one allows.
        let options = jsonschema::options().offline().should_validate_formats(false);
        let validator = options.build(json).map_err(|error| error.masked().to_string());
        Ok(Self { validator: validator?, branches })
    }

    /// Must pass before the faults of a value are asked for.
    pub fn check_branches(&self, value: &Value) -> Result<(), String> {
        if self.branches.as_ref().is_none_or(|branches| branches.are_few_for(value)) {
            return Ok(());
        }
        Err("the value does not fit the schema, which has too many branches to say where; leave \
            out each optional field that is null"
            .into())
    }

    pub fn faults(&self, value: &Value) -> String {
        let faults = self.validator.iter_errors(value).take(MAX_FAULTS).map(|fault| {
            match fault.instance_path().as_str() {
                "" => fault.masked_with("the value").to_string(),
                path => fault.masked_with(format!("`{}`", &path[1..])).to_string(),
            }
        });
        faults.collect::<Vec<_>>().join("; ")
    }
}
