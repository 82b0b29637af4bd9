//! `korch case` and `korch eval`.

use crate::bench::Bench;
use crate::model::{Model, say};

fn chat() -> (Model, Bench) {
    let model = Model::new(|request| {
        let messages = request["messages"].as_array()?.iter().filter(|it| it["role"] == "user");
        say(&messages.filter_map(|it| it["content"].as_str()).collect::<Vec<_>>().join("+"))
    });
    let bench = Bench::with(&format!("{}\nagents: [{{id: a, tools: [ask_human]}}]", model.yaml()));
    (model, bench)
}

#[test]
fn a_thread_becomes_a_case_of_its_turns() {
    let (model, bench) = chat();
    for message in ["one", "two"] {
        bench.korch(&format!("run swarm.yaml {message} --thread t --label user=ann")).exits(0);
    }
    bench.write("cases.yaml", "# Mine.\ncases:\n- {name: x, turns: [a, b], expect: {equals: a+b}}");
    bench.korch("case t --thread").exits(0);
    bench.korch("case t --thread").exits(2).says("already");
    bench.korch("case t new.yaml --thread").exits(0);
    assert!(bench.read("cases.yaml").starts_with("# Mine.\n"));

    let eval = "eval cases.yaml --file swarm.yaml --against swarm.yaml --junit junit.xml";
    bench.korch(eval).exits(0).prints("only noise").says("[4/4]");
    assert!(model.count() == 10 && bench.read("junit.xml").contains("tests=\"2\""));
    let runs = bench.korch("runs --json --label eval_case=t --label user=ann").exits(0).json();
    let run = runs[0]["run_id"].as_str().unwrap();
    bench.korch(&format!("show {run}")).exits(0).prints("one+two");
    bench.korch(&format!("fork {run} --at 1")).exits(2).says("rehearsal");
    let results = bench.korch("eval new.yaml --file swarm.yaml --json").exits(0).json();
    bench.korch(&format!("show {}", results["id"])).exits(0);
}

#[test]
fn a_mistake_is_named_with_its_line_before_any_model_is_called() {
    let (model, bench) = chat();
    for (last_line, why) in [
        ("expect: {contain: x}", "did you mean `contains`"),
        ("expect: {contains: 1.50}", "quotes"),
        ("expect: {max_steps: }", "no value"),
        ("tools: {ask_human: no, sorry}", "`sorry` has no result"),
        ("expect: {matches: '('}", "regex"),
        ("expect: {never_calls: [ask_humna]}", "did you mean `ask_human`"),
        ("expect: {max_cost_usd: -1}", "from 0 up"),
        ("decisions: {ask_human: maybe}", "no decision"),
        ("recording: gone.jsonl", "gone.jsonl"),
        ("turns: [a]", "not both"),
    ] {
        let first = "cases:\n  - {name: fine, objective: Go}\n  - name: b\n    objective: Go";
        bench.write("cases.yaml", format!("{first}\n    {last_line}\n"));
        bench.korch("eval cases.yaml --file swarm.yaml").exits(2).says("cases.yaml:5: ").says(why);
    }
    assert_eq!(model.count(), 0);
}
