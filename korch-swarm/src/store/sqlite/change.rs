//! What is written to the file.

use korch_core::ErrorCode;
use rusqlite::{Connection, OptionalExtension, params};
use serde::Serialize;

use super::claims::Claims;
use super::file::Fault;
use super::query::{Head, status_column};
use crate::Error;
use crate::journal::{Entry, Record};
use crate::store::{Durability, Refusal, RunSummary};

/// Records with their text, which is made before any lock is taken.
pub(super) struct Batch {
    records: Vec<Record>,
    json: Vec<String>,
}

fn encode(value: &impl Serialize) -> Result<String, Error> {
    serde_json::to_string(value).map_err(|why| Error::new(ErrorCode::StoreFailed, why))
}

impl Batch {
    pub fn new(records: Vec<Record>) -> Result<Self, Error> {
        Ok(Self { json: records.iter().map(encode).collect::<Result<_, _>>()?, records })
    }

    fn first(&self) -> Option<&Entry> {
        self.records.first().map(|record| &record.entry)
    }
}

/// One change to one run. A refusal comes before its first write, so changes can share a
/// transaction without savepoints.
pub(super) enum Change {
    Create { epoch: i64, batch: Batch },
    Claim { epoch: i64 },
    Append { epoch: i64, batch: Batch },
    Release { epoch: i64 },
    Signal(Batch),
    Delete,
}

impl Change {
    fn batch(&self) -> Option<&Batch> {
        match self {
            Self::Create { batch, .. } | Self::Append { batch, .. } | Self::Signal(batch) => {
                Some(batch)
            }
            _ => None,
        }
    }

    pub fn durability(&self) -> Durability {
        match self {
            Self::Delete => Durability::Disk,
            _ => self.batch().map_or(Durability::Process, |batch| Durability::of(&batch.records)),
        }
    }

    /// About how many bytes it adds to the log: its text, and the pages around that.
    pub fn weight(&self) -> usize {
        match self {
            Self::Delete => usize::MAX,
            _ => 6000 + self.batch().map_or(0, |batch| batch.json.iter().map(String::len).sum()),
        }
    }

    pub fn apply(&self, connection: &Connection, claims: &Claims, run: &str) -> Result<(), Fault> {
        let target = Target { connection, claims, run };
        match self {
            Self::Create { epoch, batch } => target.create(*epoch, batch),
            Self::Claim { epoch } => target.claim(*epoch),
            Self::Append { epoch, batch } => target.append(*epoch, batch),
            Self::Release { epoch } => target.execute(
                "UPDATE runs SET holder = NULL WHERE id = ? AND holder = ? AND epoch = ?",
                params![run, claims.holder, epoch],
            ),
            Self::Signal(batch) => target.signal(batch),
            Self::Delete => target.delete(),
        }
    }
}

struct Target<'a> {
    connection: &'a Connection,
    claims: &'a Claims,
    run: &'a str,
}

