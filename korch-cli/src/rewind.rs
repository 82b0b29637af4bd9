//! Takes a thread back, for `korch rewind` and for a chat's `/undo` and `/retry`.

use korch::journal::RunState;
use korch::store::RunSummary;
use korch::{Content, RunId, StoredThread};

use crate::exit::Failure;
use crate::output::{self, brief};

const WIDTH: usize = 100;

/// What a rewind has taken out of a thread's conversation.
pub struct TakenBack {
    /// The turn's message, and then those that steered it.
    messages: Vec<Content>,
    /// The thread's other runs that had not ended.
    cancelled: Vec<RunSummary>,
}

pub async fn last_turn(thread: &StoredThread) -> Result<RunId, Failure> {
    let last = thread.turns(None, 1).await?.pop();
    Ok(last.ok_or_else(|| Failure::refused("there is no turn to take back"))?.report.run_id)
}

impl TakenBack {
    /// Rewinds the thread to before this turn.
    pub async fn from(thread: &StoredThread, turn: &str) -> Result<Self, Failure> {
        let mut cancelled = thread.unfinished().await?;
        thread.rewind(turn).await?;
        let state = thread.runs().state(turn).await.map_err(Failure::failed)?;
        cancelled
            .retain(|it| *it.run_id != *turn && !state.taken_steers().any(|id| *id == it.run_id));
        Ok(Self { messages: messages_of(&state), cancelled })
    }

    /// Names each message after these words, and each run that was cancelled on the way.
    pub fn tell(&self, lead: &str) {
        let short = |text: &str| brief(&output::masked(text), WIDTH);
        for run in &self.cancelled {
            let RunSummary { run_id, status, objective, .. } = run;
            let objective = short(objective);
            output::note(format_args!("Cancelled run {run_id}, which was {status}: {objective}"));
        }
        for message in &self.messages {
            output::note(format_args!("{lead}: {}", short(&message.text)));
        }
    }

    /// All the messages as one, so that an agent has them all before it acts again.
    pub fn into_message(self) -> Content {
        joined(self.messages)
    }
}

/// What a rewind of this turn would give to send again.
pub fn message_of(turn: &RunState) -> Content {
    joined(messages_of(turn))
}

fn messages_of(turn: &RunState) -> Vec<Content> {
    let steers = turn.taken_steers().filter_map(|id| Some(&turn.steer(id)?.content));
    [&turn.origin().objective].into_iter().chain(steers).map(|it| Content::clone(it)).collect()
}

fn joined(messages: Vec<Content>) -> Content {
    let joined = messages.into_iter().reduce(|mut all, next| {
        all.push_text("\n\n");
        all.append(&next);
        all
    });
    joined.unwrap_or_default()
}
