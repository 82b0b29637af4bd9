//! One chat from its first message to its last turn.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join_all;
use korch_journal::store::Runs;
use korch_journal::{Event, Report, Status};
use korch_swarm::{Swarm, SwarmBuilder, Thread};
use korch_temporal::dispatch::Dispatch;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};

use super::model::{self, Calls};
use crate::check::{Checked, ensure};
use crate::engine::Fleet;
use crate::process::{AllWatchers, Process};
use crate::store::{Access, Through};
use crate::trial::HANG;
use crate::world::{Mishap, World};

pub const THREAD: &str = "chat";
const PROCESSES: usize = 3;
const PEOPLE: usize = 3;

/// Longer than any turn takes, with all that may be queued behind it.
const QUIET: Duration = Duration::from_secs(200);

pub struct Chat {
    pub world: World,
    pub cut: Option<Mishap>,
    pub calls: Arc<Mutex<Calls>>,
    pub seen: Mutex<Seen>,
    pub nodes: Mutex<Vec<Node>>,
    /// Is no sender's, and has no store.
    pub builder: SwarmBuilder,
    fleet: Option<Fleet>,
    watchers: AllWatchers,
}

/// A process with its own swarm, and so with its own memory of histories.
#[derive(Clone)]
pub struct Node {
    pub process: Process,
    pub swarm: Swarm,
    pub thread: Thread,
}

/// What the people have been told.
#[derive(Default)]
pub struct Seen {
    /// When each message was first said to be in the store, in that order.
    pub acknowledged: Vec<(String, Instant)>,
    /// How many had been acknowledged when each was first sent.
    pub sent_after: BTreeMap<String, usize>,
    pub refused: Vec<String>,
    /// The turn that the sender of a message was given.
    pub outcomes: Vec<(String, Report)>,
    /// What each sender heard, up to its end.
    pub heard: Vec<Vec<Event>>,
    /// What each subscriber heard of a run, from its beginning.
    pub watched: Vec<(String, Vec<Event>)>,
    /// Whether somebody has left work undone that they would have driven.
    pub is_abandoned: bool,
    pub sights: BTreeSet<&'static str>,
}

impl Chat {
    pub fn new(world: World) -> Self {
        let is_on_engine = world.kept().shared().is_some();
        let (calls, watchers) = (Arc::default(), AllWatchers::default());
        let workers = Process::new(&world, &watchers, false);
        let builder = model::swarm(&workers, &calls);
        let fleet = is_on_engine.then(|| {
            Fleet::new(world.clone(), &builder.clone().store(Through(workers)).build().unwrap())
        });
        let cut = world.state().mishap.map(|(_, mishap)| mishap);
        let (seen, nodes) = Default::default();
        Self { world, cut, calls, seen, nodes, builder, fleet, watchers }
    }

    pub fn saw(&self, what: &'static str) {
        self.seen.lock().sights.insert(what);
    }

    /// The store as a process has it that has just started, and that nothing befalls.
    pub fn cold(&self) -> Runs {
        self.world.kept().into()
    }

    /// Any live process. One that has died is replaced.
    pub fn node(&self) -> Node {
        let mut nodes = self.nodes.lock();
        nodes.retain(|node| !node.process.death.is_cancelled());
        while nodes.len() < PROCESSES {
            let process = Process::new(&self.world, &self.watchers, true);
            let builder = model::swarm(&process, &self.calls);
            let swarm = builder.store(Through(process.clone())).build().unwrap();
            let thread = match self.fleet.clone() {
                Some(fleet) => swarm.thread(THREAD).on(Dispatch(fleet)),
                None => swarm.thread(THREAD),
            };
            nodes.push(Node { process, swarm, thread });
        }
        nodes[self.world.chance(PROCESSES)].clone()
    }

    /// Returns what the chat came across.
    pub async fn hold(&self) -> Checked<BTreeSet<&'static str>> {
        let talk = async {
            try_join_all((0..PEOPLE).map(|person| self.talk(person))).await?;
            self.settle().await
        };
        let held = timeout(HANG, async {
            let Some(fleet) = &self.fleet else { return talk.await };
            fleet.serve(talk).await?;
            fleet.idle().await;
            Ok(())
        });
        let held = held.await.unwrap_or_else(|_| Err("the chat hangs".into()));
        let fault = self.world.state().faults.first().cloned();
        let judged = match fault.map_or(held, Err) {
            Ok(()) => self.judge().await,
            Err(fault) => Err(fault),
        };
        self.nodes.lock().iter().for_each(|node| node.process.kill());
        judged.map_err(|why| format!("{why}\n{}", super::ledger::outline(&self.cold())))?;
        Ok(std::mem::take(&mut self.seen.lock().sights))
    }

    /// Decides what is left. Only what was cut off or abandoned may need a resume.
    async fn settle(&self) -> Checked {
        let mut has_last_word = true;
        loop {
            let mut waited = Duration::ZERO;
            let next = loop {
                match self.cold().thread(THREAD).unfinished().await.unwrap().into_iter().next() {
                    None => return Ok(()),
                    Some(next) if next.status == Status::Paused || waited > QUIET => break next,
                    Some(_) => {}
                }
                let wait = waited.max(Duration::from_secs(1));
                sleep(wait).await;
                waited += wait;
            };
            if next.status == Status::Paused && std::mem::take(&mut has_last_word) {
                self.steer_past_the_queue().await?;
                continue;
            }
            if self.decide("last").await? {
                continue;
            }
            if next.status == Status::Paused {
                sleep(QUIET).await;
                if self.cold().summary(&next.run_id).await.unwrap() != next {
                    continue;
                }
            }
            let is_excused = self.seen.lock().is_abandoned
                || matches!(self.cut, Some(Mishap::Killed { .. } | Mishap::WriteFails { .. }));
            ensure(is_excused, || {
                format!("nobody takes {}, which is {}", next.run_id, next.status)
            })?;
            self.through(async |node| node.thread.resume().await).await.transpose().ok();
        }
    }

    /// Makes a request of any process. `None` if that dies first.
    pub async fn through<T>(&self, request: impl AsyncFnOnce(Node) -> T) -> Option<T> {
        let node = self.node();
        node.process.death.clone().run_until_cancelled(request(node)).await
    }
}
