//! `approve`, `reject` and `answer`.

use korch::{Decision, Runs, Signed, Status};
use serde_json::Value;

use crate::exit::{CommandResult, Exit, Failure};
use crate::store::StoreChoice;
use crate::{login, output, pause, report, swarm};

/// The count of the pauses that are still open stops here.
const MAX_COUNTED: usize = 99;

#[derive(clap::Args)]
struct Target {
    /// The run's id
    run: String,
    /// Who decides; it is recorded, not checked [default: your login name]
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    by: Option<String>,
}

#[derive(clap::Args)]
struct Pauses {
    /// The pause's id
    #[arg(required_unless_present = "all")]
    pause: Option<String>,
    /// Every open pause of the run that can take this decision; no call in doubt is approved so
    #[arg(long, conflicts_with = "pause")]
    all: bool,
}

/// Let a paused call run, or a result pass
#[derive(clap::Args)]
pub struct Approve {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    pauses: Pauses,
    /// Also let this tool run unasked for the rest of the run, or of its thread
    #[arg(long, conflicts_with_all = ["args", "all"])]
    always: bool,
    /// Run the call with these arguments instead
    #[arg(long, conflicts_with = "all", value_name = "JSON", value_parser = korch::parse_json)]
    args: Option<Value>,
}

/// Say no to a paused call, a result or a question
#[derive(clap::Args)]
pub struct Reject {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    pauses: Pauses,
    /// Why; the model reads it
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

/// Answer a question, or give a paused call's result yourself
#[derive(clap::Args)]
pub struct Answer {
    #[command(flatten)]
    target: Target,
    /// The pause's id
    pause: String,
    /// What the model reads
    #[arg(allow_negative_numbers = true, required_unless_present = "reuse")]
    text: Option<String>,
    /// Give the result of the earlier call that the pause shows, and do not call again
    #[arg(long, conflicts_with = "text")]
    reuse: bool,
}

impl Approve {
    pub async fn execute(self, store: &StoreChoice) -> CommandResult {
        let plain = if self.always { Decision::ApproveAlways } else { Decision::Approve };
        self.target
            .decide(self.pauses.pause, self.args.map_or(plain, Decision::ApproveWith), store)
            .await
    }
}

impl Reject {
    pub async fn execute(self, store: &StoreChoice) -> CommandResult {
        self.target
            .decide(self.pauses.pause, Decision::Reject(self.reason.unwrap_or_default()), store)
            .await
    }
}

impl Answer {
    pub async fn execute(self, store: &StoreChoice) -> CommandResult {
        self.target
            .decide(Some(self.pause), self.text.map_or(Decision::Reuse, Decision::Answer), store)
            .await
    }
}

impl Target {
    /// Decides the pause, or with none all that can take the decision.
    async fn decide(
        self,
        pause: Option<String>,
        decision: Decision,
        store: &StoreChoice,
    ) -> CommandResult {
        let runs = store.open().await?;
        let summary = runs.summary(&self.run).await?;
        output::mask(swarm::secrets_of(&summary));
        let signed = match &self.by {
            Some(name) => decision.by(name),
            None => login::sign(decision),
        };
        let runs = swarm::runs_for(&runs, &summary);
        match pause {
            Some(pause) => {
                runs.decide(&self.run, &pause, signed).await?;
                output::note(format_args!("pause {pause} is decided"));
            }
            None => self.decide_all(&runs, signed).await?,
        }
        // The decision stands even if nothing more can be read.
        match self.what_is_next(&runs, store).await {
            Ok(next) => output::note(next),
            Err(error) => output::warn(error),
        }
        Ok(Exit::Done)
    }

    async fn decide_all(&self, runs: &Runs, signed: Signed) -> Result<(), Failure> {
        let decided = runs.decide_all(&self.run, signed.clone()).await?;
        for it in &decided {
            output::note(format_args!("pause {} is decided: {}", it.id, pause::heading(it)));
        }
        let left = runs.open_pauses_of(&self.run, usize::MAX).await?;
        for it in left.iter().filter(|it| it.needs_person()) {
            let why = match it.check(signed.decision.clone()) {
                Err(refusal) => refusal.message,
                Ok(_) if pause::Doubt::of(it).is_some() => {
                    "a call in doubt is approved only by its pause's id".into()
                }
                Ok(_) => "a `deny` rule forbids it, or it has only just been raised".into(),
            };
            output::note(format_args!("pause {} is left: {} ({why})", it.id, pause::heading(it)));
        }
        if decided.is_empty() {
            let run = &self.run;
            return Err(Failure::refused(format_args!(
                "run {run} has no pause that can be decided so"
            )));
        }
        Ok(())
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
        let hint = if open > 0 && summary.status == Status::Paused {
            Some(format!("To go on with what is decided:\n  {}", store.command("resume", &[run])))
        } else {
            report::how_to_resume(run, summary.status, &[], store)
        };
        lines.extend(hint.map(|hint| report::resume_hint(&summary, hint)));
        Ok(lines.join("\n"))
    }
}
