//! Resumes the runs that can go on, each with the swarm file and the model that it names.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::StreamExt;
use futures::future::join_all;
use futures::stream::FuturesUnordered;
use korch::journal::now;
use korch::store::{RunQuery, RunSummary};
use korch::{Runs, Status, Supervisor, Swarm};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::exit::{CommandResult, Exit, Failure};
use crate::swarm::{self, FILE_LABEL, Source};
use crate::work::GRACE;
use crate::{output, report};

const PAGE: usize = 256;
const LOOK_INTERVAL: Duration = Duration::from_millis(500);
/// To find interrupted runs takes a look at all that are running, so that is done less often.
const ORPHAN_INTERVAL: Duration = Duration::from_secs(10);
/// How often a file's servers are ended if no run uses them, and a file that failed is tried again.
const REVIEW_INTERVAL: Duration = Duration::from_secs(30);
/// When a file has changed there is no hurry, and a side effect that is cut off would be in doubt.
const GRACE_AT_CHANGE: Duration = Duration::from_secs(60 * 60);

/// A supervisor of the runs that name this source.
pub fn supervisor_of(
    swarm: &Swarm,
    source: &Source,
    takes: impl Fn(&RunSummary) -> bool + Send + Sync + 'static,
) -> Supervisor {
    let supervisor = swarm.supervise().label(FILE_LABEL, source.file.to_string_lossy());
    let source = source.clone();
    supervisor.filter(move |run| Source::of(run).as_ref() == Some(&source) && takes(run))
}

/// Starts a supervisor for each swarm file that a run needs.
pub struct Dispatcher {
    runs: Runs,
    store_is_down: Cell<bool>,
    only: Option<PathBuf>,
    is_quiet: bool,
    prints_json: bool,
    has_failures: Arc<AtomicBool>,
    /// The last thing that was said to be wrong with each file.
    complaints: RefCell<HashMap<PathBuf, String>>,
    stop: CancellationToken,
}

impl Dispatcher {
    pub fn new(runs: Runs, stop: CancellationToken) -> Self {
        let (store_is_down, only, has_failures, complaints) = Default::default();
        let (is_quiet, prints_json) = (false, false);
        Self { runs, store_is_down, only, is_quiet, prints_json, has_failures, complaints, stop }
    }

    /// Takes only the runs of this file.
    pub fn only(self, file: &Path) -> Self {
        Self { only: Some(file.into()), ..self }
    }

    pub fn reporting(self, options: &report::ReportOptions) -> Self {
        Self { is_quiet: options.quiet, prints_json: options.json, ..self }
    }

    /// Takes each run that can go on now to its next rest.
    pub async fn once(&self) -> CommandResult {
        let sources = self.sources_in_need(true).await?;
        let pass = async |source: &Source| {
            let passed = self.with_swarm(source, async |swarm| {
                let supervisor = self.supervisor(swarm, source, || true);
                Ok(supervisor.once_until(self.stop.cancelled(), GRACE).await?)
            });
            passed.await.unwrap_or_else(|failure| self.complain(source, &failure));
        };
        join_all(sources.iter().map(pass)).await;
        if sources.is_empty() && !self.is_quiet {
            output::note("no run can go on now");
        }
        Ok(if self.has_failures.load(Ordering::Relaxed) { Exit::Failed } else { Exit::Done })
    }

    /// Goes on until it is stopped, and then lets the steps in flight end.
    pub async fn watch(&self) {
        let (needs, mut needed) = tokio::sync::mpsc::unbounded_channel();
        let mut looking = std::pin::pin!(self.keep_looking(needs));
        let mut shifts = FuturesUnordered::new();
        let mut on_duty: HashMap<Source, CancellationToken> = HashMap::new();
        loop {
            tokio::select! {
                biased;
                () = self.stop.cancelled() => break,
                Some(()) = shifts.next() => on_duty.retain(|_, relieved| !relieved.is_cancelled()),
                Some(source) = needed.recv() => {
                    if on_duty.get(&source).is_none_or(CancellationToken::is_cancelled) {
                        let relieved = self.stop.child_token();
                        on_duty.insert(source.clone(), relieved.clone());
                        shifts.push(self.shift(source, relieved));
                    }
                }
                () = &mut looking => break,
            }
        }
        while shifts.next().await.is_some() {}
    }

    async fn keep_looking(&self, needs: tokio::sync::mpsc::UnboundedSender<Source>) {
        let mut next_for_orphans = Instant::now();
        loop {
            let for_orphans = Instant::now() >= next_for_orphans;
            if for_orphans {
                next_for_orphans = Instant::now() + ORPHAN_INTERVAL;
            }
            let found = self.sources_in_need(for_orphans).await;
            let was_down = self.store_is_down.replace(found.is_err());
            match found {
                Ok(sources) => sources.into_iter().for_each(|source| _ = needs.send(source)),
                Err(_) if was_down => {}
                Err(error) => output::warn(format_args!("no run can be resumed for now: {error}")),
            }
            sleep(LOOK_INTERVAL).await;
        }
    }

