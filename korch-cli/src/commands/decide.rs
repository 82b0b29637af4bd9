//! `approve`, `reject` and `answer`.

use korch::{Decision, Status};
use serde_json::Value;

use crate::exit::{Exit, Outcome};
use crate::store::StoreChoice;
use crate::{output, report, swarm};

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
    #[arg(long, value_name = "JSON", value_parser = |text: &str| text.parse::<Value>())]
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
    #[arg(allow_negative_numbers = true)]
    text: String,
}

impl Approve {
    pub async fn execute(self, store: &StoreChoice) -> Outcome {
        self.target.decide(self.args.map_or(Decision::Approve, Decision::ApproveWith), store).await
    }
}

impl Reject {
    pub async fn execute(self, store: &StoreChoice) -> Outcome {
        self.target.decide(Decision::Reject(self.reason.unwrap_or_default()), store).await
    }
}

impl Answer {
    pub async fn execute(self, store: &StoreChoice) -> Outcome {
        self.target.decide(Decision::Answer(self.text), store).await
    }
}

impl Target {
    async fn decide(self, decision: Decision, store: &StoreChoice) -> Outcome {
        let runs = store.open().await?;
        let secrets = swarm::secrets_of(&runs.summary(&self.run).await?);
        output::mask(secrets.clone());
        let runs = runs.masking(secrets);
        runs.decide(&self.run, &self.pause, decision).await?;
        output::note(format_args!("pause {} is decided", self.pause));
        // The decision stands even if nothing more can be read.
        match runs.report(&self.run).await {
            Ok(report) if report.status == Status::Paused && !report.pauses.is_empty() => {
                output::note(format_args!(
                    "Pauses still open: {}. To see them:\n  {}\nTo go on with what is decided:\n  {}",
                    report.pauses.len(),
                    store.command("show", &[&self.run]),
                    store.command("resume", &[&self.run]),
                ));
            }
            Ok(report) => output::note(report::standing(&report, Some(store))),
            Err(error) => output::warn(error),
        }
        Ok(Exit::Done)
    }
}
