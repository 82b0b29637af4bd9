use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt;
use std::str::FromStr;

use korch_core::Secret;
use korch_core::places::expand_home;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::file::read_text;

/// How deep defaults may hold further variables.
const MAX_DEPTH: usize = 16;

/// How a program's config file refers to variables.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Syntax {
    /// korch's own.
    Braces,
    /// Also `$VAR`, which stays as it is if there is no such variable.
    WithBareNames,
    /// Also `${file:PATH}`, for the text of a file.
    WithFiles,
    /// It does not.
    Literal,
}

/// Expands `${VAR}`, `${env:VAR}` and `${VAR:-default}`. `$${` stands for a literal `${`, and a `$`
/// anywhere else is plain text. A variable's value is never expanded again.
///
/// ```
/// use korch_mcp::Variables;
///
/// let variables = Variables::none().with("HOST", "db");
/// assert_eq!(variables.expand("${HOST}:${PORT:-5432} $5").unwrap(), "db:5432 $5");
/// assert!(variables.expand("${TOKEN}").unwrap_err().to_string().contains("TOKEN"));
/// ```
#[derive(Clone)]
#[must_use]
pub struct Variables {
    given: HashMap<String, String>,
    environment: bool,
    syntax: Syntax,
}

/// Why a text could not be expanded.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum VariableError {
    /// The variable of this name has no value, and no default is given.
    #[error("the variable {0} is not set; set it, or give a default as ${{{0}:-value}}")]
    Unset(String),
    /// What stands between `${` and `}` is not a variable's name.
    #[error("`${{{0}}}` is not an environment variable; write `$${{` for a literal `${{`")]
    NotAName(String),
    /// It is VS Code's `${input:ID}`, for which the editor asks a person.
    #[error("only the editor can ask for `${{input:{0}}}`; write `${{env:NAME}}` in its place")]
    Input(String),
    /// The file of a `${file:PATH}` cannot be read, for this reason.
    #[error("{0}")]
    File(String),
    /// A `${` has no `}`, or defaults are nested too deeply.
    #[error("a `${{` is not closed; write `$${{` for a literal one")]
    Unclosed,
    /// A [`Setting`] got a value of the wrong kind.
    #[error("`{0}` does not give a value that fits here")]
    Unfit(String),
}

impl Variables {
    /// The environment of this process.
    pub fn from_env() -> Self {
        Self { given: HashMap::new(), environment: true, syntax: Syntax::Braces }
    }

    /// No variables at all.
    pub fn none() -> Self {
        Self { given: HashMap::new(), environment: false, syntax: Syntax::Braces }
    }

    /// Sets a variable, over any that the environment has.
    pub fn with(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.given.insert(name.into(), value.into());
        self
    }

    pub(super) fn in_syntax(self, syntax: Syntax) -> Self {
        Self { syntax, ..self }
    }

    /// The value of a variable.
    pub fn get(&self, name: &str) -> Option<String> {
        let inherited = || self.environment.then(|| std::env::var(name).ok()).flatten();
        self.given.get(name).cloned().or_else(inherited)
    }

    /// The text with its variables replaced.
    ///
    /// # Errors
    /// When one is unset and has no default, or is written wrongly.
    pub fn expand(&self, text: &str) -> Result<String, VariableError> {
        self.expand_noting(text, &mut Vec::new())
    }

    /// As [`expand`](Self::expand), and notes the values whose variables' names call them secret.
    ///
    /// # Errors
    /// As [`expand`](Self::expand).
    pub fn expand_noting(
        &self,
        text: &str,
        secrets: &mut Vec<Secret>,
    ) -> Result<String, VariableError> {
        if self.syntax == Syntax::Literal {
            return Ok(text.to_owned());
        }
        let (mut expanded, mut rest) = (String::new(), text);
        while let Some((before, after)) = rest.split_once("${") {
            if let Some(before) = before.strip_suffix('$') {
                expanded.extend([&self.expand_bare(before, secrets), "${"]);
                rest = after;
                continue;
            }
            let (inside, after) = split_at_closing_brace(after).ok_or(VariableError::Unclosed)?;
            expanded.extend([self.expand_bare(before, secrets), self.value_of(inside, secrets)?]);
            rest = after;
        }
        Ok(expanded + &self.expand_bare(rest, secrets))
    }

