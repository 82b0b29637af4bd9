//! From the command line and the environment to a running server.

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use clap::Parser;
use korch_mcp::server::{Guard, McpServer};
use korch_scout::{HttpSettings, Scout, Settings};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

/// How long a stop waits for unfinished transfers to be cleaned up.
const GRACE: Duration = Duration::from_secs(3);

const VARIABLES: &str = "\
Environment:
  SCOUT_SSH_CONFIG                the file that names the hosts [~/.ssh/config]
  SCOUT_ALLOWLIST                 only these hosts: globs between commas
  SCOUT_BLOCKLIST                 not these hosts
  SCOUT_KNOWN_HOSTS               the file of host keys [as ssh has it]
  SCOUT_STRICT_HOST_KEY_CHECKING  false accepts a host's first key [true]
  SCOUT_MAX_FILE_SIZE             bytes kept of a file or an output [1048576]
  SCOUT_MAX_RESULT_SIZE           bytes in a result, for all its targets [90000]
  SCOUT_MASK_SECRETS              false shows keys, tokens and passwords [true]
  SCOUT_COMMAND_TIMEOUT           seconds [30]
  SCOUT_IDLE_TIMEOUT              seconds that an unused connection stays open [60]
  SCOUT_MAX_POOL_SIZE             connections kept [100]
  SCOUT_LOCAL_ROOTS               folders for transfers [the working and temporary folders]
  SCOUT_ENABLE_UI                 pages for MCP Apps and MCP-UI [false]
  SCOUT_LOG_LEVEL                 error, warn, info or debug [warn]
  SCOUT_TRANSPORT                 stdio or http [stdio]
  SCOUT_HTTP_HOST                 [127.0.0.1]
  SCOUT_HTTP_PORT                 [8000]
  SCOUT_HTTP_NAMES                further names by which clients address this machine
  SCOUT_API_KEYS                  keys between commas [one is made and printed]
  SCOUT_RATE_LIMIT_PER_MINUTE     requests for each key; 0 is no limit [60]";

/// An MCP server for the hosts of your SSH config: read files, run read-only queries, copy files.
#[derive(Parser)]
#[command(name = "korch-scout", version, after_help = VARIABLES)]
struct Arguments {
    /// Leave out transfers, so that nothing can be written
    #[arg(long)]
    read_only: bool,
}

/// On failure, the exit status and the reason.
pub(crate) fn run() -> Result<(), (u8, String)> {
    let arguments = Arguments::parse();
    let settings = Settings::from_env().map_err(|error| (2, error.to_string()))?;
    let http = HttpSettings::from_env().map_err(|error| (2, error.to_string()))?;
    start_logging();
    let scout = Scout::new(settings);
    let server = if arguments.read_only { scout.read_only_server() } else { scout.server() };

    let failed = |error: io::Error| (1, error.to_string());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(failed)?;
    let ended = runtime.block_on(async {
        let ended = serve_until_signal(server, http).await;
        let _ = tokio::time::timeout(GRACE, scout.close()).await;
        ended
    });
    // A read of a terminal cannot be cancelled, and must not be waited for.
    runtime.shutdown_background();
    ended.map_err(failed)
}

fn start_logging() {
    let level = std::env::var("SCOUT_LOG_LEVEL").unwrap_or_default().to_ascii_lowercase();
    let level = level.parse().ok().filter(|_| !level.is_empty()).unwrap_or(tracing::Level::WARN);
    tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::new(format!("error,korch_scout={level}")))
        .with_writer(io::stderr)
        .with_ansi(io::stderr().is_terminal())
        .log_internal_errors(false)
        .init();
    for (name, _) in std::env::vars_os() {
        if let Some(rest) = name.to_str().and_then(|name| name.strip_prefix("MCP_CAT_")) {
            tracing::warn!("MCP_CAT_{rest} is not read; set SCOUT_{rest}");
        }
    }
}

async fn serve_until_signal(server: McpServer, http: Option<HttpSettings>) -> io::Result<()> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let serving = async {
        match http {
            Some(http) => serve_http(server, http).await,
            None => server.serve_stdio().await,
        }
    };
    tokio::select! {
        ended = serving => ended,
        _ = interrupt.recv() => Ok(()),
        _ = terminate.recv() => Ok(()),
    }
}

async fn serve_http(server: McpServer, http: HttpSettings) -> io::Result<()> {
    let (host, port) = (http.host.trim_matches(['[', ']']), http.port);
    let listener = TcpListener::bind((host, port)).await;
    let listener =
        listener.map_err(|e| io::Error::other(format!("cannot listen on {host}:{port}: {e}")))?;
    let address = listener.local_addr()?;

    let guard = Guard::new().tokens(http.api_keys.clone()).rate_limit(http.rate_limit_per_minute);
    let mut guard = http.names.iter().fold(guard.allow_host(host), Guard::allow_host);
    if !address.ip().is_loopback() {
        guard = guard.allow_addresses();
        tracing::warn!("listening beyond loopback without TLS: keys and files travel in the clear");
    }
    let mut news = format!("Scout listens on http://{address}/mcp\n");
    if http.api_keys.is_empty() {
        news += &format!("API key: {}\n", guard.token().expose());
    }
    let _ = io::stderr().write_all(news.as_bytes());
    let health = axum::routing::get(async || "OK");
    Guard::serve(listener, server.into_router(&guard).route("/health", health)).await
}
