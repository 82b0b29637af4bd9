use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use korch_core::{Content, ErrorCode, Hints, Message, ToolList, Trust};

use super::layout::{Kind, Layout};
use super::marks::Marks;
use super::record::{self as old, Settled};
use crate::decision::Decided;
use crate::digest::Digest;
use crate::path::{Path, StepKey};
use crate::pause::{Pause, PauseKind};
use crate::record::{
    AgentEntry, CallSource, Definition, EffectEntry, Entry, Inheritance, InheritedConversation,
    MessagePart, ModelEntry, OutputEntry, Record, Repeat, RunEntry, StepEntry, ToolEntry,
    ToolOutcome, WaitEntry, WaitFor,
};
use crate::transcript::Edit;
use crate::untrusted::OutsideText;

/// A record of the present format that stands for one of format 1, or for a part of one.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Upgraded {
    /// The record.
    pub record: Record,
    /// Whether it belongs in the run's inbox: format 1 called such a record a signal.
    pub is_delivered: bool,
    /// The position of the record of format 1 that it comes from.
    pub source: usize,
}

/// All the records of one run, in order, in the present format.
pub fn upgrade(records: Vec<old::Record>) -> Vec<Upgraded> {
    let layout = Layout::of(&records);
    let mut upgrade = Upgrade::default();
    // What a run inherits comes before its tools are first offered.
    for record in records.iter().rev() {
        if let old::Entry::Tools { tools, .. } = &record.entry {
            upgrade.note_hints(tools);
        }
    }
    for (source, old::Record { at, path, step, entry }) in records.into_iter().enumerate() {
        upgrade.source = source;
        upgrade.at = at;
        upgrade.take(&layout, StepKey(path, step), entry);
    }
    upgrade.records
}

#[derive(Default)]
struct Upgrade {
    records: Vec<Upgraded>,
    source: usize,
    at: u64,
    /// Each tool's hints, as they were last offered.
    hints: HashMap<String, Hints>,
    defined: HashSet<Digest>,
    /// The instructions that hooks gave a request, until the record that it was screened.
    instructions: HashMap<StepKey, Digest>,
    latest_reply: HashMap<Path, u32>,
    requested: HashSet<StepKey>,
    /// The calls that have started and have no result yet.
    running: HashSet<StepKey>,
    finished: HashSet<StepKey>,
    marks: Marks,
}

fn is_delegation(tool: &str) -> bool {
    tool.starts_with("delegate_to_")
}

impl Upgrade {
    fn push(&mut self, entry: Entry) {
        let is_delivered = matches!(
            entry,
            Entry::Run(RunEntry::Cancelled) | Entry::Step(_, StepEntry::Decided(_))
        );
        let record = Record { at: self.at, entry };
        self.records.push(Upgraded { record, is_delivered, source: self.source });
    }

    fn note_hints(&mut self, tools: &ToolList) {
        self.hints.extend(tools.iter().map(|tool| (tool.name.clone(), tool.hints)));
    }

    /// Format 1 had a record for each conversation.
    fn inherit(&mut self, path: Path, messages: &[Message]) {
        for message in messages {
            // What a delegate had read is not known.
            if let Message::Tool(result) = message
                && (self.is_open_world(&result.tool) || is_delegation(&result.tool))
            {
                self.marks.read(&result.tool, &StepKey(path.clone(), 0));
            }
        }
        if !self.records.last().is_some_and(|last| last.record.is_inherited()) {
            self.push(Entry::Run(RunEntry::Inherited(Arc::default())));
        }
        let last = self.records.last_mut().map(|last| &mut last.record.entry);
        if let Some(Entry::Run(RunEntry::Inherited(inheritance))) = last {
            let messages = messages.iter().cloned().collect();
            let Inheritance { conversations, entry, .. } = Arc::make_mut(inheritance);
            entry.get_or_insert_with(|| path.as_str().into());
            conversations.insert(path, InheritedConversation { messages, ..Default::default() });
            for conversation in conversations.values_mut() {
                conversation.untrusted.clone_from(&self.marks.source);
            }
        }
    }

