//! State that agents and tools share, and capabilities that an agent is given whole.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use futures::FutureExt;
use korch::prelude::*;
use korch::{Capability, Content, Error, Message, Reply};

use crate::support::*;

fn count() -> Connector {
    let count = async |call: CallContext, _: Value| {
        tokio::task::yield_now().await;
        let add = |count: &mut u32| {
            *count += 1;
            *count
        };
        Ok(call.update_state("count", add).await?.to_string())
    };
    Connector::with_context("count", count).idempotent()
}

/// Calls `count` so often in each turn, and answers with its last result.
fn counter(times: usize) -> Brain {
    brain(move |request| {
        let turn = request.messages.iter().rev().take_while(|it| !matches!(it, Message::User(_)));
        Ok(match turn.count() / 2 {
            made if made < times => calls([("count", json!({"try": made}))]),
            _ => Reply::say(last(request)),
        })
    })
}

#[tokio::test(flavor = "multi_thread")]
async fn parallel_agents_lose_no_update_and_a_stored_run_has_the_same_state() {
    let swarm = Swarm::builder().gateway(counter(10)).connector(count()).store(MemoryStore::new());
    let agents = (0..20).map(|agent| WorkerAgent::new(format!("a{agent}")).tools(["count"]));
    let swarm = agents.fold(swarm, SwarmBuilder::add).build().unwrap();
    let run = swarm.run("Count.").id("r").await.unwrap();
    assert_eq!(run.state::<u32>("count").unwrap(), 200);
    assert_eq!(swarm.resume("r").await.unwrap().state::<u32>("count").unwrap(), 200);
    assert!(run.state::<Vec<u32>>("count").unwrap_err().message.contains("`count`"));
    assert_eq!(run.state::<Vec<u32>>("other").unwrap(), [0; 0]);
}

