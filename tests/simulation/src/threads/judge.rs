//! Holds what the model, the tools, the senders and the readers saw against the [`Ledger`].

use futures::TryStreamExt;
use korch_core::Message;
use korch_journal::{
    Entry, Event, EventKind, ModelEntry, PauseKind, Purpose, Record, RunEntry, Status, StepEntry,
    Transcript,
};

use super::chat::{Chat, Seen, THREAD};
use super::ledger::{Ledger, Stored};
use super::model::{Calls, ENTRY, Request, marks};
use crate::check::{Checked, ensure, same, same_list};
use crate::world::Mishap;

impl Chat {
    pub async fn judge(&self) -> Checked {
        let ledger = Ledger::read(&self.cold())?;
        let calls = std::mem::take(&mut *self.calls.lock());
        let mut seen = std::mem::take(&mut *self.seen.lock());
        self.seen.lock().sights.append(&mut seen.sights);
        self.check_messages(&ledger, &seen)?;
        self.check_deeds(&ledger, &calls)?;
        self.check_turns(&ledger).await?;
        for request in &calls.requests {
            ensure(Transcript::is_valid(&request.messages), || "a request is malformed".into())?;
            let unknown = marks(&request.messages, "said").into_iter();
            let unknown: Vec<_> = unknown.filter(|id| !ledger.taken.contains_key(*id)).collect();
            same("list of messages that a model saw and no turn took", unknown, Vec::new())?;
        }
        for run in &ledger.runs {
            let checked = async {
                self.check_requests(run, &ledger, &calls, &seen).await?;
                self.check_events(run, &seen).await?;
                self.check_recording(run).await
            };
            checked.await.map_err(|why| format!("in {}, {why}", run.id()))?;
            sights(run, &ledger).for_each(|what| self.saw(what));
        }
        let later = self.calls.lock();
        same("number of calls in replays", later.requests.len() + later.deeds.len(), 0)
    }

    /// What was acknowledged is kept in that order, and its sender was given the right turn.
    fn check_messages(&self, ledger: &Ledger, seen: &Seen) -> Checked {
        for id in &seen.refused {
            self.saw("refused");
            // Its other copy may have come when the thread was idle.
            let was_accepted = seen.acknowledged.iter().any(|(known, _)| known == id);
            let is_known = was_accepted || seen.is_abandoned || self.cut.is_some();
            ensure(is_known || ledger.position(id).is_none(), || format!("refused {id} is kept"))?;
        }
        for (nth, (id, _)) in seen.acknowledged.iter().enumerate() {
            let position = ledger.position(id).ok_or_else(|| format!("{id} is lost"))?;
            for (later, _) in seen.sent_after.iter().filter(|(_, known)| **known > nth) {
                ensure(ledger.position(later).is_none_or(|it| it > position), || {
                    format!("{later} comes before {id}")
                })?;
            }
        }
        for (id, taken) in &ledger.taken {
            let own =
                &ledger.runs[ledger.position(id).ok_or_else(|| format!("{id} has no run"))?];
            if taken.turn == *id {
                continue;
            }
            same("purpose", &own.purpose, &Purpose::Steer(taken.turn.as_str().into()))?;
            let before = taken.conversation.said.iter().nth_back(1).unwrap();
            ensure(ledger.position(before) < ledger.position(id), || {
                format!("{before} steered its turn before {id}")
            })?;
        }
        for run in &ledger.runs {
            if let Purpose::Steer(turn) | Purpose::Interrupt(turn) = &run.purpose {
                let taker = &ledger.taken[&**turn].turn;
                // Until then that steer was the thread's next turn, for all that a sender could know.
                if !ledger.runs[ledger.position(taker).unwrap()].took_once_cancelled(turn) {
                    same("turn that a message is aimed at", &**turn, taker)?;
                }
            }
        }
        for (id, report) in &seen.outcomes {
            if report.status == Status::Paused {
                if ledger.taken[id].turn != *report.run_id {
                    self.saw("behind_pause");
                }
                let is_earlier = ledger.position(&report.run_id) <= ledger.position(id);
                ensure(is_earlier, || format!("{id} waited for {}", report.run_id))?;
                continue;
            }
            ensure(report.status.has_ended(), || format!("{id} came to rest as {report:?}"))?;
            // A message that was cancelled in the queue may have reached its turn all the same.
            let is_withdrawn = report.status == Status::Cancelled && report.run_id == **id;
            let turn = &ledger.taken[id].turn;
            ensure(is_withdrawn || report.run_id == **turn, || {
                format!("{id} was taken by {turn}, and its sender got {report:?}")
            })?;
        }
        Ok(())
    }

