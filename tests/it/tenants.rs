//! One swarm for many tenants: what depends on a run's context, and typed input.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use futures::future::join_all;
use korch::prelude::*;
use korch::{Error, Place, Reply};

use crate::support::{
    Brain, Calls, brain, calls, codes, costing, decide_all, failure, last, own, results,
};

#[derive(Clone, Serialize, Deserialize)]
struct Tenant {
    name: String,
    tools: Vec<String>,
    model: String,
}

fn tenant(name: &str, tools: &[&str], model: &str) -> Tenant {
    let tools = tools.iter().map(ToString::to_string).collect();
    Tenant { name: name.into(), tools, model: model.into() }
}

fn acme() -> Tenant {
    tenant("Acme", &["pay*"], "large")
}

fn tailored(id: &str) -> WorkerAgent {
    WorkerAgent::new(id)
        .instructions("Be brief.")
        .tools(["look"])
        .instructions_from(|tenant: &Tenant| format!("Serve {}.", tenant.name))
        .tools_from(|tenant: &Tenant| tenant.tools.clone())
        .model_from(|tenant: &Tenant| tenant.model.clone())
}

/// Calls `pay`, and then says who it is and what it was given.
fn reporter(name: &'static str) -> Brain {
    brain(move |request| {
        if !last(request).starts_with("TOOL_") && last(request) != "pay done" {
            return Ok(calls([("pay", json!({}))]));
        }
        let tools = request.tools.names().collect::<Vec<_>>().join(" ");
        Ok(Reply::say(format!("{name} | {} | {tools}", request.instructions.replace("\n\n", " "))))
    })
}

const FOR_ACME: &str = "large | Be brief. Serve Acme. | look pay";

fn base(made: &Calls) -> SwarmBuilder {
    Swarm::builder()
        .model("large", reporter("large"))
        .model("small", reporter("small"))
        .connectors([made.tool("look"), made.tool("pay")])
}

async fn run_for(swarm: SwarmBuilder, tenant: Tenant) -> Run {
    swarm.build().unwrap().run("help").context(tenant).await.unwrap()
}

fn answer(run: &Run) -> String {
    run.answer_as().unwrap()
}

#[tokio::test]
async fn runs_at_once_each_have_their_own_instructions_tools_and_model() {
    let made = Calls::default();
    let swarm = base(&made).add(tailored("a")).build().unwrap();
    let tenants = [acme(), tenant("Brill", &[], "small")];
    let launch = |tenant| swarm.run("help").context(tenant).into_future();
    let runs = join_all(tenants.iter().cycle().take(6).map(launch)).await;
    for pair in runs.chunks(2) {
        let (acme, brill) = (pair[0].as_ref().unwrap(), pair[1].as_ref().unwrap());
        assert_eq!(answer(acme), FOR_ACME);
        assert_eq!(answer(brill), "small | Be brief. Serve Brill. | look");
        assert_eq!(codes(brill, "a"), ["TOOL_ACCESS_DENIED"]);
    }
    assert_eq!(made.names(), ["pay"; 3]);
}

#[tokio::test]
async fn rules_hold_for_what_a_function_mounts() {
    let made = Calls::default();
    let run = run_for(base(&made).add(tailored("a")).deny(["pay"]), acme()).await;
    assert_eq!(answer(&run), "large | Be brief. Serve Acme. | look");
    assert!(made.names().is_empty());
}

#[tokio::test]
async fn a_search_finds_no_tool_of_another_tenant() {
    let gateway = ScriptedGateway::new().call("search_tools", json!({"query": "pay"})).say("ok");
    let swarm = base(&Calls::default()).model("large", gateway.repeating());
    let swarm = swarm.add(tailored("a").tool_search(true));
    let swarm = swarm.build().unwrap();
    for (tenant, finds) in [(acme(), true), (tenant("Brill", &[], "large"), false)] {
        let run = swarm.run("help").context(tenant).await.unwrap();
        assert_eq!(results(&run, "a")[0].contains("- pay"), finds);
    }
}

#[tokio::test]
async fn a_resume_by_another_swarm_and_a_fork_have_the_context() {
    let (made, store) = (Calls::default(), MemoryStore::new());
    let swarm = || base(&made).add(tailored("a")).ask(["pay"]).store(store.clone());
    let paused = run_for(swarm(), acme()).await;
    paused.decide(&paused.pauses()[0], Decision::Approve).await.unwrap();
    let other = swarm().build().unwrap();
    assert_eq!(answer(&other.resume(paused.id()).await.unwrap()), FOR_ACME);
    let mut fork = other.fork(paused.id(), 1).await.unwrap();
    while fork.status() == Status::Paused {
        fork = decide_all(fork, Decision::Approve).await;
    }
    assert_eq!(answer(&fork), FOR_ACME);
}

