//! How long the console takes to answer, on a small store and on a large one.
#![expect(clippy::unwrap_used, reason = "a fixture that fails should stop the benchmark")]

#[path = "../tests/it/console/seed.rs"]
mod seed;
#[expect(dead_code, reason = "the tests use the rest")]
#[path = "../tests/it/console/site.rs"]
mod site;

use std::time::Instant;

use site::{BOOKING, Site};

const REPEATS: usize = 51;

async fn time(site: &Site, name: &str, path: &str) {
    let (mut times, mut bytes) = (Vec::new(), 0);
    for _ in 0..REPEATS {
        let began = Instant::now();
        bytes = site.get(path).await.len();
        times.push(began.elapsed());
    }
    let first = times[0];
    times.sort();
    println!(
        "{name:32} first {first:>8.1?}   median {:>8.1?}   {:>3} kB",
        times[REPEATS / 2],
        bytes / 1000
    );
}

#[tokio::main]
async fn main() {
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
