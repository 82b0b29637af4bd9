//! The step log of a replay: a resume of a run whose outputs were taken away, in which nothing may
//! be done live and every record is held against the swarm as it is now.

use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use korch_core::{Content, Error, ErrorCode};
use korch_journal::state::{AgentPhase, ConversationState};
use korch_journal::{
    Digest, Ending, Event, EventKind, EventSender, Journal, ModelConfig, Path, Recording, RunState,
    SharedContent, Status, StepKey,
};
use parking_lot::Mutex;
use similar::TextDiff;

use super::input::as_text;
use super::log::{RecordedRequest, StepLog};

/// How much of a difference is shown.
const MAX_DIFFERENCE_BYTES: usize = 8000;

pub(crate) struct Replay {
    journal: Journal,
    recorded: RunState,
    objective: Arc<Content>,
    /// The last step that each conversation has come to.
    visited: Mutex<HashMap<Path, u32>>,
    /// The recorded and the present configurations that were found to agree.
    compared: Mutex<HashSet<(Digest, Digest)>>,
}

impl Replay {
    /// With an `objective`, the swarm gets that in place of the recorded one.
    pub fn new(
        recording: Recording,
        objective: Option<Content>,
        events: Option<EventSender>,
    ) -> Self {
        Self {
            objective: objective.map_or_else(|| recording.origin().objective.clone(), Arc::new),
            recorded: recording.state(),
            journal: Journal::new(recording.without_endings(), events),
            visited: Mutex::default(),
            compared: Mutex::default(),
        }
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

    fn check_message(&self, recorded: &SharedContent, now: &Content) -> Result<(), String> {
        same("message", &show(&recorded.join()), &show(now))
    }

    /// The recorded list of tools stands in for the servers, as far as the mounts and the
    /// permissions are the same.
    fn check_request(&self, request: RecordedRequest<'_>) -> Result<(), String> {
        let Some(digest) = request.recorded else { return Ok(()) };
        if !self.compared.lock().insert((digest, request.now.digest)) {
            return Ok(());
        }
        let lacks = || "the recording lacks this request's instructions".to_owned();
        let config = self.recorded.config(digest).ok_or_else(lacks)?;
        same("request", &describe(config), &describe(&request.now.recorded))?;
        for recorded in self.recorded.tools(config.tools).ok_or_else(lacks)?.iter() {
            if request.gate.hides(&recorded.name) {
                return same("list of tools", &recorded.name, "");
            }
            // korch's own tools may stand in for absent tools of their names.
            if let Some(present) = request
                .tools
                .get(&recorded.name)
                .filter(|it| it.spec != *recorded && !it.is_optional)
            {
                let [then, now] = [recorded, &present.spec]
                    .map(|spec| serde_json::to_string_pretty(spec).unwrap_or_default());
                return same("tool", &then, &now);
            }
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
    let mut config = TextDiff::configure();
    let lines = config.timeout(Duration::from_secs(1)).diff_lines(recorded, now);
    let mut shown =
        lines.unified_diff().missing_newline_hint(false).header("recorded", "now").to_string();
    shown.truncate(shown.floor_char_boundary(MAX_DIFFERENCE_BYTES));
    shown
}
