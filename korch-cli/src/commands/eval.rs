use std::fs::File;
use std::io::BufWriter;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use korch::Swarm;
use korch::evals::{self, Progress, Variant};
use korch::file::{CasesFile, SwarmFile};

use crate::exit::{CommandResult, Exit, Failure};
use crate::store::StoreChoice;
use crate::swarm::{self, FILE_LABEL, FILE_OBJECTIVE, MODEL_LABEL};
use crate::{interrupt, output};

/// Run cases on the live model, with tools that answer from each case
#[derive(clap::Args)]
pub struct Eval {
    /// The cases file
    cases: PathBuf,
    /// The swarm file
    #[arg(long)]
    file: PathBuf,
    /// Run the cases on this swarm file too, and say whether --file is better or worse
    #[arg(long, value_name = "OTHER")]
    against: Option<PathBuf>,
    /// Use this in place of the `model` of --file: a key of `models`, or provider/name
    #[arg(long)]
    model: Option<String>,
    /// The model that judges [default: the cases file's `judge`, else the `model` that --file has]
    #[arg(long, value_name = "MODEL")]
    judge: Option<String>,
    /// Try each case so often
    #[arg(long, value_name = "N", default_value = "1")]
    repeat: NonZeroUsize,
    /// Have at most so many tries under way at once
    #[arg(long, value_name = "N", default_value = "8")]
    concurrency: NonZeroUsize,
    /// Begin anew, even if the last eval of these files was cut off
    #[arg(long)]
    fresh: bool,
    /// Write JUnit XML to this file
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Print the results as JSON, in place of the table
    #[arg(long)]
    json: bool,
    /// Show no progress
    #[arg(long, short)]
    quiet: bool,
}

impl Eval {
    pub async fn execute(self, store: &StoreChoice) -> CommandResult {
        let cases = CasesFile::load(&self.cases)?;
        let file = swarm::load(&self.file, self.model.as_deref())?;
        let other = self.against.as_ref().map(|path| swarm::load(path, None)).transpose()?;
        let runs = store.open().await?;
        swarm::with_swarm(&file, Some(runs.clone()), async |swarm, connected| {
            swarm::announce(connected);
            connected.warnings().iter().for_each(output::warn);
            let own = variant(&self.file, self.model.as_deref(), &file, swarm)?;
            let eval = self.configure(evals::Eval::new(own, cases.cases.clone()), &cases)?;
            let Some((path, other)) = self.against.as_ref().zip(other.as_ref()) else {
                return self.carry_out(eval, &cases).await;
            };
            swarm::with_swarm(other, Some(runs), async |swarm, connected| {
                connected.warnings().iter().for_each(output::warn);
                self.carry_out(eval.against(variant(path, None, other, swarm)?), &cases).await
            })
            .await
        })
        .await
    }

    fn configure(&self, eval: evals::Eval, cases: &CasesFile) -> Result<evals::Eval, Failure> {
        // With the swarms in it, so that an eval of others does not end one that was cut off.
        let mut name =
            format!("{}: {}", cases.path().unwrap_or(&self.cases).display(), self.file.display());
        name.extend(self.model.iter().map(|model| format!(" on {model}")));
        name.extend(self.against.iter().map(|other| format!(" against {}", other.display())));
        let mut eval = eval.name(name).fresh(self.fresh);
        eval = eval.repeat(self.repeat.get()).concurrency(self.concurrency.get());
        if cases.cases.iter().any(evals::Case::needs_judge) {
            // Without --model, so that the model on trial does not become the judge by the way.
            let file = swarm::read(&self.file)?;
            if let Some(judge) =
                self.judge.as_ref().or(cases.judge.as_ref()).or(file.model.as_ref())
            {
                eval =
                    eval.judge(file.gateway(judge).map_err(|why| {
                        Failure::refused(format_args!("the judge `{judge}`: {why}"))
                    })?);
            }
        }
        Ok(if self.quiet { eval } else { eval.on_progress(show) })
    }

    async fn carry_out(&self, eval: evals::Eval, cases: &CasesFile) -> CommandResult {
        eval.check().map_err(|mistake| cases.locate(&mistake))?;
        // Made first, so that a wrong path costs nothing and no earlier report is taken for this one.
        let junit = self.junit.as_ref().map(|path| {
            File::create(path)
                .map_err(|why| Failure::refused(format_args!("{}: {why}", path.display())))
        });
        let junit = junit.transpose()?;
        let ended = interrupt::unless_stopped(eval.into_future()).await;
        output::status(None);
        let results = ended
            .and_then(|results| results.map_err(Failure::failed))
            .inspect_err(|_| output::note("the same command goes on from here"))?;
        if let Some(file) = junit {
            results.write_junit(BufWriter::new(file)).map_err(Failure::failed)?;
        }
        if self.json { output::json(&results) } else { output::line(&results) }?;
        Ok(if results.passed() { Exit::Done } else { Exit::Failed })
    }
}

fn variant(
    path: &Path,
    model: Option<&str>,
    file: &SwarmFile,
    swarm: &Swarm,
) -> Result<Variant, Failure> {
    let model_note = model.map(|model| format!(" on {model}")).unwrap_or_default();
    let variant =
        Variant::new(format!("{}{model_note}", path.display()), swarm).version(&file.to_yaml()?);
    // A recording has those of the run that it was made from.
    let cleared = [FILE_LABEL, MODEL_LABEL, FILE_OBJECTIVE.0].map(|name| (name, "".into()));
    let labels = cleared.into_iter().chain(swarm::labels(file, model));
    Ok(labels.fold(variant, |variant, (name, value)| variant.label(name, value)))
}

fn show(Progress { done, total, case, swarm, scored, .. }: Progress<'_>) {
    let verdict = if scored.failures.is_empty() { "passed" } else { "FAILED" };
    let line = output::one_line(&format!("[{done}/{total}] {verdict} {case} ({swarm})"));
    if console::user_attended_stderr() { output::status(Some(&line)) } else { output::note(line) }
}
