//! Memory and skills, from outside.

use serde_json::json;

use crate::bench::Bench;
use crate::model::{Model, call, say};

fn is_stored(bench: &Bench, text: &str) -> bool {
    std::fs::read_dir(bench.path("store")).unwrap().any(|file| {
        String::from_utf8_lossy(&std::fs::read(file.unwrap().path()).unwrap()).contains(text)
    })
}

#[test]
fn a_person_lists_and_deletes_notes() {
    let model = Model::new(|request| {
        let last = request["messages"].as_array()?.last()?;
        let text = format!("{} \x1b[2K\nnext", last["content"].as_str()?.lines().last()?);
        if last["role"] == "tool" { say("ok") } else { call("remember", &json!({"text": text})) }
    });
    let bench =
        Bench::with(&format!("{}\nagents: [{{id: a, memory: {{per: [user]}}}}]", model.yaml()));
    bench.korch("run swarm.yaml tea").exits(2).says("per `user`");
    bench.write("empty.pdf", "");
    bench.korch("run swarm.yaml tea --attach empty.pdf").exits(2).says("it is empty");
    for (user, tea) in [("ann", "OOLONG"), ("bert", "ASSAM"), ("cy", "SENCHA"), ("cy", "MATCHA")] {
        bench.korch(&format!("run swarm.yaml {tea} --label user={user}")).exits(0);
    }
    let notes = |options: &str| bench.korch(&format!("memory --json {options}")).exits(0).json();
    assert_eq!(notes("list --limit 1")[0]["labels"], json!({"user": "cy"}));
    let listed = bench.korch("memory --label user=ann").exits(0).prints("user=ann\n");
    assert!(!listed.prints("OOLONG \\u{1b}[2K\n    next\n").stdout.contains("ASSAM"));

    for unclear in ["delete", "delete --label user=", "delete --label user=cy --limit 1", "list x"]
    {
        bench.korch(&format!("memory {unclear}")).exits(2);
    }
    let berts = notes("--label user=bert")[0]["id"].clone();
    assert_eq!(notes(&format!("delete {berts}")), json!([berts]));
    bench.korch(&format!("memory delete {berts}")).exits(2).says("there is no note");
    bench.korch("memory delete --label user=cy").exits(0).says("notes removed: 2");
    assert!(is_stored(&bench, "OOLONG"));
    bench.korch("delete --label user=ann").exits(0).says("notes removed: 1");
    assert!(notes("") == json!([]) && !is_stored(&bench, "OOLONG"));
}

#[test]
fn check_says_why_a_skill_is_skipped() {
    let bench = Bench::with("model: ollama/m\nagents: [{id: a, skills: [skills]}]");
    bench.korch("check swarm.yaml --offline").exits(2).says("cannot be read");
    std::fs::create_dir_all(bench.path("skills/bills")).unwrap();
    bench.write("skills/bills/SKILL.md", "---\nname: bills\n---\n");
    bench.korch("check swarm.yaml --offline").exits(0).says("it has no `description`");
}
