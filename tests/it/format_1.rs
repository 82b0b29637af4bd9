//! What the first release wrote must open whole. The files in `tests/format_1` are its own, hold
//! every kind of entry that it had, and never change.

use std::fs;
use std::path::{Path, PathBuf};

use korch::journal::{Entry, RunEntry};
use korch::store::RunQuery;
use korch::{
    Connector, Decision, FnAgent, Message, Recording, Runs, ScriptedGateway, SqliteStore, Swarm,
    SwarmBuilder, Usage, Verdict, WorkerAgent,
};
use serde_json::{Value, json};
use tempfile::TempDir;

const EXPORTED: [&str; 2] = ["follow_up", "cancelled"];

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/format_1").join(name)
}

fn export_of(run: &str) -> PathBuf {
    fixture(&format!("{run}.jsonl"))
}

fn exported(recording: &Recording) -> String {
    let mut text = Vec::new();
    recording.export(&mut text).unwrap();
    String::from_utf8(text).unwrap()
}

fn swarm() -> SwarmBuilder {
    let tool = |name, result: String| {
        Connector::new(name, move |args: Value| std::future::ready(Ok(format!("{result} {args}"))))
    };
    Swarm::builder()
        .connector(tool("fetch", "A line of the invoice. ".repeat(20)).read_only())
        .connector(tool("peek", "private".into()).read_only())
        .connector(tool("pay", "paid".into()).destructive())
        .add(
            WorkerAgent::new("clerk").instructions("Pay invoices.").tools(["fetch", "peek", "pay"]),
        )
        .add(FnAgent::new("file", async |input| Ok(json!({"filed": input.output_of("clerk")}))))
        .edge("clerk", "file")
        .warning("the ledger is slow today")
        .before_model(async |request| {
            let mut prompt = request.prompt;
            if matches!(prompt.messages().last(), Some(Message::User(_))) {
                prompt.instructions += " Be exact.";
                prompt.messages_mut().push(Message::user("Amounts are in euros."));
            }
            Ok(Verdict::Change(prompt))
        })
        .after_call(async |result| {
            Ok(if result.tool == "peek" {
                Verdict::Reject("private".into())
            } else {
                Verdict::Pass
            })
        })
}

fn copy_of_store() -> (TempDir, Runs) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("runs.db");
    fs::copy(fixture("runs.db"), &path).unwrap();
    (folder, SqliteStore::open(path).unwrap().into())
}

#[tokio::test]
async fn the_store_and_the_exports_open_whole() {
    let (_folder, runs) = copy_of_store();
    let listed = runs.list(&RunQuery::default()).await.unwrap();
    let statuses: Vec<_> =
        listed.iter().map(|run| format!("{} {}", run.run_id, run.status)).collect();
    assert_eq!(
        statuses,
        ["cancelled cancelled", "paused paused", "follow_up completed", "first completed"]
    );
    assert_eq!(listed[3].labels["team"], "accounts");
    for run in EXPORTED {
        let recording = Recording::from_file(export_of(run)).unwrap();
        // An export of format 1 does not say which of the inherited words were the person's.
        let mut stored = runs.recording(run).await.unwrap().into_records();
        for record in &mut stored {
            if let Entry::Run(RunEntry::Inherited(inheritance)) = &mut record.entry {
                let inheritance = std::sync::Arc::make_mut(inheritance);
                assert!(std::mem::take(&mut inheritance.said).iter().eq(["Get ready."]));
            }
        }
        assert_eq!(stored, recording.records());
        let upgraded = exported(&recording);
        assert_eq!(upgraded.parse::<Recording>().unwrap(), recording);
        // Only the names of kinds, and the sentences that named steps, may be gone.
        for line in fs::read_to_string(export_of(run)).unwrap().lines().skip(1) {
            let record: Value = serde_json::from_str(line).unwrap();
            let said = record["entry"].as_object().filter(|entry| !entry.contains_key("named"));
            for text in said.into_iter().flat_map(|entry| entry.values()).flat_map(strings) {
                assert!(upgraded.contains(&text), "{run} has lost {text}");
            }
        }
    }
}

/// Each string within a value, as JSON.
fn strings(value: &Value) -> Vec<String> {
    match value {
        Value::String(_) => vec![value.to_string()],
        Value::Array(items) => items.iter().flat_map(strings).collect(),
        Value::Object(fields) => fields.values().flat_map(strings).collect(),
        _ => Vec::new(),
    }
}

#[tokio::test]
async fn a_stored_run_resumes() {
    let (_folder, runs) = copy_of_store();
    let [(run, pause)] = &runs.open_pauses(9).await.unwrap()[..] else { panic!("one should wait") };
    assert_eq!(pause.id, "a2eb7e6288999f16");
    runs.decide(run, pause, Decision::Approve).await.unwrap();
    let swarm = swarm().gateway(ScriptedGateway::new().say("Paid invoice 8.")).store(runs);
    let run = swarm.build().unwrap().resume(run).await.unwrap();
    assert_eq!(run.answer(), Some(&json!({"filed": "Paid invoice 8."})));
    assert_eq!(run.transcript("clerk")[3].text(), r#"paid {"amount":80}"#);
}

#[tokio::test]
async fn an_export_replays() {
    let run = swarm().check_replay(export_of("follow_up")).await.unwrap();
    assert_eq!(run.answer(), Some(&json!({"filed": "Paid invoice 7."})));
    assert_eq!(run.usage(), Usage::new(210, 16));
}
