//! The calls of one reply: in which order they run, and what follows from them.

use std::sync::Arc;

use futures::future::join_all;
use korch_core::{Arguments, Error, ErrorCode, Finish, Message, ToolCall, ToolError, ToolResult};
use korch_journal::{CallEffects, CallSource, Repeat, StepEntry, ToolEntry, ToolOutcome};

use super::call::{Call, rejected};
use super::cx::Cx;
use super::early::EarlyReads;
use super::step::Kind;
use crate::definition::{Action, Tool};

impl Cx {
    /// Makes the calls of the model's latest reply, adds their results to the conversation, and
    /// returns them. A call that fails has a result that says so.
    ///
    /// They run in order; neighbouring read-only calls and delegations overlap. The calls that need
    /// approval all ask for it before any runs.
    ///
    /// # Errors
    /// When the run cannot go on: the store or a delegate has failed, or an approved call's tool is gone.
    pub async fn call_tools(&mut self) -> Result<Vec<Arc<ToolResult>>, Error> {
        self.make_calls(None).await
    }

    pub(super) async fn make_calls(
        &mut self,
        early: Option<&EarlyReads>,
    ) -> Result<Vec<Arc<ToolResult>>, Error> {
        let Some(reply) = self.transcript.unanswered().cloned() else { return Ok(Vec::new()) };
        let mut calls = Vec::with_capacity(reply.calls.len());
        let mut new = Vec::new();
        let mut has_transfer = false;
        for (index, call) in (0..).zip(&reply.calls) {
            let mut call = Call::new(self.next_step(), call);
            let is_transfer = matches!(call.tool(), Some(Tool { action: Action::Transfer(_), .. }));
            if reply.finish == Finish::Length {
                let why = "your reply was cut off by the token limit, so the call was not made";
                call.refusal = Some(ToolError::with_code(ErrorCode::ToolInvalidArguments, why));
            } else if is_transfer && has_transfer {
                call.refusal = Some(rejected("only the first transfer of a reply counts"));
            }
            has_transfer |= is_transfer;
            let is_new = request(&call, Kind::Call, || CallSource::Reply(self.reply_step, index))?;
            new.extend((is_new && reply.calls.len() > 1).then_some(calls.len()));
            calls.push(call);
        }
        if let Some(early) = early {
            early.hand_to(&mut calls);
        }

        let outcomes = self.make_all(&mut calls, &new).await;
        let outcomes = outcomes.map_err(|error| self.scope.activation.fail(error))?;
        for ToolOutcome { result, effects, .. } in &outcomes {
            let Some(effects) = effects else { continue };
            self.take_effects(effects)?;
            if let Some(args) = &effects.edited {
                let ToolResult { tool, call_id, .. } = &**result;
                self.tell(format!("A person changed the arguments of your call {call_id} to `{tool}`. It was made with: {args}"))?;
            }
        }
        Ok(outcomes.into_iter().map(|outcome| outcome.result).collect())
    }

    /// Calls a mounted tool without the model, along the same path as a model's call: checks,
    /// hooks, permissions and all. The conversation does not see it.
    ///
    /// # Errors
    /// As [`call_tools`](Self::call_tools).
    pub async fn call_tool(
        &mut self,
        tool: &str,
        args: impl Into<Arguments>,
    ) -> Result<Arc<ToolResult>, Error> {
        self.refresh_tools();
        let secrets = self.scope.secrets();
        let step = self.next_step();
        let written = ToolCall::new(secrets.mask(tool), &*secrets.mask(args.into().as_str()));
        let written = Arc::new(written.with_id(format!("step_{}", step.number())));
        let mut call = Call::new(step, &written);
        let kind = Kind::DirectCall { tool: &written.name, args: written.arguments.as_str() };
        request(&call, kind, || CallSource::Direct(written.clone()))?;
        let outcome = call.make(&[]).await.map_err(|error| self.scope.activation.fail(error))?;
        if let Some(effects) = &outcome.effects {
            self.take_effects(effects)?;
        }
        Ok(outcome.result)
    }

    /// Makes the calls, and adds their results to the conversation as they come. Those at the
    /// positions `new` ask for their approvals first.
    async fn make_all(
        &mut self,
        calls: &mut [Call<'_>],
        new: &[usize],
    ) -> Result<Vec<ToolOutcome>, Error> {
        for position in new {
            Box::pin(calls[*position].ask_ahead(self.messages())).await?;
        }
        let all_overlap = self.scope.agent().spec.parallel_tools;
        let mut outcomes = Vec::with_capacity(calls.len());
        while let rest @ [_, ..] = &mut calls[outcomes.len()..] {
            let done = outcomes.len();
            match rest {
                [first, second, ..] if all_overlap || (overlaps(first) && overlaps(second)) => {
                    let count =
                        rest.iter().take_while(|call| all_overlap || overlaps(call)).count();
                    outcomes.extend(
                        Box::pin(make_together(&mut rest[..count], self.messages())).await?,
                    );
                }
                _ => outcomes.push(rest[0].make(self.messages()).await?),
            }
            for outcome in &outcomes[done..] {
                self.transcript.push(Message::Tool(outcome.result.clone()));
            }
        }
        Ok(outcomes)
    }

    /// Applies what a call changes for the agent.
    fn take_effects(&mut self, effects: &CallEffects) -> Result<(), Error> {
        if let Some(agent) = &effects.transfer {
            self.transfer = self.scope.swarm().positions.get(&**agent).copied();
            if self.transfer.is_none() {
                self.last_step().expect(Err(format!(
                    "it has handed over to `{agent}`, and that agent is not there now: bring it back and resume"
                )))?;
            }
        }
        for tool in &effects.found {
            let found = &mut self.overrides().found_tools;
            if !found.contains(tool) {
                found.push(tool.clone());
            }
        }
        Ok(())
    }
}

/// Records that a call is wanted, unless the journal has it. Returns whether it is new.
pub(super) fn request(
    call: &Call<'_>,
    kind: Kind<'_>,
    source: impl FnOnce() -> CallSource,
) -> Result<bool, Error> {
    let concurrent = call.tool().is_some_and(Tool::may_overlap);
    call.step.begin(kind, || StepEntry::Tool(ToolEntry::Requested { call: source(), concurrent }))
}

/// Whether a call may run beside its neighbours: it could when it was requested, and its tool has
/// not gained a side effect since.
fn overlaps(call: &Call<'_>) -> bool {
    call.state().is_ok_and(|state| state.concurrent)
        && call.tool().is_none_or(|tool| tool.repeat() == Repeat::ReadOnly)
}

/// Each call runs to its end even if another fails, so that no side effect is cut off.
async fn make_together(
    calls: &mut [Call<'_>],
    history: &[Message],
) -> Result<Vec<ToolOutcome>, Error> {
    let made = join_all(calls.iter_mut().map(|call| call.make(history))).await;
    match cause_among(made.iter().filter_map(|made| made.as_ref().err())) {
        Some(error) => Err(error.clone()),
        None => made.into_iter().collect(),
    }
}

/// A call that lacks its end in a recording may have been stopped by its neighbour's failure.
pub(super) fn cause_among<'a>(errors: impl Iterator<Item = &'a Error>) -> Option<&'a Error> {
    errors.min_by_key(|error| {
        (error.code != ErrorCode::StoreFailed, error.code == ErrorCode::ReplayDiverged)
    })
}
