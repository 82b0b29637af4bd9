//! korch's own keys in MCP's `_meta`.

/// In a call: the same for every try of it, and for no other call.
pub(crate) const IDEMPOTENCY_KEY: &str = "korch/idempotencyKey";
/// In an error result: the tool failed without knowing whether it took effect.
pub(crate) const IN_DOUBT: &str = "korch/inDoubt";
