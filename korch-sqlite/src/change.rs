//! What is written to the tables.

use std::collections::BTreeSet;

use foldhash::HashSet;
use korch_core::{Error, ErrorCode, RunId};
use korch_journal::Record;
use korch_journal::store::{
    Appended, Durability, IndexChange, IndexKey, PackedFiles, Refusal, RunSummary, pack,
};
use rusqlite::Connection;

use crate::claims::{Claim, Claims};
use crate::connection::Sql;
use crate::error::Result;
use crate::index::{self, RunsWith};
use crate::record_files;
use crate::row::{RunRow, integer, position, record_keys, status_column};

/// Records with their text, which is made before any lock is taken.
pub struct Batch {
    records: Vec<Record>,
    json: Vec<String>,
    files: PackedFiles,
}

impl Batch {
    pub fn new(records: Vec<Record>) -> Result<Self, Error> {
        let mut files = PackedFiles::new();
        let json = records.iter().map(|record| pack(record, &mut files)).collect::<Result<_, _>>();
        let json = json.map_err(|why| {
            Error::new(ErrorCode::StoreFailed, format!("a record cannot be stored: {why}"))
                .with_source(why)
        })?;
        Ok(Self { records, json, files })
    }

    fn applied_to(&self, mut summary: RunSummary) -> RunSummary {
        for record in &self.records {
            summary.apply(record);
        }
        summary
    }
}

/// One change to one run. A refusal comes before its first write, so changes can share a
/// transaction without savepoints.
pub enum Change {
    Create(Claim, Batch),
    Claim(Claim),
    Append(Claim, Batch),
    /// An append and a release.
    AppendLast(Claim, Batch),
    Release(Claim),
    /// A batch of one record.
    Deliver(Batch),
}

impl Change {
    fn batch(&self) -> Option<&Batch> {
        match self {
            Self::Create(_, batch)
            | Self::Append(_, batch)
            | Self::AppendLast(_, batch)
            | Self::Deliver(batch) => Some(batch),
            Self::Claim(_) | Self::Release(_) => None,
        }
    }

    pub fn durability(&self) -> Durability {
        self.batch().map_or(Durability::Process, |batch| Durability::of(&batch.records))
    }

    /// The length of its records' text and files.
    pub fn bytes(&self) -> u64 {
        let texts = self.batch().into_iter().flat_map(|it| it.json.iter().chain(it.files.values()));
        texts.map(|text| text.len() as u64).sum()
    }

    /// Makes the change. If it is an append, it returns where that left the run.
    pub fn apply(&self, run: &RunTables<'_>, claims: &Claims) -> Result<Option<Appended>> {
        match self {
            Self::Append(claim, batch) => return run.append(*claim, batch).map(Some),
            Self::AppendLast(claim, batch) => {
                let appended = run.append(*claim, batch)?;
                return run.release(*claim).map(|()| Some(appended));
            }
            Self::Create(claim, batch) => {
                run.create(batch, Some(*claim))?;
                claims.announce(run.connection)?;
            }
            Self::Claim(claim) => run.hold(&run.unheld(claims)?, claims, *claim)?,
            Self::Release(claim) => run.release(*claim)?,
            Self::Deliver(batch) => run.deliver(batch)?,
        }
        Ok(None)
    }
}

/// The rows of one run, inside a transaction that writes.
pub struct RunTables<'a> {
    pub connection: &'a Connection,
    pub id: &'a str,
}

