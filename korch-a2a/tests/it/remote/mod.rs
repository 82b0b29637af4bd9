//! A remote agent as a connector, against a mock.

mod calls;
mod card;
mod mock;
mod questions;
mod served;
