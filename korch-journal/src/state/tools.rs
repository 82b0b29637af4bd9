//! The tools that a run's models were shown.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use korch_core::ToolSpec;

use super::run::RunState;
use super::step::StepState;

impl RunState {
    /// Each tool by its name, as it was shown last.
    pub fn shown_tools(&self) -> HashMap<String, Arc<ToolSpec>> {
        let steps = self.conversations().rev().flat_map(|(_, it)| it.steps().rev());
        let configs = steps.filter_map(|(_, step)| match step {
            StepState::Model(model) => self.config(model.config?),
            _ => None,
        });
        let (mut shown, mut seen) = (HashMap::default(), HashSet::default());
        for list in configs.flat_map(|it| it.tool_lists()).filter(|list| seen.insert(*list)) {
            for tool in self.tools(list).into_iter().flat_map(|tools| tools.iter()) {
                shown.entry(tool.name.clone()).or_insert_with(|| tool.clone());
            }
        }
        shown
    }
}
