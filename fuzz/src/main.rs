//! Fuzzes the parsers that korch wrote itself. `.ci/long/fuzz` runs it.
//!
//! One binary holds them all. `KORCH_FUZZ` names the parser, and its seeds are written to the
//! folder `KORCH_FUZZ_CORPUS`.
#![no_main]

mod console;
mod documents;
mod journal;
#[path = "../../korch-cli/src/ui/markdown/mod.rs"]
mod markdown;
mod mcp;
mod models;
mod outside;
mod scout;
mod served;
mod settings;
mod swarm;
mod text;
mod typescript;
#[allow(dead_code)]
#[path = "../../korch-models/tests/it/wires.rs"]
mod wires;
mod workspace;

use std::path::PathBuf;
use std::sync::LazyLock;
use std::{env, fs};

use models as server;

struct Parser {
    name: &'static str,
    seeds: fn() -> Vec<String>,
    check: fn(&[u8]) -> Option<()>,
}

const PARSERS: &[Parser] = &[
    Parser { name: "swarm_file", seeds: swarm::files, check: swarm::file },
    Parser { name: "output", seeds: swarm::outputs, check: swarm::output },
    Parser { name: "variables", seeds: text::templates, check: text::variables },
    Parser { name: "secrets", seeds: text::settings, check: text::secrets },
    Parser { name: "masks", seeds: text::credentials, check: text::masks },
    Parser { name: "values", seeds: text::answers, check: text::values },
    Parser { name: "mcp_config", seeds: mcp::configs, check: mcp::config },
    Parser { name: "mcp_framing", seeds: mcp::streams, check: mcp::framing },
    Parser { name: "replies", seeds: models::replies, check: models::reply },
    Parser { name: "schemas", seeds: models::schemas, check: models::schema },
    Parser { name: "recording", seeds: journal::recordings, check: journal::recording },
    Parser { name: "format_1", seeds: journal::old_recordings, check: journal::recording },
    Parser { name: "packed", seeds: journal::lines, check: journal::packed },
    Parser { name: "paths", seeds: journal::paths, check: journal::path },
    Parser { name: "index_keys", seeds: journal::indexes, check: journal::index_keys },
    Parser { name: "patches", seeds: journal::values, check: journal::patch },
    Parser { name: "ag_ui", seeds: served::ag_ui_requests, check: served::ag_ui },
    Parser { name: "ai_sdk", seeds: served::ai_sdk_requests, check: served::ai_sdk },
    Parser { name: "a2a", seeds: served::a2a_requests, check: served::a2a },
    Parser { name: "remote_agent", seeds: outside::answers, check: outside::remote_agent },
    Parser { name: "addresses", seeds: outside::texts, check: outside::addresses },
    Parser { name: "words", seeds: outside::texts, check: outside::words },
    Parser { name: "skill", seeds: documents::skills, check: documents::skill },
    Parser { name: "documents", seeds: documents::documents, check: documents::split },
    Parser { name: "search", seeds: documents::documents, check: documents::search },
    Parser { name: "cases", seeds: settings::case_files, check: settings::cases },
    Parser { name: "durations", seeds: settings::durations, check: settings::duration },
    Parser { name: "rules", seeds: settings::rules, check: settings::rule },
    Parser { name: "typescript", seeds: typescript::tools, check: typescript::declarations },
    Parser { name: "edits", seeds: workspace::edits, check: workspace::edit },
    Parser { name: "markdown", seeds: console::texts, check: console::drawing },
    Parser { name: "bedrock", seeds: models::bedrock_events, check: models::bedrock },
    Parser { name: "embeddings", seeds: models::vectors, check: models::embedding },
    Parser { name: "scout_query", seeds: scout::queries, check: scout::target_and_query },
    Parser { name: "ssh_config", seeds: scout::configs, check: scout::config },
];

static CHOSEN: LazyLock<&Parser> = LazyLock::new(|| {
    let name = env::var("KORCH_FUZZ").expect("KORCH_FUZZ names a parser");
    let parser = PARSERS.iter().find(|parser| parser.name == name).expect("a known parser");
    if let Some(folder) = env::var_os("KORCH_FUZZ_CORPUS").map(PathBuf::from) {
        for (number, seed) in (parser.seeds)().iter().enumerate() {
            fs::write(folder.join(format!("seed-{number}")), seed).unwrap();
        }
    }
    parser
});

libfuzzer_sys::fuzz_target!(init: LazyLock::force(&CHOSEN), |input: &[u8]| {
    (CHOSEN.check)(input);
});

/// On a paused clock, so that waiting costs nothing.
fn block_on<T>(work: impl Future<Output = T>) -> T {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_time().start_paused(true).build().unwrap().block_on(work)
}

fn owned(seeds: &[&str]) -> Vec<String> {
    seeds.iter().map(|seed| seed.to_string()).collect()
}

/// The parts of an input, which form feeds divide.
fn parts<const N: usize>(input: &[u8]) -> Option<[&str; N]> {
    Vec::from_iter(str::from_utf8(input).ok()?.splitn(N, '\u{c}')).try_into().ok()
}

/// The blocks of one language in a page of the manual.
fn samples(page: &str, language: &str) -> Vec<String> {
    page.split("```").filter_map(|block| block.strip_prefix(language)).map(Into::into).collect()
}
