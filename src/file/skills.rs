//! The `skills` of a file's agents.

use std::collections::{BTreeMap, BTreeSet};

use korch_core::places::expand_home;

use super::{AgentEntry, FileError, SwarmFile};
use crate::{Capability, Connector, Error, Skills, WorkerAgent};

/// Stands for skills whose folder cannot be read, and refuses every new run.
struct Unreadable(Error);

impl Capability for Unreadable {
    fn tools(&self) -> Vec<Connector> {
        Vec::new()
    }

    fn check(&self, _: &BTreeMap<String, String>) -> Result<(), Error> {
        Err(self.0.clone())
    }
}

impl SwarmFile {
    fn skills(&self, entry: &AgentEntry) -> Result<Skills, Error> {
        Skills::load(entry.skills.iter().map(|path| self.source.folder().join(expand_home(path))))
    }

    pub(super) fn with_skills(&self, agent: WorkerAgent, entry: &AgentEntry) -> WorkerAgent {
        if entry.skills.is_empty() {
            return agent;
        }
        match self.skills(entry) {
            Ok(skills) => agent.capability(skills),
            Err(error) => agent.capability(Unreadable(error)),
        }
    }

    /// Reads the agents' skills, and says which are skipped and why. Each run's report repeats that.
    ///
    /// # Errors
    /// A folder that cannot be read, with its line.
    pub fn check_skills(&self) -> Result<BTreeSet<String>, FileError> {
        let mut warnings = BTreeSet::new();
        for (position, agent) in self.agents.iter().enumerate() {
            let skills = self.skills(agent).map_err(|error| {
                self.source.mistake(&["agents", &position.to_string(), "skills"], error.message)
            })?;
            warnings.extend(skills.warnings());
        }
        Ok(warnings)
    }
}
