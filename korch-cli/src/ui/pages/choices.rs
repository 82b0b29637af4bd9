//! The forms that decide a pause.

use korch::{Pause, PauseKind};
use maud::{Markup, html};

use super::parts::{capitalized, form_problem, link};
use super::{question, whole};
use crate::output::visible_json;
use crate::pause::Effects;

pub fn choices(run: &str, pause: &Pause) -> Markup {
    let address = link("/run/decide", &[("id", &run), ("pause", &pause.id)]);
    let form = |decision: &str, fields: Markup, label: &str, class: &str| {
        html! {
            form.(decision) id={ (decision) "-" (pause.id) "-" (run) } method="post" action=(address) {
                input type="hidden" name="decision" value=(decision);
                (fields) (form_problem())
                button class=(class) { (label) }
            }
        }
    };
    let panel = |name: &str, form: Markup| {
        html! { details name=(address) { summary.button { (name) } (form) } }
    };
    let answer = |label: &str, filled: &str, button: &str| {
        form("answer", area(label, true, filled), button, "primary")
    };
    let Effects { approve, always, reuse, .. } = Effects::of(pause);
    let approve = approve.filter(|_| pause.kind != PauseKind::Approval).unwrap_or("approve");
    html! {
        .choices {
            @if pause.kind == PauseKind::Question {
                (form("answer", question::form(pause).unwrap_or_else(|| area("Your answer", true, "")), "Answer", "primary"))
            } @else if pause.kind == PauseKind::Pending {
                (panel("Give its result", answer("The result that the agent gets", "", "Send result")))
            } @else {
                @if let Some(reuse) = reuse { (form("reuse", html! {}, &capitalized(reuse), "primary")) }
                (form("approve", html! {}, &capitalized(approve), if reuse.is_some() { "" } else { "primary" }))
                @if let Some(always) = always { (form("always", html! {}, &capitalized(always), "")) }
                @if let Some(args) = pause.args.as_ref().filter(|_| pause.takes_arguments()) {
                    @let fields = area("Arguments, as JSON", true, &visible_json(&format!("{args:#}")));
                    (panel("Edit arguments", form("edit", fields, "Approve with these", "primary")))
                }
                @if pause.kind == PauseKind::Review {
                    @let result = whole::lines(pause.result.as_deref().unwrap_or_default());
                    (panel("Replace it", answer("What to pass on in its place", &result, "Pass this on")))
                } @else {
                    (panel("Answer instead", answer("The result that the agent gets. The call does not run now.", "", "Send answer")))
                }
            }
            (panel("Reject", form("reject", area("Why? The agent reads this. It may be left empty.", false, ""), "Reject", "danger")))
        }
    }
}

fn area(label: &str, is_required: bool, filled: &str) -> Markup {
    let rows = filled.lines().count().clamp(3, 16);
    html! {
        label {
            (label)
            // A browser drops the first line break.
            textarea name="text" rows=(rows) required[is_required] spellcheck="false" { "\n" (filled) }
        }
    }
}
