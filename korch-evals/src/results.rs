//! What an eval has found, and how a store keeps that.

use korch_core::{Content, Error, File, RunId, Usage};
use korch_journal::store::Runs;
use korch_journal::{Digest, Origin, Record, Recording, RunEntry, Status, Stop};
use serde::{Deserialize, Serialize};

use crate::Labels;
use crate::interval::Difference;
use crate::outcome::Outcome;

const FILE_NAME: &str = "results.json";

/// What an eval has found. Its `Display` is the table that `korch eval` prints.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
#[must_use = "cases may have failed: look at `passed`"]
pub struct Results {
    /// The eval's id, which its runs have as a [label](crate::labels::EVAL).
    pub id: String,
    /// How the swarm did.
    #[serde(flatten)]
    pub scores: Scores,
    /// How the other swarm did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub against: Option<Scores>,
    /// By how much the swarm's pass rate is above the other's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub difference: Option<Difference>,
    /// What may make the results mislead.
    pub warnings: Vec<String>,
}

/// How one swarm did.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Scores {
    /// Its name.
    pub swarm: String,
    /// How many tries it had.
    pub runs: usize,
    /// How many of them passed.
    pub passed: usize,
    /// How many calls had no answer in their case.
    pub unanswered: usize,
    /// What its runs cost.
    pub usage: Usage,
    /// What it cost to judge them.
    pub judge_usage: Usage,
    /// The time of its runs added up, in milliseconds.
    pub ms: u64,
    /// Each case, in the order given.
    pub cases: Vec<CaseScore>,
}

/// How one swarm did on one case.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CaseScore {
    /// The case's name.
    pub name: String,
    /// How often it was tried.
    pub runs: usize,
    /// How many of those tries passed.
    pub passed: usize,
    /// Each try.
    pub tries: Vec<Try>,
}

/// One try of a case.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Try {
    /// Its place among the tries of its case, from 0.
    pub number: usize,
    /// The run of its last turn.
    pub run_id: RunId,
    /// How that ended.
    pub status: Status,
    /// Why it has failed. It has passed if this is empty.
    pub failures: Vec<String>,
    /// Whether it failed because its model or its judge gave no reply. Its case is then not compared.
    #[serde(default)]
    pub is_outage: bool,
    /// The tool or step of each call that the case had no answer for.
    pub unanswered: Vec<String>,
    /// How many model calls it made.
    pub steps: usize,
    /// What they cost.
    pub usage: Usage,
    /// What it cost to judge it.
    pub judge_usage: Usage,
    /// How long it took, in milliseconds.
    pub ms: u64,
}

impl Try {
    pub(crate) fn new(
        number: usize,
        outcome: Outcome,
        failures: Vec<String>,
        is_outage: bool,
        judge_usage: Usage,
    ) -> Self {
        let Outcome { report, unanswered, steps, usage, ms, .. } = outcome;
        let (run_id, status) = (report.run_id, report.status);
        Self {
            number,
            run_id,
            status,
            failures,
            is_outage,
            unanswered,
            steps,
            usage,
            judge_usage,
            ms,
        }
    }
}

impl CaseScore {
    pub(crate) fn rate(&self) -> f64 {
        self.passed as f64 / self.runs.max(1) as f64
    }

    /// Whether any of its tries was an [outage](Try::is_outage).
    pub fn has_outage(&self) -> bool {
        self.tries.iter().any(|it| it.is_outage)
    }

    /// The time of its tries added up, in milliseconds.
    pub fn ms(&self) -> u64 {
        self.tries.iter().map(|it| it.ms).sum()
    }

    /// What its tries cost, without the judge.
    pub fn usage(&self) -> Usage {
        let mut usage = Usage::default();
        self.tries.iter().for_each(|it| usage += it.usage);
        usage
    }

    /// The table's word for it: `better`, `worse`, `same` or `unknown` beside the other swarm's
    /// score, and alone `passed` or `FAILED`.
    pub fn verdict(&self, other: Option<&Self>) -> &'static str {
        match other {
            Some(other) if self.has_outage() || other.has_outage() => "unknown",
            Some(other) if self.rate() > other.rate() => "better",
            Some(other) if self.rate() < other.rate() => "worse",
            Some(_) => "same",
            None if self.passed == self.runs => "passed",
            None => "FAILED",
        }
    }
}

impl Scores {
    pub(crate) fn new<'a>(swarm: &str, cases: impl Iterator<Item = &'a str>) -> Self {
        let case = |name: &str| CaseScore { name: name.into(), ..CaseScore::default() };
        Self { swarm: swarm.into(), cases: cases.map(case).collect(), ..Self::default() }
    }

    pub(crate) fn add(&mut self, case: usize, scored: Try) {
        let passed = usize::from(scored.failures.is_empty());
        self.runs += 1;
        self.passed += passed;
        self.unanswered += scored.unanswered.len();
        self.usage += scored.usage;
        self.judge_usage += scored.judge_usage;
        self.ms += scored.ms;
        let case = &mut self.cases[case];
        case.runs += 1;
        case.passed += passed;
        case.tries.insert(case.tries.partition_point(|it| it.number < scored.number), scored);
    }
}

impl Results {
    pub(crate) fn new(
        id: &str,
        scores: Scores,
        against: Option<Scores>,
        warnings: Vec<String>,
    ) -> Self {
        let difference = against.as_ref().map(|other| {
            let pairs = scores.cases.iter().zip(&other.cases);
            let pairs = pairs.filter(|(own, other)| !own.has_outage() && !other.has_outage());
            Difference::of(&pairs.map(|(own, other)| own.rate() - other.rate()).collect::<Vec<_>>())
        });
        Self { id: id.into(), scores, against, difference, warnings }
    }

    /// Whether every try of every case passed. Those of the other swarm do not count.
    pub fn passed(&self) -> bool {
        self.scores.passed == self.scores.runs
    }

    /// Keeps them as a completed run of the eval's id. That one write also ends the eval.
    pub(crate) async fn store(&self, runs: &Runs, labels: &Labels) -> Result<(), Error> {
        let Scores { swarm, runs: tries, passed, .. } = &self.scores;
        let title = format!("Eval of {swarm}: {passed} of {tries} tries passed.");
        let file = File::from_text(serde_json::to_string(self)?).named(FILE_NAME);
        let mut objective = Content::from(title).file(file);
        objective.mask(runs.secrets());
        let (objective, nonce) = (objective.into(), Digest::random());
        let origin = Origin { objective, nonce, is_rehearsal: true, ..Origin::default() };
        let records = vec![
            Record::of_run(RunEntry::Created(origin.into())),
            Record::labels(labels, runs.secrets()),
            Record::of_run(RunEntry::Stopped(Stop::new(Status::Completed).into())),
        ];
        runs.store().create(&self.id, records).await?.release().await;
        Ok(())
    }

    /// The stored results of the eval of this id. To find the ids, list the runs whose label
    /// [`PART`](crate::labels::PART) is `results`.
    ///
    /// # Errors
    /// `RUN_NOT_FOUND` unless that eval has ended; `INVALID` if the id is another run's.
    pub async fn stored(runs: &Runs, id: &str) -> Result<Self, Error> {
        let beginning = Recording::new(id, runs.read(id, 0, 1).await?)?;
        let json = beginning.origin().objective.files.first().and_then(File::text);
        let results = json.and_then(|json| serde_json::from_str(json).ok());
        results.ok_or_else(|| Error::invalid(format!("run {id} does not hold an eval's results")))
    }
}
