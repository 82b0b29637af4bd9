use std::borrow::Cow;
use std::sync::Arc;

use korch_core::Content;
use serde_json::Value;

use crate::journal::Ending;

/// What one activation works on: the objective, and the outputs on its fired edges.
#[derive(Clone, Debug)]
pub struct Input {
    pub(crate) objective: Arc<Content>,
    pub(crate) given: Vec<Given>,
    /// The agent goes on with its conversation, and has been told the objective.
    pub(crate) returning: bool,
}

/// One agent's output as another gets it.
#[derive(Clone, Debug)]
pub(crate) struct Given {
    pub agent: Arc<str>,
    pub ending: Arc<Ending>,
    /// The item of a `for_each`, which stands in place of the output.
    pub item: Option<Value>,
    pub new: bool,
}

impl Given {
    fn value(&self) -> &Value {
        self.item.as_ref().unwrap_or(&self.ending.output)
    }
}

/// A string as it is, and any other value as JSON.
pub(crate) fn as_text(value: &Value) -> Cow<'_, str> {
    value.as_str().map_or_else(|| value.to_string().into(), Cow::Borrowed)
}

impl Input {
    /// The run's objective; for a delegate, its task.
    pub fn objective(&self) -> &Content {
        &self.objective
    }

    /// The outputs on the fired edges, each with its agent's id, in declared order.
    pub fn outputs(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.given.iter().map(|given| (&*given.agent, given.value()))
    }

    /// The output of this agent, if its edge fired.
    pub fn output_of(&self, agent: &str) -> Option<&Value> {
        self.outputs().find_map(|(id, output)| (id == agent).then_some(output))
    }

    /// The item that this activation of a `for_each` works on.
    pub fn item(&self) -> Option<&Value> {
        self.given.iter().find_map(|given| given.item.as_ref())
    }

    /// Whether this message is a [briefing](Self::briefing) that begins with the objective.
    pub(crate) fn is_objective_in(&self, told: &Content) -> bool {
        let rest = told.text.strip_prefix(&self.objective.text).map(str::trim_start);
        told.images == self.objective.images
            && rest.is_some_and(|rest| rest.is_empty() || rest.starts_with("## "))
    }

    /// The input as a message: all of it, or only what a returning agent has not been told.
    pub(crate) fn briefing(&self, only_new: bool) -> Arc<Content> {
        let only_new = only_new && self.returning;
        if self.given.is_empty() && !only_new {
            return self.objective.clone();
        }
        let mut briefing =
            if only_new { Content::default() } else { Content::clone(&self.objective) };
        for given in self.given.iter().filter(|given| given.new || !only_new) {
            let gap = if briefing.text.is_empty() { "" } else { "\n\n" };
            let label = if given.item.is_some() { "## Your item from " } else { "## Output of " };
            briefing.text.extend([gap, label, &given.agent, "\n\n", &as_text(given.value())]);
        }
        if briefing.text.is_empty() {
            briefing.text.push_str(
                "Another round has begun, with no new input for you. Give your output again.",
            );
        }
        briefing.into()
    }
}
