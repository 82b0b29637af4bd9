//! A workspace in a swarm, and what it needs of the call path.

use korch::Workspace;
use korch::prelude::*;

use crate::support::{Calls, lone, run};

#[tokio::test]
async fn agents_md_goes_to_the_agents_that_mount_the_tools() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("AGENTS.md"), "Indent with tabs.").unwrap();
    for (mounts, is_told) in [(vec!["workspace__grep"], true), (vec![], false)] {
        let model = ScriptedGateway::new().say("done");
        let swarm =
            Swarm::builder().gateway(model.clone()).add(WorkerAgent::new("a").tools(mounts));
        let ended = run(swarm.toolset(Workspace::open(folder.path()).unwrap())).await;
        assert_eq!(ended.status(), Status::Completed);
        assert_eq!(format!("{:?}", model.requests()).contains("Indent with tabs."), is_told);
    }
}

#[tokio::test]
async fn a_tool_that_always_asks_is_not_allowed_and_its_preview_is_bounded() {
    let calls = Calls::default();
    let tool = calls.tool("t").always_ask("it is risky");
    let tool = tool.preview(async |_: Value| Ok("hunter2-hunter2 ".repeat(50_000)));
    let model = ScriptedGateway::new().call("t", json!({}));
    let paused = run(lone(&model, [tool]).allow(["t"]).secret("hunter2-hunter2")).await;
    let pause = &paused.pauses()[0];
    assert_eq!((pause.reason.as_deref(), pause.can_allow), (Some("it is risky"), false));
    let preview = pause.preview.as_deref().unwrap();
    assert!(preview.len() < 66_000 && !preview.contains("hunter"));
    assert!(calls.names().is_empty());
}

#[test]
fn a_swarm_refuses_a_store_that_its_workspace_reaches() {
    let folder = tempfile::tempdir().unwrap();
    let swarm = Swarm::builder()
        .gateway(ScriptedGateway::new())
        .store(SqliteStore::open(folder.path().join("runs.db")).unwrap())
        .toolset(Workspace::open(folder.path()).unwrap())
        .add(WorkerAgent::new("a"));
    assert!(swarm.build().unwrap_err().to_string().contains("within the reach of `workspace`"));
}
