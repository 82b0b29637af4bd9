//! What agents remember.

use std::cell::Cell;

use korch_core::{Error, async_trait};
use korch_journal::store::{IndexKey, Note, NoteQuery, NoteStore, check_room, highest_in_all};
use rusqlite::Connection;

use crate::connection::Sql;
use crate::error::Result;
use crate::store::SqliteStore;

#[async_trait]
impl NoteStore for SqliteStore {
    // It needs no sync of its own: a later record's covers all of the log before it.
    async fn add_note(&self, note: &Note) -> Result<(), Error> {
        let note = note.clone();
        self.write_aside(move |connection| add(connection, &note)).await
    }

    async fn list_notes(&self, query: &NoteQuery) -> Result<Vec<Note>, Error> {
        let keys = query.keys();
        let limit = query.limit;
        self.query(move |connection, _| list(connection, &keys, limit)).await
    }

    async fn delete_notes(&self, ids: &[String]) -> Result<usize, Error> {
        let ids = ids.to_vec();
        // The work is begun again after a wait for a lock.
        let mut deleted = None;
        self.clean(move |space| {
            if deleted.is_none() {
                let count = Cell::new(0);
                space.write(|| delete(space.connection, &ids).map(|notes| count.set(notes)))?;
                deleted = Some(count.get());
            }
            space.erase().map(|()| deleted.unwrap_or_default())
        })
        .await
    }
}

fn number_of(connection: &Connection, id: &str) -> Result<Option<i64>> {
    connection.first("SELECT number FROM note WHERE id = ?", [id])
}

fn read(connection: &Connection, number: i64) -> Result<Option<Note>> {
    let sql = "SELECT json FROM note WHERE number = ? AND json IS NOT NULL";
    let json: Option<String> = connection.first(sql, [number])?;
    Ok(json.as_deref().map(serde_json::from_str).transpose()?)
}

fn add(connection: &Connection, note: &Note) -> Result<()> {
    if number_of(connection, &note.id)?.is_some() {
        return Ok(());
    }
    let sql = "SELECT count(*) FROM note_key WHERE key = ?";
    let notes: u32 = connection.first(sql, [note.notebook_key().0])?.unwrap_or_default();
    check_room(notes as usize)?;
    let sql = "INSERT INTO note (id, json) VALUES (?, ?)";
    connection.run(sql, (&note.id, serde_json::to_string(note)?))?;
    let number = connection.last_insert_rowid();
    for key in note.keys() {
        connection.run("INSERT INTO note_key VALUES (?, ?)", (key.0, number))?;
    }
    Ok(())
}

/// The highest number below `before` of a note that has these keys.
fn newest(connection: &Connection, keys: &[IndexKey], before: i64) -> Result<Option<i64>> {
    if keys.is_empty() {
        let sql = "SELECT number FROM note WHERE number < ? AND json IS NOT NULL
                   ORDER BY number DESC LIMIT 1";
        return connection.first(sql, [before]);
    }
    let sql = "SELECT note FROM note_key WHERE key = ? AND note < ? ORDER BY note DESC LIMIT 1";
    highest_in_all(keys, before, |key, before| connection.first(sql, (key.0, before)))
}

fn list(connection: &Connection, keys: &[IndexKey], limit: usize) -> Result<Vec<Note>> {
    let mut notes = Vec::new();
    let mut before = i64::MAX;
    while notes.len() < limit
        && let Some(number) = newest(connection, keys, before)?
    {
        notes.extend(read(connection, number)?);
        before = number;
    }
    Ok(notes)
}

fn delete(connection: &Connection, ids: &[String]) -> Result<usize> {
    let mut deleted = 0;
    for id in ids {
        let Some(number) = number_of(connection, id)? else { continue };
        let Some(note) = read(connection, number)? else { continue };
        for key in note.keys() {
            connection.run("DELETE FROM note_key WHERE key = ? AND note = ?", (key.0, number))?;
        }
        deleted += connection.run("UPDATE note SET json = NULL WHERE number = ?", [number])?;
    }
    Ok(deleted)
}
