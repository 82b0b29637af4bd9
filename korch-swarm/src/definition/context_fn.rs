//! An agent's settings that are functions of the run's context.

use std::any::TypeId;
use std::collections::BTreeSet;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use korch_core::{Context, Error, panic_message};
use serde::de::DeserializeOwned;

/// A type that a run's context must fit.
#[derive(Clone, Copy)]
pub(crate) struct ContextType {
    id: TypeId,
    pub check: fn(&Context) -> Result<(), Error>,
}

impl ContextType {
    pub fn of<T: DeserializeOwned + 'static>() -> Self {
        Self { id: TypeId::of::<T>(), check: |context| context.parse::<T>().map(drop) }
    }

    /// Keeps one of each, so that a launch reads its context once for a type.
    pub fn dedup(types: &mut Vec<Self>) {
        let mut seen = BTreeSet::new();
        types.retain(|it| seen.insert(it.id));
    }
}

type Function<R> = dyn Fn(&Context) -> Result<R, Error> + Send + Sync;

#[derive(Clone)]
pub(crate) struct ContextFn<R> {
    needs: ContextType,
    function: Arc<Function<R>>,
}

impl<R> ContextFn<R> {
    pub fn new<T: DeserializeOwned + 'static>(
        function: impl Fn(&T) -> R + Send + Sync + 'static,
    ) -> Self {
        Self {
            needs: ContextType::of::<T>(),
            function: Arc::new(move |context| Ok(function(&context.parse()?))),
        }
    }

    /// `Err` says what went wrong with the function that this setter was given.
    pub fn call(&self, setter: &str, context: &Context) -> Result<R, String> {
        match catch_unwind(AssertUnwindSafe(|| (self.function)(context))) {
            Ok(Ok(value)) => Ok(value),
            Ok(Err(unfit)) => Err(format!("`{setter}` cannot be used: {}", unfit.message)),
            Err(panic) => Err(format!("`{setter}` panicked: {}", panic_message(&*panic))),
        }
    }
}

impl<R> fmt::Debug for ContextFn<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ContextFn").finish_non_exhaustive()
    }
}

/// The functions of one agent.
#[derive(Clone, Debug, Default)]
pub(crate) struct ContextFns {
    pub instructions: Option<ContextFn<String>>,
    pub tools: Vec<ContextFn<Vec<String>>>,
    pub model: Option<ContextFn<String>>,
}

impl ContextFns {
    pub fn needs(&self) -> impl Iterator<Item = ContextType> {
        let texts = self.instructions.iter().chain(&self.model).map(|it| it.needs);
        texts.chain(self.tools.iter().map(|it| it.needs))
    }

    pub fn mounts(&self, context: &Context) -> Result<BTreeSet<String>, String> {
        let mut mounts = BTreeSet::new();
        for function in &self.tools {
            mounts.extend(function.call("tools_from", context)?);
        }
        Ok(mounts)
    }
}
