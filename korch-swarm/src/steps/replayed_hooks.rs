//! What a replay asks of the hooks: the same instructions, and the same calls stopped.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use korch_core::{Error, Message};
use korch_journal::ModelConfig;
use korch_journal::state::StepState;
use serde_json::Value;

use super::call::Call;
use super::cx::Cx;
use super::repeats;
use super::step::Step;
use crate::definition::{CallView, Prompt, RequestView, Screened, View, screen};

impl Step {
    /// What the hooks say now. `None` if they are not to be asked, or have used the shared state.
    async fn screen_again<V: View>(&self, view: V) -> Option<Result<Screened<V>, String>> {
        let hooks = self.scope.swarm().replayed_hooks.as_ref()?;
        let uses = self.scope.run().log.audit()?.state_uses();
        let (before, _working) = (uses.load(Relaxed), self.scope.activation.activity.work());
        Some(screen(hooks, view).await).filter(|_| uses.load(Relaxed) == before)
    }
}

impl Cx {
    /// `messages` are the conversation before the request's own edits.
    pub(super) async fn check_hooked_instructions(
        &mut self,
        step: &Step,
        mut messages: Arc<Vec<Message>>,
    ) -> Result<(), Error> {
        let now = self.config();
        let (Some(audit), Some(StepState::Model(model))) =
            (self.scope.run().log.audit(), step.state())
        else {
            return Ok(());
        };
        let has_hooks = self.scope.swarm().replayed_hooks.as_ref().is_some_and(|it| !it.is_empty());
        if !has_hooks && model.instructions().is_none() {
            return Ok(());
        }
        let (given, tools, recorded) = {
            let state = self.scope.journal().state();
            let Some(config) = self.recorded_config.and_then(|it| state.config(it)) else {
                return Ok(());
            };
            // What the servers said is not there now.
            let given = ModelConfig {
                instructions: now.recorded.instructions.clone(),
                ..ModelConfig::clone(config)
            };
            let recorded = model.instructions().and_then(|it| state.content(it).cloned());
            (
                given.system_prompt(),
                state.tools(config.tools).cloned().unwrap_or_default(),
                recorded,
            )
        };
        if let Some(note) = repeats::note(&messages) {
            Arc::make_mut(&mut messages).push(Message::user(note));
        }
        let prompt = Prompt { instructions: given.clone(), messages };
        let view = RequestView { context: step.context(None), prompt, tools };
        step.expect(match step.screen_again(view).await {
            None => Ok(()),
            Some(Err(why)) => Err(format!("a hook now stops this request: {why}")),
            Some(Ok(screened)) => {
                let now = self.scope.secrets().mask(&screened.view.prompt.instructions);
                audit.check_hooked(&step.key, &given, recorded.as_ref().map(|it| &*it.text), &now)
            }
        })
    }
}

impl Call<'_> {
    /// What the hooks say to the call now, as [`Step::screen_again`].
    pub(super) async fn screen_call_again(
        &self,
        args: Value,
    ) -> Option<Result<Screened<CallView>, String>> {
        self.step.screen_again(CallView::new(self.context(), &self.call.name, args)).await
    }
}
