//! Runs wait for times, signals, results and people. Nobody resumes them but the supervisors of
//! several processes, which are killed and cut off at writes while the clock jumps.
//!
//! What ends a pause depends on timing, so no run is compared with another. The judge holds the
//! records against what was sent and when.

mod judge;
mod ledger;
mod outside;
mod scene;
mod senders;
mod swarm;

use crate::process::at_cuts;
use crate::store::Setting;
use crate::{expect_in, for_each_seed, part_of_seeds, scaled};
use scene::Scene;

const SIGHTS: &str = "timer_expired signal_signalled signal_expired pending_signalled \
    pending_expired approval_decided approval_expired in_doubt_decided early_signal late_signal \
    sender_ahead sender_behind too_late decided_by_another granted found_done found_not_done \
    notice_failed jump thread item branch killed write_failed";

#[test]
fn each_pause_ends_once_and_by_what_came_first_wherever_a_process_is_cut_off() {
    expect(SIGHTS, Setting::Memory, 1, 1);
}

#[test]
fn so_does_each_pause_on_sqlite() {
    expect("timer_expired signal_signalled approval_decided jump", Setting::Sqlite, 8, 1);
}

fn expect(sights: &str, setting: Setting, parts: u64, cuts: u64) {
    let explore = async |seed| {
        at_cuts(seed, setting, scaled(cuts), async |world| Scene::new(world).play().await).await
    };
    let title = format!("Waits, {setting:?}");
    expect_in(&[sights], for_each_seed(&title, part_of_seeds(parts), explore));
}
