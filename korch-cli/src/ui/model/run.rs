//! One run, folded from its records.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use korch::journal::{Entry, Origin, Path, Record, Shape, Step, StepKind, StepReader, Stop};
use korch::store::RunSummary;
use korch::{Decision, Image, Pause, PauseKind, Status, ToolResult, Usage};
use serde_json::Value;

use super::{AgentState, AgentView, Lane, OpenPause, Span, StepView, Work};

pub struct RunView {
    pub summary: RunSummary,
    pub(super) records: usize,
    pub origin: Arc<Origin>,
    pub shape: Arc<Shape>,
    pub stop: Option<Arc<Stop>>,

    pub warnings: BTreeSet<String>,
    pub usage: Usage,
    pub steps: Vec<StepView>,
    pub lanes: Vec<Lane>,
    /// How often and how long, by model, tool, or tool that waited for a person.
    pub time_spent: HashMap<(Work, String), (usize, u64)>,
    agents: HashMap<Arc<str>, AgentView>,
    lane_at: HashMap<String, usize>,
    /// By the position of their records.
    pauses: BTreeMap<usize, OpenPause>,
    pause_at: HashMap<String, usize>,
    /// The decisions of unfinished steps, and how much of the step's own time went on waiting.
    decided: HashMap<(Path, u32), (Arc<Decision>, u64)>,
    /// The results that wait for a review, each with the time at which its call ended.
    held: HashMap<(Path, u32), (Arc<ToolResult>, u64)>,
    reader: StepReader,
    clock: Clock,
}

/// Counts only the time in which a process drove the run, so a night's pause hides nothing.
#[derive(Default)]
struct Clock {
    elapsed: u64,
    /// The moment that counts as zero, while the run is driven.
    zero: Option<u64>,
}

impl Clock {
    fn at(&self, moment: u64) -> u64 {
        self.zero.map_or(0, |zero| moment.saturating_sub(zero)).max(self.elapsed)
    }

    fn take(&mut self, record: &Record) {
        match record.entry {
            Entry::Opened { .. } => self.zero = Some(record.at.saturating_sub(self.elapsed)),
            // These also come when the driver has long been dead.
            Entry::Decided { .. } | Entry::Cancelled => {}
            Entry::Stopped(_) => (self.elapsed, self.zero) = (self.at(record.at), None),
            _ => self.elapsed = self.at(record.at),
        }
    }
}

impl RunView {
    pub(super) fn new(run: &str) -> Self {
        Self {
            summary: RunSummary::new(run),
            records: 0,
            origin: Arc::default(),
            shape: Arc::default(),
            stop: None,
            warnings: BTreeSet::new(),
            usage: Usage::default(),
            steps: Vec::new(),
            lanes: Vec::new(),
            time_spent: HashMap::new(),
            agents: HashMap::new(),
            lane_at: HashMap::new(),
            pauses: BTreeMap::new(),
            pause_at: HashMap::new(),
            decided: HashMap::new(),
            held: HashMap::new(),
            reader: StepReader::default(),
            clock: Clock::default(),
        }
    }

    pub(super) fn take(&mut self, record: &Record) {
        self.records += 1;
        self.clock.take(record);
        let step = self.reader.read(record);
        match &record.entry {
            Entry::Created(origin) => self.origin = origin.clone(),
            Entry::Opened { shape, .. } => {
                self.stop = None;
                shape.iter().for_each(|shape| self.shape = shape.clone());
            }
            Entry::Stopped(stop) => self.stop = Some(stop.clone()),
            Entry::Warning(text) => _ = self.warnings.insert(text.clone()),
            Entry::Setup(setup) => self.agent_mut(&setup.agent).setup = Some(setup.clone()),
            Entry::Began(agent) => self.begin(&record.path, agent),
            Entry::Ended(ending) => {
                let state =
                    if ending.error.is_some() { AgentState::Failed } else { AgentState::Done };
                self.end(&record.path, state, ending.error.clone().map(Arc::new));
                if record.path.is_round() {
                    self.agent_mut(&record.path.root_agent().into()).ending = Some(ending.clone());
                }
            }
            Entry::Failed(error) => self.end(&record.path, AgentState::Failed, Some(error.clone())),
            Entry::Held { settled, .. } => {
                let held = self.held.entry((record.path.clone(), record.step));
                held.or_insert((settled.result.clone(), self.clock.elapsed)).0 =
                    settled.result.clone();
            }
            Entry::Decided { pause, decision } => self.settle(record, pause, decision),
            _ => {}
        }
        record.entry.usage().into_iter().for_each(|usage| self.usage += usage);
        let lane = record.path.outward().find_map(|path| self.lane_at.get(path));
        let Some(&lane) = lane else { return };
        self.lanes[lane].latest = self.clock.elapsed;
        if let Some(step) = step {
            self.add_step(lane, record, step);
        }
        let agent = self.lanes[lane].agent.clone();
        record.entry.usage().into_iter().for_each(|usage| self.agent_mut(&agent).usage += usage);
        if let Entry::Paused(pause) = &record.entry {
            self.agent_mut(&pause.agent.as_str().into()).pauses += 1;
            self.lanes[lane].pauses += 1;
            let (since, after) = (self.clock.elapsed, self.lanes[lane].steps.len());
            let open = OpenPause { pause: pause.clone(), at: record.at, since, lane, after };
            self.pause_at.insert(pause.id.clone(), self.records);
            self.pauses.insert(self.records, open);
        }
    }

