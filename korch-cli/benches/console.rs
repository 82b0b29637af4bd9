//! How long the console takes to answer, on a small store and on a large one, and to show a delta.
#![expect(clippy::unwrap_used, reason = "a fixture that fails should stop the benchmark")]

#[expect(dead_code, reason = "the tests use the rest")]
#[path = "../tests/it/console/browser.rs"]
mod browser;
#[expect(dead_code, reason = "the tests use the rest")]
#[path = "../tests/it/console/puppet.rs"]
mod puppet;
#[path = "../tests/it/console/seed.rs"]
mod seed;
#[expect(dead_code, reason = "the tests use the rest")]
#[path = "../tests/it/console/site.rs"]
mod site;

use std::time::{Duration, Instant};

use browser::Browser;
use korch::journal::now;
use puppet::Puppet;
use site::{BOOKING, Site};

const REPEATS: usize = 51;
const DELTAS: usize = 300;
const BETWEEN_DELTAS: Duration = Duration::from_millis(23);

/// Notes for each word `wN` the time just after the first frame that has it.
const WATCH_WORDS: &str = "void (window.seen = [], new MutationObserver(() => {
    const count = document.querySelector('[data-fragment]')?.textContent.match(/w\\d+/g)?.length ?? 0;
    requestAnimationFrame(() => setTimeout(() => { while (seen.length < count) seen.push(Date.now()); }));
}).observe(document.body, {subtree: true, childList: true, characterData: true}))";

async fn time(site: &Site, name: &str, path: &str) {
    time_in_turn(site, &[(name, path)]).await;
}

/// Asks for the pages in turn, so that whatever else the machine does slows them alike.
async fn time_in_turn(site: &Site, pages: &[(&str, &str)]) {
    let mut results = vec![(Vec::new(), 0); pages.len()];
    for _ in 0..REPEATS {
        for ((_, path), (times, bytes)) in pages.iter().zip(&mut results) {
            let began = Instant::now();
            *bytes = site.get(path).await.len();
            times.push(began.elapsed());
        }
    }
    for ((name, _), (mut times, bytes)) in pages.iter().zip(results) {
        let first = times[0];
        times.sort();
        let (median, kilobytes) = (times[REPEATS / 2], bytes / 1000);
        println!("{name:32} first {first:>8.1?}   median {median:>8.1?}   {kilobytes:>3} kB");
    }
}

async fn chats() {
    let mut model = Puppet::new().await;
    let site = Site::new(&format!("{}agents: [{{id: guide}}]", model.yaml)).await;
    let file = site.folder.path().join("swarm.yaml");
    for turns in [10, 1000] {
        let labels = [("file", file.to_str().unwrap())];
        seed::thread(&site.runs, &format!("of-{turns}"), turns, &labels).await;
    }
    // The highlighter's patterns are compiled once, for whichever thread is first.
    seed::thread(&site.runs, "warm", 1, &[]).await;
    site.get("/chat?id=warm").await;
    let threads =
        [("thread of 10 turns", "/chat?id=of-10"), ("thread of 1000 turns", "/chat?id=of-1000")];
    time_in_turn(&site, &threads).await;

    let browser = Browser::at(&site.address).await;
    browser.open(&format!("{}/chat?id=of-1000", site.origin)).await;
    browser.fill(".composer textarea", "Go on\u{e007}").await;
    let asked = model.asked().await;
    browser.shows("Working").await;
    browser.eval(WATCH_WORDS).await;
    let mut sent = Vec::new();
    for word in 0..DELTAS {
        tokio::time::sleep(BETWEEN_DELTAS).await;
        sent.push(now());
        asked.say(&if word % 20 == 0 { format!("\n- **w{word}**") } else { format!(" w{word}") });
    }
    browser.comes_to("seen.length", DELTAS).await;
    let seen: Vec<u64> = serde_json::from_value(browser.eval("seen").await).unwrap();
    let mut waits = Vec::from_iter(seen.iter().zip(sent).map(|(seen, sent)| seen - sent));
    waits.sort_unstable();
    let [median, most, worst] = [DELTAS / 2, DELTAS * 95 / 100, DELTAS - 1].map(|at| waits[at]);
    println!("a delta to the page: median {median} ms, 95% within {most} ms, worst {worst} ms");
}

#[tokio::main]
async fn main() {
    chats().await;
    for count in [50, 10_000] {
        let site = Site::new(BOOKING).await;
        site.pause("paused").await;
        for run in 0..count {
            seed::wide(&site.runs, &format!("run-{run}"), 1).await;
        }
        time(&site, &format!("inbox, {count} runs"), "/").await;
        time(&site, &format!("list, {count} runs"), "/runs").await;
        time(&site, &format!("search, {count} runs"), "/runs?q=nothing").await;
        time(&site, &format!("by status, {count} runs"), "/runs?status=paused").await;
        if count > 50 {
            for steps in [40, 2000] {
                seed::long(&site.runs, &format!("long-{steps}"), steps).await;
                time(&site, &format!("run of {steps} steps"), &format!("/run?id=long-{steps}"))
                    .await;
            }
            for agents in [20, 1000] {
                seed::wide(&site.runs, &format!("wide-{agents}"), agents).await;
                time(&site, &format!("run of {agents} agents"), &format!("/run?id=wide-{agents}"))
                    .await;
            }
        }
    }
}
