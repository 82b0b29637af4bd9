//! One feature at a time, at any size, to show how its cost grows. Each case checks its outcome.
//!
//! With no argument it lists the cases. `CASE SIZE FOLDER` times one, with its files in that folder.

mod code;
mod comparison;
mod evals;
mod folders;
mod graphs;
mod journals;
mod lasting;
mod outside;
mod remote;
mod search;
mod serving;
mod stage;
mod streams;
mod threads;
mod tools;
mod waits;

use std::io::{Write, stdout};
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result};
use futures::FutureExt;
use futures::future::LocalBoxFuture;
use korch::SqliteStore;
// For its allocator.
use korch_bench as _;
use korch_workload::{cpu_seconds, memory_kib};
use serde::Serialize;

#[derive(Serialize)]
struct Case {
    name: &'static str,
    module: &'static str,
    /// The larger of its two sizes; the other is a tenth of it.
    size: usize,
    /// What is timed, with `N` for the size.
    title: &'static str,
    #[serde(skip)]
    run: fn(&mut Trial) -> LocalBoxFuture<'_, Result<()>>,
}

macro_rules! cases {
    ($($module:ident::$name:ident, $size:literal, $title:literal;)*) => {
        const CASES: &[Case] = &[$(Case {
            name: stringify!($name),
            module: stringify!($module),
            size: $size,
            title: $title,
            run: |trial| $module::$name(trial).boxed_local(),
        }),*];
    };
}

cases! {
    tools::many_tools, 1_000, "Build a swarm of N tools, and call each";
    tools::all_offered, 500, "The first request with N tools";
    tools::tool_search, 500, "The same with `tool_search`";
    tools::large_results, 1_000_000, "100 results of N bytes";
    tools::secrets, 50, "Mask N secrets in 1,000 results of 10 kB";
    tools::listener, 10_000, "N calls with a listener on the events";
    tools::hooks, 10_000, "N calls through all four hooks";
    tools::approvals, 10_000, "N calls, each approved by a handler";
    tools::wide_reply, 10_000, "One reply of N calls";
    tools::compaction, 10_000, "N calls in a window of 32,000 tokens";
    tools::scripted, 100_000, "N calls from a `ScriptedGateway`";
    streams::early_reads, 10, "One reply of N reads, streamed 20 ms apart";
    search::among_tools, 10_000, "A run that searches N tools, once they are indexed";
    search::among_passages, 100_000, "A search of N passages, 100 to a file";
    search::first_start, 100_000, "Index them";
    search::second_start, 100_000, "A second start on them, unchanged";
    code::by_calls, 200, "Read N records of 2 kB and act on three, by calls";
    code::by_script, 200, "The same, by a script";
    code::script_starts, 1_000, "N scripts, one after another";
    code::script_calls, 9_000, "A script of N calls, one after another";
    code::script_resume, 9_000, "Resume it after an approval at its end";
    graphs::chain, 10_000, "Build and run a chain of N agents";
    graphs::join, 10_000, "Build and run N agents that feed one";
    graphs::for_each, 100_000, "A `for_each` over N items";
    graphs::paused_items, 10_000, "N items pause, are approved and resume";
    graphs::rounds, 10_000, "A loop of N rounds";
    graphs::delegations, 10_000, "N delegations";
    journals::chat, 1_000, "A chat of N follow-ups";
    journals::stored_chat, 1_000, "The same on SQLite";
    journals::durable_runs, 1_000, "N runs of 8 side effects at once on one SQLite file";
    journals::resume, 10_000, "Resume a stored run of N steps";
    journals::fork, 10_000, "Fork it at its last step";
    journals::replay, 10_000, "Export it, read that and replay it";
    journals::list, 100_000, "List the newest of N stored runs, and search them all";
    journals::preflight, 100_000, "A preflight over N stored runs of 2 calls";
    journals::leftovers, 100_000, "N runs of 8 calls, one after another";
    lasting::full_notebook, 1_000, "100 runs that recall one of N notes, on SQLite";
    lasting::many_notebooks, 100_000, "The same, with each note in a notebook of its own";
    lasting::shared_state, 10_000, "N calls at once update one shared value, on SQLite";
    lasting::signals, 5_000, "Send a stored run N signals, and resume it to take them";
    lasting::rewind, 10_000, "Rewind a stored thread of N turns to its middle, and send again";
    lasting::labels, 100_000, "List, add up and delete a tenth of N stored runs by a label";
    folders::skills, 1_000, "Read a folder of N skills, and load each";
    folders::edits, 1_000, "N edits, each with its diff and its approval";
    folders::commands, 1_000, "N shell commands in a workspace";
    // After those that make files: once many are deleted, ext4 can be slow to make the next.
    folders::grep, 20_000, "A workspace's `grep` over N files of 2 kB";
    remote::remote_calls, 1_000, "N calls over A2A to a swarm on SQLite";
    serving::open_streams, 5_000, "N chat streams open at once";
    serving::stalled_reader, 100_000, "Read a reply of N deltas beside a reader that has stalled";
    serving::abandoned, 10_000, "N clients hang up on a turn that then waits for them";
    threads::late_turn, 1_000, "Turn N, with the whole conversation";
    threads::late_turn_cold, 1_000, "The same, new to the process";
    threads::summarised_turn, 1_000, "Turn N, with summaries";
    threads::summarised_turn_cold, 1_000, "The same, new to the process";
    threads::many_threads, 100_000, "Turn 20, among N threads";
    outside::listed_url, 10_000, "Call N reads a URL that the first result listed";
    outside::trusted_recipient, 10_000, "Call N sends under `Rule::trusted`";
    evals::many_cases, 10_000, "An eval of N cases of two calls";
    evals::stored_cases, 10_000, "The same on SQLite, against a second swarm";
    waits::fill, 1_000_000, "Store N sleeping runs";
    waits::idle, 30_000, "Supervise for N ms, with nothing due";
    waits::due, 10_000, "N sleeping runs fall due at once";
    waits::due_shared, 10_000, "The same, with two supervisors";
    waits::timers, 100, "N timers end one at a time";
}

