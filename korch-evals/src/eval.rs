//! Runs every try of every case, side by side.

use std::fmt;
use std::future::IntoFuture;
use std::sync::Arc;

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, stream};
use korch_core::{Error, ErrorCode, ModelGateway, Usage};
use korch_journal::Digest;
use korch_journal::store::{RunQuery, Runs};

use crate::attempt::Attempt;
use crate::case::Case;
use crate::check::{Checker, Mistake};
use crate::outcome::{Outcome, is_outage};
use crate::results::{Results, Scores, Try};
use crate::script::Script;
use crate::variant::Variant;
use crate::{Labels, judge, labels};

const DEFAULT_CONCURRENCY: usize = 8;
/// Of all cases and swarms together.
const MAX_TRIES: usize = 10_000_000;

/// Cases, and the swarm that is to run them. Await it for the [`Results`].
///
/// Each run is a [rehearsal](korch_swarm::Launch::rehearse), and is kept in its swarm's store if
/// that has one. `Err` means that the eval could not be carried out; a case that fails is a result.
#[must_use = "nothing runs until this is awaited"]
pub struct Eval {
    /// The swarm, and then the one that it is held against.
    variants: Vec<Variant>,
    cases: Vec<Arc<Case>>,
    name: Option<String>,
    is_fresh: bool,
    repeat: usize,
    concurrency: usize,
    judge: Option<Arc<dyn ModelGateway>>,
    pure_steps: Arc<[String]>,
    on_progress: Option<Box<ProgressFn>>,
}

type ProgressFn = dyn Fn(Progress<'_>) + Send + Sync;

/// A try that has just been scored.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress<'a> {
    /// How many tries have been, with this one.
    pub done: usize,
    /// How many there are in all.
    pub total: usize,
    /// The name of its case.
    pub case: &'a str,
    /// The name of its swarm.
    pub swarm: &'a str,
    /// How it went.
    pub scored: &'a Try,
}

/// One try: the positions of its case and its swarm, and its number.
#[derive(Clone, Copy)]
struct Job {
    case: usize,
    variant: usize,
    number: usize,
}

fn named(mut variant: Variant, default: &str) -> Variant {
    if variant.name.is_empty() {
        variant.name = default.into();
    }
    variant
}

impl Eval {
    /// An eval of a swarm on these cases.
    pub fn new(swarm: impl Into<Variant>, cases: impl IntoIterator<Item = Case>) -> Self {
        Self {
            variants: vec![named(swarm.into(), "swarm")],
            cases: cases.into_iter().map(Arc::new).collect(),
            name: None,
            is_fresh: false,
            repeat: 1,
            concurrency: DEFAULT_CONCURRENCY,
            judge: None,
            pure_steps: Arc::default(),
            on_progress: None,
        }
    }

    /// Runs the cases on this swarm too, and says whether the first is better or worse than it.
    pub fn against(mut self, other: impl Into<Variant>) -> Self {
        self.variants.truncate(1);
        self.variants.push(named(other.into(), "other"));
        self
    }

    /// Tries each case so often.
    pub fn repeat(self, repeat: usize) -> Self {
        Self { repeat, ..self }
    }

    /// Has at most so many tries under way at once; 8 by default.
    pub fn concurrency(self, concurrency: usize) -> Self {
        Self { concurrency, ..self }
    }

    /// Sets the model for [`Expect::judge`](crate::Expect::judge). It judges both swarms.
    pub fn judge(self, model: impl ModelGateway) -> Self {
        Self { judge: Some(Arc::new(model)), ..self }
    }

    /// Lets these [steps](korch_swarm::Cx::step) and [`FnAgent`](korch_swarm::FnAgent)s run, as they
    /// change nothing. Any other gets its value from the case.
    pub fn pure_steps(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { pure_steps: names.into_iter().map(Into::into).collect(), ..self }
    }

