//! Changes to a thread's conversation that no agent makes. Each is a run of its own, so it has its
//! place among the turns, and nothing that was done is lost.

use std::collections::BTreeMap;
use std::sync::Arc;

use korch_core::{Content, Context, Error, ErrorCode, Message, RunId, Trust, Usage};

use super::stored::StoredThread;
use crate::digest::Digest;
use crate::record::{Inheritance, Origin, Purpose, Record, RunEntry, Stop};
use crate::state::{RunState, RunSummary};
use crate::status::Status;
use crate::transcript::Transcript;

const MAX_IMPORT_BYTES: usize = 128 << 20;

impl StoredThread {
    /// Adds a conversation that was held elsewhere, for every agent to go on with. No model is
    /// called. The labels are added to the thread's, and a context takes the place of its own.
    ///
    /// # Errors
    /// `RUN_BUSY` while a turn has not ended. `INVALID` if there is no message, a reply is empty, a
    /// call is not followed by its result, or they are over 128 MiB as JSON.
    pub async fn import(
        &self,
        messages: impl IntoIterator<Item = Message>,
        labels: &BTreeMap<String, String>,
        mut context: Option<Context>,
    ) -> Result<RunId, Error> {
        let mut messages: Vec<_> = messages.into_iter().collect();
        if !Transcript::is_valid(&messages) {
            let why = "the messages cannot be imported: there has to be one, no reply may be empty, and each call has to be followed by its result";
            return Err(Error::invalid(why));
        }
        Error::check_size("the import", serde_json::to_vec(&messages)?.len(), MAX_IMPORT_BYTES)?;
        for message in &mut messages {
            message.mask(self.runs.secrets());
            // It counted another conversation, and would misjudge how full this one is.
            if let Message::Assistant(reply) = message {
                Arc::make_mut(reply).usage = Usage::default();
            }
            // Whoever wrote the import could make a result say anything of itself.
            if let Message::Tool(result) = message {
                let result = Arc::make_mut(result);
                (result.trust, result.from_person) = (Trust::Untrusted, false);
            }
        }
        if let Some(context) = &mut context {
            context.mask(self.runs.secrets());
        }
        let mut latest = self.sealed_latest().await?;
        latest.context = context.unwrap_or(latest.context);
        latest.labels.extend(labels.clone());
        latest.labels.retain(|_, value| !value.is_empty());
        let title = format!("({} imported messages)", messages.len());
        self.add_change(latest, Purpose::Import, title, RunEntry::Imported(messages.into())).await
    }

    /// Takes the conversation back to before this turn, and returns that turn's message: send it
    /// again to regenerate, or another to edit. A turn that is under way is cancelled first.
    ///
    /// The later turns stay in the store, and count in its usage. What they did is not undone, so
    /// the same call again waits for a person, who is shown the earlier result.
    ///
    /// # Errors
    /// `RUN_NOT_FOUND` unless it is a turn of this thread; `INVALID` for a message that steered
    /// another turn; `RUN_BUSY` if a message comes meanwhile.
    pub async fn rewind(&self, turn: &str) -> Result<Content, Error> {
        self.summary(turn).await?;
        let state = self.runs.state(turn).await?;
        if let Some(taker) = self.taker_of(&turn.into()).await? {
            return Err(Error::invalid(format!(
                "message {turn} is part of turn {taker}: rewind that"
            )));
        }
        self.cancel().await?;
        let latest = self.sealed_latest().await?;
        let mut inheritance = match &state.origin().after {
            Some(earlier) => {
                Inheritance::clone(self.runs.history_after(earlier).await?.inheritance())
            }
            None => Inheritance::default(),
        };
        inheritance.taken.clear();
        let mut later = Some(latest.run_id.clone());
        while let Some(run) = later.take() {
            let recording = self.runs.own_records(&run).await?;
            for call in recording.side_effects_after(&RunState::new("")) {
                if !inheritance.earlier_calls.iter().any(|known| known.is(&call)) {
                    inheritance.earlier_calls.push(call);
                }
            }
            later = recording.origin().after.clone().filter(|_| *run != *turn);
        }
        let checkpoint = RunEntry::Checkpoint(inheritance.into());
        let title = format!("(rewound to before {turn})");
        self.add_change(latest, Purpose::Rewind(turn.into()), title, checkpoint).await?;
        Ok(Content::clone(&state.origin().objective))
    }

    /// Its latest run, ready to be followed. That of an empty thread has no id.
    async fn sealed_latest(&self) -> Result<RunSummary, Error> {
        let Some(latest) = self.latest().await? else { return Ok(RunSummary::new("")) };
        self.runs.seal(&latest).await.map_err(|error| self.busy(error))?;
        Ok(latest)
    }

    async fn add_change(
        &self,
        RunSummary { run_id, labels, context, .. }: RunSummary,
        purpose: Purpose,
        title: String,
        change: RunEntry,
    ) -> Result<RunId, Error> {
        let origin = Origin {
            objective: Content::from(title).into(),
            nonce: Digest::random(),
            after: Some(run_id).filter(|id| !id.is_empty()),
            thread: Some(self.place(purpose)?),
            forked_from: None,
            client: None,
            is_rehearsal: false,
            context,
        };
        let records = vec![
            Record::of_run(RunEntry::Created(origin.into())),
            Record::labels(&labels, self.runs.secrets()),
            Record::of_run(change),
            Record::of_run(RunEntry::Opened(None)),
            Record::of_run(RunEntry::Stopped(Stop::new(Status::Completed).into())),
        ];
        let id = RunId::from(Digest::random().to_string());
        let created = self.runs.store().create(&id, records).await;
        created.map_err(|error| self.busy(error))?.release().await;
        Ok(id)
    }

    fn busy(&self, error: Error) -> Error {
        match error.code {
            ErrorCode::RunBusy => {
                let why = format!("thread {} has a turn that has not ended", self.id);
                Error::new(ErrorCode::RunBusy, why).with_source(error)
            }
            _ => error,
        }
    }
}
