use crate::bench::{Bench, DEMO_SERVER};
use crate::model::{Model, call, say};

#[test]
fn the_starter_runs_in_an_empty_folder_and_is_never_overwritten() {
    let bench = Bench::new();
    bench.korch("init").exits(0).says("run swarm.yaml");
    bench.korch("check swarm.yaml").exits(0).prints("servers: 1, mounted tools: 1");
    bench.korch("run swarm.yaml").exits(0).says("is scripted").says("gave: sunny").prints("Austin");
    bench.write("swarm.yaml", "mine");
    bench.korch("init").exits(2).says("exists");
    assert_eq!(bench.read("swarm.yaml"), "mine");
}

#[test]
fn a_huge_attachment_meets_a_limit() {
    let bench = Bench::new();
    bench.korch("init").exits(0);
    for bytes in [(32 << 20) + 1, 64 << 30] {
        std::fs::File::create(bench.path("huge.png")).unwrap().set_len(bytes).unwrap();
        bench.korch("run swarm.yaml --image huge.png").exits(2).says("over 32 MiB");
        bench.korch("run swarm.yaml --attach huge.png").exits(2).says("over 32 MiB");
    }
}

#[test]
fn the_demo_runs_on_its_script_and_with_one_option_on_a_model() {
    let demo = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/demo.yaml");
    let demo = std::fs::read_to_string(demo).unwrap();
    let report =
        Bench::with(&demo).korch("run swarm.yaml --json").exits(0).says("is scripted").json();
    assert_eq!(report["outputs"].as_object().unwrap().len(), 3);

    let model = Model::new(|request| {
        let last = request["messages"].as_array()?.last()?;
        match request["tools"][0]["function"]["name"].as_str() {
            Some(tool) if last["role"] == "user" => {
                call(tool, &serde_json::json!({"city": "Bergen"}))
            }
            _ => say(last["content"].as_str()?),
        }
    });
    let real = format!("models:\n  real: {{provider: openai, name: m, base_url: '{}'}}", model.url);
    let run = Bench::with(&demo.replace("models:", &real)).korch("run swarm.yaml --model real");
    assert!(!run.exits(0).prints("rain, 9 °C").prints("Bryggen").stderr.contains("scripted"));
}

#[test]
fn a_mistake_is_shown_with_its_file_and_line_and_nothing_is_stored() {
    let bench = Bench::with("model: ollama/m\nagents:\n  - id: a\n    tols: []");
    for verb in ["run", "check", "graph"] {
        let refused = bench.korch(&format!("{verb} swarm.yaml")).exits(2);
        assert_eq!(
            refused.stderr,
            "error: swarm.yaml:4: unknown key `tols`; did you mean `tools`?\n"
        );
    }
    bench.korch("run nothing.yaml").exits(2).says("nothing.yaml: there is no such file");
    assert!(!bench.path("store").exists());
}

#[test]
fn check_looks_at_keys_and_tools_unless_it_is_offline() {
    let agents = "agents: [{id: a, tools: [demo__wether]}]";
    let bench = Bench::with(&format!("model: anthropic/m\n{DEMO_SERVER}\n{agents}"));
    bench.korch("check swarm.yaml --offline").exits(0).prints("not checked");
    bench.korch("check swarm.yaml").exits(2).says("swarm.yaml:1: ").says("ANTHROPIC_API_KEY");
    let checked = bench.korch("check swarm.yaml --model ollama/m").exits(2);
    checked.says("swarm.yaml:3: ").says("did you mean `demo__weather`?");
}

#[test]
fn a_graph_shows_every_kind_of_link_and_escapes_its_labels() {
    let bench = Bench::with(
        r#"model: anthropic/m
agents: [{id: end, delegates: ['a"b']}, {id: critic, output: {}}, {id: 'a"b'}]
edges: [[end, critic], {from: critic, to: end, when: {verdict: "no"}}]
answer: end"#,
    );
    let mermaid = r#"flowchart LR
    n0["end"]
    n1["critic"]
    n2["a#34;b"]
    n0 --> n1
    n1 -->|"again if verdict = #34;no#34;"| n0
    n0 -.->|"delegates"| n2
"#;
    assert_eq!(bench.korch("graph swarm.yaml").exits(0).stdout, mermaid);
    let dot = bench.korch("graph swarm.yaml --format dot").exits(0).prints(r#"n2 [label="a\"b"];"#);
    dot.prints("n0 -> n1;").prints(r#"n0 -> n2 [label="delegates", style=dashed];"#);
}

#[test]
fn the_schema_and_completions_are_printed() {
    let bench = Bench::new();
    assert_eq!(bench.korch("schema").exits(0).json()["additionalProperties"], false);
    for shell in ["bash", "zsh", "fish", "powershell"] {
        bench.korch(&format!("completions {shell}")).exits(0).prints("older-than");
    }
}

#[test]
fn a_chain_of_a_thousand_agents_that_share_an_anchor_runs() {
    let lines = |line: fn(usize) -> String| (1..1000).map(line).collect::<String>();
    let bench = Bench::with(&format!(
        "model: m\nmodels:\n m:\n  provider: scripted\n  replies:\n   a0: &ok [ok]\n{}\
         agents:\n- &agent {{id: a0, instructions: Pass it on.}}\n{}edges:\n{}",
        lines(|n| format!("   a{n}: *ok\n")),
        lines(|n| format!("- {{<<: *agent, id: a{n}}}\n")),
        lines(|n| format!("- [a{}, a{n}]\n", n - 1)),
    ));
    let report = bench.korch("run swarm.yaml go --json").exits(0).json();
    assert_eq!(report["outputs"].as_object().unwrap().len(), 1000);
}
