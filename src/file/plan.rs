//! Has a model design a swarm from the tools at hand.

use std::collections::BTreeSet;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{AgentEntry, Connected, EdgeEntry, SwarmFile};
use crate::{Agent, AgentSpec, Cx, Error, ErrorCode, ModelGateway, Swarm, ToolList, async_trait};

/// How many designs the model may give before the planner gives up.
const MOST_TRIES: u32 = 5;

const INSTRUCTIONS: &str = "You design a swarm of LLM agents that will reach the user's objective. Do not work on the \
objective yourself.

- Use as few agents as will do. One agent with the right tools is often enough.
- Give each agent instructions that stand alone, and only the tools that it needs.
- An agent sees the objective and the outputs of the agents that have an edge to it. Agents with no incoming edge start \
at once, side by side, unless an earlier agent names them in `handoffs` or `delegates`.
- An edge's `when` and an agent's `for_each` read fields of another agent's `output`, which is a JSON Schema. `for_each` \
needs an edge from that agent.
- To loop, add an edge with a `when` back to an earlier agent, and name the `answer` agent.
- Set no `memory` and no `skills`.";

/// The only parts of a swarm file that a model may write.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Design {
    agents: Vec<AgentEntry>,
    #[serde(default)]
    edges: Vec<EdgeEntry>,
    /// The agent whose output is the answer; by default those that pass theirs to nobody.
    answer: Option<String>,
}

#[derive(Clone)]
struct Planner {
    base: Connected,
    objective: String,
    tools: ToolList,
}

impl Connected {
    /// Has the file's default `model` design a swarm for this objective, as the agent `planner`.
    ///
    /// The result is this file with other `agents`, `edges` and `answer`. It has been checked, and
    /// nothing of it has run. A plan uses only the file's own models and servers, keeps its
    /// permissions and limits, and gives no agent more steps than the file's agents have.
    ///
    /// # Errors
    /// `INVALID` if the file has no default model; `MODEL_FAILED`; `AGENT_FAILED`, with the last
    /// mistake, if five designs in a row have one.
    pub async fn plan(&self, objective: &str) -> Result<SwarmFile, Error> {
        let missing =
            || Error::new(ErrorCode::Invalid, "planning needs a default `model` in the file");
        let gateway = self.file().gateway(self.file().model.as_ref().ok_or_else(missing)?)?;
        self.plan_with(gateway, objective).await
    }

    /// As [`plan`](Self::plan), with a gateway of the program's own as the designer.
    ///
    /// # Errors
    /// As [`plan`](Self::plan).
    pub async fn plan_with(
        &self,
        gateway: impl ModelGateway,
        objective: &str,
    ) -> Result<SwarmFile, Error> {
        let planner = Planner {
            base: self.clone(),
            objective: objective.into(),
            tools: self.usable_tools()?,
        };
        let swarm =
            Swarm::builder().gateway(gateway).limits(self.file().limits).add(planner.clone());
        let swarm = self
            .file()
            .written_secrets()
            .into_iter()
            .fold(swarm, |swarm, secret| swarm.secret(secret));
        let design = swarm.build()?.run(objective).await?.answer_as()?;
        planner.check(design).map_err(Error::agent)
    }

    /// Every tool of the servers and every remote agent that no rule denies.
    fn usable_tools(&self) -> Result<ToolList, Error> {
        let swarm = Swarm::builder()
            .permissions(self.file().permissions.clone())
            // The rules may also speak of the tools that the file's own agents have.
            .unavailable(|_| true)
            .gateway(crate::ScriptedGateway::new());
        let swarm =
            self.connections().iter().cloned().fold(swarm, |swarm, server| swarm.toolset(server));
        let swarm = swarm.connectors(self.remote_agents().iter().cloned());
        Ok(swarm.add(crate::WorkerAgent::new("any").tools(["*"])).build()?.mounted_tools())
    }
}

