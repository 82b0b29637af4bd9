//! Takes one run to its end, whatever befalls it, and checks all that needs no other run.

use std::collections::BTreeSet;
use std::time::Duration;

use korch_core::{Error, ErrorCode};
use korch_journal::store::Runs;
use korch_journal::{Entry, Record, Recording, Repeat, Report, RunEntry, Status, StepEntry};
use korch_swarm::{Launch, Run, Swarm, SwarmBuilder};
use korch_temporal::dispatch::Dispatch;
use tokio::time::{Instant, sleep, timeout};

use crate::cast::Trouble;
use crate::check::{Checked, ensure, same, same_list};
use crate::engine::Fleet;
use crate::judge::Judge;
use crate::sights::{Tally, sights};
use crate::store::{Setting, Stores, Through, at_once};
use crate::swarms;
use crate::views::{self, Heard};
use crate::world::{Climate, Mishap, Person, State, World};

/// On the simulation's clock, which leaps whenever all are waiting.
pub const HANG: Duration = Duration::from_secs(3600);

/// How long a side effect has to end once its run is cancelled.
const CANCEL_GRACE: Duration = Duration::from_secs(5);

/// How a run comes to be, if the store does not have it.
#[derive(Clone, Copy)]
pub enum Beginning {
    New,
    Fork(&'static str, usize),
    After(&'static str),
}

/// A run that has come to its end, and the world that it left.
pub struct Ended {
    pub recording: Recording,
    pub report: Report,
    pub world: State,
    pub sights: BTreeSet<&'static str>,
}

pub struct Trial {
    pub world: World,
    pub setting: Setting,
    pub tally: Tally,
    builder: SwarmBuilder,
    swarm: Swarm,
    stores: Stores,
}

/// One run on its way.
struct Course {
    run: &'static str,
    beginning: Beginning,
    runs: Runs,
    fleet: Option<Fleet>,
    heard: Vec<Heard>,
    /// Whether it is replayed at each rest, and not only at its end.
    replays_each_rest: bool,
}

impl Trial {
    pub fn new(seed: u64, climate: Climate, setting: Setting) -> Self {
        let world = World::new(seed, climate);
        let builder = swarms::draw(&world);
        let swarm = builder.clone().store(Through(world.clone())).build().unwrap();
        Self { world, setting, tally: Tally::new(), builder, swarm, stores: Stores::default() }
    }

    pub fn count(&mut self, what: &'static str) {
        *self.tally.entry(what).or_default() += 1;
    }

    /// Makes a new world, whose store has these runs alone.
    pub fn begin(&mut self, judge: Judge, stored: &[(&str, &[Record])], timing: u64) {
        let store = self.stores.empty(self.setting);
        for (run, records) in stored {
            at_once(at_once(store.create(run, records.to_vec())).unwrap().release());
        }
        let outage = self.world.trouble() == Trouble::Outage;
        let is_rough = self.world.climate == Climate::Rough;
        let person = if is_rough { Person::DoesAnything } else { Person::Approves };
        *self.world.state() = State { store, judge, timing, outage, person, ..State::default() };
    }

    /// Resumes and decides until the run has ended.
    pub async fn finish(&mut self, beginning: Beginning) -> Checked<Ended> {
        let (run, planned, timing) = {
            let state = self.world.state();
            (state.judge.run, state.mishap.map(|(_, mishap)| mishap), state.timing)
        };
        let old_deeds = self.world.state().judge.deeds.len();
        let fleet = self.setting == Setting::Engine;
        let fleet = fleet.then(|| Fleet::new(self.world.clone(), &self.swarm));
        let mut course = Course {
            run,
            beginning,
            runs: self.swarm.runs().unwrap(),
            fleet: fleet.clone(),
            heard: Vec::new(),
            replays_each_rest: planned.is_none() && timing.is_multiple_of(8),
        };
        let driven = timeout(HANG, async {
            let Some(fleet) = fleet else { return self.drive(&mut course).await };
            fleet.serve(self.drive(&mut course)).await?;
            fleet.idle().await;
            Ok(())
        });
        let driven = driven.await.unwrap_or_else(|_| Err("the run hangs".into()));
        let fault = self.world.state().faults.first().cloned();
        fault.map_or(driven, Err)?;

        let recording = course.runs.recording(run).await.unwrap();
        let state = recording.state();
        let report = state.report(false);
        same("stored summary", &course.runs.summary(run).await.unwrap(), state.summary())?;
        let judge = self.world.state().judge.clone();
        views::check_report(&report, &course.runs, &judge).await?;
        views::check_story(&recording, &report, &course.heard, judge.journal.copied())?;
        if report.status != Status::Cancelled {
            self.replay(&recording, &report).await?;
        }

        let world = std::mem::take(&mut *self.world.state());
        // A worker that was overtaken may ask its model once more before it finds that out.
        if !matches!(planned, Some(Mishap::WorkerIsCutOff | Mishap::JobRestarts)) {
            check_model_calls(&world)?;
        }
        if matches!(planned, None | Some(Mishap::Cancelled { .. })) {
            self.check_ends(&world, old_deeds)?;
        }
        let sights = sights(&world.judge);
        for what in sights.iter().copied().chain([report.status.as_str()]) {
            self.count(what);
        }
        Ok(Ended { recording, report, world, sights })
    }

    async fn drive(&mut self, course: &mut Course) -> Checked {
        for _ in 0..1000 {
            let run = match self.launch(course).await {
                Err(error) if error.code == ErrorCode::StoreFailed => continue,
                Err(error) if error.code == ErrorCode::RunCancelled => return Ok(()),
                launched => launched.map_err(|error| error.to_string())?,
            };
            let code = run.error().map(|error| error.code);
            if code == Some(ErrorCode::StoreFailed) {
                continue;
            }
            self.check_rest(&run, course).await?;
            match (run.status(), code) {
                _ if self.world.state().cancelled_at.is_some() => return Ok(()),
                (_, Some(ErrorCode::ResumeDiverged)) => return Err(format!("{:?}", run.error())),
                (Status::Interrupted, None) => {}
                (Status::Failed, _) if std::mem::take(&mut self.world.state().outage) => {}
                (Status::Failed | Status::Completed, _) => return Ok(()),
                (Status::Paused, _) => self.decide(&run, course).await?,
                _ => return Err(format!("it came to rest as {:?}", run.report())),
            }
        }
        Err("it never ends".into())
    }

    /// Some pauses are left for later, and a decision that the store fails is made again.
    async fn decide(&mut self, run: &Run, course: &Course) -> Checked {
        ensure(!run.pauses().is_empty(), || "it is paused with nothing to decide".into())?;
        if course.replays_each_rest {
            self.replay(&run.recording(), run.report()).await?;
            self.count("paused_replay");
        }
        for pause in &run.pauses()[self.world.chance(run.pauses().len())..] {
            match course.runs.decide(course.run, pause, self.world.decision(pause)).await {
                Err(error) if error.code == ErrorCode::StoreFailed => {}
                // The workers that an earlier decision woke may have put it to their handler, or
                // have found that its script has failed.
                Err(error) if error.code == ErrorCode::AlreadyDecided && course.fleet.is_some() => {
                    let is_moot = self.world.state().judge.journal.has_failed_script(&pause.path);
                    ensure(is_moot || self.world.is_decided_in_place(pause), || error.to_string())?;
                }
                decided => decided.map_err(|error| error.to_string())?,
            }
            // A decision wakes an engine's run, with or without a follower.
            if course.fleet.is_some() && self.world.chance(3) == 0 {
                sleep(Duration::from_millis(250)).await;
            }
        }
        Ok(())
    }

    fn next_launch(&self, course: &Course) -> Launch {
        let is_stored = self.world.state().judge.journal.len() > 0;
        let launch = match course.beginning {
            _ if is_stored => self.swarm.resume(course.run),
            Beginning::New => self.swarm.run("Do the job").id(course.run),
            Beginning::Fork(original, step) => self.swarm.fork(original, step).id(course.run),
            Beginning::After(earlier) => self.swarm.run("Go on").after(earlier).id(course.run),
        };
        match &course.fleet {
            Some(fleet) => launch.on(Dispatch(fleet.clone())),
            None => launch,
        }
    }

    /// Listens to the run until it rests, and stops or cancels it if the time for that comes.
    async fn launch(&self, course: &mut Course) -> Result<Run, Error> {
        let known = self.world.state().judge.journal.len();
        let mut handle = self.next_launch(course).start().await?;
        let first = known.max(self.world.state().judge.journal.copied());
        let is_own = |mishap| matches!(mishap, Mishap::ShutDown { .. } | Mishap::Cancelled { .. });
        let mut events = Vec::new();
        let (run, has_heard_all) = loop {
            let mishap = tokio::select! {
                biased;
                mishap = self.world.mishap(is_own) => mishap,
                event = handle.next_event() => match event {
                    Some(event) => {
                        events.extend(event.seq.map(|_| event));
                        continue;
                    }
                    None => break (handle.await, true),
                },
            };
            match mishap {
                Mishap::Cancelled { by_handle, after } => {
                    if !after.is_zero() {
                        sleep(after).await;
                    }
                    if by_handle {
                        break (handle.cancel().await, false);
                    }
                    // It is refused if the run has completed meanwhile.
                    course.runs.cancel(course.run).await.ok();
                }
                Mishap::ShutDown { grace } => break (handle.shutdown(grace).await, false),
                _ => unreachable!(),
            }
        };
        // To stop a run takes its handle, and the rest of its events with that. After a failure of
        // the store, the driver has records that the store lacks, or the other way round.
        let is_whole =
            has_heard_all && run.error().is_none_or(|it| it.code != ErrorCode::StoreFailed);
        let end = match is_whole {
            true => own_records(&run.recording()).len(),
            false => events.last().and_then(|event| event.seq).map_or(first, |seq| seq + 1),
        };
        course.heard.push(Heard { positions: first..end, events });
        Ok(run)
    }

    /// Checks what the process that drove or followed the run has of it.
    async fn check_rest(&mut self, run: &Run, course: &Course) -> Checked {
        let (judge, cancelled_at) = {
            let state = self.world.state();
            (state.judge.clone(), state.cancelled_at)
        };
        if let Some(cancelled_at) = cancelled_at.filter(|_| course.fleet.is_none()) {
            check_wait(&judge, cancelled_at)?;
        }
        let own = own_records(&run.recording());
        let (seen, unseen) = judge.journal.records.split_at(own.len().min(judge.journal.len()));
        if run.status() == Status::Cancelled {
            views::check_doubts(run.report(), &judge)?;
            // A handle that cancels a run which has just come to rest makes its own record of that.
            if own.last().is_some_and(|last| last.entry == Entry::Run(RunEntry::Cancelled)) {
                return Ok(());
            }
        }
        same_list("record", &own, seen)?;
        if unseen.is_empty() {
            return views::check_report(run.report(), &course.runs, &judge).await;
        }
        // The follower of a cancelled run waits for its side effects, not for its workers.
        let is_delivered = |record: &Record| {
            matches!(
                record.entry,
                Entry::Run(RunEntry::Cancelled) | Entry::Step(_, StepEntry::Decided { .. })
            )
        };
        let is_still_worked_on = course.fleet.is_some() && run.status() == Status::Cancelled;
        ensure(is_still_worked_on || unseen.iter().all(is_delivered), || {
            format!("it came to rest without {unseen:?}")
        })
    }

    /// With no crash, each deed that ends has its end recorded, and only the end of a
    /// cancellation's grace keeps one from ending.
    fn check_ends(&mut self, world: &State, old_deeds: usize) -> Checked {
        let judge = &world.judge;
        let new = judge.deeds[old_deeds..].iter().filter(|deed| deed.repeat != Repeat::ReadOnly);
        for deed in new.filter(|deed| deed.end.is_known()) {
            let mut tries = judge.journal.tries.iter();
            let started = tries.find(|it| (&it.key, it.nth) == (&deed.key, deed.nth)).unwrap();
            let deadline = world.cancelled_at.map(|at| at + CANCEL_GRACE);
            if deadline == Some(deed.due) {
                continue;
            }
            let had_time = deadline.is_none_or(|deadline| deed.due < deadline);
            ensure([deed.has_returned, started.ended.is_some()] == [had_time; 2], || {
                format!("with the deadline {deadline:?}, {deed:?} came to {started:?}")
            })?;
            if world.cancelled_at.is_some_and(|at| at < deed.due) {
                self.count(if had_time { "ended_in_grace" } else { "outlasted_grace" });
            }
        }
        Ok(())
    }

    async fn replay(&mut self, recording: &Recording, report: &Report) -> Checked {
        let calls = |state: &State| (state.judge.deeds.len(), state.model_calls.len());
        let before = calls(&self.world.state());
        let replay = self.builder.clone().replay(recording.clone()).unwrap();
        let replayed = timeout(HANG, replay.into_future()).await;
        let replayed = replayed.map_err(|_| "the replay hangs")?.map_err(|it| it.to_string())?;
        self.count("replay");
        same("number of calls after the replay", calls(&self.world.state()), before)?;
        same("replay's report", replayed.report(), report)
    }
}

fn own_records(recording: &Recording) -> Vec<Record> {
    recording.records().iter().filter(|record| !record.is_inherited()).cloned().collect()
}

fn check_model_calls(world: &State) -> Checked {
    let is_repeat = |(mark, stored): &(String, usize)| {
        *stored > 0 && *stored >= world.judge.journal.replies_marked(mark)
    };
    // A cancellation drops the reply that would have told a new request from a repeated one.
    ensure(world.cancelled_at.is_some() || !world.model_calls.iter().any(is_repeat), || {
        "a finished model call was repeated".into()
    })
}

/// A cancelled run waits for its side effects in flight, within their grace, and for nothing else.
fn check_wait(judge: &Judge, cancelled_at: Instant) -> Checked {
    let last_due = judge.deeds.iter().map(|deed| deed.due).max().unwrap_or(cancelled_at);
    let latest = last_due.clamp(cancelled_at, cancelled_at + CANCEL_GRACE);
    ensure(Instant::now() <= latest, || {
        format!("it came to rest {:?} after its cancellation", cancelled_at.elapsed())
    })
}
