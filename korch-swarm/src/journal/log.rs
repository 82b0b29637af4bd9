use std::sync::Arc;

use foldhash::HashMap;
use korch_core::{ToolList, Usage};

use super::{Conversation, Digest, Ending, Entry, Path, Record, Setup, Status};
use crate::{Decision, Pause};

/// A run's records in memory, with what the runtime has to look up in them.
#[derive(Debug)]
pub(crate) struct Log {
    pub records: Vec<Record>,
    pub status: Status,
    pub usage: Usage,
    definitions: HashMap<Digest, usize>,
    endings: HashMap<Path, Arc<Ending>>,
    /// Most runs never pause or look back, and are spared the room.
    rare: Option<Box<Rare>>,
}

#[derive(Debug, Default)]
struct Rare {
    pauses: HashMap<String, Arc<Pause>>,
    decisions: HashMap<String, Arc<Decision>>,
    decided: Vec<String>,
    positions: HashMap<Path, Vec<usize>>,
    indexed: usize,
}

impl Log {
    pub fn new(records: Vec<Record>) -> Self {
        let mut log = Self {
            records: Vec::with_capacity(records.len() + 15),
            status: Status::Interrupted,
            usage: Usage::default(),
            definitions: HashMap::default(),
            endings: HashMap::default(),
            rare: None,
        };
        records.into_iter().for_each(|record| log.push(record));
        log
    }

    pub fn push(&mut self, record: Record) {
        self.status = self.status.after(&record.entry);
        match &record.entry {
            Entry::Tools { digest, .. } => _ = self.definitions.insert(*digest, self.records.len()),
            Entry::Setup(setup) => _ = self.definitions.insert(setup.digest, self.records.len()),
            Entry::Ended(ending) => _ = self.endings.insert(record.path.clone(), ending.clone()),
            Entry::Paused(pause) => _ = self.rare().pauses.insert(pause.id.clone(), pause.clone()),
            Entry::Decided { pause, decision } => {
                self.rare().decisions.insert(pause.clone(), decision.clone());
                self.rare().decided.push(pause.clone());
            }
            other => other.usage().into_iter().for_each(|usage| self.usage += usage),
        }
        self.records.push(record);
    }

    fn rare(&mut self) -> &mut Rare {
        self.rare.get_or_insert_default()
    }

    pub fn defines(&self, digest: Digest) -> bool {
        self.definitions.contains_key(&digest)
    }

    pub fn setup(&self, digest: Digest) -> Option<(Arc<Setup>, ToolList)> {
        let entry = |digest| Some(&self.records[*self.definitions.get(&digest)?].entry);
        let Entry::Setup(setup) = entry(digest)? else { return None };
        let Entry::Tools { tools, .. } = entry(setup.tools)? else { return None };
        Some((setup.clone(), tools.clone()))
    }

    pub fn ending(&self, path: &Path) -> Option<Arc<Ending>> {
        self.endings.get(path).cloned()
    }

    pub fn pause(&self, id: &str) -> Option<Arc<Pause>> {
        self.rare.as_ref()?.pauses.get(id).cloned()
    }

    /// The questions that running calls have asked, in a fixed order.
    pub fn live_pauses(&self) -> Vec<Arc<Pause>> {
        let pauses = self.rare.iter().flat_map(|rare| rare.pauses.values());
        let mut live: Vec<_> = pauses.filter(|pause| pause.live).cloned().collect();
        live.sort_by(|a, b| a.id.cmp(&b.id));
        live
    }

    pub fn decision(&self, pause: &str) -> Option<Arc<Decision>> {
        self.rare.as_ref()?.decisions.get(pause).cloned()
    }

    /// The ids of the decided pauses, in the order of their decisions.
    pub fn decided(&self) -> &[String] {
        self.rare.as_ref().map_or(&[], |rare| &rare.decided)
    }

    /// The records of one path, each with its position in the log.
    pub fn at(&mut self, path: &Path) -> impl Iterator<Item = (usize, &Record)> + use<'_> {
        let rare = self.rare.get_or_insert_default();
        for (position, record) in self.records.iter().enumerate().skip(rare.indexed) {
            rare.positions.entry(record.path.clone()).or_default().push(position);
        }
        rare.indexed = self.records.len();
        let records = &self.records;
        rare.positions
            .get(path)
            .into_iter()
            .flatten()
            .map(move |&position| (position, &records[position]))
    }

    /// Goes on with an agent's rounds, from its first up to this one or to its last.
    pub fn extend(
        &mut self,
        conversation: &mut Conversation,
        scope: &Path,
        agent: &str,
        rounds: u32,
    ) {
        for round in 1..=rounds {
            let mut records =
                self.at(&scope.round(agent, round)).map(|(_, record)| record).peekable();
            if records.peek().is_none() {
                break;
            }
            conversation.extend(records);
        }
    }
}