    fn agent_mut(&mut self, id: &Arc<str>) -> &mut AgentView {
        self.agents.entry(id.clone()).or_default()
    }

    fn count(&mut self, agent: &Arc<str>, state: AgentState, change: isize) {
        let agent = self.agent_mut(agent);
        let count = match state {
            AgentState::Running => &mut agent.running,
            AgentState::Failed => &mut agent.failed,
            _ => &mut agent.done,
        };
        *count = count.saturating_add_signed(change);
    }

    fn set_state(&mut self, lane: usize, state: AgentState) {
        let agent = self.lanes[lane].agent.clone();
        let before = std::mem::replace(&mut self.lanes[lane].state, state);
        self.count(&agent, before, -1);
        self.count(&agent, state, 1);
    }

    fn begin(&mut self, path: &Path, agent: &Arc<str>) {
        if let Some(&lane) = self.lane_at.get(path.as_str()) {
            return self.set_state(lane, AgentState::Running);
        }
        self.lane_at.insert(path.to_string(), self.lanes.len());
        self.count(agent, AgentState::Running, 1);
        self.lanes.push(Lane {
            path: path.clone(),
            agent: agent.clone(),
            state: AgentState::Running,
            began: self.clock.elapsed,
            latest: self.clock.elapsed,
            steps: Vec::new(),
            spans: Vec::new(),
            pauses: 0,
        });
    }

    fn end(&mut self, path: &Path, state: AgentState, error: Option<Arc<korch::Error>>) {
        // A failure can come before a conversation begins; the end of a `for_each` has none.
        if error.is_some() && !self.lane_at.contains_key(path.as_str()) {
            self.begin(path, &path.root_agent().into());
        }
        let Some(&lane) = self.lane_at.get(path.as_str()) else { return };
        self.set_state(lane, state);
        let agent = self.lanes[lane].agent.clone();
        error.into_iter().for_each(|error| self.agent_mut(&agent).error = Some(error));
    }

    fn add_step(&mut self, lane: usize, record: &Record, step: Step) {
        let before = self.lanes[lane].agent.clone();
        if step.agent != before {
            // A handoff: the first agent's part is done.
            self.set_state(lane, AgentState::Done);
            self.count(&step.agent, AgentState::Running, 1);
            (self.lanes[lane].agent, self.lanes[lane].state) =
                (step.agent.clone(), AgentState::Running);
        }
        let key = (step.path.clone(), record.step);
        let (decision, waited) = self.decided.remove(&key).unzip();
        let to = self.held.remove(&key).map_or(self.clock.elapsed, |(_, ended)| ended);
        let position = self.steps.len();
        self.lanes[lane].steps.push(position);
        self.agent_mut(&step.agent).steps.push(position);
        // A delegate's time is in its own lane.
        let is_delegation = self.lane_at.contains_key(&format!("{}/{}", step.path, record.step));
        let work = match &step.kind {
            StepKind::Replied(_) => {
                let setup = self.agent_mut(&step.agent).setup.as_ref();
                Some((Work::Model, setup.map(|setup| setup.model.clone()).unwrap_or_default()))
            }
            StepKind::Result(result) => Some((Work::Tool, result.tool.clone())),
            StepKind::Value { name, .. } => Some((Work::Tool, name.clone())),
            _ => None,
        };
        if let Some((work, name)) = work.filter(|_| !is_delegation) {
            let ms = step.ms.saturating_sub(waited.unwrap_or(0));
            self.spend(lane, Span { work, from: to.saturating_sub(ms), to }, name, ms);
        }
        self.steps.push(StepView { step, decision });
    }

