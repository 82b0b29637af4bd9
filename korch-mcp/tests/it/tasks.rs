//! Calls that become tasks: the extension against korch's own server, and revision 2025-11-25's form.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use korch_core::{CallContext, Connector, ErrorCode, FakeCall, Notice, Question, ToolError};
use korch_mcp::server::{McpServer, TaskPolicy};
use korch_mcp::{McpClient, McpServerConfig};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};

use crate::transports::{Bench, WAYS, Way};
use crate::{Person, tool};

const SECOND: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Counts {
    begun: AtomicUsize,
    finished: AtomicUsize,
}

fn server(counts: &Arc<Counts>, policy: TaskPolicy) -> McpServer {
    let counts = counts.clone();
    let job = Connector::with_context("job", move |cx: CallContext, args: Value| {
        let counts = counts.clone();
        async move {
            counts.begun.fetch_add(1, SeqCst);
            cx.progress("compiling");
            let form = json!({"type": "object", "properties": {"name": {"type": "string"}}});
            let ask = |text: &str| cx.ask(Question::from(text).schema(form.clone()));
            let answers = match args["asks"] == true {
                true => format!("{:?}", tokio::join!(ask("one"), ask("two"))),
                false => String::new(),
            };
            sleep(10 * SECOND).await;
            counts.finished.fetch_add(1, SeqCst);
            match args["fails"].as_str() {
                Some("plainly") => Err(ToolError::new("it broke")),
                Some(_) => Err(ToolError::new("it broke").in_doubt()),
                None => Ok(format!("done{answers}")),
            }
        }
    });
    McpServer::new("s", [job]).unwrap().as_task("job", policy)
}

async fn job_at(server: &McpServer, revision: &str) -> Connector {
    let server = server.clone();
    let config = McpServerConfig::in_process("s", move || server.clone()).protocol(revision);
    McpClient::new().try_discover(&config).await.unwrap().remove(0)
}

async fn job_of(server: &McpServer) -> Connector {
    job_at(server, "2026-07-28").await
}

#[tokio::test(start_paused = true)]
async fn a_call_is_a_task_where_its_policy_and_its_client_say_so() {
    for (policy, revision, is_task) in [
        (TaskPolicy::optional(), "2026-07-28", true),
        (TaskPolicy::optional(), "2025-11-25", false),
        (TaskPolicy::required(), "2025-11-25", true),
        (TaskPolicy::required().after(5 * SECOND), "2026-07-28", true),
        (TaskPolicy::required().after(60 * SECOND), "2026-07-28", false),
    ] {
        let (job, call) =
            (job_at(&server(&Arc::default(), policy), revision).await, FakeCall::new());
        assert_eq!(job.call_with(&call, json!({})).await.unwrap().content.text, "done");
        assert_eq!(call.handle().is_some(), is_task, "{policy:?} {revision}");
        assert_eq!(call.notices().len(), 1);
        assert!(
            matches!(&call.notices()[0], Notice::Progress(it) if it.message.as_deref() == Some("compiling"))
        );
    }
}

#[tokio::test(start_paused = true)]
async fn another_connection_rejoins_a_task_and_one_that_is_lost_is_in_doubt() {
    let (counts, call) = (Arc::default(), FakeCall::new());
    let first = server(&counts, TaskPolicy::optional());
    timeout(3 * SECOND, job_of(&first).await.call_with(&call, json!({}))).await.unwrap_err();
    let handle = call.handle().unwrap();

    let rejoined = job_of(&first).await.invoke_rejoin(FakeCall::new(), handle.clone()).await;
    assert_eq!(rejoined.unwrap().content.text, "done");
    let restarted = job_of(&server(&counts, TaskPolicy::optional())).await;
    let lost = restarted.invoke_rejoin(FakeCall::new(), handle).await.unwrap_err();
    assert!(lost.is_in_doubt() && lost.message.contains("its task is lost"), "{lost}");
    assert_eq!(counts.begun.load(SeqCst), 1);
}

#[tokio::test(start_paused = true)]
async fn a_timeout_cancels_the_task() {
    let counts = Arc::default();
    let job = job_of(&server(&counts, TaskPolicy::optional())).await.timeout(3 * SECOND);
    assert_eq!(job.call(json!({})).await.unwrap_err().code, ErrorCode::ToolTimeout);
    sleep(60 * SECOND).await;
    assert_eq!((counts.begun.load(SeqCst), counts.finished.load(SeqCst)), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn a_tasks_questions_are_open_together_and_stop_the_clock() {
    let job = job_of(&server(&Arc::default(), TaskPolicy::optional())).await.timeout(30 * SECOND);
    let (person, began) = (Person { thinks: 100 * SECOND, ..Person::default() }, Instant::now());
    let text = job.call_with(CallContext::new(person), json!({"asks": true})).await.unwrap();
    let text = text.content.text;
    assert!(text.contains(r#"\"one\""#) && text.contains(r#"\"two\""#), "{text}");
    assert!(began.elapsed() < 120 * SECOND);
}

#[tokio::test(start_paused = true)]
async fn only_a_task_that_completed_has_a_known_end() {
    let job = job_of(&server(&Arc::default(), TaskPolicy::optional())).await;
    for (how, is_in_doubt) in [("plainly", false), ("in doubt", true)] {
        let error = job.call(json!({"fails": how})).await.unwrap_err();
        assert!(error.message.contains("it broke"), "{error}");
        assert_eq!(error.is_in_doubt(), is_in_doubt);
    }
}

#[tokio::test]
async fn a_tool_of_the_earlier_form_is_called_once_and_followed_across_connections() {
    for way in WAYS {
        for (fate, text) in [("completed", "built"), ("flaky", "built"), ("input_required", "who?")]
        {
            let bench = Bench::new(way, "tasks").await;
            let build = tool(&bench.connect().await, "build");
            let output =
                build.call_with(CallContext::new(Person::default()), json!({"fate": fate}));
            let output = output.await.unwrap().content.text;
            assert!(output.contains(text), "{way:?} {fate}: {output}");
            assert_eq!(bench.mock.called(), ["build"]);
        }
    }
}

#[tokio::test]
async fn a_task_that_breaks_off_is_in_doubt() {
    for (fate, why, cancels) in [
        ("failed", "the disk is full", 0),
        ("cancelled", "was cancelled", 0),
        ("lost", "no such task", 0),
        ("strange", "no known status", 1),
    ] {
        let bench = Bench::new(Way::Http, "tasks").await;
        let error = tool(&bench.connect().await, "build").call(json!({"fate": fate})).await;
        let error = error.unwrap_err();
        assert!(error.is_in_doubt() && error.message.contains(why), "{error}");
        assert_eq!(
            (bench.mock.called().len(), bench.mock.seen("tasks/cancel").len()),
            (1, cancels)
        );
    }
}
