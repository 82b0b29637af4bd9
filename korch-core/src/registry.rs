use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::HashMap;
use parking_lot::RwLock;

use crate::connector::Connector;
use crate::secrets::Secret;

/// A named set of tools that may change while it is in use, such as a live MCP server.
pub trait Toolset: Send + Sync + 'static {
    /// The name that errors give as the owner of its tools.
    fn name(&self) -> &str;

    /// The tools as they are now.
    fn connectors(&self) -> Vec<Connector>;

    /// A count that rises after each change. It is read before every model call, so it must be cheap.
    fn changes(&self) -> u64 {
        0
    }
}

impl<T: Toolset + ?Sized> Toolset for Arc<T> {
    fn name(&self) -> &str {
        (**self).name()
    }

    fn connectors(&self) -> Vec<Connector> {
        (**self).connectors()
    }

    fn changes(&self) -> u64 {
        (**self).changes()
    }
}

/// Two tools have one name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "two tools are named `{name}`: one from {first} and one from {second}; rename one, or give it a prefix"
)]
#[non_exhaustive]
pub struct DuplicateTool {
    /// The name.
    pub name: String,
    /// The owner that had it first.
    pub first: String,
    /// The owner that came second.
    pub second: String,
}

/// All the tools that agents can mount, by name. Clones share one registry, and so can swarms.
#[derive(Clone, Default)]
pub struct Registry(Arc<Shared>);

#[derive(Default)]
struct Shared {
    additions: AtomicU64,
    state: RwLock<State>,
}

#[derive(Default)]
struct State {
    sources: Vec<Source>,
    owners: HashMap<String, usize>,
    catalog: Option<Arc<Catalog>>,
}

enum Source {
    One(Connector),
    Set(Arc<dyn Toolset>),
}

impl Source {
    fn connectors(&self) -> Vec<Connector> {
        match self {
            Self::One(connector) => vec![connector.clone()],
            Self::Set(set) => set.connectors(),
        }
    }

    fn describe(&self, position: usize) -> String {
        match self {
            Self::One(connector) => {
                format!("connector {} ({:?})", position + 1, connector.spec().description)
            }
            Self::Set(set) => format!("`{}`", set.name()),
        }
    }
}

impl Registry {
    /// An empty registry.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a tool.
    ///
    /// # Errors
    /// When the name is taken.
    pub fn add(&self, connector: Connector) -> Result<(), DuplicateTool> {
        self.add_source(Source::One(connector))
    }

    /// Adds a set of tools, and follows its changes. A tool that later appears under a name that
    /// another owner has had is left out, with a warning.
    ///
    /// # Errors
    /// When one of its names is taken; nothing is added then.
    pub fn add_toolset(&self, toolset: impl Toolset) -> Result<(), DuplicateTool> {
        self.add_source(Source::Set(Arc::new(toolset)))
    }

    fn add_source(&self, source: Source) -> Result<(), DuplicateTool> {
        let mut state = self.0.state.write();
        let (position, connectors) = (state.sources.len(), source.connectors());
        for name in connectors.iter().map(Connector::name) {
            if let Some(&owner) = state.owners.get(name) {
                let (first, second) =
                    (state.sources[owner].describe(owner), source.describe(position));
                return Err(DuplicateTool { name: name.into(), first, second });
            }
        }
        state.owners.extend(connectors.iter().map(|tool| (tool.name().to_owned(), position)));
        state.sources.push(source);
        self.0.additions.fetch_add(1, Ordering::Release);
        Ok(())
    }

    /// The tool of this name.
    pub fn get(&self, name: &str) -> Option<Connector> {
        self.catalog().get(name).cloned()
    }

    /// The tools as they are now. While nothing changes, this is the same value each time.
    pub fn catalog(&self) -> Arc<Catalog> {
        let known = self.0.state.read().catalog.clone();
        known.filter(|catalog| self.is_current(catalog)).unwrap_or_else(|| self.rebuild())
    }

