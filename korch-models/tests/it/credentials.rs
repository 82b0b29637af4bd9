//! Credentials that expire, and the clouds that use them.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use futures::future::join_all;
use korch_core::ModelErrorKind;
use korch_models::Provider::{self, Anthropic, Azure, Gemini, Vertex};
use korch_models::{Credential, ModelConfig};

use crate::greet;
use crate::server::{Canned, Server};
use crate::wires::sunny;

fn keyless(server: &Server, provider: Provider, name: &str) -> ModelConfig {
    server.named(provider, name).api_key("")
}

/// Gives `fetched-token-1`, then `-2` and so on.
fn counting(config: ModelConfig, lifetime: Duration) -> ModelConfig {
    let fetches = Arc::new(AtomicU32::new(0));
    config.credentials(move || {
        let number = fetches.fetch_add(1, Relaxed) + 1;
        async move {
            tokio::task::yield_now().await;
            Ok::<_, String>(
                Credential::token(format!("fetched-token-{number}")).expires_in(lifetime),
            )
        }
    })
}

fn tokens(server: &Server) -> String {
    let last_digit =
        |header: &str| header.strip_prefix("Bearer fetched-token-").unwrap().to_owned();
    let requests = server.requests();
    requests
        .iter()
        .map(|sent| last_digit(sent.headers["authorization"].to_str().unwrap()))
        .collect()
}

const HOUR: Duration = Duration::from_secs(3600);

#[tokio::test]
async fn one_fetch_serves_all_requests_until_the_token_expires() {
    for (lifetime, expected) in [(HOUR, "111"), (Duration::ZERO, "123")] {
        let server = Server::start(vec![sunny(Azure); 3]).await;
        let model = counting(keyless(&server, Azure, "m"), lifetime).build().unwrap();
        assert!(join_all([greet(&*model), greet(&*model)]).await.iter().all(Result::is_ok));
        greet(&*model).await.unwrap();
        let mut used: Vec<_> = tokens(&server).chars().collect();
        used.sort_unstable();
        assert_eq!(String::from_iter(used), expected);
        assert_eq!(server.last().headers.get("api-key"), None);
    }
}

#[tokio::test]
async fn a_refused_token_is_replaced_once_and_never_quoted() {
    let no = Canned::refusal(401, "Neither fetched-token-2 nor fetched-token-3 is valid");
    let server = Server::start([no.clone(), sunny(Azure), no.clone(), no]).await;
    let model = counting(keyless(&server, Azure, "m"), HOUR).build().unwrap();
    greet(&*model).await.unwrap();
    let error = greet(&*model).await.unwrap_err();
    assert!(error.message.contains("is valid") && !error.message.contains("fetched"), "{error}");
    assert_eq!(tokens(&server), "1223");
}

#[tokio::test]
async fn those_who_wait_for_a_fetch_share_its_failure() {
    let (server, fetches) = (Server::start([]).await, Arc::new(AtomicU32::new(0)));
    let counted = fetches.clone();
    let config = keyless(&server, Azure, "m").credentials(move || {
        counted.fetch_add(1, Relaxed);
        async {
            tokio::time::sleep(Duration::from_millis(5)).await;
            Err::<Credential, _>("not signed in")
        }
    });
    let model = config.build().unwrap();
    for result in join_all([greet(&*model), greet(&*model), greet(&*model)]).await {
        let error = result.unwrap_err();
        assert!(error.kind == ModelErrorKind::Lasting && error.message.contains("not signed in"));
    }
    assert_eq!((fetches.load(Relaxed), server.requests().len()), (1, 0));
}

#[tokio::test]
async fn vertex_serves_gemini_and_claude_each_in_its_own_format() {
    let models = "/v1/projects/shop/locations/eu/publishers";
    for (name, wire, path) in [
        ("gemini-3-pro", Gemini, "google/models/gemini-3-pro:streamGenerateContent?alt=sse"),
        ("claude-sonnet-5", Anthropic, "anthropic/models/claude-sonnet-5:streamRawPredict"),
    ] {
        let server = Server::start([sunny(wire)]).await;
        let config = keyless(&server, Vertex, name).project("shop").region("eu");
        assert_eq!(greet(&*counting(config, HOUR).build().unwrap()).await.unwrap().text, "Sunny ☀");
        let sent = server.last();
        assert_eq!((sent.path, &*tokens(&server)), (format!("{models}/{path}"), "1"));
        assert_eq!(sent.body.get("model"), None);
        assert_eq!(sent.body["anthropic_version"].is_string(), wire == Anthropic);
    }
}

#[cfg(unix)]
#[tokio::test]
async fn a_command_runs_in_its_folder_and_its_failure_is_told_without_its_output() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("token"), "from-a-command\n").unwrap();
    let server = Server::start([sunny(Anthropic)]).await;
    let run = async |program: &str, args: &[&str]| {
        let config = keyless(&server, Anthropic, "m").credentials_command(program, args.to_vec());
        greet(&*config.in_folder(folder.path()).build().unwrap()).await
    };
    run("cat", &["token"]).await.unwrap();
    assert_eq!(server.last().headers["x-api-key"], "from-a-command");
    for (program, args, why) in [
        ("sh", &["-c", "cat token; echo sign in first >&2; exit 3"][..], "3: sign in first"),
        ("cat", &["token", "token"], "printed neither one token nor JSON"),
        ("yes", &["from-a-command"], "it printed over 64 KiB"),
        ("./missing", &[], "missing` failed"),
    ] {
        let error = run(program, args).await.unwrap_err().message;
        assert!(error.contains(why) && !error.contains("from-a-command"), "{error}");
    }
}
