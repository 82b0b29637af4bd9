//! Runs the function of a call that is cleared.

use korch_core::{Connector, Error, ToolError, ToolOutput, Trust};
use korch_journal::{Repeat, StepEntry, ToolEntry, now};
use serde_json::Value;
use tracing::Instrument;

use super::call::{Call, Handling, rejected};
use super::early_read::EarlyRead;
use super::request::mark_failed;
use super::stage::Cleared;
use crate::definition::Action;

pub(super) enum Attempt {
    /// The record of its start, its arguments, and its function if that has started early.
    Call(ToolEntry, Value, Option<Box<EarlyRead>>),
    /// The handle that it has kept.
    Rejoin(Value),
}

impl Call<'_> {
    /// The rate limit, the call and masking.
    pub(super) async fn run(
        &self,
        Cleared { args, are_new }: Cleared,
        early: Option<Box<EarlyRead>>,
    ) -> Result<(), Error> {
        let Some(tool) = self.tool() else { return self.require_tool() };
        let early = early.filter(|read| read.is(&self.call.name, &args));
        if let Action::Connector(connector) = &tool.action
            && connector.pacer().is_some()
            && early.is_none()
            && !(self.step.scope.run().is_rehearsal && tool.may_change())
        {
            Box::pin(self.wait_for_rate_limit(connector)).await?;
        }
        self.step.unless_stopping().await;
        self.step.check_live()?;
        let handling = self.handling(&self.state()?, &args);
        let started = ToolEntry::Started {
            reveals: !handling.masks_credentials,
            repeat: tool.repeat(),
            args: are_new.then(|| args.clone().into()),
        };
        let Action::Connector(connector) = &tool.action else {
            self.record(started);
            return Box::pin(async { self.run_built_in(&self.state()?, &tool.action, args).await })
                .await;
        };
        let attempt = Attempt::Call(started, args, early);
        self.carry_out(connector, tool.repeat(), attempt, handling).await
    }

    /// Runs the tool's function between the records of its start and its end.
    pub(super) fn carry_out(
        &self,
        connector: &Connector,
        repeat: Repeat,
        attempt: Attempt,
        mut handling: Handling,
    ) -> impl Future<Output = Result<(), Error>> {
        let (started, input, mut early, is_rejoin) = match attempt {
            Attempt::Call(started, args, early) => (started, args, early, false),
            Attempt::Rejoin(handle) => (ToolEntry::Rejoined, handle, None, true),
        };
        // An `async fn` would hold its parameters twice (`fanout_10000`).
        async move {
            let running = if repeat == Repeat::ReadOnly {
                self.record(started);
                None
            } else {
                Some(
                    self.step
                        .start(StepEntry::Tool(started), StepEntry::Tool(ToolEntry::Abandoned)),
                )
            };
            let began = now();
            let may_begin = self.step.may_begin().await? || is_rejoin;
            // One that has stopped since the call was cleared has used up the call's turn.
            if may_begin && early.take_if(|read| !read.release()).is_some() {
                Box::pin(self.wait_for_rate_limit(connector)).await?;
            }
            let output = match may_begin {
                true => {
                    self.invoke(connector, input, early.as_deref_mut(), is_rejoin, &mut handling)
                        .await
                }
                false => Some(Err(rejected("the run was cancelled, so the call was not made"))),
            };
            let Some(mut output) = output else {
                drop(running);
                self.step.unless_stopping().await;
                return Ok(());
            };
            let is_in_doubt = |error: &ToolError| repeat == Repeat::Unsafe && error.is_in_doubt();
            if let Some(error) = output.as_ref().err().filter(|error| is_in_doubt(error)) {
                output = Box::pin(self.reconcile_failure(error.clone())).await;
            }
            if let Some(timeout) = output.as_ref().ok().and_then(|output| output.pending) {
                self.raise_pending(&self.state()?, timeout);
            } else {
                let is_in_doubt = output.as_ref().is_err_and(is_in_doubt);
                let mut outcome = self.outcome(output, &handling);
                outcome.ms = early.and_then(|read| read.ms).unwrap_or(now().saturating_sub(began));
                if is_in_doubt {
                    outcome.effects_mut().in_doubt = true;
                }
                self.record_outcome(outcome, handling);
            }
            if let Some(running) = running {
                running.end();
            }
            Ok(())
        }
    }

    async fn wait_for_rate_limit(&self, connector: &Connector) -> Result<(), Error> {
        self.step.commit().await?;
        let _working = self.step.scope.activation.activity.work();
        if let Some(pacer) = connector.pacer() {
            pacer.wait().await;
        }
        Ok(())
    }

    /// `None` if the call is left for a resume to rejoin.
    async fn invoke(
        &self,
        connector: &Connector,
        input: Value,
        early: Option<&mut EarlyRead>,
        is_rejoin: bool,
        handling: &mut Handling,
    ) -> Option<Result<ToolOutput, ToolError>> {
        let span = early.as_ref().map_or_else(|| self.span(), |read| read.span.clone());
        let _working = self.step.scope.activation.activity.work();
        let (context, output) = if let Some(read) = early {
            span.record("gen_ai.tool.call.id", &self.call.id);
            let (context, kept) = (read.context.clone(), read.handle_kept.clone());
            Box::pin(self.attend(connector, context, &kept, read.output())).await?
        } else if let Some(answered) = self.rehearse(&input, handling) {
            answered
        } else if connector.can_rejoin() {
            let work = Box::pin(self.invoke_remote(connector, input, is_rejoin, handling));
            work.instrument(span.clone()).await?
        } else {
            let context = self.work_context(Self::work(handling));
            let output = connector.invoke(context.clone(), input).instrument(span.clone()).await;
            (context, output)
        };
        // It may pass on what an untrusted model wrote, so nothing in it counts as trusted or seen.
        if context.has_read_outside() && handling.trust == Trust::Trusted {
            handling.trust = Trust::Unknown;
        }
        Some(output.inspect_err(|error| mark_failed(&span, error.code)))
    }
}
