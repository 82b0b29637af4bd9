//! The tool that finds an agent's other tools, so that a request need not carry them all.

use std::collections::BTreeSet;
use std::sync::Arc;

use korch_core::ToolSpec;

const MAX_FOUND: usize = 5;

/// How much more a word counts in a tool's name than in its description.
const NAME_WEIGHT: f64 = 3.0;

/// The best matches for a query, best first. A word counts for more the fewer tools have it.
pub(super) fn find<'a>(tools: &'a [Arc<ToolSpec>], query: &str) -> Vec<&'a ToolSpec> {
    let texts: Vec<_> = tools
        .iter()
        .map(|tool| (tool.name.to_lowercase(), tool.description.to_lowercase()))
        .collect();
    let query = query.to_lowercase();
    let mut scores: Vec<f64> = texts
        .iter()
        .map(
            |(name, _)| {
                if query.split([' ', ',']).any(|word| word == name) { f64::INFINITY } else { 0.0 }
            },
        )
        .collect();
    for word in words(&query) {
        let weigh = |(name, description): &(String, String)| {
            NAME_WEIGHT * f64::from(name.contains(word)) + f64::from(description.contains(word))
        };
        let weights: Vec<f64> = texts.iter().map(weigh).collect();
        let holders = weights.iter().filter(|weight| **weight > 0.0).count().max(1);
        let rarity = (tools.len() as f64 / holders as f64).ln_1p();
        scores.iter_mut().zip(weights).for_each(|(score, weight)| *score += rarity * weight);
    }
    let mut found: Vec<_> = tools.iter().zip(scores).filter(|(_, score)| *score > 0.0).collect();
    found.sort_by(|(_, a), (_, b)| b.total_cmp(a));
    found.into_iter().take(MAX_FOUND).map(|(tool, _)| &**tool).collect()
}

/// The first words of a query, each without a plural's `s`, so that it matches either form.
fn words(query: &str) -> BTreeSet<&str> {
    let words = query.split(|c: char| !c.is_alphanumeric()).filter(|word| word.len() > 1).take(32);
    words.map(|word| word.strip_suffix('s').filter(|stem| stem.len() > 2).unwrap_or(word)).collect()
}

/// What the model reads about the tools that were found.
pub(super) fn describe(found: &[&ToolSpec]) -> String {
    if found.is_empty() {
        return "No tool matches. Try other words.".into();
    }
    let line = |tool: &&ToolSpec| {
        format!("\n- {}: {:.200}", tool.name, tool.description.lines().next().unwrap_or_default())
    };
    std::iter::once("You can now call:".to_owned()).chain(found.iter().map(line)).collect()
}
