//! Tokens and cost over a period. Each chart has a table of the same figures.

use std::collections::BTreeMap;

use axum::extract::{Query, State};
use chrono::{Days, Local, NaiveDate};
use korch::Usage;
use maud::{Markup, html};
use serde::Deserialize;

use super::parts::{Icon, brief, cost, empty, link, number, text};
use super::{Console, Page, Problem, Section, Shared, frame};
use crate::ui::spending::{MAX_RUNS, Sums};

const PERIODS: [(u64, &str); 5] =
    [(1, "Today"), (7, "7 days"), (30, "30 days"), (90, "90 days"), (365, "A year")];
const MAX_DAYS: u64 = 366;
/// The models or values with rows of their own. The rest share one.
const MAX_ROWS: usize = 25;

#[derive(Deserialize)]
#[serde(default)]
pub struct Choice {
    days: u64,
    label: String,
}

impl Default for Choice {
    fn default() -> Self {
        Self { days: 30, label: "user".into() }
    }
}

/// What the bars stand for: dollars, or tokens if no model has a price.
#[derive(Clone, Copy, PartialEq)]
enum Measure {
    Cost,
    Tokens,
}

impl Measure {
    fn of(self, usage: Usage) -> f64 {
        if self == Self::Cost { usage.cost_usd } else { usage.total_tokens() as f64 }
    }

    fn words(self, usage: Usage) -> String {
        match self {
            Self::Cost => cost(usage),
            Self::Tokens => format!("{} tokens", number(usage.total_tokens())),
        }
    }

    fn largest(self, all: impl Iterator<Item = Usage>) -> Usage {
        all.max_by(|a, b| self.of(*a).total_cmp(&self.of(*b))).unwrap_or_default()
    }

    /// Out of 100. Whatever is not nothing can be seen.
    fn share(self, part: Usage, largest: Usage) -> f64 {
        let part = self.of(part);
        if part > 0.0 { (part / self.of(largest) * 100.0).round().max(1.0) } else { 0.0 }
    }
}

pub async fn usage(State(console): Shared, Query(choice): Query<Choice>) -> Page {
    frame(&console, Section::Usage, "Usage", content(&console, &choice).await).await
}

async fn content(console: &Console, Choice { days, label }: &Choice) -> Result<Markup, Problem> {
    if !(1..=MAX_DAYS).contains(days) {
        return Err(Problem::new(format_args!("a period has from 1 to {MAX_DAYS} days")));
    }
    let now = Local::now();
    let first = now.date_naive() - Days::new(days - 1);
    let sums = console.spending.since(&console.runs, first, label).await?;
    let has_unread = sums.unread != Usage::default();
    if has_unread {
        console.tabs.wake();
    }
    let measure = if sums.total.cost_usd > 0.0 { Measure::Cost } else { Measure::Tokens };
    let by_day = sums.by_day.iter().rev().map(|(day, usage)| (day.to_string(), *usage));
    let mut by_model = ranked(&sums.by_model, "(not known)", measure);
    by_model.extend(has_unread.then(|| ("(still being read)".into(), sums.unread)));
    let to = |days: u64, label: &str| link("/usage", &[("days", &days), ("label", &label)]);
    Ok(html! {
        header #head {
            div {
                h1 { "Usage" }
                p { "A run counts on the day that it began, in this machine's time zone (UTC" (now.offset()) ")." }
            }
            #periods .tabs {
                @for (length, name) in PERIODS {
                    a href=(to(length, label)) aria-current=[(length == *days).then_some("true")] { (name) }
                }
            }
        }
        @if sums.is_cut {
            p #cut .notice.paused { "Only the newest " (number(MAX_RUNS)) " runs are counted. " code { "korch usage" } " adds up all." }
        }
        @if sums.runs == 0 {
            (empty(Icon::Usage, "Nothing was spent", html! { p { "No run of this period has used any tokens." } }))
        } @else {
            (figures(&sums))
            section #by-day .card {
                header { h2 { "By day" } }
                @if *days > 1 { (chart(&sums.by_day, first, *days, measure)) }
                (table("Day", &Vec::from_iter(by_day), measure))
            }
            section #by-model .card { header { h2 { "By model" } } (table("Model", &by_model, measure)) }
            section #by-label .card {
                header {
                    h2 { "By label" }
                    .buttons {
                        @for name in sums.label_names.iter().take(MAX_ROWS) {
                            a.tag href={ (to(*days, name)) "#by-label" } aria-current=[(name == label).then_some("true")] { (brief(name, 30)) }
                        }
                    }
                }
                (table(&brief(label, 30), &ranked(&sums.by_label, "(without this label)", measure), measure))
            }
        }
    })
}

