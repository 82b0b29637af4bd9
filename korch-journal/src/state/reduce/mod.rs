//! The reducer: the one place that says what a record means.
//!
//! It is pure and total. A record that does not suit the state, as a damaged export may hold,
//! changes nothing.

mod pauses;
mod phases;
mod records;
mod reducer;
mod steps;