    /// Supervises a file's runs until the file changes, or none has needed it for a while.
    async fn shift(&self, source: Source, relieved: CancellationToken) {
        let _ends = relieved.clone().drop_guard();
        let (path, text) = (source.file.clone(), text_of(&source.file));
        let relief = relieved.clone();
        // Asked before each run is taken, so that none goes on under rules that are out of date.
        let is_current = move || {
            if text_of(&path) != text {
                relief.cancel();
            }
            !relief.is_cancelled()
        };
        let served = self.with_swarm(&source, async |swarm| {
            self.complaints.borrow_mut().remove(&source.file);
            let end = async {
                relieved.run_until_cancelled(self.until_idle(&source)).await;
                relieved.cancel();
            };
            let supervisor = self.supervisor(swarm, &source, is_current.clone());
            let mut supervising = std::pin::pin!(supervisor.until(end, GRACE_AT_CHANGE));
            match self.stop.run_until_cancelled(&mut supervising).await {
                Some(ended) => Ok(ended?),
                None => Ok(tokio::time::timeout(GRACE, supervising).await.unwrap_or(Ok(()))?),
            }
        });
        let Err(failure) = served.await else { return };
        self.complain(&source, &failure);
        let retry = Instant::now() + REVIEW_INTERVAL;
        while Instant::now() < retry && is_current() {
            relieved.run_until_cancelled(sleep(LOOK_INTERVAL)).await;
        }
    }

    async fn until_idle(&self, source: &Source) {
        let query = RunQuery::default().label(FILE_LABEL, source.file.to_string_lossy());
        let query = query.status(Status::Running).limit(1);
        loop {
            sleep(REVIEW_INTERVAL).await;
            if self.runs.list(&query).await.is_ok_and(|running| running.is_empty()) {
                return;
            }
        }
    }

    async fn with_swarm(
        &self,
        source: &Source,
        work: impl AsyncFnOnce(&Swarm) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let file = source.load()?;
        let done = swarm::with_swarm(&file, Some(self.runs.clone()), async |swarm, connected| {
            connected.warnings().iter().for_each(output::warn);
            work(swarm).await.map(|()| Exit::Done)
        });
        done.await.map(drop)
    }

    fn supervisor(
        &self,
        swarm: &Swarm,
        source: &Source,
        is_current: impl Fn() -> bool + Send + Sync + 'static,
    ) -> Supervisor {
        let (is_quiet, prints_json) = (self.is_quiet, self.prints_json);
        let has_failures = self.has_failures.clone();
        supervisor_of(swarm, source, move |_| is_current()).on_rest(move |run| {
            let (report, has_failed) = (run.report(), run.status() == Status::Failed);
            has_failures.fetch_or(has_failed, Ordering::Relaxed);
            if !is_quiet || has_failed || !report.in_doubt.is_empty() {
                output::note(report::closing_lines(report, None));
            }
            report.warnings.iter().for_each(output::warn);
            if prints_json && let Err(failure) = output::json_line(report) {
                output::warn(failure);
            }
        })
    }

    fn complain(&self, source: &Source, failure: &Failure) {
        self.has_failures.store(true, Ordering::Relaxed);
        let why = failure.to_string();
        let said = self.complaints.borrow_mut().insert(source.file.clone(), why.clone());
        if said.as_ref() != Some(&why) && !self.stop.is_cancelled() {
            let file = source.file.display();
            output::note(format_args!("error: runs of {file} cannot go on: {why}"));
        }
    }

    async fn sources_in_need(&self, for_orphans: bool) -> Result<HashSet<Source>, korch::Error> {
        let all = RunQuery::default().limit(PAGE);
        let orphans = [Status::Interrupted, Status::Queued].map(|it| all.clone().status(it));
        let orphans = orphans.into_iter().filter(|_| for_orphans);
        let mut sources = HashSet::new();
        for mut query in orphans.chain([all.due_by(now())]) {
            loop {
                let page = self.runs.list(&query).await?;
                for run in page.iter().filter(|run| !run.is_held) {
                    if let Some(source) = Source::of(run)
                        && !sources.contains(&source)
                        && self.only.as_ref().is_none_or(|only| is_same_file(only, &source.file))
                        && self.runs.can_go_on(run).await?
                    {
                        sources.insert(source);
                    }
                }
                let Some(last) = page.get(PAGE - 1) else { break };
                query.before = Some(last.run_id.to_string());
            }
        }
        Ok(sources)
    }
}

pub fn text_of(file: &Path) -> Option<Vec<u8>> {
    file.is_file().then(|| std::fs::read(file).ok())?
}

fn is_same_file(a: &Path, b: &Path) -> bool {
    a == b || a.canonicalize().is_ok_and(|a| b.canonicalize().is_ok_and(|b| a == b))
}
