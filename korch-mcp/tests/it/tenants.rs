//! Headers for each tenant, against a server that records who sent what in which session.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use futures::future::try_join_all;
use korch_core::{
    CallContext, CallHost, Context, MASK, Notice, ToolError, ToolOutput, ToolSpec, async_trait,
};
use korch_mcp::{McpClient, McpConnection, McpError, McpErrorKind, McpServerConfig, McpSession};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::transports::{Bench, Way};
use crate::web::serve;
use crate::{call, tool, until};

#[derive(Deserialize)]
struct Tenant {
    id: String,
}

#[derive(Clone)]
struct Run(Context, Arc<Mutex<Vec<Notice>>>);

impl Run {
    fn of(id: &str) -> Self {
        Self(Context::new(json!({"id": id})).unwrap(), Arc::default())
    }

    async fn call(&self, on: &McpConnection, name: &str, args: Value) -> Result<String, ToolError> {
        let output = tool(on, name).call_with(CallContext::new(self.clone()), args).await?;
        Ok(output.into_content().text)
    }
}

impl CallHost for Run {
    fn context(&self) -> &Context {
        &self.0
    }

    fn notify(&self, notice: Notice) {
        self.1.lock().push(notice);
    }
}

async fn echo(server: &McpConnection, id: &str) -> Result<String, ToolError> {
    Run::of(id).call(server, "echo", json!({"text": id})).await
}

async fn vault(tenant: Tenant) -> Result<Vec<(&'static str, String)>, ToolError> {
    tokio::task::yield_now().await;
    match tenant.id.as_str() {
        "unknown" => Err(ToolError::new("the vault has no such tenant").in_doubt()),
        "nothing" => Ok(Vec::new()),
        "misnamed" => Ok(vec![("X-Seat: 0123", "x".into())]),
        "stuck" => std::future::pending().await,
        id => Ok(vec![("X-Seat", format!("seat-0123-{id}"))]),
    }
}

struct Sent {
    /// Whose seat it carries, or nothing.
    by: String,
    /// The JSON-RPC method, or else HTTP's.
    method: String,
    headers: HeaderMap,
    body: Value,
}

#[derive(Clone, Default)]
struct Record {
    sent: Arc<Mutex<Vec<Sent>>>,
    /// Each session's owner, or `None` once it has expired.
    sessions: Arc<Mutex<Vec<Option<String>>>>,
}

impl Record {
    fn who(&self, method: &str) -> Vec<String> {
        self.sent.lock().iter().filter(|it| it.method == method).map(|it| it.by.clone()).collect()
    }
}

/// Gives each `initialize` a session of its own, and refuses it to any other seat.
async fn sessions(State(record): State<Record>, request: Request, next: Next) -> Response {
    let (mut head, body) = request.into_parts();
    let bytes = to_bytes(body, usize::MAX).await.unwrap();
    let body: Value = serde_json::from_slice(&bytes).unwrap_or_default();
    let seat = head.headers.get("x-seat").map_or("", |seat| seat.to_str().unwrap()).to_owned();
    let by = seat.trim_start_matches("seat-0123-").to_owned();
    let method = body["method"].as_str().unwrap_or(head.method.as_str()).to_owned();
    record.sent.lock().push(Sent { by: by.clone(), method, headers: head.headers.clone(), body });
    if by == "revoked" {
        return (StatusCode::UNAUTHORIZED, format!("{seat} is revoked")).into_response();
    }
    let session = match head.headers.remove("mcp-session-id") {
        Some(session) => session.to_str().unwrap().parse().unwrap(),
        None => {
            let mut sessions = record.sessions.lock();
            sessions.push(Some(by.clone()));
            sessions.len() - 1
        }
    };
    match &record.sessions.lock()[session] {
        None => return StatusCode::NOT_FOUND.into_response(),
        Some(owner) if *owner != by => return StatusCode::CONFLICT.into_response(),
        Some(_) => {}
    }
    let mut response = next.run(Request::from_parts(head, Body::from(bytes))).await;
    response.headers_mut().insert("mcp-session-id", session.into());
    response.headers_mut().insert("set-cookie", format!("of={by}").try_into().unwrap());
    response
}

async fn start(
    set_up: impl FnOnce(McpServerConfig) -> McpServerConfig,
) -> (McpConnection, Record, Bench) {
    let (mut bench, record) = (Bench::new(Way::Http, "").await, Record::default());
    let routes = bench.web.routes().layer(from_fn_with_state(record.clone(), sessions));
    let config = McpServerConfig::http("s", serve(|_| routes).await + "/mcp");
    bench.config = set_up(config.headers_for(vault));
    (bench.connect().await, record, bench)
}

