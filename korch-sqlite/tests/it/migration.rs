//! Stores of format 1.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use korch_core::ErrorCode;
use korch_journal::store::{NoteQuery, RunQuery, Runs, Store};
use korch_journal::{Decision, Entry, Recording, RunEntry, Status};
use korch_sqlite::SqliteStore;
use rusqlite::Connection;

use crate::support::*;

fn ask<T: rusqlite::types::FromSql>(path: &Path, sql: &str) -> T {
    Connection::open(path).unwrap().query_row(sql, [], |row| row.get(0)).unwrap()
}

/// Adds copies of the paused run. Each raised its pause before the one made before it.
fn add_paused_runs(path: &Path, count: u32) {
    let sql = format!(
        "CREATE TEMP TABLE copies AS
         WITH RECURSIVE n (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM n WHERE n < {count})
         SELECT n, number AS original, 100 + n AS copy, (100 + n - number) << 32 AS shift
         FROM n, runs WHERE id = 'paused';
         INSERT INTO runs SELECT copy, 'copy' || n, status, NULL, NULL, NULL, summary
         FROM copies JOIN runs ON number = original;
         INSERT INTO records SELECT key + shift, json
         FROM copies JOIN records ON key BETWEEN original << 32 AND (original << 32) + 999;
         INSERT INTO pauses SELECT 1000000 - n, copy, id, record + shift, decided, ended
         FROM copies JOIN pauses ON run = original;"
    );
    Connection::open(path).unwrap().execute_batch(&sql).unwrap();
}

#[tokio::test]
async fn a_store_opens_whole() {
    let (_folder, path) = format_1_store();
    let store = SqliteStore::open(&path).unwrap();
    let runs = Runs::new(store.clone());
    assert_eq!(runs.notes(&NoteQuery::default().label("user", "ann")).await.unwrap(), []);
    let listed = runs.list(&RunQuery::default()).await.unwrap();
    let statuses: Vec<_> =
        listed.iter().map(|run| format!("{} {}", run.run_id, run.status)).collect();
    assert_eq!(
        statuses,
        ["cancelled cancelled", "paused paused", "follow_up completed", "first completed"]
    );
    assert_eq!(listed[3].labels["team"], "accounts");
    let labelled = runs.list(&RunQuery::default().label("team", "accounts")).await.unwrap();
    assert_eq!(labelled.last(), Some(&listed[3]));
    assert_eq!((listed[2].usage.input_tokens, listed[2].usage.output_tokens), (210, 16));
    for run in ["follow_up", "cancelled"] {
        let exported = Recording::from_file(format_1_fixture(&format!("{run}.jsonl"))).unwrap();
        let mut stored = runs.recording(run).await.unwrap().into_records();
        for record in &mut stored {
            // An export of format 1 does not say which of its inherited words were a person's.
            if let Entry::Run(RunEntry::Inherited(inheritance)) = &mut record.entry {
                assert_eq!(inheritance.said.iter().count(), 1);
                Arc::make_mut(inheritance).said = Default::default();
            }
        }
        assert_eq!(stored, exported.records());
        let inbox = store.inbox(run, 0).await.unwrap();
        let [delivered] = &inbox[..] else { panic!("{inbox:?}") };
        assert_eq!(store.read(run, delivered.position, 1).await.unwrap()[0], delivered.record);
    }
    assert_eq!(store.delete(&["first".into()]).await.unwrap_err().code, ErrorCode::Invalid);
    assert_eq!(runs.stranded().await.unwrap(), []);
}

#[tokio::test]
async fn pauses_keep_their_ids_and_their_order() {
    let (_folder, path) = format_1_store();
    let id: String = ask(&path, "SELECT id FROM pauses WHERE NOT decided AND NOT ended");
    add_paused_runs(&path, 3);
    let runs = Runs::new(SqliteStore::open(&path).unwrap());
    let open = runs.open_pauses(9).await.unwrap();
    let order: Vec<_> = open.iter().map(|(run, _)| run.as_str()).collect();
    assert_eq!(order, ["paused", "copy3", "copy2", "copy1"]);

    runs.decide("paused", &id, Decision::Approve).await.unwrap();
    assert_eq!(runs.stranded().await.unwrap()[0].run_id.as_str(), "paused");
}

