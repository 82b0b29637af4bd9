//! What the command shows of scripts.

use crate::bench::{Bench, DEMO_SERVER};

#[test]
fn a_script_goes_on_in_another_process_and_its_calls_are_shown_under_it() {
    let bench = Bench::with(&format!(
        "objective: Book
model: m
models:
  m:
    provider: scripted
    replies:
      a:
        - call: run_code
          args:
            code: |
              await tools.demo__weather({{city: 'Bergen'}});
              await tools.demo__book({{what: 'museum'}});
        - done
{DEMO_SERVER}
agents: [{{id: a, code: true, tools: ['demo__*']}}]"
    ));
    bench.korch("run swarm.yaml --run-id r").exits(3);
    bench.korch("approve r --all").exits(0);
    bench.korch("resume r").exits(0);
    assert_eq!(bench.read("bookings.txt").lines().count(), 1);
    let shown =
        bench.korch("show r").prints("-> run_code await tools.demo__weather({city: 'Bergen'});\n");
    shown
        .prints("\n    #3 ")
        .prints("\n        -> demo__book {\"what\":\"museum\"}\n")
        .prints("\n#5 ");
}
