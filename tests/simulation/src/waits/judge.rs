//! Holds the records of completed runs against what was sent, told and done.

use std::time::Duration;

use korch_journal::{
    Decided, Decision, Entry, Pause, PauseKind, Record, RunEntry, Status, StepEntry, ToolEntry,
    WaitEntry,
};
use tokio::time::Instant;

use super::ledger::{Ledger, Wait};
use super::scene::{GRACE, Scene};
use super::swarm::swarm;
use crate::check::{Checked, ensure, same};
use crate::process::Process;

/// Of two things that are closer than this, either may have come first.
const TIE: Duration = Duration::from_secs(1);

impl Scene {
    pub async fn judge(&self, ledgers: &[Ledger]) -> Checked {
        for ledger in ledgers {
            let checked = async {
                for wait in &ledger.waits {
                    let checked = self.check_end(ledger, wait).and(check_result(ledger, wait));
                    checked.map_err(|why| format!("{why}: {:?}, {:?}", wait.pause, wait.end))?;
                }
                self.check_notices(ledger)?;
                check_signal_order(ledger)?;
                check_wakes(ledger)?;
                self.check_replay(ledger).await
            };
            checked.await.map_err(|why| format!("in {}, {why}", ledger.run))?;
        }
        for (pause, by) in &self.outside.facts().decisions {
            let stored = decisions(ledgers).find(|(it, _)| *it.id == **pause);
            same("decider", stored.and_then(|(_, decided)| decided.by.as_ref()), Some(by))?;
        }
        if self.is_thread() {
            self.outside.saw("thread");
        }
        self.check_effects(ledgers)
    }

    /// A signal wins if any clock that korch can see has it in time, and loses if none has.
    fn check_end(&self, ledger: &Ledger, wait: &Wait) -> Checked {
        let (pause, mut facts) = (&wait.pause, self.outside.facts());
        let (at, end) = wait.end.as_ref().ok_or("a pause has no end")?;
        let (until, sent) = (pause.until.unwrap_or(u64::MAX), ledger.signal_for(pause));
        let is_early = sent.is_some_and(|sent| sent.position < wait.position);
        match (end, sent) {
            (StepEntry::Decided(_), _) => ensure(*at <= until, || "a late decision won".into())?,
            (StepEntry::Signalled(receipt), Some(sent)) => {
                same("signal's number", receipt.number, pause.signal_number)?;
                ensure(is_early || sent.at.min(*at) <= until, || "a late signal won".into())?;
                facts.sights.extend(is_early.then_some("early_signal"));
            }
            (StepEntry::Expired(_), _) if *at < until => return Err("a wait ended early".into()),
            (StepEntry::Expired(_), Some(sent)) => {
                let id = sent.signal.value.as_str().unwrap_or(&sent.signal.name);
                let stored_at = facts.acknowledged.get(id).copied().unwrap_or(u64::MAX);
                let was_in_time = match sent.at <= until {
                    true => Duration::from_millis(until.saturating_sub(stored_at)) > TIE,
                    false => facts.time_between(stored_at, until) > GRACE,
                };
                ensure(!was_in_time, || "a signal that came in time lost".into())?;
                facts.sights.insert("late_signal");
            }
            (StepEntry::Expired(_), None) => {}
            _ => return Err("nothing was there to end a pause".into()),
        }
        facts.sights.extend(sight(pause.kind, end));
        if pause.path.root_agent() == "own" && pause.path.as_str().contains('/') {
            facts.sights.insert("branch");
        }
        facts.sights.extend(pause.path.as_str().contains('[').then_some("item"));
        Ok(())
    }

    fn check_notices(&self, ledger: &Ledger) -> Checked {
        ledger.records.iter().try_for_each(|record| match &record.entry {
            Entry::Step(_, StepEntry::Notified(id)) => {
                let is_told = self.outside.facts().told.contains(&**id);
                ensure(is_told, || format!("nobody was told of {id}, although a record says so"))
            }
            _ => Ok(()),
        })
    }

    /// An order takes effect once, and once more for each time that a person knowingly allows it.
    fn check_effects(&self, ledgers: &[Ledger]) -> Checked {
        let effects = std::mem::take(&mut self.outside.facts().effects);
        let approved =
            || decisions(ledgers).filter(|(_, it)| !matches!(it.decision, Decision::Reject(_)));
        for effect in &effects {
            let is_it = |args: &Option<serde_json::Value>| {
                args.as_ref().is_some_and(|args| args["order"] == effect.order)
            };
            let warned = approved().filter(|(pause, _)| {
                pause.kind == PauseKind::InDoubt
                    && (is_it(&pause.args) || pause.earlier.iter().any(|call| is_it(&call.args)))
            });
            let times = effects.iter().filter(|it| it.order == effect.order).count();
            ensure(times <= 1 + warned.count(), || format!("{effect:?} was repeated unasked"))?;

            if matches!(effect.tool, "pay" | "wipe") && !approved().any(|it| is_it(&it.0.args)) {
                let holds = ledgers.iter().filter(|it| self.is_thread() || it.run == effect.run);
                let is_granted = decisions(holds).any(|(pause, decided)| {
                    decided.decision == Decision::ApproveAlways
                        && pause.tool.as_deref() == Some(effect.tool)
                });
                ensure(is_granted, || format!("{effect:?} lacks approval"))?;
                self.outside.saw("granted");
            }
        }
        Ok(())
    }