    /// Names it. If the store's latest eval of this name was cut off, this goes on with that: only
    /// what is missing runs, and whatever has another case or [version](Variant::version) by now.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Has it begin anew, even if one of its name was cut off.
    pub fn fresh(self, is_fresh: bool) -> Self {
        Self { is_fresh, ..self }
    }

    /// Calls this as each try is scored.
    pub fn on_progress(self, tell: impl Fn(Progress<'_>) + Send + Sync + 'static) -> Self {
        Self { on_progress: Some(Box::new(tell)), ..self }
    }

    /// Checks the cases against the swarms, as awaiting it does first. Gives what to warn of.
    ///
    /// # Errors
    /// The first mistake.
    pub fn check(&self) -> Result<Vec<String>, Mistake> {
        let refuse = |why: &str| Err(Mistake { keys: vec!["cases".into()], message: why.into() });
        if self.cases.is_empty() {
            return refuse("there are no cases");
        }
        if self.repeat == 0 || self.concurrency == 0 {
            return refuse("`repeat` and `concurrency` are at least 1");
        }
        if self.total() > MAX_TRIES {
            return refuse("an eval has at most 10,000,000 tries");
        }
        let mut checker = Checker::new(&self.variants, self.judge.is_some());
        for (position, case) in self.cases.iter().enumerate() {
            checker.check(position, case)?;
        }
        let unknown = checker.unknown_tools.iter();
        Ok(unknown
            .map(|tool| format!("cases name `{tool}`, and no tool has such a name"))
            .collect())
    }

    fn total(&self) -> usize {
        self.cases.len().saturating_mul(self.variants.len()).saturating_mul(self.repeat)
    }

    async fn run(self) -> Result<Results, Error> {
        let mut warnings = self.check()?;
        let runs = self.variants[0].swarm.team().runs();
        let judge =
            self.judge.clone().map(|model| judge::judge(model, runs.clone())).transpose()?;
        let id = match self.unfinished(runs.as_ref()).await? {
            Some(id) => id,
            None => Digest::random().to_string(),
        };

        // The swarms take turns, so that a slow hour of the provider is not one swarm's.
        let (swarms, repeat, total) = (self.variants.len(), self.repeat, self.total());
        let jobs = (0..total).map(|n| Job {
            variant: n % swarms,
            number: n / swarms % repeat,
            case: n / swarms / repeat,
        });
        let (this, id, judge) = (&self, &id, judge.as_ref());
        let mut scored = stream::iter(jobs)
            .map(|job| async move { (job, this.score(id, job, judge).await) })
            .buffer_unordered(self.concurrency)
            .enumerate();
        let names = || self.cases.iter().map(|case| case.name.as_str());
        let mut scores: Vec<_> =
            self.variants.iter().map(|it| Scores::new(&it.name, names())).collect();
        while let Some((before, (job, scored))) = scored.next().await {
            let scored = scored?;
            if let Some(tell) = &self.on_progress {
                let (case, swarm) = (&self.cases[job.case].name, &self.variants[job.variant].name);
                tell(Progress { done: before + 1, total, case, swarm, scored: &scored });
            }
            scores[job.variant].add(job.case, scored);
        }

        let limits_cost = self.cases.iter().any(|case| case.expect.max_cost_usd.is_some());
        for unpriced in scores.iter().filter(|it| limits_cost && it.usage.cost_usd == 0.0) {
            let swarm = &unpriced.swarm;
            warnings.push(format!("`{swarm}` cost nothing, so `max_cost_usd` tested nothing: does its model have a price?"));
        }
        let outages = Vec::from_iter(scores.iter().filter_map(warn_of_outages));
        let has_ended = outages.is_empty();
        warnings.extend(outages);
        let against = if swarms > 1 { scores.pop() } else { None };
        let results = Results::new(id, scores.pop().unwrap_or_default(), against, warnings);
        if let Some(runs) = runs.filter(|_| has_ended) {
            results.store(&runs, &self.labels(id, "results")).await?;
        }
        Ok(results)
    }

    /// The id of the latest eval of this name, if it has no results.
    async fn unfinished(&self, runs: Option<&Runs>) -> Result<Option<String>, Error> {
        let (Some(runs), Some(name), false) = (runs, &self.name, self.is_fresh) else {
            return Ok(None);
        };
        let query = RunQuery::default().label(labels::NAME, runs.secrets().mask(name)).limit(1);
        let latest = runs.list(&query).await?.pop();
        let Some(id) = latest.and_then(|mut run| run.labels.remove(labels::EVAL)) else {
            return Ok(None);
        };
        match runs.summary(&id).await {
            Err(error) if error.code == ErrorCode::RunNotFound => Ok(Some(id)),
            results => results.map(|_| None),
        }
    }

    fn labels(&self, eval: &str, part: &str) -> Labels {
        let name = self.name.as_deref().map(|name| (labels::NAME, name));
        let labels = [(labels::EVAL, eval), (labels::PART, part)].into_iter().chain(name);
        labels.map(|(name, value)| (name.into(), value.into())).collect()
    }

    async fn score(&self, eval: &str, job: Job, judge: Option<&Variant>) -> Result<Try, Error> {
        let (case, variant) = (&self.cases[job.case], &self.variants[job.variant]);
        let labels = |part| {
            let mut labels = variant.labels_for(case);
            labels.extend(self.labels(eval, part));
            labels.insert(labels::CASE.into(), case.name.clone());
            labels.insert(labels::SWARM.into(), variant.name.clone());
            labels
        };
        let key = Digest::of(&(eval, job.variant, job.number));
        let outcome = self.attempt(key, variant, case, labels("case")).await?;
        let outage = outcome.report.error.as_ref().filter(|_| is_outage(&outcome.report));
        let mut is_unknown = outage.is_some();
        let mut failures = match outage {
            Some(error) => vec![error.to_string()],
            None => case.expect.failures(&outcome),
        };
        let (sent, all) = (outcome.turns.len(), case.turns.len());
        if sent < all && !is_unknown {
            failures
                .push(format!("turn {sent} of {all} did not complete, so no later one was sent"));
        }
        let mut judge_usage = Usage::default();
        if let Some(judge) = judge.filter(|_| failures.is_empty()) {
            for (position, criterion) in case.expect.judge.iter().enumerate() {
                let question = Arc::new(judge::question(criterion, &outcome));
                let key = Digest::of(&(&outcome.report.run_id, position));
                let judged = self.attempt(key, judge, &question, labels("judge")).await?;
                failures.extend(judge::failure(criterion, &judged));
                judge_usage += judged.usage;
                is_unknown |= is_outage(&judged.report);
            }
        }
        let secrets = variant.swarm.secrets();
        failures.iter_mut().for_each(|failure| secrets.mask_string(failure));
        Ok(Try::new(job.number, outcome, failures, is_unknown, judge_usage))
    }

    /// A run's id follows from all that it depends on, so the store has it only if it can stand.
    async fn attempt(
        &self,
        key: Digest,
        variant: &Variant,
        case: &Arc<Case>,
        labels: Labels,
    ) -> Result<Outcome, Error> {
        let id = Digest::of(&(key, variant.version, case, &self.pure_steps)).to_string();
        let script = Arc::new(Script::new(case.clone(), self.pure_steps.clone()));
        Attempt { variant, case, script, id, labels }.outcome().await
    }
}

fn warn_of_outages(scores: &Scores) -> Option<String> {
    let outages = scores.cases.iter().flat_map(|case| &case.tries).filter(|it| it.is_outage);
    let (why, count) = (outages.clone().next()?.failures.last()?, outages.count());
    Some(format!(
        "a model gave no reply in {count} of the tries of `{}`, so the eval has not ended, and \
         makes those again when it goes on: {why}",
        scores.swarm
    ))
}

impl IntoFuture for Eval {
    type Output = Result<Results, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        self.run().boxed()
    }
}

impl fmt::Debug for Eval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Eval");
        fields.field("swarms", &self.variants).field("cases", &self.cases.len());
        fields.finish_non_exhaustive()
    }
}
