//! Evals: what answers a call, what never runs, and what is not paid for twice.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use korch::evals::{Case, Eval, Expect, Results};
use korch::prelude::*;
use korch::store::RunQuery;
use korch::{ModelError, ModelGateway, ModelRequest, Reply, ToolCall, Usage};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

/// Replies by a function of the request, or with `None` never.
struct Model<F>(F);

#[async_trait]
impl<F: Fn(&ModelRequest<'_>) -> Option<Reply> + Send + Sync + 'static> ModelGateway for Model<F> {
    async fn complete(&self, request: ModelRequest<'_>) -> Result<Reply, ModelError> {
        let Some(mut reply) = self.0(&request) else { return std::future::pending().await };
        reply.usage = Usage::new(10, 1);
        Ok(reply)
    }
}

fn model(
    reply: impl Fn(&ModelRequest<'_>) -> Option<Reply> + Send + Sync + 'static,
) -> impl ModelGateway {
    Model(reply)
}

/// Makes these calls one at a time, and answers with their results.
fn next(request: &ModelRequest<'_>, calls: &[(&str, Value)]) -> Reply {
    let results: Vec<_> = request.messages.iter().skip(2).step_by(2).map(|it| it.text()).collect();
    match calls.get(results.len()) {
        Some((tool, args)) => Reply::calling([ToolCall::new(*tool, args.clone())]),
        None => Reply::say(results.join("|")),
    }
}

fn calling(calls: Vec<(&'static str, Value)>) -> SwarmBuilder {
    Swarm::builder().gateway(model(move |request| Some(next(request, &calls))))
}

#[derive(Deserialize, JsonSchema)]
struct Order {
    n: Option<f64>,
}

fn tool(name: &'static str, made: &Arc<AtomicUsize>) -> Connector {
    let made = made.clone();
    Connector::new(name, move |Order { n }| {
        made.fetch_add(1, SeqCst);
        async move { Ok(format!("{name} {}", n.unwrap_or_default())) }
    })
}

fn case(expect: Expect) -> Case {
    Case::new("c").objective("Go").expect(expect)
}

async fn passes(eval: Eval) -> Results {
    let results = eval.await.unwrap();
    assert!(results.passed(), "{results}");
    results
}

#[tokio::test]
async fn a_recording_answers_by_arguments_then_by_tool_and_hooks_see_it_once() {
    let made = Arc::default();
    let swarm = |calls| {
        let swarm =
            calling(calls).connectors([tool("pay", &made), tool("look", &made).read_only()]);
        let swarm = swarm
            .after_call(async |view| Ok(Verdict::Change(format!("{}!", view.content.text).into())));
        swarm.add(WorkerAgent::new("a").tools(["*"])).build().unwrap()
    };
    let pay = |n: Value| ("pay", json!({"n": n}));
    let recording = swarm(vec![pay(json!(1)), pay(json!(2))]).run("Go").await.unwrap().recording();
    let now = swarm(vec![pay(json!(2.0)), pay(json!(7)), pay(json!(1)), ("look", json!({}))]);
    let expect =
        Expect::new().equals("pay 2!|pay 1!|pay 1!|look 0!").max_unanswered(0).max_steps(5);
    drop(passes(Eval::new(&now, [Case::new("c").recording(&recording).expect(expect)])).await);
    assert_eq!(made.load(SeqCst), 3);
}

#[tokio::test]
async fn nothing_that_could_change_something_runs_and_no_wait_takes_time() {
    let made = Arc::<AtomicUsize>::default();
    let calls = vec![
        ("pay", json!({})),
        ("remember", json!({"text": "tea"})),
        ("sleep", json!({"duration": "3d"})),
        ("wait_for", json!({"signal": "never", "timeout": "3d"})),
        ("wait_for", json!({"signal": "paid", "timeout": "3d"})),
    ];
    let agent =
        WorkerAgent::new("a").tools(["pay", "sleep", "wait_for"]).capability(Memory::shared());
    let inner = calling(calls).connector(tool("pay", &made).idempotent()).add(agent);
    let mailed = made.clone();
    let mail = FnAgent::new("mail", move |_| {
        mailed.fetch_add(1, SeqCst);
        async { Ok("sent") }
    });
    let swarm =
        Swarm::builder().add(mail).add(SwarmAgent::new("inner", inner)).edge("mail", "inner");
    let swarm = swarm.store(MemoryStore::new()).build().unwrap();
    let expect =
        Expect::new().matches(r"no result for it\|The time is up.\|The timeout.*\|in full$");
    let cases = [
        case(expect).tool("mail", "ok").signal("paid", "in full"),
        case(Expect::new().status(Status::Failed)).named("no value"),
    ];
    let results = passes(Eval::new(&swarm, cases)).await;
    let unanswered = |case: usize| &results.scores.cases[case].tries[0].unanswered;
    assert!(*unanswered(0) == ["pay", "remember"] && *unanswered(1) == ["mail"], "{results:?}");
    assert!(swarm.runs().unwrap().notes(&Default::default()).await.unwrap().is_empty());
    assert_eq!(made.load(SeqCst), 0);
    drop(Eval::new(&swarm, [case(Expect::new())]).pure_steps(["mail"]).await.unwrap());
    assert_eq!(made.load(SeqCst), 1);
}

#[tokio::test]
async fn decisions_end_pauses_and_a_recorded_one_is_given_once() {
    let (made, told) = (Arc::default(), Arc::<AtomicUsize>::default());
    let swarm = |count: usize| {
        let calls = (0..count).map(|n| ("pay", json!({"n": n}))).collect();
        let swarm = calling(calls).connector(tool("pay", &made).destructive());
        let told = told.clone();
        let swarm = swarm.on_pause(async |_, _| Decision::Approve).notify(move |_, _| {
            told.fetch_add(1, SeqCst);
            async { Ok(()) }
        });
        swarm.add(WorkerAgent::new("a").tools(["pay"])).store(MemoryStore::new()).build().unwrap()
    };
    let recording = swarm(1).run("Go").await.unwrap().recording();
    let (swarm, recorded) = (swarm(2), |name| Case::new(name).recording(&recording));
    let cases = [
        recorded("once").expect(Expect::new().status(Status::Paused).calls(["pay", "pay"])),
        recorded("rest")
            .decision("*", Decision::Reject("no".into()))
            .expect(Expect::new().matches(r"^pay 0\|TOOL_REJECTED")),
    ];
    drop(passes(Eval::new(&swarm, cases)).await);
    assert!(swarm.runs().unwrap().open_pauses(9).await.unwrap().is_empty());
    assert_eq!((made.load(SeqCst), told.load(SeqCst)), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn an_eval_that_was_cut_off_goes_on_and_nothing_else_resumes_its_runs() {
    let [made, asked, judged] = [(); 3].map(|()| Arc::<AtomicUsize>::default());
    let count = asked.clone();
    let hangs_once = model(move |request| {
        let calls = [("pay", json!({"n": 1})), ("pay", json!({"n": 2}))];
        (count.fetch_add(1, SeqCst) != 4).then(|| next(request, &calls))
    });
    let swarm = Swarm::builder().gateway(hangs_once).connector(tool("pay", &made));
    let swarm =
        swarm.add(WorkerAgent::new("a").tools(["pay"])).store(MemoryStore::new()).build().unwrap();
    let eval = || {
        let judged = judged.clone();
        let judge = model(move |_| {
            judged.fetch_add(1, SeqCst);
            Some(Reply::say(r#"{"reason": "It is.", "passed": true}"#))
        });
        let case = case(Expect::new().equals("one|two").judge("It is short."));
        Eval::new(&swarm, [case.tool("pay", "one").tool("pay", "two")])
            .judge(judge)
            .name("e")
            .repeat(2)
            .concurrency(1)
    };
    tokio::time::timeout(std::time::Duration::from_secs(5), eval().into_future())
        .await
        .unwrap_err();
    tokio::task::yield_now().await;

    let runs = swarm.runs().unwrap();
    let cut_off = runs.list(&RunQuery::default().status(Status::Interrupted)).await.unwrap();
    let id = &cut_off[0].run_id;
    assert!(runs.stranded().await.unwrap().is_empty());
    for launch in [swarm.resume(id), swarm.fork(id, 1), swarm.run("More").after(id)] {
        assert!(launch.await.unwrap_err().message.contains("rehearsal"));
    }

    let results = passes(eval()).await;
    assert_eq!((asked.load(SeqCst), judged.load(SeqCst)), (7, 2));
    assert_eq!(
        (results.scores.usage, results.scores.judge_usage),
        (Usage::new(60, 6), Usage::new(20, 2))
    );
    assert_eq!(Results::stored(&runs, &results.id).await.unwrap(), results);
    assert_ne!(passes(eval()).await.id, results.id);
    assert_eq!([&made, &asked, &judged].map(|it| it.load(SeqCst)), [0, 13, 4]);
}

#[tokio::test]
async fn each_scorer_can_fail_and_the_reports_keep_text_as_text() {
    let swarm = calling(vec![("pay", json!({"n": 1}))]).connector(tool("pay", &Arc::default()));
    let swarm = swarm.add(WorkerAgent::new("a").tools(["pay"])).build().unwrap();
    let judge = model(|request| {
        let task: Value = request.messages[0].text().parse().unwrap();
        Some(Reply::say(
            json!({"reason": task["conversation"][0]["assistant"], "passed": false}).to_string(),
        ))
    });
    let expect = Expect::new;
    let rows = [
        (
            expect().contains("TRUE").output(json!({"ok": true})).calls([("p*", json!({"n": 1}))]),
            "",
        ),
        (expect().contains("no"), "lacks"),
        (expect().never_contains("ＯＫ\":true,\"id\":\"e\u{301}"), "contains"),
        (expect().output(json!({"ok": false})), "does not have"),
        (expect().calls([("pay", json!({"n": 2}))]), "did not call"),
        (expect().never_calls(["pay"]), "it called"),
        (expect().max_steps(1), "model calls: 2"),
        (expect().max_tokens(21), "tokens: 22"),
        (expect().status(Status::Paused), "ended completed"),
        (expect().check(|outcome| Err(format!("]]><b>\0{}", outcome.steps))), "<b>\u{0}2"),
        (expect().judge("It is kind."), "untrue"),
    ];
    let cases = rows.iter().enumerate().map(|(n, (expect, _))| {
        case(expect.clone()).named(format!("<{n}\">")).tool("pay", json!({"ok": true, "id": "é"}))
    });
    let results = Eval::new(&swarm, cases).judge(judge).await.unwrap();
    for (case, (_, why)) in results.scores.cases.iter().zip(&rows) {
        let failures = case.tries[0].failures.concat();
        assert!(failures.contains(why) && failures.is_empty() == why.is_empty(), "{results}");
    }
    let mut xml = Vec::new();
    results.write_junit(&mut xml).unwrap();
    let xml = String::from_utf8(xml).unwrap();
    assert!(
        xml.contains(r#"tests="11" failures="10""#) && xml.contains(r#"name="&lt;0&quot;&gt;""#)
    );
    assert!(!xml.contains("<b>") && !(xml + &results.to_string()).contains('\0'));
}

#[tokio::test]
async fn the_interval_covers_the_true_difference_of_two_seeded_models() {
    let swarm = |rate: f64, seed| {
        let random = std::sync::Mutex::new(StdRng::seed_from_u64(seed));
        let guess =
            model(move |_| Some(Reply::say(random.lock().unwrap().random_bool(rate).to_string())));
        Swarm::builder().gateway(guess).add(WorkerAgent::new("a")).build().unwrap()
    };
    let (good, bad, mut covered, mut told_apart) = (swarm(0.85, 1), swarm(0.25, 2), 0, 0);
    for _ in 0..200 {
        let cases = (0..10).map(|n| case(Expect::new().equals("true")).named(n.to_string()));
        let results = Eval::new(&good, cases).against(&bad).repeat(2).await.unwrap();
        let difference = results.difference.unwrap();
        covered += usize::from((difference.low..=difference.high).contains(&0.6));
        told_apart += usize::from(difference.is_better());
    }
    assert!(covered >= 190 && told_apart >= 100, "{covered} {told_apart}");
}

#[tokio::test]
async fn an_outage_is_no_evidence_and_only_its_tries_are_made_again() {
    struct Down(Arc<AtomicUsize>);
    #[async_trait]
    impl ModelGateway for Down {
        async fn complete(&self, _: ModelRequest<'_>) -> Result<Reply, ModelError> {
            match self.0.load(SeqCst) {
                0 => Err(ModelError::new(korch::ModelErrorKind::Lasting, "wrong key")),
                _ => Ok(Reply::say("fine")),
            }
        }
    }
    let (runs, is_up, asked) = (Runs::new(MemoryStore::new()), Arc::default(), Arc::default());
    let count = Arc::<AtomicUsize>::clone(&asked);
    let working = model(move |_| Some(Reply::say(count.fetch_add(1, SeqCst).to_string())));
    let desk = || Swarm::builder().add(WorkerAgent::new("a")).store(runs.clone());
    let own = desk().gateway(working).build().unwrap();
    let other = desk().gateway(Down(Arc::clone(&is_up))).build().unwrap();
    let cases = || (0..8).map(|n| case(Expect::new()).named(n.to_string()));
    let eval = || Eval::new(&own, cases()).against(&other).name("e");

    let results = eval().await.unwrap();
    assert!(!results.difference.unwrap().is_better(), "{results}");
    assert!(
        results.warnings.concat().contains("wrong key") && results.to_string().contains("unknown")
    );
    let failing = Eval::new(&other, [case(Expect::new().status(Status::Failed))]);
    assert!(!failing.await.unwrap().passed());
    let blank = desk().gateway(model(|_| Some(Reply::say("no JSON"))));
    let unfit = blank.add(WorkerAgent::new("b").output_schema(json!({"type": "array"})));
    let results_of_unfit = Eval::new(&unfit.build().unwrap(), cases()).await.unwrap();
    assert!(!results_of_unfit.passed() && results_of_unfit.warnings.is_empty());
    is_up.store(1, SeqCst);
    let again = eval().await.unwrap();
    assert_eq!((again.id, again.against.unwrap().passed, asked.load(SeqCst)), (results.id, 8, 8));
}

#[tokio::test]
async fn each_turn_is_sent_unless_its_recording_was_stopped_too() {
    let paying = model(|request| {
        Some(match request.messages.last()?.text() {
            "pay" => Reply::calling([ToolCall::new("pay", json!({}))]),
            _ => Reply::say("bye"),
        })
    });
    let runs = Runs::new(MemoryStore::new());
    let swarm = Swarm::builder().gateway(paying).store(runs.clone());
    let swarm = swarm.connector(tool("pay", &Arc::default()).destructive());
    let swarm = swarm.add(WorkerAgent::new("a").tools(["pay"])).build().unwrap();
    let early = Case::new("c").turns(["pay", "stop"]).expect(Expect::new().status(Status::Paused));
    let results = Eval::new(&swarm, [early]).await.unwrap();
    assert!(!results.passed() && results.to_string().contains("turn 1 of 2"), "{results}");

    let thread = swarm.thread("t");
    assert_eq!(thread.send("pay").await.unwrap().status(), Status::Paused);
    thread.cancel().await.unwrap();
    let last = thread.send("stop").await.unwrap();
    let turns = korch::evals::turns_up_to(&runs, last.id()).await.unwrap();
    let stopped = Case::new("c").recordings(&turns).expect(Expect::new().equals("bye"));
    drop(passes(Eval::new(&swarm, [stopped])).await);
}

#[test]
fn what_no_call_can_match_is_refused_or_warned_of() {
    let swarm = calling(Vec::new()).connector(tool("pay", &Arc::default()));
    let swarm = swarm.add(WorkerAgent::new("a").tools(["pay"])).build().unwrap();
    let check = |case: Case| Eval::new(&swarm, [case]).check();
    let never = |args| case(Expect::new().never_calls([("pay", args)]));
    assert_eq!(check(never(json!({"n": 9}))), Ok(Vec::new()));
    for args in [json!({"m": 9}), json!({"n": "9"})] {
        assert!(check(never(args)).unwrap_err().message.contains("no call of `pay`"));
    }
    let too_deep = "{a,b".repeat(99) + &"}".repeat(99);
    let refused = check(case(Expect::new().never_calls([too_deep.as_str()]))).unwrap_err();
    assert!(refused.message.contains("is not a name or a glob"), "{}", refused.message);
    let unknown = case(Expect::new().never_calls(["refund*", "p*"])).tool("look", "found");
    let warnings = check(unknown).unwrap();
    assert!(
        warnings.len() == 2 && warnings[0].contains("`look`") && warnings[1].contains("`refund*`")
    );
}