    async fn check_replay(&self, ledger: &Ledger) -> Checked {
        let recording = self.cold().recording(ledger.run).await.unwrap();
        let report = recording.state().report(false);
        let builder = swarm(&Process::new(&self.world, &Default::default(), false), &self.outside);
        let (began, calls) = (Instant::now(), self.outside.facts().calls);
        let replayed = builder.replay(recording).unwrap().await.map_err(|it| it.to_string())?;
        same("replay's report", replayed.report(), &report)?;
        same("time that a replay took", began.elapsed(), Duration::ZERO)?;
        same("number of calls in a replay", self.outside.facts().calls - calls, 0)
    }
}

fn decisions<'a>(
    ledgers: impl IntoIterator<Item = &'a Ledger>,
) -> impl Iterator<Item = (&'a Pause, &'a Decided)> {
    ledgers.into_iter().flat_map(|ledger| &ledger.waits).filter_map(|wait| match &wait.end {
        Some((_, StepEntry::Decided(decided))) => Some((&*wait.pause, &**decided)),
        _ => None,
    })
}

/// The text that a wait's step has ended with.
fn given_to<'a>(wait: &Wait, records: &'a [Record]) -> Option<&'a str> {
    records.iter().find_map(|record| match &record.entry {
        Entry::Step(key, _) if *key != wait.pause.key() => None,
        Entry::Step(_, StepEntry::Wait(WaitEntry::Finished(value))) => value.as_str(),
        Entry::Step(_, StepEntry::Tool(ToolEntry::Finished(it))) => Some(&it.result.content.text),
        _ => None,
    })
}

/// The agent is given the value of the signal that ended its wait, and none after a timeout.
fn check_result(ledger: &Ledger, wait: &Wait) -> Checked {
    if wait.pause.kind != PauseKind::Signal {
        return Ok(());
    }
    let is_signalled = matches!(wait.end, Some((_, StepEntry::Signalled(_))));
    let sent = ledger.signal_for(&wait.pause).filter(|_| is_signalled);
    let given = given_to(wait, &ledger.records).filter(|text| text.contains("<signal:"));
    same("signal's value", given, sent.and_then(|sent| sent.signal.value.as_str()))
}

/// No signal is passed over, and none ends a wait that began after it had ended another.
fn check_signal_order(ledger: &Ledger) -> Checked {
    for (nth, Wait { pause, position, .. }) in ledger.waits.iter().enumerate() {
        let ended = ledger.waits[..nth].iter().filter(|it| {
            it.pause.signal == pause.signal && matches!(it.end, Some((_, StepEntry::Signalled(_))))
        });
        let next = |wait: &Wait| wait.pause.signal_number + 1;
        let at_most = ended.clone().map(next).max().unwrap_or(0);
        let is_over = |it: &&Wait| given_to(it, &ledger.records[..*position]).is_some();
        let at_least = ended.filter(is_over).map(next).max().unwrap_or(0);
        ensure((at_least..=at_most).contains(&pause.signal_number), || {
            format!("{pause:?} is not for a signal from {at_least} to {at_most}")
        })?;
    }
    Ok(())
}

/// A run that is woken has something to do, or has been sent something since it last was.
fn check_wakes(ledger: &Ledger) -> Checked {
    let is_opening = |entry: &Entry| matches!(entry, Entry::Run(RunEntry::Opened(_)));
    let is_rest = |entry: &Entry| matches!(entry, Entry::Run(RunEntry::Stopped(stop)) if stop.status == Status::Paused);
    let entries: Vec<_> = ledger.records.iter().map(|record| &record.entry).collect();
    for (position, three) in entries.windows(3).enumerate() {
        if let [Entry::Run(RunEntry::Stopped(before)), opening, rest] = three
            && is_rest(three[0])
            && is_opening(opening)
            && is_rest(rest)
        {
            let news = entries[..position].iter().filter(|entry| {
                matches!(
                    entry,
                    Entry::Run(RunEntry::Signal(_)) | Entry::Step(_, StepEntry::Decided(_))
                )
            });
            let has_missed = before.news_seen.is_none_or(|seen| (seen as usize) < news.count());
            ensure(has_missed, || format!("it was woken for nothing after record {position}"))?;
        }
    }
    Ok(())
}

fn sight(kind: PauseKind, end: &StepEntry) -> Option<&'static str> {
    Some(match (kind, end) {
        (PauseKind::Timer, _) => "timer_expired",
        (PauseKind::Signal, StepEntry::Expired(_)) => "signal_expired",
        (PauseKind::Signal, _) => "signal_signalled",
        (PauseKind::Pending, StepEntry::Expired(_)) => "pending_expired",
        (PauseKind::Pending, _) => "pending_signalled",
        (PauseKind::Approval, StepEntry::Expired(_)) => "approval_expired",
        (PauseKind::Approval, _) => "approval_decided",
        (PauseKind::InDoubt, StepEntry::Decided(_)) => "in_doubt_decided",
        _ => return None,
    })
}