fn figures(sums: &Sums) -> Markup {
    html! {
        dl #figures .card {
            div { dt { "Runs with usage" } dd { (number(sums.runs)) } }
            (super::run::spent(sums.total))
        }
    }
}

/// The largest first. Whatever is left out is in the last row, so the rows add up to the total.
fn ranked(sums: &BTreeMap<String, Usage>, unnamed: &str, by: Measure) -> Vec<(String, Usage)> {
    let name = |name: &str| if name.is_empty() { unnamed.into() } else { brief(name, 200) };
    let mut rows = Vec::from_iter(sums.iter().map(|(it, usage)| (name(it), *usage)));
    rows.sort_by(|(_, a), (_, b)| by.of(*b).total_cmp(&by.of(*a)));
    if rows.len() > MAX_ROWS {
        let mut rest = (format!("({} more)", number(rows.len() - MAX_ROWS)), Usage::default());
        rows.drain(MAX_ROWS..).for_each(|(_, usage)| rest.1 += usage);
        rows.push(rest);
    }
    rows
}

fn chart(sums: &BTreeMap<NaiveDate, Usage>, first: NaiveDate, days: u64, by: Measure) -> Markup {
    let largest = by.largest(sums.values().copied());
    let last = first + Days::new(days - 1);
    html! {
        .chart {
            small { (by.words(largest)) }
            svg viewBox={ "0 0 " (days) " 100" } preserveAspectRatio="none" role="img" aria-label="A bar for each day. The table has the figures." {
                @for (day, usage) in sums.range(first..=last) {
                    @let height = by.share(*usage, largest);
                    rect x={ ((*day - first).num_days()) ".1" } y=(100.0 - height) width="0.8" height=(height) {
                        title { (day) ": " (by.words(*usage)) }
                    }
                }
            }
            div { small { (first) } small { (last) } }
        }
    }
}

fn table(heading: &str, rows: &[(String, Usage)], by: Measure) -> Markup {
    let largest = by.largest(rows.iter().map(|(_, usage)| *usage));
    html! {
        .sheet tabindex="0" { table {
            thead { tr {
                th { (heading) } td.share {}
                @for name in ["Tokens in", "Tokens out", "Cost"] { th.figure { (name) } }
            } }
            tbody {
                @for (name, usage) in rows {
                    tr {
                        th scope="row" { (text(name)) }
                        td.share {
                            svg viewBox="0 0 100 1" preserveAspectRatio="none" aria-hidden="true" {
                                rect width=(by.share(*usage, largest)) height="1" {}
                            }
                        }
                        @for figure in [number(usage.input_tokens), number(usage.output_tokens), cost(*usage)] { td.figure { (figure) } }
                    }
                }
            }
        } }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_that_are_left_out_still_count() {
        let sums = (1..=100).map(|it| (it.to_string(), Usage::new(it, 0))).collect();
        let rows = ranked(&sums, "", Measure::Tokens);
        assert_eq!((&*rows[0].0, &*rows[MAX_ROWS].0), ("100", "(75 more)"));
        assert_eq!(rows.iter().map(|(_, it)| it.input_tokens).sum::<u64>(), 5050);
    }
}
