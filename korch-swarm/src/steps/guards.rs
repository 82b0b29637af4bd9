//! Holds the calls that a run has made against the rules that a swarm has now.

use std::fmt;
use std::sync::Arc;

use foldhash::HashMap;
use futures::future::BoxFuture;
use korch_core::{Error, ErrorCode, ToolSpec, Trust};
use korch_journal::state::{StepState, ToolPhase, ToolStep};
use korch_journal::{Path, Pause, PauseKind, RunState};
use serde::Serialize;
use serde_json::Value;

use super::activation::{Activation, Scope, Subtasks};
use super::call::Call;
use super::input::{Briefing, Input};
use super::permission::{STUCK, UNCLEAR};
use super::run::RunContext;
use super::step::Step;
use crate::definition::{Action, Gate, Permission};

/// What becomes of a call, from the mildest to the strictest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Treatment {
    /// It runs unasked.
    Run,
    /// A person sees its result before the model does.
    Review,
    /// A person has to approve it.
    Ask,
    /// It is refused.
    Deny,
}

impl fmt::Display for Treatment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Run => "let through",
            Self::Review => "reviewed",
            Self::Ask => "asked about",
            Self::Deny => "denied",
        })
    }
}

/// What became of a recorded call.
struct Past {
    args: Value,
    treatment: Treatment,
    cause: Cause,
    /// Whether a rule had its result reviewed, if it came to have one.
    was_reviewed: Option<bool>,
    asked: Option<Arc<Pause>>,
}

#[derive(PartialEq)]
enum Cause {
    Rules,
    Hook,
    /// A doubt, a repeat, the tool itself or a person's "always": no rule had a say.
    Other,
}

