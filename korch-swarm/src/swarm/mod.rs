//! What a program uses: the builder, the swarm, its runs and its threads.

mod assemble;
mod builder;
mod built;
mod decide;
mod draft;
mod earlier;
mod handle;
mod launch;
mod nested;
mod open;
mod post;
mod preflight;
mod queue;
mod recorded_test;
mod replay;
mod run;
mod sending;
mod succession;
mod supervisor;
mod thread;

pub use builder::SwarmBuilder;
pub use built::Swarm;
pub use handle::RunHandle;
pub use launch::Launch;
pub use nested::SwarmAgent;
pub use post::Busy;
pub use preflight::{ChangedCalls, PastCall, Preflight, StrandedRun};
pub use recorded_test::Renewed;
pub use run::Run;
pub use sending::{Sending, TurnHandle};
pub use supervisor::Supervisor;
pub use thread::Thread;
