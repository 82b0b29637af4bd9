//! Takes one seed's run to its end: uncut, from each cut, from each fork, and as a replay.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::StreamExt;
use korch_core::ErrorCode;
use korch_swarm::journal::{Entry, Path, Record, StepKind};
use korch_swarm::{
    Decision, Error, Launch, PauseKind, Recording, Report, Run, Status, Store, Swarm, SwarmBuilder,
};

use super::cast::Trouble;
use super::world::{Moment, State, World};
use super::{Tally, roll, swarms};

const RUN: &str = "run";

type Checked<T = ()> = Result<T, String>;

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
enum Cut {
    KilledBefore,
    KilledAfter,
    PowerLost,
    Failed,
    FailedButLanded,
    ShutDown,
}

/// A run that has come to its end, and the world that it left.
struct Ended {
    recording: Recording,
    report: Report,
    world: State,
}

struct Trial {
    world: World,
    builder: SwarmBuilder,
    swarm: Swarm,
    tally: Tally,
}

/// Tries one in so many of the cuts and forks.
pub async fn explore(seed: u64, one_in: u64) -> Checked<Tally> {
    let world = World::new(seed);
    let builder = swarms::draw(&world);
    let swarm = builder.clone().store(world.clone()).build().unwrap();
    let mut trial = Trial { world, builder, swarm, tally: Tally::new() };
    trial.begin(0);
    let uncut = trial.finish(None).await.map_err(|why| format!("uncut: {why}"))?;
    let mut export = Vec::new();
    uncut.recording.export(&mut export).unwrap();
    if String::from_utf8(export).unwrap().parse().as_ref() != Ok(&uncut.recording) {
        return Err("its export reads back as another run".into());
    }

    for write in 0..uncut.world.moments.len() {
        use Cut::{Failed, FailedButLanded, KilledAfter, KilledBefore, PowerLost, ShutDown};
        let cuts = [KilledBefore, KilledAfter, PowerLost, Failed, FailedButLanded, ShutDown];
        for cut in cuts.into_iter().filter(|cut| roll((cut, write, seed)).is_multiple_of(one_in)) {
            let checked = trial.cut(&uncut, write, cut).await;
            checked.map_err(|why| format!("{cut:?} at write {write}: {why}"))?;
        }
    }
    let steps = 0..=uncut.recording.steps().len();
    for step in steps.filter(|step| roll((step, seed)).is_multiple_of(one_in)) {
        trial.fork(&uncut, step).await.map_err(|why| format!("fork at {step}: {why}"))?;
    }
    Ok(trial.tally)
}

impl Trial {
    fn count(&mut self, what: &'static str) {
        *self.tally.entry(what).or_default() += 1;
    }

    fn begin(&self, timing: u64) {
        let mut state = self.world.state();
        *state = State::default();
        (state.timing, state.outage) = (timing, self.world.trouble() == Trouble::Outage);
    }

    /// Makes the world what a crash at this moment of a run would have left.
    async fn crash(&mut self, run: &Ended, moment: Moment, cut: Cut, timing: u64) {
        self.begin(timing);
        let kept = &run.world.journal[..match cut {
            Cut::KilledAfter => moment.after,
            Cut::PowerLost => moment.synced,
            _ => moment.before,
        }];
        if !kept.is_empty() {
            self.world.kept().create(RUN, kept.to_vec()).await.unwrap();
        }
        let mut state = self.world.state();
        state.restore(kept, moment.synced);
        (state.deeds, state.outage) = (run.world.deeds[..moment.deeds].to_vec(), moment.outage);
        drop(state);
        self.count("cut");
    }

    async fn cut(&mut self, uncut: &Ended, write: usize, cut: Cut) -> Checked {
        let die = roll((self.world.seed, write, cut));
        if let Cut::Failed | Cut::FailedButLanded | Cut::ShutDown = cut {
            let grace = Duration::from_secs(die % 2);
            self.begin(0);
            match cut {
                Cut::ShutDown => self.world.state().stop = Some((write, grace)),
                _ => self.world.state().failing = Some((write, cut == Cut::FailedButLanded)),
            }
            let ended = self.finish(None).await?;
            if ended.world.failing.is_none() && ended.world.stop.is_none() {
                self.count("cut");
            }
            // Nobody is asked while a run stops, so a call with a question cannot finish.
            let had_time = cut == Cut::ShutDown && !grace.is_zero() && !ended.saw("live_question");
            if had_time && ended.saw("in_doubt") {
                return Err("a call that had time to finish was cut off".into());
            }
            return ended.agrees_with(uncut);
        }
        self.crash(uncut, uncut.world.moments[write], cut, die).await;
        let ended = self.finish(None).await?;
        ended.agrees_with(uncut)?;

        // Now and then the resume is cut off too, or the person lets nothing in doubt run again.
        if die.is_multiple_of(8) && !ended.world.moments.is_empty() {
            let moment = ended.world.moments[roll(die) as usize % ended.world.moments.len()];
            self.crash(&ended, moment, cut, roll(die)).await;
            self.count("second_cut");
            let checked = self.finish(None).await.and_then(|again| again.agrees_with(uncut));
            checked.map_err(|why| format!("cut again at record {}: {why}", moment.before))?;
        } else if die % 8 == 1 && ended.saw("in_doubt") {
            self.crash(uncut, uncut.world.moments[write], cut, die).await;
            self.world.state().cautious = true;
            self.finish(None).await.map_err(|why| format!("with a cautious person: {why}"))?;
        }
        Ok(())
    }

