//! Servers and workers as processes of a test's own, which it can kill and freeze.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use korch_postgres::PostgresStore;
use korch_swarm::{Swarm, SwarmBuilder};
use korch_temporal::{Temporal, Worker};

use crate::support::{unique, until, variable};

const WORKER_FOLDER: &str = "KORCH_TEST_WORKER_FOLDER";

/// A child process, and the signal that ends it with all that it started.
pub struct Process(Child, &'static str);

impl Process {
    pub fn id(&self) -> u32 {
        self.0.id()
    }

    pub fn signal(&self, name: &str) {
        Command::new("sh").args(["-c", &format!("kill -{name} {}", self.id())]).status().unwrap();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.signal(self.1);
        self.0.wait().unwrap();
    }
}

/// One of the servers of `.ci/services`, which keeps its port and its state through a crash.
pub struct Server {
    name: &'static str,
    port: u16,
    process: Option<Process>,
    folder: PathBuf,
}

impl Server {
    pub async fn new(name: &'static str, parent: &Path) -> Self {
        let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let mut server = Self { name, port, process: None, folder: parent.join(name) };
        server.start().await;
        server
    }

    fn is_postgres(&self) -> bool {
        self.name == "postgres"
    }

    fn address(&self) -> String {
        let address = format!("127.0.0.1:{}", self.port);
        if self.is_postgres() { format!("postgres://korch@{address}/postgres") } else { address }
    }

    pub async fn start(&mut self) {
        let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("../.ci/services").join(self.name);
        let mut command = Command::new(script);
        command
            .arg(self.port.to_string())
            .arg(&self.folder)
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        // At SIGQUIT PostgreSQL writes nothing more, and has to recover as after a crash.
        self.process = Some(Process(
            command.spawn().unwrap(),
            if self.is_postgres() { "QUIT" } else { "KILL" },
        ));
        until(async || match self.is_postgres() {
            true => PostgresStore::connect(&self.address()).await.is_ok(),
            false => Temporal::connect(&self.address()).await.is_ok(),
        })
        .await;
    }

    pub fn crash(&mut self) {
        self.process = None;
    }
}

pub struct Fleet {
    pub swarm: Swarm,
    pub temporal: Temporal,
    pub workers: Vec<Process>,
    /// The server that is this test's own. The other one is shared.
    pub server: Option<Server>,
    pub folder: tempfile::TempDir,
}

impl Fleet {
    /// Starts the calling test again for each worker. There, this serves and never returns.
    pub async fn start(
        workers: usize,
        own_server: Option<&'static str>,
        swarm: impl FnOnce(&Path) -> SwarmBuilder,
        tune: impl FnOnce(Worker) -> Worker,
    ) -> Self {
        let connect = async |postgres: &str, temporal: &str, folder: &Path| {
            let store = PostgresStore::connect(postgres).await.unwrap();
            (
                swarm(folder).store(store).build().unwrap(),
                Temporal::connect(temporal).await.unwrap(),
            )
        };
        let [mut postgres, mut address] =
            ["KORCH_TEST_POSTGRES", "KORCH_TEST_TEMPORAL"].map(variable);
        if let Some(folder) = std::env::var_os(WORKER_FOLDER).map(PathBuf::from) {
            let (swarm, temporal) = connect(&postgres, &address, &folder).await;
            std::fs::write(folder.join(std::process::id().to_string()), "").unwrap();
            let orphaned = async {
                _ = tokio::task::spawn_blocking(|| std::io::stdin().lines().count()).await
            };
            let worker = tune(temporal.worker(&swarm).unwrap().grace(Duration::ZERO));
            std::process::exit(
                worker.serve(orphaned).await.inspect_err(|why| eprintln!("{why}")).is_err().into(),
            );
        }

        let folder = tempfile::tempdir().unwrap();
        std::fs::set_permissions(folder.path(), std::fs::Permissions::from_mode(0o711)).unwrap();
        let mut server = None;
        if let Some(name) = own_server {
            let own = server.insert(Server::new(name, folder.path()).await);
            *(if own.is_postgres() { &mut postgres } else { &mut address }) = own.address();
        }
        let (queue, test) = (unique(), std::thread::current());
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args([test.name().unwrap(), "--exact", "--ignored", "--nocapture"]);
        command.env(WORKER_FOLDER, folder.path()).env("TEMPORAL_TASK_QUEUE", &queue);
        command.env("KORCH_TEST_POSTGRES", &postgres).env("KORCH_TEST_TEMPORAL", &address);
        command.stdin(Stdio::piped()).stdout(Stdio::null());
        let workers: Vec<_> =
            (0..workers).map(|_| Process(command.spawn().unwrap(), "KILL")).collect();
        until(async || {
            workers.iter().all(|worker| folder.path().join(worker.id().to_string()).exists())
        })
        .await;
        let (swarm, temporal) = connect(&postgres, &address, folder.path()).await;
        Self { swarm, temporal: temporal.task_queue(queue), workers, server, folder }
    }
}
