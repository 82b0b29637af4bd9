//! `signal` and `result`: what the outside world sends a run.

use korch::store::RunSummary;
use korch::{Status, ToolError};
use serde_json::Value;

use crate::exit::{CommandResult, Exit, Failure};
use crate::store::StoreChoice;
use crate::{output, report, swarm};

/// Send a run a signal, which ends its wait for that name, or is kept for the next
#[derive(clap::Args)]
pub struct Signal {
    /// RUN names a thread: send it to the turn that is under way
    #[arg(long)]
    thread: bool,
    /// The run's id
    run: String,
    /// The signal's name
    name: String,
    /// What the agent reads [default: null]
    #[arg(value_name = "JSON", allow_negative_numbers = true, value_parser = value)]
    value: Option<Value>,
}

fn value(text: &str) -> Result<Value, String> {
    korch::parse_json(text).map_err(|why| {
        format!("it is not JSON ({why}); a text needs quotes of its own, as in '\"green\"'")
    })
}

/// Give the result of a pending call, by the key that its tool handed out
#[derive(clap::Args)]
pub struct GiveResult {
    /// The call's key
    key: String,
    /// What the model reads
    #[arg(allow_negative_numbers = true)]
    text: String,
    /// The call failed and had no effect, and TEXT says why
    #[arg(long)]
    failed: bool,
}

impl Signal {
    pub async fn execute(self, store: &StoreChoice) -> CommandResult {
        let runs = store.open().await?;
        let summary = if self.thread {
            let turn = runs.thread(&self.run).unfinished().await?.into_iter().next();
            let none =
                || Failure::refused(format_args!("thread {} has no turn under way", self.run));
            turn.ok_or_else(none)?
        } else {
            runs.summary(&self.run).await?
        };
        let run = &*summary.run_id;
        output::mask(swarm::secrets_of(&summary));
        let open = runs.open_pauses_of(run, usize::MAX).await?;
        swarm::runs_for(&runs, &summary).signal(run, &self.name, self.value).await?;
        let name = output::one_line(&self.name);
        if !open.iter().any(|pause| pause.signal.as_ref() == Some(&self.name)) {
            output::note(format_args!("run {run} does not wait for `{name}` now, so it is kept"));
            return Ok(Exit::Done);
        }
        output::note(format_args!("run {run} has the signal `{name}`"));
        say_how_to_resume(&summary, store);
        Ok(Exit::Done)
    }
}

impl GiveResult {
    pub async fn execute(self, store: &StoreChoice) -> CommandResult {
        let runs = store.open().await?;
        let (_, run) = self.key.split_once('@').unwrap_or_default();
        // The store has the words for a key that is not known.
        let summary = runs.summary(run).await.ok();
        let runs = summary.iter().fold(runs, |runs, run| swarm::runs_for(&runs, run));
        let result = if self.failed { Err(ToolError::new(self.text)) } else { Ok(self.text) };
        runs.give_result(&self.key, result).await?;
        output::note(format_args!("run {run} has the result"));
        summary.iter().for_each(|summary| say_how_to_resume(summary, store));
        Ok(Exit::Done)
    }
}

fn say_how_to_resume(run: &RunSummary, store: &StoreChoice) {
    if run.status == Status::Paused {
        let resume = store.command("resume", &[&run.run_id]);
        let hint = format!("Unless a supervisor wakes it, go on with:\n  {resume}");
        output::note(report::resume_hint(run, hint));
    }
}
