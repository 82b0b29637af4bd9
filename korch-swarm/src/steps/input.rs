use std::any::type_name;
use std::borrow::Cow;
use std::sync::Arc;

use korch_core::{Content, Error};
use korch_journal::{Digest, Ending, MessagePart, SharedContent, Steer, Untrusted};
use serde::de::DeserializeOwned;
use serde_json::Value;

/// Text of this size that many conversations may be told is recorded once, by its digest.
const MIN_SHARED_BYTES: usize = 1024;

/// What one activation works on: the objective, and the outputs on its fired edges.
#[derive(Clone, Debug)]
pub struct Input {
    objective: Briefing,
    pub(crate) given: Vec<Given>,
    /// The agent goes on with its conversation, and has been told the objective.
    pub(crate) is_returning: bool,
    /// The objective's mark, if an untrusted conversation has written it.
    pub(crate) untrusted: Option<Arc<Untrusted>>,
}

/// One agent's output as another gets it.
#[derive(Clone, Debug)]
pub(crate) struct Given {
    pub agent: Arc<str>,
    pub ending: Arc<Ending>,
    /// The item of a `for_each`, which stands in place of the output.
    pub item: Option<Value>,
    pub is_new: bool,
}

impl Given {
    pub fn value(&self) -> &Value {
        self.item.as_ref().unwrap_or(&self.ending.output)
    }
}

/// A message to a model: whole, and in the parts that the journal gets.
#[derive(Clone, Debug)]
pub(crate) struct Briefing {
    pub(super) content: Arc<Content>,
    pub(super) parts: Arc<[MessagePart]>,
    /// The content of each part, if there are several.
    pub(super) pieces: Vec<Arc<Content>>,
}

impl Briefing {
    /// The run's objective, which the journal has from its start.
    pub fn objective(content: Arc<Content>) -> Self {
        Self { content, parts: [MessagePart::Objective].into(), pieces: Vec::new() }
    }

    pub fn inline(content: Arc<Content>) -> Self {
        Self { parts: [MessagePart::Inline(content.clone())].into(), content, pieces: Vec::new() }
    }

    pub fn steering(Steer { id, content }: &Steer) -> Self {
        Self {
            parts: [MessagePart::Steering(id.clone())].into(),
            ..Self::objective(content.clone())
        }
    }

    fn of_parts(parts: Vec<(MessagePart, Arc<Content>)>) -> Self {
        let (parts, pieces): (Vec<_>, Vec<_>) = parts.into_iter().unzip();
        let pieces = SharedContent(pieces);
        Self { content: pieces.join(), parts: parts.into(), pieces: pieces.0 }
    }

    /// Each part with its content.
    pub(super) fn parts(&self) -> impl Iterator<Item = (&MessagePart, &Arc<Content>)> {
        let whole = self.pieces.is_empty().then_some(&self.content);
        self.parts.iter().zip(self.pieces.iter().chain(whole))
    }

    /// The same message, as the objective of many agents.
    pub(super) fn for_sharing(&self) -> Self {
        let share = |(part, content): (&MessagePart, &Arc<Content>)| match part {
            MessagePart::Inline(_) if content.text.len() >= MIN_SHARED_BYTES => {
                shared(content.clone())
            }
            _ => (part.clone(), content.clone()),
        };
        Self::of_parts(self.parts().map(share).collect())
    }
}

fn shared(content: Arc<Content>) -> (MessagePart, Arc<Content>) {
    (MessagePart::Shared(Digest::of(&content)), content)
}

fn inline(text: String) -> (MessagePart, Arc<Content>) {
    let content = Arc::new(Content::from(text));
    (MessagePart::Inline(content.clone()), content)
}

/// A string as it is, and any other value as JSON.
pub(super) fn as_text(value: &Value) -> Cow<'_, str> {
    value.as_str().map_or_else(|| value.to_string().into(), Cow::Borrowed)
}

pub(crate) fn parse_input<T: DeserializeOwned>(objective: &Content) -> Result<T, Error> {
    serde_json::from_str(&objective.text).map_err(|why| {
        let kind = type_name::<T>();
        Error::invalid(format!("the input is not JSON of the type `{kind}`: {why}"))
            .with_source(why)
    })
}

impl Input {
    pub(crate) fn new(objective: Briefing, given: Vec<Given>, is_returning: bool) -> Self {
        Self { objective, given, is_returning, untrusted: None }
    }

    /// The marks of all its parts that are untrusted.
    pub(crate) fn marks(&self) -> impl Iterator<Item = &Arc<Untrusted>> {
        self.untrusted.iter().chain(self.given.iter().filter_map(|it| it.ending.untrusted.as_ref()))
    }

    /// The run's objective; for a delegate, its task.
    pub fn objective(&self) -> &Content {
        &self.objective.content
    }

    /// The [objective](Self::objective) as a value of this type, as in `swarm.run(Json(order))`.
    ///
    /// # Errors
    /// `INVALID` if it is not JSON of that type.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Error> {
        parse_input(self.objective())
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
    pub(super) fn is_objective_in(&self, told: &Content) -> bool {
        let objective = self.objective();
        let rest = told.text.strip_prefix(&objective.text).map(str::trim_start);
        told.files.iter().map(|it| it.data()).eq(objective.files.iter().map(|it| it.data()))
            && rest.is_some_and(|rest| rest.is_empty() || rest.starts_with("## "))
    }

    /// The input as a message: all of it, or only what a returning agent has not been told.
    pub(super) fn briefing(&self, only_new: bool) -> Briefing {
        let only_new = only_new && self.is_returning;
        if self.given.is_empty() && !only_new {
            return self.objective.clone();
        }
        let mut parts = Vec::new();
        if !only_new {
            parts.extend(
                self.objective.parts().map(|(part, content)| (part.clone(), content.clone())),
            );
        }
        let mut has_text = !only_new && !self.objective().text.is_empty();
        let mut text = String::new();
        for given in self.given.iter().filter(|given| given.is_new || !only_new) {
            let gap = if has_text { "\n\n" } else { "" };
            let label = if given.item.is_some() { "## Your item from " } else { "## Output of " };
            text.extend([gap, label, &given.agent, "\n\n"]);
            has_text = true;
            let value = as_text(given.value());
            if given.item.is_none() && value.len() >= MIN_SHARED_BYTES {
                parts.push(inline(std::mem::take(&mut text)));
                parts.push(shared(Content::from(value.into_owned()).into()));
            } else {
                text.push_str(&value);
            }
        }
        if !has_text {
            text = "Another round has begun, with no new input for you. Give your output again."
                .into();
        }
        if !text.is_empty() {
            parts.push(inline(text));
        }
        Briefing::of_parts(parts)
    }
}
