//! The step log of a replay: a resume of a run whose outputs were taken away, in which nothing may
//! be done live and every record is held against the swarm as it is now.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use foldhash::{HashMap, HashSet};
use korch_core::{Content, Error, ErrorCode, ToolSpec, unified_diff};
use korch_journal::state::{AgentPhase, ConversationState};
use korch_journal::{
    Digest, Edition, Ending, Event, EventKind, EventSender, Journal, ModelConfig, Path, Recording,
    Rewording, RunState, SharedContent, Status, StepKey,
};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::input::as_text;
use super::log::{Audit, RecordedRequest, StepLog};

/// How much of a difference is shown.
const MAX_DIFFERENCE_BYTES: usize = 8000;

pub(crate) struct Replay {
    journal: Journal,
    recorded: RunState,
    objective: Arc<Content>,
    tools: HashMap<String, Arc<ToolSpec>>,
    /// The steps from before the swarm got the wording that it has now, and its latest rules.
    before_wording: HashSet<StepKey>,
    before_rules: HashSet<StepKey>,
    /// The last step that each conversation has come to.
    visited: Mutex<HashMap<Path, u32>>,
    /// The recorded and the present configurations that were found to agree.
    compared: Mutex<HashSet<(Digest, Digest)>>,
    state_uses: AtomicUsize,
    renewal: Option<Arc<Mutex<Renewal>>>,
}

/// The changes of wording that a replay has taken, in place of failing on them.
#[derive(Default)]
pub(crate) struct Renewal {
    pub rewording: Rewording,
    pub differences: Vec<String>,
    known: HashSet<Digest>,
}

impl Replay {
    /// With an `objective`, the swarm gets that in place of the recorded one.
    pub fn new(
        recording: Recording,
        objective: Option<Content>,
        edition: Option<Edition>,
        renewal: Option<Arc<Mutex<Renewal>>>,
        events: Option<EventSender>,
    ) -> Self {
        let recorded = recording.state();
        let last = recorded.shape().and_then(|shape| shape.edition);
        // A swarm that has changed again since is held to every step.
        let before_mend = |part: fn(&Edition) -> Digest| {
            let is_as_mended = last.as_ref().map(part) == edition.as_ref().map(part);
            if is_as_mended { recording.steps_before_mend(part) } else { HashSet::default() }
        };
        Self {
            objective: objective.map_or_else(|| recording.origin().objective.clone(), Arc::new),
            tools: recorded.shown_tools(),
            before_wording: before_mend(|edition| edition.wording),
            before_rules: before_mend(|edition| edition.rules),
            recorded,
            journal: Journal::new(recording.without_endings(), events),
            visited: Mutex::default(),
            compared: Mutex::default(),
            state_uses: AtomicUsize::new(0),
            renewal,
        }
    }

    /// Fails if two texts differ, unless the recording is being renewed.
    fn same_words(
        &self,
        what: &str,
        recorded: &str,
        now: &str,
        take: impl FnOnce(&mut Rewording),
    ) -> Result<(), String> {
        let Some(renewal) = self.renewal.as_ref().filter(|_| recorded != now) else {
            return same(what, recorded, now);
        };
        let Renewal { rewording, differences, known } = &mut *renewal.lock();
        take(rewording);
        if known.insert(Digest::of(&(recorded, now))) {
            differences.extend(same(what, recorded, now).err());
        }
        Ok(())
    }

    /// The recorded tools stand in for the servers, as far as the permissions are the same.
    fn check_tools(
        &self,
        config: &ModelConfig,
        request: &RecordedRequest<'_>,
    ) -> Result<(), String> {
        let lists = config.tool_lists().filter_map(|list| self.recorded.tools(list));
        for recorded in lists.flat_map(|list| list.iter()).filter_map(|it| self.tools.get(&it.name))
        {
            if request.gate.hides(&recorded.name) && !self.before_rules.contains(request.step) {
                return same("list of tools", &recorded.name, "");
            }
            // korch's own tools may stand in for absent tools of their names.
            let present = request.tools.get(&recorded.name);
            let Some(present) = present.filter(|it| it.spec != *recorded && !it.is_optional) else {
                continue;
            };
            let [then, now] = [recorded, &present.spec].map(|spec| json!(spec));
            let [then_text, now_text] = [&then, &now].map(|spec| format!("{spec:#}"));
            if without_words(then) != without_words(now) {
                return same("tool", &then_text, &now_text);
            }
            self.same_words("tool", &then_text, &now_text, |new| {
                new.tools.insert(recorded.name.clone(), present.spec.clone());
            })?;
        }
        Ok(())
    }

