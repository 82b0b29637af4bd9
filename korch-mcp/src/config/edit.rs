//! Changing one server of a file, and nothing else in it.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::path::Path;

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstRootNode};
use serde_json::{Value, json};

use super::file::{OWN_SECTION, read_text};
use super::{McpConfigFile, McpServerConfig, foreign, yaml};
use crate::McpError;

/// Sets the value under these keys, or with none removes it.
pub(super) struct Change<'a> {
    pub(super) keys: Vec<&'a str>,
    pub(super) value: Option<Value>,
}

/// The edits are atomic, and keep the file's comments, order, line ends and unexpanded variables.
impl McpConfigFile {
    /// Adds a server, as it is written: `${VAR}` stays. A file that is missing is made.
    ///
    /// # Errors
    /// When the name is taken, the config has a mistake, or the file cannot be read or written.
    pub fn add(&self, server: &McpServerConfig) -> Result<(), McpError> {
        server.check()?;
        let name = server.name();
        if name.trim().is_empty() || name.contains(char::is_control) {
            return Err(McpError::config(format_args!("{name:?} is not a name for a server")));
        } else if server.in_process.is_some() || server.header_provider.is_some() {
            return Err(self.mistake("a function cannot be written to a file"));
        }
        let entry = serde_json::to_value(server).map_err(|error| self.mistake(error))?;
        self.edit(|root, sections| {
            if section_with(root, sections, name).is_some() {
                return Err(self.mistake(format_args!("it already has a server `{name}`")));
            }
            let section = sections.first().copied().unwrap_or_default();
            let entry =
                if section == [OWN_SECTION] { entry } else { foreign::write(server, entry) };
            Ok(Some(Change { keys: [section, &[name]].concat(), value: Some(entry) }))
        })
    }

    /// Removes a server.
    ///
    /// # Errors
    /// When there is no such server, or the file cannot be read or written.
    pub fn remove(&self, name: &str) -> Result<(), McpError> {
        self.edit(|root, sections| {
            let section = section_with(root, sections, name).ok_or_else(|| self.lacks(name))?;
            Ok(Some(Change { keys: [section, &[name]].concat(), value: None }))
        })
    }

    /// Enables or disables a server.
    ///
    /// # Errors
    /// As [`remove`](Self::remove).
    pub fn set_enabled(&self, name: &str, enabled: bool) -> Result<(), McpError> {
        self.edit(|root, sections| {
            let section = section_with(root, sections, name).ok_or_else(|| self.lacks(name))?;
            let entry = &within(root, section)[name];
            let says_disabled = section != [OWN_SECTION]
                && (entry.get("enabled").is_none() || entry["disabled"] == true);
            let (key, value) =
                if says_disabled { ("disabled", !enabled) } else { ("enabled", enabled) };
            let change =
                Change { keys: [section, &[name, key]].concat(), value: Some(value.into()) };
            Ok((!enabled || entry.get(key).is_some()).then_some(change))
        })
    }

    fn lacks(&self, name: &str) -> McpError {
        self.mistake(format_args!("it has no server `{name}`"))
    }

