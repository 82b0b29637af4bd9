use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};

use super::edges::{Graph, Loop, Node};

/// One piece of work that is ready to start.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Task {
    /// The agent's position among those declared.
    pub agent: usize,
    /// How often the agent has started, this time included.
    pub round: u32,
    /// Which part of the round this is.
    pub part: Part,
    /// The agents whose edges to this one fired, in declared order.
    pub inputs: Vec<Source>,
}

/// A part of an agent's round.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Part {
    /// All of it; for a `for_each`, counting the items.
    Whole,
    /// The item at this position.
    Item(usize),
    /// Collecting the outputs of so many items.
    Gather(usize),
}

/// An output that a [`Task`] sees.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Source {
    /// Whose it is.
    pub agent: usize,
    /// From which of its rounds.
    pub round: u32,
    /// False if the task's agent saw it in an earlier round.
    pub new: bool,
}

/// How a [`Task`] came out.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TaskOutcome {
    /// It has an output, which matches these of the agent's outgoing edges, counted in declared
    /// order from 0.
    Done(Vec<usize>),
    /// It is a `for_each` over so many items.
    Split(usize),
    /// It failed, or waits for a person. What depends on it does not start unless it is
    /// woken.
    Held,
}

/// The state of one run's schedule. Its methods take the [`Graph`] that it was started on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Schedule {
    width: usize,
    agents: Vec<AgentState>,
    edges: Vec<EdgeState>,
    ready: VecDeque<Task>,
    fans: BTreeMap<usize, Fan>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct AgentState {
    unsettled: usize,
    rounds: u32,
    /// It ran in its latest round, and none of its edges fired.
    kept_output: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
enum EdgeState {
    #[default]
    Unfired,
    Fired,
    Seen,
}

/// A `for_each` under way.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Fan {
    whole: Task,
    items: usize,
    issued: usize,
    active: usize,
    done: usize,
    woken: VecDeque<usize>,
}

impl Schedule {
    /// The schedule of a new run, in which a `for_each` has at most `width` items going at once.
    pub fn new(graph: &Graph, width: usize) -> Self {
        let waiting =
            |node: &Node| AgentState { unsettled: node.incoming.len(), ..AgentState::default() };
        let mut schedule = Self {
            width: width.max(1),
            agents: graph.nodes.iter().map(waiting).collect(),
            edges: vec![EdgeState::Unfired; graph.edges.len()],
            // Most runs never have more ready at once (`fanout_10000`).
            ready: VecDeque::with_capacity(1),
            fans: BTreeMap::new(),
        };
        for (agent, node) in
            graph.nodes.iter().enumerate().filter(|(_, node)| node.incoming.is_empty())
        {
            if node.on_call {
                schedule.settle(graph, agent, None)
            } else {
                schedule.start(graph, agent, None)
            }
        }
        schedule
    }

    /// Takes the next task that is ready.
    pub fn next_task(&mut self) -> Option<Task> {
        self.ready.pop_front()
    }

    pub(crate) fn has_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    /// Takes in how a task came out.
    pub fn report(&mut self, graph: &Graph, task: &Task, outcome: &TaskOutcome) {
        match (task.part, outcome) {
            (Part::Item(_), outcome) => {
                if let Some(fan) = self.fans.get_mut(&task.agent) {
                    fan.active = fan.active.saturating_sub(1);
                    fan.done += usize::from(*outcome != TaskOutcome::Held);
                }
                self.refill(task.agent);
            }
            (_, &TaskOutcome::Split(items)) => {
                let (whole, woken) = (task.clone(), VecDeque::new());
                self.fans
                    .insert(task.agent, Fan { whole, items, issued: 0, active: 0, done: 0, woken });
                self.refill(task.agent);
            }
            (_, TaskOutcome::Done(matched)) => self.settle(graph, task.agent, Some(matched)),
            (_, TaskOutcome::Held) => {}
        }
    }

    /// Makes a task that was [held](TaskOutcome::Held) ready again.
    pub fn wake(&mut self, task: Task) {
        match (task.part, self.fans.get_mut(&task.agent)) {
            (Part::Item(item), Some(fan)) => {
                fan.woken.push_back(item);
                self.refill(task.agent);
            }
            _ => self.ready.push_back(task),
        }
    }

