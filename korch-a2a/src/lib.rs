//! A2A 1.0, both ways. Programs have this as `korch::a2a`, with the feature `a2a`.

mod remote;
mod server;

/// The protocol's own types, such as the agent card.
pub use a2a as protocol;
pub use remote::RemoteAgent;
#[cfg(fuzzing)]
pub use remote::fuzzing;
pub use server::A2aServer;
