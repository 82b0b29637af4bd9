mod http;

use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use korch::a2a::A2aServer;
use korch::file::Connected;
use korch::serve::SwarmService;
use korch::{HumanDuration, Runs, Status, Swarm, ToolError};
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use self::http::Http;
use crate::due::{self, Dispatcher};
use crate::exit::{CommandResult, Exit, Failure};
use crate::store::StoreChoice;
use crate::swarm::Source;
use crate::{interrupt, output, swarm};

/// A client that has closed a server's input kills it about two seconds later.
const GRACE: Duration = Duration::from_secs(1);

/// Offer a swarm as an MCP server, and with --http to chat front ends and A2A clients too
///
/// Its MCP tools are `run` and `resume`. A pause goes to the client's person, or else waits in the inbox of `korch ui`.
/// The calling model can never decide one.
#[derive(clap::Args)]
pub struct Serve {
    /// The swarm file, which is read once
    file: PathBuf,
    #[command(flatten)]
    http: Http,
    /// What callers are told that the swarm is for: in `run`, and in the agent card
    #[arg(long, value_name = "TEXT")]
    description: Option<String>,
    /// How long a call waits before it answers that the run is `running` [default: 45s]
    #[arg(long, value_name = "TIME")]
    answer_within: Option<HumanDuration>,
    /// Use this in place of the file's `model`
    #[arg(long)]
    model: Option<String>,
}

impl Serve {
    pub async fn execute(self, store: &StoreChoice) -> CommandResult {
        let model = self.model.as_deref();
        let file = swarm::load(&self.file, model)?;
        let name = self.file.file_stem().unwrap_or_default().to_string_lossy();
        let runs = store.open().await?;
        swarm::with_swarm(&file, Some(runs.clone()), async |swarm, connected| {
            connected.warnings().iter().for_each(output::warn);
            swarm::announce(connected);
            let service = SwarmService::new(&*name, swarm.clone());
            let service = self.description.iter().fold(service, SwarmService::description);
            let labels = swarm::labels(&file, model);
            let service = labels.fold(service, |service, (name, value)| service.label(name, value));
            let mut service =
                self.answer_within.iter().fold(service, |it, limit| it.answer_within(limit.0));
            let latest = Arc::new(Mutex::new(connected.clone()));
            if connected.has_servers_down() {
                let (latest, runs) = (latest.clone(), runs.clone());
                service = service.refresh(move || reconnected(latest.clone(), runs.clone()));
            }
            let stop = CancellationToken::new();
            let until_stopped = async {
                let _stops = stop.clone().drop_guard();
                if !self.http.is_on {
                    return serve_stdio(&service, &stop).await;
                }
                let host = self.http.host(&name, swarm, swarm::labels(&file, model));
                let description = self.description.clone();
                let description = description.unwrap_or_else(|| format!("The agents of `{name}`."));
                self.http
                    .serve(&service, &host, A2aServer::new(host.clone(), description), &stop)
                    .await
            };
            let (served, ()) =
                tokio::join!(until_stopped, self.supervise(swarm, connected, &runs, &stop));
            latest.lock().await.close().await;
            served.map(|()| Exit::Done)
        })
        .await
    }

    /// Wakes the file's runs, but for one that a client has given up: that is the client's to resume.
    async fn supervise(
        &self,
        swarm: &Swarm,
        connected: &Connected,
        runs: &Runs,
        stop: &CancellationToken,
    ) {
        let Some(file) = connected.file().path() else { return };
        if connected.has_servers_down() {
            // This swarm lacks their tools, and one that is made when a run needs it may have them.
            return Dispatcher::new(runs.clone(), stop.clone()).only(file).watch().await;
        }
        let began = korch::journal::now();
        let grace = if self.http.is_on { self.http.grace() } else { GRACE };
        let supervise = async |file: Option<PathBuf>| {
            let Some(file) = file else { return };
            let source = Source { file, model: self.model.clone() };
            let supervisor = due::supervisor_of(swarm, &source, move |run| {
                run.status != Status::Interrupted || run.updated_at < began
            });
            supervisor.until(stop.cancelled(), grace).await.unwrap_or_else(output::warn);
        };
        // An earlier korch labelled its runs with the path as it was typed.
        let typed = std::path::absolute(&self.file).ok().filter(|typed| typed != file);
        tokio::join!(supervise(Some(file.into())), supervise(typed));
    }
}

async fn serve_stdio(service: &SwarmService, stop: &CancellationToken) -> Result<(), Failure> {
    // Kept until after the shutdown, so that its calls are answered.
    let mut serving = pin!(service.server().serve_stdio());
    let served = interrupt::unless_stopped(&mut serving).await;
    stop.cancel();
    service.shutdown().await;
    served?.map_err(Failure::failed)
}

async fn reconnected(connected: Arc<Mutex<Connected>>, runs: Runs) -> Result<Swarm, ToolError> {
    let mut connected = connected.lock().await;
    connected.reconnect().await?;
    Ok(connected.build(|swarm| swarm.store(runs))?)
}
