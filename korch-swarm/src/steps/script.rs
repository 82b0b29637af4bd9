//! The tool `run_code`. A script's calls are the steps of a conversation of their own, and it gets
//! their results in the order of their records, so it does the same each time that it is run.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use foldhash::HashMap;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt};
use korch_core::{Error, ErrorCode, Message, Reply, ToolCall, ToolError};
use korch_journal::state::{ScriptEvent, StepState, ToolPhase, ToolStep};
use korch_journal::{
    AgentEntry, CallSource, Digest, Pause, PauseKind, Record, ToolEntry, ToolOutcome,
};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::activation::Scope;
use super::call::{Call, Handling};
use super::calls::{cause_among, request};
use super::repeats::WINDOW;
use super::step::{Kind, Step};
use crate::definition::{Engine, Script, ScriptCall, ScriptResult};
use crate::in_flight::InFlight;

/// How many calls of one script run at once. Those that wait for a pause do not count.
const MAX_RUNNING: usize = 16;

const DIVERGED: &str = "the script was run again after a break, and did not make the same calls";

/// What the model reads of a script, or why that has failed.
type ScriptEnd = Result<String, String>;

/// What the calls of one script share.
struct Desk {
    scope: Arc<Scope>,
    slots: Semaphore,
    /// The latest calls and results as a model would have them, to notice a script that is stuck.
    recent: Mutex<VecDeque<Message>>,
}

type Made = (u32, Result<ToolOutcome, Error>);

/// The calls of one script on their way.
struct Calls<'a> {
    desk: &'a Desk,
    /// Of the call that runs the script.
    id: &'a str,
    running: InFlight<BoxFuture<'a, Made>>,
    /// The results that the script has yet to be given.
    returned: HashMap<u32, ToolOutcome>,
    errors: Vec<Error>,
    /// How many calls the script has made in this run of it.
    made: u32,
    /// How many of the journal's events of the script it has come past.
    seen: usize,
    /// What the model has to be told beside the script's result, by the number of its call.
    notes: BTreeMap<u32, String>,
}

impl Call<'_> {
    /// Runs a script until every call that it has made has ended.
    pub(super) fn run_script<'a>(
        &'a self,
        state: &'a ToolStep,
        engine: &'a Engine,
        code: &'a str,
    ) -> BoxFuture<'a, Result<ScriptEnd, Error>> {
        Box::pin(async move {
            if let Err(error) = self.step.check_live() {
                // A replay has the calls, and comes to rest at their pauses.
                return self.revisit_script().await.and(Err(error));
            }
            let desk = self.desk();
            let (journal, path) = (desk.scope.journal(), &desk.scope.path);
            if journal.state().script(path).is_none() {
                let seed = u32::from_str_radix(&Digest::random().to_string()[..8], 16);
                let entry = AgentEntry::Script(seed.unwrap_or_default());
                journal.push(Record::of_agent(path.clone(), entry));
            }
            if let Some(source) = self.steered_by(state) {
                desk.scope.mark_untrusted(0, source);
            }
            let mut calls = Calls::new(&desk, &self.call.id);
            let past = journal.state().script(path).map(|it| (it.seed, it.began, it.events.len()));
            let end = match (desk.failure(), past.unwrap_or_default()) {
                (Some(why), _) => Err(why.to_string()),
                (None, (seed, began, recorded)) => {
                    let end = calls.follow(engine.0.load(code, seed, began), recorded).await;
                    end.inspect_err(|why| calls.give_up(why))
                }
            };
            let notes = calls.finish().await?;
            let made = || journal.state().script_side_effects(path);
            let made = || made().unwrap_or_else(|| "It has changed nothing.".into());
            Ok(match end {
                Ok(text) if text.is_empty() => {
                    Ok(format!("The script has returned and logged nothing. {}{notes}", made()))
                }
                Ok(text) => Ok(text + &notes),
                Err(why) => Err(format!("{why}\n{}", made())),
            })
        })
    }

    /// Goes over the calls that the journal has of the script, without running it.
    pub(super) async fn revisit_script(&self) -> Result<(), Error> {
        Calls::new(&self.desk(), &self.call.id).finish().await.map(drop)
    }

    fn desk(&self) -> Desk {
        let path = self.step.scope.path.child(self.step.number());
        let scope = Scope { path, ..Scope::clone(&self.step.scope) }.into();
        Desk { scope, slots: Semaphore::new(MAX_RUNNING), recent: Mutex::default() }
    }
}

