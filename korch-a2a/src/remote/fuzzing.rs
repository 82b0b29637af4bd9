//! A remote agent's answer without a connection, for the targets in `fuzz/`.

use a2a_pb::protojson_conv;
use korch_core::ToolOutput;
use serde_json::Value;

use super::task::TaskView;

/// The result of a call that these events answer.
pub fn output(events: impl IntoIterator<Item = Value>) -> Option<ToolOutput> {
    let mut task = TaskView::new();
    for event in events {
        task.apply(protojson_conv::from_value(event).ok()?).ok()?;
    }
    Some(task.into_output())
}
