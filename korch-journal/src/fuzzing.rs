//! What is private to the reducer, for the targets in `fuzz/`.

use serde_json::Value;

use crate::patch::Patch;

/// The value as a patch leaves it.
pub fn patched(mut value: Value, patch: &Patch) -> Value {
    patch.apply(&mut value);
    value
}
