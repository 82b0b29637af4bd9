//! What several pages have.

use std::borrow::Cow;
use std::fmt::Display;
use std::ops::Range;
use std::path::Path;
use std::time::{Duration, SystemTime};

use korch::journal::now;
use korch::{File, FileKind, Status, Usage, visible};
use maud::{Markup, Render, html};
use serde_json::Value;

/// Text from a model, a tool or a file. maud escapes its markup, and this its hidden characters.
pub fn text(text: &str) -> Cow<'_, str> {
    visible(text)
}

pub fn brief(whole: &str, width: usize) -> String {
    text(&crate::output::brief(whole, width)).into()
}

pub fn file_name(path: &Path) -> Cow<'_, str> {
    path.file_name().unwrap_or_default().to_string_lossy()
}

/// A string as it is, and any other value as JSON.
pub fn plain(value: &Value) -> Cow<'_, str> {
    value.as_str().map_or_else(|| format!("{value:#}").into(), Cow::from)
}

/// An address with those of the parameters that are not empty.
pub fn link(path: &str, parameters: &[(&str, &dyn Display)]) -> String {
    let pairs = parameters.iter().map(|(name, value)| (name, value.to_string()));
    let mut query = url::form_urlencoded::Serializer::new(String::new());
    let query = query.extend_pairs(pairs.filter(|(_, value)| !value.is_empty())).finish();
    if query.is_empty() { path.into() } else { format!("{path}?{query}") }
}

pub fn run_link(run: &str) -> String {
    link("/run", &[("id", &run)])
}

pub fn capitalized(words: &str) -> String {
    let mut chars = words.chars();
    chars.next().into_iter().flat_map(char::to_uppercase).chain(chars).collect()
}

pub fn duration(ms: u64) -> String {
    let (seconds, minutes, hours) = (ms / 1000, ms / 60_000, ms / 3_600_000);
    match ms {
        ..1000 => format!("{ms} ms"),
        1000..60_000 => format!("{seconds}.{} s", ms % 1000 / 100),
        60_000..3_600_000 => format!("{minutes} min {} s", seconds % 60),
        _ => format!("{hours} h {} min", minutes % 60),
    }
}

pub fn ago(moment: u64) -> Markup {
    /// humantime cannot write a later year.
    const YEAR_9999: u64 = 253_402_300_799_000;
    let exact = SystemTime::UNIX_EPOCH + Duration::from_millis(moment.min(YEAR_9999));
    html! {
        time datetime=(humantime::format_rfc3339_seconds(exact)) {
            @match now().saturating_sub(moment) / 60_000 {
                0 => "just now",
                minutes @ 1..60 => { (minutes) " min ago" },
                minutes @ 60..2880 => { (minutes / 60) " h ago" },
                minutes => { (minutes / 1440) " days ago" },
            }
        }
    }
}

/// With commas between the thousands.
pub fn number(count: impl Display) -> String {
    let digits = count.to_string();
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    Vec::from_iter(groups).join(",")
}

pub fn counted(count: usize, thing: &str) -> String {
    format!("{} {thing}{}", number(count), if count == 1 { "" } else { "s" })
}

pub fn cost(usage: Usage) -> String {
    match usage.cost_usd {
        ..=0.0 => "–".into(),
        ..1.0 => format!("${:.4}", usage.cost_usd),
        dollars => format!("${dollars:.2}"),
    }
}

pub fn badge(status: Status) -> Markup {
    html! { span.badge.(status.as_str()) { (status.as_str()) } }
}

pub fn empty(icon: Icon, heading: &str, help: Markup) -> Markup {
    html! { #empty .empty { (icon) h2 { (heading) } (help) } }
}

/// A form that is one button. With `confirm`, the person is asked first.
pub fn action(address: &str, label: &str, class: &str, confirm: Option<&str>) -> Markup {
    html! {
        form method="post" action=(address) data-confirm=[confirm] { button class=(class) { (label) } }
    }
}

/// Shows the images at an address, and only names other files. The script fetches the images,
/// since that takes the token.
pub fn files<'a>(address: &str, files: impl IntoIterator<Item = &'a File>) -> Markup {
    html! {
        @for (number, file) in files.into_iter().enumerate() {
            @if file.kind() == FileKind::Image {
                img data-keep data-from={ (address) "&image=" (number) } alt={ "Image " (number + 1) };
            } @else {
                p.caption { "File: " (text(&file.to_string())) }
            }
        }
    }
}

