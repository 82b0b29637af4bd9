//! The local runtime: drives a schedule on tokio.

mod activation;
mod activity;
mod driver;
mod handle;
mod launch;
mod progress;
mod run;
mod state;

use std::sync::Arc;

pub(crate) use activation::{End, activate, conclude, recall};
pub(crate) use activity::Activity;
pub(crate) use driver::{Driver, Halt, Scope};
use futures::FutureExt;
use futures::future::BoxFuture;
pub use handle::RunHandle;
use korch_core::CallContext;
pub use launch::Launch;
pub(crate) use progress::{Key, Progress};
pub use run::Run;
pub(crate) use run::{SIGNAL_INTERVAL, cancelled_elsewhere, stop_of};
pub(crate) use state::{Caller, RunState};

use crate::{Decision, Pause};

pub(crate) type PauseHandler =
    Arc<dyn Fn(CallContext, Pause) -> BoxFuture<'static, Option<Decision>> + Send + Sync>;

pub(crate) fn pause_handler<F>(
    handler: impl Fn(CallContext, Pause) -> F + Send + Sync + 'static,
) -> PauseHandler
where
    F: Future<Output: Into<Option<Decision>>> + Send + 'static,
{
    Arc::new(move |context, pause| handler(context, pause).map(Into::into).boxed())
}
