//! What a run has had from its world: results, decisions and signals.

use std::collections::HashSet;
use std::sync::Arc;

use korch_core::{Error, ToolError, ToolOutput, Trust};
use korch_journal::state::{EffectPhase, Resolution, StepState};
use korch_journal::store::Runs;
use korch_journal::{
    Decision, Digest, Entry, PauseKind, Purpose, Recording, RunState, StepKey, ToolOutcome,
};
use serde::Serialize;
use serde_json::Value;

/// The value of a step, or its error.
type StepResult = Result<Arc<Value>, String>;

#[derive(Debug, Default, Serialize)]
pub(crate) struct Recorded {
    #[serde(skip)]
    pub calls: Vec<RecordedCall>,
    #[serde(skip)]
    pub steps: Vec<(Arc<str>, StepResult)>,
    #[serde(skip)]
    pub decisions: Vec<(Subject, Decision)>,
    #[serde(skip)]
    pub signals: Vec<(String, Value)>,
    /// Names the rest, which many cases may share.
    digest: Digest,
}

/// A call that reached its tool, with its result before any hook or reviewer saw that.
#[derive(Debug, Serialize)]
pub(crate) struct RecordedCall {
    pub tool: String,
    pub args: Value,
    pub outcome: ToolOutcome,
    /// The tool is trusted, but said that it passes outside text on.
    pub passes_outside_text: bool,
}

/// What a pause is about.
#[derive(Debug, Serialize)]
pub(crate) struct Subject {
    pub kind: PauseKind,
    /// Its tool, or else its agent.
    pub name: String,
    pub details: Value,
}

impl Subject {
    pub fn of(pause: &korch_journal::Pause) -> Self {
        Self {
            kind: pause.kind,
            name: pause.tool.clone().unwrap_or_else(|| pause.agent.clone()),
            details: serde_json::json!([pause.args, pause.question]),
        }
    }
}

impl Recorded {
    /// Takes in a run, and gives its state.
    pub fn add(&mut self, recording: &Recording) -> RunState {
        let mut state = RunState::new(recording.run_id());
        let mut answered = HashSet::new();
        for record in recording.records() {
            state.apply(record);
            if let Entry::Step(key, _) = &record.entry
                && !answered.contains(key)
                && self.add_result(&state, key).is_some()
            {
                answered.insert(key);
            }
        }
        for paused in state.pauses() {
            let (pause, Some((resolution, _))) = (&paused.pause, &paused.resolution) else {
                continue;
            };
            let decision = match resolution {
                Resolution::Signalled if pause.kind == PauseKind::Signal => {
                    let signal =
                        pause.signal.as_ref().and_then(|it| state.signal(it, pause.signal_number));
                    self.signals.extend(signal.map(|it| (it.name.clone(), it.value.clone())));
                    continue;
                }
                _ if !pause.needs_person() => continue,
                Resolution::Decided(decided) => decided.decision.clone(),
                Resolution::Expired => Decision::Reject("nobody decided in time".into()),
                Resolution::Signalled | Resolution::Withdrawn => continue,
            };
            self.decisions.push((Subject::of(pause), decision));
        }
        state
    }

    /// `None` if the step has no result yet.
    fn add_result(&mut self, state: &RunState, key: &StepKey) -> Option<()> {
        match state.step(key)? {
            StepState::Tool(step) => {
                let outcome = step.phase.outcome().filter(|_| step.tried.is_some())?;
                let conversation = state.conversation(key.0.as_str())?;
                let result = &outcome.result;
                self.calls.push(RecordedCall {
                    tool: conversation.call_of(step)?.name.clone(),
                    args: conversation.args_of(step).unwrap_or_default(),
                    passes_outside_text: result.trust == Trust::Unknown
                        && !result.from_person
                        && state.untrusted(&key.0, key.1.saturating_add(1)).is_some(),
                    outcome: outcome.clone(),
                });
            }
            StepState::Effect(step) => {
                let result = match &step.phase {
                    EffectPhase::Done(value) => Ok(value.clone()),
                    EffectPhase::Failed(error) => Err(error.message.clone()),
                    _ => return None,
                };
                self.steps.push((step.name.clone(), result));
            }
            _ => return None,
        }
        Some(())
    }

    pub fn sealed(self) -> Self {
        let digest = Digest::of(&(&self.calls, &self.steps, &self.decisions, &self.signals));
        Self { digest, ..self }
    }
}

impl RecordedCall {
    /// The result as its tool gave it.
    pub fn output(&self) -> Result<ToolOutput, ToolError> {
        let (result, text) = (&self.outcome.result, self.outcome.whole_text());
        let effects = self.outcome.effects.as_deref();
        if let Some(code) = result.error {
            let message = text.strip_prefix(&format!("{code}: ")).unwrap_or(text);
            let error = ToolError::with_code(code, message);
            let is_in_doubt = effects.is_some_and(|it| it.in_doubt);
            return Err(if is_in_doubt { error.in_doubt() } else { error });
        }
        let mut output = ToolOutput::from(result.content.clone());
        output.content.text = text.into();
        output.is_kept = result.is_kept;
        if effects.is_some_and(|it| it.is_json) {
            output.structured = serde_json::from_str(text).ok();
        }
        Ok(output)
    }
}

/// A stored run with the turns before it, oldest first, for
/// [`Case::recordings`](crate::Case::recordings). Turns that were rewound are left out, and a
/// message that steered a turn is a turn of its own.
///
/// # Errors
/// `RUN_NOT_FOUND`; `INVALID` if the conversation has imported messages, or no message at all.
pub async fn turns_up_to(runs: &Runs, run: &str) -> Result<Vec<Recording>, Error> {
    let (mut turns, mut next) = (Vec::new(), Some(run.into()));
    while let Some::<korch_core::RunId>(id) = next {
        let recording = runs.recording(&id).await?;
        let origin = recording.origin().clone();
        next = origin.after.clone();
        match origin.thread.as_ref().map(|thread| &thread.purpose) {
            Some(Purpose::Rewind(turn)) => next = runs.summary(turn).await?.after,
            Some(Purpose::Import) => {
                return Err(Error::invalid(format!(
                    "run {run} goes on from imported messages, which no case can send again"
                )));
            }
            _ if recording.has_started() => turns.push(recording),
            _ => {}
        }
    }
    if turns.is_empty() {
        return Err(Error::invalid(format!("run {run} has no turn that has started")));
    }
    turns.reverse();
    Ok(turns)
}