/// Where the script writes why a form was refused.
pub fn form_problem() -> Markup {
    html! { output.problem role="alert" data-keep {} }
}

/// The part of a list that one page shows.
pub struct Window {
    pub range: Range<usize>,
    total: usize,
    size: usize,
}

impl Window {
    pub fn new(from: usize, size: usize, total: usize) -> Self {
        let from = if from < total { from } else { total.saturating_sub(size) };
        Self { range: from..total.min(from + size), total, size }
    }

    /// Links to the other pages, if there are any, each made from its first position.
    pub fn pager(&self, link: impl Fn(usize) -> String) -> Markup {
        let Self { range: Range { start, end }, total, size } = *self;
        let (has_before, has_after) = (start > 0, end < total);
        let to = |label: &str, from: Option<usize>| html! { a.button href=[from.map(&link)] { (label) } };
        html! {
            @if has_before || has_after {
                .pager {
                    span { (number(start + 1)) "–" (number(end)) " of " (number(total)) }
                    (to("First", has_before.then_some(0)))
                    (to("Previous", has_before.then(|| start.saturating_sub(size))))
                    (to("Next", has_after.then_some(end)))
                    (to("Last", has_after.then_some(usize::MAX)))
                }
            }
        }
    }
}

#[derive(Clone, Copy)]
pub enum Icon {
    Logo,
    Inbox,
    Chat,
    Runs,
    Usage,
    Evals,
    Memory,
    Servers,
    Theme,
    Alert,
    Check,
    Search,
}

impl Render for Icon {
    fn render(&self) -> Markup {
        let strokes = match self {
            Self::Logo => "M7 4v16M7 13l10-8M11 10l7 10",
            Self::Inbox => "M3 13l3-8h12l3 8v6H3zM3 13h5l1.5 3h5l1.5-3h5",
            Self::Chat => "M4 5h16v11H10l-4 4v-4H4z",
            Self::Runs => "M4 6h9M8 12h12M6 18h8",
            Self::Usage => "M5 20v-7M12 20V4M19 20V9",
            Self::Evals => "M9 4h6M10 4v6l-5 10h14l-5-10V4M8 15h8",
            Self::Memory => "M6 4h13v16H6zM4 8h4M4 16h4M11 9h5",
            Self::Servers => "M4 4h16v7H4zM4 13h16v7H4zM8 7.5h.01M8 16.5h.01",
            Self::Theme => "M12 4a8 8 0 100 16 8 8 0 000-16v16M12 9l5-3M12 14l7.5-4.5M12 19l8-5",
            Self::Alert => "M12 4l9 16H3zM12 10v4M12 17h.01",
            Self::Check => "M5 12.5l4.5 4.5L19 7.5",
            Self::Search => "M11 4a7 7 0 100 14 7 7 0 000-14M16 16l4 4",
        };
        html! { svg.icon viewBox="0 0 24 24" aria-hidden="true" { path d=(strokes) {} } }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_and_addresses_read_well() {
        assert_eq!([number(7), number(1000), number(1_234_567)], ["7", "1,000", "1,234,567"]);
        assert_eq!([999, 1250, 61_000].map(duration), ["999 ms", "1.2 s", "1 min 1 s"]);
        assert_eq!(link("/run", &[("id", &"a&b #1"), ("agent", &"")]), "/run?id=a%26b+%231");
    }

    #[test]
    fn a_window_past_the_end_is_the_last_one() {
        assert_eq!(Window::new(usize::MAX, 50, 120).range, 70..120);
        assert_eq!(Window::new(100, 50, 120).range, 100..120);
        assert_eq!(Window::new(3, 50, 0).range, 0..0);
    }
}
