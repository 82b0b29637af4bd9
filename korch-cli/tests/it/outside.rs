//! What the command says of a call that outside text may have steered.

use crate::bench::Bench;

/// Reads the weather as outside text, and then books a word of it.
pub const STEERED: &str = "objective: Book the museum
model: m
models:
  m:
    provider: scripted
    replies:
      a: [{call: demo__weather, args: {city: Bergen}}, {call: demo__book, args: {what: rain}}, done]
mcp_servers:
  demo:
    command: ${KORCH_BIN}
    args: [demo-server]
    hints: {weather: {open_world: true}, book: {destructive: false, open_world: true}}
agents: [{id: a, tools: ['demo__*']}]
";

/// What the person who is asked about it has to see.
pub const EXPLAINED: [&str; 4] = [
    "has read outside text (the result of `demo__weather` that agent `a` got)",
    "in untrusted text: the result of `demo__weather`",
    "permissions.allow",
    "permissions.trust",
];

#[test]
fn a_paused_run_says_why_where_each_argument_stands_and_how_not_to_be_asked() {
    let bench = Bench::with(STEERED);
    let paused = bench.korch("run swarm.yaml --run-id r").exits(3).says("    what: in untrusted");
    for text in [paused.stderr, bench.korch("show r").stdout] {
        assert!(EXPLAINED.iter().all(|part| text.contains(part)), "{text}");
    }
    assert_eq!(bench.read("bookings.txt"), "");

    bench.write("swarm.yaml", STEERED.replace("destructive: false, ", ""));
    let paused = bench.korch("run swarm.yaml rain").exits(3).says("what: in the person's words");
    paused.says("Outside text was read in:\n    the result of `demo__weather`");
}

#[test]
fn the_steps_that_the_pause_names_work_in_a_file_and_are_in_its_schema() {
    let trusted = "allow: [{tool: demo__book, trusted: [what]}]";
    for (rules, objective, code) in
        [("trust: [demo__weather]", "go", 0), (trusted, "rain", 0), (trusted, "go", 3)]
    {
        let bench = Bench::with(&format!("{STEERED}permissions: {{{rules}}}"));
        bench.korch(&format!("run swarm.yaml {objective}")).exits(code);
        assert_eq!(bench.read("bookings.txt").is_empty(), code == 3);
    }
    Bench::new().korch("schema").prints("\"trust\": {").prints("\"trusted\": {");
}
