//! What a journal holds, and what it leaves a trace of.

use std::time::Duration;

use futures::StreamExt;
use korch::prelude::*;
use korch::{Content, Image, Reply};

use crate::support::{Calls, brain, calls, lone, run};

fn exported(run: &Run) -> String {
    let mut text = Vec::new();
    run.recording().export(&mut text).unwrap();
    String::from_utf8(text).unwrap()
}

#[tokio::test]
async fn what_many_conversations_share_is_recorded_once() {
    let long = |word: &str| format!("{word}{}", ".".repeat(2000));
    let notes = long("NOTES");
    let model = brain(|request| {
        let told = request.messages[0].text();
        assert!(told.starts_with("OBJECTIVE") && told.contains("## Output of notes\n\nNOTES"));
        assert!(request.instructions.starts_with("RULES"));
        Ok(Reply::say("ok"))
    });
    let team = Swarm::builder().add(WorkerAgent::new("inner"));
    let swarm = Swarm::builder()
        .gateway(model)
        .add(FnAgent::new("list", async |_| Ok(vec![0; 50])))
        .add(FnAgent::new("notes", move |_| std::future::ready(Ok(notes.clone()))))
        .add(WorkerAgent::new("each").for_each("list"))
        .add(SwarmAgent::new("teams", team).for_each("list"))
        .before_model(move |mut request| async move {
            request.prompt.instructions = long("RULES");
            Ok(Verdict::Change(request.prompt))
        });
    let edges = [("list", "each"), ("notes", "each"), ("list", "teams"), ("notes", "teams")];
    let swarm = edges.into_iter().fold(swarm, |swarm, (from, to)| swarm.edge(from, to));
    let image = Image::from_bytes(b"GIF89a\0made up").unwrap();
    let objective = Content::from(long("OBJECTIVE")).image(image.clone());
    let run = swarm.clone().build().unwrap().run(objective).await.unwrap();
    assert_eq!(run.status(), Status::Completed, "{run:?}");

    let export = exported(&run);
    // The notes are also their function's value, and its output.
    assert_eq!(
        ["OBJECTIVE", image.base64(), "RULES", "NOTES"].map(|it| export.matches(it).count()),
        [1, 1, 1, 3]
    );
    assert_eq!(
        swarm.replay(export.parse().unwrap()).unwrap().await.unwrap().report(),
        run.report()
    );
}

#[tokio::test]
async fn the_live_events_are_those_of_the_stored_journal() {
    let model =
        ScriptedGateway::new().reply(calls([("look", json!({})), ("pay", json!({}))])).say("done");
    let made = Calls::default();
    let swarm = lone(&model, [made.tool("look").read_only(), made.tool("pay").destructive()])
        .after_call(async |_| Ok(Verdict::Pass))
        .on_pause(async |_, _| Decision::Approve)
        .store(MemoryStore::new());
    let swarm = swarm.build().unwrap();
    let mut live: Vec<_> = swarm.run("Pay.").id("r").start().await.unwrap().collect().await;
    live.retain(|event| event.seq.is_some());
    assert_eq!(
        live.iter().filter(|event| matches!(event.kind, EventKind::ToolReturned { .. })).count(),
        2
    );
    assert_eq!(live, swarm.runs().unwrap().recording("r").await.unwrap().events());
}

#[tokio::test]
async fn a_panic_in_a_pause_handler_is_in_the_report() {
    let model = ScriptedGateway::new().call("pay", "{}");
    let swarm = lone(&model, [Calls::default().tool("pay").destructive()]);
    let run = run(swarm.on_pause(async |_, _| -> Decision { panic!("no policy") })).await;
    assert!(
        run.status() == Status::Paused && run.report().warnings[0].contains("no policy"),
        "{run:?}"
    );
}

#[tokio::test]
async fn a_panic_outside_any_agent_fails_the_run_with_its_message() {
    struct Broken(std::sync::atomic::AtomicBool);
    impl korch::Toolset for Broken {
        fn name(&self) -> &str {
            "broken"
        }
        fn connectors(&self) -> Vec<Connector> {
            Vec::new()
        }
        fn changes(&self) -> u64 {
            assert!(!self.0.swap(false, std::sync::atomic::Ordering::Relaxed), "out of order");
            0
        }
    }
    let broken = std::sync::Arc::new(Broken(false.into()));
    let swarm =
        lone(&ScriptedGateway::new().say("ok"), []).toolset(broken.clone()).build().unwrap();
    let live = swarm.run("Go.").start().await.unwrap();
    broken.0.store(true, std::sync::atomic::Ordering::Relaxed);
    let run = live.await;
    assert!(
        run.status() == Status::Failed && run.error().unwrap().message.contains("out of order"),
        "{run:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_label_that_comes_with_a_decision_reaches_a_live_run() {
    let model = brain(|request| {
        Ok(if request.agent == "a" && request.messages.len() == 1 {
            calls([("pay", json!({}))])
        } else {
            Reply::say("done")
        })
    });
    let model = model.slow(|request| if request.agent == "slow" { 60 } else { 0 });
    let swarm =
        lone(&model, [Calls::default().tool("pay").destructive()]).add(WorkerAgent::new("slow"));
    let swarm = swarm.store(MemoryStore::new()).build().unwrap();
    let live = swarm.run("Pay.").id("r").start().await.unwrap();
    tokio::time::sleep(Duration::from_secs(1)).await;
    let pause = live.report().pauses.remove(0);
    drop(
        swarm.resume("r").label("approver", "ann").decide(pause, Decision::Approve).await.unwrap(),
    );
    assert_eq!(live.await.status(), Status::Completed);
    assert_eq!(swarm.runs().unwrap().summary("r").await.unwrap().labels["approver"], "ann");
}
