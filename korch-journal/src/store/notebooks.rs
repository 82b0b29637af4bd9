//! Adding, listing and deleting notes.

use korch_core::{Error, ErrorCode, mask_credentials};

use super::note::{MAX_NOTES, Note, NoteQuery, NoteStore};
use super::runs::Runs;

const MAX_NOTE_BYTES: usize = 2 << 10;

impl Runs {
    fn note_store(&self) -> Result<&dyn NoteStore, Error> {
        let why = "this store keeps no notes: to have memory, it has to implement `Store::notes`";
        self.store().notes().ok_or_else(|| Error::new(ErrorCode::StoreFailed, why))
    }

    /// The notes that match, newest first.
    pub async fn notes(&self, query: &NoteQuery) -> Result<Vec<Note>, Error> {
        let mut notes = self.note_store()?.list_notes(query).await?;
        for note in &mut notes {
            self.secrets().mask_string(&mut note.text);
        }
        Ok(notes)
    }

    /// Adds a note with its secrets masked, and returns its id. If its notebook has the same note
    /// already, the id is that one's. An id that has been added before adds nothing.
    ///
    /// # Errors
    /// `INVALID` if its text is blank or over 2 KiB; `LIMIT_REACHED` if its notebook is full.
    pub async fn add_note(&self, mut note: Note) -> Result<String, Error> {
        let text = note.text.trim();
        Error::check_size("the note", text.len(), MAX_NOTE_BYTES)?;
        if text.is_empty() {
            return Err(Error::invalid("the note is empty"));
        }
        // Known secrets first, so that none is left in part.
        note.text = mask_credentials(&self.secrets().mask(text)).into_owned();
        let notebook = self.notes(&NoteQuery::notebook(note.labels.clone())).await?;
        // One that is untrusted does not stand in for one that is trusted.
        let is_same = |old: &Note| {
            old.text == note.text && (old.untrusted.is_none() || note.untrusted.is_some())
        };
        if let Some(old) = notebook.into_iter().find(is_same) {
            return Ok(old.id);
        }
        self.note_store()?.add_note(&note).await?;
        Ok(note.id)
    }

    /// Removes a note, and says whether it was there. Runs that have read it still hold its text.
    pub async fn delete_note(&self, id: &str) -> Result<bool, Error> {
        Ok(self.note_store()?.delete_notes(&[id.into()]).await? > 0)
    }

    /// Removes every note that matches, whatever the query's limit, and returns their ids.
    pub async fn delete_notes(&self, query: &NoteQuery) -> Result<Vec<String>, Error> {
        let store = self.note_store()?;
        let query = query.clone().limit(MAX_NOTES);
        let mut deleted = Vec::new();
        loop {
            let page = store.list_notes(&query).await?;
            if page.is_empty() {
                return Ok(deleted);
            }
            let ids: Vec<_> = page.into_iter().map(|note| note.id).collect();
            store.delete_notes(&ids).await?;
            deleted.extend(ids);
        }
    }
}