impl Planner {
    fn most_steps(&self) -> u32 {
        let steps = self
            .base
            .file()
            .agents
            .iter()
            .map(|agent| agent.max_steps.unwrap_or(AgentSpec::DEFAULT_MAX_STEPS));
        steps.max().unwrap_or(AgentSpec::DEFAULT_MAX_STEPS)
    }

    fn instructions(&self) -> String {
        let tool = |tool: &std::sync::Arc<crate::ToolSpec>| {
            let effect = if tool.hints.is_read_only() { " (read-only)" } else { "" };
            format!("- {}{effect}: {:.300}\n", tool.name, tool.description.replace('\n', " "))
        };
        let models =
            match Vec::from_iter(self.base.file().models.keys().map(String::as_str)).join(", ") {
                none if none.is_empty() => "Set no `model`.".into(),
                names => {
                    format!("An agent's `model` is one of: {names}. Leave it out for the default.")
                }
            };
        let agents = self.base.file().agents.iter();
        let knowledge: BTreeSet<_> = agents.flat_map(|agent| &agent.knowledge).collect();
        let knowledge = Vec::from_iter(knowledge);
        format!(
            "{INSTRUCTIONS}\n- {models}\n- An agent's `knowledge` is among {knowledge:?}.\n- `max_steps` is at most {}.\n\nThe tools:\n{}- ask_human: Ask a person a question.",
            self.most_steps(),
            self.tools.iter().map(tool).collect::<String>(),
        )
    }

    /// The file that a design makes, or its first mistake.
    fn check(&self, design: Value) -> Result<SwarmFile, String> {
        let Design { mut agents, edges, answer } =
            serde_json::from_value(design).map_err(|why| why.to_string())?;
        let (base, most_steps) = (self.base.file(), self.most_steps());
        for AgentEntry { id, model, max_steps, knowledge, outside_text, memory, skills, .. } in
            &mut agents
        {
            // They reach other users' notes and any folder, so a model does not get to choose them.
            if memory.is_some() || !skills.is_empty() {
                return Err(format!("agent `{id}` may have neither `memory` nor `skills`"));
            }
            *outside_text = base.is_outside_text(knowledge);
            let is_known =
                |path: &PathBuf| base.agents.iter().any(|agent| agent.knowledge.contains(path));
            if let Some(path) = knowledge.iter().find(|path| !is_known(path)) {
                return Err(format!(
                    "agent `{id}` names the knowledge {path:?}, which is not on offer"
                ));
            }
            if let Some(name) = model.as_ref().filter(|name| {
                !base.models.contains_key(*name) && base.model.as_ref() != Some(name)
            }) {
                return Err(format!(
                    "agent `{id}` names the model `{name}`, which is not on offer"
                ));
            }
            match max_steps {
                Some(steps) if *steps > most_steps => {
                    return Err(format!("`max_steps` of agent `{id}` is over {most_steps}"));
                }
                None if most_steps < AgentSpec::DEFAULT_MAX_STEPS => *max_steps = Some(most_steps),
                _ => {}
            }
        }
        let file = SwarmFile {
            objective: Some(self.objective.clone()),
            agents,
            edges,
            answer,
            ..base.clone()
        };
        let built = self.base.with_file(&file).and_then(|planned| planned.build(|swarm| swarm));
        built.map(|_| file).map_err(|mistake| mistake.message)
    }
}

#[async_trait]
impl Agent for Planner {
    fn spec(&self) -> AgentSpec {
        AgentSpec::new("planner").instructions(self.instructions()).output::<Design>()
    }

    async fn run(&self, cx: &mut Cx) -> Result<Value, Error> {
        let mut mistake = String::new();
        for _ in 0..MOST_TRIES {
            let reply = cx.think().await?;
            match cx
                .read_output(&reply.text)
                .and_then(|design| self.check(design.clone()).map(|_| design))
            {
                Ok(design) => return Ok(design),
                Err(why) => mistake = why,
            }
            cx.tell(format!(
                "That design cannot be used: {mistake}. Give the whole design again."
            ))?;
        }
        Err(Error::agent(format!(
            "the model gave no usable design in {MOST_TRIES} tries; in the last, {mistake}"
        )))
    }
}
