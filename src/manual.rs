//! The manual's pages, so that their Rust samples are doctests.

macro_rules! pages {
    ($($(#[$needs:meta])* $module:ident: $page:literal,)*) => {$(
        $(#[$needs])*
        #[doc = include_str!(concat!("../docs/", $page))]
        mod $module {}
    )*};
}

pages! {
    #[cfg(feature = "a2a")]
    a2a: "a2a.md",
    #[cfg(feature = "code")]
    code: "code.md",
    durability: "durability.md",
    #[cfg(feature = "evals")]
    evals: "evals.md",
    events: "events.md",
    gateway: "gateway.md",
    labels: "labels.md",
    mcp: "mcp.md",
    #[cfg(all(feature = "mcp-server", feature = "serve"))]
    mcp_server: "mcp-server.md",
    memory: "memory.md",
    models: "models.md",
    outside_text: "outside-text.md",
    people: "people.md",
    #[cfg(feature = "a2a")]
    remote_agents: "remote-agents.md",
    #[cfg(feature = "knowledge")]
    search: "search.md",
    #[cfg(feature = "serve")]
    serving: "serving.md",
    shapes: "shapes.md",
    #[cfg(feature = "skills")]
    skills: "skills.md",
    state: "state.md",
    #[cfg(feature = "file")]
    swarm_file: "swarm-file.md",
    #[cfg(feature = "temporal")]
    temporal: "temporal.md",
    tenants: "tenants.md",
    testing: "testing.md",
    threads: "threads.md",
    tools: "tools.md",
    tutorial: "tutorial.md",
    waits: "waits.md",
    #[cfg(feature = "workspace")]
    workspace: "workspace.md",
}
