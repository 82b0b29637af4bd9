use std::cmp::Reverse;

use foldhash::{HashSet, HashSetExt};
use petgraph::algo::{kosaraju_scc, toposort};
use petgraph::graph::{DiGraph, NodeIndex};
use serde::{Deserialize, Serialize};

/// An edge between two agents, each given by its position among those declared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Link {
    /// The agent whose output travels.
    pub from: usize,
    /// The agent that gets it.
    pub to: usize,
    /// Whether it fires only for some outputs.
    pub conditional: bool,
}

/// Why edges cannot be scheduled. Each variant holds positions among the edges.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum GraphError {
    /// The edge leads from or to no agent.
    #[error("names no agent")]
    Dangling(usize),
    /// The edge lies on a cycle that has no loop edge.
    #[error("closes a cycle with no way out: an edge back to an earlier agent needs a `when`")]
    Cycle(usize),
    /// The loop edge's body overlaps another's, and neither holds the other.
    #[error("makes a loop that overlaps another: two loops must be apart, or one inside the other")]
    Overlap(usize),
    /// The edge leaves a loop that cannot end before the agent it leads to has run.
    #[error(
        "makes loops wait for each other: an edge out of a loop settles only when the loop ends"
    )]
    Deadlock(usize),
}

impl GraphError {
    /// The position of the edge at fault.
    pub fn edge(self) -> usize {
        let (Self::Dangling(edge) | Self::Cycle(edge) | Self::Overlap(edge) | Self::Deadlock(edge)) =
            self;
        edge
    }
}

