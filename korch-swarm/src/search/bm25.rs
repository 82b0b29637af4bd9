//! An inverted index, scored by BM25.

use std::collections::BTreeMap;
use std::ops::Bound;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::document::Document;
use super::words::{for_each_word, is_stop_word, stem};

const K1: f32 = 1.2;
const B: f32 = 0.75;
/// What a word in a document's text counts for. One in its details counts for 1.
const TEXT_WEIGHT: u32 = 2;
/// Not 0, since such a word may mean something in another language.
const STOP_WORD_WEIGHT: f32 = 0.1;
const PREFIX_WEIGHT: f32 = 0.5;
const MIN_PREFIX_CHARS: usize = 4;
const MAX_COMPLETIONS: usize = 16;
const MAX_QUERY_TERMS: usize = 1024;

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Posting {
    position: u32,
    weight: u32,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Bm25 {
    terms: BTreeMap<String, Vec<Posting>>,
    /// The weight of all the words of each document.
    lengths: Vec<u32>,
}

impl Bm25 {
    pub fn add(&mut self, documents: &[Document]) {
        // Gathered by word first, so that each distinct word is stemmed once.
        let mut words = HashMap::<String, Vec<Posting>>::default();
        for Document { title, text, details } in documents {
            let (position, mut length) = (self.lengths.len() as u32, 0_u32);
            for (field, weight) in [(title, 2 * TEXT_WEIGHT), (text, TEXT_WEIGHT), (details, 1)] {
                let posting = Posting { position, weight };
                for_each_word(field, |word| {
                    length = length.saturating_add(weight);
                    match words.get_mut(word) {
                        Some(postings) => append(postings, posting),
                        None => _ = words.insert(word.into(), vec![posting]),
                    }
                });
            }
            self.lengths.push(length);
        }
        let mut terms = HashMap::<String, Vec<Posting>>::default();
        for (word, postings) in words {
            terms.entry(stem(&word).into()).or_default().extend(postings);
        }
        for (term, mut postings) in terms {
            postings.sort_by_key(|posting| posting.position);
            let known = self.terms.entry(term).or_default();
            known.reserve(postings.len());
            postings.into_iter().for_each(|posting| append(known, posting));
        }
    }

    pub fn retain(&mut self, is_kept: &[bool]) {
        let mut positions = 0_u32..;
        let moved: Vec<_> =
            is_kept.iter().map(|is_kept| if *is_kept { positions.next() } else { None }).collect();
        self.terms.retain(|_, postings| {
            postings.retain_mut(|posting| {
                let to = moved.get(posting.position as usize).copied().flatten();
                to.map(|to| posting.position = to).is_some()
            });
            !postings.is_empty()
        });
        retain_by(&mut self.lengths, is_kept);
    }

    /// Each document's score, which is 0 if it shares no word with the query.
    pub fn scores(&self, query: &str) -> Vec<f32> {
        let count = self.lengths.len() as f32;
        let average = self.lengths.iter().map(|it| u64::from(*it)).sum::<u64>() as f32 / count;
        let mut scores = vec![0.0; self.lengths.len()];
        for (term, weight) in self.query_terms(query) {
            let postings = self.terms.get(term).map_or(&[][..], Vec::as_slice);
            let holders = postings.len() as f32;
            let rarity = ((count - holders + 0.5) / (holders + 0.5)).ln_1p();
            for posting in postings {
                let at = posting.position as usize;
                let Some((score, length)) = scores.get_mut(at).zip(self.lengths.get(at)) else {
                    continue;
                };
                let frequency = posting.weight as f32 / TEXT_WEIGHT as f32;
                let saturation = K1 * (1.0 - B + B * *length as f32 / average);
                *score += weight * rarity * frequency / (frequency + saturation);
            }
        }
        scores
    }

    /// The known terms that a query stands for, each with its weight.
    fn query_terms(&self, query: &str) -> BTreeMap<&str, f32> {
        let mut terms = BTreeMap::<&str, f32>::new();
        for_each_word(query, |word| {
            if terms.len() >= MAX_QUERY_TERMS {
                return;
            }
            let stem = stem(word);
            let weight = if is_stop_word(word) { STOP_WORD_WEIGHT } else { 1.0 };
            let (found, weight) = match self.known(&stem) {
                Some(term) => (vec![term], weight),
                None => (self.sharing_a_prefix(&stem), weight * PREFIX_WEIGHT),
            };
            for term in found {
                let most = terms.entry(term).or_default();
                *most = most.max(weight);
            }
        });
        terms
    }

    fn known(&self, term: &str) -> Option<&str> {
        self.terms.get_key_value(term).map(|(term, _)| term.as_str())
    }

    /// The terms that begin with this one, and the longest that it begins with. They stand in for
    /// the stemmers of other languages, and catch abbreviations and compounds.
    fn sharing_a_prefix(&self, term: &str) -> Vec<&str> {
        if term.chars().count() < MIN_PREFIX_CHARS || term.contains(char::is_numeric) {
            return Vec::new();
        }
        let after = self.terms.range::<str, _>((Bound::Excluded(term), Bound::Unbounded));
        let longer = after.map(|(it, _)| it.as_str()).take_while(|it| it.starts_with(term));
        let prefixes = term.char_indices().skip(MIN_PREFIX_CHARS).map(|(end, _)| &term[..end]);
        let shorter = prefixes.filter_map(|prefix| self.known(prefix)).last();
        longer.take(MAX_COMPLETIONS).chain(shorter).collect()
    }
}

fn append(postings: &mut Vec<Posting>, posting: Posting) {
    match postings.last_mut().filter(|last| last.position == posting.position) {
        Some(last) => last.weight = last.weight.saturating_add(posting.weight),
        None => postings.push(posting),
    }
}

pub(super) fn retain_by<T>(items: &mut Vec<T>, is_kept: &[bool]) {
    let mut is_kept = is_kept.iter();
    items.retain(|_| is_kept.next() == Some(&true));
}
