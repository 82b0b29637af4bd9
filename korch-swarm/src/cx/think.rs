//! A model request as a step.

use std::sync::Arc;

use korch_core::{
    Delta, ErrorCode, Finish, Message, ModelError, ModelErrorKind, ModelRequest, Reply, Secrets,
    Usage,
};
use tracing::field::Empty;
use tracing::{Instrument, info_span};

use super::Cx;
use super::deltas::Deltas;
use super::offer::Header;
use super::step::{Step, Want, refusal};
use crate::hook::screen;
use crate::journal::{Conversation, Entry, Path, Record, weight};
use crate::{Decision, Error, EventKind, PauseKind, Prompt, RequestView};

/// How often one request may make room before it fails. Each time frees a fifth at least.
const MOST_COMPACTIONS: u32 = 16;

/// What the hooks, and a person whom they asked, made of a request.
enum Cleared {
    /// Send it; with these instructions, if they were changed.
    Send(Option<String>),
    Answered(String),
}

impl Cx {
    /// Asks the agent's model, with its instructions, its tools and the conversation, and adds the
    /// reply to the conversation. If the conversation does not fit, it is compacted first.
    ///
    /// # Errors
    /// `MODEL_FAILED`, also for an answer that was cut off or refused; `LIMIT_REACHED`;
    /// `BUDGET_EXCEEDED`; `REJECTED` by a hook.
    pub async fn think(&mut self) -> Result<Arc<Reply>, Error> {
        tokio::task::coop::consume_budget().await;
        if self.briefing.is_none() {
            self.tell_masked(self.input().briefing(!self.messages().is_empty()))?;
        }
        self.conversation.close();
        let mut step = self.next_step(Want::Think)?;
        self.thoughts = self.thoughts.saturating_add(1);

        let mut recorded = step.fault().map(Err);
        for entry in step.past() {
            match entry {
                Entry::Uses(setup) => self.recorded_setup = Some(*setup),
                Entry::Replied { reply, .. } => recorded = Some(Ok(reply.clone())),
                other => self.conversation.rewrite(other),
            }
        }
        if step.is_replayed() {
            self.compare_setup(&step)?;
            recorded = self.check_steps().err().map(Err).or(recorded);
        }
        let reply = match recorded {
            Some(recorded) => recorded,
            None => self.ask_model(&mut step).await.map_err(|error| step.record_fault(error)),
        };
        let reply = reply.map_err(|error| match error.code {
            ErrorCode::LimitReached | ErrorCode::BudgetExceeded => self.site.frame.fail(error),
            _ => error,
        })?;
        self.conversation.push(Message::Assistant(reply.clone()));
        Ok(reply)
    }

    pub(super) fn check_steps(&self) -> Result<(), Error> {
        let member = self.site.frame.member();
        if self.thoughts <= member.spec.max_steps {
            return Ok(());
        }
        let why = format!(
            "agent `{}` has made its {} model calls (max_steps) and has no answer",
            member.id, member.spec.max_steps
        );
        Err(Error::new(ErrorCode::LimitReached, why))
    }

    /// The instructions and tools for the next request.
    pub(super) fn header(&mut self) -> Arc<Header> {
        if !self.site.swarm().registry.is_current(&self.site.offer.tools.catalog) {
            self.site = self.site.with_agent(self.site.agent);
            self.custom.iter_mut().for_each(|custom| custom.header = None);
        }
        let (site, Some(custom)) = (&self.site, &mut self.custom) else {
            return self.site.offer.header.clone();
        };
        let (instructions, output) = (custom.instructions.as_deref(), site.frame.output_schema());
        let make = || {
            Header::new(site.member(), &site.offer.tools, instructions, output, &custom.found_tools)
        };
        custom.header.get_or_insert_with(make).clone()
    }

    fn record_setup(&mut self, step: &Step, header: &Header) {
        let (journal, setup) = (&self.site.run().journal, &header.setup);
        if self.recorded_setup.replace(setup.digest) == Some(setup.digest) {
            return;
        }
        let [has_tools, has_setup] =
            [setup.tools, setup.digest].map(|digest| journal.log().defines(digest));
        let define =
            |entry| journal.push(Record { at: step.now(), path: Path::default(), step: 0, entry });
        if !has_tools {
            define(Entry::Tools { digest: setup.tools, tools: header.tools.clone() });
        }
        if !has_setup {
            define(Entry::Setup(setup.clone()));
        }
        step.record(Entry::Uses(setup.digest));
    }

