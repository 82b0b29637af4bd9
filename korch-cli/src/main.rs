//! The `korch` command: a thin user of the `korch` library, with one module a command.

mod attach;
mod chat;
mod commands;
mod due;
mod editor;
mod exit;
mod follow;
mod interrupt;
mod labels;
mod login;
mod mcp;
mod open_files;
mod output;
mod pause;
mod progress;
mod prompt;
mod reader;
mod report;
mod rewind;
mod store;
mod swarm;
mod telemetry;
mod temporal;
mod ui;
mod work;

use std::process::ExitCode;

use clap::Parser;

use crate::exit::{CommandResult, Failure};

/// Run swarms of LLM agents that never repeat or sneak a side effect.
#[derive(Parser)]
#[command(name = "korch", version)]
#[command(after_help = "Exit codes: 0 completed, 1 failed or cancelled, \
    2 a mistake or a refusal with nothing run, 3 paused, 128 + the signal when interrupted.")]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
    #[command(flatten)]
    store: store::StoreChoice,
}

fn main() -> ExitCode {
    execute(Cli::parse()).unwrap_or_else(Failure::report).into()
}

fn execute(cli: Cli) -> CommandResult {
    open_files::raise_limit();
    cli.store.note_file();
    let _telemetry = telemetry::Telemetry::start();
    let runtime = tokio::runtime::Runtime::new().map_err(Failure::failed)?;
    let outcome = runtime.block_on(cli.command.execute(&cli.store));
    // A thread that still reads standard input must not hold up the exit.
    runtime.shutdown_background();
    outcome
}
