//! What a client brings to a turn, in the runtime.

use korch_core::{Connector, Message, ToolError, ToolSpec, Trust};
use korch_journal::{Client, Status};
use korch_swarm::{Run, WorkerAgent};
use serde_json::json;

use crate::site::{Asked, Site};

fn spec(name: &str) -> ToolSpec {
    ToolSpec::new(name, "Of the page.", json!({"type": "object"}))
}

async fn send(site: &Site, text: &str, tools: &[&str], context: &str) -> Run {
    let mut client = Client::default();
    (client.tools, client.context) = (tools.iter().map(|it| spec(it)).collect(), context.into());
    site.host.swarm().thread("t").send(text).client(client).await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_clients_tool_cannot_pass_for_the_swarms_and_obeys_its_rules() {
    let site = Site::with(|swarm| swarm.deny(["wipe"]));
    let run = send(&site, "call pay", &["pay", "ask_human", "sleep", "wipe", "locate"], "").await;
    assert_eq!(site.asked()[0].tools, ["pay", "add", "broken", "ask_human", "locate"]);
    assert!(run.pauses()[0].needs_person() && !run.pauses()[0].for_client);
}

#[tokio::test(start_paused = true)]
async fn its_result_is_outside_text_whatever_is_trusted_and_the_turn_replays() {
    let site = Site::with(|swarm| swarm.trust(["*"]));
    let run = send(&site, "call locate", &["locate"], "").await;
    let key = format!("{}@{}", run.pauses()[0].signal.as_ref().unwrap(), run.id());
    site.runs.give_result(&key, Ok::<_, ToolError>("Oslo")).await.unwrap();
    let run = site.host.swarm().thread("t").resume().await.unwrap();
    let result = site.asked().pop().unwrap().messages.pop().unwrap();
    assert!(matches!(&result, Message::Tool(it) if it.trust == Trust::Untrusted), "{result:?}");

    let replayed = site.builder().trust(["*"]).replay(run.recording()).unwrap().await.unwrap();
    assert_eq!(replayed.status(), Status::Completed, "{replayed:?}");
    let next = site.host.swarm().thread("t").send("hi").await.unwrap();
    assert_eq!(next.status(), Status::Completed);
    assert!(!site.asked().pop().unwrap().tools.contains(&"locate".into()));
}

#[tokio::test(start_paused = true)]
async fn its_context_is_masked_and_makes_the_agent_ask_before_it_sends() {
    let mail = Connector::new("mail", |_: serde_json::Value| async { Ok("sent") }).open_world();
    let site = Site::with(|swarm| swarm.connector(mail).secret("hunter2hunter2"));
    assert_eq!(send(&site, "call mail", &[], "").await.status(), Status::Completed);
    site.host.swarm().thread("t").delete().await.unwrap();

    let run = send(&site, "call mail", &[], "page: hunter2hunter2").await;
    assert_eq!(run.pauses()[0].untrusted.as_ref().unwrap().source.tool, "client_context");
    assert!(site.asked().pop().unwrap().instructions.contains("page: "));
    let mut export = Vec::new();
    site.runs.export(run.id(), &mut export).await.unwrap();
    assert!(!String::from_utf8(export).unwrap().contains("hunter2"));
}

#[tokio::test(start_paused = true)]
async fn a_delegate_has_nothing_of_the_client() {
    let site = Site::with(|swarm| swarm.add(WorkerAgent::new("boss").delegates(["clerk"])));
    let run = send(&site, "call delegate_to_clerk", &["locate"], "page").await;
    assert_eq!(run.status(), Status::Completed);
    let (delegated, own): (Vec<_>, Vec<_>) =
        site.asked().into_iter().partition(|it| it.messages[0].text() == "help");
    let has = |it: &Asked| (it.tools.contains(&"locate".into()), it.instructions.contains("page"));
    assert_eq!([has(&own[0]), has(&delegated[0])], [(true, true), (false, false)]);
}

#[tokio::test(start_paused = true)]
async fn a_registered_tool_is_shown_to_the_client_only_once_it_is_approved() {
    let tool = Connector::in_client(spec("print"));
    let site = Site::with(|swarm| swarm.connector(tool).ask(["print"]));
    let run = site.say("ann", "m", "call print").await.all().await;
    assert!(run.of("TOOL_CALL_START").is_empty(), "{:#?}", run.events);
    let id = &run.last()["outcome"]["interrupts"][0]["id"];
    let resume = json!([{"interruptId": id, "status": "resolved", "payload": true}]);
    let run = site.run("ann", json!({"messages": [], "resume": resume})).await.all().await;
    assert_eq!(
        run.last()["outcome"]["pendingToolCallIds"][0],
        run.of("TOOL_CALL_START")[0]["toolCallId"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_message_by_another_protocol_ends_a_turn_that_waits_for_a_page() {
    let site = Site::new();
    let messages = json!([{"id": "m", "role": "user", "content": "call locate"}]);
    let tools = json!([{"name": "locate", "description": "", "parameters": {"type": "object"}}]);
    site.run("ann", json!({"messages": messages, "tools": tools})).await.all().await;
    let sent = site.conversation("ann").send("n", "hi".into(), korch_swarm::Busy::Queue).await;
    sent.unwrap().ended.cancelled().await;
    assert_eq!(site.heard().last().unwrap(), "hi");
}