    async fn fork(&mut self, original: &Ended, step: usize) -> Checked {
        self.begin(step as u64);
        let (store, records) = (self.world.kept(), original.recording.records());
        store.create("original", records.to_vec()).await.unwrap();
        let fork = self.finish(Some(self.swarm.fork("original", step).id(RUN))).await?;
        self.count("fork");
        if store.read("original", 0).await.unwrap() != records {
            return Err("the original has changed".into());
        }
        // Each gated call has been checked against the fork's own journal, so it remains to show
        // that the fork was given no later decision, and none that it could still act on.
        let end = step.checked_sub(1).map_or(0, |last| original.recording.steps()[last].record);
        let (given, own) = fork.world.journal.split_at(fork.world.moments[0].after);
        for record in given.iter().filter(|record| matches!(record.entry, Entry::Decided { .. })) {
            let goes_on = own.iter().any(|new| {
                (&new.path, new.step) == (&record.path, record.step) && new.entry == Entry::Started
            });
            if goes_on || !records[..end].contains(record) {
                return Err(format!("it was given {record:?}"));
            }
        }
        fork.agrees_with(original)
    }

    /// Resumes and decides until the run has ended, and checks all that needs no other run.
    async fn finish(&mut self, first: Option<Launch>) -> Checked<Ended> {
        let driven = tokio::time::timeout(Duration::from_secs(60), self.drive(first)).await;
        let report = driven.map_err(|_| "the run hangs")??;
        let runs = self.swarm.runs().unwrap();
        if runs.report(RUN).await.as_ref() != Ok(&report) {
            return Err(format!("the store does not report {report:?}"));
        }
        let recording = runs.recording(RUN).await.unwrap();
        let world = std::mem::take(&mut *self.world.state());
        if let Some(fault) = world.faults.first() {
            return Err(fault.clone());
        }
        if world
            .model_calls
            .iter()
            .any(|(mark, stored)| *stored > 0 && *stored >= world.replies_marked(mark))
        {
            return Err("a finished model call was repeated".into());
        }
        self.count(report.status.as_str());
        let sights = world.journal.iter().flat_map(|record| [sight(record), place(record)]);
        sights.flatten().collect::<BTreeSet<_>>().into_iter().for_each(|what| self.count(what));
        let ended = Ended { recording, report, world };
        self.replay(&ended).await.map(|()| ended)
    }

    async fn launch(&self, launch: Launch) -> Result<Run, Error> {
        let Some((_, grace)) = self.world.state().stop else { return launch.await };
        let mut handle = launch.start().await?;
        tokio::select! {
            biased;
            () = self.world.time_to_stop.notified() => {}
            _ = handle.by_ref().count() => return Ok(handle.await),
        }
        self.world.state().stop = None;
        Ok(handle.shutdown(grace).await)
    }

    async fn drive(&self, mut first: Option<Launch>) -> Checked<Report> {
        let runs = self.swarm.runs().unwrap();
        for _ in 0..1000 {
            let launch = match (first.take(), runs.summary(RUN).await) {
                (Some(first), _) => first,
                (None, Ok(_)) => self.swarm.resume(RUN),
                (None, Err(_)) => self.swarm.run("Do the job").id(RUN),
            };
            let run = match self.launch(launch).await {
                Err(error) if error.code == ErrorCode::StoreFailed => continue,
                launched => launched.map_err(|error| error.to_string())?,
            };
            match (run.status(), run.error().map(|error| error.code)) {
                (Status::Failed, Some(ErrorCode::StoreFailed)) | (Status::Interrupted, None) => {}
                (_, Some(ErrorCode::ResumeDiverged)) => return Err(format!("{:?}", run.error())),
                (Status::Failed, _) if std::mem::take(&mut self.world.state().outage) => {}
                (Status::Failed | Status::Completed, _) => return Ok(run.report().clone()),
                (Status::Paused, _) if !run.pauses().is_empty() => {
                    // Some are left for later, and a decision that the store fails is made again.
                    let skipped = self.world.state().timing as usize % run.pauses().len();
                    for pause in &run.pauses()[skipped..] {
                        match runs.decide(RUN, pause, self.world.decision(pause)).await {
                            Err(error) if error.code == ErrorCode::StoreFailed => {}
                            decided => decided.map_err(|error| error.to_string())?,
                        }
                    }
                }
                _ => return Err(format!("it came to rest as {:?}", run.report())),
            }
        }
        Err("it never ends".into())
    }

