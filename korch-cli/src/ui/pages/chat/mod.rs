//! The list of threads, and one thread.

mod composer;
mod said;
mod turn;

use axum::extract::{Query, State};
use korch::Status;
use korch::store::{RunQuery, RunSummary};
use maud::{Markup, html};
use serde::Deserialize;

use self::turn::Place;
use super::parts::{action, ago, badge, brief, file_name, link, text};
use super::{Console, Page, Problem, Section, Shared, frame};
use crate::swarm::{FILE_LABEL, FILE_OBJECTIVE};
use crate::ui::chat::{Listed, latest_active, no_such_chat, source_for};
use crate::ui::live::Live;

const THREADS: usize = 30;
/// How many turns a thread opens with, and how many it shows at most.
const TURNS: usize = 10;
const MAX_TURNS: usize = 50;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Focus {
    id: String,
    /// How many turns are shown, and the one after the last of them.
    turns: usize,
    before: String,
    /// The first position in the list of threads.
    from: usize,
}

pub fn chat_link(thread: &str) -> String {
    link("/chat", &[("id", &thread)])
}

pub async fn chats(State(console): Shared, Query(focus): Query<Focus>) -> Page {
    frame(&console, Section::Chat, "Chat", list(&console, focus.from).await).await
}

pub async fn chat(State(console): Shared, Query(focus): Query<Focus>, live: Live) -> Page {
    let first = console.runs.list(&RunQuery::default().thread(&focus.id).first_turns()).await;
    let first = first.unwrap_or_default().pop();
    let title = title(first.as_ref().map_or("Chat", |first| &first.objective));
    frame(&console, Section::Chat, &title, thread(&console, &focus, &title, &live).await).await
}

fn title(first_message: &str) -> String {
    brief(if first_message.trim().is_empty() { "Attachments" } else { first_message }, 80)
}

async fn list(console: &Console, from: usize) -> Result<Markup, Problem> {
    let threads = latest_active(&console.runs, from, THREADS + 1).await?;
    let to = |from: usize| link("/chats", &[("from", &from)]);
    let has_more = threads.len() > THREADS;
    Ok(html! {
        #chats .chat {
            header #head { div {
                h1 { "Chat" }
                p { "A new chat talks with " (text(&file_name(&console.file))) "." }
            } }
            (composer::form("", false))
            @if !threads.is_empty() {
                #threads .card.rows { @for thread in threads.iter().take(THREADS) { (row(thread)) } }
            }
            @if from > 0 || has_more {
                #pager .pager {
                    a.button href=[(from > 0).then(|| to(from.saturating_sub(THREADS)))] { "Newer" }
                    a.button href=[has_more.then(|| to(from + THREADS))] { "Older" }
                }
            }
        }
    })
}

fn row(thread: &Listed) -> Markup {
    html! {
        a.row id={ "thread-" (thread.id) } href=(chat_link(&thread.id)) data-item {
            span.what { span { (title(&thread.title)) } }
            span { @if !thread.status.is_final() { (badge(thread.status)) } }
            span.when { (ago(thread.active_at)) }
        }
    }
}

async fn thread(
    console: &Console,
    focus: &Focus,
    title: &str,
    live: &Live,
) -> Result<Markup, Problem> {
    let thread = console.runs.thread(&focus.id);
    let latest = thread.latest().await?.ok_or_else(no_such_chat)?;
    let refusal = source_for(&console.runs, &latest).await.err();
    let unfinished = thread.unfinished().await?;
    let count = focus.turns.clamp(TURNS, MAX_TURNS);
    let before = Some(focus.before.as_str()).filter(|before| !before.is_empty());
    // Queued messages must not push the turn that they wait for out of sight.
    let queued = if before.is_none() { unfinished.len().saturating_sub(1) } else { 0 };
    let turns = thread.turns(before, count + queued + 1).await?;
    let has_earlier = turns.len() > count + queued;
    let turns = Vec::from_iter(turns.iter().skip(has_earlier.into()).map(|it| &*it.report.run_id));
    let mut drawn = Vec::new();
    for (at, id) in turns.iter().enumerate() {
        let view = console.views.get(id).await?;
        let place = Place {
            thread: &focus.id,
            is_last: before.is_none() && at + 1 == turns.len(),
            can_send: refusal.is_none(),
            pending: console.drives.pending(&view.summary),
        };
        drawn.push(turn::draw(&view, &place, live));
    }
    let earlier = turns.first().filter(|_| has_earlier).map(|oldest| match count {
        MAX_TURNS => link("/chat", &[("id", &focus.id), ("before", oldest)]) + "#chat-end",
        _ => {
            let (id, turns) = (&focus.id, count + 2 * TURNS);
            link("/chat", &[("id", id), ("turns", &turns), ("before", &focus.before)])
                + &format!("#turn-{oldest}")
        }
    });
    let is_left = unfinished.first().is_some_and(|it| it.status == Status::Queued)
        && !unfinished.iter().any(|it| it.is_held);
    let to = |path: &str| link(path, &[("id", &focus.id)]);
    Ok(html! {
        #chat .chat data-scrolls {
            (head(&focus.id, title, &latest))
            #turns {
                @if let Some(earlier) = earlier { a #earlier .button href=(earlier) { "Earlier turns" } }
                @for turn in drawn { (turn) }
                @if is_left && refusal.is_none() {
                    #left .notice.queued {
                        p { "Nobody is taking the messages that wait." }
                        (action(&to("/chat/resume"), "Go on", "primary", None))
                    }
                }
                #chat-end {}
            }
            footer #chat-foot {
                button #to-end type="button" { "↓ Latest" }
                @if before.is_some() {
                    a #latest .button href={ (chat_link(&focus.id)) "#chat-end" } { "Go to the latest turns" }
                } @else if let Some(refusal) = refusal {
                    p #read-only .notice { (refusal.message) }
                } @else {
                    (composer::form(&focus.id, !unfinished.is_empty()))
                }
            }
        }
    })
}

fn head(thread: &str, title: &str, latest: &RunSummary) -> Markup {
    let is_shown = |name: &str| ![FILE_LABEL, FILE_OBJECTIVE.0].contains(&name);
    let labels = latest.labels.iter().filter(|(name, value)| is_shown(name) && !value.is_empty());
    html! {
        header #head {
            div {
                p.crumbs { a href="/chats" data-key="n" { "Chat" } " / " (text(thread)) }
                h1 { (title) }
                p.facts {
                    @if let Some(file) = latest.labels.get(FILE_LABEL) {
                        span title=(text(file)) { (text(&file_name(file.as_ref()))) }
                    }
                    @for (name, value) in labels { span { (brief(name, 40)) "=" (brief(value, 60)) } }
                }
            }
            #delete .buttons {
                (action(&link("/chat/delete", &[("id", &thread)]), "Delete", "danger", Some(
                    "Delete this chat, with all its runs and their forks? What its tools did is not undone."
                )))
            }
        }
    }
}
