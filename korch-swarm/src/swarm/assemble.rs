//! Checks what a builder describes, and makes the team.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;
use korch_core::{ModelGateway, Registry, Schema, Secret, ToolSpec};

use super::builder::{SwarmBuilder, Unregistered};
use crate::definition::{
    ASK_HUMAN, AgentDefinition, AgentSpec, BuildError, ContextType, Gate, Limits, Model, Place,
    READ_RESULT, Registered, SwarmDefinition, Toolbox, Unmatched, Wiring, check_conditions,
    check_trusted, near_miss, screens_calls, screens_outputs,
};
use crate::executor::{Member, Team};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    Run,
    /// Models and tools may be missing, and the recording has the hooks' verdicts.
    Replay,
}

impl SwarmBuilder {
    /// Registers the builder's own tools, so that it can be assembled again, and makes the team.
    pub(super) fn assemble(&mut self, purpose: Purpose) -> Result<Team, BuildError> {
        let mut team = self.assemble_unchecked(purpose)?;
        self.check_rules(&mut team, purpose)?;
        if let Some(store) = team.settings.runs.as_ref().and_then(|runs| runs.store().file()) {
            check_reach(&team, store)?;
        }
        let lost = team.unmatched.iter().map(Unmatched::to_string);
        team.settings.warnings.extend(lost);
        let edition = Some(team.edition());
        Arc::make_mut(&mut team.definition.shape).edition = edition;
        Ok(team)
    }

    /// All but the check of the rules, some of which a nested swarm has from the outer one.
    fn assemble_unchecked(&mut self, purpose: Purpose) -> Result<Team, BuildError> {
        check_limits(&self.limits)?;
        let registry = self.register()?;
        let catalog = registry.catalog();
        let specs: Vec<_> = self.agents.iter().map(|(spec, _)| spec).collect();
        let wiring = Wiring::new(&specs, &self.edges, self.answer.as_deref())?;
        let gate = Gate::new(&self.permissions).map_err(|why| Place::Permissions.has(why))?;
        let mut settings = self.settings.clone();
        settings.warnings.extend(wiring.warnings(&specs, &self.edges));
        let Wiring { positions, graph, mut shape, lists, answer } = wiring;

        let model = |gateway: &Arc<dyn ModelGateway>| {
            Arc::new(Model { info: gateway.info(), gateway: gateway.clone() })
        };
        let models: BTreeMap<_, _> =
            self.models.iter().map(|(name, it)| (name.clone(), model(it))).collect();
        let default_model = self.gateway.as_ref().map(model);
        let mut secrets: BTreeSet<Secret> =
            self.secrets.iter().cloned().chain(catalog.secrets()).collect();
        secrets.extend(
            models
                .values()
                .chain(&default_model)
                .flat_map(|model| model.info.secrets.iter().cloned()),
        );
        secrets.extend(self.embedder.iter().flat_map(|it| it.info.secrets.iter().cloned()));

        let mut agents = Vec::new();
        let mut members = Vec::new();
        let mut unmatched = Vec::new();
        // Agents with the same tools share one list, and the work of preparing it.
        let mut toolboxes: HashMap<_, Arc<Toolbox>> = HashMap::default();
        for (position, ((spec, agent), list)) in self.agents.iter().zip(lists).enumerate() {
            let model = match &spec.model {
                _ if spec.has_model_from() => None,
                Some(name) => models.get(name).cloned(),
                None => default_model.clone(),
            };
            check_agent(position, spec)?;
            if purpose == Purpose::Run {
                self.check_models(position, spec, model.as_deref(), &models)?;
            }
            settings.context_types.extend(spec.context_fns.iter().flat_map(|it| it.needs()));
            let has_own = !spec.capabilities.0.is_empty() || spec.code.is_some();
            settings.capabilities.extend(spec.capabilities.0.iter().cloned());
            let tools = (
                &spec.tools,
                &spec.handoffs,
                &spec.delegates,
                spec.tool_search,
                has_own.then_some(position),
            );
            let toolbox =
                match toolboxes.get(&tools) {
                    Some(known) => known.clone(),
                    None => {
                        let place = Place::Agent(position, "tools");
                        let colleague = |id: &str| positions.get(id).map(|at| (*at, specs[*at]));
                        let toolbox = Toolbox::new(spec, &catalog, &colleague)
                            .map_err(|why| place.has(why))?;
                        unmatched.extend(toolbox.unmatched(&catalog).into_iter().map(|pattern| {
                            Unmatched { pattern, agent: Some(spec.id.clone()), place }
                        }));
                        toolboxes.entry(tools).or_insert(toolbox.into()).clone()
                    }
                };
            let nested = self.nest(spec, &secrets, purpose).map_err(|error| {
                Place::Agent(position, "id").has(format!("in the swarm `{}`: {error}", spec.id))
            })?;
            let shown = &mut shape.agents[position];
            shown.swarm = nested.as_ref().map(|nested| nested.definition.shape.clone());
            let id = shown.id.clone();
            agents.push(AgentDefinition {
                id,
                spec: spec.clone(),
                model,
                toolbox,
                list,
                offer: Default::default(),
            });
            members.push(Member { agent: agent.clone(), nested });
        }
        for nested in members.iter().filter_map(|member| member.nested.as_ref()) {
            secrets.extend(nested.definition.registered.known_secrets.iter().cloned());
            settings.warnings.extend(nested.unmatched.iter().map(Unmatched::to_string));
            settings.capabilities.extend(nested.settings.capabilities.iter().cloned());
            settings.required.extend(&nested.settings.required);
            settings.context_types.extend(&nested.settings.context_types);
        }
        ContextType::dedup(&mut settings.context_types);

        let hooks = if purpose == Purpose::Run { self.hooks.clone() } else { Vec::new() };
        let definition = SwarmDefinition {
            conditions: self.edges.iter().map(|edge| edge.condition.clone()).collect(),
            registered: Registered::new(registry, secrets.into_iter().collect()),
            screens_calls: hooks.iter().any(|hook| screens_calls(&**hook)),
            screens_outputs: hooks.iter().any(|hook| screens_outputs(&**hook)),
            models: (purpose == Purpose::Run || !models.is_empty()).then_some(models),
            embedder: self.embedder.clone().filter(|_| purpose == Purpose::Run),
            cache: self.cache.clone(),
            limits: self.limits,
            shape: shape.into(),
            agents,
            positions,
            graph,
            answer,
            gate,
            hooks,
            replayed_hooks: (purpose == Purpose::Replay && !self.skips_hooks)
                .then(|| self.hooks.clone()),
        };
        Ok(Team {
            definition,
            members,
            permissions: self.permissions.clone(),
            settings,
            unmatched,
            memory: Default::default(),
        })
    }

