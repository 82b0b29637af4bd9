//! Takes one seed's run to its end: uncut, from each cut, from each fork, and into follow-ups.

use std::sync::Arc;
use std::time::Duration;

use korch_journal::store::Durability;
use korch_journal::{
    AgentEntry, Edit, Entry, ModelEntry, Repeat, Report, Status, StepEntry, StepKey, StepKind,
};

use crate::check::{Checked, ensure, same, same_list};
use crate::dice::roll;
use crate::journal::{Journal, Try};
use crate::judge::Judge;
use crate::sights::Tally;
use crate::store::{Access, Setting, at_once};
use crate::trial::{Beginning, Ended, Trial};
use crate::world::{Climate, Mishap, Moment, Person};

const RUN: &str = "run";

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
enum Cut {
    Crash(Crash),
    Live(Mishap),
}

/// How a process ends at a write.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
enum Crash {
    KilledBefore,
    KilledAfter,
    PowerLost,
}

/// What is done to each seed.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    pub climate: Climate,
    pub setting: Setting,
    pub choice: Choice,
}

/// Which cuts and forks are tried.
#[derive(Clone, Copy, Debug)]
pub enum Choice {
    /// As many as take about so many writes together: all of a small swarm's, some of a large one's.
    Effort(u64),
    /// The cuts that take this rare course.
    Course(&'static str),
}

fn cuts(Plan { climate, setting, .. }: Plan, die: u64) -> Vec<Cut> {
    use Mishap::{JobRestarts, WorkerDies, WorkerIsCutOff, WorkerStops};
    let is_on_engine = setting == Setting::Engine;
    let cancelled =
        |by_handle, seconds| Mishap::Cancelled { by_handle, after: Duration::from_secs(seconds) };
    let mut mishaps = vec![Mishap::WriteFails { lands: false }, Mishap::WriteFails { lands: true }];
    if is_on_engine {
        mishaps.extend([WorkerDies, WorkerIsCutOff, WorkerStops, JobRestarts]);
    } else {
        mishaps.push(Mishap::ShutDown { grace: Duration::from_secs(die % 2) });
    }
    mishaps.push(cancelled(die % 4 < 2, 0));
    if climate == Climate::Rough {
        mishaps.extend([cancelled(false, 1), cancelled(true, 1), cancelled(die % 4 >= 2, 4)]);
    }
    let crashes = [Crash::KilledBefore, Crash::KilledAfter, Crash::PowerLost];
    crashes.map(Cut::Crash).into_iter().chain(mishaps.into_iter().map(Cut::Live)).collect()
}

pub async fn explore(seed: u64, plan: Plan) -> Checked<Tally> {
    // Whatever the setting, a run has to end as it does in one process with a store in memory.
    let mut trial = Trial::new(seed, plan.climate, Setting::Memory);
    let mut uncut = trial.uncut().await.map_err(|why| format!("uncut: {why}"))?;
    if plan.setting != Setting::Memory {
        trial.setting = plan.setting;
        let there = trial.uncut().await.and_then(|it| trial.compare(&it, &uncut).map(|()| it));
        uncut = there.map_err(|why| format!("uncut, in its setting: {why}"))?;
    }
    let writes = uncut.world.moments.len() as u64;
    let one_in = match plan.choice {
        Choice::Effort(effort) => (writes * writes * cuts(plan, 0).len() as u64).div_ceil(effort),
        Choice::Course(_) => u64::MAX,
    };
    for write in 0..uncut.world.moments.len() {
        for cut in cuts(plan, roll((write, seed))) {
            let is_chosen = match plan.choice {
                Choice::Effort(_) => roll((cut, write, seed)).is_multiple_of(one_in),
                Choice::Course(course) => rare_course(&uncut, write, cut) == Some(course),
            };
            if is_chosen {
                let checked = match cut {
                    Cut::Crash(crash) => trial.resume_after(crash, &uncut, write).await,
                    Cut::Live(mishap) => trial.go_through(mishap, &uncut, write).await,
                };
                checked.map_err(|why| format!("{cut:?} at write {write}: {why}"))?;
            }
        }
    }
    // A run has far fewer forks than cuts.
    let steps = 0..=uncut.recording.steps().len();
    for step in steps.filter(|step| roll((step, seed)).is_multiple_of(one_in.div_ceil(3))) {
        trial.fork(&uncut, step).await.map_err(|why| format!("fork at {step}: {why}"))?;
    }
    if !uncut.report.in_doubt.is_empty() || roll(seed).is_multiple_of(4) {
        trial.follow_up(uncut).await.map_err(|why| format!("follow-up: {why}"))?;
    }
    Ok(trial.tally)
}

impl Trial {
    async fn uncut(&mut self) -> Checked<Ended> {
        self.begin(Judge { run: RUN, ..Judge::default() }, &[], 0);
        let uncut = self.finish(Beginning::New).await?;
        let mut export = Vec::new();
        uncut.recording.export(&mut export).unwrap();
        let read_back = String::from_utf8(export).unwrap().parse();
        ensure(read_back.as_ref() == Ok(&uncut.recording), || {
            "its export reads back as another run".into()
        })?;
        Ok(uncut)
    }

