use std::path::PathBuf;

use korch::mcp::server::Guard;
use tokio_util::sync::CancellationToken;

use crate::due::Dispatcher;
use crate::exit::{CommandResult, Exit, Failure};
use crate::store::StoreChoice;
use crate::ui::Console;
use crate::{interrupt, output};

const DEFAULT_PORT: u16 = 7417;

/// Open the web console: decide pauses, watch and start runs, manage MCP servers
#[derive(clap::Args)]
pub struct Ui {
    /// The swarm that new runs get, whose runs are woken when they can go on, and whose MCP servers are shown
    #[arg(long, short, default_value = "swarm.yaml")]
    file: PathBuf,
    /// The port on 127.0.0.1; 0 takes any [default: 7417, or any if that is taken]
    #[arg(long, short, value_name = "N")]
    port: Option<u16>,
}

impl Ui {
    pub async fn execute(self, store: &StoreChoice) -> CommandResult {
        let file = std::path::absolute(&self.file)?;
        if !file.exists() {
            let file = file.display();
            output::note(format_args!("note: there is no {file} yet, so no run can start here"));
        }
        let (runs, stop) = (store.open().await?, CancellationToken::new());
        let dispatcher = Dispatcher::new(runs.clone(), stop.clone()).only(&file);
        let console = Console::new(runs, file);
        let listener = match Guard::listen(self.port.unwrap_or(DEFAULT_PORT)).await {
            Err(_) if self.port.is_none() => Guard::listen(0).await?,
            listener => listener?,
        };
        let guard = Guard::new().for_browsers();
        let (address, token) = (listener.local_addr()?, guard.token().expose());
        let serving = async {
            output::line(format_args!("http://{address}/?token={token}"))?;
            output::note("The console is at that address, which is also its key. Ctrl-C ends it.");
            Guard::serve(listener, console.clone().router(&guard)).await.map_err(Failure::failed)
        };
        let until_stopped = async {
            let exit = tokio::select! {
                biased;
                exit = interrupt::requested() => Ok(exit),
                ended = serving => ended.map(|()| Exit::Done),
            };
            stop.cancel();
            console.shutdown().await;
            exit
        };
        tokio::join!(until_stopped, dispatcher.watch()).0
    }
}