    async fn ask_model(&mut self, step: &mut Step) -> Result<Arc<Reply>, Error> {
        let header = self.header();
        if !step.is_replayed() {
            self.record_setup(step, &header);
            self.check_steps()?;
        }
        let cleared = match self.site.swarm().hooks.is_empty() && step.past().is_empty() {
            true => Cleared::Send(None),
            false => Box::pin(self.clear_request(step, &header)).await?,
        };
        let began = step.now();
        let mut reply = match cleared {
            Cleared::Answered(text) => Reply::say(text).into(),
            Cleared::Send(instructions) => {
                let instructions = instructions.as_deref().unwrap_or(&header.setup.instructions);
                self.complete(step, &header, instructions).await?
            }
        };
        let own = Arc::make_mut(&mut reply);
        own.mask(self.site.secrets());
        self.conversation.name_calls(&mut own.calls);
        std::mem::take(&mut own.warnings).into_iter().for_each(|warning| self.warn(warning));
        step.record(Entry::Replied { reply: reply.clone(), ms: step.now().saturating_sub(began) });
        step.commit().await?;
        self.site.emit(|| EventKind::Replied { reply: reply.clone() });
        Ok(reply)
    }

    /// Gets a reply that can be used, making room in the conversation as often as that takes.
    async fn complete(
        &mut self,
        step: &Step,
        header: &Header,
        instructions: &str,
    ) -> Result<Arc<Reply>, Error> {
        if self.is_nearly_full(header) {
            Box::pin(self.make_room_ahead(step, header)).await?;
        }
        let (mut compactions, mut before_cut_off) = (0, None);
        let why = loop {
            let mut request = self.conversation.request(&header.tools);
            (request.instructions, request.output) = (instructions, header.setup.output.as_ref());
            match send(step, request, true).await? {
                Ok(mut reply) => {
                    self.count_for_budget(&mut reply, header);
                    let why = match &reply.finish {
                        Finish::Refused(reason) => {
                            format!("the model refused, or was filtered: {reason}")
                        }
                        Finish::Length if reply.calls.is_empty() => {
                            "the answer was cut off by the token limit".into()
                        }
                        _ => return Ok(reply),
                    };
                    step.record(Entry::Spent(reply.usage.into()));
                    // A full window looks like a spent output limit, so room is made once to see.
                    // If that does not help, nothing is to be lost by it.
                    if let Some(whole) = before_cut_off.replace(self.messages().to_vec()) {
                        self.rewrite(
                            step,
                            replacement(self.messages(), &whole, self.site.secrets()),
                        );
                        break why;
                    }
                    let may_be_full =
                        reply.finish == Finish::Length && self.may_have_filled_window(&reply.usage);
                    if !(may_be_full && (self.shed(step, 0) || self.cut_unread(step))) {
                        break why;
                    }
                    self.site.emit(|| EventKind::ReplyRestarted);
                }
                Err(error)
                    if error.kind == ModelErrorKind::ContextFull
                        && compactions < MOST_COMPACTIONS =>
                {
                    compactions += 1;
                    if !Box::pin(self.make_room(step, true)).await? {
                        break format!(
                            "the conversation does not fit, and cannot be made shorter: {error}"
                        );
                    }
                    // As a resume from here would.
                    Box::pin(self.make_room_ahead(step, header)).await?;
                }
                Err(error) => break error.message,
            }
        };
        Err(Error::new(ErrorCode::ModelFailed, format!("agent `{}`: {why}", self.agent())))
    }

    /// Estimates the tokens of a reply that came with no count, so that a budget still holds.
    fn count_for_budget(&self, reply: &mut Arc<Reply>, header: &Header) {
        let limits = &self.site.swarm().limits;
        if reply.usage.total_tokens() > 0 || !limits.has_budget() {
            return;
        }
        let said = weight(&Message::Assistant(reply.clone())) as u64;
        let reply = Arc::make_mut(reply);
        reply.usage.input_tokens = self.conversation.tokens(header.bytes);
        reply.usage.output_tokens = said.div_ceil(4);
        reply.warnings.push(match limits.max_cost_usd {
            None => "its model reports no usage, so its tokens are estimated".into(),
            Some(_) => "its model reports no usage, so `max_cost_usd` cannot count it: set `max_tokens`, for which its tokens are estimated".into(),
        });
    }

    async fn clear_request(&mut self, step: &mut Step, header: &Header) -> Result<Cleared, Error> {
        let mut instructions =
            step.find(
                |entry| if let Entry::Instructed(text) = entry { Some(text.clone()) } else { None },
            );
        let was_screened = step.past().iter().any(|entry| matches!(entry, Entry::Screened(_)));
        if !was_screened && !self.site.swarm().hooks.is_empty() {
            step.go_live().await?;
            instructions = self.screen_request(step, header).await?;
        }
        let Some(pause) = step.pause_of(&[PauseKind::Approval]) else {
            return Ok(Cleared::Send(instructions));
        };
        match step.decision(&pause).await? {
            Decision::Reject(reason) => Err(self.request_rejected(&refusal(&reason))),
            Decision::Answer(text) => Ok(Cleared::Answered(text)),
            _ => Ok(Cleared::Send(instructions)),
        }
    }

    fn request_rejected(&self, why: &str) -> Error {
        Error::new(
            ErrorCode::Rejected,
            format!("a model request of agent `{}` was stopped: {why}", self.agent()),
        )
    }

