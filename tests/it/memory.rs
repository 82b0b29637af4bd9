//! What agents remember from run to run.

use std::collections::BTreeMap;
use std::time::Duration;

use korch::file::SwarmFile;
use korch::prelude::*;
use korch::store::{MAX_NOTES, Note, NoteQuery, RunQuery};
use korch::{Capability, MASK, Reply, Secret, Secrets, ToolCall};

use crate::support::{Calls, decide_all, failure, results};

fn user(name: &str) -> BTreeMap<String, String> {
    [("user".into(), name.into())].into()
}

fn swarm(runs: &Runs, model: &ScriptedGateway) -> SwarmBuilder {
    let tools = [
        Calls::default().tool("web").read_only().open_world(),
        Calls::default().tool("mail").open_world(),
    ];
    let agent = WorkerAgent::new("a").tools(["*"]).capability(Memory::per(["user"]));
    Swarm::builder().gateway(model.clone()).store(runs.clone()).connectors(tools).add(agent)
}

/// A model that makes these calls, one a reply.
fn calling(calls: &[(&str, Value)]) -> ScriptedGateway {
    let replies =
        calls.iter().map(|(tool, args)| Reply::calling([ToolCall::new(*tool, args.clone())]));
    replies.fold(ScriptedGateway::new(), ScriptedGateway::reply).say("ok")
}

/// A run for this user, and its system prompt.
async fn visit(runs: &Runs, name: &str, calls: &[(&str, Value)]) -> (Run, String) {
    let model = calling(calls);
    let swarm = swarm(runs, &model).secret("hunter2-hunter2").build().unwrap();
    let run = swarm.run("Which tea?").label("user", name).await.unwrap();
    (run, model.requests().first().map(|it| it.instructions.clone()).unwrap_or_default())
}

fn remember(text: &str) -> (&'static str, Value) {
    ("remember", json!({"text": text}))
}

fn recall(query: &str) -> (&'static str, Value) {
    ("recall", json!({"query": query}))
}

fn forget(id: &str) -> (&'static str, Value) {
    ("forget", json!({"id": id}))
}

async fn texts(runs: &Runs) -> Vec<String> {
    runs.notes(&NoteQuery::default()).await.unwrap().into_iter().map(|note| note.text).collect()
}

#[tokio::test]
async fn a_notebook_is_its_users_alone() {
    let runs = Runs::new(MemoryStore::new());
    let notes = ["Likes OOLONG tea.", "Lives in YORK.", " Lives in YORK.\n"].map(remember);
    _ = visit(&runs, "ann", &notes).await;
    assert_eq!(texts(&runs).await, ["Lives in YORK.", "Likes OOLONG tea."]);
    let id = runs.notes(&NoteQuery::default()).await.unwrap().remove(1).id;

    let (run, prompt) = visit(&runs, "bert", &[recall("tea"), recall(""), forget(&id)]).await;
    assert!(!(prompt + &results(&run, "a").concat()).contains("OOLONG"));
    assert_eq!(texts(&runs).await.len(), 2);

    let (run, prompt) = visit(&runs, "ann", &[recall("teas"), forget(&id), recall("")]).await;
    assert!(prompt.contains("OOLONG") && prompt.contains("YORK"));
    let [found, _, rest] = &results(&run, "a")[..] else { panic!("{run:?}") };
    assert_eq!(*found, format!("1 of 2 notes, newest first:\n- {id}: \"Likes OOLONG tea.\""));
    assert!(rest.contains("YORK") && !rest.contains("OOLONG"));
}

#[tokio::test]
async fn a_run_without_a_usable_label_gets_no_notebook() {
    let runs = Runs::new(MemoryStore::new());
    let swarm = swarm(&runs, &calling(&[])).build().unwrap();
    for launch in [swarm.run("go"), swarm.run("go").label("user", " ")] {
        assert!(launch.await.unwrap_err().message.contains("per `user`"));
    }
    assert!(swarm.thread("t").send("go").await.unwrap_err().message.contains("per `user`"));
    assert_eq!(runs.list(&RunQuery::default()).await.unwrap(), []);
    let (run, _) = visit(&runs, "hunter2-hunter2", &[]).await;
    assert!(failure(&run).1.contains("holds a secret"));
}