    /// Whether the agent of this path, or one that it works for, failed and the run went on.
    fn went_on_without(&self, path: &Path) -> bool {
        let mut endings =
            path.outward().skip(1).filter_map(|path| self.recorded.conversation(path)?.ending());
        endings.any(|ending| ending.error.is_some())
    }
}

impl StepLog for Replay {
    fn journal(&self) -> &Journal {
        &self.journal
    }

    fn objective(&self) -> Arc<Content> {
        self.objective.clone()
    }

    fn divergence(&self) -> ErrorCode {
        ErrorCode::ReplayDiverged
    }

    fn check_live(&self) -> Result<(), String> {
        Err("the recording does not have this step, or not its end".into())
    }

    fn start_agent(&self, path: &Path, agent: &Arc<str>) -> Result<(), Error> {
        if self.recorded.conversation(path.as_str()).is_none_or(|it| it.phase == AgentPhase::New) {
            return Err(diverged(format!("agent `{path}` runs now, and did not in the recording")));
        }
        self.journal.emit(|| Event::new(agent.clone(), path.clone(), EventKind::AgentStarted));
        Ok(())
    }

    fn visit(&self, StepKey(path, number): &StepKey) {
        self.visited.lock().insert(path.clone(), *number);
    }

    fn audit(&self) -> Option<&dyn Audit> {
        Some(self)
    }

    fn check_message(
        &self,
        step: &StepKey,
        recorded: &SharedContent,
        now: &Arc<Content>,
    ) -> Result<(), String> {
        let objective = &self.recorded.origin().objective;
        let has_objective = recorded.0.iter().any(|piece| Arc::ptr_eq(piece, objective));
        self.same_words("message", &show(&recorded.join()), &show(now), |new| {
            if has_objective && *objective != self.objective {
                new.objective = Some(self.objective.clone());
            } else {
                new.messages.insert(step.clone(), now.clone());
            }
        })
    }

    fn check_request(&self, request: RecordedRequest<'_>) -> Result<(), String> {
        let Some(digest) = request.recorded else { return Ok(()) };
        let pair = (digest, request.now.digest);
        if self.before_wording.contains(request.step) || self.compared.lock().contains(&pair) {
            return Ok(());
        }
        let lacks = || "the recording lacks this request's instructions".to_owned();
        let (config, now) =
            (self.recorded.config(digest).ok_or_else(lacks)?, &request.now.recorded);
        let [then_text, now_text] = [config, now].map(|it| describe(it));
        let form = |it: &ModelConfig| (it.agent.clone(), without_words(json!(it.output)));
        if form(config) != form(now) {
            same("request", &then_text, &now_text)?;
        }
        self.same_words("request", &then_text, &now_text, |new| {
            let ModelConfig { instructions, mounts, output, .. } = ModelConfig::clone(now);
            let config = ModelConfig { instructions, mounts, output, ..ModelConfig::clone(config) };
            new.configs.insert(request.step.clone(), config.into());
        })?;
        self.check_tools(config, &request)?;
        if then_text == now_text && !self.before_rules.contains(request.step) {
            self.compared.lock().insert(pair);
        }
        Ok(())
    }

    fn check_past_limit(&self, limit: Error) -> Result<(), Error> {
        Err(limit)
    }

    fn first_unvisited(&self, path: &Path) -> Option<StepKey> {
        let mut conversations = self.recorded.with_branches(path);
        // Once a branch has failed or was dropped, timing decided how far the others came.
        let is_cut_short = |conversation: &ConversationState| {
            let last = conversation.steps().next_back();
            last.is_some_and(|(_, step)| !step.has_ended() || step.failure().is_some())
        };
        if conversations.iter().skip(1).any(|(_, branch)| is_cut_short(branch)) {
            conversations.truncate(1);
        }
        let visited = self.visited.lock();
        conversations.into_iter().find_map(|(path, conversation)| {
            let last = visited.get(path).copied().unwrap_or(0);
            let mut numbers = conversation.steps().map(|(number, _)| number);
            let unvisited = numbers.find(|number| *number > last && *number != StepKey::OUTPUT)?;
            Some(StepKey(path.clone(), unvisited))
        })
    }

