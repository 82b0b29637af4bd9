//! What lets an engine's workers share a run.

use std::sync::Arc;

use korch_core::{Usage, async_trait};
use tokio_postgres::Row;

use super::db::{Fault, begin};
use super::lease::Claim;
use super::write::{Locked, outcome, usage_of};
use super::{PostgresStore, key, number};
use crate::journal::{Path, Record};
use crate::store::{Handover, Lease, Refusal, SharedStore, Topic};
use crate::{Error, Status};

fn count(row: &Row, column: usize) -> Result<usize, Fault> {
    Ok(row.try_get::<_, i64>(column)?.try_into().unwrap_or_default())
}

/// Gives a vacated run to an engine, which has been told of so many signals.
async fn give(run: &Locked<'_>, to: &Handover, announced: i64) -> Result<(), Fault> {
    let sql =
        "update korch_runs set queue = $2, ticket = $3, job = $4, announced = $5 where id = $1";
    run.query(sql, &[&key(&to.queue), &to.ticket, &to.job, &announced]).await.map(drop)
}

#[async_trait]
impl SharedStore for PostgresStore {
    async fn hand_over(&self, run: &str, handover: &Handover) -> Result<(), Error> {
        let hand_over = || async {
            let mut client = self.db().client().await?;
            let run = Locked::new(begin(&mut client).await?, run).await?;
            if run.ticket.as_ref() == Some(&handover.ticket) {
                return Ok(());
            } else if run.summary.status == Status::Cancelled {
                return Err(run.refuse(Refusal::Cancelled));
            } else if run.holder != Some(self.0.holder) {
                return Err(run.refuse(Refusal::Busy));
            }
            run.vacate().await?;
            give(&run, handover, -1).await?;
            run.commit().await
        };
        self.db().patiently(hand_over).await
    }

    async fn job(&self, run: &str) -> Result<Option<String>, Error> {
        let rows =
            self.db().read("select job from korch_runs where name = $1", &[&key(run)]).await?;
        let row = rows.first().ok_or_else(|| Refusal::NotFound.of(run))?;
        row.try_get(0).map_err(|fault| self.db().error(fault))
    }

    async fn unannounced(&self, queue: &str) -> Result<Vec<(String, usize)>, Error> {
        let sql = "select job, signals from korch_runs where queue = $1 and announced < signals limit 256";
        let read = |row: &Row| Ok::<_, Fault>((row.try_get(0)?, count(row, 1)?));
        let rows = self.db().read(sql, &[&key(queue)]).await?;
        rows.iter().map(read).collect::<Result<_, _>>().map_err(|fault| self.db().error(fault))
    }

    async fn announced(&self, run: &str, ticket: &str, signals: usize) -> Result<(), Error> {
        let sql = "update korch_runs set announced = $3 where name = $1 and ticket = $2 and announced < $3";
        self.db().read(sql, &[&key(run), &ticket, &number(signals)]).await.map(drop)
    }

    async fn claim_part(
        &self,
        run: &str,
        ticket: &str,
        activation: &Path,
        epoch: i64,
    ) -> Result<Option<(Arc<dyn Lease>, usize)>, Error> {
        let (sql, part) = ("select * from korch_claim_part($1, $2, $3, $4)", activation.as_str());
        let claim = || async {
            let rows = self.db().query(sql, &[&key(run), &ticket, &key(part), &epoch]).await?;
            match (outcome(run, &rows)?, rows.first()) {
                (true, Some(row)) => Ok(Some(count(row, 1)?)),
                _ => Ok(None),
            }
        };
        let signals = self.db().patiently(claim).await?;
        Ok(signals.map(|signals| (Claim::new(&self.0, run, part, epoch) as _, signals)))
    }

    async fn excerpt(
        &self,
        run: &str,
        topics: &[Topic],
        skip: usize,
    ) -> Result<Vec<Record>, Error> {
        // `offset 0` makes each topic one look-up, whatever the planner believes of the run's size.
        let sql = "select body from korch_runs left join lateral (
                select found.* from unnest($2::text[]) as wanted, lateral (
                    select position, body from korch_records where run = id and topic = wanted offset 0
                ) as found
            ) as records on position >= $3 where name = $1 order by position";
        let topics: Vec<_> = topics.iter().map(|topic| key(topic.as_str())).collect();
        self.of_run(run, sql, &[&topics, &number(skip)]).await
    }

    async fn usage(&self, run: &str) -> Result<Usage, Error> {
        let rows =
            self.db().insist("select spent from korch_runs where name = $1", &[&key(run)]).await?;
        let row = rows.first().ok_or_else(|| Refusal::NotFound.of(run))?;
        row.try_get(0)
            .map(|spent: Vec<f64>| usage_of(&spent))
            .map_err(|fault| self.db().error(fault))
    }

    async fn rest(
        &self,
        run: &str,
        ticket: &str,
        stopped: Record,
        next: Option<(&Handover, usize)>,
    ) -> Result<bool, Error> {
        let rest = || async {
            let mut client = self.db().client().await?;
            let mut run = Locked::new(begin(&mut client).await?, run).await?;
            if run.ticket.as_deref() != Some(ticket) {
                return Ok(true);
            } else if next.is_some_and(|(_, heard)| number(heard) < run.signals) {
                return Ok(false);
            }
            run.append(None, std::slice::from_ref(&stopped)).await?;
            run.vacate().await?;
            if let Some((handover, _)) = next {
                give(&run, handover, run.signals).await?;
            }
            run.commit().await.map(|()| true)
        };
        self.db().patiently(rest).await
    }
}
