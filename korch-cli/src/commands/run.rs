use std::path::PathBuf;

use clap::builder::NonEmptyStringValueParser;
use korch::file::SwarmFile;
use korch::{Busy, Content, Launch, Runs};

use crate::attach::Attachments;
use crate::exit::{CommandResult, Failure};
use crate::follow::Follow;
use crate::labels::Labelling;
use crate::store::{StoreChoice, check_unused};
use crate::swarm;
use crate::temporal::TemporalChoice;
use crate::work::Message;

/// Run a swarm file
#[derive(clap::Args)]
pub struct Run {
    /// The swarm file
    file: PathBuf,
    /// What the swarm is to do [default: the file's `objective`, unless the thread has turns]
    objective: Option<String>,
    /// Name the run; an id in use is refused, but for the same message to the same thread [default: a random one]
    #[arg(long, value_name = "ID")]
    run_id: Option<String>,
    /// Go on with the conversations of this run, which has ended
    #[arg(long, value_name = "RUN", requires = "objective")]
    after: Option<String>,
    /// Send the objective to this thread, as its next message
    #[arg(long, value_name = "ID", conflicts_with = "after", value_parser = NonEmptyStringValueParser::new())]
    thread: Option<String>,
    /// What becomes of the message while a turn is running or paused [default: queue]
    #[arg(long, value_name = "HOW", requires = "thread")]
    if_busy: Option<IfBusy>,
    #[command(flatten)]
    labelling: Labelling,
    #[command(flatten)]
    attachments: Attachments,
    /// Use this in place of the file's `model`: a key of `models`, or provider/name
    #[arg(long)]
    model: Option<String>,
    #[command(flatten)]
    follow: Follow,
    #[command(flatten)]
    temporal: TemporalChoice,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum IfBusy {
    /// It gets a turn of its own, in order
    Queue,
    /// It joins that turn before its next model call
    Steer,
    /// It cancels that turn, and then gets its own
    Interrupt,
    /// It is refused, and not kept
    Reject,
}

impl From<IfBusy> for Busy {
    fn from(how: IfBusy) -> Self {
        match how {
            IfBusy::Queue => Self::Queue,
            IfBusy::Steer => Self::Steer,
            IfBusy::Interrupt => Self::Interrupt,
            IfBusy::Reject => Self::Reject,
        }
    }
}

impl Run {
    pub async fn execute(self, store: &StoreChoice) -> CommandResult {
        let file = swarm::load(&self.file, self.model.as_deref())?;
        let objective = self.objective(&file)?;
        let labels =
            self.labelling.with_own(&file, self.model.as_deref(), self.objective.is_none())?;
        let runs = store.open().await?;
        // A message may be sent again with its id.
        check_unused(&runs, self.run_id.as_deref().filter(|_| self.thread.is_none())).await?;
        self.check_message(&runs, store).await?;
        if let Some(earlier) = &self.after {
            runs.summary(earlier).await?;
        }
        let place = self.temporal.placement(&runs).await?;
        let store = &self.temporal.hinting(store);
        swarm::with_swarm(&file, Some(runs), async |swarm, connected| {
            swarm::announce(connected);
            if let Some(thread) = &self.thread {
                let thread = place.thread(labels.thread(swarm, thread));
                let if_busy = self.if_busy.map(Busy::from).unwrap_or_default();
                let message = Message { content: objective, id: self.run_id.clone(), if_busy };
                return self.follow.send(&thread, message, store).await;
            }
            let launch = labels.launch(swarm.run(objective), self.after.as_deref());
            let launch = self.run_id.iter().fold(launch, Launch::id);
            self.follow.follow(place.launch(launch), Some(store)).await
        })
        .await
    }

    /// The file's objective opens a thread. Sent again by a slip, it would have its work done twice.
    async fn check_message(&self, runs: &Runs, store: &StoreChoice) -> Result<(), Failure> {
        let (None, Some(id)) = (&self.objective, &self.thread) else { return Ok(()) };
        let thread = runs.thread(id);
        let is_retry = match &self.run_id {
            Some(run) => thread.summary(run).await.is_ok(),
            None => false,
        };
        if is_retry || thread.turns(None, 1).await?.is_empty() {
            return Ok(());
        }
        let mut why = format!(
            "thread {id} has turns, so the file's objective is not sent again: give a message after \
             the file's name"
        );
        if let Some(turn) = thread.unfinished().await?.first().filter(|turn| !turn.is_held) {
            let resume = store.command("resume", &[&turn.run_id]);
            why += &format!(", or go on with its {} turn:\n  {resume}", turn.status);
        }
        Err(Failure::refused(why))
    }

    fn objective(&self, file: &SwarmFile) -> Result<Content, Failure> {
        let text = self.objective.as_ref().or(file.objective.as_ref()).ok_or_else(|| {
            Failure::refused(
                "there is no objective: give one after the file's name, or in the file",
            )
        })?;
        Ok(self.attachments.read()?.into_iter().fold(Content::from(text), Content::file))
    }
}
