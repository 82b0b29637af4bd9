//! Erasing what was deleted, and giving its room back. Both go in steps, each a transaction of its
//! own, so that other writers get their turn and a full disk needs only a little room.

use std::path::Path;

use rusqlite::Connection;

use crate::connection::Sql;
use crate::error::Result;
use crate::row::record_keys;
use crate::{record_files, reserve};

/// The rows or pages of one step, where there is room for that.
const MAX_STEP: u32 = 2048;

/// SQLite's number for `auto_vacuum = INCREMENTAL`.
const INCREMENTAL: u8 = 2;

/// The space of one store.
pub struct Space<'a> {
    pub connection: &'a Connection,
    pub store: &'a Path,
}

impl Space<'_> {
    /// Does one small transaction, with the reserve if the disk is full.
    pub fn write(&self, work: impl Fn() -> Result<()>) -> Result<()> {
        self.in_steps(|_| self.connection.write(&work).map(|()| true))
    }

    /// Overwrites the rows of deleted runs, and empties the log, which has copies of them.
    pub fn erase(&self) -> Result<()> {
        let erase = |rows| self.connection.write(|| self.erase_rows(rows));
        match self.in_steps(erase) {
            // There is no room to overwrite one large record. Its pages are cut off instead.
            Err(error) if error.is_disk_full() && self.can_shrink()? => {
                self.connection.pragma_update(None, "secure_delete", "FAST")?;
                let erased = self.in_steps(|rows| {
                    self.shrink()?;
                    erase(rows)
                });
                self.connection.pragma_update(None, "secure_delete", "ON")?;
                erased?;
            }
            erased => erased?,
        }
        self.in_steps(|_| self.connection.empty_log().map(|()| true))
    }

    /// Erases about so many rows of deleted runs. Returns true if no such run is left.
    fn erase_rows(&self, mut rows: u32) -> Result<bool> {
        while rows > 0 {
            let Some(run) = self.connection.first("SELECT number FROM deleted_run", [])? else {
                return Ok(true);
            };
            rows = rows.saturating_sub(self.erase_rows_of(run, rows)?.max(1));
        }
        Ok(false)
    }

    /// Erases up to so many rows of a deleted run in each table, and returns how many in all.
    fn erase_rows_of(&self, run: i64, rows: u32) -> Result<u32> {
        let connection = self.connection;
        // A file is large, so it is a step by itself.
        if record_files::remove_one(connection, run)? {
            return Ok(rows);
        }
        let [first, last] = record_keys(run, 0);
        // The `+` keeps SQLite from planning a statement again whenever its limit is bound.
        let pauses = "DELETE FROM pause WHERE raised IN
                      (SELECT raised FROM pause WHERE run = ? LIMIT +?)";
        let inbox = "DELETE FROM inbox WHERE sequence IN
                     (SELECT sequence FROM inbox WHERE run = ? LIMIT +?)";
        let records = "DELETE FROM record WHERE key IN
                       (SELECT key FROM record WHERE key BETWEEN ? AND ? LIMIT +?)";
        let erased = connection.run(pauses, (run, rows))?
            + connection.run(inbox, (run, rows))?
            + connection.run(records, (first, last, rows))?;
        if erased < rows as usize {
            connection.run("DELETE FROM deleted_run WHERE number = ?", [run])?;
        }
        Ok(erased as u32)
    }

    /// Makes the file as small as what it holds.
    pub fn reclaim(&self) -> Result<()> {
        // A process may have died between deleting a run and erasing it.
        self.erase()?;
        if self.can_shrink()? {
            self.shrink()?
        } else {
            self.rebuild()?
        }
        reserve::reset(self.store);
        Ok(())
    }

    fn can_shrink(&self) -> Result<bool> {
        Ok(self.connection.first("PRAGMA auto_vacuum", [])? == Some(INCREMENTAL))
    }

    fn shrink(&self) -> Result<()> {
        self.in_steps(|pages| {
            self.connection.write(|| {
                self.connection.pragma(None, "incremental_vacuum", pages, |_| Ok(()))?;
                Ok(self.connection.first("PRAGMA freelist_count", [])? == Some(0))
            })
        })?;
        self.connection.empty_log()
    }

    /// Copies the whole file into a form that can shrink in steps. It needs room for that copy.
    pub fn rebuild(&self) -> Result<()> {
        if !self.can_shrink()? {
            self.connection.execute_batch("PRAGMA auto_vacuum = INCREMENTAL; VACUUM")?;
        }
        self.connection.empty_log()
    }

    /// Takes steps until one returns true. Each is given its size, which follows the room there is.
    fn in_steps(&self, mut step: impl FnMut(u32) -> Result<bool>) -> Result<()> {
        let mut size = MAX_STEP;
        let mut has_made_room = false;
        loop {
            match step(size) {
                Ok(true) => return Ok(()),
                Ok(false) => {
                    size = MAX_STEP.min(size * 2);
                    has_made_room = false;
                }
                Err(error) if error.is_disk_full() && (size > 1 || !has_made_room) => {
                    self.make_room()?;
                    size = size.div_ceil(4);
                    has_made_room = true;
                }
                Err(error) => return Err(error),
            }
        }
    }

    fn make_room(&self) -> Result<()> {
        reserve::release(self.store);
        match self.connection.empty_log() {
            // The log may still have room to grow.
            Err(error) if error.is_disk_full() => Ok(()),
            emptied => emptied,
        }
    }
}
