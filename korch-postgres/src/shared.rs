//! What lets an engine's workers share a run.

use std::sync::Arc;

use korch_core::{Error, async_trait};
use korch_journal::store::{Handover, Lease, Refusal, SharedStore, Topic};
use korch_journal::{Path, Record, RunEntry, Status};

use crate::batch::{Batch, result_of};
use crate::claims::Claims;
use crate::column::{bigint, count, escape};
use crate::connection::Params;
use crate::database::{Database, Retry};
use crate::fault::Fault;
use crate::files;
use crate::lease::PostgresLease;
use crate::run::LockedRun;

#[derive(Clone)]
pub(crate) struct Shared(pub Arc<Claims>);

impl Shared {
    fn database(&self) -> &Database {
        &self.0.database
    }

    async fn try_hand_over(&self, run: &str, handover: &Handover) -> Result<(), Fault> {
        let mut transaction = self.database().begin().await?;
        let mut run = LockedRun::lock(&mut transaction, run).await?;
        // An earlier try has done it, or a cancellation has voided the ticket in advance.
        if run.ticket.as_ref() == Some(&handover.ticket) || run.summary.status.is_final() {
            return Ok(());
        }
        if run.holder != Some(self.0.presence.key) {
            return Err(run.refuse(Refusal::Busy));
        }
        run.vacate().await?;
        run.give(handover, None).await?;
        transaction.commit().await
    }

    async fn try_reopen(&self, run: &str, ticket: &str) -> Result<bool, Fault> {
        let mut transaction = self.database().begin().await?;
        let mut run = LockedRun::lock(&mut transaction, run).await?;
        let is_current = run.ticket.as_deref() == Some(ticket);
        if is_current && run.summary.status == Status::Paused {
            let mut batch = Batch::default();
            batch.push(&Record::of_run(RunEntry::Opened(None)), false)?;
            run.write(&batch).await?;
        }
        transaction.commit().await?;
        Ok(is_current)
    }

    async fn try_rest(
        &self,
        run: &str,
        ticket: &str,
        stopped: &Record,
        next: Option<(&Handover, usize)>,
    ) -> Result<bool, Fault> {
        let mut transaction = self.database().begin().await?;
        let mut run = LockedRun::lock(&mut transaction, run).await?;
        if run.ticket.as_deref() != Some(ticket) {
            return Ok(true);
        }
        if next.is_some_and(|(_, inbox_read)| inbox_read < run.inbox_len) {
            return Ok(false);
        }
        let mut batch = Batch::default();
        batch.push(stopped, false)?;
        run.write(&batch).await?;
        run.vacate().await?;
        if let Some((handover, _)) = next {
            run.give(handover, Some(run.inbox_len)).await?;
        }
        transaction.commit().await?;
        Ok(true)
    }
}

#[async_trait]
impl SharedStore for Shared {
    async fn hand_over(&self, run: &str, handover: &Handover) -> Result<(), Error> {
        let database = self.database();
        database
            .run(database.retry(Retry::ThroughOutage, || self.try_hand_over(run, handover)))
            .await
    }

    async fn job(&self, run: &str) -> Result<Option<String>, Error> {
        let sql = "select job as body from korch_runs where name = $1";
        let read = async {
            let rows = self.database().bodies(Retry::Briefly, run, sql, &[]).await?;
            Ok(rows.first().map(|row| row.try_get("body")).transpose()?)
        };
        self.database().run(read).await
    }

    async fn unannounced(&self, queue: &str) -> Result<Vec<(String, usize)>, Error> {
        let sql = "select job, inbox_len from korch_runs
            where queue = $1 and announced < inbox_len and status = 'running' limit 256";
        let read = async {
            let rows = self.database().query(Retry::Briefly, sql, &[&escape(queue)]).await?;
            rows.iter().map(|row| Ok((row.try_get("job")?, count(row, "inbox_len")?))).collect()
        };
        self.database().run(read).await
    }

    async fn announced(&self, run: &str, ticket: &str, inbox_read: usize) -> Result<(), Error> {
        let sql = "update korch_runs set announced = $3 where name = $1 and ticket = $2 and announced < $3";
        let params: Params<'_> = &[&escape(run), &ticket, &bigint(inbox_read)];
        self.database().run(self.database().query(Retry::Briefly, sql, params)).await.map(drop)
    }

    async fn reopen(&self, run: &str, ticket: &str) -> Result<bool, Error> {
        let reopen = || self.try_reopen(run, ticket);
        self.database().run(self.database().retry(Retry::ThroughOutage, reopen)).await
    }

    async fn claim_part(
        &self,
        run: &str,
        ticket: &str,
        activation: &Path,
        epoch: i64,
    ) -> Result<Option<(Arc<dyn Lease>, usize)>, Error> {
        let sql = "select * from korch_lease_part($1, $2, $3, $4)";
        let part = activation.as_str();
        let claim = async {
            let params: Params<'_> = &[&escape(run), &ticket, &escape(part), &epoch];
            let rows = self.database().query(Retry::ThroughOutage, sql, params).await?;
            let (row, true) = result_of(run, &rows)? else { return Ok(None) };
            let lease: Arc<dyn Lease> = PostgresLease::on_part(&self.0, run, part, epoch);
            Ok(Some((lease, count(row, "delivered")?)))
        };
        self.database().run(claim).await
    }

    async fn excerpt(
        &self,
        run: &str,
        topics: &[Topic],
        skip: usize,
    ) -> Result<Vec<Record>, Error> {
        // `offset 0` makes each topic one look-up, whatever the planner believes of the run's size.
        let sql = "select body from korch_runs left join lateral (
                select found.* from (select distinct unnest($2::text[])) as wanted (name), lateral (
                    select position, body from korch_records where run = id and topic = wanted.name offset 0
                ) as found
            ) as records on position >= $3 where korch_runs.name = $1 order by position";
        let topics: Vec<_> = topics.iter().map(|topic| escape(topic.as_str())).collect();
        let read = async {
            let params: Params<'_> = &[&topics, &bigint(skip)];
            let rows = self.database().bodies(Retry::Briefly, run, sql, params).await?;
            files::records(self.database(), Retry::Briefly, &rows).await
        };
        self.database().run(read).await
    }

    async fn rest(
        &self,
        run: &str,
        ticket: &str,
        stopped: Record,
        next: Option<(&Handover, usize)>,
    ) -> Result<bool, Error> {
        let rest = || self.try_rest(run, ticket, &stopped, next);
        self.database().run(self.database().retry(Retry::ThroughOutage, rest)).await
    }
}
