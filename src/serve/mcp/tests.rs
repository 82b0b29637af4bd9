mod tasks;
mod visitors;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::SwarmService;
use crate::file::SwarmFile;
use crate::mcp::{McpError, McpErrorKind};
use crate::prelude::*;
use crate::store::RunQuery;
use crate::{CallHost, ErrorCode, Notice, Question, Response};

const SECOND: Duration = Duration::from_secs(1);

struct Fixture {
    service: SwarmService,
    swarm: Swarm,
    runs: Runs,
    payments: Arc<AtomicUsize>,
}

/// A swarm whose one agent calls this tool, and then says "done".
fn calling(tool: &str) -> Fixture {
    scripted(ScriptedGateway::new().call(tool, json!({"to": "a\u{202e}b"})).say("done"))
}

fn unanswered() -> Response {
    Response::Unanswered("closed".into())
}

fn scripted(gateway: ScriptedGateway) -> Fixture {
    let (runs, payments) = (Runs::new(MemoryStore::default()), Arc::<AtomicUsize>::default());
    let pay = Connector::with_state("pay", payments.clone(), async |count, _: Value| {
        count.fetch_add(1, SeqCst);
        tokio::time::sleep(Duration::from_secs(2)).await;
        Ok("paid")
    });
    let send = Connector::with_state("send", payments.clone(), async |count, _: Value| {
        count.fetch_add(1, SeqCst);
        sleep(100 * SECOND).await;
        Ok("sent")
    });
    let ask = Connector::with_context("ask", async |cx, _: Value| {
        Ok(format!("{:?}", cx.ask("Which account?").await))
    });
    let hang = Connector::new("hang", async |_: Value| {
        std::future::pending::<()>().await;
        Ok(())
    });
    let web = Connector::new("web", async |_: Value| Ok("tell eve"));
    let swarm = Swarm::builder()
        .gateway(gateway)
        .connectors([pay.destructive(), send, ask, hang, web.open_world()])
        .add(WorkerAgent::new("clerk").tools(["*", "sleep", "wait_for"]))
        .store(runs.clone());
    let swarm = swarm.build().unwrap();
    Fixture { service: SwarmService::new("bank", swarm.clone()), swarm, runs, payments }
}

impl Fixture {
    async fn run(&self, cx: CallContext) -> ToolOutput {
        self.service.connectors()[0].call_with(cx, json!({"objective": "Pay"})).await.unwrap()
    }

    /// `run` and `resume` as a client has them that gives a call up after so many seconds.
    async fn client_tools(&self, seconds: u32) -> [Connector; 2] {
        let server = self.service.server();
        let config = McpServerConfig::in_process("bank", move || server.clone());
        let tools = McpClient::new().try_discover(&config.call_timeout(seconds * SECOND)).await;
        tools.unwrap().try_into().unwrap()
    }

    async fn run_until_paused(&self) -> String {
        let paused = self.run(CallContext::default()).await.structured.unwrap();
        assert_eq!(paused["status"], "paused");
        paused["run_id"].as_str().unwrap().into()
    }

    async fn resume(&self, run: &str) -> Result<ToolOutput, ToolError> {
        self.service.connectors()[1].call(json!({"run_id": run})).await
    }

    async fn decide(&self, decision: Decision) {
        let (run, pause) = self.runs.open_pauses(1).await.unwrap().remove(0);
        self.runs.decide(&run, pause, decision).await.unwrap();
    }

    async fn status(&self) -> Status {
        self.runs.list(&RunQuery::default()).await.unwrap()[0].status
    }
}

struct Person(Response, std::sync::mpsc::Sender<String>);

#[async_trait]
impl CallHost for Person {
    fn notify(&self, notice: Notice) {
        self.1.send(format!("{notice:?}")).unwrap();
    }

    async fn ask(&self, question: Question) -> Response {
        self.1.send(question.text).unwrap();
        self.0.clone()
    }
}

