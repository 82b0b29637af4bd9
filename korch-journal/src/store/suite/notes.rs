//! What agents remember.

use futures::future::join_all;
use korch_core::{Error, ErrorCode};

use super::fixtures::*;
use crate::store::{MAX_NOTES, Note, NoteQuery, NoteStore, Store};

fn notes_of(store: &dyn Store) -> Result<&dyn NoteStore, Error> {
    store.notes().ok_or_else(|| Error::invalid("`Store::notes` is not implemented"))
}

fn note(labels: &[(&str, &str)], text: &str) -> Note {
    Note::new(labels.iter().map(|&(name, value)| (name.into(), value.into())).collect(), text)
}

async fn texts(store: &dyn NoteStore, query: NoteQuery) -> Result<Vec<String>, Error> {
    Ok(store.list_notes(&query).await?.into_iter().map(|note| note.text).collect())
}

pub async fn stay_in_their_notebook(one: &dyn Store, other: &dyn Store) -> Checked {
    let (one, other) = (notes_of(one)?, notes_of(other)?);
    let long = &long_text();
    let notebooks: [&[(&str, &str)]; 11] = [
        &[],
        &[("user", "ann")],
        &[("user", "Ann")],
        &[("user", "ann ")],
        &[("user", "%")],
        &[("use", "rann")],
        &[("team", "x"), ("user", "ann")],
        &[("team", "x,user=ann")],
        &[("user", "nul \0")],
        &[("user", "nul \u{1}0")],
        &[(long, long)],
    ];
    let mut written = notebooks.map(|labels| note(labels, AWKWARD));
    written[1].untrusted = Some(AWKWARD.into());
    written[1].run_id = Some("r".into());
    for note in &written {
        one.add_note(note).await?;
    }
    for note in &written {
        let found = other.list_notes(&NoteQuery::notebook(note.labels.clone())).await?;
        assert_eq!(found, std::slice::from_ref(note));
    }
    let anns = NoteQuery::default().label("user", "ann");
    assert_eq!(other.list_notes(&anns).await?, [written[6].clone(), written[1].clone()]);
    assert_eq!(other.list_notes(&anns.clone().limit(1)).await?, written[6..7]);
    assert_eq!(other.list_notes(&anns.clone().label("team", "x")).await?, written[6..7]);
    assert_eq!(other.list_notes(&anns.label("team", "y")).await?, []);
    written.reverse();
    assert_eq!(other.list_notes(&NoteQuery::default()).await?, written);
    assert_eq!(other.list_notes(&NoteQuery::default().limit(2)).await?, written[..2]);
    Ok(())
}

pub async fn an_id_is_added_once_even_if_deleted(one: &dyn Store, other: &dyn Store) -> Checked {
    let (one, other) = (notes_of(one)?, notes_of(other)?);
    let [first, second] = ["first", "second"].map(|text| note(&[("user", "ann")], text));
    let anns = || NoteQuery::default().label("user", "ann");
    for added in join_all([one, other].map(|store| store.add_note(&first))).await {
        added?;
    }
    one.add_note(&second).await?;
    one.add_note(&Note { text: "again".into(), ..first.clone() }).await?;
    assert_eq!(texts(other, anns()).await?, ["second", "first"]);

    let ids = [first.id.clone(), AWKWARD.into(), first.id.clone()];
    assert_eq!(other.delete_notes(&ids).await?, 1);
    assert_eq!(one.delete_notes(&ids).await?, 0);
    one.add_note(&first).await?;
    assert_eq!(texts(one, anns()).await?, ["second"]);
    assert_eq!(texts(one, NoteQuery::default()).await?, ["second"]);
    Ok(())
}

pub async fn outlive_their_run(one: &dyn Store, other: &dyn Store) -> Checked {
    add(one, "r", job()).await?;
    notes_of(one)?.add_note(&Note { run_id: Some("r".into()), ..note(&[], "kept") }).await?;
    other.delete(&["r".into()]).await?;
    other.reclaim().await?;
    assert_eq!(texts(notes_of(other)?, NoteQuery::default()).await?, ["kept"]);
    Ok(())
}

pub async fn past_the_limit_are_refused(one: &dyn Store, other: &dyn Store) -> Checked {
    let (one, other) = (notes_of(one)?, notes_of(other)?);
    let anns = || note(&[("user", "ann")], "text");
    let first = anns();
    one.add_note(&first).await?;
    for _ in 2..MAX_NOTES {
        one.add_note(&anns()).await?;
    }
    let racing = [one, other, one, other].map(|store| async move { store.add_note(&anns()).await });
    winner(join_all(racing).await, ErrorCode::LimitReached);
    other.add_note(&first).await?;
    other.add_note(&note(&[("team", "x"), ("user", "ann")], "elsewhere")).await?;

    let last = anns();
    refused(one.add_note(&last).await, ErrorCode::LimitReached);
    other.delete_notes(&[first.id]).await?;
    one.add_note(&last).await?;
    assert_eq!(other.list_notes(&NoteQuery::default().limit(1)).await?, [last]);
    Ok(())
}
