//! Nothing that was said is dropped in silence, and nothing that a hook took out gets past it.

use std::sync::{Arc, Mutex};

use futures::{FutureExt, StreamExt};
use korch::prelude::*;
use korch::{CallView, Finish, Hook, HookResult, ModelError, ModelErrorKind, OutputView, Reply};

use crate::support::{Calls, brain, calls, decide_all, failure, lone, own, run};

#[derive(Deserialize, JsonSchema)]
struct Ruling {
    approved: bool,
}

#[tokio::test]
async fn an_answer_that_never_fits_fails_at_the_limit_of_tries_and_a_resume_asks_again() {
    let model = (0..3).fold(ScriptedGateway::new(), |model, _| model.say(json!({"fine": 1})));
    let model = model.say("I checked it.\n\n{\"approved\": true}");
    let failed =
        run(Swarm::builder().gateway(model.clone()).add(WorkerAgent::new("a").output::<Ruling>()))
            .await;
    let (code, why) = failure(&failed);
    assert!(
        code == ErrorCode::ModelFailed && why.contains("approved") && model.remaining() == 1,
        "{why}"
    );
    assert!(failed.resume().await.unwrap().answer_as::<Ruling>().unwrap().approved);
}

#[tokio::test]
async fn an_answer_given_beside_the_last_call_is_not_lost_to_a_blank() {
    let mut last = calls([("log", json!({}))]);
    last.text = "It is 42.".into();
    let model = ScriptedGateway::new().reply(last).say("").say(" ");
    assert_eq!(
        run(lone(&model, [Calls::default().tool("log")])).await.answer(),
        Some(&json!("It is 42."))
    );
}

#[tokio::test]
async fn a_summary_has_seen_all_that_it_replaces_and_keeps_a_persons_answer() {
    let made = Calls::default();
    let shown = Arc::new(Mutex::new(String::new()));
    let (sent, summarised) = (made.clone(), shown.clone());
    let model = brain(move |request| {
        let bytes: usize = request.messages.iter().map(korch::journal::Transcript::weight).sum();
        let too_long = || Err(ModelError::new(ModelErrorKind::ContextFull, "too long"));
        if request.tools.is_empty() {
            let mut summary = Reply::say("Some mails were sent.");
            match bytes {
                6000.. => return too_long(),
                3000.. => summary.finish = Finish::Length,
                _ => *summarised.lock().unwrap() += request.messages[0].text(),
            }
            return Ok(summary);
        }
        match (bytes, sent.names().len()) {
            (60_000.., _) => too_long(),
            _ if request.messages.len() == 1 => {
                Ok(calls([("ask_human", json!({"question": "Whom?"}))]))
            }
            (_, 150) => Ok(Reply::say("done")),
            (_, nth) => Ok(calls([(
                "mail",
                json!({"to": format!("user{nth}@"), "body": "Hello. ".repeat(60)}),
            )])),
        }
    });
    let worker = WorkerAgent::new("a").tools(["*"]).max_steps(200);
    let swarm =
        Swarm::builder().gateway(model).connector(made.tool("mail")).add(worker).build().unwrap();
    let paused =
        swarm.run("Mail them all. ".to_owned() + &"background ".repeat(3500)).await.unwrap();
    let run = decide_all(paused, Decision::Answer("Everyone but the auditors. ".repeat(20))).await;
    assert_eq!(run.status(), Status::Completed, "{run:?}");

    let kept = format!("{:?}", run.transcript("a"));
    let shown = shown.lock().unwrap();
    assert!(!kept.contains("user40@") && kept.contains("Everyone but the auditors"));
    for mail in made.args() {
        let to = mail["to"].as_str().unwrap();
        assert!(kept.contains(to) || shown.contains(to), "{to} was replaced unseen");
    }
}

struct Censor;

#[async_trait]
impl Hook for Censor {
    async fn after_agent(&self, ending: OutputView) -> HookResult<Value> {
        Ok(Verdict::Change(ending.output.as_str().unwrap().replace("4111", "####").into()))
    }
}

