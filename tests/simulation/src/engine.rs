//! An engine that does all that Temporal may: it repeats calls, loses workers in the middle of a
//! task, and begins jobs again from an earlier state.

use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};
use std::time::Duration;

use foldhash::HashMap;
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use korch_core::{Error, ErrorCode, async_trait};
use korch_journal::timer_now;
use korch_swarm::Swarm;
use korch_swarm::executor::Task;
use korch_temporal::dispatch::{Engine, Host, Job, News, TaskReport, Ticket};
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio_util::task::TaskTracker;

use crate::world::{Mishap, World};

/// One call in so many is made again although it has succeeded.
const REPEAT_ONE_IN: usize = 8;

/// How long a worker goes on with a task that was given up, or that it was told to stop.
const GIVEN_UP_FOR: Duration = Duration::from_secs(20);

#[derive(Clone)]
pub struct Fleet(Arc<Workers>);

struct Workers {
    world: World,
    host: Host,
    /// The jobs that are being driven, by the names of their tickets.
    jobs: Mutex<HashMap<String, Arc<Signal>>>,
    epoch: AtomicI64,
    tasks: TaskTracker,
}

/// Tells a job that its run has had decisions or signals.
#[derive(Default)]
struct Signal {
    has_news: AtomicBool,
    sent: Notify,
}

enum Finished {
    Task(Task, TaskReport),
    News(News),
}

impl Fleet {
    pub fn new(world: World, swarm: &Swarm) -> Self {
        Self(Arc::new(Workers {
            world,
            host: Host::new(swarm).unwrap(),
            jobs: Mutex::default(),
            epoch: AtomicI64::new(0),
            tasks: TaskTracker::new(),
        }))
    }

    /// Passes decisions on while `work` lasts.
    pub async fn serve<T>(&self, work: impl Future<Output = T>) -> T {
        tokio::select! {
            biased;
            done = work => done,
            never = self.0.host.relay(self) => match never {},
        }
    }

    /// Waits until no job and no worker, even one that was given up, is at work.
    pub async fn idle(&self) {
        self.0.tasks.close();
        self.0.tasks.wait().await;
    }

    async fn drive(self, job: Job, signal: Arc<Signal>) {
        let name = job.ticket().name();
        let mut states = vec![serde_json::to_string(&job).unwrap()];
        loop {
            let job = serde_json::from_str(&states[self.0.world.chance(states.len())]).unwrap();
            tokio::select! {
                biased;
                _ = self.0.world.mishap(|mishap| mishap == Mishap::JobRestarts) => {}
                () = self.drive_to_rest(job, &signal, &mut states) => break,
            }
            signal.has_news.store(true, Relaxed);
        }
        self.0.jobs.lock().remove(&name);
    }

    /// Does what the workflow does, and keeps each state that a job can be begun from.
    async fn drive_to_rest(&self, mut job: Job, signal: &Signal, states: &mut Vec<String>) {
        let host = &self.0.host;
        let ticket = &job.ticket().clone();
        let mut out = FuturesUnordered::<BoxFuture<'_, Finished>>::new();
        let mut is_reading_news = false;
        while !job.is_void() {
            if out.is_empty() {
                states.push(serde_json::to_string(&job).unwrap());
            }
            let has_slept = job.advance(timer_now());
            if !is_reading_news && (signal.has_news.swap(false, Relaxed) || has_slept) {
                is_reading_news = true;
                let request = job.news_request();
                let news = async move { self.call(|| host.news(&request)).await };
                out.push(news.map(Finished::News).boxed());
            }
            while let Some(task) = job.next_task() {
                let given = task.clone();
                let report = self.call(move || self.try_task(ticket.clone(), given.clone()));
                out.push(report.map(|report| Finished::Task(task, report)).boxed());
            }
            if out.is_empty() && !job.is_waiting() {
                if self.call(|| host.conclude(&job, self)).await {
                    return;
                }
                signal.has_news.store(true, Relaxed);
                continue;
            }
            let timer = job.next_timer();
            let left = Duration::from_millis(timer.unwrap_or_default().saturating_sub(timer_now()));
            tokio::select! {
                biased;
                Some(finished) = out.next() => match finished {
                    Finished::Task(task, report) => job.take(task, report),
                    Finished::News(news) => {
                        is_reading_news = false;
                        job.take_news(news);
                    }
                },
                () = signal.sent.notified() => {}
                () = tokio::time::sleep(left), if timer.is_some() => {
                    job.advance(timer.unwrap_or_default());
                }
            }
        }
    }

    /// Makes a call until it succeeds and its answer arrives.
    async fn call<T, F: Future<Output = Result<T, Error>>>(&self, call: impl Fn() -> F) -> T {
        use ErrorCode::{EngineFailed, RunBusy, StoreFailed};
        let world = &self.0.world;
        loop {
            world.dawdle().await;
            match call().await {
                Ok(answer) if world.chance(REPEAT_ONE_IN) > 0 => return answer,
                Err(error) if !matches!(error.code, EngineFailed | RunBusy | StoreFailed) => {
                    world.state().faults.push(format!("a host said {error}"));
                    pending::<()>().await;
                }
                _ => {}
            }
        }
    }

    async fn try_task(&self, ticket: Ticket, task: Task) -> Result<TaskReport, Error> {
        use Mishap::{WorkerDies, WorkerIsCutOff, WorkerStops};
        let workers = self.0.clone();
        let epoch = workers.epoch.fetch_add(1, Relaxed);
        let (stop, stopped) = oneshot::channel();
        let stopped = async {
            if stopped.await.is_err() {
                pending::<()>().await;
            }
        };
        let (attended, given_up) = oneshot::channel::<()>();
        let work = async move {
            tokio::select! {
                biased;
                report = workers.host.run_task(&ticket, task, epoch, stopped) => report,
                () = given_up.then(|_| tokio::time::sleep(GIVEN_UP_FOR)) => Err(silence()),
            }
        };
        let mut worker = self.0.tasks.spawn(work);
        let is_own = |mishap| matches!(mishap, WorkerDies | WorkerIsCutOff | WorkerStops);
        let mishap = tokio::select! {
            biased;
            report = &mut worker => return report.unwrap(),
            mishap = self.0.world.mishap(is_own) => mishap,
        };
        match mishap {
            WorkerStops => {
                stop.send(()).ok();
                drop(attended);
                return worker.await.unwrap();
            }
            WorkerDies => worker.abort(),
            _ => {}
        }
        Err(silence())
    }
}

fn silence() -> Error {
    Error::new(ErrorCode::EngineFailed, "the worker sends no heartbeat")
}

#[async_trait]
impl Engine for Fleet {
    fn queue(&self) -> &str {
        "simulation"
    }

    async fn wake(&self, job: &Job, has_news: bool) -> Result<(), Error> {
        let mut jobs = self.0.jobs.lock();
        let signal = jobs.entry(job.ticket().name()).or_insert_with(|| {
            let signal = Arc::<Signal>::default();
            self.0.tasks.spawn(self.clone().drive(job.clone(), signal.clone()));
            signal
        });
        if has_news {
            signal.has_news.store(true, Relaxed);
            signal.sent.notify_one();
        }
        Ok(())
    }

    /// It gives up no job. Nor does it begin one here, so that a job which is lost shows as a hang.
    async fn check(&self, _job: &Job) -> Result<Option<String>, Error> {
        Ok(None)
    }
}
