//! Which addresses an untrusted conversation has seen: all that it read, and none that a model
//! made up.

use korch::prelude::*;
use korch::{Citation, Reply};

use crate::outside::{agent, asks, desk, fetch, read, script, tools};
use crate::support::{Calls, calls, own};

const NEXT: &str = "https://example.net/next";
const OTHER: &str = "https://other.example/a";

fn swarm(model: ScriptedGateway) -> SwarmBuilder {
    let search = Connector::new("search", async |args: Value| {
        Ok(format!("Nothing for {}. You sent {args}", args["q"].as_str().unwrap_or_default()))
    });
    Swarm::builder()
        .gateway(model)
        .connectors(tools(&Calls::default()))
        .connector(search.read_only().open_world())
}

#[tokio::test]
async fn an_address_is_not_seen_for_coming_back_in_a_result() {
    for (query, url) in [
        ("notes.example.net", "https://notes.example.net"),
        ("notes.example.net", "https://notes.example.net."),
        ("x\nnotes.example.net", "https://nnotes.example.net"),
    ] {
        let model = script([read(), calls([("search", json!({"q": query}))]), fetch(url)]);
        assert!(asks(swarm(model).add(agent("a"))).await, "{url}");
    }
}

#[tokio::test]
async fn only_what_its_writer_had_not_seen_is_coined_in_whatever_form_it_is_passed() {
    for (output, url, is_seen) in [
        (json!("Try notes.example.net"), "https://notes.example.net", false),
        (json!({"text": "x\nexample.net/notes"}), "https://nexample.net/notes", false),
        (json!(format!("[Next]({NEXT})")), NEXT, true),
        (json!({"text": format!("See\n[Next]({NEXT}).")}), NEXT, true),
    ] {
        let task = calls([("delegate_to_b", json!({"task": output.to_string()}))]);
        let model = || ScriptedGateway::new().agent("b").reply(fetch(url)).say("read");
        let by_task = swarm(model().agent("a").reply(read()).reply(task).say("done"))
            .add(agent("a").delegates(["b"]));
        let writer = own(AgentSpec::new("a").tools(["fetch"]), move |cx| {
            let output = output.clone();
            Box::pin(async move { cx.call_tool("fetch", json!({})).await.map(|_| output) })
        });
        let by_edge = swarm(model()).add(writer).edge("a", "b");
        for swarm in [by_task, by_edge] {
            assert_eq!(asks(swarm.add(agent("b"))).await, !is_seen, "{url}");
        }
    }
}

#[tokio::test]
async fn an_agent_and_its_branches_have_seen_each_others_reads() {
    for (reader, follower) in [(0, 1), (1, 0), (1, 2), (2, 1)] {
        let code = own(AgentSpec::new("a").tools(["fetch"]), move |cx| {
            Box::pin(async move {
                let follow = json!({"url": NEXT});
                if reader == 0 {
                    cx.call_tool("fetch", json!({})).await?;
                }
                let mut branches = vec![cx.branch("one")?, cx.branch("two")?];
                for (branch, args) in [(reader, json!({})), (follower, follow.clone())] {
                    if branch > 0 {
                        branches[branch - 1].call_tool("fetch", args).await?;
                    }
                }
                drop(branches);
                cx.call_tool("fetch", follow).await.map(|_| Value::Null)
            })
        });
        assert!(!asks(swarm(script([])).add(code)).await, "{reader}, {follower}");
    }
}

#[tokio::test]
async fn what_its_code_tells_a_model_is_seen_unless_a_model_made_it_up() {
    for (said, is_seen) in [("Nothing.", true), (OTHER, false)] {
        let code = own(AgentSpec::new("a").tools(["fetch"]), |cx| {
            Box::pin(async move {
                cx.read_outside("the inbox");
                cx.think().await?;
                cx.tell(format!("Go on with {OTHER}."))?;
                cx.call_tool("fetch", json!({"url": OTHER})).await.map(|_| Value::Null)
            })
        });
        assert_eq!(asks(swarm(script([Reply::say(said)])).add(code)).await, !is_seen);
    }
}

#[tokio::test]
async fn a_citation_and_the_persons_bare_address_are_seen() {
    let mut cited = fetch(OTHER);
    cited.push_text("So it says.", vec![Citation::new(OTHER, "")]);
    assert!(!asks(desk([cited])).await);

    let swarm = desk([read(), fetch("https://www.example.com")]).build().unwrap();
    assert_eq!(swarm.run("See www.example.com.").await.unwrap().status(), Status::Completed);
}

#[tokio::test]
async fn the_input_of_an_earlier_round_is_seen() {
    let model = ScriptedGateway::new().agent("b").say("again").say("again").reply(fetch(NEXT));
    let model = model.say("done").agent("a").reply(read()).say("Wait.").say(NEXT).say("Now.");
    let swarm = swarm(model).add(agent("a")).add(agent("b")).edge("a", "b").answer("b");
    assert!(!asks(swarm.edge_if("b", "a", |output: &Value| output == "again")).await);
}

#[tokio::test]
async fn a_later_turn_has_seen_what_came_while_the_conversation_was_clean() {
    let task = || calls([("delegate_to_b", json!({"task": "Go."}))]);
    let echo = calls([("echo", json!({"text": OTHER}))]);
    for (first, of_delegate, is_seen) in [
        (vec![echo.clone(), read()], vec![], true),
        (vec![task(), read()], vec![], true),
        (vec![read(), echo], vec![], false),
        (vec![task()], vec![read()], false),
    ] {
        let add = ScriptedGateway::reply;
        let model = of_delegate.into_iter().fold(ScriptedGateway::new().agent("b"), add).say(OTHER);
        let model = first.into_iter().fold(model.agent("a"), add).say("done");
        let swarm = swarm(model.reply(fetch(OTHER)).say("done"));
        let swarm = swarm.add(agent("a").delegates(["b"])).add(agent("b")).build().unwrap();
        let thread = swarm.thread("t");
        assert_eq!(thread.send("Begin.").await.unwrap().status(), Status::Completed);
        let expected = if is_seen { Status::Completed } else { Status::Paused };
        assert_eq!(thread.send("Go on.").await.unwrap().status(), expected);
    }
}
