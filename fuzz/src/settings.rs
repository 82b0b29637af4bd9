//! Eval cases, durations and permission rules.

use std::fs;

use korch::evals::Eval;
use korch::file::CasesFile;
use korch::prelude::*;
use korch::{HumanDuration, Permissions, visible};

use crate::{owned, parts, samples};

/// Groups within groups are where a glob meets the limits of a regular expression.
fn deep_glob() -> String {
    format!("{}pay{}", "{a,b".repeat(99), "}".repeat(99))
}

pub fn case_files() -> Vec<String> {
    let mut files = samples(include_str!("../../docs/evals.md"), "yaml");
    files.push(include_str!("../../examples/cases/support_triage.yaml").into());
    let expect = json!({"never_calls": [deep_glob()]});
    files.push(json!({"cases": [{"name": "a", "objective": "b", "expect": expect}]}).to_string());
    files
}

/// A mistake in a file is told with the file's name.
pub fn cases(input: &[u8]) -> Option<()> {
    // A recording is a path, and no file is to be read but this one.
    let text = str::from_utf8(input).ok()?.replace("recording", "context").replace('\\', "");
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("cases.yaml");
    fs::write(&path, text).unwrap();
    let checked = CasesFile::load(&path).and_then(|file| {
        let tools = ["lookup_order", "refund", "transfer_to_repairs"];
        let tools = tools.map(|name| Connector::new(name, |_: Value| async { Ok("") }));
        let swarm = Swarm::builder().gateway(ScriptedGateway::new()).connectors(tools);
        let swarm = swarm.add(WorkerAgent::new("clerk").tools(["*"])).build().unwrap();
        Eval::new(&swarm, file.cases.clone()).check().map_err(|mistake| file.locate(&mistake))
    });
    let told = checked.err()?.to_string();
    assert!(told.contains("cases.yaml"), "{}", visible(&told));
    Some(())
}

pub fn durations() -> Vec<String> {
    owned(&["1h 30m", "1.5", "0.5days 3µs", "1e19", "18446744073709551615s 999ms 1ms"])
}

/// A duration that is written out is the same duration.
pub fn duration(input: &[u8]) -> Option<()> {
    let duration: HumanDuration = str::from_utf8(input).ok()?.parse().ok()?;
    assert_eq!(duration.to_string().parse(), Ok(duration));
    Some(())
}

/// A rule, a form feed and a tool's name.
pub fn rules() -> Vec<String> {
    let full = json!({"tool": "p[a-c]?", "when": {"to": 1.0}, "expires": "5m", "trusted": ["to"]});
    [json!("crm__{get,list}_*"), full, json!(deep_glob())].map(|it| format!("{it}\u{c}pay")).into()
}

/// A rule reads back, a plain name covers that tool alone, and a swarm takes a rule or refuses it.
pub fn rule(input: &[u8]) -> Option<()> {
    let [rule, tool] = parts(input)?;
    let rule: Rule = serde_json::from_str(rule).ok()?;
    assert_eq!(Rule::deserialize(json!(rule)).unwrap(), rule);
    let covers = rule.covers(tool);
    assert!(rule.tool().contains(['*', '?', '[', '{']) || covers == (rule.tool() == tool));
    let swarm = Swarm::builder().gateway(ScriptedGateway::new());
    let swarm = swarm.connector(Connector::new(tool, |_: Value| async { Ok("") }));
    let mut permissions = Permissions::default();
    permissions.ask.push(rule);
    swarm
        .add(WorkerAgent::new("clerk").tools(["*"]))
        .permissions(permissions)
        .build()
        .ok()
        .map(drop)
}
