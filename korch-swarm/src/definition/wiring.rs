//! Checks how the agents refer to each other, and makes their graph.

use std::sync::Arc;

use foldhash::HashMap;
use korch_core::FieldFilter;
use korch_journal::{AgentShape, EdgeShape, Path, Shape};
use serde_json::Value;

use super::error::{BuildError, Place};
use super::spec::AgentSpec;
use crate::graph::{Graph, Link};

/// An edge as it was declared.
#[derive(Clone)]
pub(crate) struct Edge {
    pub from: String,
    pub to: String,
    pub condition: Option<Condition>,
}

/// When an edge fires.
#[derive(Clone)]
pub(crate) enum Condition {
    Fields(Value),
    Closure(Arc<dyn Fn(&Value) -> bool + Send + Sync>),
}

impl Condition {
    pub fn holds(&self, output: &Value) -> bool {
        match self {
            Self::Fields(fields) => fields
                .as_object()
                .is_some_and(|fields| FieldFilter(fields.clone()).holds_for(output)),
            Self::Closure(test) => test(output),
        }
    }
}

/// The list that a `for_each` runs over.
#[derive(Clone, Debug)]
pub(crate) struct List {
    pub agent: usize,
    fields: Vec<String>,
}

impl List {
    pub fn in_output<'a>(&self, output: &'a Value) -> Option<&'a Value> {
        self.fields.iter().try_fold(output, |value, field| value.get(field))
    }
}

pub(crate) struct Wiring {
    pub positions: HashMap<String, usize>,
    pub graph: Graph,
    pub shape: Shape,
    pub lists: Vec<Option<List>>,
    pub answer: Option<usize>,
}

impl Wiring {
    pub fn new(
        specs: &[&AgentSpec],
        edges: &[Edge],
        answer: Option<&str>,
    ) -> Result<Self, BuildError> {
        let positions = positions(specs)?;
        let find = |id: &str, place: Place, user: &dyn Fn() -> String| {
            let missing = || place.has(format!("{} names `{id}`, which is no agent", user()));
            positions.get(id).copied().ok_or_else(missing)
        };

        let mut on_call = vec![false; specs.len()];
        for (position, spec) in specs.iter().enumerate() {
            for (key, ids) in [("handoffs", &spec.handoffs), ("delegates", &spec.delegates)] {
                for id in ids {
                    let other = find(id, Place::Agent(position, key), &|| {
                        format!("`{key}` of `{}`", spec.id)
                    })?;
                    on_call[other] |= position < other;
                }
            }
        }

        let describe =
            |edge: usize| format!("the edge from `{}` to `{}`", edges[edge].from, edges[edge].to);
        let mut links = Vec::new();
        for (edge, Edge { from, to, condition }) in edges.iter().enumerate() {
            let [from, to] = [from, to].map(|id| find(id, Place::Edge(edge), &|| describe(edge)));
            let link = Link { from: from?, to: to?, conditional: condition.is_some() };
            if let Some(Condition::Fields(fields)) = condition {
                let mistake = |why| Place::Edge(edge).has(format!("{} {why}", describe(edge)));
                check_when(specs[link.from], fields).map_err(mistake)?;
            }
            links.push(link);
        }
        let graph = Graph::new(&on_call, &links).map_err(|error| {
            Place::Edge(error.edge()).has(format!("{} {error}", describe(error.edge())))
        })?;

        let mut lists = Vec::new();
        for (position, spec) in specs.iter().enumerate() {
            let Some(list) = &spec.for_each else {
                lists.push(None);
                continue;
            };
            let (place, user) =
                (Place::Agent(position, "for_each"), || format!("`for_each` of `{}`", spec.id));
            let mut parts = list.split('.');
            let source = find(parts.next().unwrap_or_default(), place, &user)?;
            let feeds = |edge: &usize| links[*edge].to == position && !graph.is_loop_edge(*edge);
            if !graph.outgoing(source).iter().any(feeds) {
                return Err(place.has(format!(
                    "{} needs an edge from `{}`",
                    user(),
                    specs[source].id
                )));
            }
            if gives_text(specs[source]) {
                return Err(place.has(format!(
                    "{} needs a list, but `{}` has no `output`",
                    user(),
                    specs[source].id
                )));
            }
            lists.push(Some(List { agent: source, fields: parts.map(Into::into).collect() }));
        }

        let answer = answer.map(|id| find(id, Place::Answer, &|| "`answer`".into())).transpose()?;
        check_answer(specs, &graph, answer)?;
        Ok(Self { shape: shape(specs, edges, &graph), positions, graph, lists, answer })
    }