#[tokio::test]
async fn a_replay_compares_what_was_made_of_the_recorded_context() {
    let recording = run_for(base(&Calls::default()).add(tailored("a")), acme()).await.recording();
    let replay = |agent| Swarm::builder().add(agent).replay(recording.clone()).unwrap();
    assert_eq!(answer(&replay(tailored("a")).await.unwrap()), FOR_ACME);
    let rude = tailored("a").instructions_from(|it: &Tenant| format!("Snub {}.", it.name));
    let wider = tailored("a").tools_from(|_: &Tenant| ["wipe"]);
    for (agent, shown) in [(rude, "+Snub Acme."), (wider, "+tools: look, pay*, wipe")] {
        let run = replay(agent).await.unwrap();
        let (code, why) = failure(&run);
        assert!(code == ErrorCode::ReplayDiverged && why.contains(shown), "{why}");
    }
}

#[tokio::test]
async fn handoffs_delegates_and_nested_swarms_have_the_context() {
    let made = Calls::default();
    let front = |gateway| base(&made).gateway(gateway);
    let triage = || WorkerAgent::new("triage");

    let gateway = ScriptedGateway::new().call("transfer_to_b", json!({}));
    let swarm = front(gateway).add(triage().handoffs(["b"])).add(tailored("b"));
    assert_eq!(answer(&run_for(swarm, acme()).await), FOR_ACME);

    let gateway = ScriptedGateway::new().call("delegate_to_b", json!({"task": "go"})).say("ok");
    let swarm = front(gateway).add(triage().delegates(["b"])).add(tailored("b"));
    assert_eq!(results(&run_for(swarm, acme()).await, "triage"), [FOR_ACME]);

    let inner =
        Swarm::builder().connectors([made.tool("look"), made.tool("pay")]).add(tailored("b"));
    let swarm = base(&made).add(SwarmAgent::new("inner", inner));
    assert_eq!(answer(&run_for(swarm.clone(), acme()).await), FOR_ACME);
    assert_eq!(swarm.build().unwrap().run("help").await.unwrap_err().code, ErrorCode::Invalid);
}

#[tokio::test]
async fn a_function_is_called_once_though_the_registry_changes() {
    let (made, registry) = (Calls::default(), korch::Registry::new());
    let count = Arc::new(AtomicU32::new(0));
    let state = (registry.clone(), made.tool("payout"));
    let pay = Connector::with_state("pay", state, |(registry, payout), _: Value| async move {
        registry.add(payout)?;
        Ok("pay done")
    });
    let counted = count.clone();
    let agent = tailored("a")
        .instructions_from(move |_: &Tenant| counted.fetch_add(1, Relaxed).to_string());
    let swarm =
        Swarm::builder().model("large", reporter("large")).registry(registry).connector(pay);
    assert_eq!(
        answer(&run_for(swarm.add(agent), acme()).await),
        "large | Be brief. 0 | pay payout"
    );
    assert_eq!(count.load(Relaxed), 1);
}

#[tokio::test]
async fn agents_tools_and_hooks_read_the_context() {
    let name = Connector::with_context("name", |call, _: Value| async move {
        Ok(call.context::<Tenant>()?.name)
    });
    let gateway = ScriptedGateway::new().call("name", json!({})).say("ok");
    let reader = own(AgentSpec::new("b"), |cx| {
        Box::pin(async move { Ok(cx.context::<Tenant>()?.name.into()) })
    });
    let swarm =
        crate::support::lone(&gateway, [name]).add(reader).after_call(|result| async move {
            let model = result.context.context::<Tenant>()?.model;
            Ok(Verdict::Change(format!("{} on {model}", result.content.text).into()))
        });
    let run = run_for(swarm, acme()).await;
    assert_eq!(results(&run, "a"), ["Acme on large"]);
    assert_eq!(run.output_of("b").unwrap(), "Acme");
}

#[tokio::test]
async fn a_missing_or_unfit_context_is_refused_before_anything_is_stored() {
    let plain = || base(&Calls::default()).add(WorkerAgent::new("a").model("small"));
    for swarm in [base(&Calls::default()).add(tailored("a")), plain().requires_context::<Tenant>()]
    {
        let swarm = swarm.store(MemoryStore::new()).build().unwrap();
        let launch = || swarm.run("help").id("one");
        for (launch, cause) in [
            (launch(), "was given none"),
            (launch().context(json!({"name": "Acme"})), "missing field `tools`"),
        ] {
            let Error { code, message, .. } = launch.await.unwrap_err();
            assert_eq!(code, ErrorCode::Invalid);
            assert!(message.contains("Tenant`") && message.contains(cause), "{message}");
        }
        assert_eq!(launch().context(acme()).await.unwrap().status(), Status::Completed);
    }
    let optional = plain().requires_context::<Option<Tenant>>().build().unwrap();
    assert_eq!(optional.run("help").await.unwrap().status(), Status::Completed);
}

#[tokio::test]
async fn a_resume_is_refused_if_the_stored_context_no_longer_fits() {
    let swarm = base(&Calls::default()).add(tailored("a")).ask(["pay"]).store(MemoryStore::new());
    let paused = run_for(swarm.clone(), acme()).await;
    let changed = swarm.clone().requires_context::<u32>().build().unwrap();
    assert_eq!(changed.resume(paused.id()).await.unwrap_err().code, ErrorCode::Invalid);
    assert_eq!(swarm.build().unwrap().resume(paused.id()).await.unwrap().status(), Status::Paused);
}