    /// Shows the request to the hooks and records what they decide. Returns changed instructions.
    async fn screen_request(
        &mut self,
        step: &mut Step,
        header: &Header,
    ) -> Result<Option<String>, Error> {
        let prompt = Prompt {
            instructions: header.setup.instructions.clone(),
            messages: self.conversation.messages().clone(),
        };
        let view = RequestView { context: step.context(None), prompt, tools: header.tools.clone() };
        let screened = {
            let _working = self.site.frame.activity().work();
            screen(&self.site.swarm().hooks, view)
                .await
                .map_err(|why| self.request_rejected(&why))?
        };
        let Prompt { mut instructions, messages } = screened.view.prompt;
        if !Arc::ptr_eq(&messages, self.conversation.messages()) {
            if !Conversation::is_valid(&messages) {
                return Err(self
                    .request_rejected("a hook left no message, or parted a call from its result"));
            }
            let change = replacement(self.messages(), &messages, self.site.secrets());
            self.rewrite(step, change);
        }
        self.site.secrets().mask_string(&mut instructions);
        let instructions = (instructions != header.setup.instructions).then_some(instructions);
        instructions.iter().for_each(|text| step.record(Entry::Instructed(text.clone())));
        step.record(Entry::Screened(None));
        if let Some(reason) = screened.pause {
            step.raise(crate::Pause { reason: Some(reason), ..step.draft(PauseKind::Approval) });
        }
        Ok(instructions)
    }

    pub(super) fn rewrite(&mut self, step: &Step, change: Entry) {
        self.conversation.rewrite(&change);
        step.record(change);
    }
}

/// Sends one request within the run's limits. `Err` says that it could not be sent.
pub(super) async fn send(
    step: &Step,
    request: ModelRequest<'_>,
    streamed: bool,
) -> Result<Result<Arc<Reply>, ModelError>, Error> {
    let (site, run) = (&step.site, step.site.run());
    let agent = &site.member().id;
    step.commit().await?;
    let permit = match run.model_calls.try_acquire() {
        Ok(permit) => Some(permit),
        Err(_) => {
            let _working = site.frame.activity().work();
            Box::pin(run.model_calls.acquire()).await.ok()
        }
    };
    let permit = permit.filter(|_| !run.is_stopping());
    step.go_live().await?;
    let _working = site.frame.activity().work();
    if let Some(spent) = run.spent_budget().await? {
        return Err(Error::new(
            ErrorCode::BudgetExceeded,
            format!("agent `{agent}` cannot ask its model: {spent}"),
        ));
    }
    let no_model =
        || Error::agent(format!("agent `{agent}` has no model: give the swarm a gateway"));
    let model = site.member().model.as_ref().ok_or_else(no_model)?;

    let deltas = (streamed && run.is_heard()).then(|| Box::new(Deltas::new(site)));
    let forward = |delta: Delta<'_>| deltas.iter().for_each(|deltas| deltas.forward(delta));
    let spend = |usage: Usage| step.record(Entry::Spent(usage.into()));
    let mut request = request;
    request.agent = agent;
    request.failed_tries = Some(&spend);
    request.deltas = deltas.is_some().then_some(&forward);
    let span = info_span!(
        "chat",
        otel.name = %format_args!("chat {}", model.info.name),
        otel.kind = "client",
        otel.status_code = Empty,
        gen_ai.operation.name = "chat",
        gen_ai.provider.name = model.info.provider,
        gen_ai.request.model = model.info.name,
        gen_ai.conversation.id = run.id,
        gen_ai.usage.input_tokens = Empty,
        gen_ai.usage.output_tokens = Empty,
        gen_ai.usage.cache_read.input_tokens = Empty,
        error.type = Empty,
    );
    let reply = model.gateway.complete(request).instrument(span.clone()).await.map(Arc::new);
    drop(permit);
    deltas.iter().filter(|_| reply.is_ok()).for_each(|deltas| deltas.finish());
    match reply.as_deref() {
        Ok(Reply { usage, .. }) if !span.is_disabled() => {
            let count = |tokens: u64| i64::try_from(tokens).unwrap_or(i64::MAX);
            span.record("gen_ai.usage.input_tokens", count(usage.input_tokens));
            span.record("gen_ai.usage.output_tokens", count(usage.output_tokens));
            span.record("gen_ai.usage.cache_read.input_tokens", count(usage.cached_input_tokens));
        }
        Ok(_) => {}
        Err(_) => super::work::mark_failed(&span, ErrorCode::ModelFailed),
    }
    Ok(reply)
}

/// The smallest replacement that turns one conversation into the other.
fn replacement(old: &[Message], new: &[Message], secrets: &Secrets) -> Entry {
    let from = old.iter().zip(new).take_while(|(old, new)| old == new).count();
    let kept = old[from..]
        .iter()
        .rev()
        .zip(new[from..].iter().rev())
        .take_while(|(old, new)| old == new)
        .count();
    let mut messages = new[from..new.len() - kept].to_vec();
    messages.iter_mut().for_each(|message| message.mask(secrets));
    Entry::Replaced { from, to: old.len() - kept, messages: messages.into() }
}
