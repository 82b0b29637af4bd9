//! Runs of any size, made with the library.

use korch::prelude::*;

async fn run(swarm: SwarmBuilder, runs: &Runs, id: &str) {
    let run = swarm.store(runs.clone()).build().unwrap().run(format!("Job {id}")).id(id);
    assert_eq!(run.await.unwrap().status(), Status::Completed);
}

/// One agent that takes about so many steps.
pub async fn long(runs: &Runs, id: &str, steps: u32) {
    let calls =
        (1..steps / 2).fold(ScriptedGateway::new(), |it, n| it.call("page", json!({"n": n})));
    let page = Connector::new("page", async |_: Value| {
        Ok("Forty bytes or so of some page's text.\n".repeat(5))
    });
    let reader = WorkerAgent::new("reader").tools(["page"]).max_steps(steps);
    run(
        Swarm::builder().gateway(calls.say("Read.")).connector(page.read_only()).add(reader),
        runs,
        id,
    )
    .await;
}

/// So many agents side by side.
pub async fn wide(runs: &Runs, id: &str, agents: usize) {
    let replies = (0..agents).fold(ScriptedGateway::new(), |it, _| it.say("Nothing found."));
    let workers = (0..agents).map(|n| WorkerAgent::new(format!("worker-{n}")));
    run(workers.fold(Swarm::builder().gateway(replies), SwarmBuilder::add), runs, id).await;
}

/// A thread of so many turns, each with a short reply in Markdown, and with these labels.
pub async fn thread(runs: &Runs, id: &str, turns: usize, labels: &[(&str, &str)]) {
    let reply =
        "It **depends**:\n\n- on the weather\n- on the day\n\n```json\n{\"open\": true}\n```";
    let model = (0..turns).fold(ScriptedGateway::new(), |it, _| it.say(reply));
    let swarm = Swarm::builder().gateway(model).add(WorkerAgent::new("guide")).store(runs.clone());
    let thread = swarm.build().unwrap().thread(id);
    let thread = labels.iter().fold(thread, |thread, (name, value)| thread.label(*name, *value));
    for turn in 1..=turns {
        let run = thread.send(format!("Question {turn} of {id}?")).await.unwrap();
        assert_eq!(run.status(), Status::Completed);
    }
}