#[tokio::test]
async fn a_kill_at_any_moment_leaves_one_format_or_the_other() {
    const KILLS: u32 = 8;
    if let Some(path) = as_child() {
        await_go();
        return drop(SqliteStore::open(path).unwrap());
    }
    let (_folder, original) = format_1_store();
    // More than SQLite's cache holds, so that an unfinished migration reaches the disk.
    add_paused_runs(&original, 800);
    let records: u32 = ask(&original, "SELECT count(*) FROM records");
    let start = || {
        let (folder, path) = place();
        fs::copy(&original, &path).unwrap();
        let mut migrator = child(&path);
        await_ready(&mut migrator);
        drop(migrator.stdin.take());
        (folder, path, migrator)
    };
    let (_folder, whole, migrator) = start();
    let began = Instant::now();
    passes(migrator);
    let duration = began.elapsed();
    let rows = "SELECT (SELECT group_concat(json) FROM record) || group_concat(summary) ||
                (SELECT group_concat(run ORDER BY raised) FROM pause) FROM run";
    let expected: String = ask(&whole, rows);

    let mut cut_short = 0;
    for kill in 0..=KILLS {
        let (_folder, path, mut migrator) = start();
        // Spread over the time that it takes; the last as soon as the log has something.
        let logged = || beside(&path, "-wal").metadata().map_or(0, |log| log.len());
        while kill == KILLS && logged() == 0 && migrator.try_wait().unwrap().is_none() {
            std::thread::sleep(Duration::from_millis(1));
        }
        std::thread::sleep(duration * (kill % KILLS) / (KILLS - 1));
        migrator.kill().unwrap();
        migrator.wait().unwrap();

        let had_begun = logged() > 0;
        assert_eq!(ask::<String>(&path, "PRAGMA integrity_check"), "ok");
        if ask::<u32>(&path, "PRAGMA user_version") == 1 {
            assert_eq!(ask::<u32>(&path, "SELECT count(*) FROM records"), records);
            cut_short += u32::from(had_begun);
        }
        drop(SqliteStore::open(&path).unwrap());
        assert!(ask::<String>(&path, rows) == expected, "kill {kill} changed the runs");
    }
    assert!(cut_short > 0, "no kill came in the middle of a migration");
}

#[tokio::test]
async fn many_processes_open_one_at_once() {
    if let Some(path) = as_child() {
        await_go();
        let store = SqliteStore::open(path).unwrap();
        assert_eq!(store.open_pauses(None, 999).await.unwrap().len(), 101);
        return complete(&store, &std::process::id().to_string(), 3, "ok").await;
    }
    let (_folder, path) = format_1_store();
    add_paused_runs(&path, 100);
    race(&path, 8);
    let all = RunQuery::default().limit(999);
    assert_eq!(SqliteStore::open(&path).unwrap().list(&all).await.unwrap().len(), 4 + 100 + 8);
}

#[tokio::test]
async fn an_older_korch_that_has_it_open_can_write_no_more() {
    let (_folder, path) = format_1_store();
    let older = Connection::open(&path).unwrap();
    let writes = [
        "UPDATE runs SET holder = NULL",
        "INSERT INTO records VALUES (7, '{}')",
        "INSERT INTO signals VALUES (7, 7)",
        "UPDATE pauses SET decided = 1",
        "INSERT INTO holders VALUES (7)",
    ];
    let prepared = writes.map(|sql| older.prepare(sql).unwrap());
    let _store = SqliteStore::open(&path).unwrap();
    for mut write in prepared {
        assert!(write.execute([]).unwrap_err().to_string().contains("no such table"));
    }
}

#[tokio::test]
async fn it_is_left_to_an_older_korch_that_drives_a_run() {
    let (folder, path) = format_1_store();
    let claim = "UPDATE runs SET holder = 7, epoch = 1 WHERE id = 'paused';
                 INSERT INTO holders VALUES (7)";
    Connection::open(&path).unwrap().execute_batch(claim).unwrap();
    let lock = fs::File::create(beside(&path, "-lock-0000000000000007")).unwrap();
    lock.lock().unwrap();
    let before = fs::read(&path).unwrap();
    fails_with(SqliteStore::open(&path), &path, "an older korch is driving its run paused");
    assert!(fs::read(&path).unwrap() == before);

    // As when that process is killed.
    lock.unlock().unwrap();
    let store = SqliteStore::open(&path).unwrap();
    store.claim("paused").await.unwrap();
    assert_eq!(store.summary("paused").await.unwrap().status, Status::Paused);
    drop(store);
    assert_eq!(names_in(folder.path()), ["runs.db", "runs.db-reserve"]);
}

#[test]
fn a_damaged_run_is_named_and_nothing_is_changed() {
    for harm in ["DELETE FROM records", "UPDATE records SET json = '{'"] {
        let (_folder, path) = format_1_store();
        let sql = format!("{harm} WHERE key = (SELECT max(key) - 1 FROM records)");
        Connection::open(&path).unwrap().execute_batch(&sql).unwrap();
        let before = fs::read(&path).unwrap();
        fails_with(SqliteStore::open(&path), &path, "its run cancelled is damaged");
        assert!(fs::read(&path).unwrap() == before);
    }
}
