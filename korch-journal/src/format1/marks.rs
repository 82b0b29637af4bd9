//! Format 1 did not follow outside text. So once a run has any, every conversation that begins or
//! ends counts as untrusted.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashSet;
use korch_core::RunId;

use crate::path::{Path, StepKey};
use crate::record::{AgentEntry, Entry};
use crate::untrusted::{OutsideText, Untrusted};

#[derive(Default)]
pub(super) struct Marks {
    /// The run's first outside text.
    pub source: Option<Arc<OutsideText>>,
    begun: HashSet<Path>,
}

impl Marks {
    pub fn read(&mut self, tool: &str, key: &StepKey) {
        self.source.get_or_insert_with(|| {
            let agent = key.0.scheduled_agent();
            // A delegate's path ends in a number.
            let agent = if agent.parse::<u32>().is_ok() { key.0.root_agent() } else { agent };
            OutsideText::new(tool, agent.into(), RunId::from(""), key.clone()).into()
        });
    }

    /// Marks an ending, and returns the entries that are to follow this one.
    pub fn after(&mut self, entry: &mut Entry) -> Vec<Entry> {
        let Entry::Agent(path, entry) = entry else { return Vec::new() };
        let is_new = matches!(entry, AgentEntry::Started(_)) && self.begun.insert(path.clone());
        let Some(source) = &self.source else { return Vec::new() };
        let mark = |path: &Path, since| {
            Entry::Agent(path.clone(), AgentEntry::Untrusted(since, source.clone()))
        };
        match entry {
            AgentEntry::Started(_) if is_new => return vec![mark(path, 0)],
            AgentEntry::Ended(ending) => {
                let untrusted =
                    Untrusted { source: source.clone(), coined: BTreeSet::new(), unchecked: true };
                Arc::make_mut(ending).untrusted = Some(untrusted.into());
            }
            AgentEntry::Failed(_) => {}
            _ => return Vec::new(),
        }
        // Its callers get what comes out of it.
        let callers = path.outward().skip(1).filter_map(|outer| self.begun.get(outer));
        callers.map(|caller| mark(caller, 0)).collect()
    }
}
