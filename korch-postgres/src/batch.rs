//! Records on their way into the tables.

use foldhash::HashSet;
use korch_core::Usage;
use korch_journal::Record;
use korch_journal::store::{Appended, IndexChange, PackedFiles, Refusal, Topic, pack};
use tokio_postgres::Row;

use crate::column::{self, count, escape};
use crate::connection::{Connection, Params};
use crate::fault::Fault;

/// The `part` of a lease on a whole run.
pub(crate) const WHOLE_RUN: &str = "";

/// Shows that a write is the next of a lease.
#[derive(Clone, Copy)]
pub(crate) struct Fence<'a> {
    pub part: &'a str,
    pub epoch: i64,
    /// Counts the lease's writes, from 1.
    pub number: i64,
}

/// Records that are written together, as the arguments of `korch_write`.
#[derive(Default)]
pub(crate) struct Batch<'a> {
    /// Without one, the writer must hold the run's row.
    fence: Option<Fence<'a>>,
    pub topics: Vec<String>,
    pub bodies: Vec<String>,
    files: PackedFiles,
    are_delivered: Vec<bool>,
    are_skippable: Vec<bool>,
    bytes: usize,
    usage: Usage,
    /// The records that change the summary, by its usage or otherwise.
    pub summarised: Vec<Record>,
    /// Whether the summary changes in a way that the server cannot work out.
    pub changes_summary: bool,
    pause_ids: Vec<String>,
    pause_bodies: Vec<String>,
    need_people: Vec<bool>,
    closed_ids: HashSet<String>,
}

/// What became of a batch.
pub(crate) struct Written {
    pub appended: Appended,
    /// False if an earlier try had written it.
    pub is_new: bool,
}

impl<'a> Batch<'a> {
    pub fn fenced(fence: Fence<'a>) -> Self {
        Self { fence: Some(fence), ..Self::default() }
    }

    /// The size of its records as they are stored.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Whether it has no file, and opens and closes no pause.
    pub fn has_only_records(&self) -> bool {
        self.files.is_empty() && self.pause_ids.is_empty() && self.closed_ids.is_empty()
    }

    /// Adds the records of a run's driver.
    pub fn with(mut self, records: &[Record]) -> Result<Self, Fault> {
        records.iter().try_for_each(|record| self.push(record, false))?;
        Ok(self)
    }

    /// Adds a record, which comes through the inbox if it `is_delivered`.
    pub fn push(&mut self, record: &Record, is_delivered: bool) -> Result<(), Fault> {
        let topic = Topic::of(record);
        let mut files = PackedFiles::new();
        let body = pack(record, &mut files)?;
        self.bytes += files.values().map(String::len).sum::<usize>();
        self.files.extend(files);
        let is_of_part = self.fence.is_some_and(|fence| fence.part != WHOLE_RUN);
        self.bytes += body.len();
        self.topics.push(escape(topic.as_str()));
        self.bodies.push(body);
        self.are_delivered.push(is_delivered);
        self.are_skippable.push(is_of_part && topic.is_definition());

        let change = IndexChange::of(record);
        self.usage += change.usage.copied().unwrap_or_default();
        self.changes_summary |= change.summary;
        if change.summary || change.usage.is_some() {
            self.summarised.push(record.clone());
        }
        if let Some(pause) = change.opens {
            let id = escape(&pause.id);
            self.closed_ids.remove(&id);
            self.pause_ids.push(id);
            self.need_people.push(pause.needs_person());
            self.pause_bodies.push(serde_json::to_string(pause)?);
        }
        self.closed_ids.extend(change.closes.map(|id| escape(id)));
        Ok(())
    }

    /// Writes the records, the pauses and the usage, but nothing else of the summary.
    pub async fn write(&self, connection: &mut Connection, run: &str) -> Result<Written, Fault> {
        let sql = "select * from korch_write($1, $2, $3, $4, $5, $6, $7, $8, $9::text[]::numeric[], $10, $11, $12, $13, $14, $15)";
        let closed_ids: Vec<_> = self.closed_ids.iter().collect();
        let (file_digests, file_data): (Vec<_>, Vec<_>) = self.files.iter().unzip();
        let params: Params<'_> = &[
            &escape(run),
            &self.fence.map(|fence| escape(fence.part)),
            &self.fence.map(|fence| fence.epoch),
            &self.fence.map(|fence| fence.number),
            &self.topics,
            &self.bodies,
            &self.are_delivered,
            &self.are_skippable,
            &column::usage(&self.usage),
            &self.pause_ids,
            &self.pause_bodies,
            &self.need_people,
            &closed_ids,
            &file_digests,
            &file_data,
        ];
        let rows = connection.upload(sql, params, self.bytes).await?;
        let (row, is_new) = result_of(run, &rows)?;
        Ok(Written { appended: appended(row)?, is_new })
    }
}

/// Where a write has left its run, from the answer to it.
pub(crate) fn appended(row: &Row) -> Result<Appended, Fault> {
    Ok(Appended { position: count(row, "first_position")?, inbox_len: count(row, "delivered")? })
}

/// The answer of one of the schema's functions, and whether it changed anything.
pub(crate) fn result_of<'a>(run: &str, rows: &'a [Row]) -> Result<(&'a Row, bool), Fault> {
    let row = rows.first().ok_or_else(|| Fault::permanent("a function of korch's gave no row"))?;
    match row.try_get("result")? {
        "written" => Ok((row, true)),
        "repeated" | "void" => Ok((row, false)),
        "missing" => Err(Refusal::NotFound.of(run).into()),
        _ => Err(Refusal::Busy.of(run).into()),
    }
}
