//! The command on PostgreSQL and Temporal, which `.ci/suites/temporal` starts.

use std::path::Path;
use std::process::{Child, Command};

use serde_json::Value;

use crate::bench::{Bench, DEMO_SERVER, Outcome, wait_for};

fn variable(name: &str) -> String {
    std::env::var(name).map_err(|_| "run this by .ci/suites/temporal").unwrap()
}

/// The store as a user with a password, over TLS.
fn store_with_password() -> String {
    variable("KORCH_TEST_POSTGRES").replace("korch@", "secure:open%40sesame@") + "?sslmode=require"
}

/// A bench on the servers with a task queue of its own, and the option that names Temporal.
fn on_servers() -> (Bench, String) {
    let mut bench = Bench::new();
    let shop = Path::new(env!("CARGO_BIN_EXE_korch")).with_file_name("examples/shop_server");
    bench.env = vec![
        ("KORCH_STORE", variable("KORCH_TEST_POSTGRES")),
        ("TEMPORAL_TASK_QUEUE", rand::random::<u64>().to_string()),
        ("SHOP_SERVER", shop.display().to_string()),
    ];
    (bench, format!("--temporal {}", variable("KORCH_TEST_TEMPORAL")))
}

struct Worker(Child);

impl Worker {
    fn stop(mut self) {
        Command::new("sh").args(["-c", &format!("kill {}", self.0.id())]).status().unwrap();
        assert_eq!(self.0.wait().unwrap().code(), Some(0));
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

/// Runs a file and approves all that it asks. Returns the run's id, and each report without its
/// random ids and its times.
fn reports(bench: &Bench, file: &str, place: &str) -> (String, Vec<Value>) {
    let id = rand::random::<u64>().to_string();
    let mut reports = vec![bench.korch(&format!("run {file} --run-id {id} --json {place}")).json()];
    while let Some(pause) = reports.last().unwrap()["pauses"][0]["id"].as_str() {
        bench.korch(&format!("approve {id} {pause}")).exits(0);
        reports.push(bench.korch(&format!("resume {id} --json {place}")).json());
    }
    assert_eq!(reports.last().unwrap()["status"], "completed", "{file}: {reports:#?}");
    for report in &mut reports {
        report["run_id"] = Value::Null;
        for pause in report["pauses"].as_array_mut().unwrap() {
            pause["id"] = Value::Null;
            if let Some(run) = pause.pointer_mut("/untrusted/source/run") {
                *run = Value::Null;
            }
        }
        for decision in report["decisions"].as_array_mut().unwrap() {
            decision["pause"] = Value::Null;
            decision["at"] = Value::Null;
        }
    }
    (id, reports)
}

#[test]
#[ignore = "needs Temporal and PostgreSQL"]
fn temporal_gives_each_example_its_local_report_and_an_export_that_replays() {
    // A copy, since the coding agent changes its folder.
    let copy = tempfile::tempdir().unwrap();
    let copy_anew = || {
        let examples = Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples/.");
        let copied = Command::new("cp").arg("-R").arg(examples).arg(copy.path()).status();
        assert!(copied.unwrap().success());
    };
    copy_anew();
    let examples = std::fs::read_dir(&copy);
    let files = examples.unwrap().map(|entry| entry.unwrap().path().display().to_string());
    let files: Vec<_> = files.filter(|path| path.ends_with(".yaml")).collect();
    assert!(files.len() >= 4);
    for file in files.iter().map(|file| shlex::try_quote(file).unwrap()) {
        let (mut bench, place) = on_servers();
        let worker = Worker(bench.start(&format!("worker {file} {place}")));
        let (id, there) = reports(&bench, &file, &place);
        worker.stop();
        bench.write("run.jsonl", bench.korch(&format!("export {id}")).exits(0).stdout);

        copy_anew();
        bench.env.retain(|(name, _)| *name != "KORCH_STORE");
        assert_eq!(there, reports(&bench, &file, "").1, "{file}");
        let replayed =
            bench.korch(&format!("replay run.jsonl --file {file} --json")).exits(0).json();
        assert_eq!(replayed["outputs"], there.last().unwrap()["outputs"], "{file}");
    }
}

fn asking_swarm() -> String {
    format!(
        "objective: go\nmodel: m\n{DEMO_SERVER}\npermissions: {{ask: ['*']}}
agents: [{{id: a, tools: [demo__weather]}}]
models: {{m: {{provider: scripted, replies: {{a: [{{call: demo__weather, args: {{city: Austin}}}}, fine]}}}}}}"
    )
}

#[test]
#[ignore = "needs Temporal and PostgreSQL"]
fn temporal_keeps_a_decision_until_a_worker_comes() {
    let ((bench, place), id) = (on_servers(), rand::random::<u64>());
    bench.write("swarm.yaml", asking_swarm());
    let worker = Worker(bench.start(&format!("worker swarm.yaml {place}")));
    bench
        .korch(&format!("run swarm.yaml --run-id {id} {place}"))
        .exits(3)
        .says(&format!("resume {place}"));
    worker.stop();

    let show = || bench.korch(&format!("show {id} --json")).json();
    bench.korch(&format!("approve {id} {}", show()["pauses"][0]["id"])).exits(0);
    assert_eq!(show()["status"], "running");
    bench.korch(&format!("resume {id}")).exits(2).says("RUN_BUSY").says("--temporal");
    let _worker = Worker(bench.start(&format!("worker swarm.yaml {place}")));
    wait_for(|| show()["status"] == "completed");
}

#[test]
#[ignore = "needs Temporal and PostgreSQL"]
fn temporal_mistakes_are_named_with_nothing_run() {
    let (mut bench, place) = on_servers();
    bench.write("swarm.yaml", asking_swarm());
    bench.korch(&format!("run swarm.yaml --store runs.db {place}")).exits(2).says("postgres://");
    bench.korch("run swarm.yaml --task-queue q").exits(2).says("--temporal");
    bench.env.push(("TEMPORAL_NAMESPACE", "nowhere".into()));
    bench.korch(&format!("worker swarm.yaml {place}")).exits(2).says("no namespace `nowhere`");
    // The server speaks no TLS, and a key is never sent without it.
    bench.env.push(("TEMPORAL_API_KEY", "sesame-key".into()));
    let refused =
        bench.korch(&format!("run swarm.yaml {place}")).exits(2).says("https://127.0.0.1");
    assert!(!refused.stderr.contains("sesame"), "{refused:?}");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn postgres_serves_every_command_and_its_password_is_never_shown() {
    let (bench, id) = (Bench::with(&asking_swarm()), rand::random::<u64>());
    let korch = |line: String, store: &str| -> Outcome {
        let outcome = bench.korch(&format!("{line} --store '{store}'"));
        assert!(!format!("{outcome:?}").contains("sesame"), "{outcome:?}");
        outcome
    };
    let store = &store_with_password();
    korch(format!("run swarm.yaml --run-id {id}"), store).exits(3).says("postgres://secure@");
    let pause = korch(format!("show {id} --json"), store).json()["pauses"][0]["id"].clone();
    korch(format!("approve {id} {pause}"), store).exits(0);
    korch(format!("resume {id}"), store).exits(0).prints("fine");
    korch(format!("fork {id} --at 1 --run-id {id}-b"), store).exits(3);
    korch(format!("cancel {id}-b"), store).exits(0);
    korch(format!("runs --search {id}"), store).exits(0).prints("cancelled").prints("completed");
    korch(format!("export {id}"), store).exits(0).prints("Austin");
    korch(format!("delete {id}"), store).exits(0);
    korch(format!("show {id}"), store).exits(2).says("RUN_NOT_FOUND");
    korch("runs".into(), &store.replace("open", "shut")).exits(2).says("password authentication");
    korch("runs".into(), &store.replace("%40", "@")).exits(2).says("%40");
    korch("runs".into(), &store.replace("://", ":/")).exits(2).says("postgres://");
}
