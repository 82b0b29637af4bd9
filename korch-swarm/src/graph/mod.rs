//! The graph of a swarm's edges, and the schedule that says which agent starts when. Both are pure,
//! with no clock, no I/O and no outputs, so that any executor can drive the same one.

mod edges;
#[cfg(test)]
mod properties;
mod schedule;

pub use edges::{Graph, GraphError, Link};
pub use schedule::{Part, Schedule, Source, Task, TaskOutcome};
