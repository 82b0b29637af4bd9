//! Finds what a value that does not fit was meant to be.
//!
//! The validator's faults say where a string stands for another type, or a `null` for nothing. So
//! references and combinations mean here just what they mean to it.

use std::collections::{BTreeMap, BTreeSet};

use jsonschema::error::{TypeKind, ValidationErrorKind};
use jsonschema::{JsonType, ValidationError};
use serde_json::Value;

use super::compiled::Compiled;
use super::depth::check_depth;
use crate::json::{integer, parse_json};

/// How many changed copies of a value are tried. Past it, nobody could say that one is meant.
const MAX_TRIES: usize = 32;

/// New values, by JSON pointer.
type Unquoted = BTreeMap<String, Value>;

/// The only value that fits and that this one can stand for.
pub(super) fn only_reading(schema: &Compiled, value: &Value) -> Result<Value, String> {
    let mut open = vec![value.clone()];
    let mut fitting = None;
    let mut first_fault = None;
    for _ in 0..MAX_TRIES {
        let Some(tried) = open.pop() else {
            return fitting.ok_or_else(|| first_fault.unwrap_or_else(|| schema.faults(value)));
        };
        check_depth(&tried)?;
        if schema.validator.is_valid(&tried) {
            if fitting.as_ref().is_some_and(|other| *other != tried) {
                break;
            }
            fitting = Some(tried);
            continue;
        }
        schema.check_branches(&tried)?;
        let mut repairs = Repairs::new();
        schema.validator.iter_errors(&tried).for_each(|fault| repairs.add(&fault));
        if repairs.choices.len() > MAX_TRIES {
            break;
        }
        let changed = repairs.apply(&tried);
        if changed.is_empty() {
            first_fault.get_or_insert_with(|| schema.faults(&tried));
        }
        open.extend(changed);
    }
    Err(schema.faults(value))
}

/// What would mend a list of faults.
struct Repairs {
    /// One of these is to be applied. There are several where branches disagree.
    choices: Vec<Unquoted>,
    /// Pointers to fields that are `null` and may not be.
    nulls: Vec<String>,
    mends_all: bool,
}

impl Repairs {
    fn new() -> Self {
        Self { choices: vec![Unquoted::new()], nulls: Vec::new(), mends_all: true }
    }

    fn add(&mut self, fault: &ValidationError<'_>) {
        let pointer = || fault.instance_path().as_str().to_owned();
        if fault.instance().is_null() {
            self.nulls.push(pointer());
        } else if let ValidationErrorKind::AnyOf { context }
        | ValidationErrorKind::OneOfNotValid { context } = fault.kind()
        {
            self.add_branches(context);
        } else if let Some(value) = unquoted(fault) {
            self.add_choices(&[Unquoted::from([(pointer(), value)])]);
        } else {
            self.mends_all = false;
        }
    }

    fn add_branches(&mut self, branches: &[Vec<ValidationError<'_>>]) {
        let branches = branches.iter().map(|faults| {
            let mut repairs = Self::new();
            faults.iter().for_each(|fault| repairs.add(fault));
            repairs
        });
        let (mended, others): (Vec<_>, Vec<_>) = branches.partition(|branch| branch.mends_all);
        if mended.is_empty() {
            self.mends_all = false;
            return self.nulls.extend(others.into_iter().flat_map(|branch| branch.nulls));
        }
        let mut choices = Vec::new();
        for branch in mended {
            self.nulls.extend(branch.nulls);
            for choice in branch.choices {
                if choices.len() <= MAX_TRIES && !choices.contains(&choice) {
                    choices.push(choice);
                }
            }
        }
        self.add_choices(&choices);
    }

    /// Joins each choice so far with each of these.
    fn add_choices(&mut self, more: &[Unquoted]) {
        if let [only] = more {
            return self.choices.iter_mut().for_each(|choice| choice.extend(only.clone()));
        }
        if self.choices.len() <= MAX_TRIES {
            let pairs = self.choices.iter().flat_map(|old| more.iter().map(move |new| (old, new)));
            let joined =
                pairs.map(|(old, new)| old.clone().into_iter().chain(new.clone()).collect());
            self.choices = joined.take(MAX_TRIES + 1).collect();
        }
    }

    /// The value under each choice that changes it.
    fn apply(self, value: &Value) -> Vec<Value> {
        let mut absent = BTreeMap::<_, BTreeSet<_>>::new();
        for (parent, key) in self.nulls.iter().filter_map(|pointer| pointer.rsplit_once('/')) {
            absent.entry(parent).or_default().insert(key.replace("~1", "/").replace("~0", "~"));
        }
        let changed = self.choices.into_iter().map(|choice| {
            let mut changed = value.clone();
            for (parent, keys) in &absent {
                if let Some(Value::Object(fields)) = changed.pointer_mut(parent) {
                    fields.retain(|key, _| !keys.contains(key));
                }
            }
            for (pointer, new) in choice {
                if let Some(old) = changed.pointer_mut(&pointer) {
                    *old = new;
                }
            }
            changed
        });
        changed.filter(|changed| changed != value).collect()
    }
}

/// The value that a string spells, if that is what the schema wanted in its place.
fn unquoted(fault: &ValidationError<'_>) -> Option<Value> {
    let spelled = || match fault.instance().as_str()?.trim() {
        "True" | "TRUE" => Some(true.into()),
        "False" | "FALSE" => Some(false.into()),
        text => parse_json(text).ok().filter(|value| !value.is_string()),
    };
    match fault.kind() {
        ValidationErrorKind::Type { kind } => {
            let wants = |wanted| match kind {
                TypeKind::Single(only) => *only == wanted,
                TypeKind::Multiple(several) => several.contains(wanted),
            };
            match spelled()? {
                Value::Number(number) if wants(JsonType::Number) => Some(number.into()),
                Value::Number(number) if wants(JsonType::Integer) => integer(&number),
                other => wants(JsonType::from(&other)).then_some(other),
            }
        }
        ValidationErrorKind::Enum { options } => {
            spelled().filter(|value| options.as_array().is_some_and(|all| all.contains(value)))
        }
        ValidationErrorKind::Constant { expected_value } => {
            spelled().filter(|value| value == &**expected_value)
        }
        _ => None,
    }
}
