//! Draws a swarm.

use korch_code::JavaScript;
use korch_core::Schema;
use korch_journal::Repeat;
use korch_swarm::{
    AgentSpec, FnAgent, Limits, OnError, Rule, Swarm, SwarmAgent, SwarmBuilder, WorkerAgent,
};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use serde_json::json;

use crate::agent::{OwnAgent, retell};
use crate::cast::Trouble;
use crate::dice::roll;
use crate::scripts::InPlace;
use crate::world::World;

struct Dice<'a> {
    world: &'a World,
    rng: Xoshiro256PlusPlus,
    output: Schema,
}

pub fn draw(world: &World) -> SwarmBuilder {
    let (rng, output) = (SeedableRng::seed_from_u64(world.seed), json!({"type": "object"}).into());
    let mut dice = Dice { world, rng, output };
    let person = world.clone();
    // Few agents, so that each write of a script can be cut.
    let most_agents =
        if world.has_scripts() { 1 + 2 * usize::from(world.seed.is_multiple_of(8)) } else { 4 };
    let swarm = dice.swarm("a", most_agents).on_pause(move |_, pause| {
        let person = person.clone();
        async move {
            person.dawdle().await;
            person.is_decided_in_place(&pause).then(|| person.decision(&pause))
        }
    });
    let swarm = swarm.review(["audit"]).deny([Rule::from("send").when("nth", 2)]);
    let swarm = if world.allows_pay() { swarm.allow(["pay"]) } else { swarm };
    if world.has_hooks() { swarm.hook(world.clone()) } else { swarm }
}

impl Dice<'_> {
    fn one_in(&mut self, times: u32) -> bool {
        self.rng.random_ratio(1, times)
    }

    /// Draws until the edges make a graph that can be scheduled.
    fn swarm(&mut self, prefix: &str, most_agents: usize) -> SwarmBuilder {
        loop {
            let swarm = self.attempt(prefix, most_agents);
            if swarm.clone().build().is_ok() {
                return swarm;
            }
        }
    }

    fn attempt(&mut self, prefix: &str, most_agents: usize) -> SwarmBuilder {
        let limits = Limits::default().max_visits(4).concurrency(self.rng.random_range(1..5));
        let mut swarm = Swarm::builder()
            .gateway(self.world.clone())
            .connectors(self.world.tools())
            .limits(limits);
        let name = |position| {
            format!(
                "{prefix}{position}{}",
                if self.world.seed % 7 == position { "wordy" } else { "" }
            )
        };
        let ids: Vec<_> = (0..most_agents as u64).map(name).collect();
        let ids = &ids[..self.rng.random_range(most_agents / 2..=most_agents).max(1)];
        let mut has_list = Vec::new();
        for (position, id) in ids.iter().enumerate() {
            let mut list = None;
            for from in 0..position {
                if self.one_in(3) {
                    continue;
                }
                let passes =
                    move |output: &serde_json::Value| roll((output.to_string(), position)) % 3 > 0;
                swarm = match self.one_in(4) {
                    true => swarm.edge_if(&ids[from], id, passes),
                    false => swarm.edge(&ids[from], id),
                };
                if has_list[from] && self.one_in(5) {
                    list = Some(format!("{}.items", ids[from]));
                }
            }
            has_list.push(list.is_none());
            for to in (0..=position).rev() {
                if list.is_none() && self.one_in(5) {
                    swarm = swarm.edge_when(id, &ids[to], json!({"again": true}));
                }
            }
            swarm = self.agent(swarm, id, list, most_agents > 2);
        }
        if most_agents <= 2 || self.one_in(2) { swarm.answer(&ids[0]) } else { swarm }
    }

    fn agent(
        &mut self,
        swarm: SwarmBuilder,
        id: &str,
        list: Option<String>,
        may_nest: bool,
    ) -> SwarmBuilder {
        let goes_on = self.world.trouble() == Trouble::Lasting && !self.one_in(3);
        macro_rules! node {
            ($agent:expr) => {{
                let agent =
                    $agent.on_error(if goes_on { OnError::Continue } else { OnError::Fail });
                match &list {
                    Some(list) => agent.for_each(list),
                    None => agent,
                }
            }};
        }
        let world = self.world.clone();
        match self.rng.random_range(if world.has_scripts() { 4 } else { 0 }..9) {
            _ if id.ends_with("wordy") => swarm.add(node!(self.worker(id))),
            0 | 1 => {
                let repeat = if self.one_in(3) { Repeat::Idempotent } else { Repeat::Unsafe };
                let name = id.to_owned();
                let function = node!(FnAgent::with_context(id, move |context, input| {
                    world.clone().work(context, name.clone(), retell(&input), repeat)
                }));
                swarm.add(if repeat == Repeat::Unsafe { function } else { function.idempotent() })
            }
            2 => swarm.add(OwnAgent(world, node!(AgentSpec::new(id).tools(["*"])))),
            3 if may_nest => {
                swarm.add(node!(SwarmAgent::new(id, self.swarm(&format!("{id}n"), 2))))
            }
            4 if may_nest => {
                let next = format!("{id}h");
                let first = node!(self.worker(id)).handoffs([&next]);
                swarm.add(first).add(self.worker(&next).handoffs([id]))
            }
            5 | 6 if may_nest => {
                let delegate = format!("{id}d");
                let swarm = swarm.add(node!(self.worker(id)).delegates([&delegate]));
                let may_nest = self.one_in(2);
                self.agent(swarm, &delegate, None, may_nest)
            }
            _ => swarm.add(node!(self.worker(id))),
        }
    }

    fn worker(&mut self, id: &str) -> WorkerAgent {
        let tight = self.world.trouble() == Trouble::Lasting && self.one_in(6);
        let worker = WorkerAgent::new(id).tools(["*"]).output_schema(self.output.clone());
        let worker =
            if self.world.has_scripts() { worker.code(InPlace(JavaScript::new())) } else { worker };
        worker.parallel_tools(self.one_in(4)).max_steps(if tight { 2 } else { 50 })
    }
}
