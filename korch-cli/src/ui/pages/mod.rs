//! The pages. Whatever the script must keep across updates, such as a form, has an `id`.

mod calls;
mod case;
mod chat;
mod choices;
mod decisions;
mod evals;
mod graph;
mod inbox;
mod memory;
mod new_run;
mod parts;
mod pause;
mod question;
mod run;
mod runs;
mod servers;
mod timeline;
mod transcript;
mod trouble;
mod usage;
mod waits;
mod whole;

use axum::extract::State;
use axum::http::StatusCode;
pub use case::save_case;
pub use chat::{chat, chat_link, chats};
pub use decisions::{ending_of, subject_of};
pub use evals::{eval, evals};
pub use inbox::inbox;
use maud::{Markup, html};
pub use memory::{delete_notes, memory};
pub use parts::{capitalized, run_link};
pub use question::answer_to;
pub use run::{run, step};
pub use runs::runs;
pub use servers::servers;
pub use usage::usage;
pub use waits::send_signal;

use self::parts::{Icon, empty, file_name, text};
use super::reply::{Page, Problem};
use super::waiting::Waiting;
use super::{Console, Shared};

/// The inbox's count stops here.
const MAX_COUNTED: usize = 99;

#[derive(Clone, Copy, PartialEq)]
enum Section {
    Inbox,
    Chat,
    Runs,
    Usage,
    Evals,
    Memory,
    Servers,
}

const SECTIONS: &[(Section, &str, &str, Icon, &str)] = &[
    (Section::Inbox, "Inbox", "/", Icon::Inbox, "i"),
    (Section::Chat, "Chat", "/chats", Icon::Chat, "c"),
    (Section::Runs, "Runs", "/runs", Icon::Runs, "r"),
    (Section::Usage, "Usage", "/usage", Icon::Usage, "u"),
    (Section::Evals, "Evals", "/evals", Icon::Evals, "e"),
    (Section::Memory, "Memory", "/memory", Icon::Memory, "m"),
    (Section::Servers, "MCP servers", "/servers", Icon::Servers, "s"),
];

pub async fn unknown(State(console): Shared) -> Page {
    frame(&console, Section::Runs, "Not found", Err(Problem::missing("There is no such page.")))
        .await
}

/// The page for an address that no handler could read.
pub fn refusal(problem: &Problem) -> Markup {
    html! { main #main .alone tabindex="-1" { (explanation(problem)) a.button href="/" { "Go to the inbox" } } }
}

fn explanation(problem: &Problem) -> Markup {
    let is_missing = problem.status == StatusCode::NOT_FOUND;
    let heading = if is_missing { "Not found" } else { "This page cannot be shown" };
    empty(Icon::Alert, heading, html! { pre { (problem.message) } })
}

async fn frame(console: &Console, at: Section, title: &str, main: Result<Markup, Problem>) -> Page {
    let waiting = match Waiting::find(console, MAX_COUNTED + 1).await.map_or(0, |it| it.count()) {
        0 => None,
        count @ ..=MAX_COUNTED => Some(count.to_string()),
        _ => Some(format!("{MAX_COUNTED}+")),
    };
    let status = main.as_ref().map_or_else(|problem| problem.status, |_| StatusCode::OK);
    let main = main.unwrap_or_else(|problem| explanation(&problem));
    let page = html! {
        nav #nav aria-label="Sections" {
            a.brand href="/" { (Icon::Logo) span { "korch" } }
            @for &(section, name, address, icon, key) in SECTIONS {
                a.section href=(address) data-key=(key) aria-current=[(section == at).then_some("page")] {
                    (icon) span { (name) }
                    @match waiting.as_ref().filter(|_| section == Section::Inbox) {
                        Some(count) => .count { (count) },
                        None => kbd aria-hidden="true" { (key) },
                    }
                }
            }
            footer {
                span.file title=(text(&console.file.to_string_lossy())) { (text(&file_name(&console.file))) }
                button.quiet type="button" data-theme title="Light or dark" aria-label="Light or dark" { (Icon::Theme) }
            }
        }
        main #main tabindex="-1" data-title={ @if let Some(count) = &waiting { "(" (count) ") " } (text(title)) " · korch" } {
            (main)
        }
    };
    Page(status, page)
}
