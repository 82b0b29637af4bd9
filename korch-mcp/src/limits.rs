//! What a broken server can cost. Each limit is far above real use.

use std::time::Duration;

/// One message: a line of standard output, an HTTP body or an event.
pub(crate) const MESSAGE_BYTES: usize = 32 << 20;
/// How much of a line past [`MESSAGE_BYTES`] is skipped before the connection is given up.
pub(crate) const SKIPPED_BYTES: usize = 512 << 20;
/// The pages of one list.
pub(crate) const PAGES: usize = 1_000;
/// The tools of one server.
pub(crate) const TOOLS: usize = 10_000;
/// The resources, templates or prompts of one server.
pub(crate) const ITEMS: usize = 100_000;
/// The text in all pages of one list.
pub(crate) const LIST_BYTES: usize = 64 << 20;
/// The nesting of a message; what lies deeper is replaced by a note.
pub(crate) const MESSAGE_DEPTH: usize = 100;
/// How often one request may come back for more input.
pub(crate) const INPUT_ROUNDS: usize = 32;
/// The questions of one task that are put to people at once. The rest wait their turn.
pub(crate) const OPEN_QUESTIONS: usize = 100;
/// The bounds on the time between two polls of a task, whatever its server asks for.
pub(crate) const SHORTEST_POLL: Duration = Duration::from_millis(100);
pub(crate) const LONGEST_POLL: Duration = Duration::from_secs(60);
/// A server's `instructions`, which go into every request of the agents that mount it.
pub(crate) const INSTRUCTION_BYTES: usize = 16 << 10;
/// A config file.
pub(crate) const FILE_BYTES: u64 = 64 << 20;
