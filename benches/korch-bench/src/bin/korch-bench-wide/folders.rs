//! Agents that work with folders: skills and a workspace.

use std::fs;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use korch::prelude::*;
use korch::{Message, Skills, Workspace};

use super::Trial;
use super::stage::{prose, swarm, worker};

/// A model that makes these calls of one tool, one after another.
fn calling(tool: &str, calls: impl Iterator<Item = Value>) -> ScriptedGateway {
    calls.fold(ScriptedGateway::new(), |model, args| model.call(tool, args)).say("done")
}

/// Checks that just so many of the run's results hold the text.
fn check_results(run: &Run, text: &str, expected: usize) -> Result<()> {
    let holds =
        |message: &&Message| matches!(message, Message::Tool(_)) && message.text().contains(text);
    let found = run.transcript("clerk").iter().filter(holds).count();
    ensure!(found == expected, "{found} results hold `{text}`, not {expected}");
    Ok(())
}

pub async fn skills(trial: &mut Trial) -> Result<()> {
    let (folder, count) = (trial.folder.clone(), trial.size);
    for name in (0..count).map(|number| format!("task-{number}")) {
        fs::create_dir(folder.join(&name))?;
        let head = format!("---\nname: {name}\ndescription: Use for {name}.\n---\n");
        fs::write(folder.join(name).join("SKILL.md"), head + "Round up.\n" + &prose(2000))?;
    }
    let model = calling("load_skill", (0..count).map(|n| json!({"name": format!("task-{n}")})));
    let load = async {
        let clerk = worker("clerk").capability(Skills::load([folder])?);
        Ok(swarm(model).add(clerk).build()?.run("Learn.").await?)
    };
    check_results(&trial.time(load).await?, "Round up.", count)
}

/// So many files of 2 kB, 100 to a folder, each of which has its number.
fn tree(trial: &Trial, files: usize) -> Result<PathBuf> {
    let root = trial.folder.join("repo");
    for number in 0..files {
        fs::create_dir_all(root.join((number / 100).to_string()))?;
        fs::write(root.join(file(number)), format!("{}\nneedle {number};\n", prose(2000)))?;
    }
    Ok(root)
}

fn file(number: usize) -> String {
    format!("{}/{number}.txt", number / 100)
}

async fn work(trial: &mut Trial, files: usize, model: ScriptedGateway) -> Result<Run> {
    let swarm = swarm(model)
        .toolset(Workspace::builder(tree(trial, files)?).open()?)
        .add(worker("clerk").tools(["workspace__*"]))
        .on_pause(async |_, _| Decision::Approve)
        .build()?;
    trial.time(async { Ok(swarm.run("Work.").await?) }).await
}

pub async fn grep(trial: &mut Trial) -> Result<()> {
    let last = trial.size - 1;
    let model =
        calling("workspace__grep", [json!({"pattern": format!("needle {last};")})].into_iter());
    check_results(&work(trial, trial.size, model).await?, &file(last), 1)
}

pub async fn edits(trial: &mut Trial) -> Result<()> {
    let edit = |number| json!({"path": file(number), "old": "needle", "new": "thread"});
    let _run =
        work(trial, trial.size, calling("workspace__edit_file", (0..trial.size).map(edit))).await?;
    for number in 0..trial.size {
        let text = fs::read_to_string(trial.folder.join("repo").join(file(number)))?;
        ensure!(text.ends_with(&format!("thread {number};\n")), "file {number} was not edited");
    }
    Ok(())
}

pub async fn commands(trial: &mut Trial) -> Result<()> {
    let command = |number| json!({"command": format!("echo said {number}")});
    let model = calling("workspace__shell", (0..trial.size).map(command));
    check_results(&work(trial, 1, model).await?, "said ", trial.size)
}
