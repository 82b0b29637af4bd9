//! An agent of a user's own.

use korch_core::{Error, Response, async_trait};
use korch_journal::Repeat::{Idempotent, Unsafe};
use korch_swarm::{Agent, AgentSpec, Cx, Input};
use serde_json::{Value, json};

use crate::cast::{TOOLS, output};
use crate::dice::roll;
use crate::world::World;

/// Takes each kind of step that an agent's own code can, some of them in branches side by side.
pub struct OwnAgent(pub World, pub AgentSpec);

impl OwnAgent {
    async fn take_steps(&self, cx: &mut Cx, mut story: String) -> Result<String, Error> {
        for _ in 0..1 + self.0.die("steps", &story, 2) {
            let work =
                |name, repeat, context| self.0.clone().work(context, name, story.clone(), repeat);
            let more = match self.0.die("kind", &story, 7) {
                0 => {
                    cx.step("charge", |context| work("charge", Unsafe, context)).await?.to_string()
                }
                1 => match cx.step("try", |context| work("try", Unsafe, context)).await {
                    Ok(value) => value.to_string(),
                    Err(error) => error.message,
                },
                2 => cx
                    .idempotent_step("read", |context| work("read", Idempotent, context))
                    .await?
                    .to_string(),
                3 => match cx.ask("Which one?").await? {
                    Response::Answered(text) => text,
                    other => format!("{other:?}"),
                },
                4 => {
                    let tool = TOOLS[self.0.die("tool", &story, 8) as usize];
                    cx.call_tool(tool, json!({"story": story})).await?.content.text.clone()
                }
                _ => {
                    cx.tell(story.as_str())?;
                    let reply = cx.think().await?;
                    let results = cx.call_tools().await?;
                    let texts = results.iter().map(|result| &result.content.text);
                    format!("{} {:?}", reply.text, texts.collect::<Vec<_>>())
                }
            };
            story = format!("{:x}", roll((story, more)));
        }
        Ok(story)
    }
}

#[async_trait]
impl Agent for OwnAgent {
    fn spec(&self) -> AgentSpec {
        self.1.clone()
    }

    async fn run(&self, cx: &mut Cx) -> Result<Value, Error> {
        let story = format!("{:x}", roll((cx.agent(), retell(cx.input()), cx.messages().len())));
        let (mut left, mut right) = (cx.branch("left")?, cx.branch("right")?);
        let (left, right) = tokio::join!(
            self.take_steps(&mut left, format!("left {story}")),
            self.take_steps(&mut right, format!("right {story}"))
        );
        Ok(output(roll(self.take_steps(cx, left? + &right?).await?)))
    }
}

pub fn retell(input: &Input) -> String {
    let outputs = input.outputs().map(|(agent, output)| format!(" {agent} {output}"));
    input.objective().text.clone() + &outputs.collect::<String>()
}
