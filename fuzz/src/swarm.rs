//! Swarm files, outputs and answers.

use korch::Schema;
use korch::file::SwarmFile;
use korch::prelude::*;

use crate::{block_on, owned, samples};

pub fn files() -> Vec<String> {
    let examples = owned(&[
        include_str!("../../examples/code_review.yaml"),
        include_str!("../../examples/demo.yaml"),
        include_str!("../../examples/support_triage.yaml"),
        include_str!("../../examples/writer_critic.yaml"),
    ]);
    [examples, samples(include_str!("../../docs/swarm-file.md"), "yaml")].concat()
}

/// A file that is sound stays the same swarm when it is written out.
pub fn file(input: &[u8]) -> Option<()> {
    let file: SwarmFile = str::from_utf8(input).ok()?.parse().ok()?;
    file.secrets();
    let shape = file.check().ok()?;
    let again: SwarmFile = file.to_yaml().unwrap().parse().unwrap();
    assert_eq!(again.check().unwrap(), shape);
    assert_eq!(json!(again), json!(file));
    Some(())
}

/// A schema, and on the next lines a text.
pub fn outputs() -> Vec<String> {
    let form = r#"{"type":"object","properties":{"n":{"type":"integer"}},"required":["n"]}"#;
    let texts = ["{\"n\": 1, \"m\": null}", "Here:\n```json\n{\"n\": 1}\n```", "7"];
    let mut seeds = Vec::from(texts.map(|text| format!("{form}\n{text}")));
    seeds.push("{\"type\":\"string\",\"enum\":[\"yes\"]}\n yes".into());
    seeds
}

/// What is taken as an agent's output, or as a person's answer, fits its schema.
pub fn output(input: &[u8]) -> Option<()> {
    let (schema, text) = str::from_utf8(input).ok()?.split_once('\n')?;
    // In a stored pause, `null` says that there is no schema.
    let schema = serde_json::from_str::<Option<Schema>>(schema).ok()??;
    let pause = json!({"id": "p", "kind": "question", "agent": "a", "path": "a", "step": 1,
        "schema": schema});
    let pause: Pause = serde_json::from_value(pause).unwrap();
    if let Ok(Decision::Answer(form)) = pause.check(Decision::Answer(text.into())) {
        schema.check(&mut serde_json::from_str(&form).unwrap()).unwrap();
    }
    let agent = WorkerAgent::new("a").output_schema(schema.clone()).max_steps(1);
    let swarm =
        Swarm::builder().gateway(ScriptedGateway::new().say(text)).add(agent).build().ok()?;
    let run = block_on(swarm.run("objective").into_future()).unwrap();
    if run.report().status == Status::Completed {
        schema.check(&mut run.report().outputs["a"].clone()).unwrap();
    }
    Some(())
}