impl RunTables<'_> {
    fn refuse<T>(&self, refusal: Refusal<'_>) -> Result<T> {
        Err(refusal.of(self.id).into())
    }

    /// The run's row, if nobody holds it.
    fn unheld(&self, claims: &Claims) -> Result<RunRow> {
        let row = RunRow::get(self.connection, self.id)?;
        if claims.is_held(row.claim)? { self.refuse(Refusal::Busy) } else { Ok(row) }
    }

    pub fn create(&self, batch: &Batch, claim: Option<Claim>) -> Result<RunRow> {
        if RunRow::find(self.connection, self.id)?.is_some() {
            return self.refuse(Refusal::Exists);
        }
        let summary = batch.applied_to(RunSummary::new(self.id));
        let thread = summary.thread.as_deref().map(IndexKey::thread);
        // A turn's place in its thread says which run it follows.
        let follows = match (thread, summary.after.as_deref()) {
            (Some(thread), after) if self.latest_of(thread)?.as_deref() != after => {
                return self.refuse(Refusal::Overtaken);
            }
            (None, Some(earlier)) => {
                RunRow::get(self.connection, earlier).map(|_| Some(earlier))?
            }
            _ => None,
        };
        let status = status_column(summary.status);
        let due_at = summary.due_at.map(integer);
        let (holder, epoch) = claim.map(|it| (it.holder, it.epoch)).unzip();
        let (keys, json) = (IndexKey::of_run(&summary), serde_json::to_string(&summary)?);
        let thread = thread.map(|key| key.0);
        self.connection.run(
            "INSERT INTO run (number, id, status, due_at, follows, thread, holder, epoch, keys, summary)
             VALUES (1 + max(ifnull((SELECT max(number) FROM run), 0),
                             ifnull((SELECT max(number) FROM deleted_run), 0)),
                     ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (self.id, status, due_at, follows, thread, holder, epoch, IndexKey::pack(&keys), json),
        )?;
        let row = RunRow { number: self.connection.last_insert_rowid(), claim, inbox_len: 0 };
        index::add_keys(self.connection, row.number, &keys)?;
        self.insert(&row, batch, summary.status.is_final())?;
        Ok(row)
    }

    /// The id of a thread's latest run.
    fn latest_of(&self, thread: IndexKey) -> Result<Option<String>> {
        let number = index::newest(self.connection, &[RunsWith::Key(thread)], i64::MAX)?;
        self.connection.first("SELECT id FROM run WHERE number = ?", [number])
    }

    fn hold(&self, row: &RunRow, claims: &Claims, claim: Claim) -> Result<()> {
        claims.announce(self.connection)?;
        let sql = "UPDATE run SET holder = ?, epoch = ? WHERE number = ?";
        self.connection.run(sql, (claim.holder, claim.epoch, row.number)).map(drop)
    }

    fn release(&self, claim: Claim) -> Result<()> {
        let sql = "UPDATE run SET holder = NULL WHERE id = ? AND holder = ? AND epoch = ?";
        self.connection.run(sql, (self.id, claim.holder, claim.epoch)).map(drop)
    }

    fn append(&self, claim: Claim, batch: &Batch) -> Result<Appended> {
        let row = RunRow::get(self.connection, self.id)?;
        if row.claim != Some(claim) {
            return self.refuse(Refusal::Busy);
        }
        Ok(Appended { position: self.write(&row, batch)?, inbox_len: row.inbox_len as usize })
    }

    fn deliver(&self, batch: &Batch) -> Result<()> {
        let mut row = RunRow::get(self.connection, self.id)?;
        let summary = row.summary(self.connection)?;
        for record in &batch.records {
            let sql = "SELECT NOT closed FROM pause WHERE run = ? AND id = ?";
            let is_open = match IndexChange::of(record).closes {
                Some(pause) => self.connection.first(sql, (row.number, pause.as_str()))?,
                None => None,
            };
            summary.admit(record, is_open)?;
        }
        let position = self.write(&row, batch)?;
        self.add_to_inbox(&mut row, position)
    }

    /// Makes the record at this position the next of the inbox.
    pub fn add_to_inbox(&self, row: &mut RunRow, position: usize) -> Result<()> {
        let [key, _] = record_keys(row.number, position);
        let sql = "INSERT INTO inbox (run, ordinal, record) VALUES (?, ?, ?)";
        self.connection.run(sql, (row.number, row.inbox_len, key))?;
        row.inbox_len += 1;
        let sql = "UPDATE run SET inbox_len = ? WHERE number = ?";
        self.connection.run(sql, (row.inbox_len, row.number)).map(drop)
    }

    /// Adds records and brings the summary up to date. Returns the position of the first.
    fn write(&self, row: &RunRow, batch: &Batch) -> Result<usize> {
        if batch.records.iter().all(|record| IndexChange::of(record) == IndexChange::default()) {
            return self.insert(row, batch, false);
        }
        let before = row.summary(self.connection)?;
        let after = batch.applied_to(before.clone());
        if after != before {
            let sql = "UPDATE run SET summary = ? WHERE number = ?";
            self.connection.run(sql, (serde_json::to_string(&after)?, row.number))?;
        }
        if IndexKey::may_differ(&before, &after) {
            index::set_keys(self.connection, row.number, &IndexKey::of_run(&after))?;
        }
        // Apart, because SQLite writes an index's page even if the value stays.
        if (after.status, after.due_at) != (before.status, before.due_at) {
            self.connection.run(
                "UPDATE run SET status = ?, due_at = ? WHERE number = ?",
                (status_column(after.status), after.due_at.map(integer), row.number),
            )?;
        }
        let has_ended = after.status.is_final();
        if has_ended != before.status.is_final() {
            let sql = "UPDATE pause SET run_ended = ? WHERE run = ?";
            self.connection.run(sql, (has_ended, row.number))?;
        }
        self.insert(row, batch, has_ended)
    }

    /// Adds records and indexes their pauses. Returns the position of the first.
    fn insert(&self, row: &RunRow, batch: &Batch, has_ended: bool) -> Result<usize> {
        record_files::add(self.connection, row.number, &batch.files)?;
        let keys = record_keys(row.number, 0);
        let sql = "SELECT key + 1 FROM record WHERE key BETWEEN ? AND ? ORDER BY key DESC LIMIT 1";
        let first = self.connection.first(sql, keys)?.unwrap_or(keys[0]);
        let mut insert = self.connection.prepare_cached("INSERT INTO record VALUES (?, ?)")?;
        for ((record, json), key) in batch.records.iter().zip(&batch.json).zip(first..=keys[1]) {
            insert.execute((key, json))?;
            let change = IndexChange::of(record);
            if let Some(pause) = change.opens {
                self.connection.run(
                    "INSERT OR REPLACE INTO pause (run, id, record, run_ended, is_asking)
                     VALUES (?, ?, ?, ?, ?)",
                    (row.number, pause.id.as_str(), key, has_ended, pause.needs_person()),
                )?;
            }
            if let Some(pause) = change.closes {
                let sql = "UPDATE pause SET closed = 1 WHERE run = ? AND id = ?";
                self.connection.run(sql, (row.number, pause.as_str()))?;
            }
        }
        Ok(position(first))
    }
}

