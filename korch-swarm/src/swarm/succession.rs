//! Who goes on with a conversation, and answers for a doubt, when the swarm has changed.

use korch_journal::{Inheritance, Path, Record, RunEntry, Succession};

use crate::executor::Team;

/// What a path stands for in an inheritance.
#[derive(Clone, Copy, PartialEq)]
enum Inherited {
    Conversation,
    Call,
}

/// The records that give an entry agent what no agent would inherit, and that warn of it.
pub(super) fn successions(team: &Team, inheritance: &Inheritance) -> Vec<Record> {
    let warning = |text: String| Record::of_run(RunEntry::Warning(text.into()));
    let mut records = Vec::new();
    let mut inheritance = std::borrow::Cow::Borrowed(inheritance);
    while let Some(succession) = next_succession(team, &inheritance) {
        let Succession { from, to, holder } = &succession;
        if inheritance.has_conversation(from) {
            if inheritance.would_displace(&succession) {
                records.push(warning(format!(
                    "agent `{from}` no longer starts in this swarm, and no agent goes on with its conversation: `{to}` has its own"
                )));
            } else if holder.is_none() {
                records.push(warning(format!(
                    "the swarm no longer has agent `{from}`, so `{to}` goes on with its conversation"
                )));
            }
        }
        inheritance.to_mut().pass_on(&succession);
        records.push(Record::of_run(RunEntry::Succession(succession.into())));
    }
    for (path, conversation) in &inheritance.conversations {
        let swarm = swarm_at(team, path).map(|team| &team.definition);
        let holder = conversation.holder.as_deref();
        if let Some((holder, _)) =
            holder.zip(swarm).filter(|(it, swarm)| !swarm.positions.contains_key(*it))
        {
            records.push(warning(format!(
                "the swarm no longer has agent `{holder}`, so `{path}` takes the conversation back"
            )));
        }
    }
    records
}

/// The entry agent's conversation comes first, since only one can go to the agent that has its place.
fn next_succession(team: &Team, inheritance: &Inheritance) -> Option<Succession> {
    let paths = || inheritance.conversations.keys();
    let of_entry = paths().filter(|path| Some(path.root_agent()) == inheritance.entry.as_deref());
    let conversations = of_entry.chain(paths()).map(|path| (path, Inherited::Conversation));
    let calls = inheritance.earlier_calls.iter().map(|call| (&call.path, Inherited::Call));
    conversations.chain(calls).find_map(|(path, kind)| succession(team, path.as_str(), 0, kind))
}

/// Where a path has to go, if no agent would find it. The team works under its first `scope` bytes.
fn succession(team: &Team, path: &str, scope: usize, kind: Inherited) -> Option<Succession> {
    let swarm = &team.definition;
    let (prefix, rest) = path.split_at(scope);
    let (activation, within) = rest.split_once('/').unwrap_or((rest, ""));
    let activation = Path::from(activation);
    let name = activation.root_agent();
    let own = Path::from(format!("{prefix}{name}"));
    let known = swarm.positions.get(name).copied();
    let Some(agent) = known.filter(|agent| swarm.graph.is_scheduled(*agent)) else {
        let fan_out =
            swarm.agents.iter().find(|it| it.list.is_some() && activation.root_item().is_some());
        let heir = fan_out.map(|it| &*it.id).or_else(|| entry_of(team))?;
        let holder = known.map(|_| name.into());
        return Some(Succession { from: own, to: format!("{prefix}{heir}").into(), holder });
    };
    match (&team.members[agent].nested, within.strip_prefix("1/")) {
        (Some(nested), Some(inner)) => succession(nested, path, path.len() - inner.len(), kind),
        _ if kind == Inherited::Call => None,
        // An agent has become a swarm, or a swarm an agent.
        (Some(nested), None) => Some(Succession {
            to: own.child(1).round(entry_of(nested)?, 1),
            from: own,
            holder: None,
        }),
        (None, _) => {
            (!within.is_empty()).then(|| Succession { from: path.into(), to: own, holder: None })
        }
    }
}

fn entry_of(team: &Team) -> Option<&str> {
    let swarm = &team.definition;
    let entry = (0..swarm.agents.len()).find(|agent| swarm.graph.starts_at_once(*agent))?;
    Some(&swarm.agents[entry].id)
}

/// The swarm, nested or not, whose agent has the conversation of this path.
fn swarm_at<'a>(team: &'a Team, path: &Path) -> Option<&'a Team> {
    let mut outer = path.as_str().split("/1/").collect::<Vec<_>>();
    outer.pop();
    outer.into_iter().try_fold(team, |team, agent| {
        team.members[*team.definition.positions.get(agent)?].nested.as_deref()
    })
}
