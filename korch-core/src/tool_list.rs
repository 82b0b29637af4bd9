use std::any::Any;
use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::connector::ToolSpec;

/// The tools offered to a model. It is made once for an agent, and a clone shares it.
#[derive(Clone, Default, Deserialize)]
#[serde(from = "Vec<Arc<ToolSpec>>")]
pub struct ToolList(Arc<Inner>);

#[derive(Default)]
struct Inner {
    specs: Vec<Arc<ToolSpec>>,
    prepared: Mutex<Vec<Arc<dyn Any + Send + Sync>>>,
}

impl ToolList {
    /// A gateway's own form of the list, such as its JSON on the wire. It is made at the first
    /// request and kept with the list, one for each type `T`.
    pub fn prepared<T: Any + Send + Sync>(
        &self,
        make: impl FnOnce(&[Arc<ToolSpec>]) -> T,
    ) -> Arc<T> {
        let known = self.0.prepared.lock().iter().find(|form| form.is::<T>()).cloned();
        known.and_then(|form| form.downcast().ok()).unwrap_or_else(|| {
            let form = Arc::new(make(self));
            let mut forms = self.0.prepared.lock();
            forms.retain(|other| !other.is::<T>());
            forms.push(form.clone());
            form
        })
    }

    /// The names of the tools, in order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.iter().map(|spec| spec.name.as_str())
    }
}

impl Deref for ToolList {
    type Target = [Arc<ToolSpec>];

    fn deref(&self) -> &Self::Target {
        &self.0.specs
    }
}

impl From<Vec<Arc<ToolSpec>>> for ToolList {
    fn from(specs: Vec<Arc<ToolSpec>>) -> Self {
        Self(Arc::new(Inner { specs, prepared: Mutex::default() }))
    }
}

impl<T: Into<Arc<ToolSpec>>> FromIterator<T> for ToolList {
    fn from_iter<I: IntoIterator<Item = T>>(specs: I) -> Self {
        specs.into_iter().map(T::into).collect::<Vec<_>>().into()
    }
}

impl PartialEq for ToolList {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.0.specs == other.0.specs
    }
}

impl Serialize for ToolList {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.specs.serialize(serializer)
    }
}

impl fmt::Debug for ToolList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.names()).finish()
    }
}
