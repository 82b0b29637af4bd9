//! Tools called from scripts, beside the same calls from a model.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use anyhow::{Result, ensure};
use korch::prelude::*;
use korch::{JavaScript, Message, ModelRequest, Reply, ToolCall};
use korch_workload::ANSWER;

use super::Trial;
use super::stage::{check_answer, complete, last, model, prose, swarm, worker};

#[derive(Deserialize, JsonSchema)]
struct Record {
    /// The record's number, from 0.
    id: usize,
}

fn script(code: &str) -> Reply {
    Reply::calling([ToolCall::new("run_code", json!({"code": code}))])
}

fn calls(tool: &str, ids: impl Iterator<Item = usize>) -> Reply {
    Reply::calling(ids.map(|id| ToolCall::new(tool, json!({"id": id}))))
}

fn read() -> Connector {
    let text = prose(1950);
    let record = move |Record { id }| {
        std::future::ready(Ok(json!({"id": id, "overdue": matches!(id, 3 | 7 | 11), "text": text})))
    };
    Connector::new("read", record).description("Read a record.").read_only()
}

/// Times the task, and notes what the model was sent.
async fn remind_the_overdue(
    trial: &mut Trial,
    agent: WorkerAgent,
    reply: impl Fn(&ModelRequest<'_>) -> Reply + Send + Sync + 'static,
) -> Result<()> {
    let [requests, bytes, reminded] = [(); 3].map(|()| Arc::new(AtomicUsize::new(0)));
    let counts = (requests.clone(), bytes.clone());
    let counting = move |request: &ModelRequest<'_>| {
        let size = |message: &Message| match message {
            Message::Assistant(reply) => {
                reply.calls.iter().map(|it| it.arguments.as_str().len()).sum()
            }
            other => other.text().len(),
        };
        let tools = json!(request.tools).to_string().len();
        counts.0.fetch_add(1, Relaxed);
        counts.1.fetch_add(
            request.instructions.len() + tools + request.messages.iter().map(size).sum::<usize>(),
            Relaxed,
        );
        reply(request)
    };
    let remind =
        Connector::with_state("remind", reminded.clone(), |sum, Record { id }| async move {
            Ok(format!("Reminded. The sum is {}.", sum.fetch_add(id, Relaxed) + id))
        });
    let swarm =
        swarm(model(counting)).connectors([read(), remind]).add(agent.tools(["*"])).build()?;
    drop(trial.time(complete(swarm.run("Remind those who are overdue."))).await?);
    ensure!(reminded.load(Relaxed) == 3 + 7 + 11, "the wrong records were acted on");
    trial.note = format!("{} model calls, {} bytes", requests.load(Relaxed), bytes.load(Relaxed));
    Ok(())
}

/// The least that a model needs with no code: it reads all records in one reply.
pub async fn by_calls(trial: &mut Trial) -> Result<()> {
    let records = trial.size;
    let reply = move |request: &ModelRequest<'_>| match request.messages {
        [_] => calls("read", 0..records),
        _ if last(request).starts_with("Reminded") => Reply::say(ANSWER),
        messages => {
            let read = messages.iter().filter_map(|it| it.text().parse::<Value>().ok());
            let overdue = read.filter(|it| it["overdue"] == true);
            calls("remind", overdue.filter_map(|it| it["id"].as_u64()?.try_into().ok()))
        }
    };
    remind_the_overdue(trial, worker("clerk"), reply).await
}

/// The model looks at one record first, as it has to when it does not know their fields.
pub async fn by_script(trial: &mut Trial) -> Result<()> {
    let code = format!(
        "const all = await Promise.all(Array.from({{length: {}}}, (_, id) => tools.read({{id}})));
         for (const {{id}} of all.filter(record => record.overdue)) console.log(await tools.remind({{id}}));",
        trial.size
    );
    let reply = move |request: &ModelRequest<'_>| match request.messages.len() {
        1 => script("return await tools.read({id: 0})"),
        3 => script(&code),
        _ => Reply::say(ANSWER),
    };
    remind_the_overdue(trial, worker("clerk").code(JavaScript::new()), reply).await
}

fn coder(reply: impl Fn(&ModelRequest<'_>) -> Reply + Send + Sync + 'static) -> Result<Swarm> {
    let close = Connector::new("close", |_: Value| async { Ok(ANSWER) }).destructive();
    let clerk = worker("clerk").tools(["*"]).code(JavaScript::new());
    Ok(swarm(model(reply)).connectors([read(), close]).add(clerk).build()?)
}

pub async fn script_starts(trial: &mut Trial) -> Result<()> {
    let swarm = coder(|request| match last(request).parse::<usize>() {
        Ok(0) => Reply::say(ANSWER),
        Ok(left) => script(&format!("return {left} - 1")),
        Err(_) => Reply::say(last(request)),
    })?;
    trial.time(complete(swarm.run(trial.size.to_string()))).await.map(drop)
}

fn long_script(calls: usize) -> Result<Swarm> {
    let code = format!(
        "for (let id = 0; id < {calls}; id++) await tools.read({{id}}); return tools.close()"
    );
    coder(
        move |request| {
            if request.messages.len() == 1 { script(&code) } else { Reply::say(last(request)) }
        },
    )
}

pub async fn script_calls(trial: &mut Trial) -> Result<()> {
    let swarm = long_script(trial.size)?;
    let run = trial.time(async { Ok(swarm.run("Begin.").await?) }).await?;
    ensure!(run.status() == Status::Paused, "{:?}", run.report());
    Ok(())
}

pub async fn script_resume(trial: &mut Trial) -> Result<()> {
    let run = long_script(trial.size)?.run("Begin.").await?;
    for pause in run.pauses() {
        run.decide(pause, Decision::Approve).await?;
    }
    trial.time(async { check_answer(run.resume().await?) }).await.map(drop)
}