/// One case at one size, and what it measured.
#[derive(Default, Serialize)]
struct Trial {
    size: usize,
    #[serde(skip)]
    folder: PathBuf,
    wall_s: f64,
    cpu_s: f64,
    /// Of the whole process, so with the case's preparation.
    peak_rss_kib: u64,
    /// A further figure, in words.
    note: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    comparison: Option<comparison::Comparison>,
    /// How long after its timer's end each run had completed.
    late_ms: Vec<u64>,
}

impl Trial {
    fn store(&self) -> Result<SqliteStore> {
        Ok(SqliteStore::open(self.folder.join("runs.db"))?)
    }

    async fn time<T>(&mut self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let (start, cpu_start) = (Instant::now(), cpu_seconds()?);
        let done = work.await?;
        (self.wall_s, self.cpu_s) = (start.elapsed().as_secs_f64(), cpu_seconds()? - cpu_start);
        self.peak_rss_kib = memory_kib("VmHWM")?;
        Ok(done)
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let report = match &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        [] => serde_json::to_string(CASES)?,
        [name, size, folder] => {
            let case = CASES.iter().find(|case| case.name == name).context("no such case")?;
            let mut trial =
                Trial { size: size.parse()?, folder: folder.into(), ..Trial::default() };
            (case.run)(&mut trial).await?;
            serde_json::to_string(&trial)?
        }
        _ => anyhow::bail!("give no argument, or CASE SIZE FOLDER"),
    };
    Ok(writeln!(stdout(), "{report}")?)
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[tokio::test]
    async fn every_case_passes_its_checks_at_a_small_size() {
        for case in CASES {
            let folder = tempfile::tempdir().unwrap();
            let mut trial = Trial { size: 20, folder: folder.path().into(), ..Trial::default() };
            (case.run)(&mut trial).await.context(case.name).unwrap();
            assert!(trial.wall_s > 0.0, "{} timed nothing", case.name);
        }
    }
}