impl Target<'_> {
    fn execute(&self, sql: &str, values: impl rusqlite::Params) -> Result<(), Fault> {
        self.connection.prepare_cached(sql)?.execute(values)?;
        Ok(())
    }

    fn select<T: rusqlite::types::FromSql>(
        &self,
        sql: &str,
        values: impl rusqlite::Params,
    ) -> Result<Option<T>, Fault> {
        Ok(self.connection.prepare_cached(sql)?.query_row(values, |row| row.get(0)).optional()?)
    }

    fn refuse<T>(&self, refusal: Refusal<'_>) -> Result<T, Fault> {
        Err(refusal.of(self.run).into())
    }

    /// The run's row, if nobody holds it.
    fn free(&self) -> Result<Head, Fault> {
        let head = Head::of(self.connection, self.run)?;
        if self.claims.is_held(head.claim)? { self.refuse(Refusal::Busy) } else { Ok(head) }
    }

    fn create(&self, epoch: i64, batch: &Batch) -> Result<(), Fault> {
        if Head::find(self.connection, self.run)?.is_some() {
            return self.refuse(Refusal::Exists);
        }
        let follows = match batch.first() {
            Some(Entry::Created(origin)) => origin.after.as_deref(),
            _ => None,
        };
        follows.map(|earlier| Head::of(self.connection, earlier)).transpose()?;
        self.claims.announce(self.connection)?;
        let mut summary = RunSummary::new(self.run);
        batch.records.iter().for_each(|record| summary.apply(record));
        let (holder, status) = (self.claims.holder, status_column(summary.status));
        self.execute(
            "INSERT INTO runs VALUES (NULL, ?, ?, ?, ?, ?, ?)",
            params![self.run, status, follows, holder, epoch, encode(&summary)?],
        )?;
        let head =
            Head { number: self.connection.last_insert_rowid(), cancelled: false, claim: None };
        self.insert(&head, batch, summary.status.is_final())
    }

    fn claim(&self, epoch: i64) -> Result<(), Fault> {
        let head = self.free()?;
        self.claims.announce(self.connection)?;
        self.execute(
            "UPDATE runs SET holder = ?, epoch = ? WHERE number = ?",
            [self.claims.holder, epoch, head.number],
        )
    }

    fn append(&self, epoch: i64, batch: &Batch) -> Result<(), Fault> {
        let head = Head::of(self.connection, self.run)?;
        if head.claim != Some((self.claims.holder, epoch)) {
            self.refuse(Refusal::Busy)
        } else if head.cancelled {
            self.refuse(Refusal::Cancelled)
        } else {
            self.write(&head, batch)
        }
    }

    fn signal(&self, batch: &Batch) -> Result<(), Fault> {
        let head = Head::of(self.connection, self.run)?;
        if let Some(Entry::Decided { pause, .. }) = batch.first() {
            let sql = "SELECT decided FROM pauses WHERE run = ? AND id = ?";
            match self.select(sql, params![head.number, pause])? {
                None => return self.refuse(Refusal::NoSuchPause(pause)),
                Some(true) => return self.refuse(Refusal::AlreadyDecided(pause)),
                Some(false) => {}
            }
        }
        head.summary(self.connection)?.admit_signal()?;
        self.write(&head, batch)
    }

    fn write(&self, head: &Head, batch: &Batch) -> Result<(), Fault> {
        // The summary is left unread for an ordinary step.
        let matters = |record: &Record| {
            RunSummary::is_changed_by(record) || matches!(record.entry, Entry::Paused(_))
        };
        if !batch.records.iter().any(matters) {
            return self.insert(head, batch, false);
        }
        let before = head.summary(self.connection)?;
        let mut summary = before.clone();
        batch.records.iter().for_each(|record| summary.apply(record));
        if summary != before {
            self.execute(
                "UPDATE runs SET status = ?, summary = ? WHERE number = ?",
                params![status_column(summary.status), encode(&summary)?, head.number],
            )?;
        }
        let ended = summary.status.is_final();
        if ended != before.status.is_final() {
            self.execute("UPDATE pauses SET ended = ? WHERE run = ?", params![ended, head.number])?;
        }
        self.insert(head, batch, ended)
    }

    /// The key after the last that this statement finds among the run's.
    fn next_key(&self, sql: &str, head: &Head) -> Result<i64, Fault> {
        let keys = head.keys(0);
        Ok(self.select(sql, keys)?.map_or(keys[0], |last: i64| last.saturating_add(1)))
    }

    fn insert(&self, head: &Head, batch: &Batch, ended: bool) -> Result<(), Fault> {
        let last = "SELECT key FROM records WHERE key BETWEEN ? AND ? ORDER BY key DESC";
        let keys = self.next_key(last, head)?..=i64::MAX;
        let mut insert = self.connection.prepare_cached("INSERT INTO records VALUES (?, ?)")?;
        for ((record, json), key) in batch.records.iter().zip(&batch.json).zip(keys) {
            insert.execute(params![key, json])?;
            match &record.entry {
                Entry::Paused(pause) => self.execute(
                    "INSERT OR REPLACE INTO pauses (run, id, record, ended) VALUES (?, ?, ?, ?)",
                    params![head.number, pause.id, key, ended],
                )?,
                Entry::Decided { pause, .. } => {
                    let sql = "UPDATE pauses SET decided = 1 WHERE run = ? AND id = ?";
                    self.execute(sql, params![head.number, pause])?;
                    self.mark_signal(head, key)?;
                }
                Entry::Cancelled => self.mark_signal(head, key)?,
                _ => {}
            }
        }
        Ok(())
    }

    fn mark_signal(&self, head: &Head, record: i64) -> Result<(), Fault> {
        let last = "SELECT key FROM signals WHERE key BETWEEN ? AND ? ORDER BY key DESC";
        self.execute("INSERT INTO signals VALUES (?, ?)", [self.next_key(last, head)?, record])
    }

    fn delete(&self) -> Result<(), Fault> {
        let head = self.free()?;
        let sql = "SELECT id FROM runs WHERE follows = ? ORDER BY id";
        if let Some(follower) = self.select::<String>(sql, [self.run])? {
            return self.refuse(Refusal::FollowedBy(&follower));
        }
        self.execute("DELETE FROM records WHERE key BETWEEN ? AND ?", head.keys(0))?;
        self.execute("DELETE FROM signals WHERE key BETWEEN ? AND ?", head.keys(0))?;
        self.execute("DELETE FROM pauses WHERE run = ?", [head.number])?;
        self.execute("DELETE FROM runs WHERE number = ?", [head.number])
    }
}
