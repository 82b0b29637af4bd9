//! Side effects with no known end.

use std::process::Command;

use serde_json::json;

use crate::bench::{Bench, Outcome, wait_for};

/// A bench whose bookings never end: they go to a pipe that nobody reads.
fn hanging(call_timeout: &str, replies: &str) -> Bench {
    let bench = Bench::with(&format!(
        "objective: go\nmodel: m\nagents: [{{id: a, tools: [demo__book]}}]
permissions: {{allow: [demo__book]}}
mcp_servers: {{demo: {{command: '${{KORCH_BIN}}', args: [demo-server], call_timeout: {call_timeout}}}}}
models: {{m: {{provider: scripted, replies: {{a: [{replies}, done]}}}}}}"
    ));
    assert!(Command::new("mkfifo").arg(bench.path("bookings.txt")).status().unwrap().success());
    bench
}

const BOOK: &str = "{call: demo__book, args: {what: rent}}";
const IN_DOUBT: &str = "In doubt: the call of `demo__book` by agent `a` has no known end";

#[test]
fn a_completed_run_says_what_is_in_doubt_even_when_quiet() {
    let bench = hanging("1s", BOOK);
    let run = bench.korch("run swarm.yaml --run-id r --quiet").exits(0).says(IN_DOUBT).says("rent");
    assert_eq!(run.stdout, "done\n");
    bench.korch("show r").prints("ms, in doubt)").prints(IN_DOUBT);
    bench.korch("resume r --quiet").exits(0).says(IN_DOUBT);

    // The next turn asks about it, and its own report is the same live and from the store.
    let again = bench.read("swarm.yaml").replace("done]", &format!("done, {BOOK}, done]"));
    bench.write("swarm.yaml", again);
    let next = bench.korch("run swarm.yaml again --after r --run-id next --json").exits(3);
    assert_eq!(next.json(), bench.korch("show next --json").json());
    next.says("Earlier call by agent `a` in run r").says("Not known");
}

#[test]
fn a_call_after_one_with_no_known_end_shows_both() {
    let bench = hanging("1s", &format!("{BOOK}, {{call: demo__book, args: {{what: again}}}}"));
    let paused = bench.korch("run swarm.yaml --run-id r --json").exits(3);
    let pause = paused.json()["pauses"][0]["id"].clone();
    let paused = paused
        .says("wants to call `demo__book`, but an earlier call of it has no known end")
        .says(r#""what": "again""#)
        .says("Earlier call by agent `a`:\n    {\n      \"what\": \"rent\"")
        .says("To run it anyway:");
    assert!(!paused.stderr.contains("--reuse") && !paused.stderr.contains("was cut off while"));
    bench.korch(&format!("answer r {pause} --reuse")).exits(2).says("no earlier result");
    let twice = r#"'{"what": "rent", "what": "gas"}'"#;
    bench.korch(&format!("approve r {pause} --args {twice}")).exits(2).says("what");
    bench.korch(&format!("reject r {pause}")).exits(0);
    bench.korch("resume r").exits(0).says(IN_DOUBT);
    bench.korch("show r").prints("ms, rejected by ");
}

/// Starts the run, and waits until its call has begun.
fn start_booking(bench: &Bench) -> std::process::Child {
    let child = bench.start("run swarm.yaml --run-id r --json");
    wait_for(|| bench.korch("export r").stdout.contains("\"unsafe\""));
    child
}

#[test]
fn a_call_that_a_crash_cut_off_is_asked_about_as_itself() {
    let bench = hanging("60s", BOOK);
    let mut child = start_booking(&bench);
    child.kill().unwrap();
    child.wait().unwrap();
    bench.korch("show r").prints("run r: interrupted").prints(IN_DOUBT);
    let paused = bench.korch("resume r").exits(3).says("was cut off while calling `demo__book`");
    assert!(!paused.says("To run it again:").stderr.contains("Earlier call"));
}

#[test]
fn a_cancel_waits_for_a_side_effect_that_ends_in_time() {
    let bench = hanging("60s", BOOK);
    let run = start_booking(&bench);
    let cancel = bench.start("cancel r");
    wait_for(|| bench.korch("show r --json").json()["status"] == "cancelled");
    assert_eq!(bench.read("bookings.txt"), "rent\n");
    let cancel = Outcome::from(cancel.wait_with_output().unwrap()).exits(0).says("r: cancelled");
    assert!(!cancel.stderr.contains("In doubt"), "{cancel:?}");
    let report = Outcome::from(run.wait_with_output().unwrap()).exits(1).json();
    assert_eq!(report["in_doubt"], json!([]));
    bench.korch("show r").prints("gets the result of demo__book");
}
