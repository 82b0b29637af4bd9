//! The shared workload, on the allocator that the build chose, and plain HTTP to go with it.

pub mod completions;
pub mod http;

pub use korch_workload::*;

#[cfg(feature = "mimalloc")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
