use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::digest::Digest;

/// A swarm's agents and edges, as a run records them and as a diagram shows them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Shape {
    /// The agents, in declared order.
    pub agents: Vec<AgentShape>,
    /// The edges, in declared order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub edges: Vec<EdgeShape>,
    /// Tells whether a swarm was mended between two resumes. A nested swarm has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub edition: Option<Edition>,
}

/// Names what a swarm says beside its agents and edges.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Edition {
    /// Its agents' instructions, mounts and outputs.
    pub wording: Digest,
    /// Its permissions.
    pub rules: Digest,
}

/// One agent of a [`Shape`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AgentShape {
    /// Its id.
    pub id: Arc<str>,
    /// The list that it runs over, as `agent.field`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub for_each: Option<String>,
    /// The agents that it can hand over to.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub handoffs: Vec<String>,
    /// The agents that it can delegate to.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub delegates: Vec<String>,
    /// The swarm that it stands for, if it is a nested one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub swarm: Option<Arc<Shape>>,
}

/// One edge of a [`Shape`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EdgeShape {
    /// The agent whose output travels.
    pub from: String,
    /// The agent that gets it.
    pub to: String,
    /// The fields that must be equal, or the string `a closure`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub when: Option<Value>,
    /// Whether it is a loop edge.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub repeats: bool,
}

impl Shape {
    /// The first of the started agents that is gone, is no longer scheduled, or has other edges or
    /// another `for_each`.
    pub fn first_rewired(&self, now: &Self, started: &HashSet<&str>) -> Option<&str> {
        let (before, after) = (self.wiring(), now.wiring());
        let ids = self.agents.iter().map(|agent| &*agent.id);
        ids.filter(|id| started.contains(id)).find(|id| before.get(id) != after.get(id))
    }

    fn wiring(&self) -> HashMap<&str, Wiring<'_>> {
        let unwired = self.agents.iter().map(|agent| {
            let (for_each, swarm) = (agent.for_each.as_deref(), agent.swarm.as_deref());
            (&*agent.id, Wiring { for_each, swarm, ..Wiring::default() })
        });
        let mut wiring: HashMap<_, _> = unwired.collect();
        for edge in &self.edges {
            wiring.entry(&edge.from).or_default().outgoing.push(edge);
            wiring.entry(&edge.to).or_default().incoming.push(edge);
        }
        let mut called = HashSet::default();
        for agent in &self.agents {
            let own = wiring.entry(&agent.id).or_default();
            own.on_call =
                own.incoming.iter().all(|edge| edge.repeats) && called.contains(&*agent.id);
            called.extend(agent.handoffs.iter().chain(&agent.delegates).map(String::as_str));
        }
        for agent in wiring.values_mut() {
            agent.incoming.sort_by_key(|edge| &edge.from);
        }
        wiring
    }
}

#[derive(Default, PartialEq)]
struct Wiring<'a> {
    for_each: Option<&'a str>,
    swarm: Option<&'a Shape>,
    /// It does not start by itself.
    on_call: bool,
    incoming: Vec<&'a EdgeShape>,
    outgoing: Vec<&'a EdgeShape>,
}
