//! What is particular to the SQLite store: its file, and processes that share it.

mod file;
#[cfg(unix)]
mod processes;

use korch_core::{Connector, ScriptedGateway, ToolError};
use korch_swarm::{SqliteStore, Swarm, WorkerAgent};
use serde_json::{Value, json};

/// A swarm whose one agent calls a tool with a side effect so many times.
fn caller<F>(
    store: &SqliteStore,
    calls: u32,
    tool: impl Fn(Value) -> F + Send + Sync + 'static,
) -> Swarm
where
    F: Future<Output = Result<String, ToolError>> + Send + 'static,
{
    let script =
        (0..calls).fold(ScriptedGateway::new(), |script, n| script.call("work", json!({"n": n})));
    Swarm::builder()
        .gateway(script.say("done"))
        .connector(Connector::new("work", tool))
        .add(WorkerAgent::new("agent").tools(["work"]).max_steps(u32::MAX))
        .store(store.clone())
        .build()
        .unwrap()
}

/// Completes a run whose results are all this text.
async fn complete(store: &SqliteStore, run: &str, calls: u32, result: &str) {
    let result = result.to_owned();
    let swarm = caller(store, calls, move |_| std::future::ready(Ok(result.clone())));
    assert_eq!(swarm.run("Work").id(run).await.unwrap().answer_as(), Ok("done".to_owned()));
}

fn names_in(folder: &std::path::Path) -> Vec<String> {
    let names =
        folder.read_dir().unwrap().map(|file| file.unwrap().file_name().into_string().unwrap());
    let mut names: Vec<_> = names.collect();
    names.sort();
    names
}
