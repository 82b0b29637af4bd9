//! [Agent Skills](https://agentskills.io/specification): folders of instructions that a model loads
//! when it needs them.
//!
//! Programs depend on the `korch` crate with its feature `skills`, which has this as `korch::Skills`.

mod folder;
#[cfg(fuzzing)]
pub mod fuzzing;
mod manifest;
mod skills;

pub use skills::Skills;