    fn edit<'a>(
        &self,
        plan: impl FnOnce(&Value, &[&'static [&'static str]]) -> Result<Option<Change<'a>>, McpError>,
    ) -> Result<(), McpError> {
        // Through any link, so that the link stays one.
        let path = fs::canonicalize(&self.path).or_else(|_| std::path::absolute(&self.path));
        let path = path.map_err(|error| self.mistake(error))?;
        // The folder is locked, since the file itself is replaced. Windows cannot open one.
        let _only_here = path.parent().map(|folder| File::open(folder).inspect(|it| _ = it.lock()));
        let permissions = fs::metadata(&path).ok().map(|file| file.permissions());
        if permissions.as_ref().is_some_and(Permissions::readonly) {
            return Err(self.mistake("it is read-only"));
        }
        let whole = if permissions.is_some() { read_text(&self.path)? } else { String::new() };
        let text = whole.trim_start_matches('\u{feff}');
        let is_json = self.is_json(text);
        let mut root = self.tree(text, is_json)?;
        let Some(change) = plan(&root, &self.sections(&root, is_json))? else { return Ok(()) };

        let edited = if is_json { edit_json(text, &change) } else { yaml::edit(text, &change) };
        let meant = change.apply(&mut root).map(|()| root);
        // An anchor, or a layout that was not foreseen, must never change what else the file says.
        let edited =
            edited.filter(|edited| meant.is_some() && self.tree(edited, is_json).ok() == meant);
        let unsafe_here = || self.mistake("this entry cannot be changed alone; edit it by hand");
        let edited =
            format!("{}{}", &whole[..whole.len() - text.len()], edited.ok_or_else(unsafe_here)?);
        replace_file(&path, &edited, permissions).map_err(|error| self.mistake(error))
    }

    /// Where the file may have servers. A new one goes in the first.
    fn sections(&self, root: &Value, is_json: bool) -> Vec<&'static [&'static str]> {
        if !is_json || root.get(OWN_SECTION).is_some() || root.get("agents").is_some() {
            return vec![&[OWN_SECTION]];
        }
        let is_vscodes = self.path.parent().is_some_and(|folder| folder.ends_with(".vscode"));
        let mut sections = foreign::SECTIONS.to_vec();
        sections.sort_by_key(|keys| {
            (!within(root, keys).is_object(), is_vscodes && **keys != ["servers"])
        });
        sections
    }
}

fn within<'a>(root: &'a Value, keys: &[&str]) -> &'a Value {
    keys.iter().fold(root, |value, key| &value[key])
}

fn section_with<'a>(root: &Value, sections: &[&'a [&'a str]], name: &str) -> Option<&'a [&'a str]> {
    sections.iter().copied().find(|keys| within(root, keys).get(name).is_some())
}

impl Change<'_> {
    fn apply(&self, root: &mut Value) -> Option<()> {
        let (last, parents) = self.keys.split_last()?;
        let fields = parents.iter().try_fold(fields_of(root)?, |fields, key| {
            fields_of(fields.entry(*key).or_insert(Value::Null))
        })?;
        match self.value.clone() {
            Some(value) => fields.insert((*last).to_owned(), value),
            None => fields.shift_remove(*last),
        };
        Some(())
    }
}

fn fields_of(value: &mut Value) -> Option<&mut serde_json::Map<String, Value>> {
    if value.is_null() {
        *value = json!({});
    }
    value.as_object_mut()
}

fn edit_json(text: &str, change: &Change<'_>) -> Option<String> {
    let root = CstRootNode::parse(text, &ParseOptions::default()).ok()?;
    let (last, parents) = change.keys.split_last()?;
    let object = root.object_value_or_set();
    let object = parents.iter().fold(object, |object, key| object.object_value_or_set(key));
    match (object.get(last), change.value.clone().map(as_input)) {
        (Some(field), Some(value)) => field.set_value(value),
        (None, Some(value)) => _ = object.append(last, value),
        (field, None) => field?.remove(),
    }
    Some(root.to_string())
}

fn as_input(value: Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => flag.into(),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => text.into(),
        Value::Array(items) => CstInputValue::Array(items.into_iter().map(as_input).collect()),
        Value::Object(fields) => {
            CstInputValue::Object(fields.into_iter().map(|(key, v)| (key, as_input(v))).collect())
        }
    }
}

/// Writes a file whole or not at all. Without `permissions`, only its owner can read it.
pub(crate) fn replace_file(
    path: &Path,
    text: &str,
    permissions: Option<Permissions>,
) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    file.write_all(text.as_bytes())?;
    if let Some(permissions) = permissions {
        file.as_file().set_permissions(permissions)?;
    }
    #[cfg(unix)]
    if let Ok(old) = fs::metadata(path) {
        use std::os::unix::fs::{MetadataExt, fchown};
        // Under sudo the file would otherwise pass to root.
        _ = fchown(file.as_file(), Some(old.uid()), Some(old.gid()));
    }
    file.as_file().sync_all()?;
    file.persist(path).map(drop).map_err(|failure| failure.error)
}
