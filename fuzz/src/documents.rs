//! Skills, and the documents that agents search.

use korch::knowledge::fuzzing::sections;
use korch::search::Index;
use korch_skills::fuzzing::manifest;
use serde_json::json;

use crate::owned;

pub fn skills() -> Vec<String> {
    owned(&[
        "---\nname: pay\ndescription: Use when paying.\n---\nRound up.\n",
        "\r\n---\r\nname: 'pay'\r\ndescription: >\r\n  a\r\n  b\r\nmetadata: {a: [1]}\r\n--- \r\n",
    ])
}

/// A skill has its folder's name and one line of description, and reads back when it is written out.
pub fn skill(input: &[u8]) -> Option<()> {
    let read = manifest(str::from_utf8(input).ok()?, "pay")?;
    let [name, description, instructions] = &read;
    assert!(name == "pay" && !description.is_empty() && !description.contains(['\n', '\r']));
    let again = format!("---\nname: pay\ndescription: {}\n---\n{instructions}", json!(description));
    assert_eq!(manifest(&again, "pay")?, read);
    Some(())
}

pub fn documents() -> Vec<String> {
    let mut documents = owned(&[
        "---\na: 1\n---\n# One {#a}\ngetUserId 東京 ёлки İß\n\nTwo <b>`x`</b>\n---\n```\n# no\n```",
        "<title>A</title><h1>B<sup>2</sup></h1><svg/><script>x</script><pre> a\n</pre><img alt=c>",
    ]);
    documents.push(format!("| a | é |\n| - | - |\n{}", "| one two | 三。 |\n".repeat(60)));
    documents.push(format!("<table><tr><th>a{}</table>", "<tr><td>some. words<td>b".repeat(70)));
    documents
}

/// A passage has its limit, and a section's passages lose none of its text.
pub fn split(input: &[u8]) -> Option<()> {
    let document = str::from_utf8(input).ok()?;
    for name in ["a.md", "a.html", "a.txt"] {
        for (heading, text, passages) in sections(name, document) {
            assert!(!heading.contains('\n') && passages.iter().all(|it| it.len() <= 1000));
            let mut kept = passages.iter().flat_map(|passage| passage.chars());
            let mut written = text.chars().filter(|c| !c.is_whitespace());
            assert!(written.all(|c| kept.any(|it| it == c)));
        }
    }
    Some(())
}

/// A line that finds any line finds itself, and hits come best first.
pub fn search(input: &[u8]) -> Option<()> {
    let lines = Vec::from_iter(str::from_utf8(input).ok()?.lines().take(8));
    let hits = Index::new(lines.iter().copied()).search_words(lines.first()?, lines.len());
    assert!(hits.is_empty() || hits.iter().any(|hit| hit.position == 0));
    assert!(hits.iter().all(|hit| hit.score.is_finite()));
    assert!(hits.is_sorted_by(|better, worse| better.score >= worse.score));
    Some(())
}
