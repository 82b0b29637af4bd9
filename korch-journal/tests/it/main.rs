//! The journal's public API.

use korch_journal::store::{MemoryStore, RunQuery, Runs, Store, suite};
use korch_journal::{Origin, Record, RunEntry};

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
