//! Properties of the schedule, over generated graphs and every order in which their tasks can end.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, Hash};

use foldhash::HashSet;

use super::edges::{Graph, Link};
use super::schedule::{Part, Schedule, Source, Task, TaskOutcome};

/// After so many rounds an agent's loop edges match no more.
const MAX_ROUNDS: u32 = 3;

fn roll(of: impl Hash) -> usize {
    foldhash::quality::FixedState::default().hash_one(of) as usize
}

/// A graph, and what each of its tasks comes to, whenever it runs.
#[derive(Debug)]
struct Case {
    seed: usize,
    links: Vec<Link>,
    on_call: Vec<bool>,
    graph: Graph,
}

impl Case {
    /// Edges lead anywhere, so many draws are refused. Those that are not must all work.
    fn draw(seed: usize, agents: usize) -> Option<Self> {
        let pairs = (0..agents).flat_map(|from| (0..agents).map(move |to| (from, to)));
        let mut links: Vec<_> = pairs
            .filter_map(|(from, to)| {
                let die = roll((seed, from, to));
                let one_in = if to == from + 1 {
                    2
                } else if to > from {
                    agents / 2 + 1
                } else {
                    2 * agents
                };
                let conditional = (roll(die) % 4 == 0) != (to <= from);
                (die % one_in == 0).then_some(Link { from, to, conditional })
            })
            .collect();
        links.sort_by_key(|link| roll((seed, "order", link.from, link.to)));
        let on_call: Vec<_> =
            (0..agents).map(|agent| roll((seed, "on call", agent)) % 12 == 0).collect();
        Some(Self { graph: Graph::new(&on_call, &links).ok()?, seed, links, on_call })
    }

    fn all(seeds: usize, agents: std::ops::Range<usize>) -> impl Iterator<Item = Self> {
        (0..seeds).filter_map(move |seed| Self::draw(seed, agents.start + seed % agents.len()))
    }

    fn items(&self, agent: usize, round: u32) -> Option<usize> {
        roll((self.seed, "for each", agent))
            .is_multiple_of(6)
            .then(|| roll((self.seed, agent, round)) % 4)
    }

    fn matches(&self, edge: usize, round: u32) -> bool {
        let is_spent = self.graph.is_loop_edge(edge) && round >= MAX_ROUNDS;
        !self.links[edge].conditional
            || (!is_spent && !roll((self.seed, "edge", edge, round)).is_multiple_of(3))
    }

    fn outcome(&self, task: &Task) -> TaskOutcome {
        match (task.part, self.items(task.agent, task.round)) {
            (Part::Whole, Some(items)) => TaskOutcome::Split(items),
            (Part::Item(_), _) => TaskOutcome::Done(Vec::new()),
            _ => {
                let edges = self.graph.outgoing(task.agent).iter().enumerate();
                TaskOutcome::Done(
                    edges
                        .filter(|(_, edge)| self.matches(**edge, task.round))
                        .map(|(nth, _)| nth)
                        .collect(),
                )
            }
        }
    }

    fn width(&self) -> usize {
        1 + self.seed % 3
    }

    fn forward(&self) -> impl Iterator<Item = (usize, &Link)> {
        self.links.iter().enumerate().filter(|(edge, _)| !self.graph.is_loop_edge(*edge))
    }

    fn leads(&self, from: usize, to: usize) -> bool {
        from == to || self.forward().any(|(_, link)| link.from == from && self.leads(link.to, to))
    }

    fn has_nested_loops(&self) -> bool {
        let agents =
            self.graph.loops.iter().flat_map(|cycle| cycle.body.iter().map(|(agent, _)| agent));
        agents.clone().count() > agents.collect::<BTreeSet<_>>().len()
    }
}

/// The inputs of every task that has started, and the agents whose outputs are the answer.
type History = (BTreeMap<(usize, u32, Part), Vec<Source>>, Vec<usize>);

