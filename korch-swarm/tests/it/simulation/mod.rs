//! Generates swarms, cuts each run off at every write in turn, and resumes it.
//!
//! What a model, a tool, a hook or a person does follows from the seed and from what it is shown,
//! so a resume that shows any of them something else ends differently. Timing is drawn afresh for
//! each resume. `KORCH_SEEDS=100..200` chooses other seeds.

mod cast;
mod store;
mod swarms;
mod trial;
mod world;

use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hash};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

const USUAL_SEEDS: Range<u64> = 0..40;

/// What the runs must have come across between them, or the simulation has lost its reach.
const EXPECTED: &str = "completed failed round item branch nested handoff delegation went_on_without \
    approval review in_doubt question live_question approve approve_with reject answer \
    shed replaced spent instructed screened faulted value second_cut fork replay";

/// A number that follows from this alone.
fn roll(of: impl Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(of)
}

/// How often each thing happened.
type Tally = BTreeMap<&'static str, usize>;

#[test]
fn a_run_that_is_cut_off_at_any_write_ends_as_the_uncut_one() {
    let seeds = chosen_seeds();
    let total = simulate(seeds.clone(), 1);
    if seeds.count() >= USUAL_SEEDS.count() {
        assert!(total["cut"] >= 10_000, "only {} cuts were made", total["cut"]);
        for what in EXPECTED.split_whitespace() {
            assert!(total.contains_key(what), "no run came across `{what}`");
        }
    }
}

/// Some faults show only in a rare swarm, but then at most cuts.
#[test]
fn so_do_many_more_swarms_at_a_few_writes_each() {
    let seeds = chosen_seeds();
    assert!(simulate(seeds.start * 5 + 100..seeds.end * 5 + 100, 100).contains_key("replay"));
}

/// An agent fails beside an open pause; room is made just before a cut; a power cut follows an
/// idempotent step.
#[test]
fn so_do_the_swarms_that_show_a_rare_course() {
    for (seed, one_in) in [(5900, 100), (7319, 100), (7245, 100), (1172, 1), (1197, 1)] {
        assert!(simulate(seed..seed + 1, one_in).contains_key("replay"));
    }
}

fn chosen_seeds() -> Range<u64> {
    std::env::var("KORCH_SEEDS").map_or(USUAL_SEEDS, |range| {
        let (first, end) = range.split_once("..").expect("KORCH_SEEDS is like 100..200");
        first.parse().unwrap()..end.parse().unwrap()
    })
}

fn simulate(seeds: Range<u64>, one_in: u64) -> Tally {
    let next = AtomicU64::new(seeds.start);
    let (total, faults) = (Mutex::new(Tally::new()), Mutex::new(Vec::new()));
    let work = || {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.event_interval(1).enable_time().start_paused(true).build().unwrap();
        while let Some(seed) = Some(next.fetch_add(1, Relaxed)).filter(|seed| *seed < seeds.end) {
            match runtime.block_on(trial::explore(seed, one_in)) {
                Ok(tally) => tally
                    .into_iter()
                    .for_each(|(what, n)| *total.lock().entry(what).or_default() += n),
                Err(fault) => faults.lock().push(format!("seed {seed}, {fault}")),
            }
        }
    };
    std::thread::scope(|threads| {
        (0..std::thread::available_parallelism().map_or(1, usize::from))
            .for_each(|_| drop(threads.spawn(work)));
    });

    let (total, faults) = (total.into_inner(), faults.into_inner());
    println!("{total:?}");
    assert!(faults.is_empty(), "{} seeds failed:\n{}", faults.len(), faults.join("\n"));
    total
}
