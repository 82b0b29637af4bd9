//! Files that several runs have.

use futures::future::{try_join, try_join_all};
use korch_core::{Content, File};

use super::fixtures::*;
use crate::record::{Record, RunEntry, Steer};
use crate::store::Store;

fn with_file(text: &str) -> Record {
    let content = Content::from("Read this.").file(File::from_text(text).named(AWKWARD));
    Record::of_run(RunEntry::Steered(Steer { id: "s".into(), content: content.into() }.into()))
}

pub async fn stay_for_as_long_as_a_run_has_them(one: &dyn Store, other: &dyn Store) -> Checked {
    let record = with_file(&long_text());
    let written = job_with([record.clone(), record.clone(), with_file("small")]);
    add(one, "created", written.clone()).await?;
    let lease = one.create("appended", job()).await?;
    lease.append(vec![record.clone()]).await?;
    lease.append(vec![record.clone()]).await?;
    lease.release().await;
    add(one, "delivered", job()).await?;
    other.deliver("delivered", record.clone()).await?;

    assert!(other.read("created", 0, ALL).await? == written, "the files are not those written");
    other.delete(&["created".into()]).await?;
    assert!(one.read("appended", 0, ALL).await?.last() == Some(&record), "a file was lost");
    other.delete(&["appended".into()]).await?;
    other.reclaim().await?;
    assert!(one.inbox("delivered", 0).await?[0].record == record, "a file was lost");
    other.delete(&["delivered".into()]).await
}

pub async fn outlast_a_race_with_a_deletion(one: &dyn Store, other: &dyn Store) -> Checked {
    let written = job_with(["a", "b"].map(|name| with_file(&(long_text() + name))));
    add(one, "0", written.clone()).await?;
    for number in 1..20 {
        let (old, new) = ([(number - 1).to_string().as_str().into()], number.to_string());
        try_join(other.delete(&old), add(one, &new, written.clone())).await?;
        let read = try_join_all([one, other].map(|store| store.read(&new, 0, ALL))).await?;
        assert!(read.iter().all(|records| *records == written), "a file was lost");
    }
    other.delete(&["19".into()]).await
}