    /// An order is carried out once, and once more for each time that a person knowingly allows it.
    fn check_deeds(&self, ledger: &Ledger, calls: &Calls) -> Checked {
        let decided = ledger.runs.iter().flat_map(|run| &run.journal.decided);
        let approved: Vec<_> = decided.filter(|it| it.approves()).map(|it| &it.pause).collect();
        for deed @ (tool, order) in &calls.deeds {
            let times = calls.deeds.iter().filter(|it| *it == deed).count();
            let is_it =
                |args: &Option<serde_json::Value>| args.as_ref().unwrap()["order"] == *order;
            let warned = approved.iter().filter(|pause| {
                pause.kind == PauseKind::InDoubt
                    && (is_it(&pause.args) || pause.earlier.iter().any(|call| is_it(&call.args)))
            });
            ensure(times <= 1 + warned.count(), || format!("{deed:?} was repeated unasked"))?;
            let approvals = approved.iter().filter(|pause| is_it(&pause.args)).count();
            ensure(*tool != "pay" || times <= approvals, || format!("{deed:?} lacks approval"))?;
            if times > 1 {
                self.saw("repeat_approved");
            }
        }
        Ok(())
    }

    /// The history has each message that was not rewound, whether it is read whole or in pages.
    async fn check_turns(&self, ledger: &Ledger) -> Checked {
        let thread = self.cold().thread(THREAD);
        let history = thread.history().await.unwrap();
        let said = Vec::from_iter(ledger.conversation.said.iter().map(String::as_str));
        same("history", marks(&history, "said"), said)?;
        let whole = thread.turns(None, usize::MAX).await.unwrap();
        let mut rest = &whole[..];
        let mut before = None;
        loop {
            let page = thread.turns(before, 3).await.unwrap();
            let expected;
            (rest, expected) = rest.split_at(rest.len().saturating_sub(3));
            same_list("turn of a page", &page, expected)?;
            let Some(first) = expected.first() else { return Ok(()) };
            before = Some(&first.report.run_id);
        }
    }

    /// Each request of a turn has every message up to its latest, once, and goes to the right agent.
    async fn check_requests(
        &self,
        run: &Stored,
        ledger: &Ledger,
        calls: &Calls,
        seen: &Seen,
    ) -> Checked {
        // What an overtaken worker asks is stored nowhere.
        if matches!(self.cut, Some(Mishap::WorkerIsCutOff | Mishap::JobRestarts)) {
            return Ok(());
        }
        let transcript = self.cold().recording(run.id()).await.unwrap().transcript(ENTRY);
        let mut answered_at = None;
        for request @ Request { agent, messages, .. } in &calls.requests {
            let mut said = marks(messages, "said");
            let taken = said.iter().map(|id| &ledger.taken[*id]);
            let latest = taken.max_by_key(|it| it.conversation.said.len()).unwrap();
            if latest.turn != run.id() {
                continue;
            }
            answered_at = answered_at.max(request.answered_at);
            let mut expected = Vec::from_iter(latest.conversation.said.iter().map(String::as_str));
            // A turn's own message is put after the summary of those that steered it.
            if messages.iter().any(|message| message.text().contains("So far: ")) {
                said.sort_unstable();
                expected.sort_unstable();
            }
            same("list of messages in a request", said, expected)?;
            let mut since = messages.iter().rev().take_while(|it| !matches!(it, Message::User(_)));
            let handed_to = since.find_map(|message| match message {
                Message::Tool(result) => result.tool.strip_prefix("transfer_to_"),
                _ => None,
            });
            same("agent", &**agent, handed_to.unwrap_or(latest.conversation.agent()))?;
            if !has(run, is_edit) {
                let stored = &transcript[..messages.len().min(transcript.len())];
                same_list("message of a request", messages, stored)?;
            }
        }
        for (id, at) in &seen.acknowledged {
            let purpose = &ledger.runs[ledger.position(id).unwrap()].purpose;
            let is_in_time = run.summary.status == Status::Completed && Some(*at) < answered_at;
            if is_in_time && *purpose == Purpose::Steer(run.id().into()) {
                same("turn that took a steering message", &*ledger.taken[id].turn, run.id())?;
            }
            ensure(!is_in_time || *purpose != Purpose::Interrupt(run.id().into()), || {
                format!("{id} did not interrupt it")
            })?;
        }
        Ok(())
    }