#[derive(Clone)]
struct Walk<'a> {
    case: &'a Case,
    schedule: Schedule,
    running: Vec<Task>,
    started: BTreeMap<(usize, u32, Part), Vec<Source>>,
    /// For each agent, the latest round that has its output.
    ended: Vec<u32>,
}

impl<'a> Walk<'a> {
    fn new(case: &'a Case) -> Self {
        let (schedule, ended) =
            (Schedule::new(&case.graph, case.width()), vec![0; case.on_call.len()]);
        let mut walk =
            Self { case, schedule, running: Vec::new(), started: BTreeMap::new(), ended };
        walk.start_ready();
        walk
    }

    fn start_ready(&mut self) {
        while let Some(task) = self.schedule.next_task() {
            self.check_start(&task);
            let again =
                self.started.insert((task.agent, task.round, task.part), task.inputs.clone());
            assert_eq!(again, None, "{task:?} started twice in {:?}", self.case);
            assert!(self.started.len() < 2000, "{:?} never ends", self.case);
            self.running.push(task);
        }
    }

    fn check_start(&self, task: &Task) {
        let case = self.case;
        assert_eq!(task.round, self.ended[task.agent] + 1, "{task:?} in {case:?}");
        assert!(task.inputs.is_sorted_by(|a, b| a.agent < b.agent), "{task:?} in {case:?}");
        for input in &task.inputs {
            let fired = |(edge, link): (usize, &Link)| {
                (link.from, link.to) == (input.agent, task.agent) && case.matches(edge, input.round)
            };
            assert_eq!(input.round, self.ended[input.agent], "{task:?} is stale in {case:?}");
            assert!(case.links.iter().enumerate().any(fired), "{task:?} in {case:?}");
        }
        let beside = self.running.iter().filter(|other| other.agent == task.agent).count();
        let most = if matches!(task.part, Part::Item(_)) { case.width() } else { 1 };
        assert!(beside < most, "{task:?} has company in {case:?}");
        for other in self.running.iter().filter(|other| other.agent != task.agent) {
            let depends =
                case.leads(other.agent, task.agent) || case.leads(task.agent, other.agent);
            assert!(!depends, "{task:?} runs beside {other:?} in {case:?}");
        }
    }

    fn end(&mut self, position: usize) {
        let task = self.running.swap_remove(position);
        let outcome = self.case.outcome(&task);
        if matches!(outcome, TaskOutcome::Done(_)) && !matches!(task.part, Part::Item(_)) {
            self.ended[task.agent] = task.round;
        }
        self.schedule.report(&self.case.graph, &task, &outcome);
        self.start_ready();
    }

    /// Ends the tasks in an order that follows from this number, doing something before each.
    fn finish(mut self, mut order: usize, mut meanwhile: impl FnMut(&mut Self, usize)) -> History {
        while !self.running.is_empty() {
            order = roll(order);
            meanwhile(&mut self, roll(("meanwhile", order)));
            self.end(order % self.running.len());
        }
        self.history()
    }

    fn history(self) -> History {
        let case = self.case;
        assert!(self.schedule.is_settled(), "{case:?} is stuck");
        for (agent, rounds) in self.ended.iter().enumerate() {
            assert_eq!(self.schedule.rounds(agent), *rounds, "agent {agent} of {case:?}");
            for round in 1..=*rounds {
                let parts = self.started.keys().filter(|key| (key.0, key.1) == (agent, round));
                assert_eq!(parts.count(), case.items(agent, round).map_or(1, |items| items + 2));
            }
        }
        (self.started, self.schedule.final_agents(&case.graph))
    }
}

