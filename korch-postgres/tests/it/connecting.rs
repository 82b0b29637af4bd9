//! The ways to a server: TLS, libpq's variables and password file, several hosts, and a pooler.

use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command};

use korch_journal::store::Store;
use korch_postgres::PostgresStore;

use crate::proxy::Proxy;
use crate::support::{
    Database, beginning, cancelled, client, drain, fails_saying, server_port, step, until, variable,
};

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_takes_each_sslmode() {
    let folder = variable("KORCH_TEST_SERVERS") + "/postgres";
    let port = server_port();
    let database = Database::new().await;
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
        let url = format!(
            "postgresql://{login}@{host}:{port}/{}?{}",
            database.name,
            settings.replace("DIR", &folder)
        );
        match (PostgresStore::connect(&url).await, refusal) {
            (Ok(store), None) => {
                assert!(!format!("{store:?}").contains("sesame"));
                store.create(&url, beginning()).await.unwrap();
            }
            (Err(error), Some(why)) => {
                assert!(
                    error.message.contains(why) && !error.message.contains("sesame"),
                    "{url}: {error}"
                );
            }
            (other, _) => panic!("{url}: {other:?}"),
        }
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_is_found_by_the_environment_alone() {
    // The test starts itself again, since a process cannot safely set its own variables.
    if std::env::var_os("KORCH_TEST_CHILD").is_some() {
        let store = PostgresStore::connect("postgres://").await.unwrap();
        store.create("r", beginning()).await.unwrap();
        return;
    }
    let database = Database::new().await;
    let home = tempfile::tempdir().unwrap();
    let passfile = home.path().join(".pgpass");
    let port = server_port().to_string();
    std::fs::write(&passfile, format!("localhost:{port}:*:secure:open@sesame\n")).unwrap();
    let mut child = Command::new(std::env::current_exe().unwrap());
    child.args([std::thread::current().name().unwrap(), "--exact", "--ignored"]).env_clear();
    child.env("KORCH_TEST_CHILD", "1").env("HOME", home.path()).env("PGUSER", "secure");
    child.env("PGHOST", "localhost").env("PGPORT", port).env("PGDATABASE", &database.name);

    for (mode, says) in [(0o644, "chmod 600"), (0o600, "1 passed")] {
        std::fs::set_permissions(&passfile, PermissionsExt::from_mode(mode)).unwrap();
        let output = String::from_utf8(child.output().unwrap().stdout).unwrap();
        assert!(output.contains(says), "{output}");
    }
    database.store().await.summary("r").await.unwrap();
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_is_reached_past_a_host_that_is_silent() {
    let database = Database::new().await;
    let silent = Proxy::new(&database).await;
    silent.freeze();
    let second = format!(",127.0.0.1:{}/{}?connect_timeout=2", server_port(), database.name);
    let url = silent.url.replace(&format!("/{}", database.name), &second);
    PostgresStore::connect(&url).await.unwrap().create("r", beginning()).await.unwrap();
}

struct PgBouncer {
    process: Child,
    port: u16,
}

impl PgBouncer {
    async fn start(database: &Database, setting: &str) -> Self {
        let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../.ci/services/pgbouncer");
        let folder = tempfile::tempdir().unwrap();
        let arguments = [
            &port.to_string(),
            folder.path().to_str().unwrap(),
            &server_port().to_string(),
            &database.name,
            setting,
        ];
        let bouncer = Self { process: Command::new(script).args(arguments).spawn().unwrap(), port };
        until(async || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok()).await;
        bouncer
    }

    fn url(&self, mode: &str) -> String {
        format!("postgres://korch@127.0.0.1:{}/{mode}", self.port)
    }
}

impl Drop for PgBouncer {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).unwrap();
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL and PgBouncer"]
async fn postgres_behind_a_pooler_of_transactions_is_refused_with_nothing_left_behind() {
    let database = Database::new().await;
    for setting in ["server_round_robin = 0", "server_round_robin = 1"] {
        let bouncer = PgBouncer::start(&database, setting).await;
        let url = bouncer.url("transaction");
        // Each round finds one more session in the pool.
        let mut clients = Vec::new();
        for _ in 0..4 {
            fails_saying(PostgresStore::connect(&url).await, "pool_mode = session");
            clients.push(client(&url).await);
            for sql in ["begin", "commit"] {
                for client in &clients {
                    client.batch_execute(sql).await.unwrap();
                }
            }
        }
        assert_eq!(database.advisory_locks().await, 0);
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL and PgBouncer"]
async fn postgres_works_behind_a_pooler_of_sessions() {
    let database = Database::new().await;
    let bouncer = PgBouncer::start(&database, "").await;
    for run in ["first", "second"] {
        let store = PostgresStore::connect(&bouncer.url("session")).await.unwrap();
        store.create(run, beginning()).await.unwrap().append(step()).await.unwrap();
        let watch = store.watch(run);
        drain(&watch).await;
        store.deliver(run, cancelled()).await.unwrap();
        watch.changed().await;
    }
    until(async || database.advisory_locks().await == 0).await;
}
