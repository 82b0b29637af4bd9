//! The tool `todo`: a list of tasks in the run's shared state.

use korch_core::{CallContext, Connector, ErrorCode, ToolError};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(super) const TODO: &str = "todo";

/// Keep a list of tasks, which the other agents share. It gives the list as it then stands; with no
/// arguments it changes nothing.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Changes {
    /// New tasks.
    add: Vec<String>,
    /// The numbers of the tasks that are now being worked on.
    start: Vec<u32>,
    /// The numbers of the tasks that are done.
    done: Vec<u32>,
    /// The numbers of the tasks that are no longer wanted.
    remove: Vec<u32>,
}

#[derive(Default, Serialize, Deserialize)]
struct List {
    tasks: Vec<Task>,
    /// A removed task's number is not used again, since another agent may still mean that one.
    last_id: u32,
}

#[derive(Serialize, Deserialize)]
struct Task {
    id: u32,
    text: String,
    status: Status,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Status {
    Open,
    Started,
    Done,
}

impl List {
    /// Makes all the changes, or none and names a task that is not there.
    fn change(&mut self, Changes { add, start, done, remove }: &Changes) -> Result<(), u32> {
        let new = self.last_id + 1..=self.last_id.saturating_add(add.len() as u32);
        let is_known =
            |id: &&u32| new.contains(id) || self.tasks.iter().any(|task| task.id == **id);
        if let Some(unknown) = start.iter().chain(done).chain(remove).find(|id| !is_known(id)) {
            return Err(*unknown);
        }
        self.last_id = *new.end();
        self.tasks.extend(new.zip(add).map(|(id, text)| Task {
            id,
            text: text.clone(),
            status: Status::Open,
        }));
        self.tasks.retain(|task| !remove.contains(&task.id));
        for task in &mut self.tasks {
            if done.contains(&task.id) {
                task.status = Status::Done;
            } else if start.contains(&task.id) {
                task.status = Status::Started;
            }
        }
        Ok(())
    }

    fn show(&self) -> String {
        let line = |task: &Task| {
            let status = match task.status {
                Status::Open => "open",
                Status::Started => "started",
                Status::Done => "done",
            };
            format!("{}. [{status}] {}", task.id, task.text)
        };
        match &self.tasks[..] {
            [] => "The list is empty.".into(),
            tasks => tasks.iter().map(line).collect::<Vec<_>>().join("\n"),
        }
    }
}

pub(super) fn todo() -> Connector {
    let change = async |call: CallContext, changes: Changes| {
        let changed = call.update_state(TODO, |list: &mut List| list.change(&changes)).await?;
        let list = call.state::<List>(TODO).await?.show();
        changed.map(|()| list.clone()).map_err(|id| {
            let why = format!("there is no task {id}, so nothing was changed. The list:\n{list}");
            ToolError::with_code(ErrorCode::ToolInvalidArguments, why)
        })
    };
    // A call's update is made once, however often the call is tried.
    Connector::with_context(TODO, change).idempotent()
}
