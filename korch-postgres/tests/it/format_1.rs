//! The migration of a database that korch 0.1.0 wrote.

use korch_core::ErrorCode;
use korch_journal::store::{RunQuery, Runs, Store};
use korch_journal::{Decision, Entry, RunEntry, Status, format1};
use korch_postgres::PostgresStore;

use crate::support::{ALL, Database, client, fails_saying, until};

async fn of_format_1() -> Database {
    let database = Database::new().await;
    client(&database.url).await.batch_execute(include_str!("../format_1/dump.sql")).await.unwrap();
    database
}

async fn lines(database: &Database, sql: &str) -> Vec<String> {
    database.admin.query(sql, &[]).await.unwrap().iter().map(|row| row.get(0)).collect()
}

async fn contents(database: &Database) -> Vec<String> {
    let tables = ["format", "runs", "records", "pauses", "leases"];
    let rows = tables.map(|table| format!("select t::text from korch_{table} t"));
    lines(database, &format!("{} order by 1", rows.join(" union all "))).await
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn postgres_of_format_1_opens_whole_for_many_processes_at_once() {
    let (before, database) = (of_format_1().await, of_format_1().await);
    let connections = (0..6).map(|_| PostgresStore::connect(&database.url));
    let store = futures::future::try_join_all(connections).await.unwrap().remove(0);
    let runs = Runs::new(store.clone());

    let listed = runs.list(&RunQuery::default()).await.unwrap();
    let names: Vec<_> = listed.iter().map(|run| format!("{} {}", run.run_id, run.status)).collect();
    assert_eq!(
        names,
        lines(&before, "select name || ' ' || status from korch_runs order by id desc").await
    );
    let of_file = RunQuery::default().label("file", "/srv/swarm.yaml");
    assert_eq!(runs.list(&of_file).await.unwrap(), listed);
    for summary in listed {
        let run = &summary.run_id;
        let of_run = format!("from korch_records join korch_runs on run = id where name = '{run}'");
        let bodies = lines(&before, &format!("select body {of_run} order by position")).await;
        let expected =
            format1::upgrade(bodies.iter().map(|it| serde_json::from_str(it).unwrap()).collect());
        let records = store.read(run, 0, ALL).await.unwrap();
        assert!(records.iter().eq(expected.iter().map(|it| &it.record)), "{run}");
        assert_eq!(&summary, runs.recording(run).await.unwrap().state().summary());

        let signals = format!(
            "select coalesce(body::json #>> '{{entry,decided,pause}}', 'cancelled')
            {of_run} and signal is not null order by signal"
        );
        let signals = lines(&before, &signals).await;
        let inbox = store.inbox(run, 0).await.unwrap();
        assert_eq!(inbox.len(), signals.len());
        for (delivered, signal) in inbox.iter().zip(signals) {
            assert_eq!(delivered.record, records[delivered.position]);
            assert!(serde_json::to_string(&delivered.record).unwrap().contains(&signal));
        }
    }

    let open = runs.open_pauses(ALL).await.unwrap();
    let sql = "select name || ' ' || p.id from korch_pauses p join korch_runs r on r.id = run
        where open order by raised";
    let ids: Vec<_> = open.iter().map(|(run, pause)| format!("{run} {}", pause.id)).collect();
    assert_eq!(ids, lines(&before, sql).await);
    assert_eq!(runs.delete("done").await.unwrap_err().code, ErrorCode::Invalid);
    assert_eq!(runs.list(&RunQuery::default().search("FENCE")).await.unwrap().len(), 1);
    assert!(runs.stranded().await.unwrap().iter().any(|run| run.run_id.as_str() == "decided"));

    let shared = store.shared().unwrap();
    let tickets = "select ticket from korch_runs where ticket is not null";
    assert_eq!(lines(&database, tickets).await, lines(&before, tickets).await);
    assert_eq!(shared.unannounced("format-1").await.unwrap(), []);
    let pause = runs.open_pauses_of("on-temporal", 1).await.unwrap().remove(0);
    runs.decide("on-temporal", &pause, Decision::Answer("white".into())).await.unwrap();
    assert_eq!(runs.summary("on-temporal").await.unwrap().status, Status::Running);
    let job = shared.job("on-temporal").await.unwrap().unwrap();
    // The run was handed over just after it was opened for the second time.
    let since =
        serde_json::from_str::<serde_json::Value>(&job).unwrap()["ticket"]["since"].as_u64();
    let records = store.read("on-temporal", 0, since.unwrap() as usize).await.unwrap();
    let openings = records.iter().filter(|it| matches!(it.entry, Entry::Run(RunEntry::Opened(_))));
    assert_eq!(openings.count(), 2);
    assert!(matches!(records.last().unwrap().entry, Entry::Run(RunEntry::Labelled(_))));
    assert_eq!(shared.unannounced("format-1").await.unwrap(), [(job, 2)]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_of_format_1_gets_the_tables_of_a_new_database() {
    let (old, new) = (of_format_1().await, Database::new().await);
    // The tables are not in the first schema of the search path.
    old.execute("create schema korch").await;
    let _stores = (old.store().await, new.store().await);
    let sql = "select concat_ws(' ', table_name, column_name, udt_name, column_default, is_nullable, identity_generation)
            from information_schema.columns where table_schema = 'public'
        union all select indexdef from pg_indexes where schemaname = 'public'
        union all select pg_get_functiondef(oid) from pg_proc where proname like 'korch%' order by 1";
    assert_eq!(lines(&old, sql).await, lines(&new, sql).await);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_of_format_1_gives_a_new_table_the_owner_and_grants_of_the_others() {
    let database = of_format_1().await;
    let sql = "alter table korch_records owner to secure;
        grant select, insert, delete on korch_records to certified;
        grant select on korch_records to public";
    database.execute(sql).await;
    database.store().await;
    let access = async |table: &str| {
        let sql = format!(
            "select relowner::regrole || ' ' || unnest(relacl)::text from pg_class
            where relname = '{table}' order by 1"
        );
        lines(&database, &sql).await
    };
    assert_eq!(access("korch_keys").await.len(), 3);
    assert_eq!(access("korch_keys").await, access("korch_records").await);
    let sql = "select has_table_privilege('certified', 'korch_notes', 'update')::text";
    assert_eq!(lines(&database, sql).await, ["true"]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_of_format_1_is_untouched_by_a_migration_that_is_killed_or_fails() {
    let database = of_format_1().await;
    let before = contents(&database).await;
    // The migration sets the format last, and waits there.
    let blocker = client(&database.url).await;
    blocker.batch_execute("begin; select from korch_format for update").await.unwrap();
    let waiting = "select count(*) from pg_stat_activity
        where datname = current_database() and wait_event_type = 'Lock' and query like 'update korch_format%'";
    tokio::select! {
        ended = PostgresStore::connect(&database.url) => panic!("{ended:?}"),
        () = until(async || database.number(waiting).await == 1) => {}
    }
    drop(blocker);
    assert_eq!(contents(&database).await, before);

    let last = "run = (select max(id) from korch_runs) and position = 5";
    database.execute(&format!("update korch_records set body = '!' || body where {last}")).await;
    fails_saying(
        PostgresStore::connect(&database.url).await,
        "record 5 of run on-temporal is damaged",
    );
    database
        .execute(&format!("update korch_records set body = substr(body, 2) where {last}"))
        .await;
    assert_eq!(contents(&database).await, before);
    assert_eq!(database.store().await.list(&RunQuery::default()).await.unwrap().len(), 5);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_of_format_1_waits_for_the_earlier_korch_and_then_shuts_it_out() {
    let database = of_format_1().await;
    // It drives a run, and has prepared the statements by which it begins each kind of write.
    let earlier = client(&database.url).await;
    let claim =
        "select pg_advisory_lock(7); update korch_runs set holder = 7 where name = 'decided'";
    earlier.batch_execute(claim).await.unwrap();
    let mut writes = Vec::new();
    for sql in [
        "select korch_append('decided', null, 0, 0, '{}', '{}', '{}', '{}', '{0,0,0,0}', '{}', '{}', '{}')",
        "select * from korch_claim_part('on-temporal', 'ticket', 'each', 1)",
        "select id, summary, signals, holder, korch_is_alive(holder), ticket from korch_runs for no key update",
    ] {
        let statement = earlier.prepare(sql).await.unwrap();
        earlier.query(&statement, &[]).await.unwrap();
        writes.push(statement);
    }
    fails_saying(
        PostgresStore::connect(&database.url).await,
        "earlier korch is driving run decided",
    );

    // Its lock is lost for a moment, as in a restart of the server.
    earlier.batch_execute("select pg_advisory_unlock(7)").await.unwrap();
    let store = database.store().await;
    earlier.batch_execute("select pg_advisory_lock(7)").await.unwrap();
    for statement in writes {
        earlier.query(&statement, &[]).await.unwrap_err();
    }
    assert_eq!(store.claim("decided").await.err().unwrap().code, ErrorCode::RunBusy);
    drop(earlier);
    until(async || store.claim("decided").await.is_ok()).await;
}
