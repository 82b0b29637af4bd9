//! Opens connections to a server, directly or through a proxy.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll};
use std::time::Duration;

use futures::future::BoxFuture;
use hyper::Uri;
use hyper::header::{HeaderValue, USER_AGENT};
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::legacy::connect::{Connected, Connection, HttpConnector};
use hyper_util::client::proxy::matcher::Intercept;
use rustls::ClientConfig;
use rustls_platform_verifier::BuilderVerifierExt;
use tower_service::Service;

pub(super) const AGENT: &str = concat!("korch/", env!("CARGO_PKG_VERSION"));
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// A model may think for minutes, and routers forget a connection that is silent for so long.
const KEEPALIVE: Duration = Duration::from_secs(15);
const KEEPALIVE_PROBES: u32 = 3;

/// Loading the system's roots takes milliseconds, so a process does it once, and only for `https`.
pub(super) static TLS: LazyLock<Result<Arc<ClientConfig>, rustls::Error>> = LazyLock::new(|| {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let config =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    Ok(config?.with_platform_verifier()?.with_no_client_auth().into())
});

type BoxError = Box<dyn std::error::Error + Send + Sync>;

pub(super) fn is_https(uri: &Uri) -> bool {
    uri.scheme_str() == Some("https")
}

#[derive(Clone)]
pub(super) struct Connector {
    pub proxy: Option<Intercept>,
}

impl Connector {
    async fn connect(self, server: Uri) -> Result<Link, BoxError> {
        match self.proxy {
            None => Link::over(tcp(), server).await,
            Some(proxy) if is_https(&server) => {
                let tunnel = Tunnel::new(proxy.uri().clone(), Self { proxy: None }).with_headers(
                    [(USER_AGENT, HeaderValue::from_static(AGENT))].into_iter().collect(),
                );
                let tunnel =
                    proxy.basic_auth().cloned().into_iter().fold(tunnel, Tunnel::with_auth);
                Link::over(tunnel, server).await
            }
            Some(proxy) => {
                Ok(Link { is_to_proxy: true, ..Link::over(tcp(), proxy.uri().clone()).await? })
            }
        }
    }
}

impl Service<Uri> for Connector {
    type Response = Link;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Link, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, server: Uri) -> Self::Future {
        let connecting = tokio::time::timeout(CONNECT_TIMEOUT, self.clone().connect(server));
        Box::pin(async { connecting.await.map_err(|_| "connecting timed out")? })
    }
}

fn tcp() -> HttpConnector {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    // Shared out among a name's addresses, so that a dead one leaves time for the next.
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    tcp.set_keepalive(Some(KEEPALIVE));
    tcp.set_keepalive_interval(Some(KEEPALIVE));
    tcp.set_keepalive_retries(Some(KEEPALIVE_PROBES));
    // No probe is sent while a request is unacknowledged.
    #[cfg(target_os = "linux")]
    tcp.set_tcp_user_timeout(Some(CONNECT_TIMEOUT));
    tcp
}

trait Io: Read + Write + Connection + Send + Unpin + 'static {}

impl<T: Read + Write + Connection + Send + Unpin + 'static> Io for T {}

/// A connection of any of the kinds above.
pub(super) struct Link {
    io: Box<dyn Io>,
    /// Its requests have to name their whole URL.
    is_to_proxy: bool,
}

impl Link {
    /// Connects, with TLS on top for `https`.
    async fn over<C>(mut connector: C, server: Uri) -> Result<Self, BoxError>
    where
        C: Service<Uri, Response: Io, Error: Into<BoxError>, Future: Send + 'static>,
    {
        let io: Box<dyn Io> = if is_https(&server) {
            Box::new(HttpsConnector::from((connector, TLS.clone()?)).call(server).await?)
        } else {
            Box::new(connector.call(server).await.map_err(Into::into)?)
        };
        Ok(Self { io, is_to_proxy: false })
    }
}

impl Connection for Link {
    fn connected(&self) -> Connected {
        self.io.connected().proxy(self.is_to_proxy)
    }
}

impl Read for Link {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_read(context, buffer)
    }
}

impl Write for Link {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.io.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_shutdown(context)
    }
}
