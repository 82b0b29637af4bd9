//! Checks how the agents refer to each other, and makes their graph.

use std::sync::Arc;

use foldhash::HashMap;
use serde_json::Value;

use super::{BuildError, Place, SwarmBuilder};
use crate::AgentSpec;
use crate::journal::{AgentShape, EdgeShape, Path, Shape};
use crate::permissions::has_fields;
use crate::schedule::{Graph, Link};

/// When an edge fires.
#[derive(Clone)]
pub(crate) enum Condition {
    Fields(Value),
    Closure(Arc<dyn Fn(&Value) -> bool + Send + Sync>),
}

impl Condition {
    pub fn holds(&self, output: &Value) -> bool {
        match self {
            Self::Fields(fields) => {
                fields.as_object().is_some_and(|fields| has_fields(output, fields))
            }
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

pub(super) struct Wiring {
    pub positions: HashMap<String, usize>,
    pub graph: Graph,
    pub shape: Shape,
    pub lists: Vec<Option<List>>,
    pub answer: Option<usize>,
}

impl Wiring {
    pub fn new(swarm: &SwarmBuilder) -> Result<Self, BuildError> {
        let specs: Vec<&AgentSpec> = swarm.agents.iter().map(|(spec, _)| spec).collect();
        let positions = positions(&specs)?;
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

        let describe = |edge: usize| {
            format!("the edge from `{}` to `{}`", swarm.edges[edge].0, swarm.edges[edge].1)
        };
        let mut links = Vec::new();
        for (edge, (from, to, condition)) in swarm.edges.iter().enumerate() {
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

        let answer = swarm
            .answer
            .as_ref()
            .map(|id| find(id, Place::Answer, &|| "`answer`".into()))
            .transpose()?;
        check_answer(&specs, &graph, answer)?;
        Ok(Self { shape: shape(swarm, &graph), positions, graph, lists, answer })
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

fn shape(swarm: &SwarmBuilder, graph: &Graph) -> Shape {
    let agents = swarm.agents.iter().map(|(spec, _)| AgentShape {
        id: spec.id.as_str().into(),
        for_each: spec.for_each.clone(),
        handoffs: spec.handoffs.clone(),
        delegates: spec.delegates.clone(),
        swarm: None,
    });
    let edges = swarm.edges.iter().enumerate().map(|(edge, (from, to, condition))| EdgeShape {
        from: from.clone(),
        to: to.clone(),
        when: condition.as_ref().map(|condition| match condition {
            Condition::Fields(fields) => fields.clone(),
            Condition::Closure(_) => "a closure".into(),
        }),
        repeats: graph.is_loop_edge(edge),
    });
    Shape { agents: agents.collect(), edges: edges.collect() }
}
