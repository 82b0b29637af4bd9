//! `korch serve --http` as an A2A agent.

use std::process::Command;

use crate::bench::{Bench, DEMO_SERVER, Outcome};

const CLERK: &str = "
model: script
models:
  script:
    provider: scripted
    replies:
      clerk:
        - {call: demo__book, args: {what: museum}}
        - {call: wait_for, args: {signal: paid}}
        - {call: ask_human, args: {question: 'Anything else?'}}
        - All booked.
agents: [{id: clerk, tools: [demo__book, wait_for, ask_human]}]
";

#[test]
#[ignore = "needs the Python A2A client"]
fn the_python_client_goes_through_an_approval_a_reconnect_and_restarts() {
    let bench = Bench::with(&format!("{DEMO_SERVER}{CLERK}"));
    let mut python = Command::new(std::env::var("KORCH_TEST_A2A_PYTHON").unwrap());
    python.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/a2a/client.py"));
    python.arg(env!("CARGO_BIN_EXE_korch")).current_dir(bench.path(""));
    python.env("KORCH_STORE", bench.path("runs.db")).env("KORCH_SERVE_TOKEN", "test-token");
    Outcome::from(python.output().unwrap()).exits(0);
    assert_eq!(bench.read("bookings.txt"), "museum\n");
}
