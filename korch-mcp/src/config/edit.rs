//! Changing one server of a file, and nothing else in it.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::path::Path;

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstRootNode};
use serde_json::{Value, json};

use super::file::{Format, OWN_SECTION, read_text};
use super::foreign::{Client, Document, Section, within};
use super::{McpConfigFile, McpServerConfig, foreign, yaml};
use crate::McpError;

/// Sets the value under these keys, or with none removes it.
pub(super) struct Change {
    pub(super) keys: Vec<String>,
    pub(super) value: Option<Value>,
}

/// A file that is about to be changed.
struct Layout<'a> {
    root: &'a Value,
    /// `None` for a file of korch's own.
    foreign: Option<Document<'a>>,
}

/// The edits are atomic, and keep the file's comments, order, line ends and unexpanded variables.
impl McpConfigFile {
    /// Adds a server, as it is written: `${VAR}` stays. A file that is missing is made.
    ///
    /// # Errors
    /// When the name is taken, the config has a mistake, or the file cannot be read or written.
    pub fn add(&self, server: &McpServerConfig) -> Result<(), McpError> {
        check_written(server)?;
        let name = server.name();
        if name.trim().is_empty() || name.contains(char::is_control) {
            return Err(McpError::config(format_args!("{name:?} is not a name for a server")));
        } else if server.in_process.is_some()
            || server.header_provider.is_some()
            || server.has_tenants()
        {
            return Err(self.mistake("a function cannot be written to a file"));
        }
        let entry = serde_json::to_value(server).map_err(|error| self.mistake(error))?;
        self.edit(|layout| {
            if layout.section_with(name).is_some() {
                return Err(self.mistake(format_args!("it already has a server `{name}`")));
            }
            Ok(vec![match &layout.foreign {
                Some(it) => {
                    Change::of(it.section_for_new(), &[name], Some(foreign::write(server, entry)))
                }
                None => Change::of(Vec::new(), &[OWN_SECTION, name], Some(entry)),
            }])
        })
    }

    /// Gives the server of this one's name its command with the arguments and variables, or its
    /// address with the headers. The entry's other settings stay.
    ///
    /// # Errors
    /// As [`remove`](Self::remove), when the config has a mistake, or when one of the two has a
    /// command and the other an address.
    pub fn update(&self, server: &McpServerConfig) -> Result<(), McpError> {
        check_written(server)?;
        let name = server.name();
        self.edit(|layout| {
            let section = layout.section_with(name).ok_or_else(|| self.lacks(name))?;
            let old = self.entries()?.into_iter().find(|it| it.name() == name);
            let old = old.ok_or_else(|| self.lacks(name))?;
            let entry = &within(layout.root, &section)[name];
            let target = if server.url.is_some() { "url" } else { "command" };
            if entry.get(target).is_none() {
                return Err(self.mistake(format_args!("`{name}` has no `{target}` to change")));
            }
            let mut changes = Vec::new();
            let mut set = |keys: &[&str], value| {
                changes.push(Change::of(section.clone(), &[&[name], keys].concat(), value));
            };
            // Another client's `command` may hold the arguments too.
            let is_split = entry.get("args").is_none() && !old.args.is_empty();
            let (was, now) = ((&old.url, &old.command), (&server.url, &server.command));
            if was != now || (is_split && old.args != server.args) {
                set(&[target], Some(json!(server.url.as_ref().or(server.command.as_ref()))));
            }
            if old.args != server.args || (is_split && was != now) {
                set(&["args"], Some(json!(server.args)));
            }
            let maps = [("env", &old.env, &server.env), ("headers", &old.headers, &server.headers)];
            for (map, old, new) in maps {
                for (key, value) in new.iter().filter(|(key, it)| old.get(*key) != Some(it)) {
                    set(&[map, key], Some(json!(value)));
                }
                for key in old.keys().filter(|key| !new.contains_key(*key)) {
                    set(&[map, key], None);
                }
            }
            Ok(changes)
        })
    }

    /// Removes a server.
    ///
    /// # Errors
    /// When there is no such server, or the file cannot be read or written.
    pub fn remove(&self, name: &str) -> Result<(), McpError> {
        self.edit(|layout| {
            let section = layout.section_with(name).ok_or_else(|| self.lacks(name))?;
            Ok(vec![Change::of(section, &[name], None)])
        })
    }

