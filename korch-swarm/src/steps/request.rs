//! Sends one request to a model, within the run's limits.

use std::sync::Arc;

use korch_core::{Delta, Error, ErrorCode, ModelError, ModelRequest, Reply, Usage};
use korch_journal::{ModelEntry, StepEntry};
use tracing::field::Empty;
use tracing::{Instrument, Span, info_span};

use super::deltas::Deltas;
use super::early::EarlyReads;
use super::step::Step;
use crate::definition::Model;

/// Who reads a reply.
#[derive(Clone, Copy)]
pub(super) enum Audience<'a> {
    /// With where its reads start, if they may before it is whole.
    Conversation(Option<&'a EarlyReads>),
    /// It is a summary, which no listener is shown.
    Runtime,
}

pub(crate) fn mark_failed(span: &Span, code: ErrorCode) {
    span.record("error.type", code.as_str()).record("otel.status_code", "error");
}

impl Step {
    pub(super) fn record_model(&self, entry: ModelEntry) {
        self.record(StepEntry::Model(entry));
    }

    pub(super) fn record_usage(&self, usage: Usage) {
        self.record_model(ModelEntry::UsageSpent(usage.into()));
    }

    /// The outer `Err` says that the request could not be sent.
    pub(super) fn send(
        &self,
        request: ModelRequest<'_>,
        audience: Audience<'_>,
    ) -> impl Future<Output = Result<Result<Arc<Reply>, ModelError>, Error>> {
        let scope = &*self.scope;
        let run = scope.run();
        // An `async fn` would hold its parameters twice (`fanout_10000`).
        async move {
            self.commit().await?;
            let permit = {
                let _working = scope.activation.activity.work();
                run.model_calls.acquire().await.ok().filter(|_| !run.is_stopping())
            };
            if permit.is_none() {
                self.unless_stopping().await;
            }
            self.expect_live()?;
            let working = scope.activation.activity.work();
            if scope.swarm().limits.has_budget() {
                Box::pin(self.check_budget()).await?;
            }
            let model = self.model()?;

            let (is_streamed, early) = match audience {
                Audience::Conversation(early) => (run.is_reachable(), early),
                Audience::Runtime => (false, None),
            };
            let early = early.filter(|_| !request.tools.is_empty() && scope.may_read_early());
            let deltas = is_streamed.then(|| Box::new(Deltas::new(scope)));
            let take_delta = |delta: Delta<'_>| {
                if let Some(deltas) = &deltas {
                    deltas.take(delta);
                }
                if let Some(early) = early {
                    early.hear(self, delta);
                }
            };
            let spend = |usage| self.record_usage(usage);
            let mut request = request;
            request.agent = &scope.agent().id;
            request.context = &run.context;
            request.failed_tries = Some(&spend);
            request.deltas = (is_streamed || early.is_some()).then_some(&take_delta);

            let span = self.span(model);
            let held = run.hold_cancellation();
            let reply = tokio::select! {
                biased;
                reply = model.gateway.complete(request).instrument(span.clone()) => Some(reply.map(Arc::new)),
                () = async { Box::pin(run.cancelled()).await }, if run.is_reachable() => None,
            };
            if let Some(early) = early {
                early.end(reply.as_ref().and_then(|reply| reply.as_deref().ok()));
            }
            let Some(reply) = reply else {
                let text =
                    deltas.map(|deltas| deltas.text_so_far()).filter(|text| !text.is_empty());
                if let Some(text) = text {
                    self.record_model(ModelEntry::Interrupted(Reply::say(text).into()));
                }
                drop((permit, working, held));
                self.unless_stopping().await;
                return Err(Error::new(ErrorCode::RunCancelled, "the run was cancelled"));
            };
            match &reply {
                Ok(reply) => {
                    record_reply(&span, reply);
                    if let Some(deltas) = deltas {
                        deltas.finish();
                    }
                }
                Err(_) => mark_failed(&span, ErrorCode::ModelFailed),
            }
            Ok(reply)
        }
    }

    async fn check_budget(&self) -> Result<(), Error> {
        let usage = self.scope.run().usage().await?;
        let Some(spent) = self.scope.swarm().limits.spent_by(&usage) else { return Ok(()) };
        let why = format!("agent `{}` cannot ask its model: {spent}", self.scope.agent().id);
        Err(Error::new(ErrorCode::BudgetExceeded, why))
    }

    fn model(&self) -> Result<&Model, Error> {
        let agent = self.scope.agent();
        let none = || format!("agent `{}` has no model: give the swarm a gateway", agent.id);
        self.scope.model().ok_or_else(|| Error::agent(none()))
    }

    fn span(&self, Model { info, .. }: &Model) -> Span {
        info_span!(
            "chat",
            otel.name = %format_args!("chat {}", info.name),
            otel.kind = "client",
            otel.status_code = Empty,
            gen_ai.operation.name = "chat",
            gen_ai.provider.name = info.provider,
            gen_ai.request.model = info.name,
            gen_ai.conversation.id = self.scope.journal().id().as_str(),
            gen_ai.response.model = Empty,
            gen_ai.response.id = Empty,
            gen_ai.response.finish_reasons = Empty,
            gen_ai.usage.input_tokens = Empty,
            gen_ai.usage.output_tokens = Empty,
            gen_ai.usage.cache_read.input_tokens = Empty,
            server.address = info.server_address,
            server.port = info.server_port.map(i64::from),
            error.type = Empty,
        )
    }
}

fn record_reply(span: &Span, reply: &Reply) {
    if span.is_disabled() {
        return;
    }
    let count = |tokens: u64| i64::try_from(tokens).unwrap_or(i64::MAX);
    span.record("gen_ai.response.model", reply.response_model.as_deref())
        .record("gen_ai.response.id", reply.response_id.as_deref())
        .record("gen_ai.response.finish_reasons", format!("[\"{}\"]", reply.finish_reason()))
        .record("gen_ai.usage.input_tokens", count(reply.usage.input_tokens))
        .record("gen_ai.usage.output_tokens", count(reply.usage.output_tokens))
        .record("gen_ai.usage.cache_read.input_tokens", count(reply.usage.cached_input_tokens));
}
