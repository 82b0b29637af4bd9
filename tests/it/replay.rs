//! Replays and forks.

use korch::prelude::*;

use crate::support::*;

fn office(aide: WorkerAgent) -> SwarmBuilder {
    Swarm::builder()
        .add(WorkerAgent::new("boss").delegates(["aide"]))
        .add(aide)
        .add(WorkerAgent::new("clerk"))
        .edge("boss", "clerk")
}

fn aide() -> WorkerAgent {
    WorkerAgent::new("aide").instructions("Be careful.").tools(["s_*"])
}

async fn recorded() -> Run {
    let gateway = ScriptedGateway::new()
        .call("delegate_to_aide", json!({"task": "send"}))
        .call("s_send", json!({}))
        .say("sent")
        .say("led")
        .say("filed");
    run(office(aide()).gateway(gateway).connector(Calls::default().tool("s_send").destructive()))
        .await
}

fn through_text(run: &Run) -> Recording {
    let mut export = Vec::new();
    run.recording().export(&mut export).unwrap();
    format!("\u{feff}{}\r\n", String::from_utf8(export).unwrap().replace('\n', "\r\n"))
        .parse()
        .unwrap()
}

#[tokio::test]
async fn a_run_replays_from_its_export_alone_however_it_stands() {
    let replays = async |run: &Run| {
        assert_eq!(
            office(aide()).replay(through_text(run)).unwrap().await.unwrap().report(),
            run.report()
        )
    };
    let paused = recorded().await;
    replays(&paused).await;
    replays(&decide_all(paused, Decision::Approve).await).await;
    replays(
        &run(office(aide())
            .gateway(ScriptedGateway::new())
            .connector(Calls::default().tool("s_send")))
        .await,
    )
    .await;
}

#[tokio::test]
async fn each_kind_of_change_diverges_and_shows_the_difference() {
    let recording = through_text(&decide_all(recorded().await, Decision::Approve).await);
    let unwired = Swarm::builder().add(WorkerAgent::new("boss").delegates(["aide"])).add(aide());
    let cases = [
        (office(aide().instructions("Be quick.")), "-Be careful.\n+Be quick."),
        (office(aide().tools(["ask_human"])), "+tools: ask_human, s_*"),
        (office(aide()).answer("boss"), "`clerk` gave the answer in the recording"),
        (office(aide()).deny(["s_send"]), "-s_send"),
        (
            office(aide()).connector(Calls::default().tool("s_send").description("New.")),
            "+  \"description\": \"New.\"",
        ),
        (unwired.clone().add(WorkerAgent::new("clerk")), "-## Output of boss"),
        (unwired, "`clerk` ran in the recording"),
        (office(aide()).add(WorkerAgent::new("extra")), "`extra` runs now"),
    ];
    for (swarm, shown) in cases {
        let run = swarm.replay(recording.clone()).unwrap().await.unwrap();
        let (code, message) = failure(&run);
        assert!(code == ErrorCode::ReplayDiverged && message.contains(shown), "{message}");
    }
}

#[tokio::test]
async fn a_test_of_a_recording_fails_when_the_run_ends_otherwise() {
    let file = tempfile::NamedTempFile::new().unwrap();
    decide_all(recorded().await, Decision::Approve).await.recording().export(&file).unwrap();
    assert_eq!(office(aide()).check_replay(&file).await.unwrap().status(), Status::Completed);
    for changed in [office(aide().max_steps(1)), office(aide()).answer("boss")] {
        assert_eq!(changed.check_replay(&file).await.unwrap_err().code, ErrorCode::ReplayDiverged);
    }
}

#[test]
fn what_is_no_export_or_a_newer_one_is_refused_by_name() {
    let refusal = |text: &str| text.parse::<Recording>().unwrap_err().message;
    assert!(refusal("objective: hello").contains("not a korch recording"));
    assert!(refusal("{\"korch_recording\": 999}").contains("upgrade korch"));
    assert!(refusal("{\"korch_recording\": 1}\n\n{\"at\": 1").contains("line 3"));
}

#[tokio::test]
async fn a_fork_keeps_earlier_steps_and_no_later_approval() {
    let seen = Calls::default();
    let gateway = brain(|request| {
        Ok(if request.messages.len() == 1 {
            calls([("pay", json!({"n": 1})), ("pay", json!({"n": 2}))])
        } else {
            korch::Reply::say("paid")
        })
    });
    let swarm =
        lone(&gateway, [seen.tool("pay").destructive()]).store(MemoryStore::new()).build().unwrap();
    let original = decide_all(swarm.run("go").await.unwrap(), Decision::Approve).await;
    let runs = swarm.runs().unwrap();
    let before = runs.recording(original.id()).await.unwrap();

    let mut asked = Vec::new();
    for step in 0..=before.steps().len() {
        asked.push(swarm.fork(original.id(), step).await.unwrap().pauses().len());
    }
    assert_eq!((asked, seen.names().len()), (vec![2, 2, 2, 1, 0, 0], 2));
    assert_eq!(runs.recording(original.id()).await.unwrap(), before);
    assert!(original.fork(6).await.unwrap_err().message.contains("has 5 steps"));
}
