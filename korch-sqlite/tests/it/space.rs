//! What deleting leaves, and the room that it needs and gives back.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::time::Duration;

use futures::future::join_all;
use korch_core::{Content, Context, RunId};
use korch_journal::store::{IndexKey, RunQuery, Runs, Store};
use korch_journal::{Origin, Record};
use korch_sqlite::SqliteStore;
use rusqlite::Connection;

use crate::support::*;

fn text_of(run: usize, times: usize) -> String {
    format!("<text of {run}>").repeat(times)
}

fn contents(store: &Path) -> Vec<u8> {
    ["", "-wal"].map(|suffix| fs::read(beside(store, suffix)).unwrap()).concat()
}

/// The runs whose text is anywhere in the store or its log.
fn texts_in(store: &Path) -> BTreeSet<usize> {
    let bytes = contents(store);
    let text = String::from_utf8_lossy(&bytes);
    text.split("<text of ").filter_map(|rest| rest.split_once('>')?.0.parse().ok()).collect()
}

fn bytes_in(folder: &Path) -> u64 {
    folder.read_dir().unwrap().map(|file| file.unwrap().metadata().unwrap().len()).sum()
}

#[tokio::test]
async fn a_deleted_run_leaves_no_text() {
    const RUNS: usize = 24;
    for seed in 0..2 {
        let (_folder, path) = place();
        let store = SqliteStore::open(&path).unwrap();
        // Written side by side and in many sizes, so that rows are moved from page to page.
        let write = async |run: usize| {
            let labels = [("note".into(), text_of(run, 1 + (run + seed) % 9))];
            let lease = store.create(&format!("<text of {run}>"), beginning()).await.unwrap();
            let label = Record::labels(&labels.into(), &Default::default());
            lease.append(vec![label]).await.unwrap();
            for step in 0..25 {
                let times =
                    [1, 3, 10, 40, 90, 150, 900][(run * 31 + step * step + seed * step) % 7];
                lease.append(vec![message(&text_of(run, times))]).await.unwrap();
            }
            lease.release().await;
        };
        join_all((0..RUNS).map(write)).await;

        let mut left: BTreeSet<_> = (0..RUNS).collect();
        for run in (0..RUNS).map(|nth| (nth * 7 + seed) % RUNS) {
            store.delete(&[text_of(run, 1).into()]).await.unwrap();
            left.remove(&run);
            assert_eq!(texts_in(&path), left, "seed {seed}");
        }
    }
}

#[tokio::test]
async fn a_deleted_user_leaves_no_id_label_context_text_or_key() {
    const USERS: usize = 16;
    const TURNS: usize = 40;
    // The file of an upgraded store has been rebuilt.
    for (_folder, path) in [place(), format_1_store()] {
        let store = SqliteStore::open(&path).unwrap();
        let label =
            |name: &str, value| Record::labels(&[(name.into(), value)].into(), &Default::default());
        // Side by side, with ids in no order and rows that grow, so that pages are split and joined.
        let chat = async |user: usize| {
            let mut latest = None;
            for nth in 0..TURNS {
                let text = |sizes: usize| text_of(user, 1 + (user * 31 + nth * nth) % sizes);
                let run = format!("{}{}", (nth * 37 + user * 11) % 101, text(3));
                let origin = Origin {
                    objective: Content::from(text(29)).into(),
                    context: Context::new([text(97)]).unwrap(),
                    ..turn(&text_of(user, 2), latest.replace(RunId::from(run.as_str())))
                };
                let first = vec![created(origin), label("user", text_of(user, 1))];
                let lease = store.create(&run, first).await.unwrap();
                lease.append(vec![label("note", text(5)), message(&text(151))]).await.unwrap();
                store.deliver(&run, label("note", text(43))).await.unwrap();
                lease.release().await;
            }
        };
        join_all((0..USERS).map(chat)).await;

        let mut left: BTreeSet<_> = (0..USERS).collect();
        for user in (0..USERS).map(|nth| nth * 7 % USERS) {
            let theirs = RunQuery::default().label("user", text_of(user, 1));
            let keys = IndexKey::of_query(&theirs.clone().thread(text_of(user, 2)));
            let keys_left = || {
                let bytes = contents(&path);
                keys.iter().filter(|key| bytes.windows(16).any(|it| it == key.0)).count()
            };
            let runs = store.list(&theirs).await.unwrap();
            let runs: Vec<_> = runs.into_iter().map(|run| run.run_id).collect();
            assert_eq!((runs.len(), keys_left()), (TURNS, 2));

            store.delete(&runs).await.unwrap();
            left.remove(&user);
            assert_eq!((texts_in(&path), keys_left()), (left.clone(), 0));
        }
    }
}

#[tokio::test]
async fn a_deletion_that_was_cut_short_is_finished_by_the_next_prune() {
    let (_folder, path) = place();
    let store = SqliteStore::open(&path).unwrap();
    complete(&store, "r", 5, &text_of(1, 9)).await;
    let first_step = "INSERT INTO deleted_run SELECT number FROM run; DELETE FROM run";
    Connection::open(&path).unwrap().execute_batch(first_step).unwrap();
    complete(&store, "r", 1, "another").await;
    assert_eq!(texts_in(&path), [1].into());

    store.reclaim().await.unwrap();
    assert_eq!(texts_in(&path), [].into());
    assert_eq!(store.read("r", 0, 99).await.unwrap().len(), 4);
}