/// A swarm's edges, with their loops worked out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Graph {
    pub(super) nodes: Vec<Node>,
    pub(super) edges: Vec<Edge>,
    pub(super) loops: Vec<Loop>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Node {
    /// Forward edges only.
    pub incoming: Vec<usize>,
    pub outgoing: Vec<usize>,
    /// The edges that settle when this agent ends without repeating a loop: its own that stay in
    /// their loops, and all that leave a loop whose source it is.
    pub releases: Vec<usize>,
    /// With no incoming edge, it waits for a handoff or a delegation.
    pub on_call: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Edge {
    pub from: usize,
    pub to: usize,
    /// The loop that it repeats, if it is a loop edge.
    pub repeats: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Loop {
    pub source: usize,
    pub target: usize,
    /// Each agent of the body, and how many of its incoming edges come from the body.
    pub body: Vec<(usize, usize)>,
}

impl Graph {
    /// Works out the graph of these agents, each marked with whether it waits to be called.
    ///
    /// # Errors
    /// When some run on it could never end.
    pub fn new(on_call: &[bool], links: &[Link]) -> Result<Self, GraphError> {
        let agents = on_call.len();
        if let Some(edge) = links.iter().position(|link| link.from.max(link.to) >= agents) {
            return Err(GraphError::Dangling(edge));
        }
        let ring = rings(agents, links.iter().map(|link| (link.from, link.to)));
        let is_loop = |link: &Link| {
            link.conditional && link.to <= link.from && ring[link.to] == ring[link.from]
        };

        let nodes = on_call.iter().map(|&on_call| Node { on_call, ..Node::default() }).collect();
        let mut graph = Self { nodes, edges: Vec::new(), loops: Vec::new() };
        let mut loop_edges = Vec::new();
        for (edge, link) in links.iter().enumerate() {
            let repeats = is_loop(link).then_some(loop_edges.len());
            if repeats.is_some() {
                loop_edges.push(edge)
            } else {
                graph.nodes[link.to].incoming.push(edge)
            }
            graph.nodes[link.from].outgoing.push(edge);
            graph.edges.push(Edge { from: link.from, to: link.to, repeats });
        }
        let forward: Vec<_> =
            graph.forward().map(|(edge, link)| (edge, link.from, link.to)).collect();
        edge_on_cycle(agents, &forward).map_or(Ok(()), |edge| Err(GraphError::Cycle(edge)))?;

        let mut bodies = Vec::new();
        for &edge in &loop_edges {
            let Edge { from: source, to: target, .. } = graph.edges[edge];
            let members = graph.between(target, source, &ring);
            if members.is_empty() {
                return Err(GraphError::Overlap(edge));
            }
            let inner = |agent: usize| {
                graph.nodes[agent]
                    .incoming
                    .iter()
                    .filter(|edge| members.contains(&graph.edges[**edge].from))
                    .count()
            };
            let mut body: Vec<_> = members.iter().map(|&agent| (agent, inner(agent))).collect();
            body.sort_unstable();
            graph.loops.push(Loop { source, target, body });
            bodies.push(members);
        }
        let around = graph.nest(&loop_edges)?;

        let mut waits = Vec::new();
        for (edge, from, to) in forward {
            let outermost_left = around[from].iter().find(|cycle| !bodies[**cycle].contains(&to));
            let releaser = outermost_left.map_or(from, |cycle| graph.loops[*cycle].source);
            graph.nodes[releaser].releases.push(edge);
            waits.push((edge, releaser, to));
        }
        edge_on_cycle(agents, &waits).map_or(Ok(graph), |edge| Err(GraphError::Deadlock(edge)))
    }

    /// Whether the edge at this position is a loop edge.
    pub fn is_loop_edge(&self, edge: usize) -> bool {
        self.edges.get(edge).is_some_and(|edge| edge.repeats.is_some())
    }

    pub(crate) fn outgoing(&self, agent: usize) -> &[usize] {
        &self.nodes[agent].outgoing
    }

    pub(crate) fn has_loops(&self) -> bool {
        !self.loops.is_empty()
    }

    pub(crate) fn is_loop_source(&self, agent: usize) -> bool {
        self.outgoing(agent).iter().any(|edge| self.is_loop_edge(*edge))
    }

    /// Whether the schedule can ever start this agent.
    pub(crate) fn is_scheduled(&self, agent: usize) -> bool {
        !(self.nodes[agent].on_call && self.nodes[agent].incoming.is_empty())
    }

    /// Whether this agent starts with the run.
    pub(crate) fn starts_at_once(&self, agent: usize) -> bool {
        !self.nodes[agent].on_call && self.nodes[agent].incoming.is_empty()
    }

    fn forward(&self) -> impl Iterator<Item = (usize, &Edge)> {
        self.edges.iter().enumerate().filter(|(_, edge)| edge.repeats.is_none())
    }

    /// The agents on forward paths from one agent to another.
    fn between(&self, first: usize, last: usize, ring: &[usize]) -> HashSet<usize> {
        let reach = |start: usize, step: &dyn Fn(usize) -> Vec<usize>| {
            let (mut found, mut open) = (HashSet::new(), vec![start]);
            while let Some(agent) = open.pop() {
                if ring[agent] == ring[start] && found.insert(agent) {
                    open.extend(step(agent));
                }
            }
            found
        };
        let after = reach(first, &|agent| {
            let forward = self.outgoing(agent).iter().filter(|edge| !self.is_loop_edge(**edge));
            forward.map(|edge| self.edges[*edge].to).collect()
        });
        let before = reach(last, &|agent| {
            self.nodes[agent].incoming.iter().map(|edge| self.edges[*edge].from).collect()
        });
        after.intersection(&before).copied().collect()
    }

    /// For each agent, the loops around it, outermost first.
    fn nest(&self, loop_edges: &[usize]) -> Result<Vec<Vec<usize>>, GraphError> {
        let mut around: Vec<Vec<usize>> = vec![Vec::new(); self.nodes.len()];
        let mut largest_first: Vec<_> = self.loops.iter().enumerate().collect();
        largest_first.sort_by_key(|(_, cycle)| Reverse(cycle.body.len()));
        for (index, cycle) in largest_first {
            let parent = around[cycle.source].last().copied();
            for &(agent, _) in &cycle.body {
                if around[agent].last().copied() != parent {
                    return Err(GraphError::Overlap(loop_edges[index]));
                }
                around[agent].push(index);
            }
        }
        Ok(around)
    }
}

fn digraph(agents: usize, links: impl Iterator<Item = (usize, usize)>) -> DiGraph<(), (), usize> {
    let mut graph = DiGraph::with_capacity(agents, 0);
    (0..agents).for_each(|_| _ = graph.add_node(()));
    links.for_each(|(from, to)| _ = graph.add_edge(NodeIndex::new(from), NodeIndex::new(to), ()));
    graph
}

/// Numbers the agents so that two have the same number when each can reach the other.
fn rings(agents: usize, links: impl Iterator<Item = (usize, usize)>) -> Vec<usize> {
    let mut ring = vec![0; agents];
    for (number, members) in kosaraju_scc(&digraph(agents, links)).into_iter().enumerate() {
        members.into_iter().for_each(|agent| ring[agent.index()] = number);
    }
    ring
}

/// The last declared of these `(edge, from, to)` that lies on a cycle of them.
fn edge_on_cycle(agents: usize, links: &[(usize, usize, usize)]) -> Option<usize> {
    let pairs = || links.iter().map(|&(_, from, to)| (from, to));
    toposort(&digraph(agents, pairs()), None).err()?;
    let ring = rings(agents, pairs());
    links.iter().rfind(|(_, from, to)| ring[*from] == ring[*to]).map(|(edge, ..)| *edge)
}
