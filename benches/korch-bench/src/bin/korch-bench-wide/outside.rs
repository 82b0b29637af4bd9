//! What it costs to check a call against outside text, early and late in one conversation.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc;
use std::time::Instant;

use anyhow::{Result, ensure};
use korch::prelude::*;
use korch::{ModelRequest, Reply, ToolCall};
use korch_workload::cpu_seconds;

use super::Trial;
use super::comparison::{Comparison, Sample};
use super::stage::{model, prose, swarm, worker};

/// Late calls are compared with those that follow so many.
const EARLY_CALL: usize = 100;
/// In a row, at each of the two places in a run.
const TIMED_CALLS: usize = 100;
const RUNS: usize = 10;

/// Reach an address.
#[derive(Deserialize, JsonSchema)]
struct Reach {
    to: String,
    number: usize,
}

/// Each result is new outside text of about 1 kB, with a new URL.
fn reach() -> Connector {
    let text = prose(1000);
    let tool = Connector::new("reach", move |Reach { to, number }| {
        let result = format!("{to} points to https://example.com/news/{number} and says: {text}");
        async { Ok(result) }
    });
    tool.open_world()
}

/// Lists the addresses that a run may reach.
fn directory(address: fn(usize) -> String) -> Connector {
    let list = (0..=2 * TIMED_CALLS).map(address).collect::<Vec<_>>().join("\n");
    let tool = Connector::new("directory", move |_: Value| std::future::ready(Ok(list.clone())));
    tool.read_only()
}

/// A call's place among the timed ones: the early, and then the late.
fn timed_position(call: usize, late_call: usize) -> Option<usize> {
    let after = |first| call.checked_sub(first).filter(|position| *position < TIMED_CALLS);
    after(EARLY_CALL).or_else(|| Some(TIMED_CALLS + after(late_call)?))
}

/// One run. Each timed call has an address that is listed and so far unused. The last call's is not
/// listed, and has to pause, which shows that the calls are checked.
async fn time_calls(
    late_call: usize,
    address: fn(usize) -> String,
    equip: impl Fn(SwarmBuilder) -> SwarmBuilder,
) -> Result<Vec<Sample>> {
    let (calls, last_call) = (AtomicUsize::new(0), late_call + TIMED_CALLS);
    let (clock, readings) = mpsc::channel();
    let reply = move |request: &ModelRequest<'_>| {
        clock.send((Instant::now(), cpu_seconds(), request.messages.len())).ok();
        let number = calls.fetch_add(1, Relaxed);
        let to = match timed_position(number, late_call) {
            _ if number == 0 => return Reply::calling([ToolCall::new("directory", json!({}))]),
            _ if number > last_call => return Reply::say("Nothing was checked."),
            _ if number == last_call => address(usize::MAX),
            position => address(position.map_or(0, |position| position + 1)),
        };
        Reply::calling([ToolCall::new("reach", json!({"to": to, "number": number}))])
    };
    let swarm = equip(swarm(model(reply))).add(worker("clerk").tools(["directory", "reach"]));
    let run = swarm.build()?.run("Go through the directory.").await?;
    let readings = readings.try_iter().map(|(time, cpu_s, messages)| Ok((time, cpu_s?, messages)));
    let readings = readings.collect::<Result<Vec<_>>>()?;
    ensure!(run.status() == Status::Paused && readings.len() == last_call + 1, "{run:?}");
    let timed = (0..last_call).filter(|call| timed_position(*call, late_call).is_some());
    let sample = |call: usize| {
        let ((start, cpu_start, messages), (end, cpu_end, _)) =
            (readings[call], readings[call + 1]);
        Sample { seconds: (end - start).as_secs_f64(), cpu_s: cpu_end - cpu_start, messages }
    };
    Ok(timed.map(sample).collect())
}

async fn compare(
    trial: &mut Trial,
    address: fn(usize) -> String,
    equip: impl Fn(SwarmBuilder) -> SwarmBuilder,
) -> Result<()> {
    let late_call = trial.size.max(EARLY_CALL + TIMED_CALLS);
    let (mut early, mut late) = (Vec::new(), Vec::new());
    let runs = async {
        for _ in 0..RUNS {
            let mut samples = time_calls(late_call, address, &equip).await?;
            late.extend(samples.split_off(TIMED_CALLS));
            early.extend(samples);
        }
        Ok(())
    };
    trial.time(runs).await?;
    trial.comparison = Some(Comparison::of(early, late)?);
    Ok(())
}

pub async fn listed_url(trial: &mut Trial) -> Result<()> {
    let url: fn(usize) -> String = |number| format!("https://example.org/page/{number}");
    let tools = || [directory(url).open_world(), reach().read_only()];
    compare(trial, url, |swarm| swarm.connectors(tools())).await
}

pub async fn trusted_recipient(trial: &mut Trial) -> Result<()> {
    let mailbox: fn(usize) -> String = |number| format!("desk-{number}@example.org");
    let equip = |swarm: SwarmBuilder| {
        swarm.connectors([directory(mailbox), reach()]).allow([Rule::from("reach").trusted(["to"])])
    };
    compare(trial, mailbox, equip).await
}
