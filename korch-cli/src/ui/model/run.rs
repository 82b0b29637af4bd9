//! One run, as the pages show it.

use std::sync::Arc;

use korch::journal::state::{PauseState, StepState};
use korch::journal::{EarlierCall, ModelConfig, Origin, RunState, Shape, Step};
use korch::store::RunSummary;
use korch::{Error, File, Pause, Runs, Status};
use serde_json::Value;

use super::layout::Layout;
use super::parts::{AgentState, AgentView, Lane, Work};
use crate::reader::RunReader;

pub struct RunView {
    pub summary: RunSummary,
    pub in_doubt: Vec<EarlierCall>,
    reader: RunReader,
    layout: Layout,
}

impl RunView {
    pub(super) fn new(runs: &Runs, summary: RunSummary) -> Self {
        let reader = RunReader::new(runs, &summary);
        Self { summary, in_doubt: Vec::new(), reader, layout: Layout::default() }
    }

    /// Takes in the records that are new.
    pub(super) async fn update(&mut self) -> Result<(), Error> {
        self.reader.read(|state, record, change| self.layout.add(state, record, change)).await?;
        let is_driven = self.reader.is_driven();
        self.summary = self.state().summary().clone().driven(is_driven);
        self.in_doubt = self.state().in_doubt(is_driven);
        Ok(())
    }

    pub fn state(&self) -> &RunState {
        self.reader.state()
    }

    pub fn id(&self) -> &str {
        &self.summary.run_id
    }

    pub fn origin(&self) -> &Origin {
        self.state().origin()
    }

    pub fn shape(&self) -> Arc<Shape> {
        self.state().shape().cloned().unwrap_or_default()
    }

    /// Each warning once, in the order written.
    pub fn warnings(&self) -> &[Arc<str>] {
        &self.layout.warnings
    }

    pub fn instructions(&self) -> &[Arc<ModelConfig>] {
        &self.layout.instructions
    }

    /// For how long processes have driven the run, in milliseconds.
    pub fn elapsed(&self, now: u64) -> u64 {
        let clock = self.state().clock();
        if self.summary.status == Status::Running { clock.at(now) } else { clock.elapsed() }
    }

    /// How often and how long, for each model, each tool, and people.
    pub fn time_spent(&self) -> impl Iterator<Item = (&(Work, String), &(usize, u64))> {
        self.layout.time_spent.iter()
    }

    pub fn steps(&self) -> &[Step] {
        &self.layout.steps
    }

    pub fn step(&self, number: usize) -> Option<&Step> {
        self.steps().get(number.checked_sub(1)?)
    }

    pub fn is_in_doubt(&self, step: &Step) -> bool {
        self.in_doubt.iter().any(|call| call.path == step.path && call.step == step.step)
    }

    pub fn agent(&self, id: &str) -> Option<&AgentView> {
        self.layout.agents.get(id)
    }

    pub fn lanes(&self) -> &[Lane] {
        &self.layout.lanes
    }

    pub fn lane(&self, path: &str) -> Option<&Lane> {
        self.lanes().get(*self.layout.lane_at.get(path)?)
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
            Some(it) if it.done > 0 => AgentState::Done,
            // A `for_each` over an empty list has an output, and no conversation.
            _ if self.state().latest_output(agent).is_some() => AgentState::Done,
            _ if status.is_final() => AgentState::Skipped,
            _ => AgentState::Idle,
        }
    }

    /// The pauses that can be decided now, oldest first.
    pub fn open_pauses(&self) -> impl Iterator<Item = &PauseState> {
        self.state().open_pauses(self.reader.is_driven())
    }

    pub fn open_pause(&self, id: &str) -> Option<&PauseState> {
        self.state().pause(id).filter(|it| it.resolution.is_none())
    }

    /// The files of a result that is under review.
    pub fn files_of(&self, pause: &Pause) -> &[File] {
        let Some(StepState::Tool(tool)) = self.state().step(&pause.key()) else { return &[] };
        tool.phase.outcome().map_or(&[], |outcome| &outcome.result.content.files)
    }

    /// The last steps of its conversation before a pause, at most so many.
    pub fn lead_up(&self, pause: &Pause, limit: usize) -> Vec<&Step> {
        let Some(place) = self.layout.pauses.get(&pause.id) else { return Vec::new() };
        let before = &self.lanes()[place.lane].steps[..place.steps_before];
        let last = &before[before.len().saturating_sub(limit)..];
        last.iter().map(|position| &self.steps()[*position]).collect()
    }

    /// The outputs that are a completed run's answer, each with its agent.
    pub fn answer(&self) -> Vec<(&str, &Value)> {
        let state = self.state();
        let completion = state.stop().filter(|_| self.summary.status == Status::Completed);
        let agents = completion.into_iter().flat_map(|stop| &stop.answer);
        agents.filter_map(|id| Some((&**id, state.latest_output(id)?))).collect()
    }
}
