//! One agent's work from its input to its output, through any handoffs.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use korch_core::{Error, ErrorCode, panic_message};
use korch_journal::{AgentEntry, Ending, Path, Record};
use serde_json::{Value, json};
use tracing::field::Empty;
use tracing::{Instrument, info_span};

use super::team::Team;
use crate::definition::OnError;
use crate::steps::{Activation, Cx, RunContext, mark_failed};

impl Team {
    /// Runs the agent's code. Under `on_error: continue`, a failure becomes an output.
    pub(super) async fn work(&self, activation: &Activation, cx: &mut Cx) -> Result<Ending, Error> {
        let span = info_span!(
            "invoke_agent",
            otel.name = %format_args!("invoke_agent {}", cx.agent()),
            otel.status_code = Empty,
            gen_ai.operation.name = "invoke_agent",
            gen_ai.agent.name = cx.agent(),
            gen_ai.conversation.id = cx.run_id(),
            error.type = Empty,
        );
        let worked = AssertUnwindSafe(self.produce(activation, cx))
            .catch_unwind()
            .instrument(span.clone())
            .await;
        let worked = worked.unwrap_or_else(|panic| {
            Err(Error::agent(format!(
                "agent `{}` panicked: {}",
                cx.agent(),
                panic_message(&*panic)
            )))
        });
        let mut error = match activation.check().and(worked) {
            Ok(output) => return Ok(cx.ending(output, None)),
            Err(error) => error,
        };
        mark_failed(&span, error.code);
        let is_own_failure = match error.code {
            ErrorCode::ModelFailed | ErrorCode::AgentFailed => true,
            ErrorCode::LimitReached => activation.is_past_max_steps(),
            _ => false,
        };
        if !is_own_failure || activation.definition().spec.on_error != OnError::Continue {
            return Err(error);
        }
        self.secrets().mask_string(&mut error.message);
        Ok(cx.ending(json!({"error": {"code": error.code, "message": error.message}}), Some(error)))
    }

    async fn produce(&self, activation: &Activation, cx: &mut Cx) -> Result<Value, Error> {
        loop {
            let output = self.members[cx.agent_position()].agent.run(cx).await?;
            activation.check()?;
            if !cx.hand_over() {
                return cx.finish(output).await;
            }
        }
    }

    /// Records how an agent's work came out, and stores that unless the run's stop comes next.
    pub(super) async fn conclude(
        &self,
        run: &RunContext,
        agent: usize,
        path: &Path,
        worked: Result<Ending, Error>,
        is_last: bool,
    ) -> Result<Arc<Ending>, Error> {
        let record = |entry| run.journal().push(Record::of_agent(path.clone(), entry));
        let id = &self.definition.agents[agent].id;
        let checked =
            worked.and_then(|ending| run.log.check_ending(path, id, &ending).map(|()| ending));
        let concluded = match checked {
            Ok(ending) => {
                if let Some(error) = &ending.error {
                    record(AgentEntry::Warning(
                        format!("the run went on without `{path}`: {error}").into(),
                    ));
                }
                let ending = Arc::new(ending);
                record(AgentEntry::Ended(ending.clone()));
                run.withdraw_within(path);
                Ok(ending)
            }
            Err(mut error) => {
                self.secrets().mask_string(&mut error.message);
                record(AgentEntry::Failed(error.clone().into()));
                Err(error)
            }
        };
        // The stop's write takes it along (`chats_postgres`).
        if !is_last {
            run.journal().commit().await?;
        }
        concluded
    }
}