    /// A summary keeps what people have said word for word, so there a result that a person gives
    /// is not as good as the tool's own.
    fn let_person_look_up(&self, uncut: &Ended) {
        if self.world.climate == Climate::Calm && !uncut.sights.contains("spent") {
            self.world.state().person = Person::LooksItUp;
        }
    }

    async fn go_through(&mut self, mishap: Mishap, uncut: &Ended, write: usize) -> Checked {
        self.begin(Judge { run: RUN, ..Judge::default() }, &[], 0);
        self.let_person_look_up(uncut);
        self.world.state().mishap = Some((write, mishap));
        let ended = self.finish(Beginning::New).await?;
        if ended.world.mishap.is_none() {
            self.count("cut");
            self.count(name_of(mishap));
        }
        let has_grace = match mishap {
            Mishap::ShutDown { grace } => !grace.is_zero(),
            _ => mishap == Mishap::WorkerStops,
        };
        // Nobody is asked while a run stops, so a call with a question cannot finish.
        let had_time = has_grace
            && self.world.climate == Climate::Calm
            && !ended.sights.contains("live_question");
        ensure(!(had_time && ended.sights.contains("in_doubt")), || {
            "a call that had time to finish was cut off".into()
        })?;
        if ended.report.status != Status::Cancelled {
            return self.compare(&ended, uncut);
        }
        if roll((self.world.seed, write)).is_multiple_of(16) {
            self.follow_up(ended).await.map_err(|why| format!("follow-up: {why}"))?;
        }
        Ok(())
    }

    /// Makes the world what a crash at this moment of a run would have left.
    fn crash(&mut self, run: &Ended, moment: Moment, crash: Crash, timing: u64) {
        let kept = &run.world.judge.journal.records[..match crash {
            Crash::KilledBefore => moment.before,
            Crash::KilledAfter => moment.after,
            Crash::PowerLost => moment.synced,
        }];
        let all_synced = Durability::of(&kept[moment.synced..]) == Durability::Disk;
        let synced = if all_synced { kept.len() } else { moment.synced };
        let journal = Journal::of(kept);
        // A read-only call leaves no trace, so its step may be lost and another call take its key.
        let mut deeds = run.world.judge.deeds[..moment.deeds].to_vec();
        deeds
            .retain(|deed| journal.tries.iter().any(|it| it.nth == deed.nth && it.key == deed.key));
        let judge = Judge { run: RUN, journal, synced, deeds, ..Judge::default() };
        self.begin(judge, &[(RUN, kept)][..usize::from(!kept.is_empty())], timing);
        self.world.state().outage = moment.outage;
        self.count("cut");
    }

