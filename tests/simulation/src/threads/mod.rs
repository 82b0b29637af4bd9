//! Several people talk to one thread through several processes, one of which is cut off at a write.
//!
//! What is said first depends on timing, so no run is compared with another. The judge reads from
//! the store in which order the messages were taken, and holds all that anybody saw against that.

mod chat;
mod judge;
mod ledger;
mod model;
mod people;
mod process;

use std::ops::Range;

use crate::check::Checked;
use crate::dice::roll;
use crate::explore::name_of;
use crate::sights::Tally;
use crate::store::{Setting, Stores};
use crate::world::Mishap;
use crate::{ENGINE_MISHAPS, chosen_seeds, expect_in, for_each_seed, scaled};
use chat::Chat;

const SIGHTS: &str = "completed failed cancelled cancelled_in_queue interrupt refused steer_taken \
    steer_too_late behind_pause resent rewind held_after_handoff summarised approval in_doubt \
    repeat_approved replay killed write_failed";

#[test]
fn a_thread_takes_each_message_once_and_in_order_wherever_a_process_is_cut_off() {
    let rare = "checkpoint steer_in_last_reply hung_up shut_down";
    expect(&[SIGHTS, rare], Setting::Memory, 2, 2);
}

#[test]
fn so_does_a_thread_on_sqlite() {
    expect(&["steer_taken interrupt killed"], Setting::Sqlite, 8, 1);
}

#[test]
fn so_does_a_thread_on_an_engine() {
    expect(&[SIGHTS, ENGINE_MISHAPS], Setting::Engine, 5, 4);
}

/// A chat is many runs, so it takes only the first of so many parts of the seeds.
fn expect(sights: &[&str], setting: Setting, parts: u64, cuts: u64) {
    let Range { start, end } = chosen_seeds();
    let seeds = start..start + (end - start).div_ceil(parts);
    let explore = async |seed| explore(seed, setting, scaled(cuts)).await;
    expect_in(sights, for_each_seed(&format!("Threads, {setting:?}"), seeds, explore));
}

/// Holds one seed's chat uncut, and then with about so many of all its possible cuts.
async fn explore(seed: u64, setting: Setting, cuts: u64) -> Checked<Tally> {
    use Mishap::{JobRestarts, Killed, WorkerDies, WorkerIsCutOff, WorkerStops, WriteFails};
    let mut mishaps: Vec<_> =
        [false, true].iter().flat_map(|&lands| [Killed { lands }, WriteFails { lands }]).collect();
    if setting == Setting::Engine {
        mishaps.extend([WorkerDies, WorkerIsCutOff, WorkerStops, JobRestarts]);
    }
    let mut stores = Stores::default();
    let mut tally = Tally::new();
    let mut hold = async |cut: Option<(usize, Mishap)>| {
        let chat = Chat::new(seed, stores.empty(setting), cut);
        let held = chat.hold().await;
        let has_come = chat.world.state().mishap.is_none();
        let mishap = cut.filter(|_| has_come).map(|(_, mishap)| name_of(mishap));
        for what in held.map_err(|why| format!("cut {cut:?}: {why}"))?.into_iter().chain(mishap) {
            *tally.entry(what).or_default() += 1;
        }
        Checked::Ok(chat.world.state().moments.len())
    };
    let writes = hold(None).await?;
    let one_in = ((writes * mishaps.len()) as u64).div_ceil(cuts);
    for cut in (0..writes).flat_map(|write| mishaps.iter().map(move |mishap| (write, *mishap))) {
        if roll((seed, cut)).is_multiple_of(one_in) {
            hold(Some(cut)).await?;
        }
    }
    Ok(tally)
}
