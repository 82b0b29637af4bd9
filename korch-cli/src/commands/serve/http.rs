//! `korch serve --http`: every protocol on one port, behind one token.

use std::borrow::Cow;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use axum::Router;
use axum::http::StatusCode;
use axum::routing::get;
use axum::serve::ListenerExt;
use korch::a2a::A2aServer;
use korch::mcp::server::Guard;
use korch::serve::{Host, SwarmService, Visitor};
use korch::{HumanDuration, Swarm};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use url::Url;

use crate::exit::Failure;
use crate::{interrupt, output};

const TOKEN_VARIABLE: &str = "KORCH_SERVE_TOKEN";
/// Whoever has the token is this one user.
const USER: &str = "owner";
/// How long responses have to go out once the last turn has stopped.
const LAST_WRITES: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Http {
    /// Serve /mcp, /ag-ui, /chat and /a2a over HTTP in place of stdio. Clients send the bearer token in
    /// $KORCH_SERVE_TOKEN, or else the random one that is printed
    #[arg(id = "http", long = "http")]
    pub is_on: bool,
    /// The port; 0 takes any
    #[arg(long, short, value_name = "N", default_value_t = 7418, requires = "http")]
    port: u16,
    /// The IP address to listen on
    #[arg(long, value_name = "IP", default_value_t = Ipv4Addr::LOCALHOST.into(), requires = "http")]
    listen: IpAddr,
    /// The address by which clients reach it, such as through a proxy
    #[arg(long, value_name = "URL", value_parser = web_address, requires = "http")]
    public_url: Option<Url>,
    /// Let pages of this origin call it, such as http://localhost:3000; repeat it for more
    #[arg(long, value_name = "ORIGIN", value_parser = origin, requires = "http")]
    allow_origin: Vec<String>,
    /// Send chat clients the shared state of this name; repeat it for more
    #[arg(long, value_name = "NAME", requires = "http")]
    show_state: Vec<String>,
    /// How long a step in flight has to end after SIGTERM
    #[arg(long, value_name = "TIME", default_value = "10s", requires = "http")]
    grace: HumanDuration,
}

fn web_address(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let is_plain = |url: &Url| {
        !url.authority().contains('@') && url.query().is_none() && url.fragment().is_none()
    };
    url.filter(is_plain).ok_or("expected an http or https URL with no user, query or fragment")
}

/// As a browser writes it.
fn origin(text: &str) -> Result<String, &'static str> {
    let url = web_address(text).ok().filter(|url| url.path() == "/" && !text.contains('*'));
    let expected = "expected a scheme, a host and perhaps a port, such as https://app.example";
    Ok(url.ok_or(expected)?.origin().ascii_serialization())
}

impl Http {
    pub fn grace(&self) -> Duration {
        self.grace.0
    }

    /// It lets everybody in, since the guard stands before it.
    pub fn host<'a>(
        &self,
        name: &str,
        swarm: &Swarm,
        labels: impl Iterator<Item = (&'static str, Cow<'a, str>)>,
    ) -> Host {
        let owner = Visitor::new(USER).may_approve(true);
        let owner = labels.fold(owner, |owner, (name, value)| owner.label(name, value));
        let host = Host::new(name, swarm.clone(), move |_| std::future::ready(Ok(owner.clone())));
        self.show_state.iter().fold(host, Host::show_state)
    }

    /// Serves until a signal, and then cancels `stop` and drains.
    pub async fn serve(
        &self,
        service: &SwarmService,
        host: &Host,
        agent: A2aServer,
        stop: &CancellationToken,
    ) -> Result<(), Failure> {
        let address = SocketAddr::new(self.listen, self.port);
        let unusable = |why| Failure::failed(format!("cannot listen on {address}: {why}"));
        let listener = TcpListener::bind(address).await.map_err(unusable)?;
        let own_url = format!("http://{}", listener.local_addr()?);
        let public_url = self.public_url.as_ref().map_or(&*own_url, Url::as_str);
        let public_url = public_url.trim_end_matches('/');

        let token = std::env::var(TOKEN_VARIABLE).ok().filter(|token| !token.trim().is_empty());
        let guard = self.guard().tokens(token.clone());
        let agent = self.public_url.iter().fold(agent, |it, _| it.url(format!("{public_url}/a2a")));
        let routes = routes(service, host, agent.bearer(), &guard);
        let drained = CancellationToken::new();
        let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
        let serving = axum::serve(listener, routes);
        let serving = serving.with_graceful_shutdown(drained.clone().cancelled_owned());
        let serving = tokio::spawn(serving.into_future());

        // A signal that follows the address at once has to drain too.
        let stopped = interrupt::unless_stopped(async {
            output::line(format_args!("{own_url}/mcp"))?;
            if token.is_none() {
                output::line(format_args!("Authorization: Bearer {}", guard.token().expose()))?;
            }
            output::note(format_args!(
                "AG-UI is at {public_url}/ag-ui, the AI SDK's chat at {public_url}/chat, and A2A at {public_url}/a2a."
            ));
            if !self.listen.is_loopback() {
                output::warn(
                    "other machines can reach this port, and it has no TLS: keep it behind a proxy that has",
                );
            }
            std::future::pending().await
        });
        let stopped = stopped.await;
        stop.cancel();
        tokio::join!(host.drain(self.grace()), service.shutdown());
        drained.cancel();
        tokio::time::timeout(LAST_WRITES, serving).await.ok();
        stopped?
    }

    fn guard(&self) -> Guard {
        let guard = self.allow_origin.iter().fold(Guard::new(), Guard::allow_origin);
        let guard = self.public_url.iter().filter_map(Url::host_str).fold(guard, Guard::allow_host);
        if self.listen.is_loopback() { guard } else { guard.allow_addresses() }
    }
}

fn routes(service: &SwarmService, host: &Host, agent: A2aServer, guard: &Guard) -> Router {
    // Each protocol on the host's threads is nested here, and limits its own bodies.
    let on_threads = Router::new().nest("/ag-ui", host.ag_ui()).nest("/chat", host.ai_sdk());
    let on_threads = on_threads.merge(agent.router());

    let closing = host.closing();
    let health = async move || match closing.is_cancelled() {
        false => (StatusCode::OK, "ok\n"),
        true => (StatusCode::SERVICE_UNAVAILABLE, "draining\n"),
    };
    let without_token = Router::new().route("/health", get(health));

    without_token
        .merge(on_threads.layer(guard.clone().pass_bodies().layer()))
        .merge(service.server().into_router(guard))
}
