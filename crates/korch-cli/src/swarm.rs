//! From a path to a swarm whose servers run.

use std::path::Path;

use korch::file::{Connected, SwarmFile};
use korch::mcp::Variables;
use korch::{Launch, Runs, Swarm};

use crate::exit::{Failure, Outcome};
use crate::{interrupt, output};

/// The label of a run that holds its swarm file's absolute path.
pub const FILE_LABEL: &str = "file";
/// The label of a run that holds its `--model`.
pub const MODEL_LABEL: &str = "model";

/// The environment, and `KORCH_BIN`, by which a file can start this very program as a server.
pub fn variables() -> Variables {
    let program = std::env::current_exe().ok();
    let program = program.iter().filter_map(|path| path.to_str());
    program.fold(Variables::from_env(), |variables, path| variables.with("KORCH_BIN", path))
}

/// Reads a swarm file. It needs no variable, and starts nothing.
pub fn read(path: &Path) -> Result<SwarmFile, Failure> {
    Ok(SwarmFile::load(path)?.variables(variables()))
}

/// Reads a swarm file to run it, with `model` in place of its own, and checks what needs no server.
pub fn load(path: &Path, model: Option<&str>) -> Result<SwarmFile, Failure> {
    let mut file = read(path)?;
    file.model = model.map(str::to_owned).or(file.model);
    file.check()?;
    Ok(file)
}

/// Starts the file's servers, does the work with its swarm, and ends them again whatever happens.
pub async fn with_swarm(
    file: &SwarmFile,
    runs: Option<Runs>,
    work: impl AsyncFnOnce(&Swarm, &Connected) -> Outcome,
) -> Outcome {
    let connected = interrupt::unless_stopped(file.connect()).await??;
    let outcome =
        match connected.build(|swarm| runs.into_iter().fold(swarm, |it, runs| it.store(runs))) {
            Ok(swarm) => {
                output::mask(swarm.secrets());
                work(&swarm, &connected).await
            }
            Err(error) => {
                connected.warnings().iter().for_each(output::warn);
                Err(error.into())
            }
        };
    connected.close().await;
    outcome
}

/// Says what a person should know before a swarm first runs.
pub fn announce(swarm: &Swarm, connected: &Connected) {
    for (name, _) in connected.models().filter(|(_, model)| model.provider == "scripted") {
        output::note(format_args!(
            "note: the model `{name}` is scripted: its replies are written in the file, and no \
             real model is called (for one, add --model provider/name)"
        ));
    }
    let unguarded = connected.unguarded_tools(swarm);
    if !unguarded.is_empty() {
        output::note(format_args!(
            "note: these tools do not say whether they change anything, and will run unasked: {}. \
             Name them under `permissions`, in `ask` or `allow`",
            unguarded.join(", ")
        ));
    }
}

/// Stores with the run what `korch resume` needs to make its swarm again.
pub fn labelled(launch: Launch, file: &SwarmFile, model: Option<&str>) -> Launch {
    let path = file.path().map(|path| (FILE_LABEL, path.to_string_lossy()));
    let labels = path.into_iter().chain(model.map(|model| (MODEL_LABEL, model.into())));
    labels.fold(launch, |launch, (name, value)| launch.label(name, value))
}