    fn register(&mut self) -> Result<Registry, BuildError> {
        let registry = self.registry.get_or_insert_default().clone();
        for tools in std::mem::take(&mut self.unregistered) {
            let added = match tools {
                Unregistered::One(connector) => registry.add(connector),
                Unregistered::Set(toolset) => registry.add_toolset(toolset),
            };
            added.map_err(|clash| Place::Tools.has(clash))?;
        }
        Ok(registry)
    }

    /// Checks that an agent has its model, and a price for each that it may use if one is needed.
    fn check_models(
        &self,
        position: usize,
        spec: &AgentSpec,
        model: Option<&Model>,
        named: &BTreeMap<String, Arc<Model>>,
    ) -> Result<(), BuildError> {
        let mistake = |why: &str| agent_mistake(position, spec, "model", why);
        let id = &spec.id;
        let unpriced = match (model, &spec.model) {
            _ if spec.has_model_from() && named.is_empty() => {
                return mistake(
                    "has a `model_from`, but no model has a name: add some with `.model(name, gateway)`",
                );
            }
            _ if spec.has_model_from() => {
                let unpriced = named.iter().find(|(_, model)| !model.info.priced);
                unpriced.map(|(name, _)| format!("`{name}`, which agent `{id}` may choose,"))
            }
            (None, Some(name)) => {
                return mistake(&format!(
                    "names the model `{name}`, which the swarm does not have"
                ));
            }
            (None, None) if spec.answers_by_model => {
                return mistake("has no model: give the swarm a default one, or name one");
            }
            (Some(model), _) if !model.info.priced => Some(format!("that of agent `{id}`")),
            _ => None,
        };
        match unpriced.filter(|_| self.limits.max_cost_usd.is_some()) {
            Some(model) => Err(Place::Limit("max_cost_usd").has(format!(
                "`max_cost_usd` needs a `price` on every model in use, and {model} has none: give it one, or turn on the feature `prices`"
            ))),
            None => Ok(()),
        }
    }

    /// Assembles the swarm that an agent stands for, so that nothing which holds here is lost in there.
    fn nest(
        &self,
        spec: &AgentSpec,
        secrets: &BTreeSet<Secret>,
        purpose: Purpose,
    ) -> Result<Option<Arc<Team>>, BuildError> {
        let Some(own) = spec.nested.as_ref().and_then(|it| it.downcast_ref::<Self>()) else {
            return Ok(None);
        };
        let mut nested = own.clone().permissions(self.permissions.clone());
        nested.hooks.extend(self.hooks.iter().cloned());
        nested.skips_hooks |= self.skips_hooks;
        nested.secrets.extend(secrets.iter().cloned());
        nested.gateway = nested.gateway.or_else(|| self.gateway.clone());
        nested.embedder = nested.embedder.or_else(|| self.embedder.clone());
        nested.cache = nested.cache.or_else(|| self.cache.clone());
        nested.models = self.models.clone().into_iter().chain(nested.models).collect();
        nested.limits = Limits { max_visits: nested.limits.max_visits, ..self.limits };
        let mut team = nested.assemble_unchecked(purpose)?;
        own.check_rules(&mut team, purpose)?;
        Ok(Some(team.into()))
    }

