//! The Markdown that the console draws.

use korch::visible;

use crate::markdown::markdown;
use crate::owned;

const ELEMENTS: &str = "a blockquote br code del div em h3 h4 h5 hr input li ol p pre small span \
    strong table tbody td th thead tr ul";
const ATTRIBUTES: &str = "aria-label checked class disabled href rel start tabindex target type";

pub fn texts() -> Vec<String> {
    owned(&[
        "# A *b* ~~c~~\n\n> 7. [x] [a ![b](//c)](https://d.example/\"e) <f@g.example>\n\n---",
        "| a | b |\n| :-: | --: |\n| `<c>` | [d](javascript:e) |\n\n<script>\n\u{202e}</script>",
        "```rust\nfn a() { \"é\\\"\t\" } /* b\n*/\n```\n~~~python\nf'{a}' # b\n~~~\n\n    c",
        "```html\n<a b=\"c\"><!-- d --></a>\n```\n```sh\necho \"$(a)\"\n```\n```diff\n+a\n```",
    ])
}

/// Text stays text: the page gets only known elements, properly nested, and no hidden character.
pub fn drawing(input: &[u8]) -> Option<()> {
    let html = markdown(str::from_utf8(input).ok()?).into_string();
    assert_eq!(visible(&html), html);
    let is_among = |known: &str, name: &str| known.split(' ').any(|it| it == name);
    let mut open = Vec::new();
    for tag in html.split('<').skip(1).map(|rest| rest.split_once('>').unwrap().0) {
        if let Some(name) = tag.strip_prefix('/') {
            assert_eq!(open.pop(), Some(name), "{html}");
            continue;
        }
        let (name, attributes) = tag.split_once(' ').unwrap_or((tag, ""));
        assert!(is_among(ELEMENTS, name), "{html}");
        for attribute in attributes.split('"').step_by(2).flat_map(str::split_whitespace) {
            assert!(is_among(ATTRIBUTES, attribute.trim_end_matches('=')), "{html}");
        }
        if let Some((_, target)) = attributes.split_once("href=\"") {
            assert!(is_among("http https mailto", target.split(':').next()?), "{html}");
        }
        open.extend((!is_among("br hr input", name)).then_some(name));
    }
    assert!(open.is_empty(), "{html}");
    Some(())
}
