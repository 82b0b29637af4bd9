//! Where a message is written. `assets/chat.js` adds its keys and its files.

use maud::{Markup, html};

use crate::ui::pages::parts::{form_problem, link};

/// With no thread, it begins one.
pub fn form(thread: &str, is_busy: bool) -> Markup {
    let to = |path: &str| link(path, &[("id", &thread)]);
    let hint = if is_busy { "Steer the turn that is under way" } else { "Write a message" };
    html! {
        form.composer.card id={ "composer-" (thread) } method="post" action=(to("/chat/send")) {
            ul #attached data-keep aria-label="Attachments" {}
            textarea id={ "message-" (thread) } name="text" rows="1" placeholder=(hint) aria-label="Message" data-key="/" {}
            (form_problem())
            small.slow { "Sending. The swarm's servers may be starting." }
            .buttons {
                input #picker type="file" multiple hidden data-keep;
                button #attach .quiet type="button" { "Attach" }
                small.keys { "Enter sends, Shift-Enter breaks the line" }
                @if is_busy {
                    button #stop .danger form="stopping" { "Stop" }
                    button #queue name="if_busy" value="queue" title="It gets a turn of its own, after this one" { "Queue" }
                }
                button #send .primary { @if is_busy { "Steer" } @else { "Send" } }
            }
        }
        @if is_busy { form #stopping method="post" action=(to("/chat/stop")) hidden {} }
    }
}
