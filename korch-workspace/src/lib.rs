//! A folder for agents to work in: tools that read, search and change its files, and a shell that
//! is confined to it.

mod change;
mod environment;
mod guard;
mod output;
mod read;
mod root;
mod search;
mod shell;
#[cfg(test)]
mod tests;
mod text;
mod walk;
mod workspace;

pub use workspace::{Workspace, WorkspaceBuilder};
