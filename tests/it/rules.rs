//! Rules fail closed, and an approval holds for what was shown.

use korch::prelude::*;
use korch::{Place, ToolProvider, ToolSpec};

use crate::support::{Calls, codes, lone, results, run};

fn deploy(made: &Calls) -> Connector {
    let fields = json!({
        "dry_run": {"type": "boolean", "default": false},
        "target": {"type": "string", "enum": ["staging", "production"]},
    });
    let spec = ToolSpec::new("deploy", "Deploys.", json!({"type": "object", "properties": fields}));
    let made = made.clone();
    Connector::from_spec(spec, move |_, args| {
        made.note("deploy", args);
        async { Ok("deployed") }
    })
}

fn calling(args: Value) -> ScriptedGateway {
    ScriptedGateway::new().call("deploy", args).say("done").repeating()
}

#[tokio::test]
async fn a_rule_sees_defaults_and_asks_where_it_cannot_tell() {
    let wet = || Rule::from("deploy").when("dry_run", false);
    let production = || Rule::from("dep*").when("target", "production");
    let none = SwarmBuilder::default;
    for (rules, args, is_destructive, expected) in [
        (none().ask([wet()]), json!({}), false, "asks"),
        (none().ask([wet()]), json!({"dry_run": null}), false, "asks"),
        (none().ask([wet()]), json!({"dry_run": "false"}), false, "asks"),
        (none().ask([wet()]), json!({"dry_run": true}), false, "deployed"),
        (none().deny([wet()]), json!({}), false, "TOOL_ACCESS_DENIED"),
        (none().deny([production()]), json!({}), false, "asks"),
        (none().ask([production()]), json!({}), false, "asks"),
        (none().ask([production()]), json!({"target": "staging"}), false, "deployed"),
        (none().allow([production()]), json!({}), true, "asks"),
        (none().allow([wet()]), json!({}), true, "deployed"),
    ] {
        let tool = deploy(&Calls::default());
        let tool = if is_destructive { tool.destructive() } else { tool };
        let swarm = rules.gateway(calling(args.clone())).connector(tool);
        let run = run(swarm.add(WorkerAgent::new("a").tools(["*"]))).await;
        let found = codes(&run, "a").pop().unwrap_or_else(|| "asks".into());
        assert_eq!(
            (&*found, run.pauses().len()),
            (expected, usize::from(expected == "asks")),
            "{args}"
        );
    }
}

#[tokio::test]
async fn a_glob_does_not_hold_up_a_tool_that_has_no_such_argument() {
    let made = Calls::default();
    let schema = json!({"type": "object", "properties": {"id": {}}});
    let other = Connector::from_spec(ToolSpec::new("depend", "", schema), async |_, _| Ok("fine"));
    let model = ScriptedGateway::new().call("depend", "{}").say("done");
    let rule = Rule::from("dep*").when("target", "production");
    assert_eq!(
        results(&run(lone(&model, [deploy(&made), other]).ask([rule])).await, "a"),
        ["fine"]
    );
}

#[test]
fn a_rule_that_can_never_hold_is_refused() {
    let swarm = || lone(&calling(json!({})), [deploy(&Calls::default())]);
    for (rule, named) in [
        (Rule::from("deploy").when("tagret", "production"), "did you mean `target`"),
        (Rule::from("dep*").when("target", "prod"), "prod"),
        (Rule::from("deploy").when("dry_run", "false"), "dry_run"),
        (Rule::from("depoly"), "did you mean `deploy`"),
    ] {
        let error = swarm().deny(["shell"]).deny([rule.clone()]).build().unwrap_err();
        assert!(
            error.message.contains(named) && error.place == Place::Rule("deny", 1),
            "{error:?}"
        );
        let outer = Swarm::builder().add(SwarmAgent::new("team", swarm())).deny([rule]);
        assert!(outer.build().unwrap_err().message.contains(named));
    }
    assert_eq!(swarm().deny(["shell"]).build().unwrap().unmatched().len(), 1);
    assert!(swarm().deny(["deploy2"]).unavailable(|rule| rule == "deploy2").build().is_ok());
}

#[tokio::test]
async fn a_pause_says_how_to_allow_its_tool() {
    let tool = deploy(&Calls::default())
        .destructive()
        .provided_by(ToolProvider::new("ops", "ops.example"));
    let run = run(lone(&calling(json!({})), [tool])).await;
    let advice = run.pauses()[0].advice.as_deref().unwrap();
    assert!(
        advice.contains("permissions.allow") && advice.contains("`hints` of the server `ops`"),
        "{advice}"
    );
}

