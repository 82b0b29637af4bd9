//! Exports, stored records and what is in them.

use std::convert::Infallible;
use std::time::Duration;

use korch::journal::fuzzing::patched;
use korch::journal::store::{IndexKey, PackedFiles, digests_in, highest_in_all, pack, unpack};
use korch::journal::{Patch, Path, Record};
use korch::prelude::*;
use korch::store::RunQuery;

use crate::{block_on, owned, parts};

pub fn recordings() -> Vec<String> {
    let upgraded = old_recordings().into_iter().map(|text| text.parse().unwrap());
    upgraded.chain([of_a_wide_run()]).map(|recording| export(&recording)).collect()
}

/// With what format 1 did not have: shared state and its patches.
fn of_a_wide_run() -> Recording {
    let count = Connector::with_context("count", |call, _: Value| async move {
        call.update_state("cart", |cart: &mut Vec<u32>| cart.push(1)).await?;
        Ok(Json(json!({"file_data": "sha256:0"})))
    });
    let pay = Connector::new("pay", |_: Value| async { Ok("paid") }).destructive();
    let model = ScriptedGateway::new().call("count", json!({})).call("count", json!({"n": 2}));
    let swarm = Swarm::builder().gateway(model.call("pay", json!({"file_data": "sha256:0"})));
    let swarm = swarm.connectors([count, pay]).add(WorkerAgent::new("clerk").tools(["*"]));
    block_on(async { swarm.build().unwrap().run("Pay").await.unwrap().recording() })
}

fn export(recording: &Recording) -> String {
    let mut export = Vec::new();
    recording.export(&mut export).unwrap();
    String::from_utf8(export).unwrap()
}

pub fn old_recordings() -> Vec<String> {
    owned(&[
        include_str!("../../examples/recordings/order.jsonl"),
        include_str!("../../tests/format_1/cancelled.jsonl"),
        include_str!("../../tests/format_1/follow_up.jsonl"),
    ])
}

/// A recording can be shown, reads back from its export, and has a replay that ends.
pub fn recording(input: &[u8]) -> Option<()> {
    let recording: Recording = str::from_utf8(input).ok()?.parse().ok()?;
    let again: Recording = export(&recording).parse().unwrap();
    assert_eq!(json!(again.records()), json!(recording.records()));
    assert_eq!(json!(again.report()), json!(recording.report()));
    assert_eq!(again.steps().len(), recording.steps().len());
    assert_eq!(json!(again.events()), json!(recording.events()));
    for (path, _) in recording.state().conversations() {
        let agent = path.root_agent();
        assert_eq!(again.transcript(agent).len(), recording.transcript(agent).len());
    }
    let clerk = WorkerAgent::new("clerk").instructions("Answer from the order's record.");
    let replay = Swarm::builder().add(clerk.tools(["lookup_order"])).replay(recording).ok()?;
    let ended = block_on(async { tokio::time::timeout(Duration::from_secs(3600), replay).await });
    ended.unwrap().ok().map(drop)
}

pub fn lines() -> Vec<String> {
    recordings().iter().flat_map(|export| export.lines().skip(1)).map(Into::into).collect()
}

/// A record comes back from a store as it went in, and needs no file but its own.
pub fn packed(input: &[u8]) -> Option<()> {
    let (line, mut files) = (str::from_utf8(input).ok()?, PackedFiles::new());
    _ = unpack(line, &digests_in(line).map(|digest| (digest.into(), "QQ==".into())).collect());
    let record: Record = serde_json::from_str(line).ok()?;
    let packed = pack(&record, &mut files).unwrap();
    assert!(digests_in(&packed).all(|digest| files.contains_key(digest)));
    assert_eq!(json!(unpack(&packed, &files).unwrap()), json!(record));
    Some(())
}

pub fn paths() -> Vec<String> {
    owned(&["writer#2", "each[3]/5", "team/1/writer#4294967295[0]"])
}

/// What is put into a path is read from it again.
pub fn path(input: &[u8]) -> Option<()> {
    let text = str::from_utf8(input).ok()?;
    let (path, number) = (Path::from(text), text.len());
    assert!(text.starts_with(path.activation()));
    assert!(path.activation().starts_with(path.root_agent()));
    assert!(path.outward().skip(1).all(|outer| text[outer.len()..].starts_with('/')));
    assert_eq!(path.child(7).outward().nth(1), Some(text));
    assert_ne!(path.previous_round().as_ref(), Some(&path));
    _ = path.root_item();

    let agent = Some(path.root_agent()).filter(|agent| !agent.is_empty())?;
    let round = u32::try_from(number).ok()?;
    assert_eq!(path.round(agent, round + 1).previous_round(), Some(path.round(agent, round)));
    let item = Path::default().round(agent, round).item(number).child(round);
    assert_eq!((item.root_agent(), item.root_item()), (agent, Some(number)));
    Some(())
}

pub fn indexes() -> Vec<String> {
    owned(&["ab\u{c}c\u{c}a\u{c}bc", "user\u{c}use\u{c}us\u{c}sue"])
}

/// Two labels have one key only if they are equal, and a join finds the highest run in all lists.
pub fn index_keys(input: &[u8]) -> Option<()> {
    let texts @ [a, b, c, d] = parts(input)?;
    let keys = |name: &str, value: &str| {
        let mut query = RunQuery::default();
        query.labels.insert(name.into(), value.into());
        IndexKey::of_query(&query)
    };
    assert_eq!(keys(a, b) == keys(c, d), (a, b) == (c, d));
    assert!(!keys(a, b).contains(&IndexKey::thread(&[a, b].concat())));

    let lists = texts.map(|text| Vec::from_iter(text.bytes().map(i64::from)));
    let found = highest_in_all(&lists, 200, |list, before| {
        Ok::<_, Infallible>(list.iter().copied().filter(|run| *run < before).max())
    });
    assert_eq!(found, Ok((0..200).rfind(|run| lists.iter().all(|list| list.contains(run)))));
    Some(())
}

pub fn values() -> Vec<String> {
    owned(&[
        "{\"a\":[1,2,3],\"b\":{\"c\":null}}\u{c}{\"b\":{\"d\":1.5},\"a\":[1,4,3,3]}",
        "{\"a\":[1]}\u{c}{\"fields\":[[\"a\",{\"splice\":[9,9,[2]]}],[\"b\",null]]}",
    ])
}

/// A stored patch turns the old value into the new one, and any patch can be applied to any value.
pub fn patch(input: &[u8]) -> Option<()> {
    let [old, new] = parts(input)?.map(|text| text.parse::<Value>().ok());
    let (old, new) = (old?, new?);
    if let Ok(any) = Patch::deserialize(&new) {
        patched(old.clone(), &any);
    }
    let stored = Patch::deserialize(json!(Patch::between(&old, &new))).unwrap();
    assert_eq!(patched(old, &stored), new);
    Some(())
}
