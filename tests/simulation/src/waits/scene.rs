//! A few runs from their start to their end, and the processes that come and go meanwhile.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::channel::mpsc::{UnboundedReceiver, unbounded};
use futures::future::{join_all, try_join_all};
use futures::{StreamExt, TryStreamExt};
use korch_core::ErrorCode;
use korch_journal::store::Runs;
use korch_journal::{PauseKind, Status, timer_now};
use korch_swarm::Swarm;
use parking_lot::Mutex;
use tokio::time::{advance, sleep};

use super::ledger::Ledger;
use super::outside::{Errand, Outside};
use super::swarm::swarm;
use crate::check::{Checked, ensure};
use crate::process::{AllWatchers, Process};
use crate::store::{Access, Through, at_once};
use crate::world::World;

pub const RUNS: [&str; 2] = ["first", "second"];

/// How often each process's supervisor looks.
const INTERVALS: [u64; 3] = [7, 11, 11];
const TICK: Duration = Duration::from_secs(15);
const MAX_TICKS: usize = 1000;
/// Longer than it takes to replace a process, and for a supervisor to find what that has left.
pub const GRACE: Duration = Duration::from_secs(45);

pub struct Scene {
    pub world: World,
    pub outside: Outside,
    errands: Mutex<Option<UnboundedReceiver<(Duration, Errand)>>>,
    nodes: Mutex<BTreeMap<usize, (Process, Swarm)>>,
    watchers: AllWatchers,
}

impl Scene {
    pub fn new(world: World) -> Self {
        let (sender, errands) = unbounded();
        let (outside, errands) = (Outside::new(world.clone(), sender), Some(errands).into());
        Self { world, outside, errands, nodes: Mutex::default(), watchers: AllWatchers::default() }
    }

    pub fn is_thread(&self) -> bool {
        self.world.die("thread", "", 2) == 0
    }

    /// The store as a process has it that nothing befalls.
    pub fn cold(&self) -> Runs {
        self.world.kept().into()
    }

    /// Returns what the runs came across.
    pub async fn play(&self) -> Checked<BTreeSet<&'static str>> {
        let mut ledgers = RUNS.map(Ledger::new);
        let errands = self.errands.lock().take().unwrap().map(Ok);
        let errands = errands.try_for_each_concurrent(None, |(delay, errand)| async move {
            sleep(delay).await;
            self.run_errand(errand).await
        });
        let senders = async {
            tokio::try_join!(try_join_all(RUNS.map(|run| self.start(run))), errands).map(drop)
        };
        let played = tokio::select! {
            biased;
            _ = join_all((0..INTERVALS.len()).map(|slot| self.keep_process(slot))) => unreachable!(),
            sent = senders => sent,
            watched = self.watch(&mut ledgers) => watched,
        };
        self.nodes.lock().values().for_each(|(process, _)| process.kill());
        let fault = self.world.state().faults.first().cloned();
        let judged = match fault.map_or(played, Err) {
            Ok(()) => self.judge(&ledgers).await,
            Err(fault) => Err(fault),
        };
        let outline = || ledgers.iter().map(Ledger::outline).collect::<String>();
        judged.map_err(|why| format!("{why}\n{}", outline()))?;
        Ok(std::mem::take(&mut self.outside.facts().sights))
    }

    async fn keep_process(&self, slot: usize) {
        loop {
            let process = Process::new(&self.world, &self.watchers, true);
            let swarm = swarm(&process, &self.outside).store(Through(process.clone()));
            let swarm = swarm.build().unwrap();
            let supervisor = swarm.supervise().every(Duration::from_secs(INTERVALS[slot]));
            self.nodes.lock().insert(slot, (process.clone(), swarm));
            process.death.run_until_cancelled(supervisor.into_future()).await.transpose().unwrap();
        }
    }

    fn node(&self) -> (Process, Swarm) {
        self.nodes.lock()[&self.world.chance(INTERVALS.len())].clone()
    }

    /// Makes a request of any process, and of another if that dies or the write fails.
    pub async fn insist<T>(
        &self,
        request: impl AsyncFn(Swarm) -> Result<T, korch_core::Error>,
    ) -> Result<T, korch_core::Error> {
        loop {
            let (process, swarm) = self.node();
            match process.death.run_until_cancelled(request(swarm)).await {
                Some(Err(error)) if error.code == ErrorCode::StoreFailed => {}
                Some(done) => return done,
                None => {}
            }
            sleep(Duration::from_secs(1)).await;
        }
    }

    /// Whoever starts a run drives it to its first rest at most.
    async fn start(&self, run: &str) -> Checked {
        sleep(Duration::from_secs([0, 2, 50][self.world.die("start", run, 3) as usize])).await;
        let started = self.insist(async |swarm| match format!("<run:{run}>") {
            _ if at_once(self.cold().summary(run)).is_ok() => Ok(()),
            said if self.is_thread() => swarm.thread("thread").send(said).id(run).await.map(drop),
            said => swarm.run(said).id(run).await.map(drop),
        });
        started.await.map_err(|error| format!("{run} did not start: {error}"))
    }

    /// Returns once all runs have completed. Until then it brings about jumps and deaths.
    async fn watch(&self, ledgers: &mut [Ledger]) -> Checked {
        let runs = self.cold();
        for _ in 0..MAX_TICKS {
            sleep(TICK).await;
            for ledger in &mut *ledgers {
                ledger.catch_up(&runs)?;
                self.check_awake(ledger).map_err(|why| format!("in {}, {why}", ledger.run))?;
            }
            if ledgers.iter().all(|ledger| ledger.status == Some(Status::Completed)) {
                return Ok(());
            }
            match self.world.chance(24) {
                0 => self.node().0.kill(),
                1 => self.jump(Duration::from_secs(65)).await,
                2 => self.jump(Duration::from_secs(86_400)).await,
                _ => {}
            }
        }
        Err("the runs never end".into())
    }

    /// As when every machine has been suspended.
    pub async fn jump(&self, span: Duration) {
        let from = timer_now();
        self.outside.facts().jumps.push((from, from + span.as_millis() as u64));
        self.outside.saw("jump");
        advance(span).await;
    }

    /// Nothing that is due stays undone for long. A wait that nothing else would end gets a signal.
    fn check_awake(&self, ledger: &Ledger) -> Checked {
        let facts = self.outside.facts();
        let is_long_ago = |time| facts.time_between(time, timer_now()) > GRACE;
        let stranded = ledger.stranded_since;
        ensure(!stranded.is_some_and(is_long_ago), || "nobody resumes the run".into())?;
        for wait in ledger.waits.iter().filter(|wait| wait.end.is_none()) {
            let pause = &wait.pause;
            let signalled = ledger.signal_for(pause).map(|sent| sent.seen_at.max(wait.seen_at));
            let is_overdue = pause.until.into_iter().chain(signalled).any(is_long_ago);
            ensure(!is_overdue, || format!("nothing ends {pause:?}"))?;
            if !is_long_ago(wait.seen_at) {
                continue;
            }
            let is_untold = pause.needs_person() && !facts.paged.contains(&*pause.id);
            ensure(!is_untold, || format!("nobody is told of {pause:?}"))?;
            if pause.kind == PauseKind::Signal && pause.until.is_none() && signalled.is_none() {
                let (run, name) = (ledger.run.into(), pause.signal.clone().unwrap());
                self.outside.send(Duration::ZERO, Errand::Signal { run, name });
            }
        }
        Ok(())
    }
}