    /// Whoever listened live heard what a subscriber does long after.
    async fn check_events(&self, run: &Stored, seen: &Seen) -> Checked {
        let events = self.cold().subscribe(run.id(), None).await.unwrap();
        let late: Vec<_> = events.try_collect().await.unwrap();
        let status = run.summary.status;
        same(
            "last event",
            late.last().map(|it| &it.kind),
            Some(&EventKind::RunStopped { status }),
        )?;
        let journaled = |events: &[Event]| {
            Vec::from_iter(
                events.iter().filter(|it| it.seq.is_some() && it.run == run.id()).cloned(),
            )
        };
        let late = journaled(&late);
        same_list("late event", &late, &self.cold().recording(run.id()).await.unwrap().events())?;
        for (_, live) in seen.watched.iter().filter(|(id, _)| id == run.id()) {
            let live = journaled(live);
            same_list("subscriber's event", &live, &late[..live.len().min(late.len())])?;
        }
        for heard in &seen.heard {
            let last = heard.last().map(|event| &event.kind);
            let has_stopped = matches!(last, Some(EventKind::RunStopped { .. }));
            ensure(has_stopped, || format!("a sender's events end with {:?}", heard.last()))?;
            let heard = journaled(heard);
            let Some(first) = heard.first() else { continue };
            let rest = late.iter().skip_while(|event| event.seq < first.seq).take(heard.len());
            same_list("sender's event", &heard, &Vec::from_iter(rest.cloned()))?;
        }
        Ok(())
    }

    /// Each process has the same recording as one that has just started, and that replays.
    async fn check_recording(&self, run: &Stored) -> Checked {
        let cold = self.cold().recording(run.id()).await.unwrap();
        let nodes = self.nodes.lock().clone();
        for node in nodes.iter().filter(|node| !node.process.death.is_cancelled()) {
            let warm = node.swarm.runs().unwrap().recording(run.id()).await.unwrap();
            same_list("record of a warm process", warm.records(), cold.records())?;
        }
        if run.first_agent().is_none() || run.summary.status == Status::Cancelled {
            return Ok(());
        }
        let report = cold.state().report(false);
        let replayed = self.builder.clone().replay(cold).unwrap().await;
        self.saw("replay");
        same("replay's report", replayed.map_err(|it| it.to_string())?.report(), &report)
    }
}

fn has(run: &Stored, is_it: impl Fn(&Entry) -> bool) -> bool {
    run.journal.records.iter().any(|Record { entry, .. }| is_it(entry))
}

fn is_edit(entry: &Entry) -> bool {
    matches!(entry, Entry::Step(_, StepEntry::Model(ModelEntry::Edited(_))))
}

fn sights(run: &Stored, ledger: &Ledger) -> impl Iterator<Item = &'static str> {
    let has_agent = run.first_agent().is_some();
    let is_steer = matches!(run.purpose, Purpose::Steer(_));
    let has_pause = |kind| run.journal.decided.iter().any(|it| it.pause.kind == kind);
    let answers = run.journal.steps().filter(|(.., entry)| {
        matches!(entry, StepEntry::Model(ModelEntry::Replied { reply, .. }) if reply.calls.is_empty())
    });
    let sights = [
        (run.summary.status.as_str(), true),
        ("cancelled_in_queue", !has_agent && run.summary.status == Status::Cancelled),
        (
            "checkpoint",
            has_agent && has(run, |it| matches!(it, Entry::Run(RunEntry::Checkpoint(_)))),
        ),
        ("interrupt", matches!(run.purpose, Purpose::Interrupt(_))),
        ("rewind", matches!(run.purpose, Purpose::Rewind(_))),
        ("steer_taken", is_steer && ledger.taken[run.id()].turn != run.id()),
        ("steer_in_last_reply", answers.count() > 1),
        ("steer_too_late", is_steer && has_agent),
        ("held_after_handoff", run.first_agent().is_some_and(|agent| agent != ENTRY)),
        ("summarised", has(run, is_edit)),
        ("approval", has_pause(PauseKind::Approval)),
        ("in_doubt", has_pause(PauseKind::InDoubt)),
    ];
    sights.into_iter().filter_map(|(what, is_seen)| is_seen.then_some(what))
}
