//! A swarm as an eval has it.

use std::fmt;
use std::sync::Arc;

use korch_journal::Digest;
use korch_swarm::{Launch, Swarm};

use crate::Labels;
use crate::case::Case;

/// A swarm with a name, and what each of its runs is given. A `Swarm` converts to one.
#[derive(Clone)]
#[must_use]
pub struct Variant {
    pub(crate) name: String,
    pub(crate) swarm: Swarm,
    pub(crate) version: Digest,
    pub(crate) prepare: Arc<dyn Fn(Launch) -> Launch + Send + Sync>,
    labels: Labels,
}

impl Variant {
    /// The swarm under this name, which tables and labels show.
    pub fn new(name: impl Into<String>, swarm: &Swarm) -> Self {
        Self {
            name: name.into(),
            swarm: swarm.clone(),
            version: Digest::of(&(swarm.team().version(), swarm.mounted_tools())),
            prepare: Arc::new(|launch| launch),
            labels: Labels::new(),
        }
    }

    /// Names what korch cannot see of the swarm, such as its hooks' code or a model's settings. An
    /// eval that goes on runs again whatever ran under another version.
    pub fn version(self, version: &str) -> Self {
        Self { version: Digest::of(&(self.version, version)), ..self }
    }

    /// Gives each run a label, over any of its case. An empty value takes that away.
    pub fn label(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.labels.insert(name.into(), value.into());
        self
    }

    /// Gives each run a value, as [`Launch::with`] does.
    pub fn with<T: Clone + Send + Sync + 'static>(self, value: T) -> Self {
        let before = self.prepare;
        Self { prepare: Arc::new(move |launch| before(launch).with(value.clone())), ..self }
    }

    pub(crate) fn labels_for(&self, case: &Case) -> Labels {
        let mut labels: Labels =
            case.labels.clone().into_iter().chain(self.labels.clone()).collect();
        labels.retain(|_, value| !value.is_empty());
        labels
    }
}

impl From<&Swarm> for Variant {
    fn from(swarm: &Swarm) -> Self {
        Self::new("", swarm)
    }
}

impl fmt::Debug for Variant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Variant").field("name", &self.name).finish_non_exhaustive()
    }
}
