//! Whether a call may run unasked, and what its pause says if not.

use std::sync::Arc;

use korch_core::{Connector, ErrorCode, ToolError, ToolSpec, mask_credentials};
use korch_journal::state::ToolStep;
use korch_journal::{Grant, OutsideText, Pause};
use serde_json::Value;

use super::call::Call;
use super::repeats::MAX_REPEATS;
use super::truncate::keep_ends;
use crate::definition::{Action, Permission, Tool};
use crate::provenance::urls_in_arguments;

const MAX_PREVIEW_BYTES: usize = 64 << 10;
pub(super) const STUCK: &str = "the same call has just given the same result";
pub(super) const UNCLEAR: &str = "a permission rule may hold for this call: an argument that it names is left out, or has more fields";

impl Call<'_> {
    fn connector(&self) -> Option<&Connector> {
        match &self.tool()?.action {
            Action::Connector(connector) => Some(connector),
            _ => None,
        }
    }

    /// Why the tool itself has every call ask.
    pub(super) fn reason_to_ask(&self) -> Option<String> {
        self.connector()?.reason_to_ask().map(Into::into)
    }

    /// What the tool says that the call would do: masked first, so that no cut leaves half a secret.
    pub(super) async fn preview(&self, args: &Value) -> Option<String> {
        let connector = self
            .connector()
            .filter(|it| it.has_preview() && !self.step.scope.run().is_rehearsal)?;
        let _working = self.step.scope.activation.activity.work();
        let preview = connector.preview_of(args).await?;
        let mut preview = mask_credentials(&self.step.scope.secrets().mask(&preview)).into_owned();
        keep_ends(&mut preview, MAX_PREVIEW_BYTES, " The arguments are whole.");
        Some(preview)
    }

    /// Whether the call would now do other than its pause showed, where its tool pins that.
    pub(super) async fn is_stale(&self, pause: &Pause, args: &Value) -> bool {
        self.connector().is_some_and(Connector::is_preview_pinned)
            && pause.preview.is_some()
            && pause.args.as_ref() == Some(args)
            && self.preview(args).await != pause.preview
    }

    /// The outside text that may have steered the call.
    pub(super) fn steered_by(&self, state: &ToolStep) -> Option<Arc<OutsideText>> {
        self.step.scope.untrusted(self.chosen_at(state))
    }

    /// Whether outside text may have steered the call. Only the end of a reply may show that its
    /// provider has searched, so that is assumed until then.
    fn is_steered(&self, state: &ToolStep) -> bool {
        self.is_foreseen || self.steered_by(state).is_some()
    }

    /// What the `deny` and `ask` rules say.
    pub(super) fn objection(
        &self,
        tool: &Tool,
        args: &Value,
    ) -> Result<Option<Permission>, ToolError> {
        match self.step.scope.swarm().gate.objection(&tool.spec, args) {
            Some(Permission::Deny) => {
                let why = format!("you may not call `{}` with these arguments", self.call.name);
                Err(ToolError::with_code(ErrorCode::ToolAccessDenied, why))
            }
            objection => Ok(objection),
        }
    }

    pub(super) fn permission(
        &self,
        tool: &Tool,
        state: &ToolStep,
        args: &Value,
    ) -> Result<Permission, ToolError> {
        let is_steered = || self.is_steered(state);
        Ok(self
            .objection(tool, args)?
            .unwrap_or_else(|| self.risk(&tool.spec, state, args, is_steered)))
    }

    /// What the tool's hints and the `allow` rules say.
    pub(super) fn risk(
        &self,
        tool: &ToolSpec,
        state: &ToolStep,
        args: &Value,
        is_steered: impl Fn() -> bool,
    ) -> Permission {
        let (scope, hints, step) = (&self.step.scope, tool.hints, self.chosen_at(state));
        let risk = if hints.is_destructive() {
            Permission::Destructive
        } else if hints.is_guarded() && is_steered() {
            Permission::Guarded
        } else if !hints.is_open_world() || !is_steered() {
            return Permission::Run;
        } else if !hints.is_read_only() {
            Permission::Outward
        } else if urls_in_arguments(args).iter().all(|url| scope.has_seen(step, url)) {
            return Permission::Run;
        } else {
            Permission::NewUrl
        };
        let is_trusted = |value: &str| scope.trusted_origin(step, value).is_some();
        if scope.swarm().gate.allows(tool, args, &is_trusted) { Permission::Run } else { risk }
    }

    /// Whether a person has allowed the tool for good. That does not outlast the first outside text.
    pub(super) fn is_granted(&self, tool: &Tool, state: &ToolStep) -> bool {
        let is_steered = self.is_steered(state);
        let journal = self.step.scope.journal().state();
        let mut grants = journal.grants().iter().filter(|grant| grant.tool == tool.spec.name);
        grants.any(|grant| {
            (grant.untrusted || !is_steered)
                && grant.shown == Grant::shown(Some(&tool.spec.schema), Some(tool.fingerprint()))
        })
    }

    /// Says why korch asks although no rule does, and how to have it not ask.
    pub(super) fn explain(
        &self,
        pause: &mut Pause,
        tool: &Tool,
        permission: Permission,
        is_stuck: bool,
    ) {
        let source = pause.untrusted.as_ref().map(|it| &it.source);
        let steered = |how: &str| {
            source
                .map(|source| format!("this conversation has read outside text ({source}), {how}"))
        };
        let reason = match permission {
            _ if is_stuck => Some(format!("{STUCK} {MAX_REPEATS} times")),
            Permission::Unclear => Some(UNCLEAR.into()),
            Permission::Outward => steered("and this call can send something out"),
            Permission::Guarded => steered("which may have prompted this call"),
            Permission::NewUrl => {
                steered("and this call has a URL that it has not seen, which could carry data out")
            }
            _ => None,
        };
        pause.advice = match (permission, source) {
            _ if !pause.can_allow => None,
            (Permission::Destructive, _) => Some(how_to_allow(tool)),
            (Permission::Guarded, _) => Some(allow_by_name(&tool.spec.name)),
            (Permission::Outward | Permission::NewUrl, Some(source)) => {
                Some(how_to_trust(tool, source))
            }
            _ => None,
        };
        pause.reason = pause.reason.take().or(reason);
    }
}

fn allow_by_name(name: &str) -> String {
    format!(
        "To let `{name}` run unasked, add it to `permissions.allow` (in Rust, `.allow([{name:?}])`)."
    )
}

fn how_to_allow(tool: &Tool) -> String {
    let allow = allow_by_name(&tool.spec.name);
    match tool.provider().filter(|it| !it.is_built_in) {
        Some(server) => format!(
            "{allow} If it changes nothing, say so in the `hints` of the server `{}` instead: `read_only: true` under the tool's name.",
            server.name
        ),
        None => allow,
    }
}

fn how_to_trust(tool: &Tool, source: &OutsideText) -> String {
    let (name, source) = (&tool.spec.name, &source.tool);
    format!(
        "To let `{name}` run unasked when its destination comes from trusted text, add `{{tool: {name}, trusted: [ARGUMENT]}}` to `permissions.allow`; its name alone there allows every call. If no outsider can write what `{source}` gives, add that to `permissions.trust`."
    )
}
