//! Shares a run's tasks among workers, through an [`Engine`] that can drive a state machine and
//! retry its calls. Temporal is one; nothing here knows of it.
//!
//! [`Dispatch`] makes the run in the store and gives the engine a [`Job`], the pure state of its
//! schedule. The engine has a [`Host`] on some machine run each of the job's tasks, tells the job how
//! it came out, and in the end has a host conclude the run.
//!
//! The engine also keeps the time: it [advances](Job::advance) the job, and sleeps until its
//! [next timer](Job::next_timer). A run that rests with a timer has a job that only sleeps.
//!
//! Any call to a host may be repeated, and a job may be begun again from any earlier state: what
//! has happened is in the journal alone.

mod cache;
mod engine;
mod follow;
mod host;
mod job;
mod store;
mod waits;

pub use engine::Engine;
pub use follow::Dispatch;
pub use host::Host;
pub use job::{Job, News, NewsRequest, TaskReport, Ticket};