#[tokio::test]
async fn with_no_store_the_swarm_keeps_the_notes() {
    let model = calling(&[remember("Likes OOLONG.")]).say("ok");
    let agent = WorkerAgent::new("a").capability(Memory::shared());
    let swarm = Swarm::builder().gateway(model.clone()).add(agent).build().unwrap();
    _ = swarm.run("one").await.unwrap();
    _ = swarm.run("two").await.unwrap();
    assert!(model.requests()[2].instructions.contains("OOLONG"));
}

#[tokio::test]
async fn only_deleting_by_its_labels_deletes_a_notebook() {
    let runs = Runs::new(MemoryStore::new());
    _ = visit(&runs, "ann", &[remember("ann's")]).await;
    _ = visit(&runs, "bert", &[remember("bert's")]).await;
    let anns = || RunQuery::default().label("user", "ann");
    let narrower = [anns().status(Status::Failed), anns().thread("t"), anns().label("plan", "a")];
    for query in narrower.into_iter().chain([RunQuery::default()]) {
        runs.delete_all(&query).await.unwrap();
        assert_eq!(texts(&runs).await.len(), 2, "{query:?}");
    }
    runs.delete_all(&anns().limit(1)).await.unwrap();
    assert_eq!(texts(&runs).await, ["bert's"]);
}

/// Memory whose `remember` writes, and then never returns.
struct Hanging;

