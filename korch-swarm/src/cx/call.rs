//! The one path of a call, up to its raw outcome: look-up, hooks, validation, permissions,
//! approval, rate limit, and the call itself. After approval nothing changes the arguments.

use std::sync::Arc;

use korch_core::{CallContext, Connector, ErrorCode, Response, ToolCall, ToolError, ToolOutput};
use serde_json::Value;
use tracing::field::Empty;
use tracing::{Instrument, info_span};

use super::host::response;
use super::offer::{Action, Tool};
use super::search;
use super::step::{Standing, Step, refusal};
use super::work::mark_failed;
use crate::hook::screen;
use crate::journal::{Effect, Entry, Settled};
use crate::{CallView, Decision, Error, EventKind, Pause, PauseKind};

const GATES: [PauseKind; 2] = [PauseKind::Approval, PauseKind::InDoubt];

pub(super) struct Call<'a> {
    pub step: Step,
    pub call: &'a ToolCall,
    /// Its tool's place among the site's.
    position: Option<usize>,
    plan: Plan,
}

/// What is left to do for a call.
#[derive(Default)]
enum Plan {
    /// It has an outcome in the journal, if it has been prepared.
    #[default]
    Recorded,
    Refused(ToolError),
    Gated(Arc<Pause>),
    Ready(Value),
}

/// What came of a call, and whether a permission asks for a review of it.
type Outcome = (Settled, bool);

fn rejected(why: impl std::fmt::Display) -> ToolError {
    ToolError::with_code(ErrorCode::ToolRejected, why)
}

impl<'a> Call<'a> {
    pub fn new(step: Step, call: &'a ToolCall) -> Self {
        let position = step.site.offer.tools.position(&call.name);
        Self { step, call, position, plan: Plan::Recorded }
    }

    /// Has the call answered with this error, unless the journal says that it has come further.
    pub fn refuse(&mut self, code: ErrorCode, why: &str) {
        self.plan = Plan::Refused(ToolError::with_code(code, why));
    }

    fn tool(&self) -> Option<&Tool> {
        self.step.site.tool(self.position)
    }

    fn usable_tool(&self) -> Result<&Tool, ToolError> {
        self.tool().ok_or_else(|| self.step.site.offer.tools.refusal(&self.call.name))
    }

    pub fn is_transfer(&self) -> bool {
        matches!(self.tool(), Some(Tool { action: Action::Transfer(_), .. }))
    }

    pub fn context(&self) -> CallContext {
        self.step.context(self.position)
    }

    /// Whether it may run beside its neighbours. A call to a tool that is gone keeps its place,
    /// since it may have been one that changes something.
    pub fn overlaps(&self) -> bool {
        self.tool().is_some_and(Tool::overlaps)
    }

    /// The arguments that the call has by now: the model's, the hooks', or a person's.
    pub fn arguments(&self) -> Result<Value, ToolError> {
        if let Some(pause) = self.step.pause_of(&GATES) {
            return Ok(match self.step.site.run().decision(&pause.id).as_deref() {
                Some(Decision::ApproveWith(args)) => args.clone(),
                _ => pause.args.clone().unwrap_or_default(),
            });
        }
        match self
            .step
            .find(|entry| if let Entry::Screened(args) = entry { args.as_ref() } else { None })
        {
            Some(args) => Ok(Value::clone(args)),
            None => self
                .call
                .arguments
                .parse()
                .map_err(|why| ToolError::with_code(ErrorCode::ToolInvalidArguments, why)),
        }
    }

    /// Works out what is left to do, and raises the pause that it needs.
    pub async fn prepare(&mut self) -> Result<(), Error> {
        if self.has_outcome() {
            self.plan = Plan::Recorded;
            return Ok(());
        }
        self.step.check_live()?;
        let plan = match self.step.standing() {
            Standing::Gated(pause) => Ok(Plan::Gated(pause)),
            Standing::CutOff => {
                self.require_tool()?;
                self.after_cut_off()
            }
            Standing::Fresh => {
                if self.tool().is_none() && self.step.has_delegated() {
                    self.require_tool()?;
                }
                match std::mem::take(&mut self.plan) {
                    Plan::Refused(error) => self.usable_tool().and(Err(error)),
                    _ => self.admit().await,
                }
            }
        };
        self.plan = plan.unwrap_or_else(Plan::Refused);
        Ok(())
    }

    /// A call that a person has approved, or that may have run, must not be answered for a tool
    /// that is only missing for now.
    fn require_tool(&self) -> Result<(), Error> {
        let (site, name) = (&self.step.site, &self.call.name);
        if site.offer.tools.exists(name) {
            return Ok(());
        }
        let why = format!(
            "agent `{}` has an approved or unfinished call to `{name}`, and that tool is not there now: bring it back and resume",
            site.member().id
        );
        Err(site.frame.fail(Error::new(ErrorCode::ToolNotFound, why)))
    }

