//! One change to YAML text, which leaves every other byte as it is. The caller checks the result.

use std::ops::Range;

use serde_json::{Value, json};
use serde_saphyr::granit_parser::{Event, Parser, StructureStyle};

use super::edit::Change;

/// Where a value stands. An empty one has an empty span.
#[derive(Default)]
struct Node {
    span: Range<usize>,
    text: String,
    is_flow: bool,
    /// For a map its keys and values in turn.
    children: Vec<Node>,
}

impl Node {
    fn entries(&self) -> &[[Self; 2]] {
        self.children.as_chunks().0
    }
}

fn outline(text: &str) -> Option<Node> {
    let mut open = vec![Node::default()];
    for parsed in Parser::new_from_str(text) {
        let (event, span) = parsed.ok()?;
        let mut node = Node { span: span.byte_range()?, ..Node::default() };
        match event {
            Event::MappingStart { style, .. } | Event::SequenceStart { style, .. } => {
                open.push(Node { is_flow: style == StructureStyle::Flow, ..node });
                continue;
            }
            Event::MappingEnd { .. } | Event::SequenceEnd { .. } => {
                let (bracket, whole) = (node.span.start + 1, open.pop()?);
                let written = whole.children.iter().filter(|child| !child.span.is_empty());
                let last = written.map(|child| child.span.end).max();
                node = Node {
                    span: whole.span.start..if whole.is_flow { bracket } else { last? },
                    ..whole
                };
            }
            Event::Scalar { value, .. } => {
                node.span.end = node.span.start + text.get(node.span.clone())?.trim_end().len();
                node.text = value.into_owned();
            }
            Event::Alias { .. } => {}
            _ => continue,
        }
        open.last_mut()?.children.push(node);
    }
    Some(open.pop()?.children.pop().unwrap_or_default())
}

pub(super) fn edit(text: &str, change: &Change) -> Option<String> {
    let (root, newline) = (outline(text)?, if text.contains("\r\n") { "\r\n" } else { "\n" });
    let editor = Editor { text, newline };
    let (mut parent_key, mut map, mut keys) = (None, &root, change.keys.as_slice());
    let mut in_flow = false;
    while let [key, rest @ ..] = keys {
        let Some(at) = map.entries().iter().position(|[name, _]| name.text == *key) else { break };
        let [name, value] = map.entries().get(at)?;
        match (rest, &change.value) {
            ([], None) => return editor.remove(parent_key, map, at),
            // A list in a block may stand at its key's column, where one in brackets may not.
            ([], Some(new)) if !value.is_flow && !value.children.is_empty() => {
                return editor
                    .splice(editor.after_colon(name)?..value.span.end, &format!(" {new}"));
            }
            ([], Some(new)) => return editor.splice(value.span.clone(), &new.to_string()),
            _ => (in_flow, parent_key, map, keys) = (map.is_flow, Some(name), value, rest),
        }
    }
    let entry = keys.iter().rev().fold(change.value.clone()?, |inner, key| json!({key: inner}));
    match (map.entries(), parent_key) {
        ([.., [key, last]], _) if map.is_flow => {
            let entry = entry.to_string();
            let inside = entry.strip_prefix('{')?.strip_suffix('}')?;
            let end = last.span.end;
            let rest = text.get(end..editor.next_line(end))?;
            if !rest.trim_start_matches([' ', '\t', ',']).starts_with('#') {
                return editor.splice(end..end, &format!(", {inside}"));
            }
            // The comment stays with the entry that it is about.
            let comma = if rest.trim_start().starts_with(',') { "" } else { "," };
            let indent = " ".repeat(editor.column(key));
            editor.splice(end..end + rest.len(), &format!("{comma}{rest}{indent}{inside}{newline}"))
        }
        ([[first, _], ..], _) => editor.insert_block(map.span.end, editor.column(first), &entry),
        ([], _) if in_flow => editor.splice(map.span.clone(), &entry.to_string()),
        ([], Some(key)) => {
            // The `{}` or `null` gives way to a block below the key.
            let end = if map.span.is_empty() { editor.after_colon(key)? } else { map.span.end };
            let bare = editor.splice(editor.after_colon(key)?..end, "")?;
            Editor { text: &bare, newline }.insert_block(
                key.span.end,
                editor.column(key) + 2,
                &entry,
            )
        }
        ([], None) => editor.insert_block(text.trim_end().len(), 0, &entry),
    }
}

struct Editor<'a> {
    text: &'a str,
    newline: &'a str,
}

impl Editor<'_> {
    fn splice(&self, span: Range<usize>, new: &str) -> Option<String> {
        Some([self.text.get(..span.start)?, new, self.text.get(span.end..)?].concat())
    }

    fn line_start(&self, at: usize) -> usize {
        self.text.get(..at).and_then(|before| before.rfind('\n')).map_or(0, |end| end + 1)
    }

    fn next_line(&self, at: usize) -> usize {
        let end = self.text.get(at..).and_then(|after| after.find('\n'));
        end.map_or(self.text.len(), |end| at + end + 1)
    }

    fn column(&self, node: &Node) -> usize {
        node.span.start - self.line_start(node.span.start)
    }

    fn after_colon(&self, key: &Node) -> Option<usize> {
        Some(key.span.end + self.text.get(key.span.end..)?.find(':')? + 1)
    }

    /// Puts an entry on the lines below the one that holds `after`, and below the comments that
    /// trail that line. One at the margin is about what follows.
    fn insert_block(&self, after: usize, indent: usize, entry: &Value) -> Option<String> {
        let options =
            serde_saphyr::ser_options! { prefer_block_scalars: false, compact_list_indent: false };
        let block = serde_saphyr::to_string_with_options(entry, options).ok()?;
        let mut at = self.next_line(after);
        while self.text.get(at..).is_some_and(|below| {
            let comment = below.trim_start_matches(' ');
            comment.starts_with('#') && below.len() - comment.len() >= indent.max(1)
        }) {
            at = self.next_line(at);
        }
        let is_open =
            self.text.get(..at).is_some_and(|above| !above.is_empty() && !above.ends_with('\n'));
        let mut new = String::from(if is_open { self.newline } else { "" });
        new.extend(block.lines().map(|line| format!("{:indent$}{line}{}", "", self.newline)));
        self.splice(at..at, &new)
    }

    fn remove(&self, parent_key: Option<&Node>, map: &Node, at: usize) -> Option<String> {
        let entries = map.entries();
        let [key, value] = entries.get(at)?;
        let end = if value.span.is_empty() { key.span.end } else { value.span.end };
        if map.is_flow {
            let before = entries.get(..at)?.last().map(|[_, value]| value.span.end..end);
            let after = entries.get(at + 1).map(|[next, _]| key.span.start..next.span.start);
            return self
                .splice(after.or(before).unwrap_or(map.span.start + 1..map.span.end - 1), "");
        }
        let without = self.splice(self.line_start(key.span.start)..self.next_line(end), "")?;
        if entries.len() > 1 {
            return Some(without);
        }
        let colon = self.after_colon(parent_key?)?;
        Editor { text: &without, ..*self }.splice(colon..colon, " {}")
    }
}
