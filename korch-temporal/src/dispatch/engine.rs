use korch_core::{Error, async_trait};

use super::job::Job;

/// Drives [`Job`]s on other machines.
#[async_trait]
pub trait Engine: Send + Sync + 'static {
    /// Names the workers that serve its jobs.
    fn queue(&self) -> &str;

    /// Begins to drive a job, unless one of that [ticket](super::Ticket::name) is being driven. If
    /// the run has had decisions or signals, it also has the job take the [news](super::Host::news).
    async fn wake(&self, job: &Job, has_news: bool) -> Result<(), Error>;

    /// Says why, if the engine has given up a job. One that it does not know, it begins.
    async fn check(&self, job: &Job) -> Result<Option<String>, Error>;
}
