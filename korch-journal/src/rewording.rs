//! A recording with other words in it, and the same steps.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use korch_core::{Content, ToolList, ToolSpec};

use crate::digest::Digest;
use crate::path::StepKey;
use crate::record::{
    Definition, Entry, MessagePart, ModelConfig, ModelEntry, Origin, Record, RunEntry, StepEntry,
};
use crate::recording::Recording;
use crate::shape::Edition;
use crate::state::{RunState, StepState};

/// What is to stand in a recording in place of what it has.
#[derive(Debug, Default)]
pub struct Rewording {
    /// The run's objective.
    pub objective: Option<Arc<Content>>,
    /// The messages of these steps.
    pub messages: HashMap<StepKey, Arc<Content>>,
    /// The configurations of these requests.
    pub configs: HashMap<StepKey, Arc<ModelConfig>>,
    /// What hooks made of these requests' instructions, if anything.
    pub hooked: HashMap<StepKey, Option<Arc<Content>>>,
    /// The tools of these names.
    pub tools: HashMap<String, Arc<ToolSpec>>,
}

/// Writes the new records, with each definition just before its first use.
struct Writer<'a> {
    old: &'a RunState,
    rewording: &'a Rewording,
    records: Vec<Record>,
    defined: HashSet<Digest>,
    /// The new digest of each list of tools.
    lists: HashMap<Digest, Digest>,
}

impl Recording {
    /// The same run, as if it had had these words. The old ones are gone from it.
    #[must_use]
    pub fn reworded(&self, rewording: &Rewording) -> Self {
        let old = self.state();
        let (records, defined, lists) = Default::default();
        let mut writer = Writer { old: &old, rewording, records, defined, lists };
        let mut configs = self.config_changes(&old, rewording);
        let mut hooked = rewording.hooked.clone();
        let mut origin = self.origin().clone();
        if let Some(objective) = rewording.objective.clone() {
            origin = Origin { objective, ..Origin::clone(&origin) }.into();
        }
        for (position, record) in self.records().iter().enumerate().skip(1) {
            let (at, mut entry) = (record.at, record.entry.clone());
            if let Some((key, config)) = configs.remove(&position) {
                let entry = StepEntry::Model(ModelEntry::ConfigSet(writer.config(at, config)));
                writer.records.push(Record { at, entry: Entry::Step(key, entry) });
            }
            match &mut entry {
                Entry::Run(RunEntry::Defined(..))
                | Entry::Step(_, StepEntry::Model(ModelEntry::ConfigSet(_))) => continue,
                Entry::Step(key, StepEntry::UserMessage(parts)) => {
                    if let Some(message) = rewording.messages.get(key) {
                        *parts = [MessagePart::Inline(message.clone())].into();
                    }
                    for part in parts.iter() {
                        if let MessagePart::Shared(digest) = part {
                            writer.keep(at, *digest);
                        }
                    }
                }
                Entry::Step(key, StepEntry::Model(ModelEntry::Screened { instructions })) => {
                    match hooked.remove(key) {
                        Some(new) => *instructions = new.map(|it| writer.content(at, it)),
                        None => instructions.iter().for_each(|it| writer.keep(at, *it)),
                    }
                }
                // A request that no hook saw then.
                Entry::Step(key, StepEntry::Model(ModelEntry::Replied { .. })) => {
                    if let Some(Some(new)) = hooked.remove(key) {
                        let instructions = Some(writer.content(at, new));
                        let entry = StepEntry::Model(ModelEntry::Screened { instructions });
                        writer.records.push(Record { at, entry: Entry::Step(key.clone(), entry) });
                    }
                }
                _ => {}
            }
            writer.records.push(Record { at, entry });
        }
        let at = self.records().first().map_or(0, |created| created.at);
        writer.records.insert(0, Record { at, entry: Entry::Run(RunEntry::Created(origin)) });
        Self::new(self.run_id(), writer.records).unwrap_or_else(|_| self.clone())
    }

    /// The requests that have another configuration than the one before, by the position of the
    /// record that this is to be said before.
    fn config_changes<'a>(
        &self,
        old: &'a RunState,
        rewording: &'a Rewording,
    ) -> HashMap<usize, (StepKey, &'a ModelConfig)> {
        let mut positions = HashMap::default();
        for (position, record) in self.records().iter().enumerate() {
            match &record.entry {
                Entry::Step(key, StepEntry::Model(ModelEntry::ConfigSet(_))) => {
                    positions.insert(key, position);
                }
                Entry::Step(key, StepEntry::Model(_)) => {
                    _ = positions.entry(key).or_insert(position)
                }
                _ => {}
            }
        }
        let mut changes = HashMap::default();
        for (path, conversation) in old.conversations() {
            let (mut recorded, mut latest) = (None, None);
            for (number, step) in conversation.steps() {
                let StepState::Model(model) = step else { continue };
                let key = StepKey(path.clone(), number);
                recorded = model.config.and_then(|digest| old.config(digest)).or(recorded);
                let config = rewording.configs.get(&key).or(recorded);
                if std::mem::replace(&mut latest, config) != config
                    && let Some((position, config)) = positions.get(&key).zip(config)
                {
                    changes.insert(*position, (key, &**config));
                }
            }
        }
        changes
    }

    /// The steps that began before the swarm's edition last changed in this part.
    pub fn steps_before_mend(&self, part: fn(&Edition) -> Digest) -> HashSet<StepKey> {
        let (mut latest, mut end) = (None, 0);
        for (position, record) in self.records().iter().enumerate() {
            if let Entry::Run(RunEntry::Opened(Some(shape))) = &record.entry {
                let now = shape.edition.as_ref().map(part);
                if std::mem::replace(&mut latest, now).is_some_and(|before| Some(before) != now) {
                    end = position;
                }
            }
        }
        let steps = self.records()[..end].iter().filter_map(|record| match &record.entry {
            Entry::Step(key, _) => Some(key.clone()),
            _ => None,
        });
        steps.collect()
    }
}

impl Writer<'_> {
    fn define(&mut self, at: u64, digest: Digest, definition: Definition) -> Digest {
        if self.defined.insert(digest) {
            self.records
                .push(Record { at, entry: Entry::Run(RunEntry::Defined(digest, definition)) });
        }
        digest
    }

    fn keep(&mut self, at: u64, digest: Digest) {
        if let Some(content) = self.old.content(digest) {
            self.define(at, digest, Definition::Content(content.clone()));
        }
    }

    fn content(&mut self, at: u64, content: Arc<Content>) -> Digest {
        self.define(at, Digest::of(&content), Definition::Content(content))
    }

    fn config(&mut self, at: u64, config: &ModelConfig) -> Digest {
        let tools = self.list(at, config.tools);
        let declared = config.declared.map(|list| self.list(at, list));
        let config = ModelConfig { tools, declared, ..config.clone() };
        self.define(at, Digest::of(&config), Definition::Config(config.into()))
    }

    fn list(&mut self, at: u64, old: Digest) -> Digest {
        if let Some(new) = self.lists.get(&old) {
            return *new;
        }
        let tools = self.old.tools(old).into_iter().flat_map(|list| list.iter());
        let tools: ToolList =
            tools.map(|it| self.rewording.tools.get(&it.name).unwrap_or(it).clone()).collect();
        let new = self.define(at, Digest::of(&tools), Definition::Tools(tools));
        self.lists.insert(old, new);
        new
    }
}
