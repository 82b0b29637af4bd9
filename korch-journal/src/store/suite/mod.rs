//! The tests that every [`Store`] has to pass. Turn the feature `store-suite` on among your
//! dev-dependencies, and call [`check`] from a test:
//!
//! ```
//! # use korch_journal::store::{MemoryStore, suite};
//! # tokio::runtime::Builder::new_current_thread().enable_time().build()?.block_on(async {
//! suite::check(async || {
//!     let store = MemoryStore::new();
//!     [store.clone(), store]
//! })
//! .await;
//! # });
//! # Ok::<_, std::io::Error>(())
//! ```

mod attention;
mod files;
mod fixtures;
mod inbox;
mod labels;
mod leases;
mod listings;
mod notes;
mod pauses;
mod records;
mod threads;
mod waits;

use super::interface::Store;

/// Runs every test. `fresh` makes an empty store for each, and returns two handles to it that share
/// no more than two processes would.
///
/// # Panics
/// At the first thing that the store gets wrong.
pub async fn check<S: Store>(mut fresh: impl AsyncFnMut() -> [S; 2]) {
    macro_rules! run {
        ($($test:path),* $(,)?) => {$({
            let [one, other] = fresh().await;
            assert_eq!(Box::pin($test(&one, &other)).await, Ok(()), stringify!($test));
        })*};
    }
    run!(
        records::come_back_as_written,
        records::are_read_in_pages,
        records::unknown_runs_are_refused,
        records::runs_written_at_once_stay_apart,
        records::deleting_leaves_nothing_and_spares_what_is_needed,
        records::many_runs_are_deleted_all_or_none,
        records::a_turn_is_kept_for_the_next_of_its_own_thread,
        records::reclaiming_keeps_the_other_runs,
        files::stay_for_as_long_as_a_run_has_them,
        files::outlast_a_race_with_a_deletion,
        leases::one_is_held_at_a_time,
        leases::a_last_append_sees_the_inbox_and_is_fenced,
        leases::a_dropped_one_frees_its_run,
        leases::races_have_one_winner,
        inbox::shares_one_order_with_the_driver,
        inbox::keeps_that_order_in_a_race,
        inbox::takes_labels,
        inbox::is_closed_once_the_run_has_ended,
        inbox::a_cancelled_run_still_takes_appends,
        inbox::a_delivery_wakes_every_watch_of_its_run,
        pauses::each_takes_one_decision,
        pauses::a_driver_can_withdraw_one,
        pauses::open_ones_come_oldest_first,
        pauses::one_that_is_raised_again_is_open_again,
        listings::summaries_follow_the_records,
        listings::usage_is_exact_at_every_moment,
        listings::a_fork_starts_with_no_usage,
        listings::filter_and_page,
        listings::a_search_keeps_each_cut_objective,
        listings::a_write_changes_the_revision,
        listings::a_decision_makes_its_run_due,
        waits::only_their_own_run_lists_them,
        waits::a_time_a_signal_and_a_decision_race,
        waits::a_run_is_due_at_its_time_or_signal,
        waits::signals_past_the_limit_are_refused,
        waits::many_due_runs_come_in_pages,
        attention::lasts_until_a_dismissal,
        attention::follows_the_latest_decision,
        labels::are_found_as_they_stand_now,
        labels::combine_with_every_other_condition,
        notes::stay_in_their_notebook,
        notes::an_id_is_added_once_even_if_deleted,
        notes::outlive_their_run,
        notes::past_the_limit_are_refused,
        threads::only_the_latest_run_is_followed,
        threads::racing_senders_make_one_chain,
        threads::are_listed_in_pages,
        threads::a_summary_says_whether_its_run_is_held,
    );
}
