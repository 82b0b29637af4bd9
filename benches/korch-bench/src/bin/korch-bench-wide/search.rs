//! Searches of tools and of documents.

use std::fs;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use korch::knowledge::{Folders, Retriever};
use korch::prelude::*;
use korch::{ModelRequest, Reply, ToolCall};
use korch_workload::ANSWER;

use super::Trial;
use super::stage::{complete, last, model, prose, swarm, tool, worker};

const PASSAGES_A_FILE: usize = 100;

pub async fn among_tools(trial: &mut Trial) -> Result<()> {
    let seek = |request: &ModelRequest<'_>| match last(request) {
        "Begin." => {
            let query = json!({"query": "look up the orders of a customer in shop 7"});
            Reply::calling([ToolCall::new("search_tools", query)])
        }
        found if found.contains("shop_7__orders") => Reply::say(ANSWER),
        other => Reply::say(other),
    };
    let tools = (0..trial.size).map(|shop| tool(format!("shop_{shop}__orders"), String::new()));
    let clerk = worker("clerk").tools(["shop_*"]).tool_search(true);
    let swarm = swarm(model(seek)).connectors(tools).add(clerk).build()?;
    drop(complete(swarm.run("Begin.")).await?);
    trial.time(complete(swarm.run("Begin."))).await.map(drop)
}

fn write_documents(trial: &Trial) -> Result<()> {
    let (folder, text) = (trial.folder.join("help"), prose(600));
    fs::create_dir_all(&folder)?;
    for (file, numbers) in Vec::from_iter(0..trial.size).chunks(PASSAGES_A_FILE).enumerate() {
        let section = |number: &usize| format!("# Case c{number}\n\n{text}\n\n");
        let sections: String = numbers.iter().map(section).collect();
        fs::write(folder.join(format!("{file}.md")), sections)?;
    }
    // A file that has only just been written is read again at each search.
    std::thread::sleep(Duration::from_millis(2100));
    Ok(())
}

fn folders(trial: &Trial) -> Folders {
    Folders::new(["help"]).relative_to(&trial.folder).cache(trial.folder.join("cache"))
}

/// Gives the number of files that were indexed.
async fn start(folders: &Folders, passages: usize) -> Result<usize> {
    let found = folders.refresh(&CallContext::default()).await.map_err(|why| anyhow!("{why}"))?;
    ensure!(found.passages == passages, "{found:?}");
    Ok(found.indexed)
}

pub async fn first_start(trial: &mut Trial) -> Result<()> {
    write_documents(trial)?;
    let (folders, passages) = (folders(trial), trial.size);
    trial.time(start(&folders, passages)).await.map(drop)
}

pub async fn second_start(trial: &mut Trial) -> Result<()> {
    first_start(trial).await?;
    let (folders, passages) = (folders(trial), trial.size);
    let indexed = trial.time(start(&folders, passages)).await?;
    ensure!(indexed == 0, "{indexed} files were indexed again");
    Ok(())
}

pub async fn among_passages(trial: &mut Trial) -> Result<()> {
    write_documents(trial)?;
    let (folders, call) = (folders(trial), CallContext::default());
    start(&folders, trial.size).await?;
    let search = folders.retrieve(&call, "where was the order of case c7 packed", 5);
    let found = trial.time(async { search.await.map_err(|why| anyhow!("{why}")) }).await?;
    ensure!(found.first().is_some_and(|best| best.heading == "Case c7"), "{found:?}");
    Ok(())
}
