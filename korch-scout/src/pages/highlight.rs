//! Colours for comments, strings, numbers, keywords and the keys of config files, in one pass.
//! A grammar for each language would be megabytes, for a page that is only glanced at.

use maud::{Markup, PreEscaped, Render, html};

const KEYWORDS: &str = "and as async await break case catch class const continue def default do done \
    elif else enum esac except export extends false False fi finally fn for from func function if impl \
    import in interface let loop match mod mut new nil None not null or package private pub public \
    raise return self static struct switch then this throw trait true True try type use var void while \
    with yield";

struct Syntax {
    line_comment: &'static str,
    /// Opening and closing marks, with the class of what lies between; these may span lines.
    spans: &'static [(&'static str, &'static str, &'static str)],
    quotes: &'static str,
    is_config: bool,
}

fn syntax(language: &str) -> Option<Syntax> {
    const BLOCK: (&str, &str, &str) = ("/*", "*/", "comment");
    let (line_comment, spans, quotes, is_config): (_, &[_], _, _) = match language {
        "rs" | "rust" => ("//", &[BLOCK], "\"", false),
        "c" | "h" | "cc" | "cpp" | "hpp" | "cs" | "go" | "java" | "kt" | "swift" | "php" | "js"
        | "mjs" | "cjs" | "jsx" | "ts" | "tsx" | "javascript" | "typescript" | "golang" | "c++"
        | "csharp" | "kotlin" => ("//", &[BLOCK, ("`", "`", "string")], "\"'", false),
        "py" | "python" => {
            ("#", &[("\"\"\"", "\"\"\"", "string"), ("'''", "'''", "string")], "\"'", false)
        }
        "sh" | "bash" | "zsh" | "bashrc" | "zshrc" | "profile" | "rb" | "pl" | "dockerfile"
        | "makefile" | "shell" | "console" | "ruby" | "perl" => ("#", &[], "\"'", false),
        "yaml" | "yml" | "toml" | "ini" | "conf" | "cfg" | "env" | "service" | "properties"
        | "tf" | "hcl" | "nginx" => ("#", &[], "\"'", true),
        "json" | "jsonc" | "css" => ("//", &[BLOCK], "\"", true),
        "sql" | "lua" => ("--", &[BLOCK], "\"'", false),
        "html" | "xml" | "svg" => ("<!DOCTYPE", &[("<!--", "-->", "comment")], "\"", true),
        _ => return None,
    };
    Some(Syntax { line_comment, spans, quotes, is_config })
}

/// The markup of each line.
pub(super) fn lines(text: &str, language: &str) -> Vec<Markup> {
    let Some(syntax) = syntax(language) else {
        return text.lines().map(|line| html! { (line) }).collect();
    };
    let (mut lines, mut line) = (Vec::new(), String::new());
    let (mut rest, mut after_space) = (text, true);
    while !rest.is_empty() {
        let (length, class) = syntax.token(rest, after_space);
        let (token, after) = rest.split_at(length);
        for (position, piece) in token.split('\n').enumerate() {
            if position > 0 {
                lines.push(PreEscaped(std::mem::take(&mut line)));
            }
            match class {
                Some(class) => html! { span class=(class) { (piece) } }.render_to(&mut line),
                None => piece.render_to(&mut line),
            }
        }
        (rest, after_space) = (after, token.ends_with(char::is_whitespace));
    }
    lines.extend((!line.is_empty()).then_some(PreEscaped(line)));
    lines
}

impl Syntax {
    /// The length, above 0, and the class of the token at the start of some text.
    fn token(&self, text: &str, after_space: bool) -> (usize, Option<&'static str>) {
        for (open, close, class) in self.spans {
            if let Some(inside) = text.strip_prefix(open) {
                let end = inside.find(close).map_or(text.len(), |at| open.len() + at + close.len());
                return (end, Some(class));
            }
        }
        if after_space && text.starts_with(self.line_comment) {
            return (text.find('\n').unwrap_or(text.len()), Some("comment"));
        }
        let in_word =
            |c: char| c.is_alphanumeric() || c == '_' || self.is_config && "-.'".contains(c);
        let first = text.chars().next().unwrap_or(' ');
        let (length, class) = if self.quotes.contains(first) {
            (string_length(text, first), Some("string"))
        } else if in_word(first) {
            let word = text.split(|c| !in_word(c)).next().unwrap_or(text);
            (word.len(), self.class_of(word))
        } else {
            return (first.len_utf8(), None);
        };
        let next = text[length..].trim_start_matches(' ');
        let is_key = self.is_config && next.starts_with([':', '=']) && !next.starts_with("://");
        (length, if is_key && class != Some("number") { Some("key") } else { class })
    }

    fn class_of(&self, word: &str) -> Option<&'static str> {
        let keywords = if self.is_config { "true false null" } else { KEYWORDS };
        if word.starts_with(|c: char| c.is_ascii_digit()) {
            Some("number")
        } else {
            keywords.split(' ').any(|keyword| keyword == word).then_some("keyword")
        }
    }
}

/// Up to the closing quote, or else the end of the line.
fn string_length(text: &str, quote: char) -> usize {
    let mut chars = text.char_indices().skip(1);
    while let Some((at, c)) = chars.next() {
        match c {
            '\\' => drop(chars.next()),
            '\n' => return at,
            c if c == quote => return at + 1,
            _ => {}
        }
    }
    text.len()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(8), failure_persistence: None, ..ProptestConfig::default()
        })]

        #[test]
        fn colouring_keeps_the_text(
            text in "([a1 é\n\\\\/*#:<'\"`]|if){0,30}x",
            language in "rs|js|py|yaml|html|txt",
        ) {
            let untagged = |line: Markup| {
                let pieces = line.0.split('<').map(|piece| piece.rsplit('>').next().unwrap());
                pieces.collect::<String>().replace("&lt;", "<").replace("&quot;", "\"")
            };
            let shown = Vec::from_iter(lines(&text, &language).into_iter().map(untagged));
            prop_assert_eq!(shown.join("\n"), text);
        }
    }
}
