//! The rest of a call's path, from its raw outcome to the model: masking, cutting, hooks, review.

use std::sync::Arc;

use korch_core::{Content, ErrorCode, ToolError, ToolOutput, ToolResult};

use super::call::Call;
use super::step::refusal;
use crate::hook::screen;
use crate::journal::{Entry, Settled};
use crate::{Decision, Error, EventKind, Pause, PauseKind, ResultView};

/// The most that any provider takes in one image, in bytes of Base64.
const LARGEST_IMAGE: usize = 5 << 20;

const MOST_IMAGES: usize = 20;

/// However low the limit, a failure keeps its code, and its warning that the call may have run.
const ERROR_BYTES: usize = 200;

/// Cuts text and images down to size, and says how much is missing.
pub(super) fn cut(content: &mut Content, most_bytes: usize, most_images: usize) {
    let (bytes, images) = (content.text.len(), content.images.len());
    if bytes > most_bytes {
        let kept = &content.text[..content.text.floor_char_boundary(most_bytes)];
        content.text =
            format!("{kept}\n[cut short: {} more bytes are not shown]", bytes - kept.len());
    }
    content.images.retain(|image| image.base64().len() <= LARGEST_IMAGE);
    content.images.truncate(most_images);
    if content.images.len() < images {
        content.text += &format!(
            "\n[{} of {images} images are not shown: too large or too many]",
            images - content.images.len()
        );
    }
}

impl Call<'_> {
    pub(super) fn has_outcome(&self) -> bool {
        self.step.past().iter().any(|entry| matches!(entry, Entry::Held { .. } | Entry::Result(_)))
    }

    fn held(&self) -> Option<(Settled, bool)> {
        self.step.find(|entry| {
            if let Entry::Held { settled, review } = entry {
                Some((settled.clone(), *review))
            } else {
                None
            }
        })
    }

    /// The result, once the model may read it.
    pub(super) fn settled(&self) -> Option<Settled> {
        self.step.find(|entry| match entry {
            Entry::Result(settled) => Some(settled.clone()),
            Entry::Passed => self.held().map(|(settled, _)| settled),
            _ => None,
        })
    }

    /// A result as it enters the journal: masked first, so that no cut leaves half a secret.
    fn result(&self, content: Content, error: Option<ErrorCode>) -> Arc<ToolResult> {
        let mut result = ToolResult::ok(self.call, content);
        result.error = error;
        result.content.mask(self.step.site.secrets());
        let least = if error.is_some() { ERROR_BYTES } else { 0 };
        let most = self.step.site.swarm().limits.max_result_bytes.max(least);
        cut(&mut result.content, most, MOST_IMAGES);
        result.into()
    }

    fn withheld(&self, settled: &Settled, why: &str) -> Settled {
        let text = format!(
            "{}: the call was made, but its result is withheld: {why}",
            ErrorCode::ToolRejected
        );
        Settled {
            result: self.result(text.into(), Some(ErrorCode::ToolRejected)),
            ms: settled.ms,
            effect: None,
        }
    }

    /// What came of the call, if it took no time and changes nothing for its agent.
    pub(super) fn outcome(&self, output: Result<ToolOutput, ToolError>) -> Settled {
        let result = match output {
            Ok(output) => self.result(output.into_content(), None),
            Err(error) => self.result(error.to_string().into(), Some(error.code)),
        };
        Settled { result, ms: 0, effect: None }
    }

    pub(super) async fn settle(
        &mut self,
        settled: Settled,
        review: bool,
    ) -> Result<Settled, Error> {
        if review || !self.step.site.swarm().hooks.is_empty() {
            self.step.remember(Entry::Held { settled, review });
            return Box::pin(self.let_through()).await;
        }
        self.deliver(Entry::Result(settled.clone()), settled).await
    }

    async fn deliver(&self, entry: Entry, settled: Settled) -> Result<Settled, Error> {
        self.step.record(entry);
        self.step.commit().await?;
        self.step.site.emit(|| EventKind::ToolReturned { result: settled.result.clone() });
        Ok(settled)
    }

    /// Takes an outcome that is in the journal past the hooks and the reviewer.
    pub(super) async fn let_through(&mut self) -> Result<Settled, Error> {
        if let Some(settled) = self.settled() {
            return Ok(settled);
        }
        let (mut held, review) =
            self.held().ok_or_else(|| self.step.diverged("the call has no outcome"))?;
        let mut pause = self.step.pause_of(&[PauseKind::Review]);
        if pause.is_none() {
            self.step.commit().await?;
            let (changed, reason) = match self.screen_result(&held).await {
                Ok(verdict) => verdict,
                Err(why) => {
                    let withheld = self.withheld(&held, &why);
                    return self.deliver(Entry::Result(withheld.clone()), withheld).await;
                }
            };
            if let Some(result) = changed {
                held.result = result;
                self.step.remember(Entry::Held { settled: held.clone(), review });
            }
            pause = (review || reason.is_some()).then(|| {
                let (tool, result) =
                    (Some(self.call.name.clone()), Some(held.result.content.text.clone()));
                let draft = Pause {
                    tool,
                    args: self.arguments().ok(),
                    result,
                    reason,
                    ..self.step.draft(PauseKind::Review)
                };
                self.step.raise(draft)
            });
        }
        let decision = match pause {
            Some(pause) => self.step.decision(&pause).await?,
            None => Decision::Approve,
        };
        let replaced = match decision {
            Decision::Reject(reason) => self.withheld(&held, &refusal(&reason)),
            Decision::Answer(text) => {
                Settled { result: self.result(ToolOutput::from(text).into_content(), None), ..held }
            }
            _ => return self.deliver(Entry::Passed, held).await,
        };
        self.deliver(Entry::Result(replaced.clone()), replaced).await
    }

    /// Returns the result if the hooks changed it, and their reason if they paused.
    async fn screen_result(
        &self,
        held: &Settled,
    ) -> Result<(Option<Arc<ToolResult>>, Option<String>), String> {
        let site = &self.step.site;
        let view = ResultView {
            context: self.context(),
            tool: self.call.name.clone(),
            args: self.arguments().unwrap_or_default(),
            content: held.result.content.clone(),
            error: held.result.error,
        };
        let _working = site.frame.activity().work();
        let screened = screen(&site.swarm().hooks, view).await?;
        let changed =
            screened.changed.then(|| ToolOutput::from(screened.view.content).into_content());
        Ok((changed.map(|content| self.result(content, held.result.error)), screened.pause))
    }
}
