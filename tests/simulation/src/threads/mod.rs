//! Several people talk to one thread through several processes, one of which is cut off at a write.
//!
//! What is said first depends on timing, so no run is compared with another. The judge reads from
//! the store in which order the messages were taken, and holds all that anybody saw against that.

mod chat;
mod judge;
mod ledger;
mod model;
mod people;

use crate::process::at_cuts;
use crate::store::Setting;
use crate::{ENGINE_MISHAPS, expect_in, for_each_seed, part_of_seeds, scaled};
use chat::Chat;
pub use model::marks;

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
    expect(&["steer_taken interrupt killed"], Setting::Sqlite, 8, 2);
}

#[test]
fn so_does_a_thread_on_an_engine() {
    expect(&[SIGHTS, ENGINE_MISHAPS], Setting::Engine, 5, 4);
}

fn expect(sights: &[&str], setting: Setting, parts: u64, cuts: u64) {
    let explore = async |seed| {
        at_cuts(seed, setting, scaled(cuts), async |world| Chat::new(world).hold().await).await
    };
    let title = format!("Threads, {setting:?}");
    expect_in(sights, for_each_seed(&title, part_of_seeds(parts), explore));
}
