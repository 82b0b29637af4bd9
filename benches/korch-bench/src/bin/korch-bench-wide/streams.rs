//! Calls that a model streams slowly.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use korch::prelude::*;
use korch::{Delta, ModelError, ModelGateway, ModelRequest, Reply, ToolCall};
use korch_workload::ANSWER;
use tokio::time::sleep;

use super::Trial;
use super::stage::{complete, swarm, worker};

/// How long the model takes over a call, and over the end of its reply.
const PACE: Duration = Duration::from_millis(20);

/// A time for each call, in order.
#[derive(Clone, Default)]
struct Times(Arc<Mutex<Vec<Instant>>>);

impl Times {
    fn note(&self) {
        if let Ok(mut times) = self.0.lock() {
            times.push(Instant::now());
        }
    }

    fn all(&self) -> Vec<Instant> {
        self.0.lock().map(|times| times.clone()).unwrap_or_default()
    }
}

struct Streamer {
    calls: usize,
    whole: Times,
}

#[async_trait]
impl ModelGateway for Streamer {
    async fn complete(&self, request: ModelRequest<'_>) -> Result<Reply, ModelError> {
        if request.messages.len() > 1 {
            return Ok(Reply::say(ANSWER));
        }
        let mut reply = Reply::default();
        for index in 0..self.calls {
            sleep(PACE).await;
            let call = ToolCall::new("look", json!({"page": index}));
            self.whole.note();
            request.emit(Delta::Call { index, name: "look", arguments: call.arguments.as_str() });
            reply.calls.push(call);
        }
        sleep(PACE).await;
        Ok(reply)
    }
}

/// Runs a reply whose first read takes as long as all of its stream. Gives the median and the
/// longest delay from a call's whole arguments to the start of its tool.
async fn delays(calls: usize, has_hook: bool) -> Result<[Duration; 2]> {
    let (whole, started) = (Times::default(), Times::default());
    let stream = PACE * u32::try_from(calls)?;
    let look = Connector::with_state("look", started.clone(), move |started, args: Value| {
        started.note();
        async move {
            sleep(if args["page"] == 0 { stream } else { Duration::ZERO }).await;
            Ok("read")
        }
    });
    let mut swarm = swarm(Streamer { calls, whole: whole.clone() })
        .connector(look.read_only())
        .add(worker("clerk").tools(["look"]));
    if has_hook {
        swarm = swarm.before_call(async |_| Ok(Verdict::Pass));
    }
    complete(swarm.build()?.run("Read them all.")).await.map(drop)?;
    let (whole, started) = (whole.all(), started.all());
    ensure!(started.len() == calls, "{} calls were made, not {calls}", started.len());
    let mut delays: Vec<_> =
        started.iter().zip(whole).map(|(start, whole)| *start - whole).collect();
    delays.sort();
    Ok([*delays.get(calls / 2).context("no call was made")?, delays[calls - 1]])
}

pub async fn early_reads(trial: &mut Trial) -> Result<()> {
    let calls = trial.size;
    let [median, longest] = trial.time(delays(calls, false)).await?;
    let began = Instant::now();
    let [hooked, _] = delays(calls, true).await?;
    trial.note = format!(
        "a tool starts {median:.0?} after its arguments, and {longest:.0?} at most; behind a hook {hooked:.0?}, in a run of {:.0?}",
        began.elapsed()
    );
    Ok(())
}
