use serde_json::{Value, json};

use crate::journal::Digest;
use crate::swarm::{Inner, Member};

/// Names all that a swarm says of itself. Keys, addresses and discovered tools differ from machine
/// to machine and are left out; what closures do cannot be seen.
pub(super) fn version_of(swarm: &Inner) -> Digest {
    let agents: Vec<_> = swarm.members.iter().map(describe).collect();
    Digest::of(&(&swarm.shape, agents, swarm.answer, swarm.blueprint.rules(), swarm.limits))
}

fn describe(member: &Member) -> Value {
    let spec = &member.spec;
    json!([
        [&spec.role, &spec.instructions],
        [spec.tool_search, spec.parallel_tools],
        spec.tools,
        spec.max_steps,
        spec.output,
        spec.on_error,
        member.model.as_ref().map(|model| [&model.info.provider, &model.info.name]),
        member.nested.as_deref().map(version_of),
    ])
}
