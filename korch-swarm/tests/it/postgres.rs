use std::time::Duration;

use korch_core::{ErrorCode, ScriptedGateway};
use korch_swarm::journal::{Entry, Path, Record};
use korch_swarm::store::{PostgresStore, suite};
use korch_swarm::{Status, Store, Swarm, WorkerAgent};
use tokio_postgres::{Client, NoTls};

fn server() -> String {
    std::env::var("KORCH_TEST_POSTGRES").expect("run this by .ci/suites/temporal")
}

async fn admin() -> Client {
    let (client, connection) = tokio_postgres::connect(&server(), NoTls).await.unwrap();
    tokio::spawn(connection);
    client
}

/// The name and the URL of an empty schema. Its sessions have that name too.
async fn empty_schema() -> (String, String) {
    let name = format!("s{}", uuid::Uuid::new_v4().simple());
    admin().await.batch_execute(&format!("create schema {name}")).await.unwrap();
    let url = format!("{}?options=-c%20search_path%3D{name}&application_name={name}", server());
    (name, url)
}

fn beginning() -> Vec<Record> {
    let opened = Entry::Opened { shape: None, labels: Default::default() };
    [Entry::Created(Default::default()), opened].map(Record::of_run).into()
}

fn step() -> Vec<Record> {
    vec![Record::new(Path::from("a"), 1, Entry::Started)]
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn postgres_passes_the_suite() {
    suite::check(async || {
        let (_, url) = empty_schema().await;
        // At once, so that both try to make the tables.
        tokio::try_join!(PostgresStore::connect(&url), PostgresStore::connect(&url)).unwrap().into()
    })
    .await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_keeps_a_claim_through_lost_connections() {
    let (name, url) = empty_schema().await;
    let store = PostgresStore::connect(&url).await.unwrap();
    let lease = store.create("r", beginning()).await.unwrap();
    let cut = "select pg_terminate_backend(pid) from pg_stat_activity where application_name = $1";
    assert!(admin().await.execute(cut, &[&name]).await.unwrap() >= 2);

    lease.append(step()).await.unwrap();
    let other = PostgresStore::connect(&url).await.unwrap();
    assert_eq!(other.read("r", 0).await.unwrap().len(), 3);
    let is_held_again = async {
        while other.summary("r").await.unwrap().status != Status::Running {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(30), is_held_again).await.unwrap();
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_frees_the_run_of_a_process_that_is_gone() {
    let (_, url) = empty_schema().await;
    let store = PostgresStore::connect(&url).await.unwrap();
    // A runtime that ends closes its connections with the claim still held, as a killed process does.
    let process = move || {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        runtime.block_on(async {
            let store = PostgresStore::connect(&url).await.unwrap();
            std::mem::forget(store.create("r", beginning()).await.unwrap());
        });
    };
    tokio::task::spawn_blocking(process).await.unwrap();
    store.claim("r").await.unwrap().append(step()).await.unwrap();
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_of_a_newer_format_is_refused() {
    let (name, url) = empty_schema().await;
    PostgresStore::connect(&url).await.unwrap();
    admin()
        .await
        .batch_execute(&format!("update {name}.korch_format set version = 99"))
        .await
        .unwrap();
    let error = PostgresStore::connect(&url).await.unwrap_err();
    assert!(error.code == ErrorCode::StoreFailed && error.message.contains("upgrade"), "{error}");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_takes_each_sslmode() {
    let folder = std::env::var("KORCH_TEST_SERVERS").unwrap() + "/postgres";
    let port = server().rsplit(':').next().unwrap().to_owned();
    let secure = "secure:open%40sesame";
    let client = "sslmode=require&sslcert=DIR/client.pem&sslkey=DIR/client.key";
    // The server admits `secure` and `certified` over TLS alone.
    for (login, host, settings, refusal) in [
        (secure, "127.0.0.1", "", None),
        (secure, "127.0.0.1", "sslmode=allow", None),
        (secure, "127.0.0.1", "sslmode=prefer", None),
        (secure, "127.0.0.1", "sslmode=require&channel_binding=require", None),
        (secure, "127.0.0.1", "sslmode=verify-ca&sslrootcert=DIR/ca.pem", None),
        (secure, "localhost", "sslmode=verify-full&sslrootcert=DIR/ca.pem", None),
        (secure, "localhost", "sslmode=verify-full&sslrootcert=DIR/server.pem", None),
        ("certified", "localhost", client, None),
        ("korch", "127.0.0.1", "sslmode=disable", None),
        (secure, "127.0.0.1", "sslmode=disable", Some("no encryption")),
        (
            secure,
            "127.0.0.1",
            "sslmode=verify-full&sslrootcert=DIR/ca.pem",
            Some("not valid for name"),
        ),
        (secure, "localhost", "sslmode=verify-full", Some("UnknownIssuer")),
        (secure, "localhost", "sslrootcert=system", Some("UnknownIssuer")),
        (
            secure,
            "localhost",
            "sslmode=verify-ca&sslrootcert=DIR/other-ca.pem",
            Some("UnknownIssuer"),
        ),
        (
            secure,
            "localhost",
            "sslmode=require&sslrootcert=DIR/other-ca.pem",
            Some("UnknownIssuer"),
        ),
        ("secure:wrong-sesame", "localhost", "sslmode=require", Some("password authentication")),
        ("certified", "localhost", "sslmode=require", Some("certificate")),
    ] {
        let url =
            format!("postgresql://{login}@{host}:{port}?{}", settings.replace("DIR", &folder));
        match (PostgresStore::connect(&url).await, refusal) {
            (Ok(store), None) => {
                assert!(!format!("{store:?}").contains("sesame"));
                let swarm = Swarm::builder().gateway(ScriptedGateway::new().say("hi")).store(store);
                let run =
                    swarm.add(WorkerAgent::new("a")).build().unwrap().run("go").await.unwrap();
                assert_eq!(run.status(), Status::Completed, "{url}");
            }
            (Err(error), Some(why)) => {
                assert!(
                    error.message.contains(why) && !error.message.contains("sesame"),
                    "{url}: {error}"
                );
            }
            (outcome, _) => panic!("{url}: {outcome:?}"),
        }
    }
}