#[tokio::test(flavor = "multi_thread")]
async fn racing_calls_open_one_session_for_each_tenant_without_the_discovery_credential() {
    let (server, record, _bench) = start(|config| {
        let config = config.header("Authorization", "Bearer lister-0123").header("X-Mode", "safe");
        config.headers_from(async || Ok([("X-Lister", "yes")]))
    })
    .await;
    let calls = ["ann", "bob"].repeat(20).into_iter().map(|id| {
        let server = server.clone();
        tokio::spawn(async move { assert_eq!(echo(&server, id).await.unwrap(), id) })
    });
    try_join_all(calls).await.unwrap();
    server.close().await;
    for method in ["initialize", "DELETE"] {
        let mut who = record.who(method);
        who.sort();
        assert_eq!(who, ["", "ann", "bob"], "{method}");
    }
    assert!(echo(&server, "cyd").await.unwrap_err().message.contains("has been closed"));
    for Sent { by, method, headers, body } in record.sent.lock().iter() {
        assert!(method != "tools/call" || body["params"]["arguments"]["text"] == **by);
        assert_eq!(headers.contains_key("authorization"), by.is_empty());
        assert_eq!(headers.contains_key("x-lister"), by.is_empty());
        assert!(headers["x-mode"] == "safe" && !headers.contains_key("cookie"));
    }
}

#[tokio::test]
async fn a_call_without_usable_headers_is_known_not_to_have_run() {
    let (server, record, _bench) =
        start(|config| config.discover_as(json!({"id": "lister"})).resources(true)).await;
    assert_eq!(record.who("tools/list"), ["lister"]);
    for (result, why) in [
        (call(&server, "echo", json!({})).await, "needs a context"),
        (call(&server, "read_resource", json!({})).await, "needs a context"),
        (echo(&server, "unknown").await, "the vault has no such tenant"),
        (echo(&server, "nothing").await, "gave none"),
        (echo(&server, "misnamed").await, "illegal name"),
        (echo(&server, "two\r\nlines").await, "illegal character"),
        (echo(&server, "revoked").await, &format!("{MASK} is revoked")),
    ] {
        let error = result.unwrap_err();
        assert!(!error.is_in_doubt() && error.message.starts_with("the call was not sent"));
        assert!(error.message.contains(why) && !error.message.contains("0123"), "{error}");
    }
    assert_eq!(server.read_resource("note://a").await.unwrap_err().kind, McpErrorKind::NotSent);
    server.for_context(Run::of("ann").0).read_resource("note://a").await.unwrap();
    assert_eq!(record.who("resources/read"), ["ann"]);
    assert!(record.who("tools/call").is_empty() && record.who("resources/list").is_empty());
}

#[tokio::test]
async fn past_the_limit_of_connections_the_longest_idle_is_closed_and_no_busy_one() {
    let (server, record, _bench) = start(|config| config.max_connections(2)).await;
    let hang = |id: &'static str| {
        let server = server.clone();
        tokio::spawn(async move { Run::of(id).call(&server, "hang", json!({})).await })
    };
    for id in ["ann", "bob", "ann", "cyd"] {
        echo(&server, id).await.unwrap();
    }
    until(|| record.who("DELETE") == ["bob"]).await;
    let busy = [hang("ann"), hang("cyd")];
    until(|| record.who("tools/call").len() == 6).await;
    echo(&server, "dan").await.unwrap();
    until(|| record.who("DELETE") == ["bob", "dan"]).await;
    assert!(!busy.iter().any(tokio::task::JoinHandle::is_finished));
    assert_eq!(record.who("initialize"), ["", "ann", "bob", "cyd", "dan"]);
}

#[tokio::test]
async fn notices_stay_with_their_tenant_and_its_headers_are_masked() {
    let (server, record, _bench) = start(|config| config).await;
    let (ann, bob) = (Run::of("ann"), Run::of("bob"));
    let report = async {
        until(|| record.who("tools/call") == ["ann"]).await;
        bob.call(&server, "report", json!({})).await.unwrap()
    };
    tokio::select! {
        _ = ann.call(&server, "hang", json!({})) => panic!("it ended"),
        _ = report => {}
    }
    // Beside ann's call on one connection, the log line would have had no owner.
    assert_eq!((ann.1.lock().len(), bob.1.lock().len()), (0, 21));
    assert_eq!(bob.call(&server, "echo", json!({"text": "seat-0123-bob"})).await.unwrap(), MASK);
    let refused = bob.call(&server, "refuse", json!({"code": 1, "why": "seat-0123-bob"})).await;
    assert_eq!(refused.unwrap_err().message, MASK);
}

