//! Starts the reads of a reply while it is still streaming.
//!
//! Only a tool's function runs early. Once the reply is whole, each call goes its whole path and is
//! recorded as ever, and finds its function under way where it would have started it.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::Poll;

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt};
use korch_core::{Delta, Finish, Reply, ToolCall};
use korch_journal::CallSource;
use korch_journal::state::ToolStep;
use parking_lot::Mutex;

use super::activation::Scope;
use super::call::Call;
use super::early_read::EarlyRead;
use super::step::Step;
use crate::definition::{Action, Tool};
use crate::in_flight::InFlight;

/// The early reads of one turn. It is empty until a gateway tells of a call (`react`).
#[derive(Default)]
pub(super) struct EarlyReads(Mutex<Option<Box<Streamed>>>);

/// The calls of one try at a reply.
struct Streamed {
    reply: Step,
    /// The index of the call that comes next; `None` once a call holds back all behind it.
    next: Option<usize>,
    /// The index, tool and arguments of each call that has yet to be judged.
    heard: Vec<(usize, String, String)>,
    started: Vec<(usize, Box<EarlyRead>)>,
}

impl Scope {
    /// A hook has to see each call first, and a rehearsal's stand-in may answer it.
    pub(super) fn may_read_early(&self) -> bool {
        !self.swarm().screens_calls && !self.run().is_rehearsal
    }
}

impl EarlyReads {
    /// Runs a turn, and its early reads beside it.
    pub async fn beside<F: Future>(&self, mut turn: Pin<&mut F>) -> F::Output {
        let mut running = InFlight::default();
        poll_fn(|context| {
            // The turn goes first, so nothing is started for calls that come with their reply's end.
            let polled = turn.as_mut().poll(context);
            if polled.is_pending() {
                self.start(|function| running.push(function));
                while running.poll_next_unpin(context) == Poll::Ready(Some(())) {}
            }
            polled
        })
        .await
    }

    /// Takes a piece of the reply to this step. A gateway gives it while its turn is being polled.
    pub fn hear(&self, reply: &Step, delta: Delta<'_>) {
        match delta {
            Delta::Call { index, name, arguments } => {
                let mut streamed = self.0.lock();
                let streamed = streamed.get_or_insert_with(|| Streamed::new(reply).into());
                streamed.hear(index, name, arguments);
            }
            Delta::Restart => *self.0.lock() = None,
            _ => {}
        }
    }

    /// Ends a request. Its reads are dropped unless it has a reply whose calls will be made.
    pub fn end(&self, reply: Option<&Reply>) {
        let mut streamed = self.0.lock();
        match &mut *streamed {
            Some(it) if reply.is_some_and(|reply| reply.finish == Finish::Done) => it.heard.clear(),
            _ => *streamed = None,
        }
    }

    /// Gives each read to the call in its place, and drops the rest. The reply may not be as it was
    /// streamed, so a call checks the read before it takes that up.
    pub fn hand_to(&self, calls: &mut [Call<'_>]) {
        let Some(streamed) = self.0.lock().take() else { return };
        let open = calls.iter().take_while(|call| lets_reads_pass(call.tool())).count();
        for (index, read) in streamed.started {
            if let Some(call) = calls[..open].get_mut(index) {
                call.early = Some(read);
            }
        }
    }

    fn start(&self, mut run: impl FnMut(BoxFuture<'static, ()>)) {
        let Some(streamed) = &mut *self.0.lock() else { return };
        for (index, name, arguments) in std::mem::take(&mut streamed.heard) {
            if let Some((read, function)) = start(&streamed.reply, index, name, &arguments) {
                streamed.started.push((index, read.into()));
                run(function);
            }
        }
    }
}

impl Streamed {
    fn new(reply: &Step) -> Self {
        let reply = Step::new(reply.scope.clone(), reply.number());
        Self { reply, next: Some(0), heard: Vec::new(), started: Vec::new() }
    }

    fn hear(&mut self, index: usize, name: &str, arguments: &str) {
        let tools = self.reply.scope.tools();
        let tool = tools.position(name).and_then(|position| tools.usable.get(position));
        // A call that was not told of may be a side effect.
        self.next =
            self.next.filter(|next| *next == index && lets_reads_pass(tool)).map(|it| it + 1);
        if self.next.is_some() && tool.is_some_and(Tool::may_start_early) {
            self.heard.push((index, name.into(), arguments.into()));
        }
    }
}

/// Whether a read behind a call of this tool can neither wait for it nor see what it does.
fn lets_reads_pass(tool: Option<&Tool>) -> bool {
    tool.is_some_and(|tool| tool.may_overlap() && !matches!(tool.action, Action::Delegate(_)))
}

/// Starts a read if its call, as the reply will have it, would run at once.
fn start(
    reply: &Step,
    index: usize,
    name: String,
    arguments: &str,
) -> Option<(EarlyRead, BoxFuture<'static, ()>)> {
    let (scope, index) = (&reply.scope, u32::try_from(index).ok()?);
    if scope.run().is_stopping() || reply.check_live().is_err() {
        return None;
    }
    let written = ToolCall::new(name, &*scope.secrets().mask(arguments));
    let step = Step::new(scope.clone(), reply.number().checked_add(1)?.checked_add(index)?);
    let mut call = Call::new(step, &written);
    call.is_foreseen = true;
    let state = ToolStep::new(CallSource::Reply(reply.number(), index), true);
    let tool = call.tool()?;
    let Action::Connector(connector) = &tool.action else { return None };

    let mut args = call.arguments(&state).ok()?;
    scope.secrets().mask_value(&mut args);
    tool.spec.check(&mut args).ok()?;
    let findings = call.examine(tool, &state, &args, &[]).ok()?;
    if !call.runs_unasked(tool, &state, &findings) {
        return None;
    }
    if let Some(pacer) = connector.pacer() {
        pacer.wait().now_or_never()?;
    }
    let work = Call::work(&call.handling(&state, &args));
    Some(EarlyRead::new(&call.step, connector, args, work, call.span()))
}
