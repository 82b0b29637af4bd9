//! `korch replay --update` and `korch preflight`.

use crate::bench::{Bench, DEMO_SERVER};

fn swarm(instructions: &str, more: &str) -> String {
    format!(
        "objective: Book
model: m
models: {{m: {{provider: scripted, replies: {{a: [{{call: demo__book, args: {{what: museum}}}}, done]}}}}}}
{DEMO_SERVER}
agents: [{{id: a, instructions: '{instructions}', tools: ['demo__*']}}]
{more}"
    )
}

#[test]
fn a_recording_is_renewed_for_new_wording_alone() {
    let bench = Bench::with(&swarm("Be kind.", ""));
    bench.korch("run swarm.yaml --run-id r").exits(3);
    let export = bench.korch("export r").stdout;
    bench.write("r.jsonl", &export);
    let replay = |option: &str| bench.korch(&format!("replay r.jsonl --file swarm.yaml {option}"));

    bench.write("swarm.yaml", swarm("Be kind!", "permissions: {allow: [demo__book]}"));
    replay("--update").exits(1).says("was asked about, and would now be let through");
    assert_eq!(bench.read("r.jsonl"), export);
    bench.write("swarm.yaml", swarm("Be kind!", ""));
    replay("").exits(1);
    replay("--update").exits(0).prints("-Be kind.\n+Be kind!").says("updated r.jsonl");
    replay("").exits(3);
    replay("--update").exits(0).says("is up to date");
}

#[test]
fn a_preflight_names_calls_and_runs_and_fails_for_a_run_that_is_stranded() {
    let bench = Bench::with(&swarm("", ""));
    bench.korch("run swarm.yaml --run-id r").exits(3);
    bench.write("new.yaml", swarm("", "permissions: {deny: [demo__book]}"));
    let found = bench.korch("preflight new.yaml").exits(0);
    found.prints(
        "demo__book: asked about then, denied now. Calls: 1.\n    run r: {\"what\":\"museum\"}",
    );
    bench.write("swarm.yaml", swarm("", "").replace("id: a", "id: b"));
    assert_eq!(
        bench.korch("preflight swarm.yaml --json").exits(1).json()["stranded"][0]["run"],
        "r"
    );
}
