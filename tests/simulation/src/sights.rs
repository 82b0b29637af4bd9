//! Names what a run has come across, so that a test can tell that it still reaches its cases.

use std::collections::{BTreeMap, BTreeSet};

use korch_core::json_equal;
use korch_journal::{
    AgentEntry, CallSource, Decision, EarlierCall, Edit, EffectEntry, Entry, ModelEntry, Pause,
    PauseKind, Record, RunEntry, Status, StepEntry, ToolEntry,
};

use crate::journal::Decided;
use crate::judge::{End, Judge};

/// How often each thing happened.
pub type Tally = BTreeMap<&'static str, usize>;

pub fn sights(judge: &Judge) -> BTreeSet<&'static str> {
    let journal = &judge.journal;
    let records = journal.records.iter().filter_map(of_record);
    let decisions = journal.decided.iter().flat_map(|decided| of_decision(decided, judge));
    let deeds = judge.deeds.iter().filter_map(|deed| match deed.end {
        End::TimesOut => Some("timeout"),
        End::ConnectionLost => Some("connection_lost"),
        _ => None,
    });
    records.chain(decisions).chain(deeds).collect()
}

fn of_record(record: &Record) -> Option<&'static str> {
    Some(match &record.entry {
        Entry::Run(RunEntry::Stopped(stop)) if stop.status == Status::Paused => {
            stop.error.as_ref().map(|_| "failure_beside_pause")?
        }
        Entry::Agent(path, AgentEntry::Started(_)) if path.as_str().contains('[') => "item",
        Entry::Agent(path, AgentEntry::Started(_)) if path.as_str().contains('#') => "round",
        Entry::Agent(_, AgentEntry::Ended(ending)) if ending.error.is_some() => "went_on_without",
        Entry::Agent(path, AgentEntry::Failed(_)) if path.as_str().contains('/') => "inner_failure",
        Entry::Agent(_, AgentEntry::Script(_)) => "script",
        Entry::Step(_, entry) => of_step(entry)?,
        _ => return None,
    })
}

fn of_step(entry: &StepEntry) -> Option<&'static str> {
    Some(match entry {
        StepEntry::Paused(pause) => match pause.kind {
            _ if pause.live => "live_question",
            PauseKind::Approval if pause.reason.as_ref().is_some_and(|it| it.contains("same")) => {
                "stuck"
            }
            PauseKind::Approval => "approval",
            PauseKind::Review => "review",
            PauseKind::InDoubt => "in_doubt",
            _ => "question",
        },
        StepEntry::Tool(ToolEntry::Held { outcome, .. } | ToolEntry::Finished(outcome)) => {
            match outcome.result.tool.split_once("_to_").map(|(verb, _)| verb) {
                _ if outcome.result.content.text.contains("an earlier try may") => "told_of_doubt",
                _ if outcome.result.error.is_some() => return None,
                Some("transfer") => "handoff",
                verb => verb.map(|_| "delegation")?,
            }
        }
        StepEntry::Tool(ToolEntry::Requested { call: CallSource::Direct(call), .. })
            if call.arguments.as_str().contains("race") =>
        {
            "race"
        }
        StepEntry::Tool(ToolEntry::Screened(Some(_))) => "screened",
        StepEntry::Branch(_) => "branch",
        StepEntry::NestedSwarm => "nested",
        StepEntry::Model(ModelEntry::Edited(edit)) => match **edit {
            Edit::ResultsPruned(_) => "pruned",
            Edit::Replaced { .. } => "replaced",
        },
        StepEntry::Model(ModelEntry::UsageSpent(_)) => "spent",
        StepEntry::Model(ModelEntry::Screened { instructions: Some(_) }) => "instructed",
        StepEntry::Model(ModelEntry::Interrupted(_)) => "reply_cut_off",
        StepEntry::Effect(EffectEntry::Failed(_)) => "step_failed",
        StepEntry::Effect(EffectEntry::Finished(_)) => "value",
        _ => return None,
    })
}

fn of_decision(Decided { pause, decision, .. }: &Decided, judge: &Judge) -> Vec<&'static str> {
    let is_of_original = |call: &EarlierCall| call.run.is_some() && !judge.original.is_empty();
    let decided = match decision {
        Decision::Approve if pause.earlier.iter().any(is_of_original) => "fork_approved",
        Decision::Reject(_) if pause.earlier.iter().any(is_of_original) => "fork_rejected",
        Decision::Answer(text) if pause.earlier_result() == Some(text) => "fork_reused",
        Decision::Approve => "approve",
        Decision::ApproveWith(_) => "approve_with",
        Decision::Reject(_) => "reject",
        _ => "answer",
    };
    let doubts = pause.earlier.iter().filter(|call| !is_of_original(call));
    doubts.map(|call| of_new_try(call, pause)).chain([decided]).collect()
}

/// How a model has come back to a tool that is in doubt.
fn of_new_try(earlier: &EarlierCall, pause: &Pause) -> &'static str {
    if earlier.run.is_some() {
        "again_in_follow_up"
    } else if earlier.path.activation() != pause.path.activation() {
        "again_in_later_round"
    } else if earlier.path != pause.path && pause.agent.ends_with('d') {
        "again_by_fresh_delegate"
    } else if earlier.args.iter().zip(&pause.args).any(|(one, other)| json_equal(one, other)) {
        "again_with_same_args"
    } else {
        "again_with_other_args"
    }
}
