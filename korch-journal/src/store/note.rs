//! What agents remember from run to run, as a store sees it.

use std::collections::BTreeMap;

use korch_core::{Error, ErrorCode, RunId, async_trait};
use serde::{Deserialize, Serialize};

use super::index_key::IndexKey;
use crate::digest::Digest;
use crate::time::now;

/// How many notes one notebook holds.
pub const MAX_NOTES: usize = 1000;

/// Something that an agent has remembered.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Note {
    /// Its name in the whole store.
    pub id: String,
    /// The labels that pick its notebook.
    pub labels: BTreeMap<String, String>,
    /// What it says.
    pub text: String,
    /// When it was written, in milliseconds since 1970.
    pub created_at: u64,
    /// The run that wrote it, which may be gone.
    pub run_id: Option<RunId>,
    /// The source of the outside text that its writer had read, if any.
    pub untrusted: Option<String>,
}

impl Note {
    /// A note of this moment with a new id, for the notebook of these labels.
    pub fn new(labels: BTreeMap<String, String>, text: impl Into<String>) -> Self {
        let id = Digest::random().to_string();
        Self { id, labels, text: text.into(), created_at: now(), run_id: None, untrusted: None }
    }

    /// The key that it shares with the notes of its notebook, and with no others.
    pub fn notebook_key(&self) -> IndexKey {
        notebook_key(&self.labels)
    }

    /// The keys under which it is found.
    pub fn keys(&self) -> Vec<IndexKey> {
        self.labels.iter().map(IndexKey::label).chain([self.notebook_key()]).collect()
    }
}

fn notebook_key(labels: &BTreeMap<String, String>) -> IndexKey {
    // An odd number of texts, so that it is never the key of a label.
    let texts = labels.iter().flat_map(|(name, value)| [name.as_str(), value]);
    IndexKey::digest(&Vec::from_iter(texts.chain(["notebook"])))
}

/// Which notes are meant. The default is all of every notebook.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[must_use]
pub struct NoteQuery {
    /// Only notebooks that have each of these labels.
    pub labels: BTreeMap<String, String>,
    /// Only the notebook that has no other label.
    pub is_exact: bool,
    /// At most so many.
    pub limit: usize,
}

impl Default for NoteQuery {
    fn default() -> Self {
        Self::labelled(BTreeMap::new())
    }
}

impl NoteQuery {
    /// The notes of every notebook that has these labels, and maybe more.
    pub fn labelled(labels: BTreeMap<String, String>) -> Self {
        Self { labels, is_exact: false, limit: usize::MAX }
    }

    /// The notes of the one notebook that has just these labels.
    pub fn notebook(labels: BTreeMap<String, String>) -> Self {
        Self { is_exact: true, ..Self::labelled(labels) }
    }

    /// Takes only notebooks with this label, and with any that were named before.
    pub fn label(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.labels.insert(name.into(), value.into());
        self
    }

    /// Takes at most so many notes.
    pub fn limit(self, limit: usize) -> Self {
        Self { limit, ..self }
    }

    /// A note matches if it has each of these among its [keys](Note::keys).
    pub fn keys(&self) -> Vec<IndexKey> {
        match self.is_exact {
            true => vec![notebook_key(&self.labels)],
            false => self.labels.iter().map(IndexKey::label).collect(),
        }
    }
}

/// The part of a store that keeps notes. They outlive the runs that wrote them.
///
/// Each write is atomic, and no less safe than any record that is written after it.
#[async_trait]
pub trait NoteStore: Send + Sync {
    /// Adds a note. It does nothing if the id has ever been added, even if that note is deleted.
    ///
    /// # Errors
    /// That of [`check_room`], which is asked in the same transaction and only for a new id.
    async fn add_note(&self, note: &Note) -> Result<(), Error>;

    /// The notes that match, the last added first. With labels, the cost must not grow with the
    /// notes of other notebooks.
    async fn list_notes(&self, query: &NoteQuery) -> Result<Vec<Note>, Error>;

    /// Removes all of these notes but their ids, and returns how many of them there were.
    async fn delete_notes(&self, ids: &[String]) -> Result<usize, Error>;
}

/// Refuses one more note for a notebook that has so many.
///
/// # Errors
/// `LIMIT_REACHED` from [`MAX_NOTES`] on.
pub fn check_room(notes: usize) -> Result<(), Error> {
    if notes >= MAX_NOTES {
        let why =
            format!("the notebook has {MAX_NOTES} notes, which is the limit: forget one first");
        return Err(Error::new(ErrorCode::LimitReached, why));
    }
    Ok(())
}