impl Call<'_> {
    /// `None` if the call never came before the rules.
    fn past(&self, state: &ToolStep) -> Option<Past> {
        let run = self.step.scope.journal().state();
        let pauses = || run.pauses_of(&self.step.key).map(|it| &it.pause);
        let asked =
            pauses().find(|it| it.kind == PauseKind::Approval || !it.earlier.is_empty()).cloned();
        let result = state.phase.outcome().map(|it| &it.result);
        let is_blocked = state
            .phase
            .outcome()
            .and_then(|it| it.effects.as_ref())
            .is_some_and(|it| it.is_blocked);
        let is_own = self.tool().is_some_and(|it| !matches!(it.action, Action::Connector(_)));
        let (treatment, cause) = match (&asked, result.and_then(|it| it.error)) {
            (Some(pause), _) => (Treatment::Ask, cause_of(pause, state)),
            _ if state.tried.is_some() => {
                let is_granted = run.grants().iter().any(|it| it.tool == self.call.name);
                (Treatment::Run, if is_granted { Cause::Other } else { Cause::Rules })
            }
            _ if is_blocked => (Treatment::Deny, Cause::Hook),
            _ if is_own => return None,
            (_, Some(ErrorCode::ToolAccessDenied)) => (Treatment::Deny, Cause::Rules),
            _ => return None,
        };
        let review = pauses().find(|it| it.kind == PauseKind::Review);
        let was_reviewed = match review {
            Some(pause) => pause.reason.is_none().then_some(true),
            None => (state.tried.is_some() && matches!(state.phase, ToolPhase::Done(_)))
                .then_some(false),
        };
        let args =
            asked.as_ref().and_then(|it| it.args.clone()).or_else(|| self.arguments(state).ok())?;
        let was_reviewed = was_reviewed.filter(|_| !state.is_edited);
        Some(Past { args, treatment, cause, was_reviewed, asked })
    }

    /// The tool as the swarm has it, or else as much of it as the run knows.
    fn spec(&self, past: &Past, shown: Option<Arc<ToolSpec>>) -> Arc<ToolSpec> {
        let present = self.tool().filter(|it| !it.is_optional).map(|it| it.spec.clone());
        present.or(shown).unwrap_or_else(|| {
            let asked = past.asked.as_deref();
            let schema = asked.and_then(|it| it.schema.clone()).unwrap_or(Value::Bool(true).into());
            let mut spec = ToolSpec::new(&self.call.name, "", schema);
            // Advice goes with a pause that the tool's hints have raised.
            spec.hints.destructive = asked.map(|it| it.advice.is_some());
            spec.into()
        })
    }

    /// What the mounts and the rules say now.
    fn treatment(
        &self,
        spec: &ToolSpec,
        state: &ToolStep,
        args: &Value,
        is_steered: impl Fn() -> bool,
    ) -> Treatment {
        let scope = &self.step.scope;
        let risk = || self.risk(spec, state, args, is_steered);
        match scope.swarm().gate.objection(spec, args).unwrap_or_else(risk) {
            _ if !scope.tools().mounts(&spec.name) => Treatment::Deny,
            Permission::Deny => Treatment::Deny,
            Permission::Run => Treatment::Run,
            _ => Treatment::Ask,
        }
    }

    /// Whether the outside text that had been read would still count as that.
    fn is_still_steered(&self, state: &ToolStep) -> bool {
        let gate = &self.step.scope.swarm().gate;
        let is_outside = |(_, step): (u32, &StepState)| {
            let StepState::Tool(tool) = step else { return false };
            tool.phase.outcome().is_some_and(|it| {
                it.result.trust == Trust::Untrusted && !gate.trusts_name(&it.result.tool)
            })
        };
        self.steered_by(state).is_some_and(|first| {
            !gate.trusts_name(&first.tool) || {
                let run = self.step.scope.journal().state();
                run.conversations().any(|(path, it)| {
                    let end =
                        if *path == self.step.key.0 { self.chosen_at(state) } else { u32::MAX };
                    it.steps().take_while(|(number, _)| *number < end).any(is_outside)
                })
            }
        })
    }

    /// In a replay, checks that a call which was stopped still would be, and that one which ran still can.
    pub(super) fn check_guard(&self) -> Option<BoxFuture<'_, Result<(), Error>>> {
        let audit =
            self.step.scope.run().log.audit().filter(|it| !it.had_other_rules(&self.step.key))?;
        Some(Box::pin(async move {
            let state = self.state()?;
            let Some(past) = self.past(&state) else { return Ok(()) };
            let was_refused = (past.treatment, &past.cause) == (Treatment::Deny, &Cause::Rules);
            if audit.had_other_wording(&self.step.key)
                && (was_refused || !self.step.scope.tools().mounts(&self.call.name))
            {
                return Ok(());
            }
            let spec = self.spec(&past, audit.shown_tool(&self.call.name));
            let by_rules = |args: &Value| {
                self.treatment(&spec, &state, args, || self.is_still_steered(&state))
            };
            let mut now = by_rules(&past.args);
            if now < past.treatment && past.cause != Cause::Other {
                let mut as_shown = self.call.arguments.parse().unwrap_or_default();
                _ = spec.check(&mut as_shown);
                now = match self.screen_call_again(as_shown).await {
                    None if past.cause == Cause::Hook => past.treatment,
                    None => now,
                    Some(Err(_)) => Treatment::Deny,
                    Some(Ok(it)) if it.pause.is_some() => Treatment::Ask,
                    Some(Ok(_)) => now,
                };
            }
            let gate = &self.step.scope.swarm().gate;
            let (was, now) = match past.treatment {
                was if now < was && past.cause != Cause::Other => (was, now),
                _ if now == Treatment::Deny && state.tried.is_some() && !state.is_edited => {
                    (Treatment::Run, now)
                }
                _ if past.was_reviewed == Some(true) && !gate.reviews(&spec, &past.args) => {
                    (Treatment::Review, Treatment::Run)
                }
                _ => return Ok(()),
            };
            let (tool, args) = (&self.call.name, past.args.to_string());
            self.step.expect(Err(format!(
                "the call of `{tool}` with {args:.500} was {was}, and would now be {now}"
            )))
        }))
    }
}

fn cause_of(pause: &Pause, state: &ToolStep) -> Cause {
    match pause.reason.as_deref() {
        _ if pause.kind == PauseKind::InDoubt => Cause::Other,
        _ if pause.can_allow => Cause::Rules,
        None | Some(UNCLEAR) => Cause::Rules,
        Some(reason) if state.is_screened && !reason.starts_with(STUCK) => Cause::Hook,
        Some(_) => Cause::Other,
    }
}

