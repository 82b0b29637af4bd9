//! The calls of one reply: in which order they run, and what follows from them.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

use futures::future::join_all;
use korch_core::{Arguments, ErrorCode, Finish, Message, ToolCall, ToolResult};

use super::Cx;
use super::call::Call;
use super::site::Frame;
use super::step::{Step, Want};
use crate::Error;
use crate::journal::Settled;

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
        let Some(reply) = self.conversation.unanswered().cloned() else { return Ok(Vec::new()) };
        let (mut calls, mut transfers) = (Vec::with_capacity(reply.calls.len()), 0);
        for call in &reply.calls {
            let mut call = Call::new(self.next_step(Want::Call)?, call);
            transfers += usize::from(call.is_transfer());
            if reply.finish == Finish::Length {
                let why = "your reply was cut off by the token limit, so the call was not made";
                call.refuse(ErrorCode::ToolInvalidArguments, why);
            } else if call.is_transfer() && transfers > 1 {
                call.refuse(ErrorCode::ToolRejected, "only the first transfer of a reply counts");
            }
            calls.push(call);
        }
        let settled = make(&mut calls, self.site.member().spec.parallel_tools).await?;
        for settled in &settled {
            self.conversation.push(Message::Tool(settled.result.clone()));
        }
        for settled in &settled {
            if let Some(args) = self.take_effect(settled)? {
                let ToolResult { tool, call_id, .. } = &*settled.result;
                self.tell(format!("A person changed the arguments of your call {call_id} to `{tool}`. It was made with: {args}"))?;
            }
        }
        Ok(settled.into_iter().map(|settled| settled.result).collect())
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
        self.header();
        let args = self.site.secrets().mask(args.into().as_str()).into_owned();
        let step = self.next_step(Want::Named(&format!("a call of `{tool}` with {args}")))?;
        let call = ToolCall::new(tool, args).with_id(format!("step_{}", step.number));
        let settled = make(&mut [Call::new(step, &call)], false).await?.remove(0);
        self.take_effect(&settled)?;
        Ok(settled.result)
    }

    /// Applies what a call changes for the agent, and returns the arguments if a person edited them.
    fn take_effect<'a>(
        &mut self,
        settled: &'a Settled,
    ) -> Result<Option<&'a serde_json::Value>, Error> {
        let Some(effect) = &settled.effect else { return Ok(None) };
        if let Some(agent) = &effect.transfer {
            let gone = || {
                Step::new(self.site.clone(), self.steps, Vec::new(), false).diverged(&format!(
                    "it has handed over to `{agent}`, and that agent is not there now: bring it back and resume"
                ))
            };
            self.transfer = Some(*self.site.swarm().positions.get(agent).ok_or_else(gone)?);
        }
        for tool in &effect.found {
            let found = &mut self.customise().found_tools;
            found.extend((!found.contains(tool)).then(|| tool.clone()));
        }
        Ok(effect.edited.as_ref())
    }
}

/// Makes these calls, and returns one result for each.
async fn make(calls: &mut [Call<'_>], all_overlap: bool) -> Result<Vec<Settled>, Error> {
    if let Some(first) = calls.first().filter(|call| call.step.is_replayed()) {
        return Box::pin(replay(first.step.site.frame.clone(), calls)).await;
    }
    for call in calls.iter_mut() {
        call.prepare().await?;
    }
    for call in calls.iter_mut() {
        call.step.announce().await?;
    }
    let (mut settled, mut rest) = (Vec::with_capacity(calls.len()), calls);
    while !rest.is_empty() {
        let together = rest.iter().take_while(|call| all_overlap || call.overlaps()).count();
        let (group, later) = rest.split_at_mut(together.max(1));
        match group {
            [only] => settled.push(only.finish().await?),
            // Each runs to its end even if another fails, so that no side effect is cut off.
            _ => {
                for result in Box::pin(join_all(group.iter_mut().map(Call::finish))).await {
                    settled.push(result?);
                }
            }
        }
        rest = later;
    }
    Ok(settled)
}

/// A call with no recorded result is no divergence while another waits or fails as recorded.
async fn replay(frame: Arc<Frame>, calls: &mut [Call<'_>]) -> Result<Vec<Settled>, Error> {
    let recorded =
        unless_left_waiting(&frame, join_all(calls.iter_mut().map(Call::replay))).await?;
    let recorded = recorded.into_iter().collect::<Result<Vec<_>, _>>()?;
    let missing = |call: &Call<'_>| call.step.diverged("the recording has no result for this call");
    recorded
        .into_iter()
        .zip(calls)
        .map(|(settled, call)| settled.ok_or_else(|| missing(call)))
        .collect()
}

/// A recorded agent may have failed while a pause of another call was open. A replay then takes
/// the calls as far as they came, and does not wait for a decision that was never made.
async fn unless_left_waiting<F: Future>(frame: &Frame, calls: F) -> Result<F::Output, Error> {
    let mut calls = pin!(calls);
    let so_far = poll_fn(|context| match (calls.as_mut().poll(context), frame.check()) {
        (Poll::Pending, Err(fault)) if frame.has_ended => Poll::Ready(Err(fault)),
        (polled, _) => polled.map(Ok),
    });
    match so_far.await {
        Err(fault) => frame.activity().supervise(calls).await.map_err(|_| fault),
        done => done,
    }
}
