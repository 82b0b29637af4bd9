//! The journaled context. Each step has a key, its path and a counter: if the journal has the
//! step it is read, and if not it is taken and recorded. So a first run, a resume, a fork and a
//! replay are one code path.

mod call;
mod calls;
mod compact;
mod delegate;
mod deltas;
mod host;
mod named;
mod offer;
mod replay;
mod result;
mod search;
mod site;
mod step;
mod think;
mod work;

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;

use korch_core::{Content, Message};
pub(crate) use offer::{ASK_HUMAN, Offer, Toolbox};
pub(crate) use replay::difference;
use serde_json::Value;

use self::offer::Header;
use self::site::Site;
use self::step::{Step, Want};
use crate::journal::{Conversation, Digest, Entry, Record};
use crate::{Error, EventKind, Input};

/// An agent's way to its model, its tools and people. Every step through it is journaled.
///
/// A step that waits for a person just stays pending. Steps take `&mut self`, so that timing
/// cannot reorder them; concurrent work goes through [`branch`](Self::branch).
pub struct Cx {
    site: Arc<Site>,
    /// The number of the latest step.
    steps: u32,
    /// What is recorded for the steps still to come, in their order, with positions in the log.
    past: VecDeque<(usize, Record)>,
    conversation: Conversation,
    /// The message that told the model what this activation is to do.
    briefing: Option<Arc<Content>>,
    thoughts: u32,
    /// The set-up that the conversation was last recorded with.
    recorded_setup: Option<Digest>,
    /// In a replay, the recorded and the present set-up that were last found to agree.
    compared_setups: Option<(Digest, Digest)>,
    /// Most activations use their agent's usual set-up, and have none of this.
    custom: Option<Box<Custom>>,
    transfer: Option<usize>,
}

/// How an activation's set-up differs from its agent's usual one.
#[derive(Default)]
struct Custom {
    instructions: Option<String>,
    found_tools: Vec<String>,
    header: Option<Arc<Header>>,
}

impl Cx {
    fn new(site: Arc<Site>, mut past: Vec<(usize, Record)>, conversation: Conversation) -> Self {
        past.retain(|(_, record)| record.step > 0);
        past.sort_by_key(|(_, record)| record.step);
        Self {
            site,
            steps: 0,
            past: past.into(),
            conversation,
            briefing: None,
            thoughts: 0,
            recorded_setup: None,
            compared_setups: None,
            custom: None,
            transfer: None,
        }
    }

    /// The run's id.
    pub fn run_id(&self) -> &str {
        &self.site.run().id
    }

    /// The id of the agent at work.
    pub fn agent(&self) -> &str {
        &self.site.member().id
    }

    /// What this activation works on.
    pub fn input(&self) -> &Input {
        &self.site.frame.input
    }

    /// The output of this agent, if its edge to this one fired.
    pub fn output_of(&self, agent: &str) -> Option<&Value> {
        self.input().output_of(agent)
    }

    /// The value of this type that the caller gave the run.
    pub fn get<T: 'static>(&self) -> Option<&T> {
        self.site.run().caller.values.get()
    }

    /// The conversation so far.
    pub fn messages(&self) -> &[Message] {
        self.conversation.messages()
    }

    /// Replaces the agent's instructions for the rest of this activation.
    pub fn set_instructions(&mut self, instructions: impl Into<String>) {
        self.customise().instructions = Some(instructions.into());
    }

    /// Adds a message for the model. If an activation thinks before it has told anything, its
    /// model is told the [input](Self::input).
    ///
    /// # Errors
    /// When this is not the step that was recorded here.
    pub fn tell(&mut self, content: impl Into<Content>) -> Result<(), Error> {
        let mut content = content.into();
        content.mask(self.site.secrets());
        self.tell_masked(content.into())
    }

    fn tell_masked(&mut self, content: Arc<Content>) -> Result<(), Error> {
        let step = self.next_step(Want::Tell)?;
        let recorded =
            step.find(|entry| if let Entry::Told(told) = entry { Some(told) } else { None });
        let content = match recorded {
            Some(told) if step.is_replayed() && *told != content => {
                return Err(step.differs("message", &replay::show(told), &replay::show(&content)));
            }
            Some(told) => told.clone(),
            None => {
                step.check_live()?;
                step.record(Entry::Told(content.clone()));
                content
            }
        };
        self.briefing.get_or_insert_with(|| content.clone());
        self.conversation.push(Message::User(content));
        Ok(())
    }

    /// Reads a reply's text as the agent's output: a string, or JSON that fits its `output`.
    ///
    /// # Errors
    /// Says why it does not fit, in words for the model.
    pub fn read_output(&self, text: &str) -> Result<Value, String> {
        let Some(schema) = self.site.frame.output_schema() else { return Ok(text.into()) };
        let parsed = serde_json::from_str(text).or_else(|error| {
            fenced(text).and_then(|json| serde_json::from_str(json).ok()).ok_or(error)
        });
        match parsed {
            Ok(mut output) => schema.check(&mut output).map(|()| output),
            Err(_) if schema.as_value()["type"] == "string" => {
                let mut output = text.trim().into();
                schema.check(&mut output).map(|()| output)
            }
            Err(error) => Err(format!("it is not JSON ({error})")),
        }
    }

    /// Whether a call has transferred the conversation to another agent. Return then: that agent
    /// goes on, and the value returned is not used.
    pub fn is_handed_over(&self) -> bool {
        self.transfer.is_some()
    }

    /// Adds a warning about this agent to the run's report.
    pub fn warn(&self, warning: impl fmt::Display) {
        let message =
            self.site.secrets().mask(&format!("agent `{}`: {warning}", self.agent())).into_owned();
        self.site.emit(|| EventKind::Warning { message: message.clone() });
        self.site.run().record(&self.site.path, 0, Entry::Warning(message));
    }

    fn customise(&mut self) -> &mut Custom {
        let custom = self.custom.get_or_insert_default();
        custom.header = None;
        custom
    }

    fn next_step(&mut self, want: Want<'_>) -> Result<Step, Error> {
        self.steps = self.steps.saturating_add(1);
        match want {
            Want::Named(name) => {
                let name = self.site.secrets().mask(name);
                self.step_at(self.steps, Want::Named(&name))
            }
            _ => self.step_at(self.steps, want),
        }
    }

    fn step_at(&mut self, number: u32, want: Want<'_>) -> Result<Step, Error> {
        self.site.frame.check()?;
        let (mut past, mut latest) = (Vec::new(), 0);
        while let Some((position, record)) =
            self.past.pop_front_if(|(_, record)| record.step == number)
        {
            // A decision is written by whoever makes it, so it says nothing of how far the step came.
            if !matches!(record.entry, Entry::Decided { .. }) {
                latest = position;
                past.push(record.entry.clone());
            }
            if self.site.run().is_replay() {
                self.site.run().journal.push(record);
            }
        }
        // A fault stands if the agent went on after it. If it failed the agent, it is tried again.
        let retried = self.past.is_empty() && self.site.frame.failed_after(latest);
        Step::new(self.site.clone(), number, past, retried).expecting(want)
    }
}

/// What stands inside a reply's one Markdown fence.
fn fenced(text: &str) -> Option<&str> {
    let (inside, _) = text.split_once("```")?.1.rsplit_once("```")?;
    Some(inside.trim_start_matches(|c: char| c.is_ascii_alphabetic()))
}

impl fmt::Debug for Cx {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cx")
            .field("path", &self.site.path)
            .field("steps", &self.steps)
            .finish_non_exhaustive()
    }
}
