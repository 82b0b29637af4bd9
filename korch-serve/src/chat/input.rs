//! What a request does to its conversation. Of all that a client sends, only its last message
//! counts, and its answers to what is being asked of it.

use korch_core::{Content, Error, ErrorCode, RunId, ToolError};
use korch_journal::store::RunSummary;
use korch_journal::{Client, Decision, Status, timer_now};

use super::ask::{Ask, Wants};
use super::follower::{Follower, Resync};
use super::update::{Call, Seen};
use crate::conversation::{Conversation, Started};
use crate::visitor::Refusal;

/// A request of some protocol.
pub(crate) trait Input: Send + Sync {
    /// The user's message, if the client's copy ends with one.
    fn message(&self) -> Result<Option<Sent>, Error>;

    fn answer_to(&self, ask: &Ask) -> Result<Option<Answer>, Error>;

    fn seen(&self, turn: &str) -> Seen;
}

pub(crate) struct Sent {
    pub id: String,
    pub content: Content,
    pub client: Client,
    /// Whether it is to get a new turn, if it has had one.
    pub regenerates: bool,
}

pub(crate) enum Answer {
    Decision(Decision),
    Result(Result<Content, String>),
}

/// What a conversation knows of a message.
enum Standing {
    New(Sent),
    Known(RunId),
    /// It takes the place of this turn.
    Again(Sent, RunId),
}

impl Conversation {
    /// Acts on a request, and follows the turn that it is about: `None` if there is no turn.
    pub(crate) async fn take(self, input: &dyn Input) -> Result<Option<Follower>, Refusal> {
        self.host.check_open()?;
        let standing = match input.message()? {
            Some(sent) => Some(self.standing_of(sent).await?),
            None => None,
        };
        let under_way = self.thread.unfinished().await?.into_iter().next();
        let answered = match (&standing, &under_way) {
            (Some(Standing::Again(..)), _) | (_, None) => None,
            (_, Some(turn)) => {
                let needs_all = matches!(standing, Some(Standing::New(_)));
                self.take_answers(input, turn, needs_all).await?
            }
        };
        let (answered, calls) = answered.unzip();
        let answered_turn =
            under_way.as_ref().filter(|_| answered.is_some()).map(|it| it.run_id.clone());
        let resumed = answered.map(|started| started.ended);

        let (turn, driver, mut stale) = match standing {
            Some(Standing::Known(turn)) => (turn, resumed, Resync::Nothing),
            Some(Standing::New(sent)) => {
                let started = self.post(sent, None).await?;
                (started.turn, Some(started.ended), Resync::Nothing)
            }
            Some(Standing::Again(sent, turn)) => {
                let started = self.post(sent, Some(turn)).await?;
                (started.turn, Some(started.ended), Resync::State)
            }
            None => match under_way {
                Some(turn) if resumed.is_some() => (turn.run_id, resumed, Resync::Nothing),
                Some(turn) => (turn.run_id, None, Resync::Everything),
                None => match self.thread.turns(None, 1).await?.pop() {
                    Some(last) => (last.report.run_id, None, Resync::Everything),
                    None => return Ok(None),
                },
            },
        };
        let mut seen = input.seen(&turn);
        if answered_turn.is_some_and(|answered| answered != turn) {
            stale = Resync::EarlierTurns;
        } else {
            // A client that answers about a call has been shown its step, whatever it sends of that.
            for (_, number) in calls.into_iter().flatten().filter_map(|call| call.step) {
                seen.steps = seen.steps.max(number);
            }
        }
        Ok(Some(Follower::new(self, turn, driver, seen).await?.stale(stale)))
    }

    async fn standing_of(&self, mut sent: Sent) -> Result<Standing, Error> {
        // Checked now, so that a bad edit takes nothing back.
        sent.client.message_id = Some(sent.id.clone());
        sent.client.check()?;
        if sent.content.text.trim().is_empty() && sent.content.files.is_empty() {
            return Err(Error::invalid("the message is empty"));
        }
        self.host.swarm().team().check_objective(&sent.content)?;

        let (tries, _) = self.turns_of(&sent.id).await?;
        let Some(turn) = tries.last() else { return Ok(Standing::New(sent)) };
        sent.content.mask(self.thread.runs().secrets());
        // A rewind to an earlier turn would drop all that has been said since.
        let has_just_failed = turn.status == Status::Failed && !turn.is_followed;
        Ok(match !has_just_failed && self.is_copy(&sent, &tries).await? {
            true => Standing::Known(turn.run_id.clone()),
            false => Standing::Again(sent, turn.run_id.clone()),
        })
    }

