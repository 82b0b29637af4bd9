use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use korch_core::{Content, Error, ErrorCode, RunId};
use korch_journal::store::{RunQuery, Runs, Store};
use korch_journal::{
    EffectEntry, InThread, MessagePart, Origin, Purpose, Record, Repeat, RunEntry, Status,
    StepEntry, StepKey, Stop,
};
use korch_sqlite::SqliteStore;
use tempfile::TempDir;

/// A folder, and the path of a store in it.
pub fn place() -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("runs.db");
    (folder, path)
}

/// A copy of the store that the first release wrote.
pub fn format_1_store() -> (TempDir, PathBuf) {
    let (folder, path) = place();
    fs::write(&path, fs::read(format_1_fixture("runs.db")).unwrap()).unwrap();
    (folder, path)
}

pub fn format_1_fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/format_1").join(name)
}

pub fn beside(store: &Path, suffix: &str) -> PathBuf {
    format!("{}{suffix}", store.display()).into()
}

pub fn names_in(folder: &Path) -> Vec<String> {
    let files = folder.read_dir().unwrap();
    let mut names: Vec<_> =
        files.map(|file| file.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[track_caller]
pub fn fails_with<T>(result: Result<T, Error>, path: &Path, cause: &str) {
    let error = result.err().expect("it should fail");
    assert_eq!(error.code, ErrorCode::StoreFailed, "{error}");
    let name = path.file_name().unwrap().to_str().unwrap();
    assert!(error.message.contains(cause) && error.message.contains(name), "{error}");
}

pub fn beginning() -> Vec<Record> {
    let origin = Origin { objective: Content::from("Work").into(), ..Origin::default() };
    [RunEntry::Created(origin.into()), RunEntry::Opened(None)].map(Record::of_run).into()
}

/// The origin of a message to a thread.
pub fn turn(thread: &str, after: Option<RunId>) -> Origin {
    let thread = Some(InThread { id: thread.into(), purpose: Purpose::Message }.into());
    Origin { thread, after, ..Origin::default() }
}

pub fn created(origin: Origin) -> Record {
    Record::of_run(RunEntry::Created(origin.into()))
}

fn step(entry: StepEntry) -> Record {
    Record::of_step(StepKey("agent".into(), 1), entry)
}

pub fn message(text: &str) -> Record {
    step(StepEntry::UserMessage([MessagePart::Inline(Content::from(text).into())].into()))
}

pub fn effect_started() -> Record {
    step(StepEntry::Effect(EffectEntry::Started(Repeat::Unsafe)))
}

/// Writes a completed run that has this text so many times.
pub async fn try_complete(
    store: &SqliteStore,
    run: &str,
    steps: usize,
    text: &str,
) -> Result<(), Error> {
    let lease = store.create(run, beginning()).await?;
    for _ in 0..steps {
        lease.append(vec![message(text)]).await?;
    }
    let stop = Record::of_run(RunEntry::Stopped(Stop::new(Status::Completed).into()));
    lease.append(vec![stop]).await?;
    lease.release().await;
    Ok(())
}

pub async fn complete(store: &SqliteStore, run: &str, steps: usize, text: &str) {
    try_complete(store, run, steps, text).await.unwrap();
}

/// All that can be read of a store, as text.
pub async fn everything_in(store: &SqliteStore) -> String {
    let runs = Runs::new(store.clone());
    let mut text = format!("{:?}\n", runs.open_pauses(usize::MAX).await.unwrap());
    for run in runs.list(&RunQuery::default().limit(usize::MAX)).await.unwrap() {
        let mut export = Vec::new();
        runs.export(&run.run_id, &mut export).await.unwrap();
        let inbox = store.inbox(&run.run_id, 0).await.unwrap();
        text += &format!("{run:?}\n{inbox:?}\n{}", String::from_utf8(export).unwrap());
    }
    text
}

const CHILD_STORE: &str = "KORCH_TEST_CHILD_STORE";

/// The path of the store, if this process is the child of a test.
pub fn as_child() -> Option<PathBuf> {
    std::env::var_os(CHILD_STORE).map(Into::into)
}

/// Has a command that starts this program run the current test again, as its child.
pub fn spawn_as_child(command: &mut Command, store: &Path) -> Child {
    let test = std::thread::current().name().unwrap().to_owned();
    command.args(["--exact", &test, "--nocapture", "--include-ignored"]).env(CHILD_STORE, store);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap()
}

pub fn child(store: &Path) -> Child {
    spawn_as_child(&mut Command::new(std::env::current_exe().unwrap()), store)
}

/// Waits until the child has printed "ready".
pub fn await_ready(child: &mut Child) {
    let mut lines = BufReader::new(child.stdout.as_mut().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().ends_with("ready")), "the child ended early");
}

/// In a child: says "ready", and waits until its input is closed.
pub fn await_go() {
    println!("ready");
    std::io::stdin().read_line(&mut String::new()).unwrap();
}

/// Starts so many children, lets them all go on at once, and waits for them to pass.
pub fn race(store: &Path, count: usize) {
    let mut children: Vec<_> = (0..count).map(|_| child(store)).collect();
    children.iter_mut().for_each(await_ready);
    children.iter_mut().for_each(|child| drop(child.stdin.take()));
    children.into_iter().for_each(passes);
}

#[track_caller]
pub fn passes(child: Child) {
    let output = child.wait_with_output().unwrap();
    let said = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && said.contains("1 passed"), "{said}");
}
