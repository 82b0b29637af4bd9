//! A model call as a step.

use std::pin::pin;
use std::sync::Arc;

use korch_core::{Content, Error, ErrorCode, Finish, Message, ModelErrorKind, Reply, Secrets};
use korch_journal::state::{ModelPhase, ModelStep, StepState};
use korch_journal::{
    Decision, Definition, Digest, Edit, EventKind, ModelEntry, PauseKind, StepEntry, Transcript,
    now,
};

use super::cx::Cx;
use super::early::EarlyReads;
use super::log::RecordedRequest;
use super::repeats;
use super::request::Audience;
use super::step::{Kind, Step, refusal};
use crate::definition::{Prompt, RequestConfig, RequestView};

/// How often one request may make room before it fails. Each time frees a fifth at least.
const MAX_COMPACTIONS: u32 = 16;

/// What the hooks, and a person whom they asked, made of a request.
enum Clearance {
    /// Send it; with these instructions, if they were changed.
    Send(Option<Arc<Content>>),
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
        self.take_reply(None).await
    }

    /// [`think`](Self::think), and then [`call_tools`](Self::call_tools). No code of yours comes
    /// between the two, so a read that would run unasked starts while the reply is still streaming.
    ///
    /// # Errors
    /// As those two.
    pub async fn think_and_call(&mut self) -> Result<Arc<Reply>, Error> {
        let early = EarlyReads::default();
        let turn = pin!(async {
            let reply = self.take_reply(Some(&early)).await?;
            if !reply.calls.is_empty() {
                // Boxed, so that a run which waits for its model is small (`fanout_10000`).
                Box::pin(self.make_calls(Some(&early))).await?;
            }
            Ok(reply)
        });
        early.beside(turn).await
    }

    async fn take_reply(&mut self, early: Option<&EarlyReads>) -> Result<Arc<Reply>, Error> {
        tokio::task::coop::consume_budget().await;
        if self.lacks_brief() {
            Box::pin(self.take_brief()).await?;
        }
        if self.briefing.is_none() {
            self.brief(self.input().briefing(!self.messages().is_empty()))?;
        }
        self.transcript.close();
        self.take_steers()?;
        self.refresh_tools();
        let step = self.next_step();
        let unedited =
            self.scope.swarm().replayed_hooks.as_ref().map(|_| self.transcript.messages().clone());
        let mut recorded = self.recorded_reply(&step);
        if let (Some(messages), Ok(Some(_))) = (unedited, &recorded) {
            recorded =
                Box::pin(self.check_hooked_instructions(&step, messages)).await.and(recorded);
        }
        let reply = match recorded {
            Ok(Some(reply)) => Ok(reply),
            Ok(None) => self.ask_model(&step, early).await.map_err(|error| {
                step.record_failure(error, |error| StepEntry::Model(ModelEntry::Failed(error)))
            }),
            Err(error) => Err(error),
        };
        let reply = reply.map_err(|error| match error.code {
            ErrorCode::LimitReached | ErrorCode::BudgetExceeded => {
                self.scope.activation.fail(error)
            }
            _ => error,
        })?;

        self.reply_step = step.number();
        if !reply.text.trim().is_empty() {
            self.answers.latest_words = Some(reply.clone());
        }
        if !reply.calls.is_empty() {
            self.answers.was_blank = false;
            self.answers.misfits = 0;
        }
        self.transcript.push(Message::Assistant(reply.clone()));
        Ok(reply)
    }

    /// Goes over what the journal has of the step, and returns its reply or its failure.
    fn recorded_reply(&mut self, step: &Step) -> Result<Option<Arc<Reply>>, Error> {
        let state = step.enter(Kind::Model)?;
        let is_allowed = self.scope.activation.count_model_call(state.is_none());
        let Some(StepState::Model(model)) = state else { return Ok(None) };
        self.recorded_config = model.config.or(self.recorded_config);
        for edit in model.edits() {
            self.transcript.edit(edit);
        }
        let config = self.config();
        let log = &self.scope.run().log;
        step.expect(log.check_request(RecordedRequest {
            step: &step.key,
            recorded: self.recorded_config,
            now: &config,
            tools: self.scope.tools(),
            gate: &self.scope.swarm().gate,
        }))?;
        match model.phase {
            ModelPhase::Failed(error) => Err(Error::clone(&error)),
            ModelPhase::Replied(reply) if is_allowed => Ok(Some(reply)),
            ModelPhase::Replied(reply) => {
                log.check_past_limit(self.scope.activation.max_steps_error()).map(|()| Some(reply))
            }
            ModelPhase::New | ModelPhase::Interrupted(_) => Ok(None),
        }
    }

    async fn ask_model(
        &mut self,
        step: &Step,
        early: Option<&EarlyReads>,
    ) -> Result<Arc<Reply>, Error> {
        let config = self.config();
        let state = match step.state() {
            Some(StepState::Model(model)) => model,
            _ => ModelStep::default(),
        };
        if state.approval().is_none() {
            step.expect_live()?;
        }
        self.record_config(step, &config);
        if self.scope.activation.is_past_max_steps() {
            return Err(self.scope.activation.max_steps_error());
        }
        if let Some(note) = repeats::note(self.messages()) {
            let end = self.messages().len();
            self.edit(
                step,
                Edit::Replaced { from: end, to: end, messages: vec![Message::user(note)] },
            );
        }
        let clearance = if state.is_screened() || !self.scope.swarm().hooks.is_empty() {
            Box::pin(self.clear_request(step, &state, &config)).await?
        } else {
            Clearance::Send(None)
        };

        let began = now();
        let reply = match clearance {
            Clearance::Answered(text) => step.expect_live().map(|()| Reply::say(text).into())?,
            Clearance::Send(instructions) => {
                let instructions =
                    instructions.as_ref().map_or(&config.system_prompt, |it| &it.text);
                self.complete(step, &config, instructions, early).await?
            }
        };
        let reply = self.record_reply(step, reply, now().saturating_sub(began))?;
        // A worker makes its calls next, and the first of them stores both (`durable_200`).
        if reply.calls.is_empty() || !self.scope.agent().spec.answers_by_model {
            step.commit().await?;
        }
        Ok(reply)
    }

    fn record_config(&mut self, step: &Step, config: &RequestConfig) {
        if self.recorded_config == Some(config.digest) {
            return;
        }
        self.recorded_config = Some(config.digest);
        step.define(config.recorded.tools, || Definition::Tools(config.tools.clone()));
        if let Some((digest, tools)) = config.recorded.declared.zip(config.declared.as_ref()) {
            step.define(digest, || Definition::Tools(tools.clone()));
        }
        step.define(config.digest, || Definition::Config(config.recorded.clone()));
        step.record_model(ModelEntry::ConfigSet(config.digest));
    }

    fn record_reply(
        &mut self,
        step: &Step,
        mut reply: Arc<Reply>,
        ms: u64,
    ) -> Result<Arc<Reply>, Error> {
        let own = Arc::make_mut(&mut reply);
        own.mask(self.scope.secrets());
        self.transcript.name_calls(&mut own.calls);
        for warning in std::mem::take(&mut own.warnings) {
            self.warn(warning);
        }
        self.check_last_try(&reply).inspect_err(|_| step.record_usage(reply.usage))?;
        // Text beside a call is no output, so it need not wait for the hooks.
        let was_held = self.scope.swarm().screens_outputs;
        if was_held && !reply.calls.is_empty() && !reply.text.is_empty() {
            self.scope.emit(|| EventKind::TextDelta { text: reply.text.clone() });
        }
        let withheld = was_held && reply.calls.is_empty();
        self.scope.mark_provider_tools(&reply, step.number());
        step.record_model(ModelEntry::Replied { reply: reply.clone(), ms, withheld });
        Ok(reply)
    }

    /// Gets a reply that can be used, making room in the conversation as often as that takes.
    async fn complete(
        &mut self,
        step: &Step,
        config: &RequestConfig,
        instructions: &str,
        early: Option<&EarlyReads>,
    ) -> Result<Arc<Reply>, Error> {
        let mut compactions = 0;
        // The conversation as it was before room was made for a reply that was cut off.
        let mut uncut: Option<Vec<Message>> = None;
        let why = loop {
            if uncut.is_none() && self.is_nearly_full(config) {
                Box::pin(self.make_room_ahead(step, config)).await?;
            }
            // Making room may have put `read_result` on offer.
            let config = &self.config();
            self.record_config(step, config);
            let mut request = self.transcript.request(&config.tools);
            request.instructions = instructions;
            request.output = config.recorded.output.as_ref();
            let mut reply = match step.send(request, Audience::Conversation(early)).await? {
                Ok(reply) => reply,
                Err(error)
                    if error.kind == ModelErrorKind::ContextFull
                        && compactions < MAX_COMPACTIONS =>
                {
                    compactions += 1;
                    if Box::pin(self.make_room(step, true)).await? {
                        continue;
                    }
                    break format!(
                        "the conversation does not fit, and cannot be made shorter: {error}"
                    );
                }
                Err(error) if error.kind == ModelErrorKind::ContextFull => break error.message,
                Err(error) => {
                    return Err(Error::outage(format!(
                        "agent `{}`: {}",
                        self.agent(),
                        error.message
                    )));
                }
            };
            self.count_for_budget(&mut reply, config);
            let why = match &reply.finish {
                Finish::Refused(reason) => format!("the model refused, or was filtered: {reason}"),
                Finish::Length if reply.calls.is_empty() => {
                    "the answer was cut off by the token limit: raise `max_output_tokens`".into()
                }
                _ => return Ok(reply),
            };
            step.record_usage(reply.usage);
            // A full window looks like a spent output limit, so room is made once to see. If that
            // does not help, nothing is to be lost by it.
            if let Some(whole) = uncut {
                self.edit(step, replacement(self.messages(), &whole, self.scope.secrets()));
                break why;
            }
            uncut = Some(self.messages().to_vec());
            let may_be_full =
                reply.finish == Finish::Length && self.may_have_filled_window(&reply.usage);
            if !(may_be_full && (self.prune_results(step, 0) || self.cut_unread(step))) {
                break why;
            }
            self.scope.emit(|| EventKind::ReplyRestarted);
        };
        Err(Error::new(ErrorCode::ModelFailed, format!("agent `{}`: {why}", self.agent())))
    }

    /// Estimates the tokens of a reply that came with no count, so that a budget still holds.
    fn count_for_budget(&self, reply: &mut Arc<Reply>, config: &RequestConfig) {
        let limits = &self.scope.swarm().limits;
        if reply.usage.total_tokens() > 0 || !limits.has_budget() {
            return;
        }
        let said = Transcript::weight(&Message::Assistant(reply.clone())) as u64;
        let reply = Arc::make_mut(reply);
        reply.usage.input_tokens = self.transcript.tokens(config.bytes);
        reply.usage.output_tokens = said.div_ceil(4);
        reply.warnings.push(match limits.max_cost_usd {
            None => "its model reports no usage, so its tokens are estimated".into(),
            Some(_) => "its model reports no usage, so `max_cost_usd` cannot count it: set `max_tokens`, for which its tokens are estimated".into(),
        });
    }

    async fn clear_request(
        &mut self,
        step: &Step,
        state: &ModelStep,
        config: &RequestConfig,
    ) -> Result<Clearance, Error> {
        if !state.is_screened() {
            step.unless_stopping().await;
            self.screen_request(step, config).await?;
        }
        let Some(StepState::Model(state)) = step.state() else { return Ok(Clearance::Send(None)) };
        let instructions =
            state.instructions().and_then(|it| self.scope.journal().state().content(it).cloned());
        let Some(pause) = state.approval() else { return Ok(Clearance::Send(instructions)) };
        match step.decision(pause).await? {
            Decision::Reject(reason) => Err(self.request_rejected(&refusal(&reason))),
            Decision::Answer(text) => Ok(Clearance::Answered(text)),
            _ => Ok(Clearance::Send(instructions)),
        }
    }

    fn request_rejected(&self, why: &str) -> Error {
        let why = format!("a model request of agent `{}` was stopped: {why}", self.agent());
        Error::new(ErrorCode::Rejected, why)
    }

    /// Shows the request to the hooks, and records what they decide.
    async fn screen_request(&mut self, step: &Step, config: &RequestConfig) -> Result<(), Error> {
        let prompt = Prompt {
            instructions: config.system_prompt.clone(),
            messages: self.transcript.messages().clone(),
        };
        let view = RequestView { context: step.context(None), prompt, tools: config.tools.clone() };
        let screened = step.screen(view).await?.map_err(|why| self.request_rejected(&why))?;
        let Prompt { mut instructions, messages } = screened.view.prompt;
        if !Arc::ptr_eq(&messages, self.transcript.messages()) {
            if !Transcript::is_valid(&messages) {
                return Err(self
                    .request_rejected("a hook left no message, or parted a call from its result"));
            }
            self.edit(step, replacement(self.messages(), &messages, self.scope.secrets()));
        }
        self.scope.secrets().mask_string(&mut instructions);
        let instructions = (instructions != config.system_prompt).then(|| {
            let instructions = Content::from(instructions);
            let digest = Digest::of(&instructions);
            step.define(digest, || Definition::Content(instructions.into()));
            digest
        });
        let pause = screened.pause.map(|reason| {
            let mut pause = step.pause(PauseKind::Approval);
            pause.reason = Some(reason);
            pause
        });
        step.record_screening(StepEntry::Model(ModelEntry::Screened { instructions }), pause);
        Ok(())
    }
}

/// The smallest replacement that turns one conversation into the other.
fn replacement(old: &[Message], new: &[Message], secrets: &Secrets) -> Edit {
    let from = old.iter().zip(new).take_while(|(old, new)| old == new).count();
    let ends = old[from..].iter().rev().zip(new[from..].iter().rev());
    let kept = ends.take_while(|(old, new)| old == new).count();
    let mut messages = new[from..new.len() - kept].to_vec();
    for message in &mut messages {
        message.mask(secrets);
    }
    Edit::Replaced { from, to: old.len() - kept, messages }
}
