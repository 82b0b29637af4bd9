use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use super::SwarmService;
use crate::prelude::*;
use crate::store::RunQuery;
use crate::{CallHost, Notice, Question, Response};

struct Fixture {
    service: SwarmService,
    swarm: Swarm,
    runs: Runs,
    payments: Arc<AtomicUsize>,
}

/// A swarm whose one agent calls this tool, and then says "done".
fn calling(tool: &str) -> Fixture {
    let (runs, payments) = (Runs::new(MemoryStore::default()), Arc::<AtomicUsize>::default());
    let pay = Connector::with_state("pay", payments.clone(), async |count, _: Value| {
        count.fetch_add(1, SeqCst);
        tokio::time::sleep(Duration::from_secs(2)).await;
        Ok("paid")
    });
    let ask = Connector::with_context("ask", async |cx, _: Value| {
        Ok(format!("{:?}", cx.ask("Which account?").await))
    });
    let hang = Connector::new("hang", async |_: Value| {
        std::future::pending::<()>().await;
        Ok(())
    });
    let swarm = Swarm::builder()
        .gateway(ScriptedGateway::new().call(tool, json!({"to": "a\u{202e}b"})).say("done"))
        .connectors([pay.destructive(), ask, hang])
        .add(WorkerAgent::new("clerk").tools(["*"]))
        .store(runs.clone());
    let swarm = swarm.build().unwrap();
    Fixture { service: SwarmService::new("bank", swarm.clone()), swarm, runs, payments }
}

impl Fixture {
    async fn run(&self, cx: CallContext) -> ToolOutput {
        self.service.connectors()[0].call_with(cx, json!({"objective": "Pay"})).await.unwrap()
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
        (Response::Unanswered("closed".into()), 0, Status::Paused),
    ] {
        let (bank, (shown, seen)) = (calling("pay"), std::sync::mpsc::channel());
        bank.run(CallContext::new(Person(response, shown))).await;
        assert_eq!((bank.payments.load(SeqCst), bank.status().await), (payments, status));
        let seen: String = seen.try_iter().collect();
        assert!(seen.contains(r"a\u{202e}b") && seen.contains("clerk started"), "{seen}");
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
async fn a_dropped_call_cancels_its_run_and_a_shutdown_only_interrupts() {
    let (bank, minute) = (calling("hang"), Duration::from_secs(60));
    assert!(tokio::time::timeout(minute, bank.run(CallContext::default())).await.is_err());
    tokio::time::sleep(minute).await;
    assert_eq!(bank.status().await, Status::Cancelled);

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
