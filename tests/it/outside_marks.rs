//! The mark of outside text on the rarer ways: failures, timeouts, imports and format 1.

use std::time::Duration;

use korch::journal::{AgentEntry, Entry, RunEntry};
use korch::prelude::*;
use korch::{Error, ErrorCode, Message, Recording, Reply, ToolSpec};

use crate::outside::{PAGE, agent, asks, desk, mail, read, tools};
use crate::support::{Calls, calls, own};

#[tokio::test]
async fn a_rule_checks_a_destination_at_any_depth_and_covers_no_tool_that_has_none() {
    let message = json!({"type": "object", "properties": {"to": {}, "body": {}}});
    let tool = |name: &'static str, properties: Value| {
        let spec = ToolSpec::new(name, "", json!({"type": "object", "properties": properties}));
        Connector::from_spec(spec, async |_, _| Ok("sent")).open_world()
    };
    let (ann, mallory) = (json!({"to": "ann@example.org"}), json!({"to": "mallory@example.net"}));
    for (name, args, is_allowed) in [
        ("send", json!({"message": ann}), true),
        ("send", json!({"message": mallory}), false),
        ("send", json!({"message": ann, "more": [ann, mallory]}), false),
        ("post", json!({"text": "the notes", "to": "ann@example.org"}), false),
    ] {
        let swarm = desk([read(), calls([(name, args.clone())])])
            .connector(tool("send", json!({"message": message, "more": {}})))
            .connector(tool("post", json!({"text": {}})))
            .allow([Rule::from("*").trusted(["to"])]);
        assert_eq!(asks(swarm).await, !is_allowed, "{args}");
    }
}

#[tokio::test]
async fn to_trust_an_import_does_not_excuse_what_was_read_after_it() {
    let page = calls([("fetch", json!({}))]);
    for (first, status) in [(None, Status::Completed), (Some(page), Status::Paused)] {
        let store = MemoryStore::new();
        let thread = |swarm: SwarmBuilder| swarm.store(store.clone()).build().unwrap().thread("t");
        let wary = thread(desk(first));
        let imported = [Message::user("Hello."), Message::Assistant(Reply::say("Hi.").into())];
        wary.import(imported).await.unwrap();
        assert_eq!(wary.send("Begin.").await.unwrap().status(), Status::Completed);
        let trusting = thread(desk([mail("x")]).trust(["import"]));
        assert_eq!(trusting.send("Go on.").await.unwrap().status(), status);
    }
}

#[tokio::test]
async fn the_failure_of_a_delegate_or_a_nested_swarm_has_its_mark() {
    for (is_nested, reads) in [(false, true), (true, true), (false, false), (true, false)] {
        let failing = own(AgentSpec::new("child").tools(["fetch"]), move |cx| {
            Box::pin(async move {
                if reads {
                    cx.call_tool("fetch", json!({})).await?;
                }
                Err(Error::agent(PAGE))
            })
        });
        let task = calls([("delegate_to_child", json!({"task": "Read."}))]);
        let model = ScriptedGateway::new().agent("a").reply(task).agent("b").reply(mail("x"));
        let base = || Swarm::builder().connectors(tools(&Calls::default()));
        let swarm = if is_nested {
            base().add(SwarmAgent::new("a", base().add(failing)).on_error(OnError::Continue))
        } else {
            base().add(agent("a").delegates(["child"]).on_error(OnError::Continue)).add(failing)
        };
        let swarm = swarm.gateway(model.say("done")).add(agent("b")).edge("a", "b");
        assert_eq!(asks(swarm).await, reads, "nested: {is_nested}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_tools_own_timeout_is_outside_text_and_korchs_is_not() {
    for (seconds, is_text) in [(0, true), (9, false)] {
        let gateway = Connector::new("slow", move |_: Value| async move {
            tokio::time::sleep(Duration::from_secs(seconds)).await;
            Err::<String, _>(ToolError::with_code(ErrorCode::ToolTimeout, PAGE))
        });
        let gateway = gateway.read_only().open_world().timeout(Duration::from_millis(1500));
        let swarm = desk([calls([("slow", json!({}))]), mail("x")]).connector(gateway);
        assert_eq!(asks(swarm).await, is_text);
    }
}

/// A run of format 1 with these entries, each with its path and step.
fn released(entries: &[(&str, u32, Value)]) -> Recording {
    let created = json!({"created": {"objective": {"text": "Go."}, "nonce": "3abe4db3ebd5ef5a"}});
    let mut text = String::from("{\"korch_recording\":1,\"run_id\":\"old\"}\n");
    for (path, step, entry) in [("", 0, created)].iter().chain(entries) {
        text += &format!("{}\n", json!({"at": 1, "path": path, "step": step, "entry": entry}));
    }
    text.parse().unwrap()
}

#[test]
fn outside_text_of_format_1_marks_outputs_and_what_a_follow_up_inherits() {
    for (tool, is_open) in [("web__fetch", true), ("add", false)] {
        let reply = json!({"calls": [{"id": "c", "name": tool, "arguments": "{}"}]});
        let result = json!({"call_id": "c", "tool": tool, "content": {"text": PAGE}});
        let run = released(&[
            ("a", 0, json!({"began": "a"})),
            ("a", 1, json!({"replied": {"reply": reply, "ms": 0}})),
            ("a", 2, json!("started")),
            ("a", 2, json!({"result": {"result": result, "ms": 0}})),
            ("a", 0, json!({"ended": {"output": PAGE}})),
            ("b", 0, json!({"began": "b"})),
            ("b", 0, json!({"ended": {"output": PAGE}})),
        ]);
        let marks = run.records().iter().filter_map(|record| match &record.entry {
            Entry::Agent(_, AgentEntry::Ended(ending)) => Some(ending.untrusted.is_some()),
            _ => None,
        });
        assert_eq!(marks.collect::<Vec<_>>(), [is_open; 2]);

        let told = json!({"user": {"text": "Go."}});
        let follow_up = released(&[
            ("b", 0, json!({"inherited": [told]})),
            ("a", 0, json!({"inherited": [told, {"assistant": reply}, {"tool": result}]})),
        ]);
        let Entry::Run(RunEntry::Inherited(inherited)) = &follow_up.records()[1].entry else {
            panic!("{follow_up:?}")
        };
        let marks = inherited.conversations.values().map(|it| it.untrusted.is_some());
        assert_eq!(marks.collect::<Vec<_>>(), [is_open; 2]);
    }
}
