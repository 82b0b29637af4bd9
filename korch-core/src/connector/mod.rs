mod client;
mod invoke;
mod preview;
mod reconcile;
mod remote;
mod spec;
mod tool;

pub use self::reconcile::Reconciled;
pub use self::spec::{Hints, ToolSpec};
pub use self::tool::{Connector, ToolProvider};

#[cfg(test)]
mod tests;
