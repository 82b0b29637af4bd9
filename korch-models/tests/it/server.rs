//! A server on loopback that gives prepared responses in order, and keeps the requests.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{ConnectInfo, State};
use axum::http::{HeaderMap, Response, Uri};
use futures::{StreamExt, stream};
use korch_core::ModelGateway;
use korch_models::{ModelConfig, Provider};
use parking_lot::Mutex;
use serde_json::Value;

#[derive(Clone)]
pub struct Canned {
    status: u16,
    headers: Vec<(&'static str, String)>,
    body: Vec<u8>,
    stays_open: bool,
}

impl Canned {
    pub fn new(status: u16, body: impl ToString) -> Self {
        Self::bytes(status, body.to_string().into())
    }

    pub fn bytes(status: u16, body: Vec<u8>) -> Self {
        Self { status, headers: Vec::new(), body, stays_open: false }
    }

    pub fn refusal(status: u16, message: &str) -> Self {
        Self::new(status, serde_json::json!({"error": {"message": message}}))
    }

    pub fn events(events: impl IntoIterator<Item = impl ToString>) -> Self {
        let lines = events.into_iter().map(|event| format!("data: {}\n\n", event.to_string()));
        Self::new(200, lines.collect::<String>())
    }

    pub fn header(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    pub fn left_open(self) -> Self {
        Self { stays_open: true, ..self }
    }
}

#[derive(Clone)]
pub struct Seen {
    pub from: SocketAddr,
    pub path: String,
    pub headers: HeaderMap,
    pub text: String,
    pub body: Value,
}

#[derive(Default)]
struct Log {
    responses: VecDeque<Canned>,
    requests: Vec<Seen>,
}

pub struct Server {
    pub url: String,
    log: Arc<Mutex<Log>>,
}

impl Server {
    pub async fn start(responses: impl IntoIterator<Item = Canned>) -> Self {
        let log = Log { responses: responses.into_iter().collect(), requests: Vec::new() };
        let log = Arc::new(Mutex::new(log));
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let app = Router::new().fallback(respond).with_state(log.clone());
        let app = app.into_make_service_with_connect_info::<SocketAddr>();
        tokio::spawn(axum::serve(listener, app).into_future());
        Self { url, log }
    }

    pub fn then(&self, response: Canned) {
        self.log.lock().responses.push_back(response);
    }

    pub fn config(&self, provider: Provider) -> ModelConfig {
        self.named(provider, "m")
    }

    pub fn named(&self, provider: Provider, name: &str) -> ModelConfig {
        ModelConfig::new(provider, name).base_url(&self.url).api_key(crate::KEY).retries(0)
    }

    pub fn model(&self, provider: Provider) -> Arc<dyn ModelGateway> {
        self.config(provider).build().unwrap()
    }

    pub fn requests(&self) -> Vec<Seen> {
        self.log.lock().requests.clone()
    }

    /// How often each request has this text.
    pub fn counts(&self, text: &str) -> Vec<usize> {
        self.requests().iter().map(|sent| sent.text.matches(text).count()).collect()
    }

    pub fn last(&self) -> Seen {
        self.requests().pop().unwrap()
    }
}

async fn respond(
    State(log): State<Arc<Mutex<Log>>>,
    ConnectInfo(from): ConnectInfo<SocketAddr>,
    uri: Uri,
    headers: HeaderMap,
    text: String,
) -> Response<Body> {
    let mut log = log.lock();
    let body = serde_json::from_str(&text).unwrap();
    log.requests.push(Seen { from, path: uri.to_string(), headers, text, body });
    let canned = log.responses.pop_front().unwrap_or(Canned::new(418, "no response is left"));
    // Chunks of 7 bytes end inside lines and characters.
    let chunks: Vec<_> = canned.body.chunks(7).map(<[u8]>::to_vec).collect();
    let end = stream::pending().take(canned.stays_open.into());
    let body = Body::from_stream(stream::iter(chunks).chain(end).map(Ok::<_, Infallible>));
    let mut response = Response::builder().status(canned.status);
    for (name, value) in canned.headers {
        response = response.header(name, value);
    }
    response.body(body).unwrap()
}
