//! Drives a run to its report.

use std::time::Duration;

use korch::Launch;
use tokio::sync::{mpsc, oneshot};
use tracing::Instrument;

use crate::exit::{CommandResult, Exit};
use crate::progress::Progress;
use crate::report::ReportOptions;
use crate::store::StoreChoice;
use crate::{interrupt, output, prompt, report};

/// How long the steps in flight have to finish after a signal.
const GRACE: Duration = Duration::from_secs(2);

/// The options of every command that drives a run.
#[derive(clap::Args)]
pub struct Follow {
    #[command(flatten)]
    pub report: ReportOptions,
    /// Leave pauses for later, even at a terminal
    #[arg(long)]
    pub no_prompt: bool,
}

impl Follow {
    /// Starts the run, shows its progress, and prints how it ends. `store` is where the run is
    /// kept, for telling the person how to go on.
    pub async fn follow(&self, launch: Launch, store: Option<&StoreChoice>) -> CommandResult {
        let asks = !self.no_prompt && prompt::is_possible();
        // A prompt holds progress back, so it waits until all that came before it has been shown.
        let (wants_turn, mut turns) = mpsc::unbounded_channel();
        let ask = move |_, pause| {
            let (give_turn, turn) = oneshot::channel();
            wants_turn.send(give_turn).ok();
            async move { turn.await.ok().map(|()| prompt::ask(pause))?.await }
        };
        let launch = if asks { launch.on_pause(ask) } else { launch };
        // One parent, so that the agents of a run make one trace.
        let span =
            tracing::info_span!("invoke_workflow", gen_ai.operation.name = "invoke_workflow");
        let mut handle = interrupt::unless_stopped(launch.start().instrument(span)).await??;
        let mut progress = Progress::new(self.report.quiet);
        progress.warn_of(&handle.report().warnings);
        if !self.report.quiet {
            output::note(format_args!("run {}", handle.id()));
        }
        let mut stop = std::pin::pin!(interrupt::requested());
        let (run, signal) = loop {
            tokio::select! {
                biased;
                signal = &mut stop => break (handle.shutdown(GRACE).await, Some(signal)),
                event = handle.next_event() => match event {
                    Some(event) => progress.show(&event),
                    None => break (handle.await, None),
                },
                Some(give_turn) = turns.recv() => give_turn.send(()).unwrap_or_default(),
            }
        };
        progress.warn_of(&run.report().warnings);
        drop(progress);
        let exit = report::print(run.report(), &self.report, store)?;
        Ok(signal.filter(|_| exit != Exit::Done).unwrap_or(exit))
    }
}
