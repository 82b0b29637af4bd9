use korch::{Connector, ScriptedGateway, SqliteStore, Swarm, ToolOutput, WorkerAgent};
use serde_json::{Value, json};

use crate::bench::{Bench, wait_for};

pub fn calling(tool: &str, args: &str, answer: &str) -> String {
    format!(
        "objective: go\nmodel: m\nagents: [{{id: a, tools: [sleep, wait_for]}}]\nmodels:
  m: {{provider: scripted, replies: {{a: [{{call: {tool}, args: {args}}}, {answer}]}}}}
  other: {{provider: scripted, replies: {{a: [{{call: {tool}, args: {args}}}, other]}}}}"
    )
}

fn waiting(answer: &str) -> String {
    calling("wait_for", "{signal: ci}", answer)
}

fn answer_of(bench: &Bench, run: &str) -> Value {
    bench.korch(&format!("show {run} --json")).json()["answer"].take()
}

#[test]
fn a_sleeping_run_says_until_when_and_asks_for_no_decision() {
    let bench = Bench::with(&calling("sleep", "{duration: 3h}", "done"));
    bench.korch("check swarm.yaml").exits(0);
    let run = bench.korch("run swarm.yaml --run-id r").exits(3);
    let run = run.says("sleeps until 2").says("(in 3 h)").says("resume --due --watch");
    for word in ["approve", "reject", "decide", "person"] {
        assert!(!run.stderr.contains(word), "{run:#?}");
    }
    bench.korch("approve r --all").exits(2);
    bench.korch("resume --due").exits(0).says("no run can go on");
}

#[test]
fn a_signal_reaches_a_run_or_the_turn_of_a_thread() {
    let bench = Bench::with(&waiting("done"));
    bench.korch("run swarm.yaml --run-id r --thread t").exits(3).says("signal r ci");
    bench.korch("signal nobody ci").exits(2).says("RUN_NOT_FOUND");
    bench.korch("signal r ci green").exits(2).says("not JSON");
    bench.korch("signal r '' 1").exits(2).says("name");
    bench.korch("signal r cd").exits(0).says("does not wait for `cd`");
    bench.korch(r#"signal --thread t ci '"GREEN"'"#).exits(0).says("has the signal");
    let shown = bench.korch("show r");
    assert!(!shown.stdout.contains("To send it"), "{shown:#?}");
    assert_eq!(bench.korch("resume --due --json").exits(0).json()["answer"], "done");
    bench.korch("show r").prints("GREEN");
    bench.korch("signal r ci").exits(2).says("completed");
    bench.korch("signal --thread t ci").exits(2).says("no turn under way");
}

#[test]
fn due_runs_go_on_with_their_own_files_and_models_whatever_is_wrong_with_another() {
    let bench = Bench::with(&waiting("done"));
    bench.write("gone.yaml", waiting("never"));
    let runs = [
        ("a", "gone.yaml"),
        ("b", "swarm.yaml"),
        ("c", "swarm.yaml --model other"),
        ("d", "gone.yaml"),
    ];
    for (run, file) in runs {
        bench.korch(&format!("run {file} --run-id {run}")).exits(3);
        bench.korch(&format!("signal {run} ci")).exits(0);
    }
    std::fs::remove_file(bench.path("gone.yaml")).unwrap();
    let resumed = bench.korch("resume --due").exits(1);
    assert_eq!(resumed.stderr.matches("gone.yaml cannot go on").count(), 1, "{resumed:#?}");
    let answers = ["a", "b", "c"].map(|run| answer_of(&bench, run));
    assert_eq!(answers, [Value::Null, json!("done"), json!("other")]);
    bench.korch("resume b --watch").exits(2);
}

#[cfg(unix)]
#[test]
fn a_watch_follows_changes_to_a_file_and_ends_at_a_signal() {
    use rustix::process::{Pid, Signal, kill_process};

    let bench = Bench::with(&waiting("old"));
    for run in ["a", "b"] {
        bench.korch(&format!("run swarm.yaml --run-id {run}")).exits(3);
    }
    let watch = bench.start("resume --due --watch");
    for (run, answer) in [("a", "old"), ("b", "new")] {
        bench.write("swarm.yaml", waiting(answer));
        bench.korch(&format!("signal {run} ci")).exits(0);
        wait_for(|| !answer_of(&bench, run).is_null());
        assert_eq!(answer_of(&bench, run), answer);
    }
    kill_process(Pid::from_child(&watch), Signal::TERM).unwrap();
    let ended = crate::bench::Outcome::from(watch.wait_with_output().unwrap());
    ended.exits(143).says("run b: completed");
}

#[test]
fn the_console_and_a_served_swarm_wake_the_runs_of_their_own_file_alone() {
    for command in ["ui --port 0", "serve swarm.yaml --http --port 0"] {
        let bench = Bench::with(&waiting("done"));
        bench.write("other.yaml", waiting("done"));
        for run in ["other", "swarm"] {
            bench.korch(&format!("run {run}.yaml --run-id {run}")).exits(3);
            bench.korch(&format!("signal {run} ci")).exits(0);
        }
        let mut server = bench.start(command);
        wait_for(|| answer_of(&bench, "swarm") == "done");
        assert_eq!(answer_of(&bench, "other"), Value::Null);
        server.kill().unwrap();
        server.wait().unwrap();
    }
}

#[tokio::test]
async fn a_pending_call_gets_its_result_by_its_key() {
    let bench = Bench::new();
    let (keys, key) = std::sync::mpsc::channel();
    let render = Connector::with_context("render", move |call, _: Value| {
        keys.send(call.result_key().unwrap()).unwrap();
        async { Ok(ToolOutput::pending()) }
    });
    let swarm = Swarm::builder()
        .gateway(ScriptedGateway::new().call("render", json!({})).say("done"))
        .connector(render)
        .add(WorkerAgent::new("a").tools(["render"]))
        .store(SqliteStore::open(bench.path("store/runs.db")).unwrap())
        .build()
        .unwrap();
    drop(swarm.run("go").id("r").await.unwrap());
    let shown = bench.korch("show r").prints("waits for the result of `render`");
    assert!(!shown.stdout.contains("approve"), "{shown:#?}");
    assert!(!shown.prints("A program started this run").stdout.contains("korch resume"));
    bench.korch("result wrong@r ready").exits(2).says("no call has this key");
    let given = bench.korch(&format!("result {} 'it is ready'", key.recv().unwrap())).exits(0);
    assert!(!given.says("A program started this run").stderr.contains("korch resume"));
    drop(swarm.resume("r").await.unwrap());
    bench.korch("show r").prints("it is ready").prints("run r: completed");
}
