//! Files that korch has written must stay readable. Those in `tests/format_1` hold every kind of
//! entry. Once a release has written this format they must not change; until then this writes them:
//!
//! ```sh
//! KORCH_WRITE_FIXTURES=1 cargo test -p korch-swarm --test it format_1::the_fixtures_hold
//! ```

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use korch_core::{
    Connector, Content, Finish, Image, Message, ModelError, ModelErrorKind, Reply, ScriptedGateway,
    ToolCall, Usage,
};
use korch_swarm::journal::Entry;
use korch_swarm::store::RunQuery;
use korch_swarm::{
    Decision, FnAgent, Recording, Runs, SqliteStore, Status, Swarm, SwarmBuilder, Verdict,
    WorkerAgent,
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

async fn write_fixtures() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("runs.db");
    let mut refusal = Reply::say("");
    (refusal.finish, refusal.usage) = (Finish::Refused("filtered".into()), Usage::new(90, 1));
    let mut thoughtful =
        Reply::calling([ToolCall::new("peek", "{}"), ToolCall::new("pay", "{no JSON")]);
    let reasoning =
        json!({"origin": "scripted", "text": "Check first.", "data": {"signature": "c2ln"}});
    (thoughtful.reasoning, thoughtful.usage) =
        (serde_json::from_value(reasoning).unwrap(), Usage::new(120, 15));
    let script = ScriptedGateway::new()
        .say("Ready.")
        .call("fetch", json!({"invoice": 7}))
        .reply(thoughtful)
        .fail(ModelError::new(ModelErrorKind::ContextFull, "too long"))
        .reply(refusal)
        .call("pay", json!({"amount": 70}))
        .say("Paid invoice 7.")
        .call("pay", json!({"amount": 80}))
        .call("pay", json!({"amount": 90}));
    let swarm = swarm().gateway(script).store(SqliteStore::open(&path).unwrap()).build().unwrap();
    let runs = swarm.runs().unwrap();

    drop(swarm.run("Get ready.").id("first").label("team", "accounts").await.unwrap());
    let scan = Image::from_bytes(b"GIF89a\x01\0\x01\0\0\0\0;").unwrap();
    let failed =
        swarm.run(Content::from("Pay invoice 7.").image(scan)).id("follow_up").after("first");
    let paused = failed.await.unwrap().resume().await.unwrap();
    paused
        .decide(&paused.pauses()[0], Decision::ApproveWith(json!({"amount": 69.5})))
        .await
        .unwrap();
    assert_eq!(paused.resume().await.unwrap().status(), Status::Completed);
    drop(swarm.run("Pay invoice 8.").id("paused").await.unwrap());
    drop(swarm.run("Pay invoice 9.").id("cancelled").await.unwrap());
    runs.cancel("cancelled").await.unwrap();

    fs::create_dir_all(fixture("")).unwrap();
    for run in EXPORTED {
        fs::write(export_of(run), exported(&runs.recording(run).await.unwrap())).unwrap();
    }
    drop((swarm, runs));
    fs::copy(path, fixture("runs.db")).unwrap();
}

fn copy_of_store() -> (TempDir, Runs) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("runs.db");
    fs::copy(fixture("runs.db"), &path).unwrap();
    (folder, SqliteStore::open(path).unwrap().into())
}

#[tokio::test]
async fn the_fixtures_hold_every_kind_of_entry() {
    if std::env::var_os("KORCH_WRITE_FIXTURES").is_some() {
        write_fixtures().await;
    }
    let mut held = BTreeSet::new();
    for run in EXPORTED {
        for record in Recording::from_file(export_of(run)).unwrap().records() {
            held.insert(
                serde_json::to_string(&record.entry).unwrap().split('"').nth(1).unwrap().to_owned(),
            );
        }
    }
    // The complaint about an unknown kind lists all the known ones.
    let complaint = serde_json::from_str::<Entry>("\"?\"").unwrap_err().to_string();
    assert_eq!(held, complaint.split('`').skip(3).step_by(2).map(str::to_owned).collect());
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
        let text = fs::read_to_string(export_of(run)).unwrap();
        for recording in [text.parse().unwrap(), runs.recording(run).await.unwrap()] {
            assert!(exported(&recording).lines().eq(text.lines()), "{run} has lost something");
        }
    }
}

#[tokio::test]
async fn a_stored_run_resumes() {
    let (_folder, runs) = copy_of_store();
    let [(run, pause)] = &runs.open_pauses(9).await.unwrap()[..] else { panic!("one should wait") };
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
