//! Mistakes that are known before a run.

use korch::Place;
use korch::prelude::*;

use crate::support::*;

#[test]
fn each_mistake_is_named_and_placed() {
    let verdict = json!({"type": "object", "properties": {"ok": {"type": "boolean"}}});
    let base = || Swarm::builder().gateway(ScriptedGateway::new());
    let judges = |ids: &[&str]| {
        ids.iter().fold(base(), |swarm, id| {
            swarm.add(WorkerAgent::new(*id).output_schema(verdict.clone()))
        })
    };
    let (a, no) = (|| WorkerAgent::new("a"), || json!({"ok": false}));
    let tool = |name| Calls::default().tool(name);
    let cases = [
        (base(), Place::Swarm, "no agent"),
        (judges(&["a", "a"]), Place::Agent(1, "id"), "two agents"),
        (judges(&["a/b"]), Place::Agent(0, "id"), "a/b"),
        (Swarm::builder().add(a()), Place::Agent(0, "model"), "no model"),
        (base().add(a().model("absent")), Place::Agent(0, "model"), "absent"),
        (base().add(a().handoffs(["ghost"])), Place::Agent(0, "handoffs"), "ghost"),
        (base().add(a().tools(["[x"])), Place::Agent(0, "tools"), "[x"),
        (
            base().add(a().output_schema(json!({"type": 7}))),
            Place::Agent(0, "output"),
            "does not compile",
        ),
        (judges(&["b"]).add(a().for_each("b.items")), Place::Agent(1, "for_each"), "needs an edge"),
        (judges(&["a"]).edge("a", "ghost"), Place::Edge(0), "ghost"),
        (judges(&["a", "b"]).edge("a", "b").edge("b", "a"), Place::Edge(1), "no way out"),
        (judges(&["b"]).add(a()).edge_when("a", "b", no()), Place::Edge(0), "no `output`"),
        (judges(&["a", "b"]).edge_when("a", "b", json!({"okay": true})), Place::Edge(0), "okay"),
        (
            judges(&["a", "b"]).edge("a", "b").edge_when("b", "a", no()),
            Place::Answer,
            "ends in a loop",
        ),
        (
            judges(&["a", "b", "c"])
                .edge("a", "b")
                .edge("b", "c")
                .edge_when("b", "a", no())
                .edge_when("c", "b", no()),
            Place::Edge(3),
            "overlaps",
        ),
        (
            judges(&["a"]).limits(Limits::default().max_cost_usd(1.0)),
            Place::Limit("max_cost_usd"),
            "price",
        ),
        (
            judges(&["a"]).limits(Limits::default().concurrency(0)),
            Place::Limit("concurrency"),
            "more than 0",
        ),
        (judges(&["a"]).connectors([tool("t"), tool("t")]), Place::Tools, "two tools"),
        (judges(&["a"]).connector(tool("ask_human")), Place::Agent(0, "tools"), "korch's own"),
    ];
    for (swarm, place, named) in cases {
        let error = swarm.build().unwrap_err();
        assert!(error.place == place && error.message.contains(named), "{named}: {error:?}");
    }
}
