//! The folders that a file's agents can search.

use std::collections::BTreeMap;
use std::path::PathBuf;

use korch_knowledge::{Folders, Knowledge};

use super::{FileError, SwarmFile};

impl SwarmFile {
    fn folders(&self, paths: &[PathBuf]) -> Folders {
        Folders::new(paths).relative_to(self.source.folder()).cache(self.cache_folder())
    }

    /// The knowledge of each list of folders. Agents with the same list share one index.
    pub(super) fn knowledge(&self) -> BTreeMap<&[PathBuf], Knowledge> {
        let lists = self.agents.iter().map(|agent| agent.knowledge.as_slice());
        let lists = lists.filter(|paths| !paths.is_empty());
        lists.map(|paths| (paths, Knowledge::new(self.folders(paths)))).collect()
    }

    pub(super) fn check_knowledge(&self) -> Result<(), FileError> {
        self.agents.iter().enumerate().try_for_each(|(position, agent)| {
            self.folders(&agent.knowledge).check().map_err(|error| {
                self.source.mistake(&["agents", &position.to_string(), "knowledge"], error.message)
            })
        })
    }
}
