//! Colours for a block of code, as classes.

use std::collections::HashMap;
use std::sync::LazyLock;

use maud::{Markup, html};
use parking_lot::Mutex;
use synoptic::TokOpt;

/// How much of one text's code is coloured, and how long a line of that may be.
const MAX_BYTES: usize = 32 << 10;
const MAX_LINE_BYTES: usize = 500;
const MAX_KEPT_BLOCKS: usize = 256;

/// A page is drawn again at each delta, with all its blocks (the benchmark `console`).
static COLOURED: LazyLock<Mutex<HashMap<(String, String), Markup>>> = LazyLock::new(Mutex::default);

/// Colours the blocks of one text.
#[derive(Default)]
pub struct Colourist {
    bytes: usize,
}

impl Colourist {
    pub fn colour(&mut self, language: &str, code: &str) -> Markup {
        let is_too_much = self.bytes + code.len() > MAX_BYTES
            || code.lines().any(|line| line.len() > MAX_LINE_BYTES);
        if language.is_empty() || is_too_much {
            return html! { (code) };
        }
        self.bytes += code.len();
        let block = (language.to_ascii_lowercase(), code.to_owned());
        if let Some(known) = COLOURED.lock().get(&block) {
            return known.clone();
        }
        let markup = coloured(extension(&block.0), code).unwrap_or_else(|| html! { (code) });
        let mut kept = COLOURED.lock();
        if kept.len() >= MAX_KEPT_BLOCKS {
            kept.clear();
        }
        kept.insert(block, markup.clone());
        markup
    }
}

/// The highlighter knows a language by its files' extension.
fn extension(language: &str) -> &str {
    match language {
        "rust" => "rs",
        "python" => "py",
        "javascript" | "jsx" | "mjs" => "js",
        "typescript" => "ts",
        "shell" | "zsh" | "console" => "sh",
        "golang" => "go",
        "csharp" | "c#" => "cs",
        "kotlin" => "kt",
        "haskell" => "hs",
        "jsonc" | "jsonl" => "json",
        "patch" => "diff",
        other => other,
    }
}

fn coloured(extension: &str, code: &str) -> Option<Markup> {
    // It turns a tab into so many spaces. With one, its tokens count off the line's own characters.
    let mut highlighter = synoptic::from_extension(extension, 1)?;
    let lines = Vec::from_iter(code.split('\n').map(String::from));
    highlighter.run(&lines);
    let mut parts = Vec::new();
    for (number, line) in lines.iter().enumerate() {
        parts.extend((number > 0).then_some((None, "\n")));
        let mut rest = line.as_str();
        for token in highlighter.line(number, line) {
            let end = rest.char_indices().nth(token.text().chars().count());
            let (text, later) = rest.split_at(end.map_or(rest.len(), |(end, _)| end));
            rest = later;
            parts.push((if let TokOpt::Some(_, kind) = &token { class(kind) } else { None }, text));
        }
        parts.push((None, rest));
    }
    Some(html! {
        @for (class, text) in parts {
            @if let Some(class) = class { span class=(class) { (text) } } @else { (text) }
        }
    })
}

fn class(kind: &str) -> Option<&'static str> {
    Some(match kind {
        "keyword" | "tag" | "heading" => "keyword",
        "string" | "character" | "insertion" => "string",
        "comment" => "comment",
        "digit" | "boolean" => "literal",
        "function" | "macro" | "struct" | "type" | "key" | "attribute" | "table" => "name",
        "deletion" => "removed",
        _ => return None,
    })
}