#[tokio::test]
async fn pruning_gives_the_room_back() {
    let (_unfinished, never_compacted) = format_1_store();
    drop(SqliteStore::open(&never_compacted).unwrap());
    // As a process leaves it that is killed just after the migration.
    let undo = "PRAGMA auto_vacuum = NONE; VACUUM";
    Connection::open(&never_compacted).unwrap().execute_batch(undo).unwrap();
    let [(_new, new), (_old, old)] = [place(), format_1_store()];

    let (empty_folder, empty) = place();
    let empty = SqliteStore::open(&empty).unwrap();
    empty.reclaim().await.unwrap();
    let least = bytes_in(empty_folder.path());

    for path in [new, old, never_compacted] {
        let store = SqliteStore::open(&path).unwrap();
        for run in 0..3 {
            complete(&store, &run.to_string(), 10, &"x".repeat(400_000)).await;
        }
        let kept = store.create("kept", beginning()).await.unwrap();
        kept.append(vec![message("written last")]).await.unwrap();
        let folder = path.parent().unwrap();
        assert!(bytes_in(folder) > 12_000_000);

        Runs::new(store.clone()).prune(Duration::ZERO).await.unwrap();
        assert!(bytes_in(folder) <= least, "{} bytes are left, not {least}", bytes_in(folder));
        assert_eq!(store.read("kept", 0, 9).await.unwrap().len(), 3);
    }
}

/// Fills the disk with another program's file.
#[cfg(target_os = "linux")]
fn fill_disk(store: &Path) {
    let mut options = fs::File::options();
    let mut filler = options.create(true).append(true).open(beside(store, ".filler")).unwrap();
    let error = std::io::copy(&mut std::io::repeat(1), &mut filler).unwrap_err();
    assert_eq!(error.kind(), std::io::ErrorKind::StorageFull);
}

#[cfg(target_os = "linux")]
#[tokio::test]
#[ignore = "needs `unshare`, to mount a small disk"]
async fn pruning_works_on_a_full_disk() {
    let Some(disk) = as_child() else {
        let (folder, _) = place();
        let mount = r#"mount -t tmpfs -o size=24m small "$KORCH_TEST_CHILD_STORE" && exec "$@""#;
        let mut command = std::process::Command::new("unshare");
        command.args(["--map-root-user", "--mount", "sh", "-c", mount, "sh"]);
        return passes(spawn_as_child(
            command.arg(std::env::current_exe().unwrap()),
            folder.path(),
        ));
    };
    let shapes = [(200, 500), (20, 30_000), (1, 2_000_000)];
    for ((steps, bytes), variant) in shapes.into_iter().flat_map(|it| (0..4).map(move |n| (it, n)))
    {
        let fills_itself = variant & 1 == 1;
        let stays_open = variant & 2 == 2;
        let folder = tempfile::tempdir_in(&disk).unwrap();
        let path = folder.path().join("runs.db");
        let mut store = SqliteStore::open(&path).unwrap();
        let mut completed = 0;
        while fills_itself || completed * steps * bytes < 5_000_000 {
            let text = text_of(completed, bytes / 12);
            match try_complete(&store, &completed.to_string(), steps, &text).await {
                Ok(()) => completed += 1,
                failed => {
                    fails_with(failed, &path, "full");
                    break;
                }
            }
        }
        if !stays_open {
            drop(store);
            fill_disk(&path);
            store = SqliteStore::open(&path).unwrap();
        }
        fill_disk(&path);

        let case = format!("{steps} steps of {bytes} bytes, variant {variant}");
        let pruned = Runs::new(store.clone()).prune(Duration::ZERO).await.expect(&case);
        assert!(completed > 1 && pruned.len() == completed, "{case}");
        assert!(texts_in(&path).iter().all(|run| *run == completed), "{case}");
        assert!(path.metadata().unwrap().len() < 2_500_000, "{case}");
        complete(&store, "afterwards", 10, &"x".repeat(100_000)).await;
    }
}

#[tokio::test]
async fn a_file_is_kept_once_and_erased_with_the_last_run_that_has_it() {
    let (_folder, path) = place();
    let store = SqliteStore::open(&path).unwrap();
    let file = korch_core::File::from_text("PRIVATE ".repeat(1000));
    let origin = Origin { objective: Content::from("Read").file(file).into(), ..Origin::default() };
    for run in ["a", "b", "c"] {
        store.create(run, vec![created(origin.clone())]).await.unwrap().release().await;
    }
    let words = || {
        let bytes = [&path, &beside(&path, "-wal")].map(|it| fs::read(it).unwrap()).concat();
        String::from_utf8_lossy(&bytes).matches("PRIVATE").count()
    };
    store.delete(&["a".into()]).await.unwrap();
    // Some lie across two pages.
    assert!((900..=1000).contains(&words()), "{}", words());
    store.delete(&["b".into(), "c".into()]).await.unwrap();
    assert_eq!(words(), 0);
}