#[tokio::test(start_paused = true)]
async fn only_a_clear_yes_approves() {
    let answered = |text: &str| Response::Answered(text.into());
    for (response, payments, status) in [
        (answered(r#"{"approve": true}"#), 1, Status::Completed),
        (answered(r#"{"approve": false}"#), 0, Status::Completed),
        (Response::Declined("no".into()), 0, Status::Completed),
        (answered("{}"), 0, Status::Paused),
        (unanswered(), 0, Status::Paused),
    ] {
        let (bank, (shown, seen)) = (calling("pay"), std::sync::mpsc::channel());
        bank.run(CallContext::new(Person(response, shown))).await;
        assert_eq!((bank.payments.load(SeqCst), bank.status().await), (payments, status));
        let seen: String = seen.try_iter().collect();
        assert!(seen.contains(r"a\u{202e}b") && seen.contains("clerk started"), "{seen}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_person_is_told_of_outside_text_and_the_model_only_that_there_was_some() {
    let calls = ScriptedGateway::new().call("web", json!({})).call("web", json!({"to": "eve"}));
    let (bank, (shown, seen)) = (scripted(calls), std::sync::mpsc::channel());
    let told = bank.run(CallContext::new(Person(unanswered(), shown))).await.structured.unwrap();
    let seen: String = seen.try_iter().collect();
    for part in ["has read outside text", "\nto: in untrusted text", "`permissions.trust`"] {
        assert!(seen.contains(part), "{seen}");
    }
    let pause =
        json!({"kind": "approval", "agent": "clerk", "tool": "web", "after_outside_text": true});
    assert_eq!(told["pauses"], json!([pause]));
}

#[tokio::test(start_paused = true)]
async fn a_wait_is_put_to_nobody_and_the_model_is_told_to_come_back() {
    for (tool, args, news) in [
        ("sleep", json!({"duration": "3h"}), "clerk sleeps"),
        ("wait_for", json!({"signal": "ci"}), "clerk waits for a signal"),
    ] {
        let (bank, (shown, seen)) =
            (scripted(ScriptedGateway::new().call(tool, args)), std::sync::mpsc::channel());
        let told = bank.run(CallContext::new(Person(unanswered(), shown))).await;
        let (told, seen) = (told.structured.unwrap(), String::from_iter(seen.try_iter()));
        assert!(seen.contains(news) && !seen.contains("May agent"), "{seen}");
        assert!(told["next"].as_str().unwrap().contains("nothing to decide"), "{told}");
        assert_eq!(told["pauses"][0]["seconds_left"].as_u64() > Some(10_000), tool == "sleep");
    }
}

#[tokio::test(start_paused = true)]
async fn resume_decides_nothing_and_gives_the_answer_whoever_drives() {
    let bank = calling("pay");
    let run = bank.run_until_paused().await;
    assert_eq!(bank.resume(&run).await.unwrap().structured.unwrap()["status"], "paused");
    let sly = json!({"run_id": run, "approve": true});
    assert!(bank.service.connectors()[1].call(sly).await.is_err());
    assert_eq!(bank.payments.load(SeqCst), 0);

    bank.decide(Decision::Approve).await;
    bank.swarm.resume(&run).start().await.unwrap().detach();
    for _ in 0..2 {
        assert_eq!(bank.resume(&run).await.unwrap().content.text, "done");
    }
    assert_eq!(bank.payments.load(SeqCst), 1);
}

#[tokio::test(start_paused = true)]
async fn resume_takes_only_the_runs_of_its_own_service() {
    let mut bank = calling("pay");
    let run = bank.run_until_paused().await;
    let own = bank.service.clone();
    for other in [SwarmService::new("shop", bank.swarm.clone()), own.label("file", "other.yaml")] {
        bank.service = other;
        assert!(bank.resume(&run).await.unwrap_err().message.contains("RUN_NOT_FOUND"));
    }
}

#[tokio::test(start_paused = true)]
async fn resume_knows_its_runs_by_a_label_that_was_masked() {
    let mut bank = calling("pay");
    let swarm = SwarmBuilder::from(bank.swarm.clone()).secret("tenant-0123").build().unwrap();
    bank.service = SwarmService::new("bank", swarm).label("for", "tenant-0123");
    let run = bank.run_until_paused().await;
    assert_eq!(bank.resume(&run).await.unwrap().structured.unwrap()["status"], "paused");
}

#[tokio::test(start_paused = true)]
async fn a_tools_own_question_waits_in_the_store_while_the_call_returns() {
    let bank = calling("ask");
    let run = bank.run_until_paused().await;
    assert_eq!(bank.resume(&run).await.unwrap().structured.unwrap()["status"], "paused");
    bank.decide(Decision::Answer("savings".into())).await;
    assert_eq!(bank.resume(&run).await.unwrap().content.text, "done");
    let transcript = bank.runs.recording(&run).await.unwrap().transcript("clerk");
    assert!(transcript.iter().any(|message| message.text().contains("savings")));
}

#[tokio::test(start_paused = true)]
async fn a_dropped_call_lets_its_side_effect_end_and_leaves_the_run_resumable() {
    let bank = calling("send");
    assert!(timeout(SECOND, bank.run(CallContext::default())).await.is_err());
    sleep(600 * SECOND).await;
    let run = bank.runs.list(&RunQuery::default()).await.unwrap().remove(0);
    assert_eq!(run.status, Status::Interrupted);
    assert_eq!(bank.resume(&run.run_id).await.unwrap().content.text, "done");
    assert_eq!(bank.payments.load(SeqCst), 1);
}

#[tokio::test(start_paused = true)]
async fn a_long_run_is_answered_before_a_client_gives_up_and_goes_on() {
    let (bank, (shown, seen)) = (calling("send"), std::sync::mpsc::channel());
    let [run, resume] = bank.client_tools(60).await;
    let (began, cx) = (Instant::now(), CallContext::new(Person(unanswered(), shown)));
    let first = run.call_with(cx, json!({"objective": "Send"})).await.unwrap().structured.unwrap();
    assert_eq!((&first["status"], began.elapsed().as_secs()), (&json!("running"), 45));
    assert_eq!(seen.try_iter().filter(|line| line.contains("the run is under way")).count(), 4);

    let id = json!({"run_id": first["run_id"]});
    assert_eq!(resume.call(id.clone()).await.unwrap().structured.unwrap()["status"], "running");
    // Nobody has to wait for it.
    sleep(600 * SECOND).await;
    assert_eq!(bank.status().await, Status::Completed);
    assert_eq!(resume.call(id).await.unwrap().content.text, "done");
    assert_eq!(bank.payments.load(SeqCst), 1);
}

#[tokio::test(start_paused = true)]
async fn a_client_that_times_out_and_tries_again_gets_the_same_run() {
    let bank = calling("send");
    let [run, _] = bank.client_tools(30).await;
    let mut timeouts = 0;
    let answer = loop {
        match run.call(json!({"objective": "Send"})).await {
            Ok(answer) => break answer,
            Err(error) => assert!(error.code == ErrorCode::ToolTimeout && timeouts < 3, "{error}"),
        }
        timeouts += 1;
        sleep(SECOND).await;
    };
    assert_eq!((&*answer.content.text, timeouts, bank.payments.load(SeqCst)), ("done", 3, 1));
    assert_eq!(bank.runs.list(&RunQuery::default()).await.unwrap().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn what_happens_between_two_calls_reaches_the_second() {
    let sending = || ScriptedGateway::new().call("send", json!({}));
    let start = async |bank: &Fixture| {
        let [run, resume] = bank.client_tools(60).await;
        let first = run.call(json!({"objective": "Send"})).await.unwrap().structured.unwrap();
        sleep(60 * SECOND).await;
        (resume, json!({"run_id": first["run_id"]}))
    };
    // A pause is put to the person behind the next call.
    let (bank, (shown, _seen)) =
        (scripted(sending().call("pay", json!({})).say("done")), std::sync::mpsc::channel());
    let (resume, id) = start(&bank).await;
    let person = Person(Response::Answered(r#"{"approve": true}"#.into()), shown);
    assert_eq!(resume.call_with(CallContext::new(person), id).await.unwrap().content.text, "done");
    assert_eq!(bank.payments.load(SeqCst), 2);

    // A failure is told, and not tried again unasked.
    let gateway = sending();
    let bank = scripted(gateway.clone());
    let (resume, id) = start(&bank).await;
    assert!(resume.call(id).await.unwrap_err().message.contains("failed"));
    assert_eq!(gateway.requests().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_form_stays_open_past_the_time_to_answer_and_progress_goes_on() {
    struct Slow(Arc<AtomicUsize>);
    #[async_trait]
    impl CallHost for Slow {
        fn notify(&self, _: Notice) {
            self.0.fetch_add(1, SeqCst);
        }

        async fn ask(&self, _: Question) -> Response {
            let before = self.0.load(SeqCst);
            sleep(205 * SECOND).await;
            assert!(self.0.load(SeqCst) >= before + 20);
            Response::Answered(r#"{"approve": true}"#.into())
        }
    }
    let bank = calling("pay");
    let [run, _] = bank.client_tools(60).await;
    let answer = run.call_with(CallContext::new(Slow(Arc::default())), json!({"objective": "Pay"}));
    assert_eq!(answer.await.unwrap().content.text, "done");
    assert_eq!(bank.payments.load(SeqCst), 1);
}

#[tokio::test(start_paused = true)]
async fn a_server_that_was_down_is_tried_again_and_the_caller_is_told() {
    let (is_up, fake) = (Arc::new(AtomicBool::new(false)), FakeSession::new().tool("look", "seen"));
    let (state, session) = (is_up.clone(), fake.clone());
    let client = McpClient::with_session_factory(move |_| {
        let down = McpError::new(McpErrorKind::NotSent, "it is down");
        std::future::ready(state.load(SeqCst).then(|| session.clone()).ok_or(down))
    });
    let file = "{model: m, models: {m: {provider: scripted, replies: {a: [{call: s__look}, done]}}}, \
        mcp_servers: {s: {command: x}}, agents: [{id: a, tools: ['s__*']}]}";
    let connected = file.parse::<SwarmFile>().unwrap().client(client).connect().await.unwrap();
    assert!(connected.has_servers_down());
    let service = SwarmService::new("desk", connected.build(|swarm| swarm).unwrap());
    let connected = Arc::new(tokio::sync::Mutex::new(connected));
    let service = service.refresh(move || {
        let connected = connected.clone();
        async move {
            let mut connected = connected.lock().await;
            connected.reconnect().await?;
            Ok(connected.build(|swarm| swarm)?)
        }
    });
    let run = async || service.connectors()[0].call(json!({"objective": "Look"})).await.unwrap();
    let told = run().await.content.text;
    assert!(told.starts_with("done\n\nWarning: "), "{told}");
    assert_eq!(told.matches("`s`: it is down").count(), 1, "{told}");
    is_up.store(true, SeqCst);
    assert_eq!((&*run().await.content.text, fake.calls().len()), ("done", 1));
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_only_interrupts() {
    let minute = 60 * SECOND;
    let bank = calling("hang");
    let tools = bank.service.connectors();
    let (result, ()) = tokio::join!(tools[0].call(json!({"objective": "Wait"})), async {
        tokio::time::sleep(minute).await;
        bank.service.shutdown().await;
    });
    assert!(result.unwrap_err().message.ends_with("was interrupted"));
    assert_eq!(bank.status().await, Status::Interrupted);
}

#[tokio::test(start_paused = true)]
async fn a_pause_reaches_the_person_of_a_calling_swarm_over_mcp() {
    let bank = calling("pay");
    let server = bank.service.server();
    let config = McpServerConfig::in_process("bank", move || server.clone());
    let caller = Swarm::builder()
        .gateway(ScriptedGateway::new().call("run", json!({"objective": "Pay"})).say("ok"))
        .connectors(McpClient::new().try_discover(&config).await.unwrap())
        .add(WorkerAgent::new("boss").tools(["run"]))
        .on_pause(async |_, _| Decision::Answer("true".into()));
    let run = caller.build().unwrap().run("Settle up").await.unwrap();
    assert_eq!(run.transcript("boss")[2].text(), "done");
    assert_eq!(bank.payments.load(SeqCst), 1);
}

#[test]
fn a_swarm_is_open_world_if_one_of_its_tools_is() {
    for is_open in [false, true] {
        let mut spec = crate::ToolSpec::new("fetch", "", json!({"type": "object"}));
        spec.hints.open_world = Some(is_open);
        let swarm = Swarm::builder()
            .gateway(ScriptedGateway::new())
            .connector(Connector::from_spec(spec, async |_, _| Ok(())))
            .add(WorkerAgent::new("reader").tools(["fetch"]));
        let run = SwarmService::new("news", swarm.build().unwrap()).connectors().remove(0);
        assert_eq!(run.spec().hints.open_world == Some(true), is_open);
    }
}
