//! One entry of another client's file, in korch's terms and back.

use serde_json::{Map, Value, json};

use super::{Client, strings};
use crate::McpError;
use crate::config::{McpServerConfig, Setting, as_text};

/// korch's own keys that such a file may carry as they are.
const SHARED_KEYS: [&str; 9] = [
    "cwd",
    "protocol",
    "hints",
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

/// Gemini CLI prefers `httpUrl` to `url`.
const URL_KEYS: [&str; 3] = ["httpUrl", "url", "serverUrl"];
const INCLUDE_KEYS: [&str; 4] = ["tools", "includeTools", "enabledTools", "enabled_tools"];
const EXCLUDE_KEYS: [&str; 4] =
    ["exclude_tools", "excludeTools", "disabledTools", "disabled_tools"];
/// Most clients count `timeout` in milliseconds. Those that count seconds allow an hour at most.
const LONGEST_TIMEOUT_IN_SECONDS: f64 = 3600.0;

type Fields = Map<String, Value>;

pub(super) fn has_target(entry: &Value) -> bool {
    URL_KEYS.iter().chain(&["command"]).any(|key| !entry[key].is_null())
}

/// Reads an entry, and ignores the keys that mean nothing here. One that cannot be used says why,
/// and keeps what can be read of it, for its listing and its secrets.
pub(super) fn read(client: Client, entry: &Value) -> McpServerConfig {
    let Some(fields) = entry.as_object() else {
        let problem = Some("the entry is not an object".into());
        return McpServerConfig { problem, ..McpServerConfig::default() };
    };
    let (mut own, mut problem) = (Fields::new(), obstacle(client, entry));
    for (key, value) in translate(client, fields) {
        match serde_json::from_value::<McpServerConfig>(json!({key: value})) {
            Ok(_) => _ = own.insert(key.into(), value),
            // serde's own message would quote the value, which may be a secret.
            Err(_) => _ = problem.get_or_insert_with(|| misfit(key)),
        }
    }
    let mut config: McpServerConfig = serde_json::from_value(own.into()).unwrap_or_default();
    let refined = select_tools(&mut config, fields).and_then(|()| split_command(&mut config));
    config.problem = problem.or(refined.err().map(|error| error.message));
    if first_of(fields, &["disabled"]).is_some_and(|flag| as_text(flag) == "true") {
        config.enabled = Some(Setting::Value(false));
    }
    config
}

fn misfit(key: &str) -> String {
    let wanted = match key {
        "args" => "a list of strings",
        "env" | "headers" => "a map of names to strings",
        "enabled" | "required" | "resources" => "true or false",
        "startup_timeout" | "call_timeout" => "a duration",
        "rate_limit" => "a whole number above 0",
        "hints" => "a map of tools to `read_only`, `destructive`, `idempotent` and `open_world`",
        "oauth" => "OAuth settings that korch can read",
        _ => "a string",
    };
    format!("its `{key}` is not {wanted}")
}

/// What the entry asks for that korch cannot do.
fn obstacle(client: Client, entry: &Value) -> Option<String> {
    let is_on = |flag: &Value| !flag.is_null() && as_text(flag.clone()) != "false";
    let has_url = URL_KEYS.iter().any(|key| !entry[key].is_null());
    let helper =
        ["headersHelper", "http_headers_helper"].into_iter().find(|key| is_on(&entry[key]));
    let differs = |key: &str, usual: &str| entry[key].as_str().filter(|value| *value != usual);
    if let Some(place) = differs("environment_id", "local") {
        Some(format!("it is to run in the environment `{place}`, and korch would start it here"))
    } else if let Some(key) = helper {
        Some(format!("korch does not run its `{key}`; give the `headers` themselves"))
    } else if let Some(kind) = differs("authProviderType", "dynamic_discovery") {
        Some(format!("korch cannot log in by `{kind}`; give a token in its `headers`"))
    } else if client == Client::Zed && !has_target(entry) {
        Some("a Zed extension starts it; give it a `command` or a `url`".into())
    } else {
        let kind = transport_name(entry.as_object()?)?;
        let is_known = if has_url {
            kind.ends_with("http") || kind == "sse" || kind == "remote"
        } else {
            kind == "stdio" || kind == "local"
        };
        let target = if has_url { "url" } else { "command" };
        (!is_known && (has_url || !entry["command"].is_null()))
            .then(|| format!("a `{target}` of type `{kind}` is not supported"))
    }
}

fn transport_name(fields: &Fields) -> Option<String> {
    Some(first_of(fields, &["type", "transport"])?.as_str()?.to_ascii_lowercase())
}

/// The entry's settings under korch's keys. Of two with one key, the later wins.
fn translate(client: Client, fields: &Fields) -> Vec<(&'static str, Value)> {
    let first = |keys: &[&str]| first_of(fields, keys);
    // Zed once kept the program, its arguments and its variables in one object.
    let nested = fields.get("command").and_then(Value::as_object);
    let command = nested.map_or_else(|| first(&["command"]), |it| first_of(it, &["path"]));
    let url = first(&URL_KEYS);
    let of_transport = if url.is_some() {
        // Anything else is left to be found out: editors say `http` for a server of SSE, too.
        let is_sse = transport_name(fields).is_some_and(|kind| kind == "sse");
        vec![
            ("transport", is_sse.then(|| "sse".into())),
            ("headers", first(&["headers", "http_headers"]).map(scalars_as_text)),
            ("oauth", oauth(fields)),
        ]
    } else {
        let process = |key| first_of(nested.unwrap_or(fields), &[key]).map(scalars_as_text);
        vec![("args", process("args")), ("env", process("env"))]
    };
    let milliseconds = |key| Some(json!(first(&[key])?.as_f64().filter(|ms| *ms > 0.0)? / 1000.0));
    let timeout = first(&["timeout"]).and_then(|limit| match limit.as_f64()? {
        ms if client == Client::Gemini || ms > LONGEST_TIMEOUT_IN_SECONDS => {
            milliseconds("timeout")
        }
        seconds => (seconds > 0.0).then_some(limit),
    });
    let common = [
        ("command", command),
        ("url", url),
        ("enabled", first(&["enabled"])),
        ("startup_timeout", first(&["startup_timeout_sec"]).or(milliseconds("startup_timeout_ms"))),
        ("call_timeout", first(&["tool_timeout_sec"]).or(timeout)),
    ];
    let shared = SHARED_KEYS.map(|key| (key, first(&[key])));
    let all = common.into_iter().chain(of_transport).chain(shared);
    all.filter_map(|(key, value)| Some((key, value?))).collect()
}

/// A tool is taken only if every list allows it.
fn select_tools(config: &mut McpServerConfig, fields: &Fields) -> Result<(), McpError> {
    for key in INCLUDE_KEYS.into_iter().chain(EXCLUDE_KEYS) {
        let list = fields.get(key).unwrap_or(&Value::Null);
        let names = match list {
            Value::Null => continue,
            // Settings for each tool, as in Codex.
            Value::Object(tools) if key == "tools" => {
                let off = tools.iter().filter(|(_, it)| **it == false || it["enabled"] == false);
                config.exclude_tools.extend(off.map(|(name, _)| name.clone()));
                continue;
            }
            Value::Array(names) if names.iter().all(Value::is_string) => strings(list),
            Value::String(_) => strings(list),
            _ => return Err(McpError::config(format_args!("its `{key}` is not a list of names"))),
        };
        // Gemini CLI lets arguments follow a name, and ignores them.
        let names = names.map(|name| name.split('(').next().unwrap_or(name).to_owned());
        if EXCLUDE_KEYS.contains(&key) {
            config.exclude_tools.extend(names);
        } else if config.tools.as_ref().is_none_or(|earlier| earlier == &["*"]) {
            config.tools = Some(names.collect());
        } else {
            let names: Vec<_> = names.collect();
            if names != ["*"] {
                config.tools = Some(names.into_iter().filter(|name| config.takes(name)).collect());
            }
        }
    }
    Ok(())
}

/// Some clients take a whole command line. A path with spaces is not one.
fn split_command(config: &mut McpServerConfig) -> Result<(), McpError> {
    if let Some(line) = config.command.as_deref().filter(|_| config.args.is_empty())
        && line.split_once(' ').is_some_and(|(program, _)| !program.contains(['/', '\\', '$']))
    {
        let split = McpServerConfig::from_command_line("", line)?;
        (config.command, config.args) = (split.command, split.args);
    }
    Ok(())
}

/// An entry as other clients read it: they want a `type`, and their own names for a client's id.
pub(in crate::config) fn write(server: &McpServerConfig, mut entry: Value) -> Value {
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

fn first_of(fields: &Fields, keys: &[&str]) -> Option<Value> {
    keys.iter().find_map(|key| fields.get(*key).filter(|value| !value.is_null())).cloned()
}

fn oauth(entry: &Fields) -> Option<Value> {
    let settings = first_of(entry, &["oauth", "auth"]);
    let mut fields = settings.as_ref().and_then(Value::as_object).cloned().unwrap_or_default();
    // Codex keeps them beside the rest.
    fields.extend(first_of(entry, &["scopes"]).map(|scopes| ("scopes".into(), scopes)));
    let known =
        OAUTH_NAMES.iter().filter_map(|names| Some((*names.first()?, first_of(&fields, names)?)));
    let split = |(name, value)| match (name, value) {
        ("scopes", Value::String(scopes)) => (name, scopes.split_whitespace().collect()),
        other => other,
    };
    (!fields.is_empty()).then(|| known.map(split).collect())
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