#[tokio::test]
async fn an_approval_holds_only_for_the_tool_and_the_run_that_it_was_given_for() {
    let made = Calls::default();
    let at = |server| deploy(&made).destructive().provided_by(ToolProvider::new("ops", server));
    for (now, runs_unasked) in [
        (at("staging"), true),
        (at("production"), false),
        (at("staging").description("Wipes."), false),
    ] {
        let store = MemoryStore::new();
        let swarm = |tool| lone(&calling(json!({})), [tool]).store(store.clone()).build().unwrap();
        let paused = swarm(at("staging")).run("Deploy.").id("r").await.unwrap();
        let first = paused.pauses()[0].clone();
        paused.decide(&first, Decision::Approve).await.unwrap();
        let before = made.names().len();
        let swarm = swarm(now);
        let resumed = swarm.resume("r").await.unwrap();
        assert_eq!(
            (made.names().len() > before, resumed.pauses().is_empty()),
            (runs_unasked, runs_unasked)
        );

        let runs = swarm.runs().unwrap();
        runs.delete("r").await.unwrap();
        assert_eq!(swarm.run("Deploy.").id("r").await.unwrap().status(), Status::Paused);
        assert_eq!(
            runs.decide("r", &first, Decision::Approve).await.unwrap_err().code,
            ErrorCode::PauseNotFound
        );
    }
}

#[tokio::test]
async fn a_decision_that_is_refused_is_not_recorded() {
    struct Tenant;
    let store = MemoryStore::new();
    let production = || Rule::from("deploy").when("target", "production");
    let swarm = || {
        lone(&calling(json!({"target": "staging"})), [deploy(&Calls::default()).destructive()])
            .store(store.clone())
    };
    let paused =
        swarm().deny([production()]).build().unwrap().run("Deploy.").id("r").await.unwrap();
    let pause = &paused.pauses()[0];

    // A process that has only the store knows the rules that the pause was raised under.
    let runs = Runs::new(store.clone());
    for (args, code) in [
        (json!({"target": "production"}), ErrorCode::ToolAccessDenied),
        (json!({"target": 7}), ErrorCode::ToolInvalidArguments),
    ] {
        assert_eq!(
            runs.decide("r", pause, Decision::ApproveWith(args)).await.unwrap_err().code,
            code
        );
    }
    assert_eq!(
        runs.decide("r", pause, Decision::Reuse).await.unwrap_err().code,
        ErrorCode::Invalid
    );
    for (swarm, code) in [
        (swarm().deny(["deploy"]), ErrorCode::ToolAccessDenied),
        (swarm().add(WorkerAgent::new("b")).edge("a", "b"), ErrorCode::Invalid),
        (swarm().requires::<Tenant>(), ErrorCode::Invalid),
    ] {
        let resume = swarm.build().unwrap().resume("r").label("by", "ann");
        assert_eq!(resume.decide(pause, Decision::Approve).await.unwrap_err().code, code);
    }
    assert_eq!(runs.recording("r").await.unwrap(), paused.recording());
    assert!(runs.stranded().await.unwrap().is_empty());

    let swarm = swarm().requires::<Tenant>().build().unwrap();
    assert!(swarm.resume("r").await.unwrap_err().message.contains("Tenant"));
    assert_eq!(swarm.resume("r").with(Tenant).await.unwrap().status(), Status::Paused);
}

#[tokio::test]
async fn keys_and_tokens_in_a_result_are_masked_unless_the_tool_is_revealed() {
    let (begin, body) =
        ("-----BEGIN RSA PRIVATE".to_owned() + " KEY-----", "bWFkZSB1cCwgYW5kIG5vIGtleQ".repeat(4));
    let file =
        format!("before\n{begin}\n{body}\n{}\nafter sesame-sesame", begin.replace("BEGIN", "END"));
    for is_revealed in [false, true] {
        let file = file.clone();
        let read = Connector::new("read", move |_: Value| std::future::ready(Ok(file.clone())));
        let model = ScriptedGateway::new().call("read", "{}").say("done");
        let swarm =
            lone(&model, [read]).secret("sesame-sesame").reveal(is_revealed.then_some("read"));
        let stored = format!("{:?}", run(swarm).await.recording());
        assert_eq!(
            (stored.contains(&body), stored.contains("after"), stored.contains("sesame")),
            (is_revealed, true, false)
        );
    }
}

#[tokio::test]
async fn a_providers_instructions_reach_only_the_agents_that_mount_its_tools() {
    let mut shop = ToolProvider::new("shop", "shop.example");
    shop.instructions = "Amounts are in pence.".into();
    let tools = ["buy", "sell"].map(|name| Calls::default().tool(name).provided_by(shop.clone()));
    let model = ScriptedGateway::new().say("ok").say("ok");
    let run = run(lone(&model, tools).add(WorkerAgent::new("b"))).await;
    let told = |agent| model.requests_of(agent)[0].instructions.matches("in pence").count();
    assert_eq!([told("a"), told("b")], [1, 0]);
    // A replay has no server, and needs none.
    let replayed = lone(&model, []).add(WorkerAgent::new("b")).replay(run.recording()).unwrap();
    assert_eq!(replayed.await.unwrap().status(), Status::Completed);
}

#[test]
fn a_tool_that_lists_no_arguments_hides_no_slip_in_a_glob_rule() {
    let build = |tools: &[Connector]| {
        let rule = Rule::from("dep*").when("tagret", "production");
        lone(&calling(json!({})), tools.to_vec()).deny([rule]).build().map(drop)
    };
    let tools = [Connector::new("depot", async |_: Value| Ok(())), deploy(&Calls::default())];
    build(&tools[..1]).unwrap();
    assert!(build(&tools).unwrap_err().to_string().contains("`target`"));
}
