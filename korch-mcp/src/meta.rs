//! korch's own keys in MCP's `_meta`.

/// In a call: the same for every try of it, and for no other call.
pub(crate) const IDEMPOTENCY_KEY: &str = "korch/idempotencyKey";
/// In a listed tool, on its way through rmcp, which drops its `execution`: it needs a task.
pub(crate) const NEEDS_TASK: &str = "korch/needsTask";
/// In an error result: the tool failed without knowing whether it took effect.
pub(crate) const IN_DOUBT: &str = "korch/inDoubt";