    fn expand_bare(&self, text: &str, secrets: &mut Vec<Secret>) -> String {
        if self.syntax != Syntax::WithBareNames {
            return text.to_owned();
        }
        let mut pieces = text.split('$');
        let mut expanded = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let end = piece.find(|c: char| !c.is_ascii_alphanumeric() && c != '_');
            let (name, rest) = piece.split_at(end.unwrap_or(piece.len()));
            match self.get(name) {
                Some(value) => {
                    secrets.extend(Secret::in_setting(name, &value));
                    expanded.extend([&value, rest]);
                }
                None => expanded.extend(["$", piece]),
            }
        }
        expanded
    }

    fn value_of(&self, inside: &str, secrets: &mut Vec<Secret>) -> Result<String, VariableError> {
        match inside.split_once(':') {
            Some(("input", id)) if !self.given.contains_key(inside) => {
                return Err(VariableError::Input(id.to_owned()));
            }
            Some(("file", path)) if self.syntax == Syntax::WithFiles => {
                let text = read_text(&expand_home(path));
                let text = text.map_err(|error| VariableError::File(error.message))?;
                let text = text.trim_start_matches('\u{feff}').trim();
                // A value is kept in a file of its own because it is secret.
                secrets.push(text.into());
                return Ok(text.to_owned());
            }
            _ => {}
        }
        let (name, default) = inside.split_once(":-").map_or((inside, None), |(a, b)| (a, Some(b)));
        let name = name.strip_prefix("env:").unwrap_or(name);
        let is_name = !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_');
        if !is_name && !self.given.contains_key(name) {
            return Err(VariableError::NotAName(name.to_owned()));
        }
        let value = match (self.get(name), default) {
            (Some(value), default) if !value.is_empty() || default.is_none() => value,
            (_, Some(default)) => self.expand_noting(default, secrets)?,
            (_, None) => return Err(VariableError::Unset(name.to_owned())),
        };
        secrets.extend(Secret::in_setting(name, &value));
        Ok(value)
    }
}

fn split_at_closing_brace(text: &str) -> Option<(&str, &str)> {
    let mut depth = 0_usize;
    for (at, brace) in text.match_indices(['{', '}']) {
        match (brace, depth) {
            ("}", 0) => return Some((&text[..at], &text[at + 1..])),
            ("}", _) => depth -= 1,
            (_, MAX_DEPTH) => return None,
            _ => depth += 1,
        }
    }
    None
}

impl fmt::Debug for Variables {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Variables").finish_non_exhaustive()
    }
}

/// A number, a flag or a duration in a file, which may be given as `${VAR}`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(untagged)]
pub enum Setting<T> {
    /// The value itself.
    Value(T),
    /// A text with variables, which gives the value once it is expanded.
    Unexpanded(String),
}

impl<T: FromStr + Clone> Setting<T> {
    /// The value.
    ///
    /// # Errors
    /// When a variable is unset, or the expanded text is no such value.
    pub fn expand(&self, variables: &Variables) -> Result<T, VariableError> {
        match self {
            Self::Value(value) => Ok(value.clone()),
            Self::Unexpanded(text) => {
                variables.expand(text)?.parse().map_err(|_| VariableError::Unfit(text.clone()))
            }
        }
    }
}

impl<'de, T: FromStr<Err: fmt::Display>> Deserialize<'de> for Setting<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let text = as_text(Value::deserialize(from)?);
        if text.contains("${") {
            return Ok(Self::Unexpanded(text));
        }
        text.parse().map(Self::Value).map_err(D::Error::custom)
    }
}

impl<T: JsonSchema> JsonSchema for Setting<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        format!("Setting_{}", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let variable = json_schema!({"type": "string", "pattern": "\\$\\{"});
        json_schema!({"anyOf": [generator.subschema_for::<T>(), variable]})
    }
}

/// A string as it is, and any other value as JSON.
pub(crate) fn as_text(value: Value) -> String {
    match value {
        Value::String(text) => text,
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_expands_once() {
        let variables = Variables::none().with("A", "é${B}").with("EMPTY", "");
        let expand = |text| variables.expand(text);
        assert_eq!(expand("${A}/${env:A}").unwrap(), "é${B}/é${B}");
        assert_eq!(expand("${B:-${C:-{x}}} ${EMPTY:-y} [${EMPTY}]").unwrap(), "{x} y []");
        assert_eq!(expand("$${A} $A pa$$word$").unwrap(), "${A} $A pa$$word$");
        assert_eq!(expand("${B}"), Err(VariableError::Unset("B".into())));
        assert_eq!(expand("${input:key}"), Err(VariableError::Input("key".into())));
        assert_eq!(expand("${file:/a}"), Err(VariableError::NotAName("file:/a".into())));
        assert_eq!(expand("${A"), Err(VariableError::Unclosed));
        let deep = "${B:-".repeat(100_000) + &"}".repeat(100_000);
        assert_eq!(expand(&deep), Err(VariableError::Unclosed));
    }
}
