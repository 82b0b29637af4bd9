//! The steps that agents take. Each has a key, its path and a counter: if the journal has the step
//! it is read, and if not it is taken and recorded. So a first run, a resume, a fork and a replay
//! are one code path.

mod activation;
mod activity;
mod alarms;
mod answer;
mod briefs;
mod built_in;
mod call;
mod call_path;
mod calls;
mod compaction;
mod cx;
mod deltas;
mod effect;
mod host;
mod input;
mod later;
mod log;
mod long_results;
mod model;
mod notice;
mod output;
mod outside;
mod permission;
mod present;
mod reading;
mod reconcile;
mod repeats;
mod replay;
mod request;
mod review;
mod run;
mod script;
mod search;
mod shared_state;
mod state_steps;
mod steering;
mod step;
mod story;
mod truncate;
mod wait;
mod waiting;

pub(crate) use activation::{Activation, Subtasks};
pub(crate) use activity::Activity;
pub use alarms::LIVE_WAIT;
pub(crate) use alarms::time_after;
pub use cx::{Branch, Cx};
pub use input::Input;
pub(crate) use input::{Briefing, Given, parse_input};
pub(crate) use log::{Live, StepLog};
pub(crate) use reading::Reading;
pub(crate) use replay::Replay;
pub(crate) use request::mark_failed;
pub(crate) use run::{Budget, NoticeHandler, PauseHandler, RunContext, pause_handler};
