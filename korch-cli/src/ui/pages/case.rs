//! Saves a run as a case for `korch eval`.

use std::path::{Path, PathBuf};

use axum::extract::{Query, State};
use korch::Status;
use korch::evals::turns_up_to;
use korch::file::CasesFile;
use korch::store::RunSummary;
use maud::{Markup, html};
use parking_lot::Mutex;

use super::parts::{brief, form_problem, link, text};
use super::{Problem, Shared};
use crate::swarm::{self, Source};
use crate::ui::actions::Target;
use crate::ui::fields::Fields;
use crate::ui::reply::Done;

/// Two tabs that save at once must not each write the file without the other's case.
static WRITING: Mutex<()> = Mutex::new(());

/// Beside the run's swarm file, or the console's if it has none.
fn cases_file(run: &RunSummary, own: &Path) -> PathBuf {
    Source::of(run).as_ref().map_or(own, |it| &it.file).with_file_name("cases.yaml")
}

pub fn can_save(run: &RunSummary) -> bool {
    !run.is_rehearsal && !run.is_unstarted && run.status != Status::Running
}

pub fn dialog(run: &RunSummary, own: &Path) -> Markup {
    html! {
        dialog #save-case aria-labelledby="save-case-title" {
            form id={ "case-of-" (run.run_id) } method="post" action=(link("/run/case", &[("id", &run.run_id)])) {
                h2 #save-case-title { "Save as a case" }
                label { "Name" input name="name" required autocomplete="off" value=(brief(&run.objective, 60)); }
                p.muted {
                    "The run, with the turns before it, goes into " code { (text(&cases_file(run, own).to_string_lossy())) }
                    ". Say there what it should " code { "expect" } "."
                }
                (form_problem())
                .buttons.end { button type="button" data-closes { "Close" } button.primary { "Save" } }
            }
        }
    }
}

pub async fn save_case(
    State(console): Shared,
    Query(at): Query<Target>,
    form: Fields,
) -> Result<Done, Problem> {
    let run = console.runs.summary(&at.id).await?;
    let turns = turns_up_to(&swarm::runs_for(&console.runs, &run), &at.id).await?;
    let name = form.get("name").trim();
    let _alone = WRITING.lock();
    CasesFile::add(cases_file(&run, &console.file), name, &turns)?;
    Ok(Done::new(format_args!("Added the case {name} to cases.yaml")))
}
