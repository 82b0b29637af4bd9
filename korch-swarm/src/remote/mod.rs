//! The seam through which another engine, such as Temporal, drives a run.
//!
//! [`Launch::on`](crate::Launch::on) makes the run in the store and gives the [`Engine`] a [`Job`],
//! the pure state of its schedule. The engine has a [`Host`] on some machine carry out each of the
//! job's tasks, tells the job how it came out, and in the end has a host conclude the run.
//!
//! Any call to a host may be repeated, and a job may be begun again from any earlier state: what
//! has happened is in the journal alone.

mod cache;
mod follow;
mod host;
mod job;
mod version;

pub(crate) use follow::{follow, hand_over};
pub use host::Host;
pub use job::{Carried, Job, News, Ticket};
use korch_core::async_trait;

use crate::store::SharedStore;
use crate::swarm::Inner;
use crate::{Error, Runs};

/// Drives [`Job`]s on other machines.
#[async_trait]
pub trait Engine: Send + Sync + 'static {
    /// Names the workers that serve its jobs.
    fn queue(&self) -> &str;

    /// Begins to drive a job, unless one of that [ticket](Ticket::name) is being driven. If the run
    /// has had decisions, it also has the job hear the [news](Host::news).
    async fn wake(&self, job: &Job, has_news: bool) -> Result<(), Error>;

    /// Says why, if the engine has given up a job. One that it does not know, it begins.
    async fn check(&self, job: &Job) -> Result<Option<String>, Error>;
}

fn stores(swarm: &Inner) -> Result<(&Runs, &dyn SharedStore), Error> {
    swarm.runs.as_ref().and_then(|runs| Some((runs, runs.store().shared()?))).ok_or_else(|| {
        Error::invalid("workers share a run through its store, so that must be PostgreSQL")
    })
}

pub(crate) fn shared_store(swarm: &Inner) -> Result<&dyn SharedStore, Error> {
    stores(swarm).map(|(_, shared)| shared)
}