    /// What is allowed, but does not do what its author is likely to expect.
    pub fn warnings(&self, specs: &[&AgentSpec], edges: &[Edge]) -> Vec<String> {
        let is_scheduled =
            |id: &str| self.positions.get(id).is_some_and(|at| self.graph.is_scheduled(*at));
        let mut warnings = Vec::new();
        for Edge { from, to, .. } in edges.iter().filter(|edge| !is_scheduled(&edge.from)) {
            warnings.push(format!(
                "the edge from `{from}` to `{to}` never fires: `{from}` works only when handed over or delegated to, so begin the edge at the agent that calls on it"
            ));
        }
        for (position, first) in specs.iter().enumerate().filter(|(_, it)| is_scheduled(&it.id)) {
            for id in first.handoffs.iter().chain(&first.delegates) {
                let Some(&at) = self.positions.get(id) else { continue };
                let caller = &first.id;
                if at < position && self.graph.starts_at_once(at) {
                    warnings.push(format!(
                        "agent `{id}` starts by itself, beside `{caller}`, which calls on it: if it is to wait for that, declare it after `{caller}`"
                    ));
                }
                let own = &specs[at].output;
                if first.handoffs.contains(id) && own.is_some() && *own != first.output {
                    warnings.push(format!(
                        "the `output` of agent `{id}` does not hold after a handoff from `{caller}`, whose own does: give `{caller}` that `output`"
                    ));
                }
            }
        }
        warnings
    }
}

fn positions(specs: &[&AgentSpec]) -> Result<HashMap<String, usize>, BuildError> {
    if specs.is_empty() {
        return Err(Place::Swarm.has("the swarm has no agent"));
    }
    let mut positions = HashMap::default();
    for (position, AgentSpec { id, .. }) in specs.iter().enumerate() {
        let place = Place::Agent(position, "id");
        if id.trim().is_empty()
            || id.contains(|c: char| c.is_control() || c == '.' || Path::RESERVED.contains(&c))
        {
            return Err(place.has(format!(
                "{id:?} cannot be an agent's id: it must not be empty or hold any of / # [ ] ."
            )));
        }
        if positions.insert(id.clone(), position).is_some() {
            return Err(place.has(format!("two agents have the id `{id}`")));
        }
    }
    Ok(positions)
}

fn gives_text(spec: &AgentSpec) -> bool {
    spec.answers_by_model && spec.output.is_none() && spec.for_each.is_none()
}

fn check_when(source: &AgentSpec, fields: &Value) -> Result<(), String> {
    let id = &source.id;
    let fields = fields.as_object().filter(|fields| !fields.is_empty());
    let fields = fields.ok_or("has a `when` that is not a map of fields to values")?;
    if source.for_each.is_some() {
        return Err(format!(
            "has a `when`, but the output of `{id}` is a list, which has no fields"
        ));
    }
    if gives_text(source) {
        return Err(format!("has a `when`, but `{id}` has no `output`"));
    }
    let declared =
        source.output.as_ref().and_then(|schema| schema.as_value().get("properties")?.as_object());
    let lacks =
        |name: &&String| declared.is_some_and(|all| !all.is_empty() && !all.contains_key(*name));
    fields.keys().find(lacks).map_or(Ok(()), |name| {
        Err(format!("asks for the field `{name}`, which the `output` of `{id}` does not have"))
    })
}

fn check_answer(
    specs: &[&AgentSpec],
    graph: &Graph,
    answer: Option<usize>,
) -> Result<(), BuildError> {
    let is_last = |agent: &usize| graph.is_scheduled(*agent) && graph.outgoing(*agent).is_empty();
    match answer {
        Some(agent) if !graph.is_scheduled(agent) => Err(Place::Answer.has(format!(
            "`answer` names `{}`, which works only when handed over or delegated to; name the agent that calls on it",
            specs[agent].id
        ))),
        None if !(0..specs.len()).any(|agent| is_last(&agent)) => {
            Err(Place::Answer.has("the swarm ends in a loop, so `answer` must name the agent whose output is the answer"))
        }
        _ => Ok(()),
    }
}

fn shape(specs: &[&AgentSpec], edges: &[Edge], graph: &Graph) -> Shape {
    let agents = specs.iter().map(|spec| AgentShape {
        id: spec.id.as_str().into(),
        for_each: spec.for_each.clone(),
        handoffs: spec.handoffs.clone(),
        delegates: spec.delegates.clone(),
        swarm: None,
    });
    let edges = edges.iter().enumerate().map(|(edge, Edge { from, to, condition })| EdgeShape {
        from: from.clone(),
        to: to.clone(),
        when: condition.as_ref().map(|condition| match condition {
            Condition::Fields(fields) => fields.clone(),
            Condition::Closure(_) => "a closure".into(),
        }),
        repeats: graph.is_loop_edge(edge),
    });
    Shape { agents: agents.collect(), edges: edges.collect(), edition: None }
}
