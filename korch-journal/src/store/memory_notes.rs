//! The notes of a store in memory.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::iter::successors;

use foldhash::HashMap;
use korch_core::{Error, async_trait};
use parking_lot::Mutex;

use super::index_key::{IndexKey, highest_in_all};
use super::note::{Note, NoteQuery, NoteStore, check_room};

#[derive(Debug, Default)]
pub(super) struct MemoryNotes(Mutex<Tables>);

#[derive(Debug, Default)]
struct Tables {
    /// Of deleted notes too.
    numbers: HashMap<String, i64>,
    notes: BTreeMap<i64, Note>,
    index: BTreeSet<(IndexKey, i64)>,
}

impl Tables {
    fn under(&self, key: IndexKey, before: i64) -> impl DoubleEndedIterator<Item = i64> {
        self.index.range((key, 0)..(key, before)).map(|(_, number)| *number)
    }
}

#[async_trait]
impl NoteStore for MemoryNotes {
    async fn add_note(&self, note: &Note) -> Result<(), Error> {
        let mut tables = self.0.lock();
        if tables.numbers.contains_key(&note.id) {
            return Ok(());
        }
        check_room(tables.under(note.notebook_key(), i64::MAX).count())?;
        let number = tables.numbers.len() as i64;
        tables.numbers.insert(note.id.clone(), number);
        tables.index.extend(note.keys().into_iter().map(|key| (key, number)));
        tables.notes.insert(number, note.clone());
        Ok(())
    }

    async fn list_notes(&self, query: &NoteQuery) -> Result<Vec<Note>, Error> {
        let keys = query.keys();
        let tables = self.0.lock();
        if keys.is_empty() {
            return Ok(tables.notes.values().rev().take(query.limit).cloned().collect());
        }
        let next = |before| {
            let Ok(found) = highest_in_all(&keys, before, |key, before| {
                Ok::<_, Infallible>(tables.under(*key, before).next_back())
            });
            found
        };
        let numbers = successors(next(i64::MAX), |number| next(*number)).take(query.limit);
        Ok(numbers.filter_map(|number| tables.notes.get(&number).cloned()).collect())
    }

    async fn delete_notes(&self, ids: &[String]) -> Result<usize, Error> {
        let mut tables = self.0.lock();
        let before = tables.notes.len();
        for id in ids {
            let Some(&number) = tables.numbers.get(id) else { continue };
            for key in tables.notes.remove(&number).iter().flat_map(Note::keys) {
                tables.index.remove(&(key, number));
            }
        }
        Ok(before - tables.notes.len())
    }
}
