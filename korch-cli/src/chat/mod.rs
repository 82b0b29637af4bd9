//! `korch chat` at a terminal.

mod rows;
mod session;
mod view;

pub use session::{Session, new_thread_id};