    /// Refuses each of the builder's own rules that guards nothing by a slip, and notes those that
    /// match no tool for another reason.
    fn check_rules(&self, team: &mut Team, purpose: Purpose) -> Result<(), BuildError> {
        let gate = Gate::new(&self.permissions).map_err(|why| Place::Permissions.has(why))?;
        if gate.rules().next().is_none() {
            return Ok(());
        }
        let tools = all_tools(team);
        let names: Vec<_> =
            tools.iter().map(|tool| tool.name.as_str()).chain([ASK_HUMAN, READ_RESULT]).collect();
        for (place, pattern, rule) in gate.rules() {
            let is_certain = purpose == Purpose::Run
                && !self.unavailable.iter().any(|could| could(&pattern.text));
            if names.iter().any(|name| pattern.matches(name)) {
                let covered: Vec<_> =
                    tools.iter().filter(|tool| pattern.matches(&tool.name)).collect();
                if is_certain {
                    check_conditions(pattern, rule, &covered).map_err(|why| place.has(why))?;
                    let doubtful = check_trusted(rule, &covered).map_err(|why| place.has(why))?;
                    team.settings.warnings.extend(doubtful);
                }
                continue;
            }
            let lost = Unmatched { pattern: pattern.text.clone(), agent: None, place };
            if let Some(meant) = near_miss(pattern, &names).filter(|_| is_certain) {
                return Err(place.has(format!("{lost}; did you mean `{meant}`?")));
            }
            // A `trust` rule can also name what is no tool of the swarm's, and guards nothing.
            team.unmatched.extend((!matches!(place, Place::Rule("trust", _))).then_some(lost));
        }
        Ok(())
    }
}

fn check_limits(limits: &Limits) -> Result<(), BuildError> {
    let positive = [
        ("max_visits", limits.max_visits > 0),
        ("concurrency", limits.concurrency > 0),
        ("max_result_bytes", limits.max_result_bytes > 0),
        ("max_cost_usd", limits.max_cost_usd.is_none_or(|dollars| dollars > 0.0)),
    ];
    match positive.into_iter().find(|(_, is_positive)| !is_positive) {
        Some((name, _)) => {
            Err(Place::Limit(name).has(format!("the limit `{name}` must be more than 0")))
        }
        None => Ok(()),
    }
}

fn check_agent(position: usize, spec: &AgentSpec) -> Result<(), BuildError> {
    if spec.max_steps == 0 {
        return agent_mistake(position, spec, "max_steps", "needs a `max_steps` of at least 1");
    }
    if let Some(Err(why)) = spec.output.as_ref().map(Schema::compile) {
        let why = format!("has an `output` that cannot be used: {why}");
        return agent_mistake(position, spec, "output", &why);
    }
    Ok(())
}

fn agent_mistake(
    position: usize,
    spec: &AgentSpec,
    key: &'static str,
    why: &str,
) -> Result<(), BuildError> {
    Err(Place::Agent(position, key).has(format!("agent `{}` {why}", spec.id)))
}

/// The tools that a swarm's rules speak of: its own, and those of the swarms within it.
fn all_tools(team: &Team) -> Vec<Arc<ToolSpec>> {
    let catalog = team.definition.registered.registry.catalog();
    let registered = catalog.connectors().iter().map(|tool| tool.spec().clone());
    let built_in = team.definition.agents.iter().flat_map(|agent| &agent.toolbox.built_in);
    let nested =
        team.members.iter().filter_map(|member| member.nested.as_deref()).flat_map(all_tools);
    let optional = team.definition.agents.iter().flat_map(|agent| agent.toolbox.optional(&catalog));
    let own = built_in.map(|tool| tool.spec.clone()).chain(optional.map(|tool| tool.spec));
    registered.chain(own).chain(nested).collect()
}

/// Refuses a store that a confined tool can read, or whose log it can.
fn check_reach(team: &Team, store: &Path) -> Result<(), BuildError> {
    let logs = ["-wal", "-shm"].map(|end| PathBuf::from(format!("{}{end}", store.display())));
    let catalog = team.definition.registered.registry.catalog();
    for provider in catalog.connectors().iter().filter_map(|tool| tool.provider()) {
        let mut reach = provider.reach.iter();
        if reach.any(|path| store.starts_with(path) || logs.contains(path)) {
            return Err(Place::Tools.has(format!(
                "the store {} is within the reach of `{}`, which could read other runs or approve \
                 its own calls; keep it outside the folders that this can read and write",
                store.display(),
                provider.name
            )));
        }
    }
    let mut nested = team.members.iter().filter_map(|member| member.nested.as_ref());
    nested.try_for_each(|team| check_reach(team, store))
}
