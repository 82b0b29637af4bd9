//! The explorer's icons, drawn once in a page and used by each row.

use maud::{Markup, html};

use crate::folders::Entry;

/// Each icon's name, the extensions that it stands for, and its outline on a square of 16.
const ICONS: [(&str, &str, &str); 8] = [
    ("folder", "", "M1.5 3h4.5l1.5 2h7v8h-13z"),
    ("link", "", "M3 13v-3a4 4 0 0 1 4-4h6M10 3l3 3-3 3"),
    ("file", "", "M3.5 1.5h6l3 3v10h-9zM9.5 1.5v3h3"),
    ("text", "log md txt csv out", "M3.5 1.5h9v13h-9zM6 5h4M6 8h4M6 11h2.5"),
    (
        "code",
        "c cpp css go h html java js php pl py rb rs sh sql ts tsx",
        "M5 4.5l-3.5 3.5 3.5 3.5M11 4.5l3.5 3.5-3.5 3.5M9 3l-2 10",
    ),
    (
        "settings",
        "cfg conf env ini json service toml xml yaml yml",
        "M2 4.5h12M2 11.5h12M5.5 2v5M10.5 9v5",
    ),
    ("image", "gif ico jpeg jpg png svg webp", "M2 2.5h12v11h-12zM2 11.5l4-4 5 6M11 5.5v.5"),
    (
        "archive",
        "7z bz2 deb gz jar rpm tar tgz xz zip zst",
        "M1.5 2.5h13v3h-13zM2.5 5.5v8h11v-8M6.5 8.5h3",
    ),
];

pub(super) fn definitions() -> Markup {
    html! {
        svg hidden { @for (name, _, outline) in ICONS {
            symbol id={ "icon-" (name) } viewBox="0 0 16 16" { path d=(outline) {} }
        } }
    }
}

pub(super) fn of(entry: &Entry) -> Markup {
    let extension = super::extension(&entry.name);
    let is_for = |list: &str| list.split_whitespace().any(|known| known == extension);
    let name = match ICONS.iter().find(|(_, extensions, _)| is_for(extensions)) {
        _ if entry.is_folder => "folder",
        _ if entry.link.is_some() => "link",
        found => found.map_or("file", |(name, ..)| name),
    };
    html! { svg.icon data-icon=(name) aria-hidden="true" { use href={ "#icon-" (name) } {} } }
}
