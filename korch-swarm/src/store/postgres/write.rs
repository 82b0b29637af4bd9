//! Records on their way into the tables.

use deadpool_postgres::Transaction;
use korch_core::Usage;
use tokio_postgres::Row;
use tokio_postgres::types::ToSql;

use super::db::{Fault, query};
use super::key;
use crate::Error;
use crate::journal::{Entry, Record};
use crate::store::{Refusal, RunSummary, Topic};

pub(super) const APPEND: &str =
    "select korch_append($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)";

/// The arguments of `korch_append`.
#[derive(Default)]
pub(super) struct Batch {
    run: String,
    part: Option<String>,
    epoch: i64,
    write: i64,
    topics: Vec<String>,
    bodies: Vec<String>,
    are_signals: Vec<bool>,
    are_skippable: Vec<bool>,
    cost: Vec<f64>,
    pause_ids: Vec<String>,
    pause_bodies: Vec<String>,
    decided_ids: Vec<String>,
}

impl Batch {
    /// With a lease's part, epoch and number of this write, or for a caller that holds the row.
    pub fn new(
        run: &str,
        lease: Option<(&str, i64, i64)>,
        records: &[Record],
    ) -> Result<Self, Fault> {
        let mut batch = Self { run: key(run), ..Self::default() };
        if let Some((part, epoch, write)) = lease {
            (batch.part, batch.epoch, batch.write) = (Some(key(part)), epoch, write);
        }
        let (is_part, mut usage) =
            (lease.is_some_and(|(part, ..)| !part.is_empty()), Usage::default());
        for record in records {
            let topic = Topic::of(record);
            batch.topics.push(key(topic.as_str()));
            batch.bodies.push(serde_json::to_string(record)?);
            batch.are_signals.push(record.entry.is_signal());
            batch.are_skippable.push(is_part && topic.is_definition());
            match &record.entry {
                Entry::Paused(pause) => {
                    batch.pause_ids.push(key(&pause.id));
                    batch.pause_bodies.push(serde_json::to_string(pause)?);
                }
                Entry::Decided { pause, .. } => batch.decided_ids.push(key(pause)),
                other => other.usage().into_iter().for_each(|more| usage += more),
            }
        }
        let tokens = [usage.input_tokens, usage.output_tokens, usage.cached_input_tokens];
        batch.cost = tokens.map(|count| count as f64).into();
        batch.cost.push((usage.cost_usd * 1e9).round());
        Ok(batch)
    }

    pub fn params(&self) -> [&(dyn ToSql + Sync); 12] {
        [
            &self.run,
            &self.part,
            &self.epoch,
            &self.write,
            &self.topics,
            &self.bodies,
            &self.are_signals,
            &self.are_skippable,
            &self.cost,
            &self.pause_ids,
            &self.pause_bodies,
            &self.decided_ids,
        ]
    }
}

/// Reads the `spent` column.
pub(super) fn usage_of(spent: &[f64]) -> Usage {
    let nth = |index: usize| spent.get(index).copied().unwrap_or_default();
    let mut usage = Usage::new(nth(0) as u64, nth(1) as u64);
    (usage.cached_input_tokens, usage.cost_usd) = (nth(2) as u64, nth(3) / 1e9);
    usage
}

/// Reads what one of the schema's functions answers. True if it has done something.
pub(super) fn outcome(run: &str, rows: &[Row]) -> Result<bool, Fault> {
    let refuse = |refusal: Refusal<'_>| Err(refusal.of(run).into());
    match rows.first().map(|row| row.try_get(0)).transpose()? {
        Some("written") => Ok(true),
        Some("repeated" | "void") => Ok(false),
        Some("cancelled") => refuse(Refusal::Cancelled),
        Some("missing") => refuse(Refusal::NotFound),
        _ => refuse(Refusal::Busy),
    }
}

/// A run whose row a transaction holds.
pub(super) struct Locked<'a> {
    transaction: Transaction<'a>,
    pub id: i64,
    pub summary: RunSummary,
    pub signals: i64,
    /// The process that claimed it, if that is alive.
    pub holder: Option<i64>,
    pub ticket: Option<String>,
}

impl<'a> Locked<'a> {
    pub async fn new(transaction: Transaction<'a>, run: &str) -> Result<Self, Fault> {
        let sql = "select id, summary, signals, holder, korch_is_alive(holder), ticket
            from korch_runs where name = $1 for no key update";
        let rows = query(&transaction, sql, &[&key(run)]).await?;
        let row = rows.first().ok_or_else(|| Refusal::NotFound.of(run))?;
        let is_alive: bool = row.try_get(4)?;
        Ok(Self {
            id: row.try_get(0)?,
            summary: serde_json::from_str(row.try_get(1)?)?,
            signals: row.try_get(2)?,
            holder: row.try_get::<_, Option<i64>>(3)?.filter(|_| is_alive),
            ticket: row.try_get(5)?,
            transaction,
        })
    }

    pub fn refuse(&self, refusal: Refusal<'_>) -> Fault {
        refusal.of(&self.summary.run_id).into()
    }

    /// Refuses if a process or an engine is driving the run.
    pub fn check_free(&self) -> Result<(), Error> {
        let run = &self.summary.run_id;
        if self.ticket.is_some() && self.summary.status == crate::Status::Running {
            let mut busy = Refusal::Busy.of(run);
            busy.message.push_str(", by Temporal's workers");
            return Err(busy);
        }
        self.holder.map_or(Ok(()), |_| Err(Refusal::Busy.of(run)))
    }

    /// Sends a statement whose first parameter is the run's row.
    pub async fn query(&self, sql: &str, more: &[&(dyn ToSql + Sync)]) -> Result<Vec<Row>, Fault> {
        query(&self.transaction, sql, &[&[&self.id as _], more].concat()).await
    }

    pub async fn append(
        &mut self,
        lease: Option<(&str, i64, i64)>,
        records: &[Record],
    ) -> Result<(), Fault> {
        let run = &self.summary.run_id;
        let batch = Batch::new(run, lease, records)?;
        let is_new = outcome(run, &query(&self.transaction, APPEND, &batch.params()).await?)?;
        if !is_new || !records.iter().any(RunSummary::is_changed_by) {
            return Ok(());
        }
        records.iter().for_each(|record| self.summary.apply(record));
        let RunSummary { run_id, objective, status, .. } = &self.summary;
        let search = [run_id, objective].map(|text| key(text).to_ascii_lowercase());
        let sql = "update korch_runs set status = $2, summary = $3, search = $4 where id = $1";
        self.query(sql, &[&status.as_str(), &serde_json::to_string(&self.summary)?, &&search[..]])
            .await?;
        if status.is_final() {
            self.query("update korch_pauses set open = false where run = $1 and open", &[]).await?;
        }
        Ok(())
    }

    /// Ends every right to write: a claim, a ticket, and the leases under it.
    pub async fn vacate(&self) -> Result<(), Fault> {
        let sql = "with leases as (delete from korch_leases where run = $1)
            update korch_runs set holder = null, queue = null, ticket = null, job = null, announced = null
            where id = $1";
        self.query(sql, &[]).await.map(drop)
    }

    pub async fn commit(self) -> Result<(), Fault> {
        Ok(self.transaction.commit().await?)
    }
}
