//! The [`Agent`] trait, and the agents that come with it. They use nothing that a user's own cannot.

mod agent;
mod function;
mod worker;

pub use agent::Agent;
pub use function::FnAgent;
pub use worker::WorkerAgent;
