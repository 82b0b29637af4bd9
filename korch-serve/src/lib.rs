//! A swarm behind HTTP. A [`Host`] says whose request it is and gives that user's threads, and each
//! protocol is a mapping onto those. Programs have this as `korch::serve`, with the feature `serve`.

mod ag_ui;
mod ai_sdk;
mod chat;
mod conversation;
mod host;
mod visitor;

pub use chat::{file_from_url, read_body};
pub use conversation::{Conversation, Started, keeps_turn_live};
pub use host::Host;
pub use visitor::{Refusal, Visitor};