/// Takes runs out of the store, all or none. Their records, files, inboxes and pauses are left to
/// be erased.
pub fn delete(connection: &Connection, claims: &Claims, runs: &[RunId]) -> Result<()> {
    let mut seen = HashSet::default();
    let mut doomed = Vec::new();
    for id in runs.iter().filter(|id| seen.insert(id.as_str())) {
        doomed.push((id, RunTables { connection, id }.unheld(claims)?.number));
    }
    let mut followers = connection.prepare_cached(
        "SELECT id FROM run WHERE follows = ?1 UNION ALL
         SELECT id FROM run WHERE number = (
             SELECT min(run) FROM run_key
             WHERE key = (SELECT thread FROM run WHERE number = ?2) AND run > ?2)
         ORDER BY id",
    )?;
    for (id, number) in &doomed {
        for follower in followers.query_map((id.as_str(), number), |row| row.get(0))? {
            let follower: String = follower?;
            if !seen.contains(follower.as_str()) {
                return Err(Refusal::FollowedBy(&follower).of(id).into());
            }
        }
    }
    for (_, number) in doomed {
        index::set_keys(connection, number, &BTreeSet::new())?;
        connection.run("DELETE FROM run WHERE number = ?", [number])?;
        connection.run("INSERT INTO deleted_run VALUES (?)", [number])?;
    }
    Ok(())
}
