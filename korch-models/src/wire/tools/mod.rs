//! Tools as a provider will take them. One refused tool would fail every request.

pub(super) mod closed;
mod names;
pub(super) mod schema;

use std::marker::PhantomData;
use std::sync::Arc;

use korch_core::ToolSpec;
use serde_json::Value;

pub(crate) use self::names::{Names, fingerprint};
pub(super) use self::names::{call_id, is_plain};
use super::Wire;

/// A list of tools in the form of `W`, made once for an agent.
pub(crate) struct Tools<W> {
    /// The tools, with commas between them.
    pub json: String,
    pub names: Names,
    wire: PhantomData<fn() -> W>,
}

impl<W: Wire> Tools<W> {
    pub fn new(specs: &[Arc<ToolSpec>]) -> Self {
        let names = Names::new(specs.iter().map(|spec| spec.name.as_str()), W::ANY_INITIAL);
        let tools = specs.iter().map(|spec| W::tool(&names.on_wire(&spec.name), spec));
        Self { json: joined(tools), names, wire: PhantomData }
    }
}

/// Values as the items of a JSON list.
pub(crate) fn joined(items: impl IntoIterator<Item = Value>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(",")
}
