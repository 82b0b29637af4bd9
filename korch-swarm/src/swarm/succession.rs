//! Who goes on with a conversation whose agent the swarm no longer has.

use korch_journal::{Inheritance, Record, RunEntry, Succession};

use crate::definition::SwarmDefinition;

/// The records that give the entry agent what no other agent would inherit, and that warn of it.
pub(super) fn successions(swarm: &SwarmDefinition, inheritance: &Inheritance) -> Vec<Record> {
    let mut agents = (0..).zip(&swarm.agents);
    let entry = agents.find(|(at, it)| swarm.graph.starts_at_once(*at) && it.list.is_none());
    let Some((_, entry)) = entry else { return Vec::new() };
    let to = &entry.id;
    let position = |agent: &str| swarm.positions.get(agent).copied();
    let warning = |text: String| Record::of_run(RunEntry::Warning(text.into()));

    let mut records = Vec::new();
    let mut has_conversation = inheritance.has_conversation(to);
    for from in inheritance.heirs() {
        if position(from).is_some_and(|agent| swarm.graph.is_scheduled(agent)) {
            continue;
        }
        let succession = Succession { from: from.into(), to: to.clone() };
        records.push(Record::of_run(RunEntry::Succession(succession.into())));
        if !inheritance.has_conversation(from) {
            continue;
        }
        if has_conversation {
            records.push(warning(format!(
                "agent `{from}` no longer starts in this swarm, and no agent goes on with its conversation: `{to}` has its own"
            )));
        } else if position(from).is_none() {
            records.push(warning(format!(
                "the swarm no longer has agent `{from}`, so `{to}` goes on with its conversation"
            )));
        }
        has_conversation = true;
    }
    for (path, conversation) in inheritance.conversations.iter().filter(|(path, _)| path.is_round())
    {
        if let Some(holder) = conversation.holder.as_deref().filter(|it| position(it).is_none())
            && position(path.as_str()).is_some()
        {
            records.push(warning(format!(
                "the swarm no longer has agent `{holder}`, so `{path}` takes the conversation back"
            )));
        }
    }
    records
}
