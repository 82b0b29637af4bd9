//! Turns a builder into a swarm.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use korch_core::{Catalog, ModelGateway, Registry, Secret};

use super::wiring::Wiring;
use super::{BuildError, Place, SwarmBuilder, Tools, Unmatched};
use crate::cx::{ASK_HUMAN, Toolbox};
use crate::permissions::{Gate, Pattern};
use crate::swarm::{Inner, Member, Model};
use crate::{AgentSpec, Limits};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    Run,
    /// Models and tools may be missing.
    Replay,
}

impl SwarmBuilder {
    pub(super) fn assemble(mut self, purpose: Purpose) -> Result<Arc<Inner>, BuildError> {
        check_limits(&self.limits)?;
        let Wiring { positions, graph, mut shape, lists, answer } = Wiring::new(&self)?;
        let registry = self.register()?;
        let catalog = registry.catalog();
        let gate = Gate::new(&self.permissions).map_err(|why| Place::Permissions.has(why))?;

        let model = |gateway: &Arc<dyn ModelGateway>| {
            Arc::new(Model { info: gateway.info(), gateway: gateway.clone() })
        };
        let mut models: HashMap<_, _> =
            self.models.iter().map(|(name, it)| (Some(name), model(it))).collect();
        models.extend(self.gateway.iter().map(|gateway| (None, model(gateway))));
        let mut secrets: BTreeSet<Secret> =
            self.secrets.iter().cloned().chain(catalog.secrets()).collect();
        secrets.extend(models.values().flat_map(|model| model.info.secrets.iter().cloned()));

        let (mut members, mut toolboxes, mut unmatched) =
            (Vec::new(), HashMap::default(), Vec::new());
        for (position, ((spec, agent), list)) in self.agents.iter().zip(lists).enumerate() {
            let model = models.get(&spec.model.as_ref()).cloned();
            self.check_agent(position, spec, model.as_deref(), purpose)?;

            // Agents with the same tools share one list, and the work of preparing it.
            let kit = (&spec.tools, &spec.handoffs, &spec.delegates, spec.tool_search);
            let toolbox = match toolboxes.get(&kit) {
                Some(known) => Arc::clone(known),
                None => {
                    let place = Place::Agent(position, "tools");
                    let colleague =
                        |id: &str| positions.get(id).map(|at| (*at, &self.agents[*at].0));
                    let toolbox =
                        Toolbox::new(spec, &catalog, &colleague).map_err(|why| place.has(why))?;
                    let lost = toolbox
                        .mounts()
                        .iter()
                        .filter(|mount| !matches_any(mount, &catalog, toolbox.own_tools()));
                    unmatched.extend(lost.map(|mount| Unmatched {
                        pattern: mount.text.clone(),
                        agent: Some(spec.id.clone()),
                        place,
                    }));
                    toolboxes.entry(kit).or_insert(Arc::new(toolbox)).clone()
                }
            };
            let nested =
                spec.nested.as_ref().map(|nested| self.nest(nested, &secrets, purpose)).transpose();
            let within = |error| {
                Place::Agent(position, "id").has(format!("in the swarm `{}`: {error}", spec.id))
            };
            let (id, nested) = (shape.agents[position].id.clone(), nested.map_err(within)?);
            shape.agents[position].swarm = nested.as_ref().map(|nested| nested.shape.clone());
            members.push(Member::new(
                id,
                spec.clone(),
                agent.clone(),
                model,
                toolbox,
                list,
                nested,
            ));
        }

        let mut warnings = self.warnings.clone();
        let is_dead = |from: &str| positions.get(from).is_some_and(|at| !graph.is_scheduled(*at));
        warnings.extend(self.edges.iter().filter(|(from, ..)| is_dead(from)).map(|(from, to, _)| {
            format!(
                "the edge from `{from}` to `{to}` never fires: `{from}` works only when handed over or delegated to, so begin the edge at the agent that calls on it"
            )
        }));
        for nested in members.iter().filter_map(|member| member.nested.as_ref()) {
            secrets.extend(nested.known_secrets.iter().cloned());
            warnings.extend(
                nested
                    .unmatched
                    .iter()
                    .filter(|lost| lost.agent.is_some())
                    .map(Unmatched::to_string),
            );
        }
        let lost = gate.patterns().filter(|rule| !matches_any_within(rule, &catalog, &members));
        unmatched.extend(lost.map(|rule| Unmatched {
            pattern: rule.text.clone(),
            agent: None,
            place: Place::Permissions,
        }));
        warnings.extend(unmatched.iter().map(Unmatched::to_string));

        Ok(Arc::new(Inner {
            conditions: self.edges.iter().map(|(.., condition)| condition.clone()).collect(),
            hooks: self.hooks.clone(),
            limits: self.limits,
            runs: self.runs.clone(),
            on_pause: self.on_pause.clone(),
            known_secrets: secrets.into_iter().collect(),
            secrets: Default::default(),
            shape: shape.into(),
            blueprint: self,
            members,
            positions,
            graph,
            answer,
            registry,
            gate,
            warnings,
            unmatched,
        }))
    }

