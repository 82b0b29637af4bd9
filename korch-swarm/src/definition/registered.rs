//! What follows from a registry's tools, worked out once and again only when they change.

use std::sync::Arc;

use korch_core::{Catalog, Registry, Secret, Secrets};
use parking_lot::RwLock;

pub(crate) struct PerCatalog<T>(RwLock<Option<(Arc<Catalog>, Arc<T>)>>);

impl<T> Default for PerCatalog<T> {
    fn default() -> Self {
        Self(RwLock::new(None))
    }
}

impl<T> PerCatalog<T> {
    pub fn get(&self, registry: &Registry, make: impl FnOnce(&Arc<Catalog>) -> T) -> Arc<T> {
        if let Some((catalog, known)) = &*self.0.read()
            && registry.is_current(catalog)
        {
            return known.clone();
        }
        let catalog = registry.catalog();
        let made = Arc::new(make(&catalog));
        *self.0.write() = Some((catalog, made.clone()));
        made
    }
}

/// A swarm's tools, and the secrets that it masks.
pub(crate) struct Registered {
    pub registry: Registry,
    /// Those that were known when the swarm was built. Later tools bring more.
    pub known_secrets: Vec<Secret>,
    secrets: PerCatalog<Secrets>,
}

impl Registered {
    pub fn new(registry: Registry, known_secrets: Vec<Secret>) -> Self {
        Self { registry, known_secrets, secrets: PerCatalog::default() }
    }

    pub fn secrets(&self) -> Arc<Secrets> {
        self.secrets.get(&self.registry, |catalog| {
            self.known_secrets.iter().cloned().chain(catalog.secrets()).collect()
        })
    }
}
