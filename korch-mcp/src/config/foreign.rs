//! The JSON config files of Claude Desktop, Claude Code, Cursor, VS Code and their like.

use std::path::{MAIN_SEPARATOR_STR, Path};

use serde_json::{Map, Value, json};

use super::as_text;
use super::{McpServerConfig, Variables};
use crate::McpError;

/// Where such files keep their servers.
pub(super) const SECTIONS: [&[&str]; 3] = [&["mcpServers"], &["servers"], &["mcp", "servers"]];

/// korch's own keys that such a file may carry as they are.
const SHARED_KEYS: [&str; 10] = [
    "command",
    "cwd",
    "protocol",
    "tools",
    "prefix",
    "resources",
    "startup_timeout",
    "call_timeout",
    "rate_limit",
    "required",
];

/// The keys of `oauth`, each followed by the names that other clients have for it.
const OAUTH_NAMES: [&[&str]; 10] = [
    &["client_id", "clientId", "CLIENT_ID"],
    &["client_secret", "clientSecret", "CLIENT_SECRET"],
    &["callback_port", "callbackPort"],
    &["scopes"],
    &["grant"],
    &["issuer"],
    &["private_key"],
    &["algorithm"],
    &["client_metadata_url"],
    &["allow_private_addresses"],
];

/// The project that a file belongs to: its folder, or the one above an editor's own.
pub(super) fn project_folder(folder: &Path) -> &Path {
    let is_editors = [".vscode", ".cursor"].iter().any(|own| folder.ends_with(own));
    folder.parent().filter(|_| is_editors).unwrap_or(folder)
}

/// Adds the variables that editors define.
pub(super) fn editor_variables(variables: &Variables, project: &Path) -> Variables {
    let home = std::env::home_dir().map(|home| ("userHome", home.to_string_lossy().into_owned()));
    let known = [
        ("workspaceFolder", project.to_string_lossy()),
        ("workspaceFolderBasename", project.file_name().unwrap_or_default().to_string_lossy()),
        ("pathSeparator", MAIN_SEPARATOR_STR.into()),
        ("/", MAIN_SEPARATOR_STR.into()),
    ];
    let known = known.map(|(name, value)| (name, value.into_owned())).into_iter().chain(home);
    known.fold(variables.clone(), |all, (name, value)| all.with(name, value))
}

/// Stands for an entry that cannot be translated, which can still be disabled.
pub(super) fn stand_in(entry: &Value) -> McpServerConfig {
    let flags = json!({"disabled": entry["disabled"], "enabled": entry["enabled"]});
    translate(&flags).unwrap_or_default()
}

/// Translates one entry. Keys that mean nothing here are ignored.
pub(super) fn translate(entry: &Value) -> Result<McpServerConfig, McpError> {
    let entry = entry.as_object().ok_or_else(|| McpError::config("the entry is not an object"))?;
    let first = |keys: &[&str]| first_of(entry, keys);
    let mut own: Map<_, _> =
        SHARED_KEYS.iter().filter_map(|key| Some(((*key).into(), first(&[key])?))).collect();
    let mut set = |key: &str, value: Option<Value>| own.extend(value.map(|v| (key.into(), v)));

    let url = first(&["url", "serverUrl", "httpUrl"]);
    if url.is_some() {
        set("transport", transport(first(&["type", "transport"]))?);
        set("headers", first(&["headers"]).map(scalars_as_text));
        set("oauth", first(&["oauth", "auth"]).as_ref().and_then(Value::as_object).map(oauth));
    } else {
        set("args", first(&["args"]).map(scalars_as_text));
        set("env", first(&["env"]).map(scalars_as_text));
    }
    set("url", url);
    let disabled = first(&["disabled"]).is_some_and(|flag| as_text(flag) == "true");
    set("enabled", if disabled { Some(false.into()) } else { first(&["enabled"]) });

    let mut config: McpServerConfig =
        serde_json::from_value(own.into()).map_err(McpError::config)?;
    // Some clients take a whole command line. A path with spaces is not one.
    if let Some(line) = config.command.as_deref().filter(|_| config.args.is_empty())
        && line.split_once(' ').is_some_and(|(program, _)| !program.contains(['/', '\\', '$']))
    {
        let split = McpServerConfig::from_command_line("", line)?;
        (config.command, config.args) = (split.command, split.args);
    }
    Ok(config)
}

/// An entry as other clients read it: they want a `type`, and their own names for a client's id.
pub(super) fn write(server: &McpServerConfig, mut entry: Value) -> Value {
    let Some(fields) = entry.as_object_mut() else { return entry };
    fields.shift_remove("transport");
    fields.shift_insert(0, "type".into(), json!(server.listing().transport));
    if let Some(Value::Object(oauth)) = fields.get_mut("oauth") {
        for (own, theirs) in
            OAUTH_NAMES.iter().filter_map(|names| Some((names.first()?, names.get(1)?)))
        {
            let value = oauth.shift_remove(*own);
            oauth.extend(value.map(|value| ((*theirs).to_owned(), value)));
        }
    }
    entry
}

/// Adds the variables of the entry's `envFile` to an expanded config. Its own `env` wins.
pub(super) fn add_env_file(
    config: &mut McpServerConfig,
    file: &str,
    project: &Path,
) -> Result<(), McpError> {
    let text = super::file::read_text(&project.join(file))?;
    for pair in dotenvy::from_read_iter(text.trim_start_matches('\u{feff}').as_bytes()) {
        // The parser's own message would quote the line, with its secret.
        let malformed =
            |_| McpError::config(format_args!("{file} has a line that is not NAME=value"));
        let (name, value) = pair.map_err(malformed)?;
        config.env.entry(name).or_insert(value);
    }
    Ok(())
}

fn first_of(fields: &Map<String, Value>, keys: &[&str]) -> Option<Value> {
    keys.iter().find_map(|key| fields.get(*key).filter(|value| !value.is_null())).cloned()
}

fn transport(kind: Option<Value>) -> Result<Option<Value>, McpError> {
    let Some(kind) = kind.map(as_text) else { return Ok(None) };
    match kind.to_ascii_lowercase().as_str() {
        "sse" => Ok(Some("sse".into())),
        // Left to be found out: editors say `http` for a server that speaks only SSE, too.
        known if known.ends_with("http") || known == "remote" => Ok(None),
        _ => Err(McpError::config(format_args!("a `url` of type `{kind}` is not supported"))),
    }
}

fn oauth(fields: &Map<String, Value>) -> Value {
    let known =
        OAUTH_NAMES.iter().filter_map(|names| Some((*names.first()?, first_of(fields, names)?)));
    let split = |(name, value)| match (name, value) {
        ("scopes", Value::String(scopes)) => (name, scopes.split_whitespace().collect()),
        other => other,
    };
    known.map(split).collect()
}

/// People write `"PORT": 8080`, and `null` for a variable that is not to be set.
fn scalars_as_text(values: Value) -> Value {
    let text = |value| match value {
        Value::Number(_) | Value::Bool(_) => as_text(value).into(),
        other => other,
    };
    match values {
        Value::Array(items) => items.into_iter().map(text).collect(),
        Value::Object(fields) => {
            let given = fields.into_iter().filter(|(_, value)| !value.is_null());
            given.map(|(name, value)| (name, text(value))).collect()
        }
        other => other,
    }
}
