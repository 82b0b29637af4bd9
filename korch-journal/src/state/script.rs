//! What a run's scripts have done.

use std::fmt::Write;
use std::sync::Arc;

use super::conversation::ScriptState;
use super::run::RunState;
use super::step::{StepState, ToolPhase, ToolStep};
use crate::path::{Path, StepKey};
use crate::pause::Pause;
use crate::record::Repeat;

/// How many of a script's side effects are told one by one, and how much of their arguments.
const MAX_TOLD: usize = 100;
const MAX_ARGUMENT_BYTES: usize = 200;

impl RunState {
    /// The script whose calls are the conversation of this path.
    pub fn script(&self, path: &Path) -> Option<&ScriptState> {
        self.conversations.get(path)?.script.as_deref()
    }

    /// The call that runs the script of this path.
    pub fn script_step(&self, path: &Path) -> Option<StepKey> {
        self.script(path).and_then(|_| path.parent_step())
    }

    /// What a model has to know of a script that did not come to its end, so that it does not
    /// have the same done again. `None` if the script has changed nothing.
    pub fn script_side_effects(&self, path: &Path) -> Option<String> {
        let script = self.conversations.get(path).filter(|it| it.script.is_some())?;
        let mut made = script.steps().filter_map(|(number, step)| {
            let StepState::Tool(tool) = step else { return None };
            let has_delegated = self.conversations.contains_key(&path.child(number));
            let may_change = has_delegated
                || tool.tried.map_or_else(|| stands_for_earlier(tool), |it| it != Repeat::ReadOnly);
            let end = match &tool.phase {
                _ if !may_change => return None,
                ToolPhase::Done(it) if it.result.error.is_none() => "was made",
                ToolPhase::Done(_) if !tool.took_effect && !has_delegated => return None,
                _ => "may have taken effect",
            };
            let args = script.args_of(tool).unwrap_or_default().to_string();
            let shown = &args[..args.floor_char_boundary(MAX_ARGUMENT_BYTES)];
            let rest = if shown.len() < args.len() { "…" } else { "" };
            Some(format!("\n- {}({shown}{rest}) {end}", script.call_of(tool)?.name))
        });
        let mut told =
            format!("These of its calls stand, so do not make them again:{}", made.next()?);
        told.extend(made.by_ref().take(MAX_TOLD - 1));
        if let more @ 1.. = made.count() {
            write!(told, "\n- and {more} more").ok();
        }
        Some(told)
    }
}

/// Whether a call that was never tried has the result of an earlier one: as its tool gave that, or as
/// a person has found it.
fn stands_for_earlier(tool: &ToolStep) -> bool {
    let is_repeat = |pause: &Arc<Pause>| pause.earlier.iter().any(|call| call.args == pause.args);
    matches!(&tool.phase, ToolPhase::Done(it) if it.result.error.is_none()
        && (!it.result.from_person || tool.approval.as_ref().is_some_and(is_repeat)))
}
