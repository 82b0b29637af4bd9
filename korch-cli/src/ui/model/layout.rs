//! Where the pages put a run's steps: by agent, and by conversation on a timeline.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use korch::journal::state::{PauseState, StepState};
use korch::journal::{Change, ModelConfig, Path, Record, RunState, Step, StepKind};
use korch::{Error, Event, EventKind, Pause, PauseId, PauseKind};

use super::parts::{AgentState, AgentView, Lane, Span, Work};

#[derive(Default)]
pub(super) struct Layout {
    pub steps: Vec<Step>,
    pub agents: HashMap<Arc<str>, AgentView>,
    pub lanes: Vec<Lane>,
    pub lane_at: HashMap<Path, usize>,
    pub pauses: HashMap<PauseId, PausePlace>,
    pub time_spent: HashMap<(Work, String), (usize, u64)>,
    pub warnings: Vec<Arc<str>>,
    /// Each agent's instructions once, and again whenever they change.
    pub instructions: Vec<Arc<ModelConfig>>,
    distinct_warnings: HashSet<Arc<str>>,
    /// How many of the state's warnings, and of its resolved pauses, have been taken in.
    warnings_seen: usize,
    resolved_seen: usize,
}

/// Where a pause was raised.
pub(super) struct PausePlace {
    pub lane: usize,
    /// How many steps its lane had then.
    pub steps_before: usize,
    /// The time on the run's clock.
    since: u64,
}

impl Layout {
    /// Takes in what a record brought about. The state has the record already.
    pub fn add(&mut self, state: &RunState, record: &Record, change: Change) {
        if let Some(config) = change.config {
            let before = self.agent_mut(&config.agent).config.replace(config.clone());
            let prompt = config.system_prompt();
            if !prompt.is_empty() && before.is_none_or(|it| it.system_prompt() != prompt) {
                self.instructions.push(config);
            }
        }
        if let Some((agent, usage)) = change.usage {
            self.agent_mut(&agent).usage += usage;
        }
        if let Some(event) = change.event {
            self.add_event(state, event);
        }
        if let Some(lane) = record.path().and_then(|path| self.lane_of(path)) {
            self.lanes[lane].latest = state.clock().elapsed();
        }
        if let Some(step) = change.step {
            self.add_step(state, step);
        }
        for pause in state.resolved()[self.resolved_seen..].iter().filter_map(|id| state.pause(id))
        {
            self.close_pause(state, pause);
        }
        self.resolved_seen = state.resolved().len();
        for (_, warning) in &state.warnings()[self.warnings_seen..] {
            if self.distinct_warnings.insert(warning.clone()) {
                self.warnings.push(warning.clone());
            }
        }
        self.warnings_seen = state.warnings().len();
    }

    fn add_event(&mut self, state: &RunState, Event { agent, path, kind, .. }: Event) {
        match kind {
            EventKind::AgentStarted => {
                let lane = self.own_lane(state, &path, &agent);
                self.set_state(lane, AgentState::Running);
            }
            EventKind::AgentFailed { error } => self.fail(state, &path, &agent, error),
            EventKind::AgentEnded { .. } => {
                if let Some(error) = state.ending(&path).and_then(|ending| ending.error.clone()) {
                    self.fail(state, &path, &agent, error);
                // A `for_each` as a whole has no lane.
                } else if let Some(&lane) = self.lane_at.get(&path) {
                    self.set_state(lane, AgentState::Done);
                }
            }
            EventKind::Paused { pause } => self.open_pause(state, &agent, &pause),
            _ => {}
        }
    }

    fn agent_mut(&mut self, id: &Arc<str>) -> &mut AgentView {
        self.agents.entry(id.clone()).or_default()
    }

    /// The lane of this conversation, or of the one that it is a branch of.
    fn lane_of(&self, path: &Path) -> Option<usize> {
        path.outward().find_map(|path| self.lane_at.get(path)).copied()
    }

    /// The lane of this very conversation, which begins now if there is none.
    fn own_lane(&mut self, state: &RunState, path: &Path, agent: &Arc<str>) -> usize {
        if let Some(&lane) = self.lane_at.get(path) {
            return lane;
        }
        let now = state.clock().elapsed();
        self.agent_mut(agent).running += 1;
        self.lane_at.insert(path.clone(), self.lanes.len());
        self.lanes.push(Lane {
            path: path.clone(),
            agent: agent.clone(),
            state: AgentState::Running,
            began: now,
            latest: now,
            steps: Vec::new(),
            spans: Vec::new(),
            pauses: 0,
        });
        self.lanes.len() - 1
    }

