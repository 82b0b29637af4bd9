//! A `SKILL.md`, and what the specification asks of it.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_saphyr::{Error, MessageFormatter, UserMessageFormatter};
use unicode_normalization::UnicodeNormalization;

const MAX_NAME_CHARS: usize = 64;
const MAX_DESCRIPTION_CHARS: usize = 1024;
const MAX_COMPATIBILITY_CHARS: usize = 500;

pub struct Manifest {
    pub name: String,
    /// On one line.
    pub description: String,
    pub instructions: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Frontmatter {
    name: Option<String>,
    description: Option<String>,
    compatibility: Option<String>,
    #[serde(rename = "license")]
    _license: Option<IgnoredAny>,
    #[serde(rename = "metadata")]
    _metadata: Option<IgnoredAny>,
    #[serde(rename = "allowed-tools")]
    _allowed_tools: Option<IgnoredAny>,
}

impl Manifest {
    /// Reads the file of the skill in the folder of this name, or says what is wrong with it.
    pub fn parse(text: &str, folder: &str) -> Result<Self, String> {
        let (yaml, instructions) = split(text)?;
        let fields: Frontmatter =
            serde_saphyr::from_str(&yaml).map_err(|why| explain(&why, &yaml))?;
        let name = normal_name(&required("name", fields.name)?);
        check_name(&name, &normal_name(folder))?;
        let description = required("description", fields.description)?;
        check_length("description", &description, MAX_DESCRIPTION_CHARS)?;
        let compatibility = fields.compatibility.unwrap_or_default();
        check_length("compatibility", &compatibility, MAX_COMPATIBILITY_CHARS)?;
        let description = Vec::from_iter(description.split_whitespace()).join(" ");
        Ok(Self { name, description, instructions })
    }
}

/// A name as it is compared. File systems differ in how they store accents.
pub fn normal_name(name: &str) -> String {
    name.trim().nfkc().collect()
}

/// The frontmatter, whose lines keep their numbers, and what follows it.
fn split(text: &str) -> Result<(String, String), String> {
    let lines: Vec<_> = text.lines().flat_map(|line| line.split('\r')).collect();
    let is_fence = |line: &&str| line.trim_end() == "---";
    let start = lines.iter().position(|line| !line.trim().is_empty());
    let start = start
        .filter(|start| is_fence(&lines[*start]))
        .ok_or("it must begin with a line `---`, then its `name` and `description`")?;
    let rest = &lines[start + 1..];
    let end = rest.iter().position(is_fence).ok_or("no line `---` ends its frontmatter")?;
    let yaml = "\n".repeat(start + 1) + &rest[..end].join("\n") + "\n";
    Ok((yaml, rest[end + 1..].join("\n").trim().into()))
}

fn explain(error: &Error, yaml: &str) -> String {
    let line = error.location().map(|at| format!("line {}: ", at.line())).unwrap_or_default();
    match error.original_error() {
        Error::SerdeUnknownField { field, .. } if !field.contains('\u{a0}') => format!(
            "{line}the specification has no field `{field}`; fields of your own go under `metadata`"
        ),
        _ if yaml.contains(":\u{a0}") || yaml.contains("\n\u{a0}") => {
            "its frontmatter has a no-break space, which YAML does not take for a space".into()
        }
        other => format!(
            "{line}{} (each field is `key: text`, with the text in quotes if it holds `: `)",
            UserMessageFormatter.format_message(other)
        ),
    }
}

fn required(field: &str, value: Option<String>) -> Result<String, String> {
    value.filter(|it| !it.trim().is_empty()).ok_or_else(|| format!("it has no `{field}`"))
}

fn check_length(field: &str, value: &str, limit: usize) -> Result<(), String> {
    if value.chars().count() > limit {
        return Err(format!("its `{field}` is over the limit of {limit} characters"));
    }
    Ok(())
}

fn check_name(name: &str, folder: &str) -> Result<(), String> {
    check_length("name", name, MAX_NAME_CHARS)?;
    let is_word = |word: &str| !word.is_empty() && word.chars().all(char::is_alphanumeric);
    if name != name.to_lowercase() || !name.split('-').all(is_word) {
        return Err(format!(
            "its name `{name}` must be lower-case letters and digits, with single hyphens between them"
        ));
    }
    if name != folder {
        return Err(format!("its name `{name}` must be that of its folder"));
    }
    Ok(())
}
