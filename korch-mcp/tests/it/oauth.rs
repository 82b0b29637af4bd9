//! Logins, refreshes and client credentials, against an authorisation server on loopback.

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::{Query, Request};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::{Next, from_fn};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Form, Json, Router};
use korch_core::MASK;
use korch_mcp::{McpClient, McpErrorKind, McpServerConfig, OAuthConfig};
use parking_lot::Mutex;
use serde_json::json;

use crate::call;
use crate::transports::{Bench, Way};
use crate::web::serve;

type Fields = HashMap<String, String>;

/// Only the newest access token and refresh token work.
#[derive(Default)]
struct Authority {
    grants: Vec<String>,
    revoked: bool,
    refuses_logins: bool,
}

impl Authority {
    fn grant(&mut self, headers: &HeaderMap, form: &Fields) -> Response {
        let proved = headers.contains_key("authorization") || form.contains_key("client_secret");
        let current = format!("refresh-{}", self.grants.len());
        if !proved || form.get("refresh_token").is_some_and(|sent| *sent != current) {
            return (StatusCode::BAD_REQUEST, Json(json!({"error": "invalid_grant"})))
                .into_response();
        }
        self.grants.push(form["grant_type"].clone());
        self.revoked = false;
        let [access, refresh] =
            ["access", "refresh"].map(|kind| format!("{kind}-{}", self.grants.len()));
        Json(json!({"token_type": "Bearer", "access_token": access, "refresh_token": refresh}))
            .into_response()
    }
}

fn routes(base: &str, protected: Router, authority: &Arc<Mutex<Authority>>) -> Router {
    let [guarding, asking, granting] = [(); 3].map(|()| authority.clone());
    let challenge = format!(r#"Bearer scope="notes", resource_metadata="{base}/resource""#);
    let guard = move |request: Request, next: Next| {
        let Authority { grants, revoked, .. } = &*guarding.lock();
        let sent = request.headers().get("authorization");
        let allowed =
            !revoked && sent.is_some_and(|sent| *sent == format!("Bearer access-{}", grants.len()));
        let refusal = (StatusCode::UNAUTHORIZED, [("www-authenticate", challenge.clone())]);
        async move { if allowed { next.run(request).await } else { refusal.into_response() } }
    };
    let authorize = async move |Query(asked): Query<Fields>| {
        assert_eq!(asked["scope"], "notes");
        let answer = if asking.lock().refuses_logins { "error=access_denied" } else { "code=c" };
        Redirect::to(&format!("{}?{answer}&state={}", asked["redirect_uri"], asked["state"]))
    };
    let token = async move |headers: HeaderMap, Form(form): Form<Fields>| {
        granting.lock().grant(&headers, &form)
    };
    let metadata = json!({"issuer": base, "authorization_endpoint": format!("{base}/authorize"),
        "token_endpoint": format!("{base}/token"), "registration_endpoint": format!("{base}/register")});
    let client =
        json!({"client_id": "korch-1", "client_secret": "registered-1", "redirect_uris": []});
    protected
        .route_layer(from_fn(guard))
        .route(
            "/resource",
            get(Json(json!({"resource": format!("{base}/mcp"), "authorization_servers": [base]}))),
        )
        .route("/.well-known/oauth-authorization-server", get(Json(metadata)))
        .route("/register", post(Json(client)))
        .route("/authorize", get(authorize))
        .route("/token", post(token))
}

async fn protected() -> (Bench, Arc<Mutex<Authority>>, McpClient) {
    let (mut bench, authority) = (Bench::new(Way::Http, "").await, Arc::default());
    let base = serve(|base| routes(base, bench.web.routes(), &authority)).await;
    bench.config = McpServerConfig::http("s", base + "/mcp");
    let client = McpClient::new().token_folder(bench.folder.path()).on_login(async |address| {
        let browser = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        let login: url::Url = address.parse().unwrap();
        let back = login.query_pairs().find(|(name, _)| name == "redirect_uri").unwrap().1;
        let stray = browser.get(format!("{back}?code=other&state=other")).send().await;
        assert_eq!(stray.unwrap().status(), 404);
        _ = browser.get(address).send().await;
    });
    (bench, authority, client)
}

fn token_files(bench: &Bench) -> Vec<std::path::PathBuf> {
    let files = std::fs::read_dir(bench.folder.path()).unwrap().map(|file| file.unwrap().path());
    files.filter(|path| path.extension().is_some_and(|kind| kind == "json")).collect()
}

#[tokio::test]
async fn a_login_is_kept_privately_until_the_logout() {
    let (bench, authority, client) = protected().await;
    let error = bench.try_connect().await.unwrap_err();
    assert_eq!(error.kind, McpErrorKind::Unauthorized);
    assert!(error.message.contains("`korch mcp login s`"), "{error}");

    client.login(&bench.config).await.unwrap();
    #[cfg(unix)]
    {
        use std::os::unix::fs::PermissionsExt;
        assert_eq!(token_files(&bench)[0].metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
    authority.lock().refuses_logins = true;
    assert!(client.login(&bench.config).await.unwrap_err().message.contains("access_denied"));
    let server = bench.connect().await;
    assert_eq!(call(&server, "echo", json!({"text": "access-1"})).await.unwrap(), MASK);

    assert_eq!([(); 2].map(|()| client.logout(&bench.config).unwrap()), [true, false]);
    assert_eq!(bench.try_connect().await.unwrap_err().kind, McpErrorKind::Unauthorized);
}

#[tokio::test]
async fn connections_that_are_refused_together_share_one_refresh() {
    let (bench, authority, client) = protected().await;
    let servers = [client.connect(&bench.config).await.unwrap(), bench.connect().await];
    authority.lock().revoked = true;
    let calls = servers.iter().cycle().take(6).map(|server| call(server, "echo", json!({})));
    assert_eq!(futures::future::try_join_all(calls).await.unwrap(), ["fine"; 6]);
    assert_eq!(authority.lock().grants, ["authorization_code", "refresh_token"]);
    assert_eq!(bench.mock.called().len(), 6);
}

#[tokio::test]
async fn client_credentials_need_no_person_and_leave_no_file() {
    let (mut bench, authority, _) = protected().await;
    bench.config = bench.config.oauth(OAuthConfig::client_credentials("robot", "beep-beep-1"));
    let server = bench.connect().await;
    authority.lock().revoked = true;
    assert_eq!(call(&server, "echo", json!({})).await.unwrap(), "fine");
    assert_eq!(authority.lock().grants, ["client_credentials"; 2]);
    assert!(token_files(&bench).is_empty());
}

#[tokio::test]
async fn a_login_lists_the_tools_and_never_serves_a_tenants_call() {
    let (bench, authority, client) = protected().await;
    let config = bench.config.clone().headers_for(async |(): ()| Ok([("X-Seat", "ann")]));
    let server = client.connect(&config).await.unwrap();
    let error = call(&server, "echo", json!({})).await.unwrap_err();
    assert!(error.message.contains("401") && !error.is_in_doubt(), "{error}");
    assert_eq!((authority.lock().grants.len(), bench.mock.called().len()), (1, 0));
}
