//! Repeats a job, checks it, and reports its time and memory.

use std::io::Write;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::{ANSWER, JOB, script};

/// Times `run(prompt)`, one whole run that returns its answer, and checks the work done.
pub async fn measure_agents<F>(run: impl Fn(String) -> F) -> Result<()>
where
    F: Future<Output = Result<String>> + Send + 'static,
{
    measure(async |agents, calls| {
        let runs = (0..agents).map(|_| run(format!("{calls} calls left")));
        if JOB.in_place {
            for run in runs {
                ensure!(run.await? == ANSWER, "wrong answer");
            }
        } else {
            for task in runs.map(tokio::spawn).collect::<Vec<_>>() {
                ensure!(task.await?? == ANSWER, "wrong answer");
            }
        }
        script::check_counts(agents, calls)
    })
    .await
}

/// Times `echo(text)`, one call of the MCP tool that returns its result, and checks each result.
pub async fn measure_echoes<F>(echo: impl Fn(&str) -> F + Clone + Send + 'static) -> Result<()>
where
    F: Future<Output = Result<String>> + Send,
{
    measure(async |callers, calls| {
        let spawn = |caller: usize| {
            let echo = echo.clone();
            tokio::spawn(async move {
                for call in 0..calls {
                    let text = format!("{caller:07} {call:08}");
                    ensure!(echo(&text).await? == text, "wrong echo");
                }
                Ok(())
            })
        };
        for task in (0..callers).map(spawn).collect::<Vec<_>>() {
            task.await??;
        }
        Ok(())
    })
    .await
}

async fn measure(batch: impl AsyncFn(usize, usize) -> Result<()>) -> Result<()> {
    if JOB.warm_up {
        batch(1, 1).await?;
    }
    let (start, cpu_start, mut batches) = (Instant::now(), cpu_seconds()?, 0);
    while batches == 0 || start.elapsed().as_secs_f64() < JOB.seconds {
        batch(JOB.agents, JOB.calls).await?;
        batches += 1;
    }
    report(batches, start, cpu_start)
}

/// Prints the line that the runner reads.
pub(crate) fn report(batches: usize, start: Instant, cpu_start: f64) -> Result<()> {
    let report = json!({
        "batches": batches,
        "wall_s": start.elapsed().as_secs_f64(),
        "cpu_s": cpu_seconds()? - cpu_start,
        "peak_rss_kib": memory_kib("VmHWM")?,
    });
    Ok(writeln!(std::io::stdout(), "{report}")?)
}

/// The CPU time of all of this process's threads.
#[cfg(unix)]
pub fn cpu_seconds() -> Result<f64> {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::ProcessCPUTime);
    Ok(std::time::Duration::try_from(time)?.as_secs_f64())
}

/// The CPU time of all of this process's threads.
#[cfg(not(unix))]
pub fn cpu_seconds() -> Result<f64> {
    anyhow::bail!("the benchmarks need Linux")
}

/// A figure of `/proc/self/status`: `VmRSS` for memory now, `VmHWM` for its peak.
pub fn memory_kib(name: &str) -> Result<u64> {
    let status = std::fs::read_to_string("/proc/self/status").context("this needs Linux")?;
    let figure = status.split_once(name).and_then(|(_, rest)| rest.split_whitespace().nth(1));
    Ok(figure.with_context(|| format!("no {name}"))?.parse()?)
}
