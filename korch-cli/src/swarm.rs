//! From a path to a swarm whose servers run.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use korch::file::{Connected, SwarmFile};
use korch::mcp::Variables;
use korch::store::RunSummary;
use korch::{Launch, Runs, Secrets, Swarm};

use crate::exit::{CommandResult, Failure};
use crate::{interrupt, output};

/// The label of a run that holds its swarm file's absolute path.
pub const FILE_LABEL: &str = "file";
/// The label of a run that holds its `--model`.
pub const MODEL_LABEL: &str = "model";
/// The label, with its value, of a run whose objective is its swarm file's own.
pub const FILE_OBJECTIVE: (&str, &str) = ("objective_from", "file");

/// The environment, and `KORCH_BIN`, by which a file can start this very program as a server.
pub fn variables() -> Variables {
    let program = std::env::current_exe().ok();
    let program = program.iter().filter_map(|path| path.to_str());
    program.fold(Variables::from_env(), |variables, path| variables.with("KORCH_BIN", path))
}

/// Reads a swarm file. It needs no variable, and starts nothing.
pub fn read(path: &Path) -> Result<SwarmFile, Failure> {
    let file = SwarmFile::load(path)?.variables(variables());
    Ok(crate::store::FILE.get().into_iter().fold(file, SwarmFile::apart_from))
}

/// Reads a swarm file to run it, with `model` in place of its own, and checks what needs no server.
pub fn load(path: &Path, model: Option<&str>) -> Result<SwarmFile, Failure> {
    if model.is_some_and(|model| model.contains(korch::MASK)) {
        return Err(Failure::refused(
            "the name of the run's model holds a secret, so it was not stored; name it with --model",
        ));
    }
    let mut file = read(path)?;
    file.model = model.map(str::to_owned).or(file.model);
    file.check()?;
    Ok(file)
}

/// What a run's swarm is made from.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Source {
    pub file: PathBuf,
    pub model: Option<String>,
}

impl Source {
    /// `None` for a run that a program started.
    pub fn of(run: &RunSummary) -> Option<Self> {
        let label = |name| run.labels.get(name).filter(|value| !value.is_empty());
        Some(Self { file: label(FILE_LABEL)?.into(), model: label(MODEL_LABEL).cloned() })
    }

    pub fn load(&self) -> Result<SwarmFile, Failure> {
        load(&self.file, self.model.as_deref())
    }
}

/// The options of a command that makes a stored run's swarm again.
#[derive(clap::Args)]
pub struct SwarmChoice {
    /// The swarm file [default: the one that the run last used, as it is now]
    #[arg(long)]
    file: Option<PathBuf>,
    /// Use this in place of the file's `model` [default: the run's last --model, if it had one]
    #[arg(long)]
    model: Option<String>,
}

impl SwarmChoice {
    /// The run's swarm file, and the model that stands in for the file's own.
    pub fn load<'a>(
        &'a self,
        run: &'a RunSummary,
    ) -> Result<(SwarmFile, Option<&'a str>), Failure> {
        let path = self.file.as_deref().map_or_else(|| file_of(run), Ok)?;
        let model = self.model.as_ref().or(run.labels.get(MODEL_LABEL)).map(String::as_str);
        Ok((load(path, model)?, model))
    }
}

fn file_of(run: &RunSummary) -> Result<&Path, Failure> {
    let why = match run.labels.get(FILE_LABEL).map(Path::new) {
        Some(path) if path.is_file() => return Ok(path),
        Some(path) if path.to_string_lossy().contains(korch::MASK) => {
            "the path of its swarm file holds a secret, so it was not stored".into()
        }
        Some(path) => format!("its swarm file {} is gone", path.display()),
        None => "it was not started from a swarm file".into(),
    };
    Err(Failure::refused(format_args!("run {}: {why}; name one with --file", run.run_id)))
}

/// The run's swarm file with the run's model, if it can be read.
fn stored_file(run: &RunSummary) -> Option<SwarmFile> {
    let mut file = file_of(run).and_then(read).ok()?;
    file.model = run.labels.get(MODEL_LABEL).cloned().or(file.model);
    Some(file)
}

/// The store as this run's swarm would use it, if its file can be read: the file's secrets are
/// masked in decisions, and its `deny` rules refuse approvals.
pub fn runs_for(runs: &Runs, run: &RunSummary) -> Runs {
    let Some(file) = stored_file(run) else { return runs.clone() };
    let runs = runs.clone().masking(file.secrets());
    runs.checking(move |pause, decision| file.permissions.admit(pause, decision))
}

/// The secrets of a run's swarm file, as far as that can be read and its variables are set.
pub fn secrets_of(run: &RunSummary) -> Secrets {
    stored_file(run).map(|file| file.secrets()).unwrap_or_default()
}

/// Starts the file's servers, does the work with its swarm, and ends them again whatever happens.
pub async fn with_swarm(
    file: &SwarmFile,
    runs: Option<Runs>,
    work: impl AsyncFnOnce(&Swarm, &Connected) -> CommandResult,
) -> CommandResult {
    output::mask(file.secrets());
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
pub fn announce(connected: &Connected) {
    for (name, _) in connected.models().filter(|(_, model)| model.provider == "scripted") {
        output::note(format_args!(
            "note: the model `{name}` is scripted: its replies are written in the file, and no \
             real model is called (for one, add --model provider/name)"
        ));
    }
}

/// What `korch resume` needs to make a run's swarm again.
pub fn labels<'a>(
    file: &'a SwarmFile,
    model: Option<&'a str>,
) -> impl Iterator<Item = (&'static str, Cow<'a, str>)> {
    let path = file.path().map(|path| (FILE_LABEL, path.to_string_lossy()));
    path.into_iter().chain(model.map(|model| (MODEL_LABEL, model.into())))
}

/// Stores the [`labels`] with the run.
pub fn labelled(launch: Launch, file: &SwarmFile, model: Option<&str>) -> Launch {
    labels(file, model).fold(launch, |launch, (name, value)| launch.label(name, value))
}

/// Notes for `korch replay` that a new run's objective is the file's, if it is.
pub fn noting_objective(launch: Launch, is_from_file: bool) -> Launch {
    if is_from_file { launch.label(FILE_OBJECTIVE.0, FILE_OBJECTIVE.1) } else { launch }
}
