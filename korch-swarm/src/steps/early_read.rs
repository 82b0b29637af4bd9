//! A read whose function has started before its reply is whole. Its call takes it up, or it is
//! dropped.

use std::sync::Arc;

use futures::future::BoxFuture;
use korch_core::{CallContext, Connector, Notice, ToolError, ToolOutput};
use korch_journal::now;
use serde_json::Value;
use tokio::sync::{Notify, oneshot};
use tracing::{Instrument, Span};

use super::activation::Scope;
use super::hold::{Deferred, Hold};
use super::host::Work;
use super::step::Step;

type Output = Result<ToolOutput, ToolError>;

pub(super) struct EarlyRead {
    scope: Arc<Scope>,
    connector: Connector,
    args: Value,
    hold: Arc<Hold>,
    end: oneshot::Receiver<(Output, u64)>,
    pub context: CallContext,
    pub handle_kept: Arc<Notify>,
    pub span: Span,
    /// How long its function took, once its call has the output.
    pub ms: Option<u64>,
}

impl EarlyRead {
    /// The read that this step is expected to make, and the future that runs its function.
    pub fn new(
        step: &Step,
        connector: &Connector,
        args: Value,
        mut work: Work,
        span: Span,
    ) -> (Self, BoxFuture<'static, ()>) {
        let (hold, handle_kept) = (Arc::new(Hold::new()), Arc::new(Notify::new()));
        work.hold = Some(hold.clone());
        work.handle_kept = connector.can_rejoin().then(|| handle_kept.clone());
        let context = step.work_context(step.scope.tools().position(connector.name()), work);
        let (sender, end) = oneshot::channel();
        let read = Self {
            scope: step.scope.clone(),
            connector: connector.clone(),
            args: args.clone(),
            hold: hold.clone(),
            end,
            context: context.clone(),
            handle_kept,
            span: span.clone(),
            ms: None,
        };
        let connector = connector.clone();
        let function = async move {
            let began = now();
            tokio::select! {
                biased;
                () = hold.stopped() => {}
                output = connector.invoke(context, args) => {
                    sender.send((output, now().saturating_sub(began))).ok();
                }
            }
        };
        (read, Box::pin(function.instrument(span)))
    }

    /// Whether it is the very call that has been cleared to run.
    pub fn is(&self, tool: &str, args: &Value) -> bool {
        !self.hold.is_stopped() && self.connector.name() == tool && self.args == *args
    }

    /// Lets it act on its run, once its call's start is stored. False if it has been stopped.
    pub fn release(&self) -> bool {
        let Some(Deferred { notices, outside }) = self.hold.release() else { return false };
        if let Some(source) = outside {
            self.context.read_outside(&source);
        }
        for notice in notices {
            match notice {
                Notice::Progress(progress) => self.context.progress(progress),
                Notice::Log { level, message } => self.context.log(level, message),
                _ => {}
            }
        }
        true
    }

    pub async fn output(&mut self) -> Output {
        let (output, ms) = (&mut self.end).await?;
        self.ms = Some(ms);
        output
    }
}

impl Drop for EarlyRead {
    fn drop(&mut self) {
        if !self.hold.stop_if_held() {
            return self.hold.stop();
        }
        // No step will tell of it, and a run must not hide that a tool was called.
        let args = self.args.to_string();
        self.scope.warn(format_args!(
            "a read of `{}` with {args:.200} was started while the model was still replying, and was dropped",
            self.connector.name()
        ));
        // Its handle is not stored, so nothing could rejoin its work.
        if self.connector.can_rejoin()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let (connector, context) = (self.connector.clone(), self.context.clone());
            runtime.spawn(async move { connector.give_up(&context).await });
        }
    }
}
