//! The peers' work through korch's public API. Validation, masking, timeouts and the journal are
//! on, as in any swarm.

use anyhow::Result;
use korch::ToolSpec;
use korch::prelude::*;
use korch_workload::{self as work, API_KEY, DESCRIPTION, INSTRUCTIONS, JOB, TOOLS};

#[cfg(not(feature = "system-allocator"))]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A tool with side effects, unless the job need not outlast a power cut: korch syncs the disk
/// before each call of such a tool, and has no setting that turns this off.
fn tool(index: usize) -> Connector {
    let spec = ToolSpec::new(work::tool_name(index), DESCRIPTION, work::tool_schema());
    let tool = Connector::from_spec(spec, |_, args| async { Ok(work::tool(args)) });
    if JOB.synchronous.as_deref() == Some("NORMAL") { tool.read_only() } else { tool }
}

/// The job's agent and tools, which still need a model.
pub fn swarm() -> Result<SwarmBuilder> {
    let worker = WorkerAgent::new("worker")
        .instructions(INSTRUCTIONS)
        .tools((0..TOOLS).map(work::tool_name))
        .max_steps(u32::try_from(JOB.calls + 1)?);
    Ok(Swarm::builder().connectors((0..TOOLS).map(tool)).secret(API_KEY).add(worker))
}