impl Desk {
    fn call<'a>(&self, number: u32, written: &'a ToolCall) -> Call<'a> {
        let mut call = Call::new(Step::new(self.scope.clone(), number), written);
        call.is_scripted = true;
        if call.tool().is_some_and(|tool| !tool.is_for_scripts()) {
            let why = format!("a script cannot call `{}`: call it yourself", written.name);
            call.refusal = Some(ToolError::with_code(ErrorCode::ToolAccessDenied, why));
        }
        call
    }

    async fn make(&self, number: u32, written: &ToolCall) -> Result<ToolOutcome, Error> {
        let mut call = self.call(number, written);
        if let Some(checked) = call.check_guard() {
            checked.await?;
        }
        loop {
            self.drop_if_moot(&call)?;
            let state = call.state()?;
            if let Some(pause) = pause_of(&state) {
                call.step.end_of(pause).await?;
            }
            // Before the checks, since a doubt may arise while the call waits for its turn.
            let slot = match state.phase {
                ToolPhase::Done(_) => None,
                _ => self.slots.acquire().await.ok(),
            };
            self.drop_if_moot(&call)?;
            let recent = Vec::from_iter(self.recent.lock().iter().cloned());
            if let Some(outcome) = call.advance(&recent).await? {
                return Ok(outcome);
            }
            // At once, so that the call which gets the slot knows of this result.
            if let ToolPhase::Done(outcome) = call.state()?.phase {
                self.remember(written, &outcome);
            }
            drop(slot);
        }
    }

    fn failure(&self) -> Option<Arc<str>> {
        self.scope.journal().state().script(&self.scope.path)?.failure.clone()
    }

    /// A script that has failed begins no call, and keeps nobody waiting.
    fn drop_if_moot(&self, call: &Call<'_>) -> Result<(), Error> {
        let state = call.state()?;
        if is_unmade(&state) && self.failure().is_some() {
            call.step.check_live()?;
            if let Some(pause) = pause_of(&state) {
                self.scope.run().withdraw(pause);
            }
            let why = ToolError::new("the call was not made, since its script had failed");
            call.record(ToolEntry::Finished(call.outcome(Err(why), &Handling::default())));
        }
        Ok(())
    }

    fn remember(&self, call: &ToolCall, outcome: &ToolOutcome) {
        let mut recent = self.recent.lock();
        let excess = recent.len().saturating_sub(2 * (WINDOW - 1));
        recent.drain(..excess);
        recent.push_back(Message::Assistant(Reply::calling([call.clone()]).into()));
        recent.push_back(Message::Tool(outcome.result.clone()));
    }
}

impl<'a> Calls<'a> {
    /// Begins with the calls that the journal has. They come to their ends whatever the script does.
    fn new(desk: &'a Desk, id: &'a str) -> Self {
        let mut calls = Self {
            desk,
            id,
            running: InFlight::default(),
            returned: HashMap::default(),
            errors: Vec::new(),
            made: 0,
            seen: 0,
            notes: BTreeMap::new(),
        };
        let state = desk.scope.journal().state();
        let steps =
            state.conversation(desk.scope.path.as_str()).into_iter().flat_map(|it| it.steps());
        for (number, step) in steps {
            if let StepState::Tool(ToolStep { call: CallSource::Direct(call), phase, .. }) = step {
                if let ToolPhase::Done(outcome) = phase {
                    desk.remember(call, outcome);
                }
                calls.start(number, call.clone());
            }
        }
        calls
    }

    fn start(&mut self, number: u32, call: Arc<ToolCall>) {
        let desk = self.desk;
        self.running.push(async move { (number, desk.make(number, &call).await) }.boxed());
    }

    /// Runs the script, and makes its calls. The first `recorded` events are from an earlier run of it.
    async fn follow(&mut self, mut script: Box<dyn Script>, recorded: usize) -> ScriptEnd {
        let mut results = Vec::new();
        loop {
            let working = self.desk.scope.activation.activity.work();
            let mut computing = script.resume(results, recorded > 0 && self.seen <= recorded);
            let wanted = loop {
                tokio::select! {
                    biased;
                    wanted = &mut computing => break wanted?,
                    Some(made) = self.running.next() => self.keep(made),
                }
            };
            drop((computing, working));
            wanted.into_iter().try_for_each(|call| self.request(call))?;
            results = loop {
                let results = self.next_results(recorded);
                if !self.errors.is_empty() {
                    return Err(String::new());
                } else if !results.is_empty() {
                    break results;
                }
                match self.running.next().await {
                    Some(made) => self.keep(made),
                    None if self.has_skipped_calls() => return Err(DIVERGED.into()),
                    None => return script.finish(),
                }
                while let Some(Some(made)) = self.running.next().now_or_never() {
                    self.keep(made);
                }
            };
        }
    }

