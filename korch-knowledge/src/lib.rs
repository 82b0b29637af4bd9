//! Documents that an agent can search: [`Knowledge`] gives it the tool `search_knowledge`, over
//! [`Folders`] or any other [`Retriever`].
//!
//! ```
//! use korch_knowledge::{Folders, Knowledge};
//!
//! let help = Knowledge::new(Folders::new(["help"]));
//! let agent = korch_swarm::WorkerAgent::new("support").capability(help);
//! ```

mod collection;
mod folders;
#[cfg(fuzzing)]
pub mod fuzzing;
mod html;
mod knowledge;
mod listing;
mod markdown;
mod outline;
mod retriever;

pub use folders::{Folders, Refreshed};
pub use knowledge::Knowledge;
pub use retriever::{Passage, Retriever};