    async fn resume_after(&mut self, crash: Crash, uncut: &Ended, write: usize) -> Checked {
        let die = roll((self.world.seed, write, crash));
        let moment = uncut.world.moments[write];
        self.crash(uncut, moment, crash, die);
        self.let_person_look_up(uncut);
        let ended = self.finish(Beginning::New).await?;
        self.compare(&ended, uncut)?;

        // Now and then the resume is cut off too, or the person lets nothing in doubt run again.
        if die.is_multiple_of(8) && !ended.world.moments.is_empty() {
            let moment = ended.world.moments[roll(die) as usize % ended.world.moments.len()];
            self.crash(&ended, moment, crash, roll(die));
            self.let_person_look_up(uncut);
            self.count("second_cut");
            let again = self.finish(Beginning::New).await;
            let checked = again.and_then(|again| self.compare(&again, uncut));
            checked.map_err(|why| format!("cut again at record {}: {why}", moment.before))?;
        } else if die % 8 == 1 && ended.sights.contains("in_doubt") {
            self.crash(uncut, moment, crash, die);
            self.world.state().person = Person::Refuses;
            let refused = self.finish(Beginning::New).await;
            refused.map_err(|why| format!("with a person who refuses: {why}"))?;
        }
        Ok(())
    }

    async fn fork(&mut self, original: &Ended, step: usize) -> Checked {
        let records = &original.world.judge.journal.records[..];
        let copy = Journal::of(original.recording.fork("fork".into(), step).unwrap().records());
        self.begin(original.world.judge.of_fork("fork", &copy), &[(RUN, records)], step as u64);
        self.let_person_look_up(original);
        let store = self.world.kept();
        let fork = self.finish(Beginning::Fork(RUN, step)).await?;
        self.count("fork");
        same_list("original's record", &at_once(store.read(RUN, 0, usize::MAX)).unwrap(), records)?;

        let shown = original.recording.steps();
        let copied = fork.recording.steps().into_iter().take(step);
        let copied: Vec<_> = copied.map(|it| (it.key(), it.kind)).collect();
        let wanted: Vec<_> = shown[..step].iter().map(|it| (it.key(), it.kind.clone())).collect();
        same_list("copied step", &copied, &wanted)?;

        // Each gated call has been checked against the fork's own journal, so it remains to show
        // that the fork was given no later decision, and none that it could still act on.
        let ends = original.recording.changes().enumerate().filter(|(_, it)| it.1.step.is_some());
        let end = ends.take(step).last().map_or(0, |(position, _)| position);
        let journal = &fork.world.judge.journal;
        for given in journal.decided.iter().filter(|it| it.position < copy.len()) {
            let mut own = journal.tries.iter().filter(|it| it.started > copy.len());
            let goes_on = own.any(|it| it.is_call && it.step == given.pause.key());
            let record = &journal.records[given.position];
            ensure(!goes_on && records[..end].contains(record), || {
                format!("it was given {record:?}")
            })?;
        }
        self.compare(&fork, original)
    }

    /// Goes on twice with the conversations of a run, however it has ended.
    async fn follow_up(&mut self, first: Ended) -> Checked {
        let mut chain = vec![first];
        for run in ["second", "third"] {
            let latest = chain.last().unwrap();
            self.count(match latest.report.status {
                Status::Failed => "after_failure",
                Status::Cancelled => "after_cancellation",
                _ => "follow_up",
            });
            let judges = chain.iter().map(|ended| &ended.world.judge);
            let stored: Vec<_> = judges.map(|it| (it.run, &it.journal.records[..])).collect();
            self.begin(latest.world.judge.of_follow_up(run), &stored, 1);
            let ended = self.finish(Beginning::After(latest.world.judge.run)).await?;
            chain.push(ended);
        }
        Ok(())
    }