    fn after_cut_off(&mut self) -> Result<Plan, ToolError> {
        let args = self.arguments()?;
        if !self.tool().is_some_and(|tool| tool.spec.hints.is_repeatable()) {
            return Ok(self.gate(PauseKind::InDoubt, args, None));
        }
        match self.step.pause_of(&GATES) {
            Some(approved) => Ok(Plan::Gated(approved)),
            None => self.permit(args, None),
        }
    }

    async fn admit(&mut self) -> Result<Plan, ToolError> {
        self.usable_tool()?;
        let args = self.arguments()?;
        let was_screened = self.step.past().iter().any(|entry| matches!(entry, Entry::Screened(_)));
        if was_screened || self.step.site.swarm().hooks.is_empty() {
            return self.permit(args, None);
        }
        let (mut args, changed, pause) = Box::pin(self.screen(args)).await?;
        self.check(&mut args)?;
        self.step.remember(Entry::Screened(changed.then(|| args.clone().into())));
        self.permit(args, pause)
    }

    async fn screen(&self, args: Value) -> Result<(Value, bool, Option<String>), ToolError> {
        let site = &self.step.site;
        let _working = site.frame.activity().work();
        let view = CallView { context: self.context(), tool: self.call.name.clone(), args };
        let mut screened = screen(&site.swarm().hooks, view).await.map_err(rejected)?;
        site.secrets().mask_value(&mut screened.view.args);
        Ok((screened.view.args, screened.changed, screened.pause))
    }

    /// Checks that the tool is mounted, that the arguments fit, and that no rule denies the call.
    fn check(&self, args: &mut Value) -> Result<&Tool, ToolError> {
        let tool = self.usable_tool()?;
        tool.spec.check(args)?;
        if self.step.site.swarm().gate.denies(&self.call.name, args) {
            let why = format_args!("you may not call `{}` with these arguments", self.call.name);
            return Err(ToolError::with_code(ErrorCode::ToolAccessDenied, why));
        }
        Ok(tool)
    }

    fn permit(&mut self, mut args: Value, hooks_reason: Option<String>) -> Result<Plan, ToolError> {
        let hints = self.check(&mut args)?.spec.hints;
        if hooks_reason.is_some() || self.step.site.swarm().gate.asks(&self.call.name, hints, &args)
        {
            return Ok(self.gate(PauseKind::Approval, args, hooks_reason));
        }
        Ok(Plan::Ready(args))
    }

    fn gate(&mut self, kind: PauseKind, args: Value, reason: Option<String>) -> Plan {
        let (tool, schema) =
            (Some(self.call.name.clone()), self.tool().map(|tool| tool.spec.schema.clone()));
        Plan::Gated(self.step.raise(Pause {
            tool,
            args: Some(args),
            reason,
            schema,
            ..self.step.draft(kind)
        }))
    }

    /// Does what is left, and returns the result.
    pub async fn finish(&mut self) -> Result<Settled, Error> {
        let (settled, review) = match std::mem::take(&mut self.plan) {
            Plan::Recorded => return Box::pin(self.let_through()).await,
            Plan::Refused(error) => self.unrun(Err(error)),
            Plan::Gated(pause) => Box::pin(self.pass_gate(&pause)).await?,
            Plan::Ready(args) => self.run(args).await?,
        };
        self.settle(settled, review).await
    }

    fn unrun(&self, output: Result<ToolOutput, ToolError>) -> Outcome {
        (self.outcome(output), false)
    }

    async fn pass_gate(&mut self, pause: &Pause) -> Result<Outcome, Error> {
        let doubt = if self.step.past().contains(&Entry::Started) {
            "; an earlier try may have taken effect"
        } else {
            ""
        };
        let decision = self.step.decision(pause).await?;
        match decision {
            Decision::Reject(reason) => {
                return Ok(self.unrun(Err(rejected(refusal(&reason) + doubt))));
            }
            Decision::Answer(text) => return Ok(self.unrun(Ok(text.into()))),
            _ => self.require_tool()?,
        }
        let is_edited = |entry: &Entry| match entry {
            Entry::Paused(pause) => matches!(
                self.step.site.run().decision(&pause.id).as_deref(),
                Some(Decision::ApproveWith(_))
            ),
            _ => false,
        };
        let edited = self.step.past().iter().any(is_edited);
        let args = match self.approved_arguments(edited).await {
            Ok(args) => args,
            Err(error) => {
                return Ok(self.unrun(Err(ToolError::with_code(error.code, error.message + doubt))));
            }
        };
        let edited = edited.then(|| args.clone());
        let (mut settled, review) = self.run(args).await?;
        if edited.is_some() {
            Arc::make_mut(settled.effect.get_or_insert_default()).edited = edited;
        }
        Ok((settled, review))
    }

