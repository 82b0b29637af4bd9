//! One user's thread, and what a client may do with it.

use axum::http::StatusCode;
use korch_core::{Content, Error, ErrorCode, PauseId, RunId, ToolError};
use korch_journal::{Client, Decision, Events, Pause, Status, timer_now};
use korch_swarm::executor::LIVE_WAIT;
use korch_swarm::{Busy, Thread};
use sha2::{Digest, Sha256};
use tokio_util::sync::CancellationToken;

use crate::host::Host;
use crate::visitor::{Refusal, Visitor};

/// A thread as its user reaches it.
#[derive(Clone, Debug)]
pub struct Conversation {
    pub(crate) host: Host,
    pub(crate) visitor: Visitor,
    pub(crate) id: String,
    pub(crate) thread: Thread,
}

/// A turn that goes on, whether or not its events are read.
#[derive(Debug)]
#[non_exhaustive]
pub struct Started {
    /// Its id.
    pub turn: RunId,
    /// Its events from here on.
    pub events: Events,
    /// Is cancelled when the task that sees it through has ended.
    pub ended: CancellationToken,
}

/// Whether this pause keeps its turn from coming to rest, so that a client is to be asked while the
/// turn still runs: a running call's question does, and so does a short wait.
pub fn keeps_turn_live(pause: &Pause) -> bool {
    let ends_soon = |end: u64| u128::from(end.saturating_sub(timer_now())) <= LIVE_WAIT.as_millis();
    pause.live || (!pause.needs_person() && pause.until.is_some_and(ends_soon))
}

impl Conversation {
    /// Its id, as the client knows it.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Whose it is.
    pub fn visitor(&self) -> &Visitor {
        &self.visitor
    }

    /// Its thread: to read, to subscribe to and to cancel.
    pub fn thread(&self) -> &Thread {
        &self.thread
    }

    /// The id of the turn of the message that the client has given this id.
    pub fn turn_of(&self, message: &str) -> RunId {
        let digest = Sha256::new()
            .chain_update(self.thread.id())
            .chain_update([0])
            .chain_update(message)
            .finalize();
        digest.iter().take(16).map(|byte| format!("{byte:02x}")).collect::<String>().into()
    }

    /// Sends a message. The same one again, under the same id, only follows its turn.
    ///
    /// # Errors
    /// As [`Sending::start`](korch_swarm::Sending::start); 503 while the host drains.
    pub async fn send(
        &self,
        message: &str,
        content: Content,
        if_busy: Busy,
    ) -> Result<Started, Refusal> {
        let turn = self.turn_of(message);
        let unfinished = self.thread.unfinished().await?;
        if let Some(first) = unfinished.first().filter(|it| it.status == Status::Paused)
            && self.thread.summary(&turn).await.is_err()
        {
            self.host.check_open()?;
            self.give_up_on_page(&first.run_id).await?;
        }
        let sending = self.thread.send(content).id(&*turn).if_busy(if_busy);
        let mut client = Client::default();
        client.message_id = Some(message.into());
        self.host.drive(async { Ok(sending.client(client).start().await?) }).await
    }

    /// Whether the user [may decide](Visitor::may_decide) this pause.
    pub fn may_decide(&self, pause: &Pause) -> bool {
        self.visitor.may_decide(pause)
    }

    /// Cancels the turn if all that it waits for is a page's calls. A page that was closed under
    /// them would otherwise hold the thread up for good.
    pub(crate) async fn give_up_on_page(&self, turn: &str) -> Result<bool, Error> {
        let open = self.thread.runs().open_pauses_of(turn, usize::MAX).await?;
        let is_for_page = !open.is_empty() && open.iter().all(|pause| pause.for_client);
        Ok(is_for_page && self.thread.cancel_turn(turn).await?)
    }

    /// Decides pauses of the turn that waits, in the user's name, and has it go on.
    ///
    /// # Errors
    /// With nothing decided: 404 for a pause that is not open in this conversation, 403 for one that
    /// is not the user's to decide, and 400 for a decision that does not fit its pause.
    pub async fn decide(&self, decisions: Vec<(PauseId, Decision)>) -> Result<Started, Refusal> {
        self.settle(None, decisions, Vec::new()).await
    }

    /// As [`decide`](Self::decide), and records the client's id for the message that has brought them.
    ///
    /// # Errors
    /// As `decide`.
    pub async fn decide_by(
        &self,
        message: &str,
        decisions: Vec<(PauseId, Decision)>,
    ) -> Result<Started, Refusal> {
        self.settle(Some(message.into()), decisions, Vec::new()).await
    }

    /// Takes up whatever the thread has that nobody drives.
    ///
    /// # Errors
    /// 404 if it has no turn; 503 while the host drains.
    pub async fn resume(&self) -> Result<Started, Refusal> {
        let resuming = self.thread.resume();
        self.host.drive(async { Ok(resuming.start().await?) }).await
    }

    /// As [`decide`](Self::decide), and gives the client's calls their results, by their keys.
    pub(crate) async fn settle(
        &self,
        message: Option<String>,
        decisions: Vec<(PauseId, Decision)>,
        results: Vec<(String, Result<Content, ToolError>)>,
    ) -> Result<Started, Refusal> {
        // With no turn that waits, a resume would try a failed one again.
        let none = || Error::new(ErrorCode::PauseNotFound, "nothing waits in this conversation");
        let turn = self.thread.unfinished().await?.into_iter().next().ok_or_else(none)?.run_id;
        let open = self.thread.runs().open_pauses_of(&turn, usize::MAX).await?;
        for (id, decision) in &decisions {
            let none =
                || Error::new(ErrorCode::PauseNotFound, format!("nothing waits under the id {id}"));
            let pause = open.iter().find(|pause| pause.id == *id).ok_or_else(none)?;
            if !self.may_decide(pause) {
                return Err(Refusal::new(
                    StatusCode::FORBIDDEN,
                    "this is for somebody else to decide",
                ));
            }
            pause.check(decision.clone())?;
        }
        let (thread, user) = (self.thread.clone(), self.visitor.user.clone());
        let start = async move {
            // An `always` decides the pauses that are like its own, so it comes last.
            let (always, others): (Vec<_>, Vec<_>) =
                decisions.into_iter().partition(|(_, it)| *it == Decision::ApproveAlways);
            for (pause, decision) in others.into_iter().chain(always) {
                let is_always = decision == Decision::ApproveAlways;
                let mut signed = decision.by(&user);
                signed.message_id.clone_from(&message);
                match thread.runs().decide(&turn, pause, signed).await {
                    Err(error) if is_always && error.code == ErrorCode::AlreadyDecided => {}
                    decided => decided?,
                }
            }
            for (key, result) in results {
                thread.runs().give_result(&key, result).await?;
            }
            Ok(thread.resume().start().await?)
        };
        self.host.drive(start).await
    }
}
