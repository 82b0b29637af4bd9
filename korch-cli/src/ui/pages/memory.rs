//! The notes that agents have remembered.

use axum::extract::{Query, State};
use korch::Runs;
use korch::store::{Note, NoteQuery};
use maud::{Markup, html};
use serde::Deserialize;

use super::parts::{
    Icon, Window, action, ago, brief, counted, empty, link, number, run_link, text,
};
use super::{Page, Problem, Section, Shared, frame};
use crate::labels::wanted_label;
use crate::ui::reply::Done;

const PAGE: usize = 50;
/// Ten full notebooks.
const MAX_READ: usize = 10_000;
const STILL_IN_RUNS: &str = "A run that wrote or read a note still holds its text.";

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Choice {
    /// `NAME=VALUE`, or empty for every notebook.
    label: String,
    q: String,
    from: usize,
    /// The one note to delete.
    note: String,
}

impl Choice {
    fn query(&self) -> Result<NoteQuery, Problem> {
        let (name, value) = wanted_label(&self.label).map_err(Problem::new)?;
        Ok(NoteQuery::default().label(name, value))
    }
}

pub async fn memory(State(console): Shared, Query(choice): Query<Choice>) -> Page {
    frame(&console, Section::Memory, "Memory", content(&console.runs, &choice).await).await
}

pub async fn delete_notes(
    State(console): Shared,
    Query(choice): Query<Choice>,
) -> Result<Done, Problem> {
    let count = if choice.note.is_empty() {
        console.runs.delete_notes(&choice.query()?).await?.len()
    } else if console.runs.delete_note(&choice.note).await? {
        1
    } else {
        return Err(Problem::missing("That note has been deleted already."));
    };
    Ok(Done::new(format_args!("Deleted {}", counted(count, "note"))))
}

async fn content(runs: &Runs, choice: &Choice) -> Result<Markup, Problem> {
    let query = if choice.label.is_empty() { Ok(NoteQuery::default()) } else { choice.query() };
    let mut notes = match &query {
        Ok(query) => runs.notes(&query.clone().limit(MAX_READ)).await?,
        Err(_) => Vec::new(),
    };
    let (read, words) = (notes.len(), choice.q.to_lowercase());
    notes.retain(|note| {
        let text = note.text.to_lowercase();
        words.split_whitespace().all(|word| text.contains(word))
    });
    let window = Window::new(choice.from, PAGE, notes.len());
    let to = |from: usize| {
        link("/memory", &[("label", &choice.label), ("q", &choice.q), ("from", &from)])
    };
    // With a search, the button would delete more than the page shows.
    let can_delete_all = !choice.label.is_empty() && read > 0 && notes.len() == read;
    Ok(html! {
        header #head {
            div { h1 { "Memory" } p { "What agents have remembered, newest first." } }
            @if can_delete_all {
                @let question = format!("Delete every note with {}? {STILL_IN_RUNS}", brief(&choice.label, 200));
                #delete-all { (action(&link("/memory/delete", &[("label", &choice.label)]), "Delete all", "danger", Some(&question))) }
            }
        }
        form #note-filters method="get" action="/memory" role="search" {
            input #note-label type="search" name="label" value=(choice.label) placeholder="A label, such as user=ann" aria-label="Label" autocomplete="off";
            input #note-words type="search" name="q" value=(choice.q) placeholder="Search the notes" aria-label="Search the notes" data-key="/" autocomplete="off";
        }
        @if read == MAX_READ { p #cut .notice.paused { "Only the newest " (number(MAX_READ)) " notes are searched. A label narrows them." } }
        @if let Err(problem) = &query {
            (empty(Icon::Search, "That is no label yet", html! { p { (problem.message) } }))
        } @else if read == 0 && choice.label.is_empty() {
            (empty(Icon::Memory, "No notes yet", html! { p { "An agent with " code { "memory: {per: [user]}" } " keeps notes from run to run." } }))
        } @else if notes.is_empty() {
            (empty(Icon::Search, "No note matches", html! {}))
        } @else {
            section #notes .card {
                header { h2 { (counted(notes.len(), "note")) } (window.pager(to)) }
                @for it in &notes[window.range] { (note(it)) }
            }
        }
    })
}

fn note(note: &Note) -> Markup {
    let question = format!("Delete this note? {STILL_IN_RUNS}");
    html! {
        .note id={ "note-" (note.id) } tabindex="-1" data-item {
            p.prose { (text(&note.text)) }
            (action(&link("/memory/delete", &[("note", &note.id)]), "Delete", "quiet", Some(&question)))
            p.facts {
                @for (name, value) in &note.labels {
                    @let label = format!("{name}={value}");
                    a href=(link("/memory", &[("label", &label)])) { (brief(&label, 200)) }
                }
                @if note.labels.is_empty() { span { "Shared by all" } }
                (ago(note.created_at))
                @if let Some(run) = &note.run_id { a href=(run_link(run)) { "Its run" } }
                @if let Some(source) = &note.untrusted { span.failure { "Untrusted: written after " (text(source)) } }
            }
        }
    }
}
