//! Listens to one run, for all the tabs that show it.

use std::sync::Arc;

use korch::journal::Path;
use korch::{Error, Event, EventKind, RunId, Runs, Status};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

/// What a model has said so far.
#[derive(Clone, Default)]
pub struct PartialReply {
    pub agent: Arc<str>,
    /// Its conversation.
    pub path: Path,
    pub text: String,
    pub reasoning: String,
}

#[derive(Default)]
pub struct Progress {
    pub replies: Vec<PartialReply>,
    /// Rises with whatever changes more of a page than these replies.
    pub version: u64,
}

impl Progress {
    fn apply(&mut self, event: &Event) {
        match &event.kind {
            EventKind::TextDelta { text } => self.reply(event).text.push_str(text),
            EventKind::ReasoningDelta { text } => self.reply(event).reasoning.push_str(text),
            EventKind::ReplyRestarted
            | EventKind::Replied { .. }
            | EventKind::AgentEnded { .. }
            | EventKind::AgentFailed { .. } => self.replies.retain(|it| it.path != event.path),
            _ => {}
        }
        self.version += u64::from(event.seq.is_some());
    }

    fn reply(&mut self, event: &Event) -> &mut PartialReply {
        let at = self.replies.iter().position(|it| it.path == event.path).unwrap_or_else(|| {
            let (agent, path) = (event.agent.clone(), event.path.clone());
            self.replies.push(PartialReply { agent, path, ..PartialReply::default() });
            self.replies.len() - 1
        });
        &mut self.replies[at]
    }
}

pub struct Follower {
    pub progress: watch::Sender<Progress>,
    _task: AbortOnDropHandle<()>,
}

impl Follower {
    pub fn start(runs: &Runs, run: &RunId, mut changes: watch::Receiver<()>) -> Arc<Self> {
        let progress = watch::Sender::<Progress>::default();
        let (runs, run, sender) = (runs.clone(), run.clone(), progress.clone());
        let task = tokio::spawn(async move {
            let mut last_seq = None;
            loop {
                // The page reads the same store, and says so if that fails.
                _ = until_rest(&runs, &run, &mut last_seq, &sender).await;
                sender.send_if_modified(|it| {
                    let was_cut_off = !std::mem::take(&mut it.replies).is_empty();
                    it.version += u64::from(was_cut_off);
                    was_cut_off
                });
                if changes.changed().await.is_err() {
                    return;
                }
            }
        });
        Arc::new(Self { progress, _task: AbortOnDropHandle::new(task) })
    }
}

async fn until_rest(
    runs: &Runs,
    run: &str,
    last_seq: &mut Option<usize>,
    progress: &watch::Sender<Progress>,
) -> Result<(), Error> {
    // A subscription reads the whole journal, which a run at rest is not worth.
    if matches!(runs.summary(run).await?.status, Status::Running | Status::Queued) {
        let mut events = runs.subscribe(run, *last_seq).await?;
        while let Some(event) = events.next_event().await? {
            *last_seq = event.seq.or(*last_seq);
            progress.send_modify(|it| it.apply(&event));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn deltas_add_up_by_conversation_and_only_records_change_the_page() {
        let event =
            |agent: &str, kind| Event::new(agent.into(), Path::default().round(agent, 1), kind);
        let text = |agent, text: &str| event(agent, EventKind::TextDelta { text: text.into() });
        let mut progress = Progress::default();
        for event in [
            event("a", EventKind::ReasoningDelta { text: "Hm".into() }),
            text("b", "Void"),
            text("a", "Hel"),
            event("b", EventKind::ReplyRestarted),
            text("b", "Anew"),
            text("a", "lo"),
        ] {
            progress.apply(&event);
        }
        let replies = progress.replies.iter().map(|it| (&*it.agent, &*it.reasoning, &*it.text));
        assert_eq!(Vec::from_iter(replies), [("a", "Hm", "Hello"), ("b", "", "Anew")]);
        assert_eq!(progress.version, 0);

        let mut end = event("a", EventKind::AgentEnded { output: "Hello".into() });
        end.seq = Some(7);
        progress.apply(&end);
        assert_eq!((progress.replies.len(), progress.version), (1, 1));
    }
}
