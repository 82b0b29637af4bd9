//! A server's tools and results in korch's terms. One odd field never costs the rest.

use korch_core::{Content, File, Schema, ToolOutput, ToolSpec, check_depth};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use crate::{McpError, McpErrorKind, meta};

/// Takes a field out of what may or may not be an object.
pub(super) fn take(value: &mut Value, key: &str) -> Value {
    value.get_mut(key).map(Value::take).unwrap_or_default()
}

/// The items of a list; a lone value counts as a list of one.
pub(super) fn items(list: Value) -> Vec<Value> {
    match list {
        Value::Array(items) => items,
        Value::Null => Vec::new(),
        lone => vec![lone],
    }
}

/// Roughly how many bytes of JSON a value takes.
pub(super) fn weight(value: &Value) -> usize {
    4 + match value {
        Value::Array(items) => items.iter().map(weight).sum(),
        Value::Object(fields) => fields.iter().map(|(key, field)| key.len() + weight(field)).sum(),
        Value::String(text) => text.len(),
        _ => 0,
    }
}

pub(super) fn tool_spec(server: &str, mut tool: Value) -> Option<ToolSpec> {
    let mut schema = take(&mut tool, "inputSchema");
    let Some(name) = tool["name"].as_str().filter(|name| !name.is_empty()) else {
        tracing::warn!("MCP server {server:?}: a tool without a name is left out");
        return None;
    };
    if !is_for_models(&tool) {
        tracing::debug!("MCP server {server:?}: {name:?} is for an app, and is left out");
        return None;
    }
    if let Err(why) = check_depth(&schema) {
        tracing::warn!("MCP server {server:?}: {name:?} is left out for its schema: {why}");
        return None;
    }
    if !schema.is_object() {
        schema = json!({"type": "object"});
    }
    let description = tool["description"].as_str().or(tool["title"].as_str());
    let mut spec = ToolSpec::new(name, description.unwrap_or_default(), schema);
    let hint = |key| tool["annotations"][key].as_bool();
    spec.hints.read_only = hint("readOnlyHint");
    spec.hints.destructive = hint("destructiveHint");
    spec.hints.idempotent = hint("idempotentHint");
    spec.hints.open_world = hint("openWorldHint");
    Some(spec)
}

/// Whether the tool is not kept for a page of the server's own.
fn is_for_models(tool: &Value) -> bool {
    let audience = tool["_meta"]["ui"]["visibility"].as_array();
    audience.is_none_or(|audience| audience.iter().any(|one| one == "model"))
}

/// Takes the schema of a tool's structured results, with the tool's name.
pub(super) fn output_schema(tool: &mut Value) -> Option<(String, Schema)> {
    let schema = take(tool, "outputSchema");
    let is_usable = schema.is_object() && check_depth(&schema).is_ok();
    Some((tool["name"].as_str().filter(|_| is_usable)?.to_owned(), schema.into()))
}

pub(super) fn tool_output(
    mut result: Value,
    schema: Option<&Schema>,
) -> Result<ToolOutput, McpError> {
    if !result.is_object() {
        return Err(McpError::new(McpErrorKind::Protocol, "its result is not a JSON object"));
    }
    let mut output = ToolOutput::from(content(take(&mut result, "content")));
    // Revision 2024-10-07 called it `toolResult`, and some servers still do.
    let data = ["structuredContent", "toolResult"].map(|key| take(&mut result, key));
    output.structured = data.into_iter().find(|data| !data.is_null());
    if result["isError"] == true {
        let is_in_doubt = result["_meta"][meta::IN_DOUBT] == true;
        let kind = if is_in_doubt { McpErrorKind::InDoubt } else { McpErrorKind::Failed };
        return Err(McpError::new(kind, output.into_content().text));
    }
    let Some(why) = schema.and_then(|schema| misfit(schema, output.structured.as_ref())) else {
        return Ok(output);
    };
    // No error, since the tool did its work; and no data, since a program would rely on its shape.
    let mut content = output.into_content();
    content.text = format!(
        "(the tool ran, but its result does not fit its outputSchema: {why})\n{}",
        content.text
    );
    Ok(content.into())
}

fn misfit(schema: &Schema, data: Option<&Value>) -> Option<String> {
    match data {
        Some(data) => schema.validate(data).err(),
        None => Some("it has no structured content".into()),
    }
}

/// Content blocks, or the contents of a resource.
pub(super) fn content(blocks: Value) -> Content {
    let mut content = Content::default();
    for mut block in items(blocks) {
        if block["type"] == "resource" {
            let for_people = block["annotations"]["audience"] == json!(["user"]);
            block = take(&mut block, "resource");
            // Such as an MCP-UI page: a model would pay for markup that was never meant for it.
            if for_people {
                block = json!({"type": "resource_link", "uri": block["uri"]});
            }
        }
        if let Some(file) = file(&block) {
            content.push_file(file);
            continue;
        }
        let text = match (take(&mut block, "text"), block) {
            (Value::String(text), _) | (_, Value::String(text)) => text,
            (Value::Null, block) => note(&block),
            (other, _) => other.to_string(),
        };
        if content.text.is_empty() {
            content.text = text;
        } else {
            content.text.extend(["\n", &text]);
        }
    }
    content
}

fn file(block: &Value) -> Option<File> {
    let data = block["data"].as_str().or(block["blob"].as_str())?;
    // Some servers send a data URL, or Base64 in lines.
    let data = data.rsplit_once(',').map_or(data, |(_, data)| data);
    let file = File::from_base64(&data.split_ascii_whitespace().collect::<String>())?;
    if file.text().is_some() && !block["blob"].is_string() {
        return None;
    }
    // The query may hold a token.
    let path = block["uri"].as_str().and_then(|uri| uri.split(['?', '#']).next());
    let name = path.and_then(|path| path.rsplit('/').next()).unwrap_or_default();
    Some(file.named(percent_decode_str(name).decode_utf8_lossy()))
}

fn note(block: &Value) -> String {
    let facts = ["name", "uri", "mimeType", "description"].iter();
    let facts = facts.filter_map(|key| block[key].as_str()).collect::<Vec<_>>().join(", ");
    let facts = if facts.is_empty() { facts } else { format!(": {facts}") };
    match block["type"].as_str() {
        Some("resource_link") => format!("(a link to a resource{facts})"),
        kind => format!("({} content that cannot be shown{facts})", kind.unwrap_or("binary")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_blob_becomes_a_named_file_or_else_a_note() {
        let blob = |uri, blob| json!({"type": "resource", "resource": {"uri": uri, "blob": blob}});
        let read = content(json!([
            blob("https://example.com/a/May%20bill.pdf?token=t", "JVBERi0x"),
            blob("file:///rates.csv", "YSxi"),
            blob("file:///a.zip", "UEsDBAAA"),
        ]));
        let pdf = File::from_bytes(b"%PDF-1").unwrap().named("May bill.pdf");
        assert_eq!(read.files, [pdf, File::from_text("a,b").named("rates.csv")]);
        assert_eq!(read.text, "(binary content that cannot be shown: file:///a.zip)");
    }

    #[test]
    fn a_resource_for_people_alone_becomes_a_note() {
        let read = |audience: Value| {
            let (page, to) =
                (json!({"uri": "ui://a", "text": "<p>"}), json!({"audience": audience}));
            content(json!([{"type": "resource", "resource": page, "annotations": to}])).text
        };
        assert_eq!(read(json!(["user"])), "(a link to a resource: ui://a)");
        assert_eq!(read(json!(["user", "assistant"])), "<p>");
    }
}