    /// Whether this catalog of the registry is still up to date. It takes no lock.
    pub fn is_current(&self, catalog: &Catalog) -> bool {
        catalog.additions == self.0.additions.load(Ordering::Acquire)
            && catalog.sets.iter().all(|(set, changes)| set.changes() == *changes)
    }

    fn rebuild(&self) -> Arc<Catalog> {
        let mut state = self.0.state.write();
        let State { sources, owners, catalog } = &mut *state;
        let additions = self.0.additions.load(Ordering::Acquire);
        let mut fresh = Catalog { additions, ..Catalog::default() };
        for (position, source) in sources.iter().enumerate() {
            if let Source::Set(set) = source {
                fresh.sets.push((set.clone(), set.changes()));
            }
            for connector in source.connectors() {
                let name = connector.name().to_owned();
                // A name stays with its first owner: permissions and approvals were given to that one.
                if *owners.entry(name.clone()).or_insert(position) != position
                    || fresh.positions.contains_key(&name)
                {
                    let owner = source.describe(position);
                    tracing::warn!("the tool {name:?} of {owner} is left out: its name is taken");
                    continue;
                }
                fresh.positions.insert(name, fresh.connectors.len());
                fresh.connectors.push(connector);
            }
        }
        catalog.insert(Arc::new(fresh)).clone()
    }
}

impl fmt::Debug for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Registry").field(&self.catalog()).finish()
    }
}

/// The tools of a [`Registry`] at one moment, in the order that they were added.
#[derive(Default)]
pub struct Catalog {
    connectors: Vec<Connector>,
    positions: HashMap<String, usize>,
    additions: u64,
    sets: Vec<(Arc<dyn Toolset>, u64)>,
}

impl Catalog {
    /// The tool of this name.
    pub fn get(&self, name: &str) -> Option<&Connector> {
        self.connectors.get(self.position(name)?)
    }

    /// Where the tool of this name stands among [`connectors`](Self::connectors).
    pub fn position(&self, name: &str) -> Option<usize> {
        self.positions.get(name).copied()
    }

    /// Every tool.
    pub fn connectors(&self) -> &[Connector] {
        &self.connectors
    }

    /// The secrets that the tools know.
    pub fn secrets(&self) -> impl Iterator<Item = Secret> {
        self.connectors.iter().flat_map(|connector| connector.secrets().iter().cloned())
    }
}

impl fmt::Debug for Catalog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.connectors.iter().map(Connector::name)).finish()
    }
}

#[cfg(test)]
mod tests {
    use parking_lot::Mutex;
    use serde_json::Value;

    use super::*;

    #[derive(Clone)]
    struct Live(&'static str, Arc<Mutex<Vec<&'static str>>>);

    impl Toolset for Live {
        fn name(&self) -> &str {
            self.0
        }

        fn connectors(&self) -> Vec<Connector> {
            let tool = |name: &&str| Connector::new(*name, |_: Value| async { Ok(()) });
            self.1.lock().iter().map(|name| tool(name).description(self.0)).collect()
        }

        fn changes(&self) -> u64 {
            self.1.lock().len() as u64
        }
    }

    fn live(name: &'static str, tool: &'static str) -> Live {
        Live(name, Arc::new(Mutex::new(vec![tool])))
    }

    #[test]
    fn a_clash_names_both_owners() {
        let registry = Registry::new();
        registry.add_toolset(live("left", "search")).unwrap();
        let clash = registry.add_toolset(live("right", "search")).unwrap_err();
        assert_eq!([clash.name, clash.first, clash.second], ["search", "`left`", "`right`"]);
    }

    #[test]
    fn a_live_set_adds_tools_but_takes_over_none() {
        let (registry, early) = (Registry::new(), live("early", "read"));
        registry.add_toolset(early.clone()).unwrap();
        registry.add_toolset(live("late", "pay")).unwrap();
        let before = registry.catalog();
        assert!(Arc::ptr_eq(&before, &registry.catalog()));
        early.1.lock().extend(["write", "pay"]);
        assert!(!registry.is_current(&before) && registry.get("write").is_some());
        assert_eq!(registry.get("pay").unwrap().spec().description, "late");
    }
}
