//! What a replay holds hooks and rules to, and how a recording takes in new wording.

use korch::prelude::*;
use korch::{CallView, Error, JavaScript, RequestView};

use crate::support::{Calls, decide_all, run};

fn desk(instructions: &str) -> SwarmBuilder {
    Swarm::builder().add(WorkerAgent::new("a").instructions(instructions).tools(["*"]))
}

fn prompting(swarm: SwarmBuilder, more: &'static str) -> SwarmBuilder {
    swarm.before_model(move |view: RequestView| async move {
        let mut prompt = view.prompt;
        prompt.instructions += &format!(" {more} {}", prompt.messages()[0].text());
        Ok(Verdict::Change(prompt))
    })
}

fn judging(swarm: SwarmBuilder, verdict: Verdict<Value>) -> SwarmBuilder {
    swarm.before_call(move |_: CallView| std::future::ready(Ok(verdict.clone())))
}

/// Reads a page, pays and answers, with each pause approved.
async fn record(swarm: SwarmBuilder) -> Recording {
    let model =
        ScriptedGateway::new().call("page", json!({})).call("pay", json!({"cents": 9})).say("done");
    let calls = Calls::default();
    let tools = [calls.tool("page").read_only().open_world(), calls.tool("pay").open_world()];
    let mut ran = run(swarm.gateway(model).connectors(tools)).await;
    while ran.status() == Status::Paused {
        ran = decide_all(ran, Decision::Approve).await;
    }
    ran.recording()
}

async fn divergence(swarm: SwarmBuilder, recording: &Recording) -> Option<String> {
    let replayed = swarm.replay(recording.clone()).unwrap().await.unwrap();
    replayed
        .error()
        .inspect(|it| assert_eq!(it.code, ErrorCode::ReplayDiverged))
        .map(Error::to_string)
}

#[tokio::test]
async fn a_guard_that_is_gone_fails_the_replay() {
    let trusting = || desk("").trust(["page"]);
    let large = || Rule::from("pay").when("cents", 9);
    let (pause, no) = (Verdict::Pause("look".into()), Verdict::Reject("no".into()));
    for (then, now, said) in [
        (trusting().ask(["pay"]), trusting(), "was asked about, and would now be let through"),
        (
            trusting().deny([large()]),
            trusting().ask(["pay"]),
            "was denied, and would now be asked about",
        ),
        (trusting().deny(["pay"]), trusting(), "was denied"),
        (trusting().review(["pay"]), trusting(), "was reviewed"),
        (trusting(), trusting().deny([large()]), "was let through, and would now be denied"),
        (desk(""), desk("").allow(["pay"]), "`pay` with {\"cents\":9} was asked about"),
        (desk(""), trusting(), "was asked about"),
        (judging(trusting(), pause), judging(trusting(), Verdict::Pass), "was asked about"),
        (judging(trusting(), no), trusting(), "was denied"),
    ] {
        let recording = record(then.clone()).await;
        assert_eq!(divergence(then, &recording).await, None, "{said}");
        assert!(divergence(now.clone(), &recording).await.unwrap().contains(said), "{said}");
        assert!(now.replay(recording).unwrap().update().await.is_err(), "{said}");
    }
}

#[tokio::test]
async fn so_does_the_guard_of_a_scripts_call() {
    let coder = || Swarm::builder().add(WorkerAgent::new("a").tools(["*"]).code(JavaScript::new()));
    let model =
        ScriptedGateway::new().call("run_code", json!({"code": "await tools.pay()"})).say("done");
    let paused =
        run(coder().gateway(model).connector(Calls::default().tool("pay").destructive())).await;
    let recording = decide_all(paused, Decision::Approve).await.recording();
    assert_eq!(divergence(coder(), &recording).await, None);
    assert!(
        divergence(coder().allow(["pay"]), &recording).await.unwrap().contains("was asked about")
    );
}

#[tokio::test]
async fn instructions_from_a_hook_are_checked_unless_they_cannot_be() {
    let recording = record(prompting(desk("Hi."), "Never refund.")).await;
    assert_eq!(divergence(prompting(desk("Hi."), "Never refund."), &recording).await, None);
    let reversed = prompting(desk("Hi."), "Always refund.");
    assert!(
        divergence(reversed.clone(), &recording).await.unwrap().contains("+Hi. Always refund.")
    );
    assert!(divergence(desk("Hi."), &recording).await.unwrap().contains("-Hi. Never refund."));
    assert_eq!(divergence(reversed.replay_hooks(false), &recording).await, None);

    let counting = desk("").before_model(|view: RequestView| async move {
        let mut prompt = view.prompt;
        prompt.instructions = view
            .context
            .update_state("n", |n: &mut u32| {
                *n += 1;
                n.to_string()
            })
            .await?;
        Ok(Verdict::Change(prompt))
    });
    let replayed = counting.clone().replay(record(counting).await).unwrap().await.unwrap();
    assert_eq!((replayed.status(), replayed.state::<u32>("n").unwrap()), (Status::Completed, 3));
}