    fn spend(&mut self, lane: usize, span: Span, name: String, ms: u64) {
        self.lanes[lane].spans.push(span);
        let (count, total) = self.time_spent.entry((span.work, name)).or_default();
        (*count, *total) = (*count + 1, total.saturating_add(ms));
    }

    fn settle(&mut self, record: &Record, pause: &str, decision: &Arc<Decision>) {
        let open = self.pause_at.remove(pause).and_then(|position| self.pauses.remove(&position));
        let Some(OpenPause { pause, at, since, lane, .. }) = open else { return };
        self.agent_mut(&pause.agent.as_str().into()).pauses -= 1;
        self.lanes[lane].pauses -= 1;
        let waited = record.at.saturating_sub(at);
        let span = Span { work: Work::Person, from: since, to: self.clock.at(record.at) };
        self.spend(lane, span, String::new(), waited);
        let within_step = if pause.kind == PauseKind::Question { waited } else { 0 };
        self.decided.insert((pause.path.clone(), pause.step), (decision.clone(), within_step));
    }

    pub fn id(&self) -> &str {
        &self.summary.run_id
    }

    /// For how long processes have driven the run, in milliseconds.
    pub fn elapsed(&self, now: u64) -> u64 {
        if self.summary.status == Status::Running { self.clock.at(now) } else { self.clock.elapsed }
    }

    pub fn step(&self, number: usize) -> Option<&StepView> {
        self.steps.get(number.checked_sub(1)?)
    }

    pub fn agent(&self, id: &str) -> Option<&AgentView> {
        self.agents.get(id)
    }

    pub fn lane(&self, path: &str) -> Option<&Lane> {
        self.lanes.get(*self.lane_at.get(path)?)
    }

    pub fn state_of(&self, agent: &str) -> AgentState {
        let status = self.summary.status;
        match self.agent(agent) {
            Some(it) if it.pauses > 0 && !status.is_final() => AgentState::Waiting,
            Some(it) if it.running > 0 && status == Status::Running => AgentState::Running,
            Some(it) if it.failed > 0 => AgentState::Failed,
            // It waits for the pause of a delegate, or of an agent nested in it.
            Some(it) if it.running > 0 && status == Status::Paused => AgentState::Waiting,
            Some(it) if it.running > 0 => AgentState::Stopped,
            Some(it) if it.done > 0 || it.ending.is_some() => AgentState::Done,
            _ if status.is_final() => AgentState::Skipped,
            _ => AgentState::Idle,
        }
    }

    /// The pauses that can be decided now, oldest first.
    pub fn open_pauses(&self) -> impl Iterator<Item = &OpenPause> {
        let status = self.summary.status;
        let pauses = (!status.is_final()).then(|| self.pauses.values()).into_iter().flatten();
        pauses.filter(move |open| !open.pause.live || status == Status::Running)
    }

    pub fn open_pause(&self, id: &str) -> Option<&OpenPause> {
        self.pauses.get(self.pause_at.get(id)?)
    }

    /// The images of a result that is under review.
    pub fn images_of(&self, pause: &Pause) -> &[Image] {
        let held = self.held.get(&(pause.path.clone(), pause.step));
        held.map_or(&[], |(result, _)| &result.content.images)
    }

    /// The last steps of its conversation before a pause, at most so many.
    pub fn lead_up(&self, pause: &OpenPause, most: usize) -> Vec<&StepView> {
        let steps = &self.lanes[pause.lane].steps[pause.after.saturating_sub(most)..pause.after];
        steps.iter().map(|position| &self.steps[*position]).collect()
    }

    /// The outputs that are a completed run's answer, each with its agent.
    pub fn answer(&self) -> Vec<(&str, &Value)> {
        let agents = self.stop.iter().flat_map(|stop| &stop.answer);
        agents.filter_map(|id| Some((&**id, &self.agent(id)?.ending.as_ref()?.output))).collect()
    }
}
