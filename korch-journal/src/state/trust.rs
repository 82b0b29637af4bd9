//! Which conversations have read text from outside.

use std::sync::Arc;

use super::run::RunState;
use super::step::StepState;
use crate::path::{Path, StepKey};
use crate::untrusted::OutsideText;

impl RunState {
    /// What had made a conversation untrusted by the time that it took this step, if anything had.
    pub fn untrusted(&self, path: &Path, step: u32) -> Option<&Arc<OutsideText>> {
        let marks = &self.incidents.as_ref()?.untrusted;
        if marks.is_empty() {
            return None;
        }
        let (since, source) = match self.trunk(path) {
            Some(trunk) => return marks.get(&trunk).map(|(_, source)| source),
            None => marks.get(path)?,
        };
        (*since <= step).then_some(source)
    }

    /// What made the conversation untrusted that this one goes on with: its last round, or its
    /// agent's in the runs before.
    pub fn untrusted_before(&self, path: &Path) -> Option<&Arc<OutsideText>> {
        if let Some(last_round) = path.previous_round() {
            return self.untrusted(&last_round, u32::MAX);
        }
        let inheritance = self.inheritance()?;
        match inheritance.conversations.get(path) {
            Some(conversation) => conversation.untrusted.as_ref(),
            None => inheritance.common_untrusted.as_ref().filter(|_| self.is_lasting(path)),
        }
    }

    /// What has made the conversation of this path untrusted, or any that lies within it.
    pub fn untrusted_within(&self, path: &Path) -> Option<&Arc<OutsideText>> {
        let marks = self.incidents.as_ref()?.untrusted.iter();
        let within = marks.filter(|(marked, _)| marked.outward().any(|it| it == path.as_str()));
        let (_, (_, source)) = within.min_by_key(|(marked, (_, it))| (it.is_import(), *marked))?;
        Some(source)
    }

    /// The step that began this conversation, if it is a branch.
    pub fn branch_step(&self, path: &Path) -> Option<StepKey> {
        path.parent_step().filter(|key| matches!(self.step(key), Some(StepState::Branch(_))))
    }

    /// The agent's own conversation, if this is one of its branches. Its code can pass text among
    /// them all, so they are trusted or not together.
    pub(super) fn trunk(&self, path: &Path) -> Option<Path> {
        let StepKey(outer, _) = self.branch_step(path)?;
        Some(self.trunk(&outer).unwrap_or(outer))
    }
}
