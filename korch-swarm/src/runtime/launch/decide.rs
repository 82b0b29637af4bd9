//! A decision and the resume that follows it, as one request that cannot be lost.

use std::collections::BTreeMap;
use std::sync::Arc;

use korch_core::ErrorCode;
use tracing::Instrument;

use super::{Earlier, Launch, Source};
use crate::runtime::{Caller, Run, SIGNAL_INTERVAL};
use crate::swarm::Inner;
use crate::{Decision, Error, Events, Runs, event};

impl Launch {
    /// Decides a pause of the run that is to be resumed, and sees to it that the run goes on, in
    /// the background: `swarm.resume(run).decide(pause, decision)`.
    ///
    /// If the run is still live, here or in another process, its driver takes the decision and
    /// keeps its events. Should that driver pause without having seen it, the run is resumed here.
    /// A run that is on an engine stays there, and has events only with [`on`](Self::on). In each
    /// case the stream ends when the run is at rest. Dropping the stream stops nothing, and
    /// dropping this future never leaves a decision without its resume.
    ///
    /// # Errors
    /// As [`Runs::decide`](crate::Runs::decide), and `INVALID` unless this is a resume. After an
    /// error of [`start`](Self::start), which is never `RUN_BUSY` here, the decision stands.
    pub async fn decide(self, pause: impl AsRef<str>, decision: Decision) -> Result<Events, Error> {
        let Self { swarm, source: Source::Resume(run), id: None, after: None, labels, mut caller } =
            self
        else {
            return Err(Error::invalid(
                "only a plain resume takes a decision: `swarm.resume(run).decide(..)`",
            ));
        };
        let (sender, events) = event::channel();
        caller.events = Some(sender);
        let begin = Resume { swarm, run, labels, caller }.after(pause.as_ref().into(), decision);
        let begun = tokio::spawn(begin.in_current_span()).await;
        begun.map_err(|error| Error::new(ErrorCode::StoreFailed, error))?.map(|()| events)
    }
}

/// A resume that can be tried again.
struct Resume {
    swarm: Arc<Inner>,
    run: Earlier,
    labels: BTreeMap<String, String>,
    caller: Caller,
}

impl Resume {
    async fn after(self, pause: String, decision: Decision) -> Result<(), Error> {
        let run = match &self.run {
            Earlier::Stored(run) => run.clone(),
            Earlier::Held(state) => {
                state.decide(&pause, decision).await?;
                return self.try_start().await.map(drop);
            }
        };
        let runs = crate::Swarm(self.swarm.clone()).runs()?;
        runs.decide(&run, pause, decision).await?;
        // An engine's workers hear of every decision, and a resume here would take the run from them.
        let is_elsewhere = self.caller.engine.is_none() && runs.is_on_engine(&run).await?;
        if is_elsewhere || !self.try_start().await? {
            let watch = async move {
                if let Err(error) = self.start_when_free(&runs, &run).await {
                    tracing::warn!(run, %error, "a decided run could not be resumed");
                }
            };
            tokio::spawn(watch.in_current_span());
        }
        Ok(())
    }

    /// False if the run has a driver already.
    async fn try_start(&self) -> Result<bool, Error> {
        let launch = Launch::from_source(self.swarm.clone(), Source::Resume(self.run.clone()));
        let launch = Launch { labels: self.labels.clone(), caller: self.caller.clone(), ..launch };
        match launch.open().await {
            Ok(state) => {
                tokio::spawn(Run::drive(state, std::future::pending()).in_current_span());
                Ok(true)
            }
            Err(error) if error.code == ErrorCode::RunBusy => Ok(false),
            Err(error) => Err(error),
        }
    }

    async fn start_when_free(&self, runs: &Runs, run: &str) -> Result<(), Error> {
        while runs.outwait_driver(run).await? && !self.try_start().await? {
            tokio::time::sleep(SIGNAL_INTERVAL).await;
        }
        Ok(())
    }
}
