//! The manual's YAML samples and links. Its Rust samples are doctests.

use std::fs;
use std::path::{Path, PathBuf};

use korch::file::SwarmFile;

fn pages() -> Vec<(PathBuf, String)> {
    let docs = fs::read_dir("docs").unwrap().map(|entry| entry.unwrap().path());
    let pages = docs
        .chain(["README.md".into(), "CONTRIBUTING.md".into(), "CHANGELOG.md".into()])
        .filter(|path| path.extension().is_some_and(|it| it == "md"));
    pages.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

#[test]
fn every_yaml_sample_is_a_swarm_file_or_part_of_one() {
    let mut checked = 0;
    for (page, text) in pages() {
        for sample in text.split("```yaml\n").skip(1).filter_map(|rest| rest.split("```").next()) {
            if sample.starts_with("cases:") {
                continue;
            }
            let file: SwarmFile =
                sample.parse().unwrap_or_else(|why| panic!("{}: {why}\n{sample}", page.display()));
            if !file.agents.is_empty() && file.model.is_some() {
                file.check().unwrap_or_else(|why| panic!("{}: {why}\n{sample}", page.display()));
            }
            checked += 1;
        }
    }
    assert!(checked >= 3);
}

#[test]
fn every_page_with_rust_is_a_doctest() {
    let sources =
        ["src/lib.rs", "src/manual.rs"].map(|source| fs::read_to_string(source).unwrap()).concat();
    for (page, _) in pages().iter().filter(|(_, text)| text.contains("```rust")) {
        assert!(
            sources.contains(page.file_name().unwrap().to_str().unwrap()),
            "add {} to src/manual.rs",
            page.display()
        );
    }
}

/// A doctest leaves out a `#[tokio::test]`, so it is the example that runs the tutorial's.
#[test]
fn the_tutorial_ends_as_its_example() {
    let tutorial = fs::read_to_string("docs/tutorial.md").unwrap();
    let example = fs::read_to_string("examples/chat.rs").unwrap();
    let items = example.split("\n\n").filter(|item| !item.starts_with("//!"));
    for item in items {
        assert!(tutorial.contains(item.trim()), "the tutorial lacks:\n{item}");
    }
}

#[test]
fn the_index_has_every_page() {
    let index = fs::read_to_string("docs/README.md").unwrap();
    for (page, _) in pages().iter().filter(|(page, _)| page.starts_with("docs")) {
        let name = page.file_name().unwrap().to_str().unwrap();
        assert!(name == "README.md" || index.contains(&format!("]({name})")), "{name}");
    }
}

#[test]
fn every_link_leads_somewhere() {
    for (page, text) in pages() {
        let links = text.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target =
                if file.is_empty() { page.clone() } else { page.parent().unwrap().join(file) };
            assert!(
                target.exists() && (heading.is_empty() || has_heading(&target, heading)),
                "{}: {link}",
                page.display()
            );
        }
    }
}

fn has_heading(page: &Path, anchor: &str) -> bool {
    let as_anchor = |title: &str| {
        title
            .trim()
            .to_lowercase()
            .replace(' ', "-")
            .replace(|c: char| !c.is_alphanumeric() && c != '-', "")
    };
    fs::read_to_string(page)
        .unwrap()
        .lines()
        .any(|line| line.starts_with('#') && as_anchor(line.trim_start_matches('#')) == anchor)
}
