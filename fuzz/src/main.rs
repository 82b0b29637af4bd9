//! Fuzzes the parsers that korch wrote itself. `.ci/long/fuzz` runs it.
//!
//! One binary holds them all. `KORCH_FUZZ` names the parser, and its seeds are written to the
//! folder `KORCH_FUZZ_CORPUS`.
#![no_main]

mod mcp;
mod models;
mod scout;
mod swarm;
mod text;
#[allow(dead_code)]
#[path = "../../korch-models/tests/it/wires.rs"]
mod wires;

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
    Parser { name: "recording", seeds: swarm::recordings, check: swarm::recording },
    Parser { name: "output", seeds: swarm::outputs, check: swarm::output },
    Parser { name: "variables", seeds: text::templates, check: text::variables },
    Parser { name: "secrets", seeds: text::settings, check: text::secrets },
    Parser { name: "masks", seeds: text::credentials, check: text::masks },
    Parser { name: "values", seeds: text::answers, check: text::values },
    Parser { name: "mcp_config", seeds: mcp::configs, check: mcp::config },
    Parser { name: "mcp_framing", seeds: mcp::streams, check: mcp::framing },
    Parser { name: "replies", seeds: models::replies, check: models::reply },
    Parser { name: "schemas", seeds: models::schemas, check: models::schema },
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

/// The blocks of one language in a page of the manual.
fn samples(page: &str, language: &str) -> Vec<String> {
    page.split("```").filter_map(|block| block.strip_prefix(language)).map(Into::into).collect()
}