    /// How often an agent has started.
    pub fn rounds(&self, agent: usize) -> u32 {
        self.agents.get(agent).map_or(0, |state| state.rounds)
    }

    /// The agents that ran and passed their output to nobody, in declared order. A loop's source
    /// gives a verdict rather than an answer, so it counts only when there is no other.
    pub fn final_agents(&self, graph: &Graph) -> Vec<usize> {
        let kept = (0..self.agents.len()).filter(|agent| self.agents[*agent].kept_output);
        let (judges, others): (Vec<_>, Vec<_>) =
            kept.partition(|agent| graph.is_loop_source(*agent));
        if others.is_empty() { judges } else { others }
    }

    fn refill(&mut self, agent: usize) {
        let Some(fan) = self.fans.get_mut(&agent) else { return };
        while fan.active < self.width {
            let Some(item) = fan.woken.pop_front().or_else(|| {
                (fan.issued < fan.items).then(|| {
                    fan.issued += 1;
                    fan.issued - 1
                })
            }) else {
                break;
            };
            fan.active += 1;
            self.ready.push_back(Task { part: Part::Item(item), ..fan.whole.clone() });
        }
        if fan.done == fan.items {
            self.ready.push_back(Task { part: Part::Gather(fan.items), ..fan.whole.clone() });
            self.fans.remove(&agent);
        }
    }

    fn start(&mut self, graph: &Graph, agent: usize, looped_from: Option<usize>) {
        let mut inputs = Vec::new();
        let mut add = |from: usize, new| {
            inputs.push(Source { agent: from, round: self.agents[from].rounds, new })
        };
        for &edge in &graph.nodes[agent].incoming {
            if self.edges[edge] != EdgeState::Unfired {
                let state = std::mem::replace(&mut self.edges[edge], EdgeState::Seen);
                add(graph.edges[edge].from, state == EdgeState::Fired);
            }
        }
        if let Some(source) = looped_from {
            add(source, true);
        }
        inputs.sort_by_key(|input| input.agent);
        inputs.dedup_by_key(|input| input.agent);
        self.agents[agent].rounds = self.agents[agent].rounds.saturating_add(1);
        self.ready.push_back(Task {
            agent,
            round: self.agents[agent].rounds,
            part: Part::Whole,
            inputs,
        });
    }

    /// Settles the edges of an agent that ended, or with `None` was skipped, and all that follows.
    fn settle(&mut self, graph: &Graph, agent: usize, matched: Option<&[usize]>) {
        let mut skipped = Vec::new();
        let mut next = Some((agent, matched));
        while let Some((agent, matched)) = next {
            let node = &graph.nodes[agent];
            let fired =
                || matched.into_iter().flatten().filter_map(|nth| node.outgoing.get(*nth).copied());
            self.agents[agent].kept_output = matched.is_some() && fired().next().is_none();
            if let Some(cycle) = fired().find_map(|edge| graph.edges[edge].repeats) {
                return self.repeat(graph, &graph.loops[cycle]);
            }
            node.outgoing.iter().for_each(|edge| self.edges[*edge] = EdgeState::Unfired);
            fired().for_each(|edge| self.edges[edge] = EdgeState::Fired);
            for &edge in &node.releases {
                let to = graph.edges[edge].to;
                self.agents[to].unsettled = self.agents[to].unsettled.saturating_sub(1);
                if self.agents[to].unsettled > 0 {
                    continue;
                }
                let incoming = &graph.nodes[to].incoming;
                if incoming.iter().any(|edge| self.edges[*edge] != EdgeState::Unfired) {
                    self.start(graph, to, None);
                } else {
                    skipped.push(to);
                }
            }
            next = skipped.pop().map(|agent| (agent, None));
        }
    }

    fn repeat(&mut self, graph: &Graph, cycle: &Loop) {
        for &(agent, inner_edges) in &cycle.body {
            self.agents[agent].unsettled = inner_edges;
        }
        self.start(graph, cycle.target, Some(cycle.source));
    }
}

#[cfg(test)]
impl Schedule {
    /// Whether no agent still waits for an edge.
    pub(super) fn is_settled(&self) -> bool {
        self.agents.iter().all(|agent| agent.unsettled == 0)
    }
}
