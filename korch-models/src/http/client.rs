use std::sync::{Arc, LazyLock, OnceLock};
use std::time::Duration;

use reqwest::{Client, redirect};
use rustls::ClientConfig;
use rustls_platform_verifier::BuilderVerifierExt;
use url::Url;

use crate::fault::Fault;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

/// Loading the system's roots takes milliseconds, so a process does it once, and only for `https`.
static TLS: LazyLock<Result<ClientConfig, rustls::Error>> = LazyLock::new(|| {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let config =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    Ok(config?.with_platform_verifier()?.with_no_client_auth())
});

/// An HTTP client that is made at the first request.
///
/// Each gateway has its own, as a pooled connection dies with the runtime that opened it.
#[derive(Default)]
pub(super) struct LazyClient(OnceLock<Result<Client, Fault>>);

impl LazyClient {
    pub fn get(&self, url: &Url) -> Result<&Client, Fault> {
        self.0.get_or_init(|| client_for(url)).as_ref().map_err(Clone::clone)
    }
}

fn client_for(url: &Url) -> Result<Client, Fault> {
    // A redirect would carry the key and the conversation to an address that nobody chose.
    // HTTP/2 would queue a wide swarm behind one connection's limit on streams.
    let mut builder = Client::builder()
        .redirect(redirect::Policy::none())
        .http1_only()
        .connect_timeout(CONNECT_TIMEOUT)
        .user_agent(concat!("korch/", env!("CARGO_PKG_VERSION")));
    if url.host_str().is_some_and(korch_core::places::is_loopback) {
        builder = builder.no_proxy();
    }
    builder = if url.scheme() == "https" {
        let no_roots = |error| Fault::lasting(format!("no CA certificates could be read: {error}"));
        builder.tls_backend_preconfigured(TLS.clone().map_err(no_roots)?)
    } else {
        builder.tls_certs_only([])
    };
    builder.build().map_err(Fault::of_transport)
}