#[test]
fn every_order_of_completion_ends_with_the_same_inputs() {
    let (mut states, mut nested) = (0, 0);
    for case in Case::all(1500, 2..7) {
        let expected = Walk::new(&case).finish(0, |_, _| ());
        // Orders that lead to the same state go on alike, so each state is walked on from once.
        let (mut open, mut seen) = (vec![Walk::new(&case)], HashSet::default());
        while let Some(walk) = open.pop() {
            for position in 0..walk.running.len() {
                let mut next = walk.clone();
                next.end(position);
                next.running.sort_by_key(|task| (task.agent, task.part));
                let is_expected = |(task, inputs)| expected.0.get(task) == Some(inputs);
                assert!(next.started.iter().all(is_expected), "{case:?}");
                if seen.insert(serde_json::to_vec(&(&next.schedule, &next.running)).unwrap()) {
                    open.push(next);
                }
            }
            if walk.running.is_empty() {
                assert_eq!(walk.history(), expected, "{case:?}");
            }
        }
        (states, nested) = (states + seen.len(), nested + usize::from(case.has_nested_loops()));
    }
    assert!(states > 5000 && nested > 20, "only {states} states and {nested} nested loops");
}

#[test]
fn holding_tasks_and_serialising_change_nothing_in_larger_graphs() {
    let mut nested = 0;
    for case in Case::all(1000, 6..12) {
        let expected = Walk::new(&case).finish(0, |_, _| ());
        let disturb = |walk: &mut Walk<'_>, die: usize| {
            let task = walk.running.swap_remove(die % walk.running.len());
            walk.started.remove(&(task.agent, task.round, task.part));
            walk.schedule.report(&case.graph, &task, &TaskOutcome::Held);
            let stored = serde_json::to_string(&(&walk.schedule, task)).unwrap();
            let (schedule, task) = serde_json::from_str(&stored).unwrap();
            assert_eq!(walk.schedule, schedule);
            walk.schedule = schedule;
            walk.schedule.wake(task);
            walk.start_ready();
        };
        assert_eq!(Walk::new(&case).finish(1, disturb), expected, "{case:?}");
        assert_eq!(Walk::new(&case).finish(2, |_, _| ()), expected, "{case:?}");
        let stored = serde_json::to_string(&case.graph).unwrap();
        assert_eq!(serde_json::from_str::<Graph>(&stored).unwrap(), case.graph);
        nested += usize::from(case.has_nested_loops());
    }
    assert!(nested > 10, "only {nested} nested loops");
}

#[test]
fn an_agent_runs_once_for_each_round_that_reaches_it() {
    let mut joins = 0;
    for case in Case::all(3000, 2..9) {
        let (started, _) = Walk::new(&case).finish(0, |_, _| ());
        let rounds = |agent| {
            started.keys().filter(|key| key.0 == agent && key.2 == Part::Whole).count() as u32
        };
        let repeats = |edge: usize, round| {
            let mut outgoing = case.graph.outgoing(case.links[edge].from).iter();
            outgoing.find(|edge| case.graph.is_loop_edge(**edge) && case.matches(**edge, round))
                == Some(&edge)
        };
        for agent in 0..case.on_call.len() {
            let around = case.links.iter().enumerate().filter(|(edge, link)| {
                case.graph.is_loop_edge(*edge)
                    && case.leads(link.to, agent)
                    && case.leads(agent, link.from)
            });
            let repeated: usize = around
                .map(|(edge, link)| {
                    (1..=rounds(link.from)).filter(|round| repeats(edge, *round)).count()
                })
                .sum();
            assert!(rounds(agent) as usize <= 1 + repeated, "agent {agent} of {case:?}");

            // With nothing before it that can be skipped, it misses no round and no input.
            let mut before = case.forward().filter(|(_, link)| case.leads(link.to, agent));
            if before.any(|(_, link)| link.conditional) || case.on_call.contains(&true) {
                continue;
            }
            assert_eq!(rounds(agent) as usize, 1 + repeated, "agent {agent} of {case:?}");
            let sources: Vec<_> = case.forward().filter(|(_, link)| link.to == agent).collect();
            for inputs in (1..=rounds(agent)).map(|round| &started[&(agent, round, Part::Whole)]) {
                let is_seen = |from| inputs.iter().any(|input| input.agent == from);
                assert!(
                    sources.iter().all(|(_, link)| is_seen(link.from)),
                    "agent {agent} of {case:?}"
                );
            }
            joins += usize::from(sources.len() > 1 && repeated > 0);
        }
    }
    assert!(joins > 10, "only {joins} joins in loops");
}