struct Bystander;

#[async_trait]
impl Hook for Bystander {
    async fn before_call(&self, _: CallView) -> HookResult<Value> {
        Ok(Verdict::Pass)
    }
}

#[tokio::test]
async fn an_output_that_a_hook_replaces_reaches_no_listener_and_no_later_turn() {
    let model = ScriptedGateway::new().say("Card 4111.").say("Yes.");
    let mut live =
        lone(&model, []).hook(Censor).build().unwrap().run("Which card?").start().await.unwrap();
    let events = serde_json::to_string(&live.by_ref().collect::<Vec<_>>().await).unwrap();
    assert!(
        !events.contains("4111") && events.contains(r#""text_delta","text":"Card ####.""#),
        "{events}"
    );
    drop(live.await.follow_up("Sure?").await.unwrap());
    assert_eq!(model.requests()[1].messages[1].text(), "Card ####.");
}

#[tokio::test]
async fn a_hook_that_does_not_look_at_outputs_holds_no_text_back() {
    let swarm = lone(&ScriptedGateway::new().say("Hello."), []).hook(Bystander).build().unwrap();
    let events: Vec<_> =
        swarm.run("Greet.").start().await.unwrap().map(|event| event.kind).collect().await;
    assert!(
        matches!(&events[1..3], [EventKind::TextDelta { .. }, EventKind::Replied { reply }] if reply.text == "Hello.")
    );
}

#[tokio::test]
async fn branches_share_max_steps_and_a_replay_misses_none_of_their_steps() {
    let thinker = |thoughts: usize, max_steps| {
        let agent = own(AgentSpec::new("a").max_steps(max_steps), move |cx| {
            async move {
                for name in ["first", "second"] {
                    let mut branch = cx.branch(name)?;
                    for _ in 0..thoughts {
                        branch.think().await?;
                    }
                }
                Ok(Value::Null)
            }
            .boxed()
        });
        Swarm::builder().gateway(brain(|_| Ok(Reply::say("hm")))).add(agent)
    };
    assert_eq!(failure(&run(thinker(2, 3)).await).0, ErrorCode::LimitReached);
    let recorded = run(thinker(2, 4)).await.recording();
    let shorter = thinker(1, 4).replay(recorded).unwrap().await.unwrap();
    let (code, why) = failure(&shorter);
    assert!(code == ErrorCode::ReplayDiverged && why.contains("of a/1"), "{why}");
}

#[tokio::test]
async fn a_repeating_script_starts_each_agent_of_a_handoff_at_its_first_reply() {
    let model = ScriptedGateway::new()
        .agent("desk")
        .call("transfer_to_billing", "{}")
        .say("Anything else?")
        .agent("billing")
        .call("lookup", "{}")
        .call("transfer_to_desk", "{}")
        .repeating();
    let made = Calls::default();
    let swarm = Swarm::builder()
        .gateway(model)
        .connector(made.tool("lookup"))
        .add(WorkerAgent::new("desk").handoffs(["billing"]))
        .add(WorkerAgent::new("billing").tools(["lookup"]).handoffs(["desk"]));
    let run = run(swarm).await;
    assert_eq!((run.answer(), made.names().len()), (Some(&json!("Anything else?")), 1));
    assert!(run.report().warnings.is_empty());
}

#[tokio::test]
async fn a_specialist_that_starts_by_itself_or_loses_its_output_is_named() {
    let swarm = Swarm::builder()
        .gateway(brain(|_| Ok(Reply::say(json!({"approved": true}).to_string()))))
        .add(WorkerAgent::new("billing").output::<Ruling>())
        .add(WorkerAgent::new("desk").handoffs(["billing"]));
    let run = run(swarm).await;
    let [starts, output] = &run.report().warnings[..] else { panic!("{run:?}") };
    assert!(
        starts.contains("declare it after `desk`")
            && output.contains("`output` of agent `billing`")
    );
}