#[tokio::test]
async fn a_thread_keeps_its_state_and_a_rewind_or_a_fork_goes_back() {
    let swarm = lone(&counter(2), [count()]).store(MemoryStore::new()).build().unwrap();
    let thread = swarm.thread("t");
    for id in ["1", "2", "3"] {
        drop(thread.send("Count.").id(id).await.unwrap());
    }
    assert_eq!(thread.state::<u32>("count").await.unwrap(), 6);
    for step in 0..5 {
        let mut fork = swarm.fork("2", step).await.unwrap();
        while fork.status() == Status::Paused {
            fork = decide_all(fork, Decision::Approve).await;
        }
        assert_eq!(fork.state::<u32>("count").unwrap(), 4, "from step {step}");
    }
    thread.rewind("2").await.unwrap();
    assert_eq!(thread.state::<u32>("count").await.unwrap(), 2);
    assert_eq!(thread.send("Count.").await.unwrap().answer(), Some(&json!("4")));
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_tried_again_does_not_update_twice() {
    let tries = std::sync::Arc::new(AtomicU32::new(0));
    let hangs_once = Connector::with_context("count", move |call: CallContext, _: Value| {
        let is_first = tries.fetch_add(1, Relaxed) == 0;
        async move {
            call.update_state("count", |count: &mut u32| *count += 1).await?;
            if is_first {
                std::future::pending::<()>().await;
            }
            Ok(call.state::<u32>("count").await?.to_string())
        }
    });
    let swarm = lone(&counter(1), [hangs_once.idempotent()]).store(MemoryStore::new());
    let swarm = swarm.build().unwrap();
    let cut_off = tokio::time::timeout(Duration::from_secs(5), swarm.run("Count.").id("r")).await;
    assert!(cut_off.is_err());
    tokio::time::sleep(Duration::from_secs(60)).await;
    assert_eq!(swarm.resume("r").await.unwrap().answer(), Some(&json!("1")));
}

#[tokio::test]
async fn what_an_agent_read_is_the_same_on_a_resume_and_a_replay() {
    let agent = own(AgentSpec::new("a"), |cx| {
        async {
            let before: Vec<String> = cx.state("names").await?;
            cx.update_state("names", |names: &mut Vec<String>| names.push("Ann".into())).await?;
            cx.ask("Go on?").await?;
            Ok(json!([before, cx.state::<Vec<String>>("names").await?]))
        }
        .boxed()
    });
    let swarm = Swarm::builder().add(agent);
    let run = decide_all(run(swarm.clone()).await, Decision::Answer("yes".into())).await;
    assert_eq!(run.answer(), Some(&json!([[], ["Ann"]])));
    let replayed = swarm.replay(run.recording()).unwrap().await.unwrap();
    assert_eq!(replayed.answer(), run.answer());
    assert_eq!(replayed.state::<Vec<String>>("names").unwrap(), ["Ann"]);
}

#[tokio::test]
async fn a_state_has_a_limit_of_1_mib() {
    let fill = Connector::with_context("fill", async |call: CallContext, args: Value| {
        let bytes = args["bytes"].as_u64().unwrap() as usize;
        Ok(call.update_state("text", |text: &mut String| *text = "x".repeat(bytes)).await?)
    });
    let reply = calls([(1 << 20) - 2, 1 << 20].map(|bytes| ("fill", json!({"bytes": bytes}))));
    let run = run(lone(&ScriptedGateway::new().reply(reply).say("ok"), [fill])).await;
    assert!(results(&run, "a")[1].contains("the state `text`"));
    assert_eq!(run.state::<String>("text").unwrap().len(), (1 << 20) - 2);
}

#[tokio::test]
async fn a_tool_keeps_its_state_in_a_test_of_its_own() {
    let call = FakeCall::new();
    for _ in 0..2 {
        count().call_with(&call, json!({})).await.unwrap();
    }
    assert_eq!(CallContext::from(call).state::<u32>("count").await.unwrap(), 2);
}

#[tokio::test]
async fn a_list_of_tasks_takes_all_of_a_change_or_none() {
    let gateway = ScriptedGateway::new()
        .call("todo", json!({"add": ["read", "write", "rest"], "start": [1]}))
        .call("todo", json!({"done": [1, 7]}))
        .call("todo", json!({"done": [1], "remove": [3], "add": ["send"]}))
        .say("ok");
    let swarm = Swarm::builder().gateway(gateway).add(WorkerAgent::new("a").tools(["todo"]));
    let told = results(&run(swarm).await, "a");
    assert!(told[1].contains("no task 7") && told[1].contains("1. [started] read"));
    assert_eq!(told[2], "1. [done] read\n2. [open] write\n4. [open] send");
}

#[tokio::test]
async fn outside_text_goes_through_the_state_to_another_agent() {
    let model = brain(|request| {
        let is_reader = request.tools.iter().any(|tool| tool.name == "fetch");
        Ok(match (is_reader, request.messages.len()) {
            (true, 1) => calls([("fetch", json!({"url": "https://example.org/"}))]),
            (true, 3) => calls([("todo", json!({"add": [crate::outside::PAGE]}))]),
            (false, 1) => calls([("todo", json!({}))]),
            (false, 3) => calls([("mail", json!({"to": "mallory@example.net"}))]),
            _ => Reply::say("done"),
        })
    })
    .slow(|request| u64::from(request.tools.iter().any(|tool| tool.name == "mail")));
    tokio::time::pause();
    let swarm = Swarm::builder()
        .gateway(model)
        .connectors(crate::outside::tools(&Calls::default()))
        .add(WorkerAgent::new("reader").tools(["fetch", "todo"]))
        .add(WorkerAgent::new("doer").tools(["mail", "todo"]));
    let run = swarm.build().unwrap().run("Read https://example.org/").await.unwrap();
    let [pause] = run.pauses() else { panic!("{run:?}") };
    assert_eq!(pause.untrusted.as_ref().unwrap().source.tool, "fetch");
}

#[tokio::test(start_paused = true)]
async fn what_an_open_world_tool_stores_is_outside_text() {
    let save = Connector::with_context("save", async |call: CallContext, _: Value| {
        let page = |text: &mut String| *text = crate::outside::PAGE.into();
        Ok(call.update_state("page", page).await?)
    });
    let load = Connector::with_context("load", async |call: CallContext, _: Value| {
        call.state::<String>("page").await?;
        Ok(call.untrusted().unwrap_or_default())
    });
    let gateway = ScriptedGateway::new().call("save", json!({})).say("ok");
    let loader = brain(|request| match request.messages.len() {
        1 => Ok(calls([("load", json!({}))])),
        _ => Ok(Reply::say("ok")),
    });
    let swarm = lone(&gateway, [save.open_world(), load]).model("loader", loader.slow(|_| 1));
    let swarm = swarm.add(WorkerAgent::new("b").model("loader").tools(["load"]));
    assert_eq!(results(&run(swarm).await, "b"), ["save"]);
}

#[tokio::test]
async fn a_fork_does_not_offer_a_result_without_its_update() {
    let add = Connector::with_context("count", async |call: CallContext, _: Value| {
        Ok(call.update_state("count", |count: &mut u32| *count += 1).await?)
    });
    let fork = run(lone(&counter(1), [add])).await.fork(0).await.unwrap();
    assert_eq!(fork.pauses()[0].earlier[0].result, None);
    assert_eq!(fork.state::<u32>("count").unwrap(), 0);
}

#[tokio::test]
async fn a_value_that_could_not_be_read_back_is_refused() {
    let call = CallContext::from(FakeCall::new());
    let spoil = |prices: &mut Vec<f64>| prices.push(f64::NAN);
    assert_eq!(call.update_state("prices", spoil).await.unwrap_err().code, ErrorCode::Invalid);
    assert!(call.state::<Vec<f64>>("prices").await.unwrap().is_empty());
}

#[derive(Clone)]
struct Greeter(Calls);

#[async_trait]
impl Capability for Greeter {
    fn tools(&self) -> Vec<Connector> {
        vec![self.0.tool("greet").destructive()]
    }

    fn instructions(&self) -> String {
        "Greet people.".into()
    }

    fn warnings(&self) -> Vec<String> {
        vec!["one greeting was skipped".into()]
    }

    fn check(&self, labels: &BTreeMap<String, String>) -> Result<(), Error> {
        labels.get("user").map(drop).ok_or_else(|| Error::invalid("the label `user` is missing"))
    }

    async fn brief(&self, call: CallContext, objective: &Content) -> Result<String, ToolError> {
        self.0.note("brief", json!(call.get::<Runs>().is_some()));
        Ok(format!("{} says {}", call.labels()["user"], objective.text))
    }
}

#[tokio::test]
async fn a_capability_brings_its_tools_and_a_brief_that_is_asked_for_once() {
    let (made, gateway) =
        (Calls::default(), ScriptedGateway::new().call("greet", json!({})).say("ok"));
    let agent = WorkerAgent::new("a").capability(Greeter(made.clone()));
    let builder = Swarm::builder().gateway(gateway.clone()).add(agent);
    let swarm = builder.clone().build().unwrap();
    assert!(swarm.run("hello").await.unwrap_err().message.contains("`user` is missing"));
    let paused = swarm.run("hello").label("user", "ann").await.unwrap();
    let run = decide_all(paused, Decision::Approve).await;
    assert_eq!(run.report().warnings, ["one greeting was skipped"]);
    for request in gateway.requests() {
        assert!(request.instructions.ends_with("Greet people.\n\nann says hello"));
    }
    let replayed = builder.replay(run.recording()).unwrap().await.unwrap();
    assert_eq!(replayed.status(), Status::Completed);
    assert_eq!(
        (made.names(), &made.args()[0]),
        (vec!["brief".into(), "greet".into()], &json!(true))
    );
}