    fn register(&mut self) -> Result<Registry, BuildError> {
        let registry = self.registry.get_or_insert_default().clone();
        for tools in std::mem::take(&mut self.unregistered) {
            let added = match tools {
                Tools::One(connector) => registry.add(connector),
                Tools::Set(toolset) => registry.add_toolset(toolset),
            };
            added.map_err(|clash| Place::Tools.has(clash))?;
        }
        Ok(registry)
    }

    fn check_agent(
        &self,
        position: usize,
        spec: &AgentSpec,
        model: Option<&Model>,
        purpose: Purpose,
    ) -> Result<(), BuildError> {
        let mistake = |key, why: &str| {
            Err(Place::Agent(position, key).has(format!("agent `{}` {why}", spec.id)))
        };
        if spec.max_steps == 0 {
            return mistake("max_steps", "needs a `max_steps` of at least 1");
        }
        if let Some(Err(why)) = spec.output.as_ref().map(korch_core::Schema::compile) {
            return mistake("output", &format!("has an `output` that cannot be used: {why}"));
        }
        match (model, &spec.model) {
            _ if purpose == Purpose::Replay => Ok(()),
            (None, Some(name)) => mistake(
                "model",
                &format!("names the model `{name}`, which the swarm does not have"),
            ),
            (None, None) if spec.answers_by_model => {
                mistake("model", "has no model: give the swarm a default one, or name one")
            }
            (Some(model), _) if self.limits.max_cost_usd.is_some() && !model.info.priced => {
                let why = format!(
                    "`max_cost_usd` needs a `price` on every model in use, and that of agent `{}` has none",
                    spec.id
                );
                Err(Place::Limit("max_cost_usd").has(why))
            }
            _ => Ok(()),
        }
    }

    /// Assembles a swarm inside this one, so that nothing which holds here is lost in there.
    fn nest(
        &self,
        nested: &Self,
        secrets: &BTreeSet<Secret>,
        purpose: Purpose,
    ) -> Result<Arc<Inner>, BuildError> {
        let mut nested = nested.clone().permissions(self.permissions.clone());
        nested.hooks.extend(self.hooks.iter().cloned());
        nested.secrets.extend(secrets.iter().cloned());
        nested.gateway = nested.gateway.or_else(|| self.gateway.clone());
        nested.models = self.models.clone().into_iter().chain(nested.models).collect();
        nested.limits = Limits { max_visits: nested.limits.max_visits, ..self.limits };
        nested.assemble(purpose)
    }
}

fn check_limits(limits: &Limits) -> Result<(), BuildError> {
    let positive = [
        ("max_visits", limits.max_visits > 0),
        ("concurrency", limits.concurrency > 0),
        ("max_result_bytes", limits.max_result_bytes > 0),
        ("max_cost_usd", limits.max_cost_usd.is_none_or(|dollars| dollars > 0.0)),
    ];
    let wrong = positive.into_iter().find(|(_, is_positive)| !is_positive);
    wrong.map_or(Ok(()), |(name, _)| {
        Err(Place::Limit(name).has(format!("the limit `{name}` must be more than 0")))
    })
}

fn matches_any<'a>(
    pattern: &Pattern,
    catalog: &Catalog,
    mut others: impl Iterator<Item = &'a str>,
) -> bool {
    catalog.get(&pattern.text).is_some()
        || pattern.matches(ASK_HUMAN)
        || others.any(|name| pattern.matches(name))
        || (pattern.is_glob()
            && catalog.connectors().iter().any(|tool| pattern.matches(tool.name())))
}

fn matches_any_within(pattern: &Pattern, catalog: &Catalog, members: &[Member]) -> bool {
    let mut nested = members.iter().filter_map(|member| member.nested.as_ref());
    matches_any(pattern, catalog, members.iter().flat_map(|member| member.toolbox.own_tools()))
        || nested
            .any(|swarm| matches_any_within(pattern, &swarm.registry.catalog(), &swarm.members))
}
