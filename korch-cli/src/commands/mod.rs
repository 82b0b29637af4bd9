//! One module a command.

mod cancel;
mod case;
mod chat;
mod check;
mod completions;
mod decide;
mod delete;
mod demo_server;
mod eval;
mod export;
mod fork;
mod graph;
mod init;
mod memory;
mod plan;
mod preflight;
mod prune;
mod replay;
mod resume;
mod rewind;
mod run;
mod runs;
mod schema;
mod serve;
mod show;
mod signal;
mod ui;
mod usage;
mod watch;
mod worker;

use crate::exit::CommandResult;
use crate::store::StoreChoice;

#[derive(clap::Subcommand)]
pub enum Command {
    Run(run::Run),
    Chat(chat::Chat),
    Resume(resume::Resume),
    Approve(decide::Approve),
    Reject(decide::Reject),
    Answer(decide::Answer),
    Signal(signal::Signal),
    Result(signal::GiveResult),
    Cancel(cancel::Cancel),
    Rewind(rewind::Rewind),
    Runs(runs::Runs),
    Show(show::Show),
    Watch(watch::Watch),
    Usage(usage::Usage),
    Export(export::Export),
    Replay(replay::Replay),
    Preflight(preflight::Preflight),
    Case(case::Case),
    Eval(eval::Eval),
    Fork(fork::Fork),
    Delete(delete::Delete),
    Prune(prune::Prune),
    Memory(memory::Memory),
    Ui(ui::Ui),
    Serve(serve::Serve),
    Worker(worker::Worker),
    Check(check::Check),
    Graph(graph::Graph),
    Schema(schema::Schema),
    Init(init::Init),
    Completions(completions::Completions),
    DemoServer(demo_server::DemoServer),
    Mcp(crate::mcp::Mcp),
    Plan(plan::Plan),
}

impl Command {
    pub async fn execute(self, store: &StoreChoice) -> CommandResult {
        match self {
            Self::Run(command) => command.execute(store).await,
            Self::Resume(command) => command.execute(store).await,
            Self::Approve(command) => command.execute(store).await,
            Self::Reject(command) => command.execute(store).await,
            Self::Answer(command) => command.execute(store).await,
            Self::Signal(command) => command.execute(store).await,
            Self::Result(command) => command.execute(store).await,
            Self::Cancel(command) => command.execute(store).await,
            Self::Rewind(command) => command.execute(store).await,
            Self::Runs(command) => command.execute(store).await,
            Self::Show(command) => command.execute(store).await,
            Self::Chat(command) => command.execute(store).await,
            Self::Watch(command) => command.execute(store).await,
            Self::Usage(command) => command.execute(store).await,
            Self::Export(command) => command.execute(store).await,
            Self::Replay(command) => command.execute().await,
            Self::Preflight(command) => command.execute(store).await,
            Self::Case(command) => command.execute(store).await,
            Self::Eval(command) => command.execute(store).await,
            Self::Fork(command) => command.execute(store).await,
            Self::Delete(command) => command.execute(store).await,
            Self::Prune(command) => command.execute(store).await,
            Self::Memory(command) => command.execute(store).await,
            Self::Ui(command) => command.execute(store).await,
            Self::Serve(command) => command.execute(store).await,
            Self::Plan(command) => command.execute().await,
            Self::Worker(command) => command.execute(store).await,
            Self::Check(command) => command.execute().await,
            Self::Graph(command) => command.execute(),
            Self::Schema(command) => command.execute(),
            Self::Init(command) => command.execute(store),
            Self::Completions(command) => command.execute(),
            Self::DemoServer(command) => command.execute().await,
            Self::Mcp(command) => command.execute().await,
        }
    }
}