    /// Enables or disables a server.
    ///
    /// # Errors
    /// As [`remove`](Self::remove).
    pub fn set_enabled(&self, name: &str, enabled: bool) -> Result<(), McpError> {
        self.edit(|layout| {
            let section = layout.section_with(name).ok_or_else(|| self.lacks(name))?;
            let entry = &within(layout.root, &section)[name];
            if let Some(document) = layout.foreign.as_ref().filter(|_| enabled)
                && let Some(setting) = document.switched_off_by(name)?
            {
                return Err(
                    self.mistake(format_args!("the setting `{setting}` keeps `{name}` off"))
                );
            }
            let says_disabled = layout.foreign.as_ref().is_some_and(|document| {
                let is_usual = entry.get("enabled").is_none() && document.client != Client::Zed;
                is_usual || entry["disabled"] == true
            });
            let (key, value) =
                if says_disabled { ("disabled", !enabled) } else { ("enabled", enabled) };
            let change = Change::of(section, &[name, key], Some(value.into()));
            Ok(Vec::from_iter((!enabled || entry.get(key).is_some()).then_some(change)))
        })
    }

    fn lacks(&self, name: &str) -> McpError {
        self.mistake(format_args!("it has no server `{name}`"))
    }

    fn edit(
        &self,
        plan: impl FnOnce(&Layout<'_>) -> Result<Vec<Change>, McpError>,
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
        let format = self.format(text);
        if format == Format::Toml {
            return Err(self.mistake("korch only reads Codex's file; change it with `codex mcp`"));
        }
        let (mut root, [named, project]): (Value, _) = (self.tree(text, format)?, self.places()?);
        let is_json = format == Format::Json;
        let is_own = !is_json || root.get(OWN_SECTION).is_some() || root.get("agents").is_some();
        let foreign = (!is_own).then(|| Document::json(&named, &root, &project));
        let changes = plan(&Layout { root: &root, foreign })?;
        if changes.is_empty() {
            return Ok(());
        }
        let edited = changes.iter().try_fold(text.to_owned(), |text, change| {
            change.apply(&mut root)?;
            let edited = if is_json { edit_json(&text, change) } else { yaml::edit(&text, change) };
            // An anchor, or a layout that was not foreseen, must never change what else the file says.
            edited.filter(|edited| self.tree::<Value>(edited, format).is_ok_and(|it| it == root))
        });
        let unsafe_here = || self.mistake("this entry cannot be changed alone; edit it by hand");
        let edited =
            format!("{}{}", &whole[..whole.len() - text.len()], edited.ok_or_else(unsafe_here)?);
        replace_file(&path, &edited, permissions).map_err(|error| self.mistake(error))
    }
}

/// Also refuses an address that no value of its variables could mend.
fn check_written(server: &McpServerConfig) -> Result<(), McpError> {
    server.check()?;
    #[cfg(feature = "http")]
    if let Some(url) = server.url.as_ref().filter(|url| !url.starts_with("${")) {
        let known = match url.split_once("://") {
            Some((scheme, rest)) if rest.contains("${") => &format!("{scheme}://host"),
            _ => url,
        };
        crate::http::parse_url(known).map_err(|error| error.of_server(server.name()))?;
    }
    Ok(())
}

impl Layout<'_> {
    fn section_with(&self, name: &str) -> Option<Section> {
        let own = || vec![foreign::section(&[OWN_SECTION])];
        let sections = self.foreign.as_ref().map_or_else(own, Document::sections);
        sections.into_iter().find(|keys| within(self.root, keys).get(name).is_some())
    }
}

impl Change {
    fn of(mut keys: Section, rest: &[&str], value: Option<Value>) -> Self {
        keys.extend(foreign::section(rest));
        Self { keys, value }
    }

    fn apply(&self, root: &mut Value) -> Option<()> {
        let (last, parents) = self.keys.split_last()?;
        let fields = parents.iter().try_fold(fields_of(root)?, |fields, key| {
            fields_of(fields.entry(key).or_insert(Value::Null))
        })?;
        match self.value.clone() {
            Some(value) => fields.insert(last.clone(), value),
            None => fields.shift_remove(last),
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

fn edit_json(text: &str, change: &Change) -> Option<String> {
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
