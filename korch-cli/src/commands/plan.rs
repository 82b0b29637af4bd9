use std::path::PathBuf;

use korch::ErrorCode;

use crate::exit::{CommandResult, Exit, Failure};
use crate::{interrupt, output, swarm};

/// Have a model design a swarm from a file's tools, and print it as a swarm file. Nothing of it runs
#[derive(clap::Args)]
pub struct Plan {
    /// What the swarm is to do
    objective: String,
    /// The swarm file whose models, servers, permissions and limits the plan keeps
    #[arg(long, default_value = "swarm.yaml")]
    file: PathBuf,
    /// Use this in place of the file's `model`: a key of `models`, or provider/name
    #[arg(long)]
    model: Option<String>,
}

impl Plan {
    pub async fn execute(self) -> CommandResult {
        let mut file = swarm::read(&self.file)?;
        file.model = self.model.or(file.model);
        let connected = interrupt::unless_stopped(file.connect()).await??;
        connected.warnings().iter().for_each(output::warn);
        let plan = interrupt::unless_stopped(connected.plan(&self.objective)).await;
        connected.close().await;
        let plan = plan?.map_err(|error| match error.code {
            ErrorCode::Invalid => Failure::refused(error),
            _ => Failure::failed(error),
        })?;
        output::product(&plan.to_yaml()?)?;
        let base = self.file.display();
        output::note(format_args!(
            "Read the plan before you run it. Its relative paths are those of {base}, so save it in that folder."
        ));
        Ok(Exit::Done)
    }
}