    fn take(&mut self, layout: &Layout, key: StepKey, entry: old::Entry) {
        let path = key.0.clone();
        let mut entry = match entry {
            old::Entry::Created(origin) => Entry::Run(RunEntry::Created(origin)),
            old::Entry::Opened { shape, labels } if labels.is_empty() => {
                Entry::Run(RunEntry::Opened(shape))
            }
            old::Entry::Opened { shape, labels } => {
                self.push(Entry::Run(RunEntry::Opened(shape)));
                Entry::Run(RunEntry::Labelled(labels.into()))
            }
            old::Entry::Tools { digest, tools } => {
                self.note_hints(&tools);
                Entry::Run(RunEntry::Defined(digest, Definition::Tools(tools)))
            }
            old::Entry::Setup(setup) => {
                Entry::Run(RunEntry::Defined(setup.digest, Definition::Config(setup.config.into())))
            }
            old::Entry::Warning(text) if path.is_run() => Entry::Run(RunEntry::Warning(text)),
            old::Entry::Stopped(stop) => Entry::Run(RunEntry::Stopped(stop)),
            old::Entry::Cancelled => Entry::Run(RunEntry::Cancelled),
            old::Entry::Warning(text) => Entry::Agent(path, AgentEntry::Warning(text)),
            old::Entry::Inherited(messages) => return self.inherit(path, &messages),
            old::Entry::Began(agent) => {
                if let Some((caller, step)) = path.as_str().rsplit_once('/')
                    && let Ok(step) = step.parse()
                {
                    self.start_delegation(layout, StepKey(caller.into(), step));
                }
                Entry::Agent(path, AgentEntry::Started(agent))
            }
            old::Entry::Ended(ending) => Entry::Agent(path, AgentEntry::Ended(ending)),
            old::Entry::Failed(error) => {
                // A delegation that was too deep left no record of its own.
                if error.message.contains("would nest delegations")
                    && let Some(&reply) = self.latest_reply.get(&path)
                {
                    for (step, _) in layout.calls_of(&path, reply) {
                        self.start_delegation(layout, StepKey(path.clone(), step));
                    }
                }
                Entry::Agent(path, AgentEntry::Failed(error))
            }
            entry => {
                self.request(layout, &key);
                let Some(entry) = self.of_step(layout.kind(&key), &key, entry) else { return };
                Entry::Step(key, entry)
            }
        };
        let marks = self.marks.after(&mut entry);
        self.push(entry);
        marks.into_iter().for_each(|mark| self.push(mark));
    }

    fn of_step(
        &mut self,
        kind: Option<&Kind>,
        key: &StepKey,
        entry: old::Entry,
    ) -> Option<StepEntry> {
        let edited = |edit: Edit| StepEntry::Model(ModelEntry::Edited(edit.into()));
        let call = kind.and_then(Kind::call);
        Some(match (entry, kind) {
            (old::Entry::Told(content), _) => {
                StepEntry::UserMessage([MessagePart::Inline(content)].into())
            }
            (old::Entry::Uses(config), _) => StepEntry::Model(ModelEntry::ConfigSet(config)),
            (old::Entry::Instructed(text), _) => {
                let digest = self.define(text.into());
                self.instructions.insert(key.clone(), digest);
                return None;
            }
            (old::Entry::Shed(before), _) => edited(Edit::ResultsPruned(before)),
            (old::Entry::Replaced { from, to, messages }, _) => {
                edited(Edit::Replaced { from, to, messages })
            }
            (old::Entry::Spent(usage), _) => StepEntry::Model(ModelEntry::UsageSpent(usage)),
            (old::Entry::Replied { reply, ms }, _) => {
                self.latest_reply.insert(key.0.clone(), key.1);
                StepEntry::Model(ModelEntry::Replied { reply, ms, withheld: false })
            }
            (old::Entry::Named(_), Some(Kind::Effect(name))) => {
                StepEntry::Effect(EffectEntry::Requested(name.clone()))
            }
            (old::Entry::Named(_), Some(Kind::Branch(name))) => StepEntry::Branch(name.clone()),
            (old::Entry::Named(_), Some(Kind::NestedSwarm)) => StepEntry::NestedSwarm,
            (old::Entry::Screened(args), _) if call.is_some() => {
                StepEntry::Tool(ToolEntry::Screened(args))
            }
            (old::Entry::Screened(output), Some(Kind::Output)) => {
                StepEntry::Output(OutputEntry::Screened(output))
            }
            (old::Entry::Screened(_), _) => StepEntry::Model(ModelEntry::Screened {
                instructions: self.instructions.remove(key),
            }),
            (old::Entry::Paused(pause), kind) => self.paused(kind, key, pause),
            (old::Entry::Decided { pause, decision }, _) => {
                StepEntry::Decided(Decided::new(pause, Arc::unwrap_or_clone(decision)).into())
            }
            (old::Entry::Started, Some(Kind::Effect(_))) => {
                StepEntry::Effect(EffectEntry::Started(Repeat::Unsafe))
            }
            (old::Entry::Started, _) => {
                self.running.insert(key.clone());
                let is_repeatable = self.hints.get(&call?.name).is_some_and(Hints::is_repeatable);
                let repeat = if is_repeatable { Repeat::Idempotent } else { Repeat::Unsafe };
                StepEntry::Tool(ToolEntry::Started { repeat, args: None, reveals: false })
            }
            (old::Entry::Held { settled, review }, _) => {
                StepEntry::Tool(ToolEntry::Held { outcome: self.outcome(key, settled), review })
            }
            (old::Entry::Passed, _) => StepEntry::Tool(ToolEntry::Passed),
            (old::Entry::Result(settled), _) => {
                StepEntry::Tool(ToolEntry::Finished(self.outcome(key, settled)))
            }
            (old::Entry::Value(value), Some(Kind::Question)) => {
                StepEntry::Wait(WaitEntry::Finished(value))
            }
            (old::Entry::Value(value), _) => StepEntry::Effect(EffectEntry::Finished(value)),
            (old::Entry::Faulted(error), Some(Kind::Effect(_))) => {
                StepEntry::Effect(EffectEntry::Failed(error))
            }
            (old::Entry::Faulted(error), Some(Kind::Output)) => {
                StepEntry::Output(OutputEntry::Failed(error))
            }
            (old::Entry::Faulted(error), _) => StepEntry::Model(ModelEntry::Failed(error)),
            // The name of a call, a question or the check of an output, which other records carry.
            _ => return None,
        })
    }