    /// Checks the arguments once more, since the rules may be other ones by now.
    async fn approved_arguments(&self, edited: bool) -> Result<Value, ToolError> {
        let mut args = self.arguments()?;
        self.step.site.secrets().mask_value(&mut args);
        if edited && self.screen(args.clone()).await?.0 != args {
            return Err(rejected("a hook would change the arguments that a person gave"));
        }
        self.check(&mut args)?;
        Ok(args)
    }

    async fn run(&mut self, args: Value) -> Result<Outcome, Error> {
        let site = &self.step.site;
        let tool = match self.usable_tool() {
            Ok(tool) => tool,
            Err(error) => return Ok(self.unrun(Err(error))),
        };
        if let Action::Connector(connector) = &tool.action
            && let Some(pacer) = connector.pacer()
        {
            let _working = site.frame.activity().work();
            Box::pin(pacer.wait()).await;
        }
        self.step.go_live().await?;
        site.emit(|| EventKind::ToolCalled {
            call_id: self.call.id.clone(),
            tool: self.call.name.clone(),
            args: args.clone(),
        });
        let (review, began) = (site.swarm().gate.reviews(&self.call.name, &args), self.step.now());
        let settled = match &tool.action {
            Action::Connector(connector) => self.invoke(connector, args).await?,
            own => Box::pin(self.run_own(own.clone(), args)).await?,
        };
        Ok((Settled { ms: self.step.now().saturating_sub(began), ..settled }, review))
    }

    async fn invoke(&self, connector: &Connector, args: Value) -> Result<Settled, Error> {
        if !connector.spec().hints.is_read_only() {
            self.step.record(Entry::Started);
        }
        self.step.commit().await?;
        let span = info_span!(
            "execute_tool",
            otel.name = %format_args!("execute_tool {}", self.call.name),
            otel.status_code = Empty,
            gen_ai.operation.name = "execute_tool",
            gen_ai.tool.name = self.call.name,
            gen_ai.tool.call.id = self.call.id,
            error.type = Empty,
        );
        let _working = self.step.site.frame.activity().work();
        let output = connector.invoke(self.context(), args).instrument(span.clone()).await;
        Ok(self.outcome(output.inspect_err(|error| mark_failed(&span, error.code))))
    }

    /// Runs one of the runtime's own tools.
    async fn run_own(&mut self, action: Action, args: Value) -> Result<Settled, Error> {
        let text = |name: &str| args[name].as_str().unwrap_or_default();
        let (output, effect) = match action {
            Action::Delegate(agent) => (self.step.delegate(agent, text("task")).await?, None),
            Action::Transfer(agent) => {
                let agent = self.step.site.swarm().members[agent].id.to_string();
                (
                    Ok(format!("{agent} has the conversation now.").into()),
                    Some(Effect { transfer: Some(agent), ..Effect::default() }.into()),
                )
            }
            Action::Search => {
                let found = search::find(&self.step.site.offer.tools.searchable, text("query"));
                let effect = Effect {
                    found: found.iter().map(|tool| tool.name.clone()).collect(),
                    ..Effect::default()
                };
                (Ok(search::describe(&found).into()), Some(effect.into()))
            }
            Action::Ask | Action::Connector(_) => {
                let pause = self.step.pause_of(&[PauseKind::Question]).unwrap_or_else(|| {
                    let (tool, question) =
                        (Some(self.call.name.clone()), Some(text("question").to_owned()));
                    self.step.raise(Pause {
                        tool,
                        question,
                        args: Some(args.clone()),
                        ..self.step.draft(PauseKind::Question)
                    })
                });
                match response(self.step.decision(&pause).await?) {
                    Response::Answered(answer) => (Ok(answer.into()), None),
                    Response::Declined(reason) | Response::Unanswered(reason) => {
                        (Err(rejected(refusal(&reason))), None)
                    }
                }
            }
        };
        Ok(Settled { effect, ..self.outcome(output) })
    }

    /// The call's recorded result, if it has one. A delegate is replayed too.
    pub async fn replay(&mut self) -> Result<Option<Settled>, Error> {
        let delegate = match self.tool() {
            Some(Tool { action: Action::Delegate(agent), .. }) => Some(*agent),
            _ => None,
        };
        if let Some(agent) = delegate.filter(|_| self.step.has_delegated()) {
            let args = self.arguments().unwrap_or_default();
            self.step.delegate(agent, args["task"].as_str().unwrap_or_default()).await?.ok();
        }
        if let Some(pause) = self.step.find(|entry| match entry {
            Entry::Paused(pause) if !pause.live => Some(pause.clone()),
            _ => None,
        }) {
            self.step.decision(&pause).await?;
        }
        // A delegation that was too deep left no record.
        if delegate.is_some() && !self.has_outcome() {
            self.step.deeper()?;
        }
        Ok(self.settled())
    }
}