    /// Checks that a run has taken the same steps as the uncut one, and has the same report.
    ///
    /// Timing decides which of two calls that overlap is the first to be in doubt, and so what a
    /// person is asked and a model is told. Where that has a part, only the judge has a say.
    fn compare(&mut self, ended: &Ended, uncut: &Ended) -> Checked {
        let has_race = [ended, uncut].iter().any(|it| it.sights.contains("race"));
        if self.world.climate == Climate::Rough
            || has_race
            || ended.sights.contains("told_of_doubt")
        {
            return Ok(());
        }
        self.count("compared");
        same_list("step", &steps_of(ended), &steps_of(uncut))?;
        same("report", comparable_report(ended), comparable_report(uncut))
    }
}

/// The finished steps, in an order that timing cannot change.
fn steps_of(ended: &Ended) -> Vec<(StepKey, StepKind)> {
    let mut steps: Vec<_> =
        ended.recording.steps().into_iter().map(|it| (it.key(), it.kind)).collect();
    for (_, kind) in &mut steps {
        if let StepKind::Result(result) = kind
            && result.tool == "send"
            && result.from_person
        {
            // A person has looked it up, so it is not marked as the tool's word.
            let result = Arc::make_mut(result);
            (result.from_person, result.trust) = (false, korch_core::Trust::Trusted);
        }
    }
    steps.sort_by(|(one, _), (other, _)| one.cmp(other));
    steps
}

/// Each run's own usage has been checked against its records, and a fork's against those that it
/// was not given. So with this equal, a fork has cost what its original did less the copied steps.
fn comparable_report(ended: &Ended) -> Report {
    let mut report = ended.report.clone();
    report.run_id = RUN.into();
    // Each run's decisions have been checked against its records, and a cut adds some.
    report.decisions.clear();
    // Timing decides which reads start early, and a cut drops some.
    report.warnings.retain(|warning| !warning.ends_with("still replying, and was dropped"));
    report.usage = ended.world.judge.journal.usage_without_repeats();
    report
}

pub fn name_of(mishap: Mishap) -> &'static str {
    match mishap {
        Mishap::WriteFails { .. } => "write_failed",
        Mishap::Killed { .. } => "killed",
        Mishap::ShutDown { .. } => "shut_down",
        Mishap::Cancelled { .. } => "cancel",
        Mishap::WorkerDies => "worker_died",
        Mishap::WorkerIsCutOff => "worker_cut_off",
        Mishap::WorkerStops => "worker_stopped",
        Mishap::JobRestarts => "job_restarted",
    }
}

/// Names a cut that few swarms can have.
fn rare_course(uncut: &Ended, write: usize, cut: Cut) -> Option<&'static str> {
    let Journal { records, decided, tries, .. } = &uncut.world.judge.journal;
    let Moment { synced, before, after, .. } = uncut.world.moments[write];
    let written = || records[before..after].iter().map(|record| &record.entry);
    let mut open = decided.iter().filter(|it| it.raised < after && after <= it.position);
    let is_failure = |entry: &Entry| matches!(entry, Entry::Agent(_, AgentEntry::Failed(_)));
    let makes_room = |entry: &Entry| {
        matches!(entry, Entry::Step(_, StepEntry::Model(ModelEntry::Edited(edit)))
            if matches!(**edit, Edit::ResultsPruned(_)))
    };
    let is_last_on_disk = |it: &Try| it.repeat == Repeat::Idempotent && it.started + 1 == synced;
    match cut {
        _ if written().any(is_failure) && open.next().is_some() => Some("failure_beside_pause"),
        Cut::Live(Mishap::WriteFails { .. }) if open.any(|it| it.pause.live) => {
            Some("failed_write_beside_question")
        }
        Cut::Crash(Crash::KilledAfter) if written().any(makes_room) => {
            Some("cut_after_making_room")
        }
        Cut::Crash(Crash::PowerLost) if synced < before && tries.iter().any(is_last_on_disk) => {
            Some("power_cut_after_idempotent_step")
        }
        _ => None,
    }
}
