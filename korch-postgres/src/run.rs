//! Changes to a run whose row a transaction holds.

use std::collections::BTreeSet;

use korch_journal::Status;
use korch_journal::store::{Appended, Handover, IndexKey, Refusal, RunSummary};
use tokio_postgres::Row;

use crate::batch::Batch;
use crate::column::{self, bigint, count, escape};
use crate::connection::{Connection, Params};
use crate::fault::Fault;

pub(crate) struct LockedRun<'a> {
    transaction: &'a mut Connection,
    id: i64,
    pub summary: RunSummary,
    pub inbox_len: usize,
    /// The process that claimed it, if that is alive.
    pub holder: Option<i64>,
    pub ticket: Option<String>,
}

impl<'a> LockedRun<'a> {
    pub async fn lock(transaction: &'a mut Connection, run: &str) -> Result<Self, Fault> {
        let sql =
            "select id, summary, usage::text[], inbox_len, holder, korch_is_alive(holder), ticket
            from korch_runs where name = $1 for no key update";
        let rows = transaction.query(sql, &[&escape(run)]).await?;
        let row = rows.first().ok_or_else(|| Refusal::NotFound.of(run))?;
        let is_alive: bool = row.try_get("korch_is_alive")?;
        Ok(Self {
            transaction,
            id: row.try_get("id")?,
            summary: column::summary(row)?,
            inbox_len: count(row, "inbox_len")?,
            holder: row.try_get::<_, Option<i64>>("holder")?.filter(|_| is_alive),
            ticket: row.try_get("ticket")?,
        })
    }

    /// Makes the row of the run that will have this summary once its first records are written.
    pub async fn insert(transaction: &'a mut Connection, new: &RunSummary) -> Result<Self, Fault> {
        // The lock keeps the earlier run from being deleted. `korch_runs_thread` decides a race.
        let sql = "with earlier as (
                select id from korch_runs where name = $2 and ($3::bytea is null or thread = $3) for share
            )
            insert into korch_runs (name, follows, thread, status, summary)
            select $1::text, (select id from earlier), $3, $4::text, $5::text
            where $2 is null or exists (select from earlier)
            on conflict do nothing returning id";
        let run = &new.run_id;
        let name = escape(run);
        let thread = new.thread.as_deref().map(IndexKey::thread);
        let empty = RunSummary::new(run.clone());
        let params: Params<'_> = &[
            &name,
            &new.after.as_deref().map(escape),
            &thread.as_ref().map(|key| key.0.as_slice()),
            &empty.status.as_str(),
            &serde_json::to_string(&empty)?,
        ];
        if let Some(row) = transaction.query(sql, params).await?.first() {
            return Ok(Self::empty(transaction, row.try_get("id")?, empty));
        }
        let sql = "select from korch_runs where name = $1";
        let is_new = transaction.query(sql, &[&name]).await?.is_empty();
        Err(Fault::Refused(match &new.after {
            _ if is_new && thread.is_some() => Refusal::Overtaken.of(run),
            Some(earlier) if is_new => Refusal::NotFound.of(earlier),
            _ => Refusal::Exists.of(run),
        }))
    }

    /// The run of a row that has no records, and that the transaction holds already.
    pub fn empty(transaction: &'a mut Connection, id: i64, summary: RunSummary) -> Self {
        Self { transaction, id, summary, inbox_len: 0, holder: None, ticket: None }
    }

    pub fn refuse(&self, refusal: Refusal<'_>) -> Fault {
        refusal.of(&self.summary.run_id).into()
    }

    /// Refuses if a process or an engine is driving the run.
    pub fn check_free(&self) -> Result<(), Fault> {
        if self.ticket.is_some() && self.summary.status == Status::Running {
            let mut busy = Refusal::Busy.of(&self.summary.run_id);
            busy.message.push_str(", by Temporal's workers");
            return Err(busy.into());
        }
        self.holder.map_or(Ok(()), |_| Err(self.refuse(Refusal::Busy)))
    }

    /// Sends a statement whose first parameter is the id of the run's row.
    pub async fn query(&mut self, sql: &'static str, more: Params<'_>) -> Result<Vec<Row>, Fault> {
        self.transaction.query(sql, &[&[&self.id as _], more].concat()).await
    }

    /// Writes records, and all that they change.
    pub async fn write(&mut self, batch: &Batch<'_>) -> Result<Appended, Fault> {
        let written = batch.write(self.transaction, &self.summary.run_id).await?;
        self.inbox_len = written.appended.inbox_len;
        if written.is_new {
            let was_final = self.summary.status.is_final();
            let former_keys = IndexKey::of_run(&self.summary);
            for record in &batch.summarised {
                self.summary.apply(record);
            }
            if batch.changes_summary {
                self.store_summary(&former_keys).await?;
            }
            if self.summary.status.is_final() != was_final {
                let sql = "update korch_pauses set open = $2 where run = $1 and not closed";
                self.query(sql, &[&was_final]).await?;
            }
        }
        Ok(written.appended)
    }

    async fn store_summary(&mut self, former_keys: &BTreeSet<IndexKey>) -> Result<(), Fault> {
        let RunSummary { status, usage, due_at, .. } = &self.summary;
        let search = column::search(&self.summary);
        let sql = "update korch_runs
            set status = $2, is_final = $3, summary = $4, search = $5,
                usage = $6::text[]::numeric[], due_at = $7, keys = $8
            where id = $1 returning korch_change_keys(id, $9, $10)";
        let keys = IndexKey::of_run(&self.summary);
        let params: Params<'_> = &[
            &status.as_str(),
            &status.is_final(),
            &serde_json::to_string(&self.summary)?,
            &search.as_slice(),
            &column::usage(usage),
            &due_at.map(bigint),
            &column::keys(&keys),
            &column::keys(former_keys.difference(&keys)),
            &column::keys(keys.difference(former_keys)),
        ];
        self.query(sql, params).await.map(drop)
    }

    /// Whether a pause is open, or `None` if the run has no such pause.
    pub async fn is_open(&mut self, pause: &str) -> Result<Option<bool>, Fault> {
        let sql = "select not closed from korch_pauses where run = $1 and id = $2";
        let rows = self.query(sql, &[&escape(pause)]).await?;
        Ok(rows.first().map(|row| row.try_get(0)).transpose()?)
    }

    /// Gives the run to an engine, which has been told of so much of the inbox, if of the run at all.
    pub async fn give(&mut self, to: &Handover, announced: Option<usize>) -> Result<(), Fault> {
        let sql =
            "update korch_runs set queue = $2, ticket = $3, job = $4, announced = $5 where id = $1";
        let announced = announced.map_or(-1, bigint);
        self.query(sql, &[&escape(&to.queue), &to.ticket, &to.job, &announced]).await.map(drop)
    }

    /// Takes the run from its engine. The leases under the ticket stay.
    pub async fn void_ticket(&mut self) -> Result<(), Fault> {
        if self.ticket.take().is_some() {
            let sql =
                "update korch_runs set queue = null, ticket = null, job = null, announced = null
                where id = $1";
            self.query(sql, &[]).await?;
        }
        Ok(())
    }

    /// Ends every right to write: a claim, a ticket, and the leases under it.
    pub async fn vacate(&mut self) -> Result<(), Fault> {
        self.void_ticket().await?;
        let sql = "with leases as (delete from korch_leases where run = $1)
            update korch_runs set holder = null, epoch = null
            where id = $1 and (holder is not null or epoch is not null)";
        self.query(sql, &[]).await.map(drop)
    }
}
