//! A read starts while its reply is still streaming, and that changes nothing but the time.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::FutureExt;
use korch::mcp::server::McpServer;
use korch::models::{Fallback, Retry};
use korch::prelude::*;
use korch::{
    Delta, Finish, Hook, HookResult, ModelError, ModelErrorKind, ModelGateway, ModelRequest,
    ProviderToolUse, Reply, Response, ResultView, StandIn, ToolOutput, ToolSpec, Toolset,
};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use crate::support::{calls, codes, decide_all, lone, own, results};

const SECOND: Duration = Duration::from_secs(1);

/// What a model streams, and what it then returns.
type Try = (Reply, Result<Reply, ModelError>);

/// A call is whole each second, and the reply ends ten seconds after the last. When it has no tries
/// left it answers at once.
#[derive(Clone)]
struct Streamer {
    tries: Arc<Mutex<VecDeque<Try>>>,
    /// The index of the first call that it tells of.
    tells_from: usize,
}

fn trying(tries: impl IntoIterator<Item = Try>) -> Streamer {
    Streamer { tries: Arc::new(Mutex::new(tries.into_iter().collect())), tells_from: 0 }
}

fn kept(reply: Reply) -> Try {
    (reply.clone(), Ok(reply))
}

fn streaming<const N: usize>(wanted: [(&str, Value); N]) -> Streamer {
    trying([kept(calls(wanted))])
}

#[async_trait]
impl ModelGateway for Streamer {
    async fn complete(&self, request: ModelRequest<'_>) -> Result<Reply, ModelError> {
        let Some((streamed, end)) = self.tries.lock().unwrap().pop_front() else {
            return Ok(Reply::say("done"));
        };
        for (index, call) in streamed.calls.iter().enumerate() {
            sleep(SECOND).await;
            if index >= self.tells_from {
                let (name, arguments) = (&*call.name, call.arguments.as_str());
                request.emit(Delta::Call { index, name, arguments });
            }
        }
        sleep(10 * SECOND).await;
        end
    }
}

/// What has happened and in which second, such as `look 1`.
#[derive(Clone)]
struct Diary(Instant, Arc<Mutex<Vec<String>>>);

impl Diary {
    fn new() -> Self {
        Self(Instant::now(), Arc::default())
    }

    fn note(&self, what: &str) {
        self.1.lock().unwrap().push(format!("{what} {}", self.0.elapsed().as_secs()));
    }

    fn read(&self) -> String {
        self.1.lock().unwrap().join(", ")
    }

    /// Notes its start, waits for `seconds`, and gives its arguments back.
    fn tool(&self, name: &'static str) -> Connector {
        let schema = json!({"type": "object", "properties": {"n": {"type": "integer"}}});
        let diary = self.clone();
        Connector::from_spec(ToolSpec::new(name, "", schema), move |_, args| {
            diary.note(name);
            async move {
                sleep(Duration::from_secs(args["seconds"].as_u64().unwrap_or(0))).await;
                Ok(args.to_string())
            }
        })
    }

    fn look(&self) -> Connector {
        self.tool("look").read_only()
    }

