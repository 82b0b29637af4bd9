//! Generates swarms, cuts each run off at one write after another, and resumes it.
//!
//! What a model, a tool, a hook or a person does follows from the seed and from what it is shown,
//! so a resume that shows any of them something else ends differently. Timing is drawn afresh for
//! each resume.
//!
//! `KORCH_SEEDS=100..200` chooses other seeds. A large swarm is cut at a sample of its writes, and
//! `KORCH_EFFORT=10` makes that ten times as large.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod agent;
mod cast;
mod check;
mod dice;
mod engine;
mod explore;
mod hooks;
mod journal;
mod judge;
mod model;
mod person;
mod process;
mod scripts;
mod shared;
mod sights;
mod store;
mod swarms;
mod threads;
mod tools;
mod trial;
mod views;
mod waits;
mod world;

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use crate::check::Checked;
use crate::explore::{Choice, Plan, explore};
use crate::sights::Tally;
use crate::store::Setting::{self, Engine, Memory, Sqlite};
use crate::world::Climate::{self, Calm, Rough};

const USUAL_SEEDS: Range<u64> = 0..40;

/// What calm runs must have come across between them, or the simulation has lost its reach.
const STEPS: &str = "completed failed cancelled round item branch nested handoff delegation \
    went_on_without approval review in_doubt question live_question approve approve_with reject \
    answer pruned replaced spent instructed screened step_failed value write_failed second_cut \
    fork fork_approved fork_reused follow_up replay paused_replay compared";

/// The same for rough runs.
const DOUBTS: &str = "timeout connection_lost again_with_same_args again_with_other_args \
    again_by_fresh_delegate again_in_later_round again_in_follow_up fork_approved fork_rejected \
    fork_reused after_failure after_cancellation stuck ended_in_grace outlasted_grace reply_cut_off";

const ENGINE_MISHAPS: &str = "worker_died worker_cut_off worker_stopped job_restarted";

#[test]
fn a_run_that_is_cut_off_at_any_write_ends_as_the_uncut_one() {
    let total = expect(&[STEPS, "shut_down"], chosen_seeds(), plan(Calm, Memory, 3000));
    let enough = chosen_seeds().count() < USUAL_SEEDS.count() || total["compared"] >= 2000;
    assert!(enough, "only {} runs were compared", total["compared"]);
}

/// Some faults show only in a rare swarm, but then at most cuts.
#[test]
fn so_do_many_more_swarms_at_a_few_writes_each() {
    expect(&[STEPS], more_seeds(5), plan(Calm, Memory, 100));
}

#[test]
fn so_do_the_swarms_that_show_a_rare_course() {
    for (seed, course) in [
        (7, "failure_beside_pause"),
        (5, "failed_write_beside_question"),
        (24, "cut_after_making_room"),
        (18, "power_cut_after_idempotent_step"),
    ] {
        let plan = Plan { climate: Calm, setting: Memory, choice: Choice::Course(course) };
        let total = simulate(seed..seed + 1, plan);
        assert!(total.contains_key("cut"), "seed {seed} no longer shows `{course}`");
    }
}

#[test]
fn so_does_a_run_on_sqlite() {
    expect(&[STEPS, "shut_down"], chosen_seeds(), plan(Calm, Sqlite, 150));
}

#[test]
fn so_does_a_run_on_an_engine() {
    expect(&[STEPS, ENGINE_MISHAPS], chosen_seeds(), plan(Calm, Engine, 400));
}

#[test]
fn no_side_effect_is_repeated_unasked_however_a_model_insists() {
    expect(&[DOUBTS], more_seeds(2), plan(Rough, Memory, 400));
}

#[test]
fn nor_is_one_on_sqlite() {
    expect(&["timeout cancelled fork"], chosen_seeds(), plan(Rough, Sqlite, 50));
}

#[test]
fn nor_is_one_on_an_engine() {
    expect(&[DOUBTS, ENGINE_MISHAPS], chosen_seeds(), plan(Rough, Engine, 300));
}