    fn check_ending(&self, path: &Path, agent: &str, ending: &Ending) -> Result<(), Error> {
        match self.recorded.ending(path) {
            Some(recorded) if recorded.output != ending.output => {
                let difference = difference(&as_text(&recorded.output), &as_text(&ending.output));
                Err(diverged(format!(
                    "agent `{agent}` gives another output than recorded:\n{difference}"
                )))
            }
            // What an agent is told may be renewed, and must not hide an edge that no longer fires.
            Some(recorded) if self.renewal.is_some() && recorded.matched != ending.matched => {
                Err(diverged(format!("other edges of agent `{agent}` fire than in the recording")))
            }
            _ => Ok(()),
        }
    }

    fn check_completion(&self, answer: &[Arc<str>]) -> Result<(), Error> {
        let replayed = self.journal.state();
        for (path, conversation) in self.recorded.conversations() {
            if conversation.ending().is_some()
                && replayed.ending(path).is_none()
                && !self.went_on_without(path)
            {
                return Err(diverged(format!(
                    "agent `{path}` ran in the recording, and does not run now"
                )));
            }
        }
        match self.recorded.stop() {
            Some(stop) if stop.status == Status::Completed && stop.answer != answer => {
                let [then, now] = [&stop.answer[..], answer].map(|agents| agents.join("`, `"));
                Err(diverged(format!(
                    "`{then}` gave the answer in the recording, and `{now}` gives it now"
                )))
            }
            _ => Ok(()),
        }
    }
}

impl Audit for Replay {
    fn shown_tool(&self, name: &str) -> Option<Arc<ToolSpec>> {
        self.tools.get(name).cloned()
    }

    fn had_other_rules(&self, step: &StepKey) -> bool {
        self.before_rules.contains(step)
    }

    fn had_other_wording(&self, step: &StepKey) -> bool {
        self.before_wording.contains(step)
    }

    fn check_hooked(
        &self,
        step: &StepKey,
        given: &str,
        recorded: Option<&str>,
        now: &str,
    ) -> Result<(), String> {
        if self.before_wording.contains(step) {
            return Ok(());
        }
        self.same_words("prompt that hooks make", recorded.unwrap_or(given), now, |new| {
            new.hooked.insert(step.clone(), (now != given).then(|| Content::from(now).into()));
        })
    }

    fn state_uses(&self) -> &AtomicUsize {
        &self.state_uses
    }
}

/// A tool or a schema without its descriptions and titles.
fn without_words(mut value: Value) -> Value {
    fn strip(value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(strip),
            Value::Object(fields) => {
                fields.retain(|key, it| {
                    !(it.is_string() && ["description", "title"].contains(&&**key))
                });
                fields.values_mut().for_each(strip);
            }
            _ => {}
        }
    }
    strip(&mut value);
    value
}

fn diverged(how: String) -> Error {
    Error::new(ErrorCode::ReplayDiverged, how)
}

fn describe(config: &ModelConfig) -> String {
    format!("agent: {}\ntools: {}\n{}", config.agent, config.mounts.join(", "), config.instructions)
}

fn show(content: &Content) -> String {
    let files = content.files.iter();
    let files =
        files.map(|file| format!("\n({file} {})", Digest::of_bytes(file.data().as_bytes())));
    std::iter::once(content.text.clone()).chain(files).collect()
}

/// Shows how two texts differ, if they do.
pub(super) fn same(what: &str, recorded: &str, now: &str) -> Result<(), String> {
    if recorded == now {
        return Ok(());
    }
    Err(format!("the {what} differs from the recorded one:\n{}", difference(recorded, now)))
}

/// The lines that differ, with `-` before the recorded ones and `+` before the present ones.
fn difference(recorded: &str, now: &str) -> String {
    let mut shown = format!("--- recorded\n+++ now\n{}", unified_diff(recorded, now, false));
    shown.truncate(shown.floor_char_boundary(MAX_DIFFERENCE_BYTES));
    shown
}
