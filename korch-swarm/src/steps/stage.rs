//! What the stages of a call's path give each other.

use korch_journal::state::ToolStep;
use serde_json::Value;

use super::call::Stopped;

/// The arguments of a call that may run.
pub(super) struct Cleared {
    pub args: Value,
    /// Whether they differ from those that the journal has.
    pub are_new: bool,
}

/// Each stage records how far it took the call, or clears it to run.
pub(super) type Stage = Result<Option<Cleared>, Stopped>;

/// What the model has to know of a call that is not made after all.
pub(super) fn doubt_note(state: &ToolStep) -> &'static str {
    let repeats_another = state.approval.as_ref().is_some_and(|pause| !pause.earlier.is_empty());
    if state.took_effect || repeats_another { "; an earlier try may have taken effect" } else { "" }
}
