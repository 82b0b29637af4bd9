//! Calls that keep a handle to work elsewhere. A stop leaves that work running, and a cancellation
//! is passed on to it.

use std::sync::Arc;

use korch_core::{CallContext, Connector, ToolError, ToolOutput};
use korch_journal::state::ToolStep;
use korch_journal::{Digest, RunState, Status};
use serde_json::Value;
use tokio::sync::Notify;

use super::call::{Call, Handling, rejected};
use crate::definition::{Action, Tool};

impl Call<'_> {
    /// The tool and the handle of a call that was cut off, if the one can still rejoin the other.
    pub(super) fn rejoinable(&self, state: &ToolStep) -> Option<(&Tool, &Connector, Value)> {
        let (tool, handle) = self.tool().zip(state.handle.as_ref())?;
        let Action::Connector(connector) = &tool.action else { return None };
        (connector.can_rejoin() && handle.provider == tool.provider_digest())
            .then(|| (tool, connector, handle.value.clone()))
    }

    /// `None` if the run is stopping and the call has a handle, so that nothing is lost by leaving it.
    pub(super) async fn invoke_remote(
        &self,
        connector: &Connector,
        input: Value,
        is_rejoin: bool,
        handling: &Handling,
    ) -> Option<(CallContext, Result<ToolOutput, ToolError>)> {
        let kept = Arc::new(Notify::new());
        let mut work = Self::work(handling);
        work.handle_kept = Some(kept.clone());
        if is_rejoin {
            // Its updates of the state are not those that the call made before it kept the handle.
            work.edited = Some(Digest::of(&(work.edited, &input)));
            kept.notify_one();
        }
        let context = self.work_context(work);
        let call = async {
            match is_rejoin {
                true => connector.invoke_rejoin(context.clone(), input).await,
                false => connector.invoke(context.clone(), input).await,
            }
        };
        self.attend(connector, context.clone(), &kept, call).await
    }

    /// Waits for a call's function, or for the run to stop once `kept` has told of a handle.
    pub(super) async fn attend(
        &self,
        connector: &Connector,
        context: CallContext,
        kept: &Notify,
        call: impl Future<Output = Result<ToolOutput, ToolError>>,
    ) -> Option<(CallContext, Result<ToolOutput, ToolError>)> {
        let run = self.step.scope.run();
        let stopping = async {
            kept.notified().await;
            let held = run.hold_cancellation();
            let is_stopping =
                |state: &RunState| state.status() == Status::Cancelled || run.is_told_to_stop();
            run.journal().until(|state| is_stopping(state).then_some(())).await;
            held
        };
        // The call goes first, so that it has its handle and a result that has come is not lost.
        let _held = tokio::select! {
            biased;
            output = call => return Some((context, output)),
            held = stopping => held,
        };
        if !run.is_cancelled() {
            return None;
        }
        connector.give_up(&context).await;
        let why = "the run was cancelled while the call's work went on; it may have taken effect";
        Some((context, Err(rejected(why).in_doubt())))
    }
}
