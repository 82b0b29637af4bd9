//! The script's modules and the style sheets, and the policy that allows these alone.

use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use maud::{Markup, PreEscaped, html};
use sha2::{Digest, Sha256};

macro_rules! assets {
    ($($name:literal,)*) => {
        &[$((concat!("/assets/", $name), include_str!(concat!("assets/", $name)))),*]
    };
}

/// Each comes after those that it imports: the policy lets no import fetch anything.
const MODULES: &[(&str, &str)] = assets![
    "vendor/idiomorph-0.8.0.js",
    "server.js",
    "notices.js",
    "drafts.js",
    "morph.js",
    "live.js",
    "navigation.js",
    "stranded.js",
    "forms.js",
    "controls.js",
    "inbox.js",
    "chat.js",
    "main.js",
];

const SHEETS: &[(&str, &str)] = assets![
    "base.css",
    "frame.css",
    "runs.css",
    "inbox.css",
    "run.css",
    "servers.css",
    "reports.css",
    "markdown.css",
    "chat.css",
];

const ICON: &str = include_str!("assets/icon.svg");

// A browser reads CRLF as LF before it takes the hash of what is inline.
static STYLE: LazyLock<String> =
    LazyLock::new(|| SHEETS.iter().map(|(_, sheet)| sheet.replace('\r', "")).collect());

static MODULE_HASHES: LazyLock<Vec<String>> =
    LazyLock::new(|| MODULES.iter().map(|(_, source)| hash(source)).collect());

pub static POLICY: LazyLock<String> = LazyLock::new(|| {
    format!(
        "default-src 'none'; style-src '{}'; script-src '{}'; img-src blob: data:; \
         connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
        hash(&STYLE),
        MODULE_HASHES.join("' '")
    )
});

fn hash(text: &str) -> String {
    format!("sha256-{}", BASE64_STANDARD.encode(Sha256::digest(text)))
}

pub fn module(path: &str) -> Option<&'static str> {
    MODULES.iter().find(|(address, _)| *address == path).map(|(_, source)| *source)
}

/// What a document's head needs.
pub fn tags() -> Markup {
    html! {
        link rel="icon" href={ "data:image/svg+xml;base64," (BASE64_STANDARD.encode(ICON)) };
        style { (PreEscaped(&*STYLE)) }
        @for ((address, _), hash) in MODULES.iter().zip(&*MODULE_HASHES) {
            script type="module" src=(address) integrity=(hash) {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_module_comes_after_those_that_it_imports() {
        let mut imports = 0;
        for (at, (name, source)) in MODULES.iter().enumerate() {
            for rest in source.split(" from \"./").skip(1) {
                let address = format!("/assets/{}", rest.split('"').next().unwrap());
                assert!(MODULES[..at].iter().any(|(it, _)| *it == address), "{name}: {address}");
                imports += 1;
            }
        }
        assert!(imports > 0);
    }
}
