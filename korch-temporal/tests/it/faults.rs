//! Three workers are each in the middle of side effects when something breaks.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use korch_core::Connector;
use korch_journal::{Decision, PauseKind, Status};
use korch_swarm::{RunHandle, SwarmBuilder};
use serde_json::Value;

use crate::fleet::{Fleet, Process};
use crate::support::{Model, fan_out, until};

const ITEMS: usize = 12;

fn note(folder: &Path, what: &str) {
    let mut ledger =
        std::fs::File::options().create(true).append(true).open(folder.join("ledger")).unwrap();
    ledger.write_all(format!("{what} {}\n", std::process::id()).as_bytes()).unwrap();
}

/// Each item is charged, which takes until the file `go` is there, and then shipped.
fn shop(folder: &Path) -> SwarmBuilder {
    let tool = |name: &'static str| {
        Connector::with_state(
            name,
            folder.to_owned(),
            move |folder: PathBuf, args: Value| async move {
                note(&folder, &format!("{name} {}", args["task"].as_str().unwrap()));
                while !folder.join("go").exists() {
                    tokio::time::sleep(Duration::from_millis(50)).await;
                }
                Ok("done")
            },
        )
    };
    let folder = folder.to_owned();
    let model =
        Model { on_request: Some(Box::new(move |what| note(&folder, what))), ..Model::default() };
    fan_out(model, &["charge", "ship"]).connectors(["charge", "ship"].map(tool))
}

struct Trial {
    fleet: Fleet,
    handle: RunHandle,
    doubted: Arc<Mutex<BTreeSet<String>>>,
}

impl Trial {
    /// Returns when every item is being charged.
    async fn begin(own_server: Option<&'static str>, timeout: u64) -> Self {
        let tune = |worker: korch_temporal::Worker| {
            worker.slots(ITEMS / 2).heartbeat_timeout(Duration::from_secs(timeout))
        };
        let fleet = Fleet::start(3, own_server, shop, tune).await;
        let doubted = Arc::new(Mutex::new(BTreeSet::new()));
        let seen = doubted.clone();
        let launch = fleet.swarm.run(ITEMS.to_string()).on(fleet.temporal.clone()).on_pause(
            move |_, pause| {
                if pause.kind == PauseKind::InDoubt && pause.tool.as_deref() == Some("charge") {
                    seen.lock()
                        .unwrap()
                        .insert(pause.args.unwrap()["task"].as_str().unwrap().to_owned());
                }
                async { Decision::Answer("it went through".into()) }
            },
        );
        let trial = Self { handle: launch.start().await.unwrap(), fleet, doubted };
        until(async || trial.ledger("charge").len() == ITEMS).await;
        trial
    }

    /// The item and the worker of each entry of one kind.
    fn ledger(&self, kind: &str) -> Vec<(String, u32)> {
        let text =
            std::fs::read_to_string(self.fleet.folder.path().join("ledger")).unwrap_or_default();
        let entries =
            text.lines().filter_map(|line| line.strip_prefix(kind)?.trim().split_once(' '));
        entries.map(|(item, worker)| (item.to_owned(), worker.parse().unwrap())).collect()
    }

    /// The worker that has the most items, and those items. The other two have room for them.
    fn busiest(&self) -> (&Process, BTreeSet<String>) {
        let charges = self.ledger("charge");
        let shares = self.fleet.workers.iter().map(|worker| {
            let own = charges.iter().filter(|(_, id)| *id == worker.id());
            (worker, own.map(|(item, _)| item.clone()).collect::<BTreeSet<_>>())
        });
        shares.max_by_key(|(_, items)| items.len()).unwrap()
    }

    fn go(&self) {
        std::fs::write(self.fleet.folder.path().join("go"), "").unwrap();
    }

    /// Checks that the run completes, that nothing was done twice, and what a person was asked.
    async fn end(mut self, in_doubt: BTreeSet<String>) {
        self.go();
        while self.handle.next_event().await.is_some() {}
        assert_eq!(self.handle.report().status, Status::Completed, "{:?}", self.handle.report());
        for kind in ["think0", "charge", "think1", "ship", "think2"] {
            let mut items: Vec<usize> =
                self.ledger(kind).iter().map(|(item, _)| item.parse().unwrap()).collect();
            items.sort_unstable();
            assert_eq!(items, Vec::from_iter(0..ITEMS), "{kind}");
        }
        assert_eq!(*self.doubted.lock().unwrap(), in_doubt);
    }
}

#[tokio::test]
#[ignore = "needs Temporal and PostgreSQL"]
async fn temporal_outlasts_a_killed_worker() {
    let trial = Trial::begin(None, 8).await;
    let (worker, cut_off) = trial.busiest();
    worker.signal("KILL");
    trial.end(cut_off).await;
}

#[tokio::test]
#[ignore = "needs Temporal and PostgreSQL"]
async fn temporal_fences_a_worker_that_froze_and_wakes() {
    let trial = Trial::begin(None, 8).await;
    let (worker, cut_off) = trial.busiest();
    worker.signal("STOP");
    until(async || *trial.doubted.lock().unwrap() == cut_off).await;
    // It wakes to calls that have returned, and would go on to ship.
    trial.go();
    worker.signal("CONT");
    trial.end(cut_off).await;
}

async fn crash_and_restart(server: &'static str) {
    let mut trial = Trial::begin(Some(server), 30).await;
    trial.fleet.server.as_mut().unwrap().crash();
    trial.go();
    tokio::time::sleep(Duration::from_secs(3)).await;
    trial.fleet.server.as_mut().unwrap().start().await;
    trial.end(BTreeSet::new()).await;
}

#[tokio::test]
#[ignore = "needs Temporal and PostgreSQL"]
async fn temporal_outlasts_a_crash_of_the_store() {
    crash_and_restart("postgres").await;
}

#[tokio::test]
#[ignore = "needs Temporal and PostgreSQL"]
async fn temporal_outlasts_a_crash_of_its_own() {
    crash_and_restart("temporal").await;
}
