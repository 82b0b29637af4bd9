//! Drives a run to its report.

use korch::{Busy, Run, Status, Thread};
use tokio::sync::{mpsc, oneshot};
use tracing::Instrument;

use crate::exit::{CommandResult, Exit, Failure};
use crate::progress::Progress;
use crate::report::ReportOptions;
use crate::store::StoreChoice;
use crate::work::{Handle, Message, Work};
use crate::{interrupt, output, prompt, report};

/// The options of every command that drives a run.
#[derive(clap::Args)]
pub struct Follow {
    #[command(flatten)]
    pub report: ReportOptions,
    /// Leave pauses for later, even at a terminal
    #[arg(long)]
    pub no_prompt: bool,
}

/// Work that has come to rest, or that a signal has stopped.
pub struct Rest {
    /// The run that was waited for. `run` is another if a paused turn stands before it.
    awaited: String,
    pub run: Run,
    pub signal: Option<Exit>,
}

impl Rest {
    pub fn exit(&self) -> Exit {
        let exit = self.run.status().into();
        self.signal.filter(|_| exit != Exit::Done).unwrap_or(exit)
    }
}

impl Follow {
    /// Starts the run, shows its progress, and prints how it ends. `store` is where the run is
    /// kept, for telling the person how to go on.
    pub async fn follow(
        &self,
        launch: korch::Launch,
        store: Option<&StoreChoice>,
    ) -> CommandResult {
        let rest = self.drive(launch.into()).await?;
        report::print(rest.run.report(), &self.report, store)?;
        Ok(rest.exit())
    }

    /// As [`follow`](Self::follow), for the turn that takes a message.
    pub async fn send(&self, to: &Thread, message: Message, store: &StoreChoice) -> CommandResult {
        let may_steer = message.if_busy == Busy::Steer && !to.unfinished().await?.is_empty();
        let rest = self.drive(Work::Message(to.clone(), message)).await?;
        let (turn, status) = (rest.run.id(), rest.run.status());
        report::print(rest.run.report(), &self.report, Some(store))?;
        if !status.has_ended() && turn != rest.awaited {
            output::note(format_args!(
                "\nYour message is kept as run {}, so do not send it again. It gets its turn after \
                 run {turn}, which is {status}.",
                rest.awaited
            ));
        } else if !status.has_ended() && may_steer {
            output::note(format_args!(
                "\nYour message is kept, so do not send it again. It joins run {turn} as that goes on."
            ));
        }
        Ok(rest.exit())
    }

    /// Does the work, shows its progress and asks its pauses.
    pub async fn drive(&self, work: Work) -> Result<Rest, Failure> {
        let asks = !self.no_prompt && prompt::is_possible();
        // A prompt holds progress back, so it waits until all that came before it has been shown.
        let (wants_turn, mut turns) = mpsc::unbounded_channel();
        let ask = move |pause| {
            let (give_turn, turn) = oneshot::channel();
            wants_turn.send(give_turn).ok();
            async move { turn.await.ok().map(|()| prompt::ask(pause))?.await }
        };
        let addressee = match &work {
            Work::Message(thread, _) => Some(thread.clone()),
            _ => None,
        };
        let is_one_run = !matches!(work, Work::Queue(_));
        let work = if asks { work.on_pause(ask) } else { work };
        // One parent, so that the agents of a run make one trace.
        let span =
            tracing::info_span!("invoke_workflow", gen_ai.operation.name = "invoke_workflow");
        let mut handle = interrupt::unless_stopped(work.start().instrument(span)).await??;
        let awaited = handle.id().to_owned();
        let mut progress = Progress::new(self.report.quiet);
        if let Handle::Run(run) = &handle {
            progress.warn_of(&run.report().warnings);
        }
        if !self.report.quiet && is_one_run {
            let wait = what_is_ahead(addressee, &awaited).await;
            output::note(format_args!("run {awaited}{}", wait.unwrap_or_default()));
        }
        let mut stop = std::pin::pin!(interrupt::requested());
        let (run, signal) = loop {
            tokio::select! {
                biased;
                signal = &mut stop => break (handle.shutdown().await, Some(signal)),
                event = handle.next_event() => match event {
                    Some(event) => progress.show(&event),
                    None => break (handle.finish().await, None),
                },
                Some(give_turn) = turns.recv() => give_turn.send(()).unwrap_or_default(),
            }
        };
        // Not a refusal: the message is in the store.
        let run = run.map_err(|error| Failure::new(signal.unwrap_or(Exit::Failed), error))?;
        progress.warn_of(&run.report().warnings);
        Ok(Rest { awaited, run, signal })
    }
}

async fn what_is_ahead(thread: Option<Thread>, turn: &str) -> Option<String> {
    let unfinished = thread?.unfinished().await.ok()?;
    let is_queued = unfinished.iter().any(|it| *it.run_id == *turn && it.status == Status::Queued);
    let first = unfinished.first().filter(|first| is_queued && *first.run_id != *turn)?;
    Some(format!(": queued behind run {}", first.run_id))
}
