//! The journal's public API.

use korch_journal::store::{MemoryStore, RunQuery, Runs, Store, suite};
use korch_journal::{Decided, Decision, Origin, Record, RunEntry, StepEntry, StepKey, now};

#[tokio::test]
async fn the_memory_store_passes_the_suite() {
    suite::check(async || {
        let store = MemoryStore::new();
        [store.clone(), store]
    })
    .await;
}

#[tokio::test]
async fn pruning_takes_long_chains_and_spares_what_is_held_or_followed() {
    let store = MemoryStore::new();
    let mut leases = Vec::new();
    for chain in ["ended", "held", "open"] {
        for nth in 0..600_usize {
            let after = nth.checked_sub(1).map(|earlier| format!("{chain} {earlier}").into());
            let mut entries = vec![RunEntry::Created(Origin { after, ..Origin::default() }.into())];
            entries.extend(((chain, nth) != ("open", 599)).then_some(RunEntry::Cancelled));
            let records = entries.into_iter().map(Record::of_run).collect();
            let lease = store.create(&format!("{chain} {nth}"), records).await.unwrap();
            leases.extend(((chain, nth) == ("held", 9)).then_some(lease));
        }
    }
    let runs = Runs::new(store);
    assert_eq!(runs.prune(std::time::Duration::ZERO).await.unwrap().len(), 600 + 590);
    for (chain, left) in [("ended", 0), ("held", 10), ("open", 600)] {
        let query = RunQuery::default().search(chain).limit(usize::MAX);
        assert_eq!(runs.list(&query).await.unwrap().len(), left, "{chain}");
    }
}

#[tokio::test]
async fn runs_are_found_by_when_they_were_decided_and_not_by_when_they_were_made() {
    let (store, now) = (MemoryStore::new(), now());
    let minutes_ago = |nth: u64| nth * 37 % 100 * 20;
    for nth in 0..100 {
        let decided = StepEntry::Decided(Decided::new("p", Decision::Approve).into());
        let decided = Record::of_step(StepKey("a".into(), 1), decided);
        let records = vec![
            Record::of_run(RunEntry::Created(Origin::default().into())),
            Record { at: now - minutes_ago(nth) * 60_000, ..decided },
        ];
        store.create(&minutes_ago(nth).to_string(), records).await.unwrap();
    }
    let latest = Runs::new(store).lately_decided(4).await.unwrap();
    assert_eq!(Vec::from_iter(latest.iter().map(|it| it.run_id.as_str())), ["0", "20", "40", "60"]);
}