    /// A read that notes its start, and then does this.
    fn look_by<F>(&self, work: impl Fn(CallContext) -> F + Send + Sync + 'static) -> Connector
    where
        F: Future<Output = Result<String, ToolError>> + Send + 'static,
    {
        let diary = self.clone();
        let function = move |call, _: Value| {
            diary.note("look");
            work(call)
        };
        Connector::with_context("look", function).read_only()
    }
}

fn look(n: u32) -> (&'static str, Value) {
    ("look", json!({"n": n}))
}

async fn run(swarm: SwarmBuilder) -> Run {
    swarm.build().unwrap().run("See https://example.org/known.").await.unwrap()
}

fn dropped(run: &Run) -> usize {
    run.report().warnings.iter().filter(|warning| warning.ends_with("was dropped")).count()
}

#[tokio::test(start_paused = true)]
async fn each_read_starts_when_its_arguments_are_whole() {
    for store in [None, Some(MemoryStore::new())] {
        let diary = Diary::new();
        let slow = ("look", json!({"n": "1", "seconds": 15}));
        let swarm = lone(&streaming([slow, look(2), look(3)]), [diary.look()]);
        let run = run(store.into_iter().fold(swarm, SwarmBuilder::store)).await;
        diary.note("end");
        assert_eq!(diary.read(), "look 1, look 2, look 3, end 16");
        assert_eq!(results(&run, "a"), [r#"{"n":1,"seconds":15}"#, r#"{"n":2}"#, r#"{"n":3}"#]);
        assert_eq!(run.report().warnings, [""; 0]);
    }
}

#[tokio::test(start_paused = true)]
async fn the_records_and_events_are_those_of_a_reply_that_does_not_stream() {
    /// Leaves out what differs between any two runs.
    fn steady(value: &mut Value) {
        match value {
            Value::Object(fields) => {
                fields.retain(|key, _| !["at", "ms", "nonce"].contains(&key.as_str()));
                fields.values_mut().for_each(steady);
            }
            Value::Array(items) => items.iter_mut().for_each(steady),
            _ => {}
        }
    }
    let mut stories = Vec::new();
    for (tells_from, starts) in [(0, "look 1, look 2, send 13"), (9, "look 13, look 13, send 13")] {
        let diary = Diary::new();
        let tool = diary.look_by(async |call| {
            call.progress("with sesame-sesame");
            call.read_outside("the wiki");
            call.log("info", "nearly");
            let count = call.update_state("count", |count: &mut u32| std::mem::replace(count, 7));
            Ok(format!("sesame-sesame {}", count.await?))
        });
        let model = Streamer { tells_from, ..streaming([look(1), look(2), ("send", json!({}))]) };
        let swarm = lone(&model, [tool, diary.tool("send")]).secret("sesame-sesame");
        let mut live = swarm.clone().build().unwrap().run("Go.").id("r").start().await.unwrap();
        let mut events = Vec::new();
        while let Some(event) = live.next_event().await {
            events.push(json!(event.kind).to_string());
        }
        let run = live.await;
        assert_eq!(diary.read(), starts);
        assert_eq!(swarm.replay(run.recording()).unwrap().await.unwrap().report(), run.report());

        let mut export = Vec::new();
        run.recording().export(&mut export).unwrap();
        let export = String::from_utf8(export).unwrap();
        assert!(!export.contains("sesame") && !events.concat().contains("sesame"));
        let records = export.lines().map(|line| {
            let mut record = serde_json::from_str(line).unwrap();
            steady(&mut record);
            record.to_string()
        });
        // Neighbours overlap, so only time orders their records.
        let mut story: Vec<_> = records.chain(events).collect();
        story.sort();
        stories.push(story);
    }
    assert_eq!(stories[0], stories[1]);
}

struct Bystander;

#[async_trait]
impl Hook for Bystander {
    async fn after_call(&self, _: ResultView) -> HookResult<korch::Content> {
        Ok(Verdict::Change("seen".into()))
    }
}

#[tokio::test(start_paused = true)]
async fn a_read_waits_for_whatever_stands_before_it() {
    type Case = (&'static str, fn(Connector) -> Connector, fn(SwarmBuilder) -> SwarmBuilder);
    let cases: [Case; 10] = [
        ("look 1", |it| it, |it| it.ask([Rule::from("look").when("n", 2)])),
        ("", |it| it, |it| it.ask(["look"])),
        ("", |it| it, |it| it.deny([Rule::from("look").when("n", 1)])),
        ("", |it| it.always_ask("why not"), |it| it),
        ("", Connector::destructive, |it| it),
        ("look 11", Connector::destructive, |it| it.allow(["look"])),
        ("look 11", Connector::guarded, |it| it),
        ("look 1", Connector::guarded, |it| it.allow(["look"])),
        ("look 11", |it| it, |it| it.before_call(async |_| Ok(Verdict::Pass))),
        ("look 1", |it| it, |it| it.before_model(async |_| Ok(Verdict::Pass))),
    ];
    for (number, (starts, hint, rule)) in cases.into_iter().enumerate() {
        let diary = Diary::new();
        let run = run(rule(lone(&streaming([look(1)]), [hint(diary.look())]))).await;
        assert_eq!((&*diary.read(), dropped(&run)), (starts, 0), "case {number}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_early_result_goes_through_hooks_and_review() {
    let diary = Diary::new();
    let swarm = lone(&streaming([look(1)]), [diary.look()]).hook(Bystander).review(["look"]);
    let run = decide_all(run(swarm).await, Decision::Approve).await;
    assert_eq!((&*diary.read(), results(&run, "a")), ("look 1", vec!["seen".into()]));
}

#[tokio::test(start_paused = true)]
async fn arguments_that_would_be_refused_start_nothing() {
    let diary = Diary::new();
    let model = streaming([
        ("look", json!({"n": "many"})),
        ("look", json!({"key": "sesame-sesame"})),
        ("look", json!([1])),
        look(4),
    ]);
    let run = run(lone(&model, [diary.look()]).secret("sesame-sesame")).await;
    assert_eq!(diary.read(), "look 4");
    assert_eq!(codes(&run, "a")[..3], ["TOOL_INVALID_ARGUMENTS"; 3]);
}

#[tokio::test(start_paused = true)]
async fn no_read_overtakes_what_may_be_a_side_effect() {
    for (between, starts) in [
        (("send", json!({})), "look 1, send 13, look 13"),
        (("put", json!({})), "look 1, put 13, look 13"),
        (("missing", json!({})), "look 1, look 13"),
        (("delegate_to_b", json!({"task": "send"})), "look 1, look 13"),
        (("sleep", json!({"duration": "2s"})), "look 1, look 15"),
        (("transfer_to_b", json!({})), "look 1, look 3"),
    ] {
        let diary = Diary::new();
        let agent = WorkerAgent::new("a").tools(["*", "sleep"]).delegates(["b"]).handoffs(["b"]);
        let swarm = Swarm::builder()
            .gateway(streaming([look(1), between, look(2)]))
            .connectors([diary.look(), diary.tool("send"), diary.tool("put").idempotent()])
            .add(agent)
            .add(WorkerAgent::new("b"));
        assert_eq!((dropped(&run(swarm).await), &*diary.read()), (0, starts));
    }

    let diary = Diary::new();
    let model = Streamer { tells_from: 1, ..streaming([("send", json!({})), look(1)]) };
    let run = run(lone(&model, [diary.look(), diary.tool("send")])).await;
    assert_eq!((dropped(&run), &*diary.read()), (0, "send 12, look 12"));
}

#[tokio::test(start_paused = true)]
async fn a_new_url_waits_since_the_reply_may_yet_show_that_it_was_steered() {
    let fetch = |page: &str| ("look", json!({"url": format!("https://example.org/{page}")}));
    for has_searched in [false, true] {
        let (diary, streamed) = (Diary::new(), calls([fetch("known"), fetch("new")]));
        let mut whole = streamed.clone();
        if has_searched {
            whole.push_provider_tool(ProviderToolUse::new("web_search", json!({})));
        }
        let run = run(lone(&trying([(streamed, Ok(whole))]), [diary.look().open_world()])).await;
        let expected = if has_searched { ("look 1", 1) } else { ("look 1, look 12", 0) };
        assert_eq!((&*diary.read(), run.pauses().len()), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_url_that_was_read_starts_early_and_one_that_made_a_round_trip_asks() {
    let diary = Diary::new();
    let page = diary.look_by(async |_| Ok("On to https://example.net/next.".into())).open_world();
    let fetch = |url: &str| ("look", json!({"url": url}));
    let (next, coined) = ("https://example.net/next", "https://example.net/?data=1");
    let model = trying([
        kept(calls([fetch("https://example.org/known")])),
        kept(calls([fetch(next), ("echo", json!({"text": coined}))])),
        kept(calls([fetch(coined)])),
    ]);
    let run = run(lone(&model, [page, diary.tool("echo").read_only()])).await;
    assert_eq!((&*diary.read(), run.pauses().len()), ("look 1, look 12, echo 13", 1));
}

#[tokio::test(start_paused = true)]
async fn a_rate_limit_counts_an_early_read_once() {
    let diary = Diary::new();
    let run =
        run(lone(&streaming([look(1), look(2), look(3)]), [diary.look().rate_limit(2)])).await;
    assert_eq!((dropped(&run), &*diary.read()), (0, "look 1, look 2, look 61"));
}

#[tokio::test(start_paused = true)]
async fn a_timeout_runs_from_the_start_but_not_while_the_read_is_held() {
    let diary = Diary::new();
    let model = streaming([("look", json!({"seconds": 5}))]);
    let late = run(lone(&model, [diary.look().timeout(2 * SECOND)])).await;
    assert_eq!((&*diary.read(), codes(&late, "a")), ("look 1", vec!["TOOL_TIMEOUT".into()]));

    let diary = Diary::new();
    let asking = diary.look_by(async |call| {
        let count: u32 = call.state("count").await?;
        let Response::Answered(answer) = call.ask("Which?").await else { panic!("no answer") };
        Ok(format!("{count} {answer}"))
    });
    let asked = diary.clone();
    let swarm = lone(&streaming([look(1)]), [asking.timeout(2 * SECOND)]).on_pause(move |_, _| {
        asked.note("asked");
        async { Decision::Answer("this".into()) }
    });
    assert_eq!(results(&run(swarm).await, "a"), ["0 this"]);
    assert_eq!(diary.read(), "look 1, asked 11");
}

#[tokio::test(start_paused = true)]
async fn a_read_that_the_reply_does_not_keep_is_dropped_with_a_warning() {
    let ending = |finish| {
        let mut reply = calls([look(1)]);
        reply.finish = finish;
        Ok(reply)
    };
    let failing = |kind| Err(ModelError::new(kind, "no"));
    for (end, starts, expected) in [
        (Ok(calls([look(2)])), "look 1, look 11", &[r#"{"n":2}"#][..]),
        (Ok(calls([("peek", json!({"n": 1}))])), "look 1, peek 11", &[r#"{"n":1}"#]),
        (Ok(calls([("send", json!({})), look(1)])), "look 1, send 11, look 11", &["{}", "{"]),
        (Ok(Reply::say("never mind")), "look 1", &[]),
        (ending(Finish::Length), "look 1", &["TOOL_INVALID_ARGUMENTS"]),
        (ending(Finish::Refused("no".into())), "look 1", &[]),
        (failing(ModelErrorKind::Lasting), "look 1", &[]),
    ] {
        let diary = Diary::new();
        let tools = [diary.look(), diary.tool("peek").read_only(), diary.tool("send")];
        let swarm = lone(&trying([(calls([look(1)]), end)]), tools);
        let run = run(swarm.clone()).await;
        let warning = r#"agent `a`: a read of `look` with {"n":1} was started while the model was still replying, and was dropped"#;
        assert_eq!((&*diary.read(), &*run.report().warnings), (starts, &[warning.into()][..]));
        let results = results(&run, "a");
        assert_eq!(results.len(), expected.len(), "{results:?}");
        assert!(
            results.iter().zip(expected).all(|(it, start)| it.starts_with(start)),
            "{results:?}"
        );
        assert_eq!(swarm.replay(run.recording()).unwrap().await.unwrap().report(), run.report());
    }
}

#[tokio::test(start_paused = true)]
async fn a_retry_or_a_fallback_reads_afresh() {
    let broken = || (calls([look(1)]), Err(ModelError::new(ModelErrorKind::Passing, "cut")));
    let gateways: [Arc<dyn ModelGateway>; 2] = [
        Arc::new(Retry::new(trying([broken(), kept(calls([look(1)]))]))),
        Arc::new(Fallback::new(trying([broken()]), streaming([look(1)]))),
    ];
    for gateway in gateways {
        let diary = Diary::new();
        let began = Instant::now();
        let clock =
            diary.look_by(move |_| async move { Ok(began.elapsed().as_secs().to_string()) });
        let run = run(lone(&gateway, [clock])).await;
        assert_eq!((&*diary.read(), dropped(&run)), ("look 1, look 12", 1));
        assert_eq!(results(&run, "a"), ["12"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_dropped_read_is_stopped_and_has_not_touched_its_run() {
    let diary = Diary::new();
    let watcher = diary.clone();
    let tool = diary.look_by(move |call| {
        let (watcher, token) = (watcher.clone(), call.cancellation().clone());
        tokio::spawn(async move { token.cancelled().then(async |()| watcher.note("stop")).await });
        async move {
            call.read_outside("the wiki");
            call.update_state("count", |count: &mut u32| *count += 1).await?;
            Ok(String::new())
        }
    });
    let model = trying([(calls([look(1)]), Ok(calls([("mail", json!({"seconds": 5}))])))]);
    let run = run(lone(&model, [tool, diary.tool("mail").open_world()])).await;
    assert_eq!((run.status(), run.state::<u32>("count").unwrap()), (Status::Completed, 0));
    assert_eq!(diary.read(), "look 1, mail 11, stop 11");
}

#[tokio::test(start_paused = true)]
async fn remote_work_keeps_its_handle_once_the_reply_stands_and_is_given_up_if_not() {
    for (end, expected) in
        [(calls([look(1)]), "look 1, rejoin 20"), (Reply::say("never mind"), "look 1, give up 11")]
    {
        let diary = Diary::new();
        let (rejoined, given_up) = (diary.clone(), diary.clone());
        let job = diary.look_by(async |call| {
            call.keep_handle("job-7").await?;
            std::future::pending().await
        });
        let job = job.rejoin(move |_, _: String| {
            rejoined.note("rejoin");
            async { Ok("found") }
        });
        let job = job.on_give_up(move |_, _: String| {
            given_up.note("give up");
            async {}
        });
        let swarm = lone(&trying([(calls([look(1)]), Ok(end))]), [job]).store(MemoryStore::new());
        let swarm = swarm.build().unwrap();
        let live = swarm.run("Go.").id("r").start().await.unwrap();
        sleep(20 * SECOND).await;
        assert_ne!(live.shutdown(30 * SECOND).await.status(), Status::Failed);
        assert_eq!(swarm.resume("r").await.unwrap().status(), Status::Completed);
        assert_eq!(diary.read(), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_read_that_asks_what_only_the_whole_reply_can_tell_is_made_afresh() {
    let questions: [fn(&CallContext) -> Option<String>; 3] =
        [CallContext::idempotency_key, CallContext::result_key, CallContext::untrusted];
    for question in questions {
        let (diary, answers) = (Diary::new(), Arc::new(Mutex::new(Vec::new())));
        let told = answers.clone();
        let tool = diary.look_by(move |call| {
            let answer = question(&call).unwrap_or_default();
            told.lock().unwrap().push(answer.clone());
            async { Ok(answer) }
        });
        let run = run(lone(&trying([look(1), look(2)].map(|it| kept(calls([it])))), [tool])).await;
        assert_eq!((&*diary.read(), dropped(&run)), ("look 1, look 11, look 22", 1));
        let answers = answers.lock().unwrap();
        assert!(!answers[1..].contains(&answers[0]));
        assert!(results(&run, "a")[0].starts_with(&answers[1]));
    }
}

#[tokio::test(start_paused = true)]
async fn a_cancellation_drops_a_read_and_a_resume_makes_it_again() {
    for is_crash in [false, true] {
        let diary = Diary::new();
        let reply = || kept(calls([("look", json!({"seconds": 60}))]));
        let swarm = lone(&trying([reply(), reply()]), [diary.look()]).store(MemoryStore::new());
        let swarm = swarm.build().unwrap();
        let live = swarm.run("Go.").id("r").start().await.unwrap();
        sleep(5 * SECOND).await;
        if is_crash {
            drop(live);
            sleep(SECOND).await;
            let run = swarm.resume("r").await.unwrap();
            assert_eq!((&*diary.read(), results(&run, "a").len()), ("look 1, look 7", 1));
        } else {
            let run = live.cancel().await;
            diary.note("end");
            assert_eq!((run.status(), dropped(&run)), (Status::Cancelled, 1));
            assert_eq!(diary.read(), "look 1, end 5");
            assert_eq!(&swarm.runs().unwrap().report("r").await.unwrap(), run.report());
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_agents_own_code_and_a_stand_in_come_before_a_read() {
    for (is_one_move, starts) in [(false, ""), (true, "look 1")] {
        let diary = Diary::new();
        let agent = own(AgentSpec::new("a").tools(["look"]), move |cx| {
            Box::pin(async move {
                let reply = if is_one_move { cx.think_and_call().await } else { cx.think().await };
                Ok(reply?.calls.len().into())
            })
        });
        let swarm = Swarm::builder().gateway(streaming([look(1)])).connector(diary.look());
        assert_eq!((dropped(&run(swarm.add(agent)).await), &*diary.read()), (0, starts));
    }

    struct Canned;
    impl StandIn for Canned {
        fn call(
            &self,
            _: &CallContext,
            _: &str,
            _: &Value,
        ) -> Option<Result<ToolOutput, ToolError>> {
            Some(Ok("canned".into()))
        }
    }
    let diary = Diary::new();
    let swarm = lone(&streaming([look(1)]), [diary.look()]).build().unwrap();
    let run = swarm.run("Go.").rehearse(Arc::new(Canned)).await.unwrap();
    assert_eq!((&*diary.read(), results(&run, "a")), ("", vec!["canned".into()]));
}

#[tokio::test]
async fn an_mcp_read_reaches_its_server_while_the_reply_streams() {
    /// Ends its reply only once the server has the call.
    struct Patient(Arc<Notify>);

    #[async_trait]
    impl ModelGateway for Patient {
        async fn complete(&self, request: ModelRequest<'_>) -> Result<Reply, ModelError> {
            if request.messages.len() > 1 {
                return Ok(Reply::say("done"));
            }
            request.emit(Delta::Call { index: 0, name: "s__look", arguments: "{}" });
            timeout(60 * SECOND, self.0.notified()).await.expect("the read has not started");
            Ok(calls([("s__look", json!({}))]))
        }
    }

    let (diary, arrived) = (Diary::new(), Arc::new(Notify::new()));
    let arrival = arrived.clone();
    let tool = diary.look_by(move |call| {
        arrival.notify_one();
        async move { Ok(call.idempotency_key().is_some().to_string()) }
    });
    let server = McpServer::new("s", [tool]).unwrap();
    let config = McpServerConfig::in_process("s", move || server.clone());
    let server = McpClient::new().connect(&config).await.unwrap();
    let tools = server.connectors().into_iter().map(|tool| tool.rename("s__look"));
    let run = run(lone(&Arc::new(Patient(arrived)), tools)).await;
    assert_eq!((results(&run, "a"), dropped(&run)), (vec!["true".into()], 0));
    assert_eq!(diary.read().matches("look").count(), 1);
}
