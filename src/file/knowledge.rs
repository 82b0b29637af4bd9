//! The folders that a file's agents can search.

use std::collections::BTreeMap;
use std::path::PathBuf;

use korch_knowledge::{Folders, Knowledge};

use super::{FileError, SwarmFile};

impl SwarmFile {
    fn folders(&self, paths: &[PathBuf]) -> Folders {
        let folders =
            Folders::new(paths).relative_to(self.source.folder()).cache(self.cache_folder());
        if self.is_outside_text(paths) { folders.outside_text() } else { folders }
    }

    /// Whether any agent says so of one of these folders.
    pub(super) fn is_outside_text(&self, paths: &[PathBuf]) -> bool {
        let marking = self.agents.iter().filter(|agent| agent.outside_text);
        marking.flat_map(|agent| &agent.knowledge).any(|path| paths.contains(path))
    }

    pub(super) fn check_outside_text(&self) -> Result<(), FileError> {
        let idle = self.agents.iter().position(|it| it.outside_text && it.knowledge.is_empty());
        idle.map_or(Ok(()), |position| {
            let why = "`outside_text` is said of an agent's `knowledge`, and this one has none";
            Err(self.source.mistake(&["agents", &position.to_string(), "outside_text"], why))
        })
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