#[tokio::test]
async fn an_update_takes_in_new_wording_and_leaves_none_of_the_old() {
    let described =
        |text: &str| desk("").connector(Calls::default().tool("other").description(text));
    for (then, now, objective) in [
        (desk("OLD"), desk("NEW"), "the objective"),
        (prompting(desk("OLD"), "x"), prompting(desk("NEW"), "x"), "the objective"),
        (prompting(desk(""), "OLD"), desk("NEW"), "the objective"),
        (desk("OLD"), prompting(desk(""), "NEW"), "the objective"),
        (prompting(desk(""), "x"), prompting(desk(""), "x"), "NEW"),
        (described("OLD"), described("NEW"), "the objective"),
    ] {
        let recording = record(then).await;
        let renewed = now
            .clone()
            .replay(recording.clone())
            .unwrap()
            .objective(objective)
            .update()
            .await
            .unwrap();
        let mut export = Vec::new();
        renewed.recording.export(&mut export).unwrap();
        let export = String::from_utf8(export).unwrap();
        assert!(
            export.contains("NEW") && !export.contains("OLD") && export.contains(objective),
            "{export}"
        );
        assert!(renewed.differences.concat().contains("NEW"));
        assert_eq!(renewed.recording.report(), recording.report());
        assert_eq!(divergence(now.clone(), &export.parse().unwrap()).await, None);
        let again = now.replay(renewed.recording.clone()).unwrap().update().await.unwrap();
        assert_eq!((again.recording, again.differences), (renewed.recording, Vec::new()));
    }
}

#[tokio::test]
async fn an_update_takes_no_other_call_or_edge() {
    let team = |mount: &str| {
        Swarm::builder().add(WorkerAgent::new("a").tools([mount])).add(WorkerAgent::new("b"))
    };
    let model =
        ScriptedGateway::new().agent("a").call("pay", json!({})).say("paid").agent("b").say("ok");
    let recording =
        run(team("*").edge("a", "b").gateway(model).connector(Calls::default().tool("pay")))
            .await
            .recording();
    let update =
        async |swarm: SwarmBuilder| swarm.replay(recording.clone()).unwrap().update().await;
    assert_eq!(update(team("pay").edge("a", "b")).await.unwrap().differences.len(), 1);
    assert!(update(team("*")).await.unwrap_err().message.contains("other edges"));
    assert!(
        update(team("look").edge("a", "b"))
            .await
            .unwrap_err()
            .message
            .contains("would now be denied")
    );
}

#[tokio::test]
async fn a_run_that_was_mended_before_a_resume_replays_with_the_mended_swarm() {
    let (store, calls) = (Runs::new(MemoryStore::new()), Calls::default());
    let model = ScriptedGateway::new()
        .say("ready")
        .call("pay", json!({}))
        .call("pay", json!({"n": 2}))
        .say("done");
    let team = |words: &str| {
        let [a, b] = ["a", "b"].map(|id| WorkerAgent::new(id).instructions(words).tools(["*"]));
        Swarm::builder().add(a).add(b).edge("a", "b")
    };
    let live = |swarm: SwarmBuilder| {
        swarm.gateway(model.clone()).connector(calls.tool("pay")).store(store.clone())
    };
    let paused = run(live(team("Old.").ask(["pay"]))).await;
    paused.decide(&paused.pauses()[0], Decision::Approve).await.unwrap();
    let recording =
        live(team("New.")).build().unwrap().resume(paused.id()).await.unwrap().recording();
    assert_eq!(divergence(team("New."), &recording).await, None);
    for other in ["Old.", "Newer."] {
        assert!(divergence(team(other), &recording).await.unwrap().contains("the request differs"));
    }
    let renewed = team("Newer.").replay(recording).unwrap().update().await.unwrap();
    assert_eq!(divergence(team("Newer."), &renewed.recording).await, None);
}

#[tokio::test]
async fn a_mend_excuses_only_what_it_has_changed() {
    let mended = async |then: SwarmBuilder, now: SwarmBuilder| {
        let model = ScriptedGateway::new().call("pay", json!({"cents": 9})).say("done");
        let (store, pay) = (Runs::new(MemoryStore::new()), Calls::default().tool("pay"));
        let live = |swarm: SwarmBuilder| {
            swarm.gateway(model.clone()).connector(pay.clone()).store(store.clone())
        };
        let paused = run(live(then)).await;
        paused.decide(&paused.pauses()[0], Decision::Approve).await.unwrap();
        live(now).build().unwrap().resume(paused.id()).await.unwrap().recording()
    };
    let asking = |words| desk(words).ask(["pay"]);
    let reworded = mended(asking("Old."), asking("New.")).await;
    assert_eq!(divergence(asking("New."), &reworded).await, None);
    assert!(divergence(desk("New."), &reworded).await.unwrap().contains("was asked about"));

    let stricter = || asking("").deny(["other"]);
    let ruled = mended(asking(""), stricter()).await;
    assert_eq!(divergence(stricter(), &ruled).await, None);
    let denying = stricter().deny([Rule::from("pay").when("cents", 9)]);
    assert!(divergence(denying, &ruled).await.unwrap().contains("would now be denied"));
}

/// A variable is a whole process's, so this test runs itself again as a child that has it.
#[tokio::test]
async fn check_replay_renews_its_file_when_the_variable_says_so() {
    const FILE: &str = "KORCH_TEST_RECORDING";
    if let Some(file) = std::env::var_os(FILE) {
        return drop(desk("NEW").check_replay(file).await.unwrap());
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    record(desk("OLD")).await.export(&file).unwrap();
    let check = |update| {
        let mut child = std::process::Command::new(std::env::current_exe().unwrap());
        child.arg("check_replay_renews_its_file").env(FILE, file.path());
        let output = child.env("KORCH_UPDATE", update).output().unwrap();
        (output.status.success(), String::from_utf8(output.stderr).unwrap().contains("+NEW"))
    };
    let passed_and_told = [check("0"), check("1"), check("0"), check("1")];
    assert_eq!(passed_and_told, [(false, false), (true, true), (true, false), (true, false)]);
}
