//! Calls that a person has to judge: their arguments, and those that may have taken effect.

use korch::journal::EarlierCall;
use korch::{FoundIn, Origins};
use maud::{Markup, html};
use serde_json::Value;

use super::parts::{counted, plain, run_link, text};
use super::whole;
use crate::pause::{NO_RESULT, ORIGINS};
use crate::report::speaker;
use crate::ui::model::RunView;

const MAX_IN_DOUBT: usize = 20;

pub fn arguments(args: &Value) -> Markup {
    html! {
        @match args.as_object() {
            Some(fields) if fields.is_empty() => p.muted { "No arguments." },
            Some(fields) => dl.arguments {
                @for (name, value) in fields {
                    dt { (text(name)) }
                    dd.literal[!value.is_string()].blank[value == ""] { (whole::inline(&plain(value))) }
                }
            },
            None => (whole::block(&format!("{args:#}"))),
        }
    }
}

/// Where each value of a paused call's arguments stands.
pub fn origins(origins: &Origins) -> Markup {
    let tone = |found: &FoundIn| match found {
        FoundIn::Untrusted { .. } => "failed",
        _ if found.is_trusted() => "done",
        _ => "waiting",
    };
    html! {
        @if !origins.values.is_empty() {
            p.caption { (ORIGINS) }
            dl.arguments.origins {
                @for value in &origins.values {
                    dt { (value.name) }
                    dd class=(tone(&value.found)) { (value.place) }
                }
            }
        }
        @if let Some(remainder) = origins.remainder() { p.muted { "… " (remainder) } }
    }
}

/// The tool, who called it, and the arguments.
pub fn call(lead: &str, call: &EarlierCall) -> Markup {
    html! {
        p {
            (lead) code { (text(&call.tool)) } " by " (text(&speaker(&call.agent, &call.path)))
            @if let Some(run) = &call.run { " in run " a href=(run_link(run)) { (text(run)) } }
        }
        @if let Some(args) = &call.args { (arguments(args)) }
    }
}

/// A call that a paused one may repeat.
pub fn earlier_call(earlier: &EarlierCall) -> Markup {
    html! {
        .earlier {
            (call("Earlier call of ", earlier))
            @match &earlier.result {
                Some(result) => { p.muted { "Its result:" } (whole::block(result)) },
                None => p.muted { "Its result: " (NO_RESULT) },
            }
        }
    }
}

/// The run's side effects that have no known end.
pub fn in_doubt(view: &RunView) -> Markup {
    let count = view.in_doubt.len();
    html! {
        @if count > 0 {
            #in-doubt .notice.in_doubt {
                p {
                    strong { (counted(count, "call")) " in doubt" }
                    ": begun, with no known end. Check what has taken effect."
                }
                @for doubtful in view.in_doubt.iter().take(MAX_IN_DOUBT) { (call("", doubtful)) }
                @if count > MAX_IN_DOUBT { p.muted { code { "korch show" } " lists them all." } }
            }
        }
    }
}