    async fn replay(&mut self, ended: &Ended) -> Checked {
        let replay = self.builder.clone().replay(ended.recording.clone()).unwrap();
        let replayed = tokio::time::timeout(Duration::from_secs(60), replay.into_future()).await;
        let replayed =
            replayed.map_err(|_| "the replay hangs")?.map_err(|error| error.to_string())?;
        self.count("replay");
        let state = self.world.state();
        if !state.deeds.is_empty() || !state.model_calls.is_empty() {
            return Err("the replay made a call".into());
        }
        same_end(replayed.report(), ended).map_err(|why| format!("in the replay {why}"))
    }
}

fn same<T: PartialEq + std::fmt::Debug>(what: &str, found: T, expected: T) -> Checked {
    if found == expected {
        Ok(())
    } else {
        Err(format!("the {what} is {found:?}, not {expected:?}"))
    }
}

fn same_end(found: &Report, ended: &Ended) -> Checked {
    let (mut found, expected) = (found.clone(), &ended.report);
    same("error", &found.error, &expected.error)?;
    same("list of outputs", &found.outputs, &expected.outputs)?;
    // When an agent fails, how far the calls beside the failing one have come is a matter of timing.
    if ended.saw("went_on_without") && ended.has_failed_delegate() {
        found.usage = expected.usage;
    }
    if expected.status == Status::Completed { same("report", &found, expected) } else { Ok(()) }
}

impl Ended {
    fn saw(&self, what: &str) -> bool {
        self.world.journal.iter().any(|record| sight(record) == Some(what))
    }

    fn has_failed_delegate(&self) -> bool {
        let mut records = self.world.journal.iter();
        records.any(|it| matches!(it.entry, Entry::Failed(_)) && it.path.as_str().contains('/'))
    }

    /// The finished steps, in an order that timing cannot change. It does decide how far the calls
    /// beside a failing one have come, so the steps of an agent that failed are left out.
    fn steps(&self) -> Vec<(&Path, u32, StepKind)> {
        let failed = self.world.journal.iter().filter(|it| sight(it) == Some("went_on_without"));
        let failed: BTreeSet<_> = failed.map(|record| record.path.as_str()).collect();
        let keyed = self.recording.steps().into_iter().map(|step| {
            let record = &self.recording.records()[step.record];
            (&record.path, record.step, step.kind)
        });
        let mut steps: Vec<_> =
            keyed.filter(|(path, ..)| !path.outward().any(|it| failed.contains(it))).collect();
        steps.sort_by_key(|(path, step, _)| (*path, *step));
        steps
    }

    fn agrees_with(&self, uncut: &Self) -> Checked {
        if uncut.report.status == Status::Completed && self.report.status == Status::Completed {
            let (found, expected) = (self.steps(), uncut.steps());
            found
                .iter()
                .zip(&expected)
                .try_for_each(|(found, expected)| same("step", found, expected))?;
            same("number of steps", found.len(), expected.len())?;
        }
        same_end(&self.report, uncut)
    }
}

/// What a record shows the run to have come across.
fn sight(record: &Record) -> Option<&'static str> {
    Some(match &record.entry {
        Entry::Paused(pause) => match pause.kind {
            _ if pause.live => "live_question",
            PauseKind::Approval => "approval",
            PauseKind::Review => "review",
            PauseKind::InDoubt => "in_doubt",
            _ => "question",
        },
        Entry::Decided { decision, .. } => match **decision {
            Decision::Approve => "approve",
            Decision::ApproveWith(_) => "approve_with",
            Decision::Reject(_) => "reject",
            _ => "answer",
        },
        Entry::Result(settled) if settled.result.error.is_none() => {
            match settled.result.tool.split_once("_to_")?.0 {
                "transfer" => "handoff",
                _ => "delegation",
            }
        }
        Entry::Named(name) if name.starts_with("branch") => "branch",
        Entry::Named(name) if name.contains("nested") => "nested",
        Entry::Ended(ending) if ending.error.is_some() => "went_on_without",
        Entry::Shed(_) => "shed",
        Entry::Replaced { .. } => "replaced",
        Entry::Spent(_) => "spent",
        Entry::Instructed(_) => "instructed",
        Entry::Screened(Some(_)) => "screened",
        Entry::Faulted(_) => "faulted",
        Entry::Value(_) => "value",
        _ => return None,
    })
}

fn place(record: &Record) -> Option<&'static str> {
    let path = matches!(record.entry, Entry::Began(_)).then(|| record.path.as_str())?;
    [('[', "item"), ('#', "round")]
        .into_iter()
        .find(|(sign, _)| path.contains(*sign))
        .map(|(_, what)| what)
}
