//! Users' own agents on the journaled context.

use std::time::Duration;

use futures::FutureExt;
use korch::Response;
use korch::prelude::*;

use crate::support::*;

async fn note(cx: &mut Cx, name: &'static str, seconds: u64) -> Result<u64, korch::Error> {
    cx.step(name, |call| async move {
        call.get::<Calls>().unwrap().note(name, Value::Null);
        tokio::time::sleep(Duration::from_secs(seconds)).await;
        Ok(seconds)
    })
    .await
}

#[tokio::test(start_paused = true)]
async fn a_branch_that_waits_holds_up_no_other_and_nothing_is_done_twice() {
    let agent = own(AgentSpec::new("a"), |cx| {
        async {
            let (mut asking, mut working) = (cx.branch("asking")?, cx.branch("working")?);
            let work = async {
                Ok::<_, korch::Error>(
                    note(&mut working, "one", 5).await? + note(&mut working, "two", 6).await?,
                )
            };
            let (Response::Answered(answer), sum) = tokio::try_join!(asking.ask("Name?"), work)?
            else {
                return Err(korch::Error::agent("no"));
            };
            Ok(json!([answer, sum]))
        }
        .boxed()
    });
    let seen = Calls::default();
    let run =
        Swarm::builder().add(agent).build().unwrap().run("go").with(seen.clone()).await.unwrap();
    assert_eq!(seen.names(), ["one", "two"]);
    assert_eq!(
        decide_all(run, Decision::Answer("Ada".into())).await.answer(),
        Some(&json!(["Ada", 11]))
    );
    assert_eq!(seen.names(), ["one", "two"]);
}

#[tokio::test(start_paused = true)]
async fn a_cut_off_step_is_in_doubt_until_a_usable_answer_comes() {
    let agent =
        own(AgentSpec::new("a"), |cx| async { Ok(note(cx, "charge", 10).await?.into()) }.boxed());
    let (seen, swarm) =
        (Calls::default(), Swarm::builder().add(agent).store(MemoryStore::new()).build().unwrap());
    assert!(
        tokio::time::timeout(Duration::from_secs(1), swarm.run("go").id("r1").with(seen.clone()))
            .await
            .is_err()
    );
    let run =
        decide_all(swarm.resume("r1").await.unwrap(), Decision::Answer("not a number".into()))
            .await;
    assert_eq!(
        (run.pauses()[0].kind, run.pauses()[0].tool.as_deref()),
        (PauseKind::InDoubt, Some("charge"))
    );
    assert_eq!(decide_all(run, Decision::Answer("7".into())).await.answer(), Some(&json!(7)));
    assert_eq!(seen.names(), ["charge"]);
}

#[tokio::test]
async fn other_steps_on_a_resume_are_an_error_that_shows_both() {
    let store = MemoryStore::new();
    let swarm = |name: &'static str| {
        let agent = own(AgentSpec::new("a"), move |cx| {
            async move {
                note(cx, name, 0).await.ok();
                cx.ask("Sure?").await.map(|_| Value::Null)
            }
            .boxed()
        });
        Swarm::builder().add(agent).store(store.clone()).build().unwrap()
    };
    let seen = Calls::default();
    assert_eq!(
        swarm("old").run("go").id("r1").with(seen.clone()).await.unwrap().status(),
        Status::Paused
    );
    let run = swarm("new").resume("r1").with(seen.clone()).await.unwrap();
    let (code, message) = failure(&run);
    assert!(
        code == ErrorCode::ResumeDiverged && message.contains("-step `old`\n+step `new`"),
        "{message}"
    );
    assert_eq!(seen.names(), ["old"]);
}

#[tokio::test]
async fn a_failure_that_the_agent_got_past_stands_but_a_limit_cannot_be_got_past() {
    let gateway = ScriptedGateway::new();
    let stubborn = own(AgentSpec::new("a").max_steps(1), |cx| {
        async {
            let first = cx.think().await.is_ok();
            cx.ask("Go on?").await?;
            cx.think().await.ok();
            Ok(first.into())
        }
        .boxed()
    });
    let run = decide_all(
        run(Swarm::builder().gateway(gateway.clone()).add(stubborn)).await,
        Decision::Answer("yes".into()),
    )
    .await;
    assert_eq!((failure(&run).0, gateway.requests().len()), (ErrorCode::LimitReached, 1));
}

#[tokio::test]
async fn a_direct_call_takes_the_same_path_as_a_models() {
    let seen = Calls::default();
    let agent = own(AgentSpec::new("a").tools(["pay"]), |cx| {
        async {
            let results = [
                cx.call_tool("pay", json!({"n": 1})).await?,
                cx.call_tool("other", json!({})).await?,
            ];
            Ok(json!([results[0].content.text, results[1].error, cx.messages().len()]))
        }
        .boxed()
    });
    let run = run(Swarm::builder()
        .connectors([seen.tool("pay").destructive(), seen.tool("other")])
        .add(agent))
    .await;
    assert_eq!(
        decide_all(run, Decision::Approve).await.answer(),
        Some(&json!(["pay done", "TOOL_ACCESS_DENIED", 0]))
    );
}

#[tokio::test]
async fn calls_that_an_agent_skips_still_get_a_result() {
    let gateway = ScriptedGateway::new().call("t", json!({})).say("ok");
    let agent = own(AgentSpec::new("a"), |cx| {
        async {
            cx.think().await?;
            cx.set_instructions("No tools.");
            cx.tell("Answer without tools.")?;
            Ok(cx.think().await?.text.as_str().into())
        }
        .boxed()
    });
    let run = run(Swarm::builder().gateway(gateway.clone()).add(agent)).await;
    assert_eq!(
        gateway.requests()[1].text(),
        "No tools.\nthe objective\n\nTOOL_REJECTED: the call was not made, or did not come to its end\nAnswer without tools."
    );
    assert_eq!(run.transcript("a")[..4], gateway.requests()[1].messages);
}

#[tokio::test]
async fn an_agent_or_a_condition_that_panics_fails_the_run_and_no_more() {
    let panics = own(AgentSpec::new("a"), |_| async { panic!("oops") }.boxed());
    assert_eq!(
        failure(&run(Swarm::builder().add(panics)).await),
        (ErrorCode::AgentFailed, "agent `a` panicked: oops")
    );
    let swarm = lone(&ScriptedGateway::new().say("ok"), []).add(WorkerAgent::new("b")).edge_if(
        "a",
        "b",
        |_| panic!("oops"),
    );
    assert!(failure(&run(swarm).await).1.ends_with("panicked: oops"));
}