/// A recorded call that the rules would treat otherwise now.
pub(crate) struct ChangedCall<'a> {
    pub tool: &'a str,
    pub args: &'a Value,
    pub was: Treatment,
    pub now: Treatment,
}

/// Goes over a run's calls, and returns how many it has judged, and how many were of agents that
/// are gone. `find` gives the swarm that has an agent, with the agent's place in it. No hook
/// and no agent's code is run.
pub(crate) fn changed_calls(
    run: &Arc<RunContext>,
    find: impl Fn(&str) -> Option<(Arc<dyn Subtasks>, usize)>,
    mut take: impl FnMut(ChangedCall<'_>),
) -> (usize, usize) {
    let (shown, objective, paths) = {
        let state = run.journal().state();
        let paths = Vec::from_iter(state.conversations().map(|(path, _)| path.clone()));
        (state.shown_tools(), state.origin().objective.clone(), paths)
    };
    // One for all that shares a ledger: an agent's rounds, with their branches and scripts.
    let mut activations: HashMap<Path, Arc<Activation>> = HashMap::default();
    let (mut judged, mut unjudged) = (0, 0);
    for path in paths {
        let (calls, earlier) = calls_of(&run.journal().state(), &path);
        let mut activation = earlier.and_then(|it| activations.get(&it).cloned());
        let mut has_lost_trust = false;
        for (number, agent, written) in calls {
            let Some((swarm, agent)) = find(&agent) else {
                unjudged += 1;
                continue;
            };
            let activation = activation.get_or_insert_with(|| {
                let input = Input::new(Briefing::objective(objective.clone()), Vec::new(), false);
                Activation::new(run.clone(), swarm.clone(), Arc::default(), agent, input, 0).into()
            });
            // An agent of that name may have moved to another swarm.
            if !Arc::ptr_eq(&activation.swarm, &swarm) {
                unjudged += 1;
                continue;
            }
            let call = Call::new(
                Step::new(Scope::new(activation.clone(), path.clone(), agent), number),
                &written,
            );
            let Some((past, state)) = call.state().ok().and_then(|it| Some((call.past(&it)?, it)))
            else {
                continue;
            };
            judged += 1;
            let (spec, gate) =
                (call.spec(&past, shown.get(&written.name).cloned()), &swarm.definition().gate);
            let now = call.treatment(&spec, &state, &past.args, || {
                has_lost_trust || call.is_still_steered(&state)
            });
            let (tool, args) = (written.name.as_str(), &past.args);
            if now != past.treatment && (past.cause == Cause::Rules || now == Treatment::Deny) {
                take(ChangedCall { tool, args, was: past.treatment, now });
            }
            if let Some(was) = past.was_reviewed.filter(|was| *was != gate.reviews(&spec, args)) {
                let [was, now] =
                    [was, !was].map(|it| if it { Treatment::Review } else { Treatment::Run });
                take(ChangedCall { tool, args, was, now });
            }
            has_lost_trust |= is_no_longer_trusted(gate, &spec, &state, args);
        }
        activations.extend(activation.map(|it| (path, it)));
    }
    (judged, unjudged)
}

type Calls = Vec<(u32, Arc<str>, korch_core::ToolCall)>;

/// A conversation's calls with their agents, and the conversation that it goes on with or works in.
fn calls_of(state: &RunState, path: &Path) -> (Calls, Option<Path>) {
    let calls = state.conversation(path.as_str()).into_iter().flat_map(|conversation| {
        conversation.steps().filter_map(|(number, step)| {
            let StepState::Tool(tool) = step else { return None };
            Some((
                number,
                conversation.agent_at(number).clone(),
                conversation.call_of(tool)?.clone(),
            ))
        })
    });
    let parent = state.branch_step(path).or_else(|| state.script_step(path));
    (calls.collect(), parent.map(|step| step.0).or_else(|| path.previous_round()))
}

fn is_no_longer_trusted(gate: &Gate, spec: &ToolSpec, state: &ToolStep, args: &Value) -> bool {
    let was_trusted = state.phase.outcome().is_some_and(|it| it.result.trust == Trust::Trusted);
    was_trusted && spec.hints.is_open_world() && !gate.trusts(spec, args)
}