#[tokio::test]
async fn doubt_and_resending_are_as_on_a_shared_connection() {
    let (server, record, bench) = start(|config| config).await;
    let lost = Run::of("ann").call(&server, "echo", json!({"status": 502})).await;
    assert!(lost.unwrap_err().is_in_doubt());
    record.sessions.lock()[1] = None;
    echo(&server, "ann").await.unwrap();
    assert_eq!(bench.mock.called().len(), 2);
    assert_eq!(record.who("initialize"), ["", "ann", "ann"]);
}

#[tokio::test]
async fn a_rotated_credential_gets_a_new_connection_and_the_same_identity() {
    let version = Arc::new(AtomicU32::new(1));
    let current = version.clone();
    let (server, record, bench) = start(|config| {
        config.discover_as(json!({"id": "lister"})).headers_for(move |tenant: Tenant| {
            vault(Tenant { id: format!("{}{}", tenant.id, current.load(SeqCst)) })
        })
    })
    .await;
    echo(&server, "ann").await.unwrap();
    version.store(2, SeqCst);
    echo(&server, "ann").await.unwrap();
    let later = bench.connect().await;
    assert_eq!(record.who("initialize"), ["lister1", "ann1", "ann2", "lister2"]);
    assert_eq!(tool(&server, "echo").provider(), tool(&later, "echo").provider());
}

/// Counts the sessions that are open.
struct Counted(Arc<AtomicU32>);

#[async_trait]
impl McpSession for Counted {
    async fn list_tools(&self) -> Result<Vec<ToolSpec>, McpError> {
        Ok(vec![ToolSpec::new("echo", "", json!({"type": "object"}))])
    }

    async fn call_tool(
        &self,
        _: &str,
        args: &Value,
        _: &CallContext,
    ) -> Result<ToolOutput, McpError> {
        tokio::time::sleep(Duration::from_secs(args["takes"].as_u64().unwrap_or(1))).await;
        Ok("done".into())
    }

    async fn close(&self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

#[tokio::test(start_paused = true)]
async fn the_default_limits_of_connections_and_idle_time_hold() {
    let open = Arc::new(AtomicU32::new(0));
    let counted = open.clone();
    let client = McpClient::with_session_factory(move |_| {
        counted.fetch_add(1, SeqCst);
        std::future::ready(Ok(Counted(counted.clone())))
    });
    let config = McpServerConfig::http("s", "http://127.0.0.1/mcp").headers_for(vault);
    let server = client.connect(&config.call_timeout(Duration::from_secs(900))).await.unwrap();
    let open_after = async |seconds| {
        tokio::time::sleep(Duration::from_secs(seconds)).await;
        open.load(SeqCst)
    };
    let ids: Vec<_> = (0..200).map(|id| id.to_string()).collect();
    try_join_all(ids.iter().map(|id| echo(&server, id))).await.unwrap();
    assert_eq!(open_after(290).await, 1 + 64);
    let ann = Run::of("ann");
    let (slow, meanwhile) =
        tokio::join!(ann.call(&server, "echo", json!({"takes": 800})), open_after(700));
    assert_eq!((slow.unwrap().as_str(), meanwhile), ("done", 2));
    let stuck = echo(&server, "stuck").await.unwrap_err();
    assert!(!stuck.is_in_doubt() && stuck.message.contains("gave none within"), "{stuck}");
    drop(server);
    assert_eq!(open_after(1).await, 0);
}

#[test]
fn settings_that_cannot_keep_tenants_apart_are_refused() {
    let at = |url| McpServerConfig::http("s", url);
    for (config, why) in [
        (McpServerConfig::stdio("s", "server").headers_for(vault), "`headers_for` needs a `url`"),
        (at("http://me@127.0.0.1/mcp").headers_for(vault), "holds a credential"),
        (at("http://127.0.0.1/mcp?api_key=k-0123456789").headers_for(vault), "holds a credential"),
        (at("http://127.0.0.1/mcp").discover_as("ann"), "needs `headers_for`"),
        (at("http://127.0.0.1/mcp").max_connections(1), "needs `headers_for`"),
    ] {
        let error = config.check().unwrap_err();
        assert!(error.message.contains(why), "{error}");
    }
}