    /// Whether it only repeats a request that has had its turn, however late it comes.
    async fn is_copy(&self, sent: &Sent, tries: &[RunSummary]) -> Result<bool, Error> {
        for (number, turn) in tries.iter().enumerate() {
            let origin = self.thread.origin_of(&turn.run_id).await?;
            let (is_latest, is_retry) = (number + 1 == tries.len(), number > 0);
            let request = origin.client.as_ref().and_then(|client| client.request_id);
            let is_copy = match (sent.client.request_id, sent.regenerates) {
                (Some(id), true) => is_retry && request == Some(id),
                (Some(id), false) => is_latest || request == Some(id),
                // A client that names no request marks its edits, as it does a regeneration.
                (None, true) => is_retry && is_latest && !turn.status.has_ended(),
                (None, false) => true,
            };
            if is_copy && *origin.objective == sent.content {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The turns that a message has had, oldest first, and the id for its next.
    pub(super) async fn turns_of(&self, message: &str) -> Result<(Vec<RunSummary>, RunId), Error> {
        let find = async |turn: &str| match self.thread.summary(turn).await {
            Err(error) if error.code == ErrorCode::RunNotFound => Ok(None),
            summary => summary.map(Some),
        };
        let (mut tries, mut next) = (Vec::new(), self.turn_of(message));
        while let Some(turn) = find(&next).await? {
            tries.push(turn);
            next = self.turn_of(&format!("{message}\0{}", tries.len()));
        }
        if tries.is_empty() {
            // A message that came in another way goes by its turn's id.
            tries.extend(find(message).await?);
        }
        Ok((tries, next))
    }

    async fn post(&self, sent: Sent, replaces: Option<RunId>) -> Result<Started, Refusal> {
        let this = self.clone();
        let start = async move {
            let mut turn = this.turn_of(&sent.id);
            if let Some(earlier) = replaces {
                this.thread.rewind(&earlier).await?;
                (_, turn) = this.turns_of(&sent.id).await?;
            }
            Ok(this.thread.send(sent.content).id(&*turn).client(sent.client).start().await?)
        };
        self.host.drive(start).await
    }

    /// Has the turn go on with the answers to what it asks, if there are any. Returns their calls too.
    async fn take_answers(
        &self,
        input: &dyn Input,
        turn: &RunSummary,
        needs_all: bool,
    ) -> Result<Option<(Started, Vec<Call>)>, Refusal> {
        let (mut decisions, mut results, mut calls) = (Vec::new(), Vec::new(), Vec::new());
        let asks = self.asks(&turn.run_id, turn.status).await?;
        let answers = asks.iter().map(|ask| input.answer_to(ask)).collect::<Result<Vec<_>, _>>()?;
        if needs_all
            && answers.iter().all(Option::is_none)
            && self.give_up_on_page(&turn.run_id).await?
        {
            return Ok(None);
        }
        for (ask, answer) in asks.into_iter().zip(answers) {
            let Ask { pause, wants, call, .. } = ask;
            let has_expired = pause.until.is_some_and(|until| until <= timer_now());
            match (answer, pause.signal.filter(|_| pause.for_client)) {
                (None, _) if needs_all && wants != Wants::Nothing && !has_expired => {
                    let why = "the turn waits for an answer: give that first, or stop the turn";
                    return Err(Error::new(ErrorCode::RunBusy, why).into());
                }
                (None, _) | (Some(Answer::Result(_)), None) => continue,
                // Its time has said no already.
                (Some(Answer::Decision(Decision::Reject(_))), _) if has_expired => {}
                (Some(Answer::Decision(decision)), _) => decisions.push((pause.id, decision)),
                (Some(Answer::Result(result)), Some(key)) => {
                    results
                        .push((format!("{key}@{}", turn.run_id), result.map_err(ToolError::new)));
                }
            }
            calls.push(call);
        }
        if calls.is_empty() {
            return Ok(None);
        }
        Ok(Some((self.settle(None, decisions, results).await?, calls)))
    }
}
