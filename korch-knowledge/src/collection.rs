//! The indexed passages, and the files that they came from.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::time::{Duration, Instant};

use korch_core::{CallContext, Error, Progress};
use korch_journal::Digest;
use korch_swarm::search::{Document, Index, SearchContext};
use serde::{Deserialize, Serialize};

use crate::listing::{Listing, Stamp};
use crate::outline::{Section, passages};
use crate::retriever::Passage;
use crate::{html, markdown};

const MAX_TEXT_BYTES: usize = 256 << 20;
const MAX_PASSAGES: usize = 1_000_000;
const PROGRESS_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Collection {
    files: BTreeMap<String, File>,
    /// The file and the heading of each of the index's documents.
    origins: Vec<(String, String)>,
    pub index: Index,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct File {
    /// `None` if it has to be read again to tell whether it has changed.
    stamp: Option<Stamp>,
    /// The digest and the size of its text, or why it is skipped.
    text: Result<(Digest, usize), String>,
}

#[derive(Default)]
pub(crate) struct Update {
    /// How many files were indexed.
    pub indexed: usize,
    pub has_changes: bool,
}

impl Collection {
    pub fn is_current(&self, listing: &Listing) -> bool {
        let known = self.files.iter().map(|(name, file)| (name, file.stamp));
        known.eq(listing.files.iter().map(|(name, file)| (name, Some(file.stamp))))
    }

    /// Indexes the files that are new or changed, and drops those that are gone. If it fails,
    /// nothing has changed.
    pub fn update(&mut self, listing: &Listing, call: &CallContext) -> Result<Update, Error> {
        let context = SearchContext::of(call);
        let (mut files, mut fresh) = (BTreeMap::new(), Vec::new());
        let (mut unchanged, mut bytes) = (HashSet::new(), 0);
        for (name, listed) in &listing.files {
            let known = self.files.get(name);
            let (file, text) = match known.filter(|it| it.stamp == Some(listed.stamp)) {
                Some(known) => (known.clone(), None),
                None => {
                    let stamp = Some(listed.stamp).filter(Stamp::is_settled);
                    match listed.read() {
                        Ok(Ok(text)) => {
                            let content = (Digest::of_bytes(text.as_bytes()), text.len());
                            (File { stamp, text: Ok(content) }, Some(text))
                        }
                        Ok(Err(why)) => (File { stamp, text: Err(why.into()) }, None),
                        Err(error) => (File { stamp: None, text: Err(error.to_string()) }, None),
                    }
                }
            };
            bytes += file.text.as_ref().map_or(0, |(_, bytes)| *bytes);
            if bytes > MAX_TEXT_BYTES {
                return Err(too_much("256 MiB of text"));
            }
            if known.is_some_and(|known| known.text == file.text) {
                unchanged.insert(name.as_str());
            } else {
                fresh.extend(text.map(|text| (name, text)));
            }
            files.insert(name.clone(), file);
        }

        let is_kept: Vec<_> =
            self.origins.iter().map(|(file, _)| unchanged.contains(file.as_str())).collect();
        let room = MAX_PASSAGES.saturating_sub(is_kept.iter().filter(|it| **it).count());
        let update = Update { indexed: fresh.len(), has_changes: files != self.files };
        let mut new = Vec::new();
        for (name, text) in fresh {
            // Before the parser, which may take marks out of a secret, and after it, which may decode one.
            for Section { heading, text } in sections(name, context.mask(&text).into_owned()) {
                let heading = context.mask(&heading).into_owned();
                let passage = |text| Passage::new(name, text).heading(&heading);
                new.extend(passages(&context.mask(&text)).into_iter().map(passage));
                if new.len() > room {
                    return Err(too_much("1,000,000 passages"));
                }
            }
        }
        self.index.retain(|position| is_kept.get(position) == Some(&true));
        self.origins.retain(|(file, _)| unchanged.contains(file.as_str()));
        self.add(new, call);
        self.files = files;
        Ok(update)
    }

    fn add(&mut self, passages: Vec<Passage>, call: &CallContext) {
        const BATCH: usize = 4096;
        let (total, mut passages) = (passages.len(), passages.into_iter());
        let mut told: Option<Instant> = None;
        while passages.len() > 0 {
            if told.is_none_or(|told| told.elapsed() > PROGRESS_INTERVAL) {
                let done = total - passages.len();
                let message = Some(format!("indexed {done} of {total} passages"));
                call.progress(Progress { done: done as f64, total: Some(total as f64), message });
                told = Some(Instant::now());
            }
            let document = |Passage { source, heading, text }| {
                let document = Document::new(text).title(format!("{source} {heading}"));
                self.origins.push((source, heading));
                document
            };
            self.index.extend(passages.by_ref().take(BATCH).map(document));
        }
    }

    pub fn passage(&self, position: usize) -> Option<Passage> {
        let (file, heading) = self.origins.get(position)?;
        Some(Passage::new(file, self.index.documents().get(position)?.text()).heading(heading))
    }

    /// The files that are not indexed, each with the reason.
    pub fn skipped(&self) -> impl Iterator<Item = String> {
        let why = |(name, file): (&String, &File)| {
            file.text.as_ref().err().map(|why| format!("{name} ({why})"))
        };
        self.files.iter().filter_map(why)
    }
}

fn too_much(limit: &str) -> Error {
    Error::invalid(format!("the knowledge has over {limit}: name smaller folders"))
}

pub(crate) fn sections(name: &str, text: String) -> Vec<Section> {
    let extension = Path::new(name).extension().unwrap_or_default().to_ascii_lowercase();
    match extension.to_str().unwrap_or_default() {
        "md" | "markdown" | "mdx" => markdown::sections(&text),
        "html" | "htm" | "xhtml" => html::sections(&text),
        _ if text.trim().is_empty() => Vec::new(),
        _ => vec![Section { heading: String::new(), text }],
    }
}