/// A handler's decision runs a task again, which would resume the delegate and ask again for ever.
#[test]
fn a_delegate_that_fails_beside_a_paused_one_stays_failed_on_an_engine() {
    assert!(simulate(1069..1070, plan(Rough, Engine, 300)).contains_key("inner_failure"));
}

#[test]
fn nor_is_one_by_a_script_with_concurrent_and_gated_calls() {
    let Range { start, end } = chosen_seeds();
    let seeds = || scripts::FIRST_SEED + start..scripts::FIRST_SEED + end;
    let sights = "script race approval in_doubt review fork_approved replay";
    expect(&[sights, "compared second_cut"], seeds(), plan(Calm, Memory, 500));
    expect(&[sights, "timeout connection_lost"], seeds(), plan(Rough, Memory, 100));
    expect(&["script race worker_died"], seeds(), plan(Calm, Engine, 80));
}

fn plan(climate: Climate, setting: Setting, effort: u64) -> Plan {
    Plan { climate, setting, choice: Choice::Effort(scaled(effort)) }
}

fn scaled(effort: u64) -> u64 {
    effort * std::env::var("KORCH_EFFORT").map_or(1, |times| times.parse().unwrap())
}

fn chosen_seeds() -> Range<u64> {
    std::env::var("KORCH_SEEDS").map_or(USUAL_SEEDS, |range| {
        let (first, end) = range.split_once("..").expect("KORCH_SEEDS is like 100..200");
        first.parse().unwrap()..end.parse().unwrap()
    })
}

/// The first of so many parts of the chosen seeds, for what takes many runs.
fn part_of_seeds(parts: u64) -> Range<u64> {
    let Range { start, end } = chosen_seeds();
    start..start + (end - start).div_ceil(parts)
}

/// So many times as many seeds as were chosen, and other ones.
fn more_seeds(times: u64) -> Range<u64> {
    let Range { start, end } = chosen_seeds();
    start * times + 100..end * times + 100
}

/// Simulates, and checks that the runs came across these things, unless few seeds were chosen.
fn expect(sights: &[&str], seeds: Range<u64>, plan: Plan) -> Tally {
    expect_in(sights, simulate(seeds, plan))
}

fn expect_in(sights: &[&str], total: Tally) -> Tally {
    if chosen_seeds().count() >= USUAL_SEEDS.count() {
        let sights = sights.iter().flat_map(|names| names.split_whitespace());
        let missed: Vec<_> = sights.filter(|what| !total.contains_key(what)).collect();
        assert!(missed.is_empty(), "no run came across {missed:?}");
    }
    total
}

fn simulate(seeds: Range<u64>, plan: Plan) -> Tally {
    for_each_seed(&format!("{plan:?}"), seeds, async |seed| explore(seed, plan).await)
}

fn for_each_seed(
    title: &str,
    seeds: Range<u64>,
    explore: impl AsyncFn(u64) -> Checked<Tally> + Sync,
) -> Tally {
    let next = AtomicU64::new(seeds.start);
    let (total, faults) = (Mutex::new(Tally::new()), Mutex::new(Vec::new()));
    let work = || {
        while let Some(seed) = Some(next.fetch_add(1, Relaxed)).filter(|seed| *seed < seeds.end) {
            let mut runtime = tokio::runtime::Builder::new_current_thread();
            let runtime = runtime.event_interval(1).enable_time().start_paused(true);
            match runtime.build().unwrap().block_on(explore(seed)) {
                Ok(tally) => {
                    for (what, count) in tally {
                        *total.lock().entry(what).or_default() += count;
                    }
                }
                Err(fault) => faults.lock().push(format!("seed {seed}, {fault}")),
            }
        }
    };
    std::thread::scope(|threads| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            threads.spawn(work);
        }
    });

    let (total, faults) = (total.into_inner(), faults.into_inner());
    println!("{title}, seeds {seeds:?}: {total:?}");
    assert!(faults.is_empty(), "{} seeds failed:\n{}", faults.len(), faults.join("\n"));
    total
}
