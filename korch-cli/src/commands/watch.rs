use korch::{Event, EventKind};

use crate::exit::{CommandResult, Exit};
use crate::progress::Narrator;
use crate::store::StoreChoice;
use crate::{output, swarm};

/// Print a run's events, those so far and then each as it happens, until the run is at rest
///
/// It drives nothing, and stopping it stops nothing.
#[derive(clap::Args)]
pub struct Watch {
    /// The run's id
    run: String,
    /// Only the events after the one with this number
    #[arg(long, value_name = "SEQ")]
    after: Option<usize>,
    /// Print each event whole, as a line of JSON
    #[arg(long)]
    json: bool,
}

impl Watch {
    pub async fn execute(self, store: &StoreChoice) -> CommandResult {
        let runs = store.open().await?;
        output::mask(swarm::secrets_of(&runs.summary(&self.run).await?));
        let mut events = runs.subscribe(&self.run, self.after).await?;
        let mut narrator = Narrator::default();
        while let Some(event) = events.next_event().await? {
            if self.json {
                output::line(output::visible_json(&serde_json::to_string(&event)?))?;
            } else if let Some(line) = describe(&event, &mut narrator) {
                let seq = event.seq.map(|seq| seq.to_string()).unwrap_or_default();
                output::line(format_args!("{seq:>4} {line}"))?;
            }
        }
        Ok(Exit::Done)
    }
}

fn describe(event: &Event, narrator: &mut Narrator) -> Option<String> {
    match &event.kind {
        EventKind::RunStopped { status } => Some(format!("run {}: {status}", event.run)),
        EventKind::Warning { message } => Some(format!("warning: {}", output::one_line(message))),
        _ => narrator.describe(event),
    }
}
