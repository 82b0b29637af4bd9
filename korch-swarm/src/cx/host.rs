//! What stands behind the `CallContext` of a tool, a step or a hook.

use std::sync::Arc;

use korch_core::{CallHost, Notice, Progress, Question, Response, RunValues, async_trait};

use super::site::Site;
use super::step::Step;
use crate::journal::Digest;
use crate::{Decision, EventKind, Pause, PauseKind};

pub(super) struct Host {
    pub site: Arc<Site>,
    pub step: u32,
    /// The place of the tool that is called, among the site's.
    pub tool: Option<usize>,
}

impl Host {
    fn tool_name(&self) -> Option<String> {
        self.site.tool(self.tool).map(|tool| tool.spec.name.clone())
    }
}

/// Closes a question when its call stops waiting for the answer.
struct Asked<'a>(&'a Site, Arc<Pause>);

impl Drop for Asked<'_> {
    fn drop(&mut self) {
        self.0.run().withdraw(&self.1);
    }
}

#[async_trait]
impl CallHost for Host {
    fn run_id(&self) -> &str {
        &self.site.run().id
    }

    fn agent(&self) -> &str {
        &self.site.member().id
    }

    fn idempotency_key(&self) -> Option<String> {
        let step = Digest::of(&(&self.site.path, self.step));
        Some(format!("{}-{step}", self.site.run().origin.nonce))
    }

    fn values(&self) -> Option<&RunValues> {
        Some(&self.site.run().caller.values)
    }

    fn notify(&self, mut notice: Notice) {
        self.site.emit(|| {
            if let Notice::Log { message, .. }
            | Notice::Progress(Progress { message: Some(message), .. }) = &mut notice
            {
                self.site.secrets().mask_string(message);
            }
            EventKind::ToolNotice { tool: self.tool_name().unwrap_or_default(), notice }
        });
    }

    async fn ask(&self, question: Question) -> Response {
        let mut step = Step::new(self.site.clone(), self.step, Vec::new(), false);
        let pause = step.raise(Pause {
            // It lasts no longer than its call, so its id need not be the same after a resume.
            id: Digest::random().to_string(),
            tool: self.tool_name(),
            question: Some(question.text),
            schema: question.schema,
            live: true,
            ..step.draft(PauseKind::Question)
        });
        let asked = Asked(&self.site, pause);
        step.decision(&asked.1)
            .await
            .map_or_else(|error| Response::Unanswered(error.message), response)
    }
}

pub(super) fn response(decision: Decision) -> Response {
    match decision {
        Decision::Answer(text) => Response::Answered(text),
        Decision::Reject(reason) => Response::Declined(reason),
        Decision::Approve | Decision::ApproveWith(_) => Response::Declined(String::new()),
    }
}
