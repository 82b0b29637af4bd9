//! Files in objectives and in results.

use korch::prelude::*;
use korch::{Content, File, MASK};

use crate::support::{Calls, lone, results, run};

const SECRET: &str = "sesame-1234";

fn pdf() -> File {
    File::from_bytes(format!("%PDF-1.4 {}", "page ".repeat(1000)).as_bytes()).unwrap()
}

fn giving(file: File) -> Connector {
    Connector::new("get", move |_: Value| {
        let file = file.clone();
        async move { Ok(file) }
    })
}

#[tokio::test]
async fn files_reach_the_model_masked_and_an_export_has_them_whole() {
    let model = ScriptedGateway::new().call("get", json!({})).say("ok");
    let builder = lone(&model, [giving(pdf()).secret(SECRET)]);
    let swarm = builder.clone().store(korch::MemoryStore::new()).build().unwrap();
    let settings = |key| File::from_text(format!("KEY={key}")).named(".env");
    let run = swarm.run(Content::default().file(settings(SECRET))).id("r").await.unwrap();
    assert_eq!(run.status(), Status::Completed, "{run:?}");
    let seen = &model.requests()[1].messages;
    assert_eq!((seen[0].files(), seen[2].files()), (&[settings(MASK)][..], &[pdf()][..]));

    let mut export = Vec::new();
    swarm.runs().unwrap().export("r", &mut export).await.unwrap();
    let export = String::from_utf8(export).unwrap();
    assert!(export.contains(pdf().data()) && !export.contains(SECRET));
    let replayed = builder.replay(export.parse().unwrap()).unwrap().await.unwrap();
    assert_eq!(replayed.status(), Status::Completed, "{replayed:?}");
}

#[tokio::test]
async fn a_tools_text_file_is_masked_and_cut_as_its_text_is() {
    let token = format!("ghp_{}", "a1B2".repeat(9));
    let log = File::from_text(format!("{SECRET} {token}\n{}END", "line\n".repeat(50_000)));
    let model = ScriptedGateway::new().call("get", json!({})).say("ok");
    let run = run(lone(&model, [giving(log.named("build.log")).secret(SECRET)])).await;
    let text = &results(&run, "a")[0];
    assert!(text.contains("build.log") && text.contains("read_result") && text.contains("END"));
    assert!(!text.contains(SECRET) && !text.contains(&token) && text.len() < 101_000);
}

#[tokio::test]
async fn a_file_from_the_open_world_is_outside_text() {
    let made = Calls::default();
    let model = ScriptedGateway::new().call("get", json!({})).call("mail", json!({})).say("ok");
    let tools = [giving(pdf()).read_only().open_world(), made.tool("mail").open_world()];
    let run = run(lone(&model, tools)).await;
    assert_eq!(run.pauses()[0].untrusted.as_ref().unwrap().source.tool, "get");
    assert!(made.names().is_empty());
}