    fn set_state(&mut self, lane: usize, state: AgentState) {
        let before = std::mem::replace(&mut self.lanes[lane].state, state);
        let agent = self.agent_mut(&self.lanes[lane].agent.clone());
        *agent.count_mut(before) -= 1;
        *agent.count_mut(state) += 1;
    }

    fn fail(&mut self, state: &RunState, path: &Path, agent: &Arc<str>, error: Error) {
        let lane = self.own_lane(state, path, agent);
        self.set_state(lane, AgentState::Failed);
        self.agent_mut(&self.lanes[lane].agent.clone()).error = Some(error);
    }

    fn add_step(&mut self, state: &RunState, step: Step) {
        let lane = self.lane_of(&step.path);
        let lane = lane.unwrap_or_else(|| self.own_lane(state, &step.path, &step.agent));
        if step.agent != self.lanes[lane].agent {
            // A handoff: the first agent's part is done.
            self.set_state(lane, AgentState::Done);
            self.agent_mut(&step.agent).running += 1;
            self.lanes[lane].agent = step.agent.clone();
            self.lanes[lane].state = AgentState::Running;
        }
        if let Some((work, name)) = self.work_of(state, &step) {
            let mut ms = step.ms;
            let mut to = state.clock().elapsed();
            for it in state.pauses_of(&step.key()) {
                match (it.pause.kind, self.pauses.get(&it.pause.id)) {
                    (PauseKind::Question | PauseKind::Timer | PauseKind::Signal, _) => {
                        ms = ms.saturating_sub(time_waited(it))
                    }
                    // The call had ended by then.
                    (PauseKind::Review, Some(place)) => to = to.min(place.since),
                    _ => {}
                }
            }
            self.spend(lane, Span { work, from: to.saturating_sub(ms), to }, name, ms);
        }
        let position = self.steps.len();
        self.lanes[lane].steps.push(position);
        self.agent_mut(&step.agent).steps.push(position);
        self.steps.push(step);
    }

    /// The model or tool that a step's time went to.
    fn work_of(&self, state: &RunState, step: &Step) -> Option<(Work, String)> {
        // A delegate's time is in its own lane, and a script's in its calls.
        if state.conversation(step.path.child(step.step).as_str()).is_some() {
            return None;
        }
        match (&step.kind, state.step(&step.key())?) {
            (StepKind::Replied(_), _) => {
                let config = self.agents.get(&step.agent).and_then(|it| it.config.as_ref());
                Some((Work::Model, config.map(|it| it.model.clone()).unwrap_or_default()))
            }
            // A call that was refused, or answered by a person, never ran.
            (StepKind::Result(result), StepState::Tool(tool)) if tool.tried.is_some() => {
                Some((Work::Tool, result.tool.clone()))
            }
            // The time of a sleep or a signal is that of its pause.
            (StepKind::Value { name, .. }, StepState::Effect(_)) => {
                Some((Work::Tool, name.to_string()))
            }
            _ => None,
        }
    }

    fn spend(&mut self, lane: usize, span: Span, name: String, ms: u64) {
        self.lanes[lane].spans.push(span);
        let (count, total) = self.time_spent.entry((span.work, name)).or_default();
        *count += 1;
        *total = total.saturating_add(ms);
    }

    fn open_pause(&mut self, state: &RunState, agent: &Arc<str>, pause: &Pause) {
        let lane = self.lane_of(&pause.path);
        let lane = lane.unwrap_or_else(|| self.own_lane(state, &pause.path, agent));
        self.agent_mut(&pause.agent.as_str().into()).pauses += 1;
        self.lanes[lane].pauses += 1;
        let steps_before = self.lanes[lane].steps.len();
        let place = PausePlace { lane, steps_before, since: state.clock().elapsed() };
        self.pauses.insert(pause.id.clone(), place);
    }

    fn close_pause(&mut self, state: &RunState, closed: &PauseState) {
        let Some(&PausePlace { lane, since, .. }) = self.pauses.get(&closed.pause.id) else {
            return;
        };
        self.agent_mut(&closed.pause.agent.as_str().into()).pauses -= 1;
        self.lanes[lane].pauses -= 1;
        let waited = time_waited(closed);
        let to = state.clock().at(closed.raised_at.saturating_add(waited));
        self.spend(lane, Span { work: Work::Person, from: since, to }, String::new(), waited);
    }
}

/// For how long a pause was open, in milliseconds; 0 while it still is.
fn time_waited(pause: &PauseState) -> u64 {
    pause.resolution.as_ref().map_or(0, |(_, at)| at.saturating_sub(pause.raised_at))
}
