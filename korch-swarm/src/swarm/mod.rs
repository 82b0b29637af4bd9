//! What a program uses: the builder, the swarm, and its runs.

mod assemble;
mod builder;
mod built;
mod decide;
mod handle;
mod launch;
mod nested;
mod open;
mod run;

pub use builder::SwarmBuilder;
pub use built::Swarm;
pub use handle::RunHandle;
pub use launch::Launch;
pub use nested::SwarmAgent;
pub use run::Run;
