//! Drives a run to its report.

use std::time::Duration;

use korch::Launch;
use tracing::Instrument;

use crate::exit::{Exit, Outcome};
use crate::progress::Progress;
use crate::store::StoreChoice;
use crate::{interrupt, output, prompt, report};

/// How long the steps in flight have to finish after a signal.
const GRACE: Duration = Duration::from_secs(2);

/// The options of every command that drives a run.
#[derive(clap::Args)]
pub struct Follow {
    /// Print the report as JSON, in place of the answer
    #[arg(long)]
    pub json: bool,
    /// Show no progress
    #[arg(long, short)]
    pub quiet: bool,
    /// Leave pauses for later, even at a terminal
    #[arg(long)]
    pub no_prompt: bool,
}

impl Follow {
    /// Starts the run, shows its progress, and prints how it ends. `store` is where the run is
    /// kept, for telling the person how to go on.
    pub async fn follow(&self, launch: Launch, store: Option<&StoreChoice>) -> Outcome {
        let asks = !self.no_prompt && prompt::is_possible();
        let launch = if asks { launch.on_pause(|_, pause| prompt::ask(pause)) } else { launch };
        // One parent, so that the agents of a run make one trace.
        let span =
            tracing::info_span!("invoke_workflow", gen_ai.operation.name = "invoke_workflow");
        let mut handle = interrupt::unless_stopped(launch.start().instrument(span)).await??;
        let mut progress = Progress::new(self.quiet);
        progress.warn_of(&handle.report().warnings);
        if !self.quiet {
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
            }
        };
        progress.warn_of(&run.report().warnings);
        drop(progress);
        let exit = report::conclude(run.report(), self, store)?;
        Ok(signal.filter(|_| exit != Exit::Done).unwrap_or(exit))
    }
}