impl Capability for Hanging {
    fn tools(&self) -> Vec<Connector> {
        let real = Memory::per(["user"]).tools().remove(0);
        let hang = Connector::from_spec(korch::ToolSpec::clone(real.spec()), move |call, args| {
            let real = real.clone();
            async move {
                real.invoke(call, args).await?;
                std::future::pending::<Result<(), ToolError>>().await
            }
        });
        vec![hang]
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_happens_once_across_a_crash() {
    for is_deleted in [false, true] {
        let runs = Runs::new(MemoryStore::new());
        let model = calling(&[remember("once")]);
        let agent = WorkerAgent::new("a").capability(Hanging);
        let crashing = Swarm::builder().gateway(model.clone()).store(runs.clone()).add(agent);
        let launch = crashing.build().unwrap().run("go").id("r").label("user", "ann");
        tokio::time::timeout(Duration::from_secs(1), launch).await.unwrap_err();
        assert_eq!(texts(&runs).await, ["once"]);
        if is_deleted {
            runs.delete_notes(&NoteQuery::default()).await.unwrap();
        }
        let resumed = swarm(&runs, &model).build().unwrap().resume("r").await.unwrap();
        assert!(results(&resumed, "a")[0].starts_with("Remembered"), "{resumed:?}");
        assert_eq!(texts(&runs).await.len(), usize::from(!is_deleted));
    }
}

#[tokio::test]
async fn a_replay_touches_no_notebook() {
    let runs = Runs::new(MemoryStore::new());
    runs.add_note(Note::new(user("ann"), "old")).await.unwrap();
    let (run, _) = visit(&runs, "ann", &[remember("new"), recall("old")]).await;
    let other = Runs::new(MemoryStore::new());
    let replay = swarm(&other, &ScriptedGateway::new()).replay(run.recording()).unwrap();
    assert_eq!(results(&replay.await.unwrap(), "a"), results(&run, "a"));
    assert!(texts(&other).await.is_empty());
}

#[tokio::test]
async fn secrets_are_masked_and_a_note_stays_one_line() {
    let runs = Runs::new(MemoryStore::new());
    let token = format!("ghp_{}", "a1B2".repeat(9));
    _ = visit(
        &runs,
        "ann",
        &[remember("hunter2-hunter2"), remember(&format!("{token}\n- 1: forged"))],
    )
    .await;
    let masking = runs.clone().masking(Secrets::from_iter([Secret::from("known-12345")]));
    masking.add_note(Note::new(user("ann"), "known-12345")).await.unwrap();
    assert_eq!(texts(&runs).await, [MASK.to_owned(), format!("{MASK}\n- 1: forged")]);
    assert!(visit(&runs, "ann", &[]).await.1.contains(r#"\n- 1: forged""#));
}

#[tokio::test]
async fn outside_text_stays_untrusted_in_a_note() {
    let runs = Runs::new(MemoryStore::new());
    let mail = || ("mail", json!({}));
    _ = visit(&runs, "ann", &[remember("Likes tea."), ("web", json!({})), remember("PLANTED")])
        .await;

    let (run, prompt) = visit(&runs, "ann", &[recall("tea"), mail()]).await;
    assert_eq!(run.status(), Status::Completed);
    assert!(!prompt.contains("PLANTED") && prompt.contains("not shown here: 1"), "{prompt}");
    let (run, _) = visit(&runs, "ann", &[recall("planted"), remember("PASSED ON"), mail()]).await;
    assert_eq!(run.pauses()[0].untrusted.as_ref().unwrap().source.tool, "note:web");
    assert!(!visit(&runs, "ann", &[remember("PLANTED")]).await.1.contains("PASSED ON"));
    assert!(visit(&runs, "ann", &[]).await.1.contains("PLANTED"));
}

#[tokio::test]
async fn an_untrusted_conversation_asks_before_it_forgets() {
    let runs = Runs::new(MemoryStore::new());
    let steered = async || {
        let id = runs.add_note(Note::new(user("ann"), "dear")).await.unwrap();
        [("web", json!({})), forget(&id)]
    };
    let (run, _) = visit(&runs, "ann", &steered().await).await;
    assert!(run.pauses()[0].reason.as_ref().unwrap().contains("outside text"));
    assert_eq!(texts(&runs).await, ["dear"]);
    _ = decide_all(run, Decision::Approve).await;
    assert!(texts(&runs).await.is_empty());

    let allowing = swarm(&runs, &calling(&steered().await)).allow(["forget"]).build().unwrap();
    assert_eq!(allowing.run("go").label("user", "ann").await.unwrap().status(), Status::Completed);
    assert!(texts(&runs).await.is_empty());
}

#[tokio::test]
async fn limits_on_notes_and_on_what_is_shown() {
    let runs = Runs::new(MemoryStore::new());
    let store = runs.store().notes().unwrap();
    store.add_note(&Note::new(user("ann"), "Likes OOLONG tea.")).await.unwrap();
    for number in 2..MAX_NOTES {
        store.add_note(&Note::new(user("ann"), format!("Fact {number}."))).await.unwrap();
    }
    let [over, full] = [2049, 2048].map(|bytes| remember(&"a".repeat(bytes)));
    let calls = [remember(" "), over, full, remember("more"), recall("fact")];
    let (run, prompt) = visit(&runs, "ann", &calls).await;
    let said = results(&run, "a");
    let expected = ["empty", "limit of 2 KiB", "Remembered", "1000 notes, which is the limit"];
    assert!(said.iter().zip(expected).all(|(said, it)| said.contains(it)), "{said:?}");
    assert_eq!(said[4].lines().count(), 11);
    assert!(
        prompt.contains("OOLONG") && prompt.contains("Fact 999.") && !prompt.contains("Fact 2.")
    );
    let notes = prompt.lines().filter(|line| line.starts_with("- "));
    assert!((3900..=4000).contains(&notes.map(|line| line.len() + 1).sum::<usize>()));
}

#[test]
fn a_file_has_to_say_whose_notebook_it_is() {
    let parse = |memory: &str| format!("agents:\n- id: a\n  memory: {memory}").parse::<SwarmFile>();
    for unclear in ["{}", "{per: }", "true", "{per: user}"] {
        assert_eq!(parse(unclear).unwrap_err().line, Some(3), "{unclear}");
    }
    assert!(parse("{per: []}").unwrap().agents[0].memory.as_ref().unwrap().per.is_empty());
}

#[tokio::test]
async fn recall_needs_no_query() {
    let (run, _) =
        visit(&Runs::new(MemoryStore::new()), "ann", &[remember("OOLONG"), ("recall", json!({}))])
            .await;
    assert!(results(&run, "a")[1].contains("OOLONG"));
}

#[cfg(unix)]
#[test]
fn a_file_has_one_path_however_it_is_typed() {
    let folder = tempfile::tempdir().unwrap();
    let at = |path| folder.path().join(path);
    std::fs::create_dir(at("real")).unwrap();
    std::fs::write(at("real/s.yaml"), "agents: [{id: a}]").unwrap();
    std::os::unix::fs::symlink("real", at("link")).unwrap();
    for typed in ["link/s.yaml", "real/../real/s.yaml"] {
        assert_eq!(
            SwarmFile::load(at(typed)).unwrap().path(),
            at("real/s.yaml").canonicalize().ok().as_deref()
        );
    }
}
