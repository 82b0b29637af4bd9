use korch::store::{Refusal, RunSummary};
use korch::{Runs, Status, Thread};
use tokio_util::sync::CancellationToken;

use crate::due::Dispatcher;
use crate::exit::{CommandResult, Exit, Failure};
use crate::follow::{Follow, Rest};
use crate::report::{self, ReportOptions};
use crate::store::StoreChoice;
use crate::swarm::{self, SwarmChoice};
use crate::temporal::TemporalChoice;
use crate::work::{self, Work};
use crate::{interrupt, output};

/// Go on with a paused, failed or interrupted run
///
/// After a thread's turn it takes the messages that were left queued behind that. The exit code, and
/// with --json the report, are those of RUN.
#[derive(clap::Args)]
pub struct Resume {
    /// The run's id
    #[arg(required_unless_present = "due")]
    run: Option<String>,
    /// Go on with every run that is due, signalled, decided or interrupted, each with its own swarm
    /// file. --json prints one report a line
    #[arg(long, conflicts_with_all = ["run", "file", "model", "address", "task_queue"])]
    due: bool,
    /// Keep doing so until SIGINT or SIGTERM
    #[arg(long, requires = "due", conflicts_with = "run")]
    watch: bool,
    #[command(flatten)]
    swarm: SwarmChoice,
    #[command(flatten)]
    follow: Follow,
    #[command(flatten)]
    temporal: TemporalChoice,
}

impl Resume {
    pub async fn execute(self, store: &StoreChoice) -> CommandResult {
        let runs = store.open().await?;
        let Some(run) = &self.run else { return self.all_that_are_due(runs).await };
        let summary = runs.summary(run).await?;
        // The store refuses these too, but only once every server has been started for nothing.
        match summary.status {
            Status::Completed if !has_idle_queue(&runs, &summary).await? => {
                let report = swarm::runs_for(&runs, &summary).report(run).await?;
                return report::print(&report, &self.follow.report, Some(store));
            }
            Status::Running if !self.temporal.is_chosen() => {
                let mut busy = Refusal::Busy.of(run);
                if runs.is_on_engine(run).await? {
                    busy.message.push_str(": to follow it on Temporal, add --temporal ADDRESS");
                }
                return Err(busy.into());
            }
            Status::Cancelled => return Err(Refusal::Cancelled.of(run).into()),
            _ => {}
        }
        let (file, model) = self.swarm.load(&summary)?;
        let place = self.temporal.placement(&runs).await?;
        let store = &self.temporal.hinting(store);
        swarm::with_swarm(&file, Some(runs), async |swarm, _| {
            let thread = summary.thread.as_deref().map(|id| place.thread(swarm.thread(id)));
            if let Some(thread) = thread.as_ref().filter(|_| summary.status == Status::Queued) {
                return self.see_through(run, thread, store).await;
            }
            let launch = swarm::labelled(place.launch(swarm.resume(run)), &file, model);
            let rest = self.follow.drive(launch.into()).await?;
            let queue = match thread.as_ref().filter(|_| rest.signal.is_none()) {
                Some(thread) => work::left_behind(&rest.run, thread).await,
                None => Ok(Vec::new()),
            };
            // A failed turn cannot be resumed once the next has begun, so no hint says how.
            let hints = Some(store).filter(|_| !queue.as_ref().is_ok_and(|it| !it.is_empty()));
            report::print(rest.run.report(), &self.follow.report, hints)?;
            let queue = queue.map_err(Failure::failed)?;
            match thread.filter(|_| !queue.is_empty()) {
                Some(thread) => {
                    let last = self.take(&queue, &thread, store).await?;
                    Ok(last.signal.unwrap_or(rest.exit()))
                }
                None => Ok(rest.exit()),
            }
        })
        .await
    }

    async fn all_that_are_due(&self, runs: Runs) -> CommandResult {
        let stop = CancellationToken::new();
        let dispatcher = Dispatcher::new(runs, stop.clone()).reporting(&self.follow.report);
        let mut working = std::pin::pin!(async {
            if self.watch {
                dispatcher.watch().await;
                return Ok(Exit::Done);
            }
            dispatcher.once().await
        });
        tokio::select! {
            biased;
            signal = interrupt::requested() => {
                stop.cancel();
                working.await.map(|_| signal)
            }
            done = &mut working => done,
        }
    }

    /// Resumes a run that is a queued message, and so all before it too.
    async fn see_through(&self, run: &str, thread: &Thread, store: &StoreChoice) -> CommandResult {
        let last = self.take(&thread.unfinished().await?, thread, store).await?;
        let report = thread.runs().report(run).await?;
        if self.follow.report.json {
            output::json(&report)?;
        }
        Ok(if report.status == Status::Queued {
            last.exit()
        } else {
            last.signal.unwrap_or(Exit::from(report.status))
        })
    }

    /// Drives the thread, and shows a person what has come of each of these turns.
    async fn take(
        &self,
        turns: &[RunSummary],
        thread: &Thread,
        store: &StoreChoice,
    ) -> Result<Rest, Failure> {
        let ReportOptions { json, quiet } = self.follow.report;
        if !quiet {
            let count = turns.iter().filter(|turn| turn.status == Status::Queued).count();
            let id = thread.id();
            output::note(format_args!("\nthread {id}: going on with its queue of {count}"));
        }
        let last = self.follow.drive(Work::Queue(thread.clone())).await?;
        for turn in turns {
            let report = thread.runs().report(&turn.run_id).await?;
            let is_followed = thread.summary(&turn.run_id).await?.is_followed;
            let hints = Some(store).filter(|_| !is_followed);
            if report
                .taken_by
                .as_ref()
                .is_some_and(|it| turns.iter().any(|turn| turn.run_id == *it))
            {
                continue;
            }
            // To resume it again would only come back to the turn that holds it up.
            if report.status == Status::Queued && last.run.status() == Status::Paused {
                output::note(format_args!(
                    "\nrun {}: queued behind run {}. It is kept, and goes on when that does.",
                    turn.run_id,
                    last.run.id()
                ));
                continue;
            }
            if !json {
                report::print(&report, &self.follow.report, hints)?;
                continue;
            }
            output::note(report::closing_lines(&report, hints));
            if let Some(answer) = &report.answer {
                output::note(output::indented(&report::text_of(answer)));
            }
        }
        Ok(last)
    }
}

/// Whether the next thing to do in the run's thread is a message that nobody waits for.
async fn has_idle_queue(runs: &Runs, run: &RunSummary) -> Result<bool, Failure> {
    let Some(thread) = &run.thread else { return Ok(false) };
    Ok(runs.thread(thread).unfinished().await?.first().is_some_and(work::is_left_queued))
}
