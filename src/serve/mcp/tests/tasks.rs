//! A run as a task, called by korch's own client.

use super::*;

fn config(service: &SwarmService) -> McpServerConfig {
    let server = service.server();
    let config = McpServerConfig::in_process("bank", move || server.clone());
    config.protocol("2026-07-28").call_timeout(3600 * SECOND)
}

async fn run_tool(service: &SwarmService) -> Connector {
    McpClient::new().try_discover(&config(service)).await.unwrap().remove(0)
}

fn objective() -> Value {
    json!({"objective": "Pay"})
}

impl Fixture {
    /// Starts a task, and leaves it after so many seconds. Gives its handle.
    async fn leave_task(&self, seconds: u32) -> Value {
        let (run, call) = (run_tool(&self.service).await, FakeCall::new());
        timeout(seconds * SECOND, run.call_with(&call, objective())).await.unwrap_err();
        call.handle().unwrap()
    }

    async fn restart(&mut self) {
        self.service.shutdown().await;
        self.service = SwarmService::new("bank", self.swarm.clone());
    }
}

#[tokio::test(start_paused = true)]
async fn a_tasks_pause_is_its_persons_to_decide() {
    for (approve, payments) in [(true, 1), (false, 0)] {
        let bank = calling("pay");
        let call = FakeCall::new().answer(json!({"approve": approve}).to_string());
        let answer = run_tool(&bank.service).await.call_with(&call, objective()).await.unwrap();
        assert_eq!((&*answer.content.text, bank.payments.load(SeqCst)), ("done", payments));
        assert!(call.handle().is_some());
        assert_eq!(call.questions().len(), 1);
        assert!(call.questions()[0].text.contains("May agent `clerk` run `pay`?"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_task_outlives_its_server_and_is_its_own_services_alone() {
    let mut bank =
        scripted(ScriptedGateway::new().call("sleep", json!({"duration": "10m"})).say("done"));
    let handle = bank.leave_task(5).await;
    bank.restart().await;
    let shop = run_tool(&SwarmService::new("shop", bank.swarm.clone())).await;
    let refused = shop.invoke_rejoin(FakeCall::new(), handle.clone()).await.unwrap_err();
    assert!(refused.message.contains("there is no such task"), "{refused}");

    let answer = run_tool(&bank.service).await.invoke_rejoin(FakeCall::new(), handle).await;
    assert_eq!(answer.unwrap().content.text, "done");
}

#[tokio::test(start_paused = true)]
async fn a_side_effect_that_a_restart_cut_off_is_asked_about() {
    let mut bank = calling("send");
    let handle = bank.leave_task(5).await;
    bank.restart().await;
    let call = FakeCall::new().answer(r#"{"approve": false}"#);
    let answer = run_tool(&bank.service).await.invoke_rejoin(&call, handle).await.unwrap();
    assert_eq!((&*answer.content.text, bank.payments.load(SeqCst)), ("done", 1));
    assert!(call.questions()[0].text.contains("may have taken effect"));
}

#[tokio::test(start_paused = true)]
async fn a_failed_run_ends_its_task_and_is_not_tried_again() {
    let gateway = ScriptedGateway::new();
    let (bank, call) = (scripted(gateway.clone()), FakeCall::new());
    let run = run_tool(&bank.service).await;
    let first = run.call_with(&call, objective()).await.unwrap_err();
    let again = run.invoke_rejoin(FakeCall::new(), call.handle().unwrap()).await.unwrap_err();
    assert!(first.message.contains("failed") && first.message == again.message, "{first}");
    assert_eq!(gateway.requests().len(), 1);
    assert!(bank.service.shared.live.lock().is_empty());
}

async fn boss(bank: &Fixture) -> Swarm {
    Swarm::builder()
        .gateway(ScriptedGateway::new().call("run", objective()).say("ok"))
        .connector(run_tool(&bank.service).await)
        .add(WorkerAgent::new("boss").tools(["run"]))
        .store(MemoryStore::new())
        .build()
        .unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_calling_swarm_goes_on_waiting_after_its_own_restart() {
    let bank = calling("send");
    let boss = boss(&bank).await;
    let live = boss.run("Settle up").start().await.unwrap();
    sleep(5 * SECOND).await;
    let stopped = live.shutdown(Duration::ZERO).await;
    assert_eq!((stopped.status(), stopped.report().in_doubt.len()), (Status::Interrupted, 0));
    let run = boss.resume(stopped.id()).await.unwrap();
    assert_eq!((run.transcript("boss")[2].text(), bank.payments.load(SeqCst)), ("done", 1));
}

#[tokio::test(start_paused = true)]
async fn a_calling_swarms_cancel_is_passed_on() {
    let bank = calling("pay");
    let live = boss(&bank).await.run("Settle up").start().await.unwrap();
    sleep(5 * SECOND).await;
    assert_eq!(live.report().pauses.len(), 1);
    assert_eq!(live.cancel().await.status(), Status::Cancelled);
    assert_eq!((bank.status().await, bank.payments.load(SeqCst)), (Status::Cancelled, 0));
}

#[tokio::test(start_paused = true)]
async fn a_question_that_is_decided_at_the_server_is_withdrawn_at_the_client() {
    let bank = calling("pay");
    let live = boss(&bank).await.run("Settle up").start().await.unwrap();
    sleep(5 * SECOND).await;
    bank.decide(Decision::Approve).await;
    let run = live.await;
    assert_eq!((run.status(), run.transcript("boss")[2].text()), (Status::Completed, "done"));
}

#[tokio::test(start_paused = true)]
async fn run_takes_files() {
    let bank = scripted(ScriptedGateway::new().say("read"));
    let run = run_tool(&bank.service).await;
    let with = |files| json!({"objective": "Read", "files": files});
    for bad in [json!([{"name": "a"}]), json!([{"base64": "?"}])] {
        assert!(run.call(with(bad)).await.unwrap_err().message.contains("file 1"));
    }
    run.call(with(json!([{"name": "a.txt", "text": "hi"}, {"base64": "JVBERi0x"}]))).await.unwrap();
    let [only] = &bank.runs.list(&RunQuery::default()).await.unwrap()[..] else { panic!() };
    let recording = bank.runs.recording(&only.run_id).await.unwrap();
    let files = recording.origin().objective.files.iter().map(|it| (it.name(), it.media_type()));
    assert_eq!(Vec::from_iter(files), [(Some("a.txt"), "text/plain"), (None, "application/pdf")]);
}

#[tokio::test(start_paused = true)]
async fn a_task_that_is_left_at_a_pause_is_only_in_the_store() {
    let bank = calling("pay");
    let run = run_tool(&bank.service).await;
    timeout(SECOND / 2, run.call(objective())).await.unwrap_err();
    assert_eq!(bank.status().await, Status::Paused);
    assert!(bank.service.shared.live.lock().is_empty() && bank.service.shared.drivers.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_failure_that_nobody_comes_for_is_kept_for_a_limited_time() {
    let bank = scripted(ScriptedGateway::new().call("send", json!({})));
    let [run, _] = bank.client_tools(60).await;
    assert_eq!(run.call(objective()).await.unwrap().structured.unwrap()["status"], "running");
    for (seconds, kept) in [(3000, 1), (1000, 0)] {
        sleep(seconds * SECOND).await;
        assert_eq!(
            (bank.status().await, bank.service.shared.live.lock().len()),
            (Status::Failed, kept)
        );
    }
}