    /// Records the script's failure, and wakes the calls that it has made moot.
    fn give_up(&self, why: &str) {
        let scope = &self.desk.scope;
        if !self.errors.is_empty() {
            return;
        }
        let entry = AgentEntry::ScriptFailed(scope.secrets().mask(why).into());
        scope.journal().push(Record::of_agent(scope.path.clone(), entry));
        let moot: Vec<_> = {
            let state = scope.journal().state();
            let steps =
                state.conversation(scope.path.as_str()).into_iter().flat_map(|it| it.steps());
            let pause = |(_, step): (u32, &StepState)| match step {
                StepState::Tool(call) if is_unmade(call) => pause_of(call).cloned(),
                _ => None,
            };
            steps.filter_map(pause).collect()
        };
        moot.iter().for_each(|pause| scope.run().withdraw(pause));
        scope.journal().wake_waiters();
    }

    fn has_skipped_calls(&self) -> bool {
        let state = self.desk.scope.journal().state();
        let script = state.conversation(self.desk.scope.path.as_str());
        script.and_then(|it| it.steps().next_back()).is_some_and(|(last, _)| last > self.made)
    }

    fn request(&mut self, ScriptCall { tool, args }: ScriptCall) -> Result<(), String> {
        self.made = self.made.saturating_add(1);
        let secrets = self.desk.scope.secrets();
        let written = ToolCall::new(secrets.mask(&tool), &*secrets.mask(&args));
        let written = Arc::new(written.with_id(format!("{}.{}", self.id, self.made)));
        let call = self.desk.call(self.made, &written);
        let kind = Kind::DirectCall { tool: &written.name, args: written.arguments.as_str() };
        if let Some(recorded) = call.step.state() {
            return if Kind::of(&recorded) == kind { Ok(()) } else { Err(DIVERGED.into()) };
        }
        match request(&call, kind, || CallSource::Direct(written.clone())) {
            Ok(_) => self.start(self.made, written.clone()),
            Err(error) => self.errors.push(error),
        }
        Ok(())
    }

    fn keep(&mut self, (number, made): Made) {
        match made {
            Ok(outcome) => _ = self.returned.insert(number, outcome),
            Err(error) => self.errors.push(self.desk.scope.activation.fail(error)),
        }
    }

    /// The results that come next in the journal's order. Recorded and new ones do not go together.
    fn next_results(&mut self, recorded: usize) -> Vec<ScriptResult> {
        let state = self.desk.scope.journal().state();
        let events = state.script(&self.desk.scope.path).map_or(&[][..], |it| &it.events);
        let mut results = Vec::new();
        while let Some(event) = events.get(self.seen) {
            if self.seen == recorded && !results.is_empty() {
                break;
            }
            if let ScriptEvent::Returned(call, now) = *event {
                let Some(outcome) = self.returned.remove(&call) else { break };
                let effects = outcome.effects.as_deref();
                if let Some(args) = effects.and_then(|it| it.edited.as_ref()) {
                    let tool = &outcome.result.tool;
                    let note = format!(
                        "\n[A person changed a call of `{tool}`. It was made with: {args}]"
                    );
                    self.notes.insert(call, note);
                }
                let (text, error) = (outcome.whole_text().into(), outcome.result.error);
                let is_json = effects.is_some_and(|it| it.is_json);
                results.push(ScriptResult { call, text, is_json, error, now });
            }
            self.seen += 1;
        }
        results
    }

    /// Each call that has begun runs to its end even if the script has failed, so that no side effect is cut off.
    async fn finish(mut self) -> Result<String, Error> {
        while let Some(made) = self.running.next().await {
            self.keep(made);
        }
        cause_among(self.errors.iter()).cloned().map_or(Ok(self.notes.into_values().collect()), Err)
    }
}

fn pause_of(call: &ToolStep) -> Option<&Arc<Pause>> {
    match &call.phase {
        ToolPhase::AwaitingApproval => call.approval.as_ref(),
        ToolPhase::Waiting(pause) => Some(pause),
        ToolPhase::AwaitingReview(review) => Some(&review.1),
        _ => None,
    }
}

/// Whether a call has done nothing yet but wait.
fn is_unmade(call: &ToolStep) -> bool {
    match &call.phase {
        ToolPhase::New | ToolPhase::AwaitingApproval => call.tried.is_none(),
        ToolPhase::Waiting(pause) => pause.kind != PauseKind::Pending,
        _ => false,
    }
}