    fn paused(&mut self, kind: Option<&Kind>, key: &StepKey, pause: Arc<Pause>) -> StepEntry {
        if let (Some(Kind::Question), Some(question)) = (kind, &pause.question) {
            let requested = WaitEntry::Requested(WaitFor::Answer(question.as_str().into()));
            self.push(Entry::Step(key.clone(), StepEntry::Wait(requested)));
        }
        if pause.kind == PauseKind::InDoubt {
            self.running.remove(key);
        }
        StepEntry::Paused(pause)
    }

    fn define(&mut self, content: Content) -> Digest {
        let digest = Digest::of(&content);
        if self.defined.insert(digest) {
            self.push(Entry::Run(RunEntry::Defined(digest, Definition::Content(content.into()))));
        }
        digest
    }

    /// Format 1 did not fill in what an MCP server left unsaid, and only a prefix shows such a tool.
    fn is_open_world(&self, tool: &str) -> bool {
        self.hints.get(tool).and_then(|hints| hints.open_world).unwrap_or(tool.contains("__"))
    }

    fn outcome(&mut self, key: &StepKey, Settled { result, ms, effect }: Settled) -> ToolOutcome {
        use ErrorCode::{ToolConnectionLost, ToolTimeout};
        let was_cut_off = matches!(result.error, Some(ToolTimeout | ToolConnectionLost));
        let mut outcome = ToolOutcome { result, ms, effects: effect };
        let has_run = self.running.remove(key);
        if has_run
            && !OutsideText::is_absent_from(&outcome.result)
            && self.is_open_world(&outcome.result.tool)
        {
            self.marks.read(&outcome.result.tool, key);
            Arc::make_mut(&mut outcome.result).trust = Trust::Untrusted;
        }
        if has_run && was_cut_off {
            outcome.effects_mut().in_doubt = true;
        }
        self.finished.insert(key.clone());
        outcome
    }

    /// Records that a call was requested, and with it the others of its reply, unless that is done.
    fn request(&mut self, layout: &Layout, key: &StepKey) {
        let calls: Vec<_> = match layout.kind(key) {
            _ if self.requested.contains(key) => return,
            Some(Kind::Call { reply_step, .. }) => layout.calls_of(&key.0, *reply_step).collect(),
            Some(direct @ Kind::DirectCall(_)) => vec![(key.1, direct)],
            _ => return,
        };
        for (step, kind) in calls {
            let call = match kind {
                Kind::Call { reply_step, index, .. } => CallSource::Reply(*reply_step, *index),
                Kind::DirectCall(call) => CallSource::Direct(call.clone()),
                _ => continue,
            };
            let concurrent = kind.call().is_some_and(|call| self.is_concurrent(&call.name));
            let key = StepKey(key.0.clone(), step);
            self.requested.insert(key.clone());
            self.push(Entry::Step(key, StepEntry::Tool(ToolEntry::Requested { call, concurrent })));
        }
    }

    fn is_concurrent(&self, tool: &str) -> bool {
        matches!(tool, "ask_human" | "search_tools")
            || is_delegation(tool)
            || tool.starts_with("transfer_to_")
            || self.hints.get(tool).is_some_and(Hints::is_read_only)
    }

    fn start_delegation(&mut self, layout: &Layout, key: StepKey) {
        let delegates =
            layout.kind(&key).and_then(Kind::call).is_some_and(|it| is_delegation(&it.name));
        if delegates && !self.finished.contains(&key) && self.running.insert(key.clone()) {
            self.request(layout, &key);
            let started =
                ToolEntry::Started { repeat: Repeat::ReadOnly, args: None, reveals: false };
            self.push(Entry::Step(key, StepEntry::Tool(started)));
        }
    }
}
