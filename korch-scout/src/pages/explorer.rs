//! A folder as a table that can be sorted and filtered.

use std::time::UNIX_EPOCH;

use maud::{Markup, html};

use super::{Heading, counted, document, icons};
use crate::folders::{Entry, Folder};
use crate::target::one_line;
use crate::text::in_units;

pub(crate) fn explorer(heading: &Heading, folder: &Folder) -> String {
    let path = heading.path.trim_end_matches('/');
    let up = path.rsplit_once('/').map(|(parent, _)| format!("{}:{parent}/", heading.host));
    let mut entries = Vec::from_iter(&folder.entries);
    entries.sort_by_cached_key(|entry| (!entry.is_folder, entry.name.to_lowercase()));
    let tools = html! {
        @if let Some(up) = up { button type="button" data-open=(up) { "↑ Up" } }
        input #search type="search" placeholder="Filter by name" aria-label="Filter by name";
        span #count .count role="status" { (counted(entries.len(), "item", "items")) }
    };
    let body = html! {
        (icons::definitions())
        table.files {
            thead { tr {
                th aria-sort="ascending" { button type="button" data-sort="rank" { "Name" } }
                th.size { button type="button" data-sort="size" { "Size" } }
                th.date { button type="button" data-sort="time" { "Modified (UTC)" } }
                th.mode { "Mode" }
            } }
            tbody {
                @for (rank, entry) in entries.iter().enumerate() {
                    (row(entry, rank, &format!("{}:{path}/{}", heading.host, entry.name)))
                }
            }
        }
        @if entries.is_empty() { p.nothing { "This folder is empty." } }
        p #none .nothing hidden { "No name matches." }
    };
    document(heading, folder.note(), tools, body)
}

fn row(entry: &Entry, rank: usize, target: &str) -> Markup {
    let seconds = entry.modified.and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    let date = entry.modified.map(|time| humantime::format_rfc3339_seconds(time).to_string());
    let date = date.as_ref().and_then(|date| date.get(..16)).unwrap_or("").replace('T', " ");
    let size = if entry.is_folder { 0 } else { entry.size };
    html! {
        tr.folder[entry.is_folder] data-rank=(rank) data-size=(size)
            data-time=(seconds.unwrap_or_default().as_secs()) {
            td {
                (icons::of(entry))
                button type="button" data-open=(target) { (one_line(&entry.name)) }
                @if let Some(link) = &entry.link { span.link { " → " (one_line(link)) } }
            }
            td.size { @if entry.is_folder { "—" } @else { (in_units(size)) } }
            td.date { (date) }
            td.mode { (one_line(entry.line.split(' ').next().unwrap_or_default())) }
        }
    }
}
