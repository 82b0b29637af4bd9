//! `approve`, `reject` and `answer`.

use korch::{Decision, Runs, Status};
use serde_json::Value;

use crate::exit::{CommandResult, Exit};
use crate::store::StoreChoice;
use crate::{output, report, swarm};

/// The count of the pauses that are still open stops here.
const MAX_COUNTED: usize = 99;

#[derive(clap::Args)]
struct Target {
    /// The run's id
    run: String,
    /// The pause's id
    pause: String,
}

/// Let a paused call run, or a result pass
#[derive(clap::Args)]
pub struct Approve {
    #[command(flatten)]
    target: Target,
    /// Run the call with these arguments instead
    #[arg(long, value_name = "JSON", value_parser = korch::parse_json)]
    args: Option<Value>,
}

/// Say no to a paused call, a result or a question
#[derive(clap::Args)]
pub struct Reject {
    #[command(flatten)]
    target: Target,
    /// Why; the model reads it
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

/// Answer a question, or give a paused call's result yourself
#[derive(clap::Args)]
pub struct Answer {
    #[command(flatten)]
    target: Target,
    /// What the model reads
    #[arg(allow_negative_numbers = true, required_unless_present = "reuse")]
    text: Option<String>,
    /// Give the result of the earlier call that the pause shows, and do not call again
    #[arg(long, conflicts_with = "text")]
    reuse: bool,
}

impl Approve {
    pub async fn execute(self, store: &StoreChoice) -> CommandResult {
        self.target.decide(self.args.map_or(Decision::Approve, Decision::ApproveWith), store).await
    }
}

impl Reject {
    pub async fn execute(self, store: &StoreChoice) -> CommandResult {
        self.target.decide(Decision::Reject(self.reason.unwrap_or_default()), store).await
    }
}

impl Answer {
    pub async fn execute(self, store: &StoreChoice) -> CommandResult {
        self.target.decide(self.text.map_or(Decision::Reuse, Decision::Answer), store).await
    }
}

impl Target {
    async fn decide(self, decision: Decision, store: &StoreChoice) -> CommandResult {
        let runs = store.open().await?;
        let summary = runs.summary(&self.run).await?;
        output::mask(swarm::secrets_of(&summary));
        swarm::runs_for(&runs, &summary).decide(&self.run, &self.pause, decision).await?;
        output::note(format_args!("pause {} is decided", self.pause));
        // The decision stands even if nothing more can be read.
        match self.what_is_next(&runs, store).await {
            Ok(next) => output::note(next),
            Err(error) => output::warn(error),
        }
        Ok(Exit::Done)
    }

    /// From the store's indexes alone, so that a decision costs no more in a long run.
    async fn what_is_next(&self, runs: &Runs, store: &StoreChoice) -> Result<String, korch::Error> {
        let run = &self.run;
        let summary = runs.summary(run).await?;
        let open = runs.open_pauses_of(run, MAX_COUNTED + 1).await?.len();
        let mut lines = vec![report::status_line(run, summary.status, &summary.usage)];
        if open > 0 {
            let count =
                if open > MAX_COUNTED { format!("{MAX_COUNTED}+") } else { open.to_string() };
            let show = store.command("show", &[run]);
            lines.push(format!("Pauses still open: {count}. To see them:\n  {show}"));
        }
        if open > 0 && summary.status == Status::Paused {
            let resume = store.command("resume", &[run]);
            lines.push(format!("To go on with what is decided:\n  {resume}"));
        } else {
            lines.extend(report::how_to_resume(run, summary.status, false, store));
        }
        Ok(lines.join("\n"))
    }
}
