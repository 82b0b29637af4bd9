//! The person who decides. Pause ids are random, so each choice follows from the step and the kind.

use korch_journal::{Decision, Pause, PauseKind};
use serde_json::json;

use crate::cast::{TOOLS, Trouble, output};
use crate::dice::roll;
use crate::journal::key_of;
use crate::world::{Person, World};

fn no() -> Decision {
    Decision::Reject("no".into())
}

impl World {
    /// Whether the person is at hand for this pause, or comes to it once the run is at rest.
    pub fn is_decided_in_place(&self, pause: &Pause) -> bool {
        pause.live || self.die(&format!("{} in place", pause.kind), &key_of(&pause.key()), 2) == 0
    }

    pub fn decision(&self, pause: &Pause) -> Decision {
        let key = key_of(&pause.key());
        if pause.kind != PauseKind::InDoubt {
            return self.ordinary_decision(pause, pause.kind, &key);
        }
        // A first try that may repeat another call asks once for both reasons.
        let is_gated = pause.tool.as_ref().zip(pause.args.as_ref()).is_some_and(|(tool, args)| {
            // The rule on `send` cannot judge a call that lacks its argument.
            self.gates(tool, &key) || (tool == "send" && args.get("nth").is_none())
        });
        let person = self.state().person;
        match (person, self.die("doubt", &key, 6)) {
            (Person::Refuses, _) => no(),
            (Person::DoesAnything, 0 | 1) if pause.earlier_result().is_some() => Decision::Reuse,
            (Person::DoesAnything, 2) => no(),
            (Person::DoesAnything, _) => self.ordinary_decision(pause, pause.kind, &key),
            _ if is_gated && !pause.earlier.is_empty() => {
                self.ordinary_decision(pause, PauseKind::Approval, &key)
            }
            (Person::LooksItUp, 0..3) => self.look_up(pause, &key).unwrap_or(Decision::Approve),
            _ => Decision::Approve,
        }
    }

    fn ordinary_decision(&self, pause: &Pause, kind: PauseKind, key: &str) -> Decision {
        let is_of_own_tool = pause.tool.as_deref().is_some_and(|tool| TOOLS.contains(&tool));
        match (kind, self.die(&kind.to_string(), key, 6)) {
            (_, 0) if pause.tool.is_some() || self.trouble() == Trouble::Lasting => no(),
            (PauseKind::Question, _) | (_, 1) => Decision::Answer(output(roll(key)).to_string()),
            (_, 2) if pause.takes_arguments() && is_of_own_tool => {
                Decision::ApproveWith(json!({"edited": key}))
            }
            _ => Decision::Approve,
        }
    }

    /// The result that the step has had, in this run or in the original.
    fn look_up(&self, pause: &Pause, key: &str) -> Option<Decision> {
        let judge = &self.state().judge;
        let mut deeds = judge.deeds.iter().chain(judge.original.iter().map(|it| &it.deed));
        let result = deeds.find(|deed| deed.key == key)?.answer.clone()?;
        let can_reuse = pause.earlier_result() == Some(&result);
        Some(if can_reuse { Decision::Reuse } else { Decision::Answer(result) })
    }
}