#[tokio::test]
async fn a_context_past_its_size_limit_is_refused() {
    let swarm = base(&Calls::default()).add(WorkerAgent::new("a").model("small")).build().unwrap();
    assert!(swarm.run("help").context("x".repeat(65_000)).await.is_ok());
    let error = swarm.run("help").context("x".repeat(66_000)).await.unwrap_err();
    assert_eq!(error.message, "the context is over the limit of 64 KiB");
}

#[tokio::test]
async fn a_function_that_goes_wrong_fails_its_agent_before_any_step() {
    let panics = |id| tailored(id).instructions_from(|_: &Tenant| -> String { panic!("no ink") });
    for (agent, tenant, cause) in [
        (panics("a"), acme(), "`instructions_from` panicked: no ink"),
        (tailored("a"), tenant("Acme", &[], "huge"), "names the model `huge`"),
        (tailored("a"), tenant("Acme", &["pay["], "large"), "`pay[` is not a name or a glob"),
    ] {
        let unused = ScriptedGateway::new().say("hello");
        let swarm = base(&Calls::default()).gateway(unused.clone()).model("large", unused.clone());
        let run = run_for(swarm.add(agent), tenant).await;
        let (code, why) = failure(&run);
        assert!(code == ErrorCode::AgentFailed && why.contains(cause), "{why}");
        assert!(unused.requests().is_empty());
    }
    let gateway = ScriptedGateway::new().call("transfer_to_b", json!({}));
    let triage = WorkerAgent::new("a").handoffs(["b"]);
    let run =
        run_for(base(&Calls::default()).gateway(gateway).add(triage).add(panics("b")), acme())
            .await;
    assert_eq!(failure(&run).1, "agent `b`: `instructions_from` panicked: no ink");
}

#[tokio::test]
async fn a_mount_that_matches_nothing_is_a_warning() {
    let swarm = base(&Calls::default()).add(tailored("a"));
    let run = run_for(swarm, tenant("Acme", &["pay", "wipe"], "large")).await;
    let warning = "agent `a`: `tools_from` mounts `wipe`, which matches no tool";
    assert_eq!(run.report().warnings, [warning]);
}

#[tokio::test]
async fn a_cost_limit_needs_a_price_on_each_model_that_can_be_chosen() {
    let priced = || {
        let price = serde_json::from_value(json!({"input": 1.0, "output": 1.0})).unwrap();
        ScriptedGateway::new().price(price).reply(costing(calls([("look", json!({}))]), 2_000_000))
    };
    let swarm = base(&Calls::default()).model("large", priced()).add(tailored("a"));
    let swarm = swarm.limits(Limits::default().max_cost_usd(1.0));
    let error = swarm.clone().build().unwrap_err();
    assert!(error.place == Place::Limit("max_cost_usd") && error.message.contains("`small`"));
    let run = run_for(swarm.model("small", priced()), acme()).await;
    assert_eq!(failure(&run).0, ErrorCode::BudgetExceeded);
}

#[test]
fn a_swarm_says_what_its_functions_can_reach() {
    let swarm = |agent| base(&Calls::default()).add(agent);
    let fixed = || WorkerAgent::new("a").model("small").tools(["look"]);
    let open = || fixed().tools_from(|it: &Tenant| it.tools.clone());
    let mounted = |swarm: SwarmBuilder| format!("{:?}", swarm.build().unwrap().mounted_tools());
    assert_eq!(mounted(swarm(fixed())), r#"["look"]"#);
    assert_eq!(mounted(swarm(open())), r#"["look", "pay"]"#);
    assert_eq!(mounted(swarm(open()).deny(["pay"])), r#"["look"]"#);

    let version = |swarm: SwarmBuilder| swarm.build().unwrap().team().version();
    assert_ne!(version(swarm(fixed())), version(swarm(open())));
    let with_third = |agent| swarm(agent).model("third", reporter("third"));
    assert_eq!(version(swarm(fixed())), version(with_third(fixed())));
    assert_ne!(version(swarm(tailored("a"))), version(with_third(tailored("a"))));

    let no_names = Swarm::builder().gateway(reporter("only")).add(tailored("a"));
    assert_eq!(no_names.build().unwrap_err().place, Place::Agent(0, "model"));
}

#[tokio::test]
async fn a_typed_input_is_read_by_code_and_checked_at_launch() {
    #[derive(Serialize, Deserialize)]
    struct Order {
        count: u32,
    }
    let double =
        FnAgent::new("double", |input: Input| async move { Ok(input.parse::<Order>()?.count * 2) });
    let swarm =
        Swarm::builder().input::<Order>().store(MemoryStore::new()).add(double).build().unwrap();
    for (unfit, cause) in [("four", "Order`"), (r#"{"count": -4}"#, "expected u32")] {
        let error = swarm.run(unfit).id("one").await.unwrap_err();
        assert!(error.code == ErrorCode::Invalid && error.message.contains(cause), "{error}");
    }
    let run = swarm.run(Json(Order { count: 4 })).id("one").await.unwrap();
    assert_eq!(run.answer_as::<u32>().unwrap(), 8);
}
