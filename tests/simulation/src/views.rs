//! Checks that all who tell of a run tell the same: its listener, the process that drove or
//! followed it, the store's report and indexes, the steps that `show` prints, and the judge.

use std::collections::BTreeMap;
use std::ops::Range;

use korch_core::Usage;
use korch_journal::store::{RunQuery, Runs};
use korch_journal::{Event, EventKind, Pause, Recording, Report, Status, StepKey, StepKind};

use crate::check::{Checked, ensure, same, same_list};
use crate::judge::Judge;

/// The journaled events that a listener got while a run had these positions.
pub struct Heard {
    pub positions: Range<usize>,
    pub events: Vec<Event>,
}

/// Checks a run that is at rest against the store's indexes and the judge.
pub async fn check_report(report: &Report, runs: &Runs, judge: &Judge) -> Checked {
    same("store's report", runs.report(judge.run).await.as_ref(), Ok(report))?;
    let summary = runs.summary(judge.run).await.unwrap();
    same("summary", (summary.status, summary.usage), (report.status, report.usage))?;
    let listed = runs.list(&RunQuery::default().status(report.status)).await.unwrap();
    same("listing", listed.iter().find(|it| it.run_id == judge.run), Some(&summary))?;
    same("usage", report.usage, judge.journal.usage_from(judge.journal.copied()))?;

    let undecided = judge.journal.undecided.iter().map(|(_, pause)| pause);
    let undecided = by_id(undecided.filter(|_| !report.status.is_final()));
    let indexed = runs.open_pauses_of(judge.run, usize::MAX).await.unwrap();
    same("index of pauses", &by_id(indexed.iter()), &undecided)?;
    same("list of pauses", by_id(report.pauses.iter()), undecided)?;
    let reported = report.decisions.iter().map(|it| (&*it.pause, &it.decision));
    let stored = judge.journal.decided.iter().map(|it| (&*it.pause.id, &it.decision));
    same("list of decisions", BTreeMap::from_iter(reported), BTreeMap::from_iter(stored))?;
    check_doubts(report, judge)
}

/// A running call's question can be decided only while the run is driven, so those are left out.
fn by_id<'a>(pauses: impl Iterator<Item = &'a Pause>) -> BTreeMap<&'a str, &'a Pause> {
    pauses.filter(|pause| !pause.live).map(|pause| (pause.id.as_str(), pause)).collect()
}

pub fn check_doubts(report: &Report, judge: &Judge) -> Checked {
    let listed = report.in_doubt.iter().map(|call| (StepKey(call.path.clone(), call.step), call));
    let listed: BTreeMap<_, _> = listed.collect();
    let expected: BTreeMap<_, _> = judge.in_doubt().map(|it| (it.step.clone(), it)).collect();
    same("list of doubts", Vec::from_iter(listed.keys()), Vec::from_iter(expected.keys()))?;
    same("number of doubts", report.in_doubt.len(), expected.len())?;
    for (call, started) in listed.values().zip(expected.values()) {
        if let Some(deed) = judge.deed_of(started) {
            same("call in doubt", (&call.tool, &call.args), (&deed.name, &deed.args))?;
        }
    }
    Ok(())
}

/// Checks a whole run's events and steps against each other, and against its report.
pub fn check_story(
    recording: &Recording,
    report: &Report,
    heard: &[Heard],
    copied: usize,
) -> Checked {
    let events = recording.events();
    for Heard { positions, events: live } in heard {
        let first = events.partition_point(|event| event.seq < Some(positions.start));
        let end = events.partition_point(|event| event.seq < Some(positions.end));
        same_list("live event", live, &events[first..end])?;
    }
    check_steps(recording, &events)?;

    let mut outputs = BTreeMap::new();
    let mut replied = Usage::default();
    for Event { seq, path, kind, .. } in &events {
        match kind {
            EventKind::AgentEnded { output } if path.is_round() => {
                outputs.insert(path.root_agent(), output);
            }
            EventKind::Replied { reply } if *seq > Some(copied) => replied += reply.usage,
            EventKind::Warning { message } => ensure(report.warnings.contains(message), || {
                format!("the report lacks the warning {message:?}")
            })?,
            _ => {}
        }
    }
    let reported = report.outputs.iter().map(|(agent, output)| (agent.as_str(), output));
    same("list of outputs", reported.collect(), outputs)?;
    ensure(replied.total_tokens() <= report.usage.total_tokens(), || {
        "the replies that were heard cost more than the run".into()
    })?;
    same("presence of an answer", report.answer.is_some(), report.status == Status::Completed)
}

/// Each reply and each result is both a step and an event, of the same agent and in the same order.
fn check_steps(recording: &Recording, events: &[Event]) -> Checked {
    let steps = recording.steps();
    let numbers: Vec<_> = steps.iter().map(|step| step.number).collect();
    same_list("number of a step", &numbers, &Vec::from_iter(1..=steps.len()))?;
    let shown = steps.iter().filter_map(|step| match &step.kind {
        // No model finished such a reply: a person gave it, or a cancellation cut it off.
        StepKind::Replied(reply) if reply.usage == Usage::default() => None,
        StepKind::Replied(reply) => {
            Some((&step.agent, &step.path, Ok((&reply.calls, reply.usage))))
        }
        StepKind::Result(result) => Some((&step.agent, &step.path, Err(result))),
        _ => None,
    });
    let told = events.iter().filter_map(|Event { agent, path, kind, .. }| match kind {
        EventKind::Replied { reply } if reply.usage == Usage::default() => None,
        EventKind::Replied { reply } => Some((agent, path, Ok((&reply.calls, reply.usage)))),
        EventKind::ToolReturned { result } => Some((agent, path, Err(result))),
        _ => None,
    });
    same_list("step", &Vec::from_iter(shown), &Vec::from_iter(told))
}
