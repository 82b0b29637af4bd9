//! Takes one try of a case through its turns. What the store has of it is not paid for again.

use std::future::ready;
use std::sync::Arc;

use korch_core::{Content, Error, ErrorCode};
use korch_journal::{PauseKind, Recording, Status};
use korch_swarm::{Launch, Run};

use crate::Labels;
use crate::case::Case;
use crate::outcome::{Outcome, is_outage};
use crate::recorded::Recorded;
use crate::script::Script;
use crate::variant::Variant;

pub(crate) struct Attempt<'a> {
    pub variant: &'a Variant,
    pub case: &'a Case,
    pub script: Arc<Script>,
    /// The id of its first run. The ids of later turns begin with it.
    pub id: String,
    pub labels: Labels,
}

impl Attempt<'_> {
    pub async fn outcome(&self) -> Result<Outcome, Error> {
        let mut turns: Vec<Recording> = Vec::new();
        let mut held: Option<Run> = None;
        for (turn, message) in self.case.turns.iter().enumerate() {
            let id = if turn == 0 { self.id.clone() } else { format!("{}-{}", self.id, turn + 1) };
            let swarm = &self.variant.swarm;
            let launch = match self.stored(&id).await? {
                Some(recording) if !is_cut_off(&recording) => Err(recording),
                Some(_) => Ok(swarm.resume(&id)),
                None => Ok(self.new_turn(message, held.take(), turns.last()).id(&id)),
            };
            let recording = match launch {
                Ok(launch) => held.insert(self.drive(launch).await?).recording(),
                Err(ended) => ended,
            };
            let has_completed = recording.state().status() == Status::Completed;
            // Only a store can cancel a turn that waits, as its user did.
            let may_stop = self.case.may_stop.contains(&turn) && !is_outage(&recording.report());
            turns.push(recording);
            if !has_completed {
                held = None;
                if !may_stop || swarm.team().runs().is_none() {
                    break;
                }
            }
        }
        Outcome::of(turns).ok_or_else(|| Error::invalid("the case has no message"))
    }

    /// What an earlier process has done of a turn.
    async fn stored(&self, id: &str) -> Result<Option<Recording>, Error> {
        let Some(runs) = self.variant.swarm.team().runs() else { return Ok(None) };
        let recording = match runs.summary(id).await {
            Err(error) if error.code == ErrorCode::RunNotFound => return Ok(None),
            found => runs.recording(&found?.run_id).await?,
        };
        let mut given = Recorded::default();
        given.add(&recording);
        self.script.skip(&given);
        Ok(Some(recording))
    }

    fn new_turn(&self, message: &Content, held: Option<Run>, last: Option<&Recording>) -> Launch {
        let (swarm, message) = (&self.variant.swarm, message.clone());
        let launch = match (held, last) {
            (Some(run), _) => run.follow_up(message),
            (None, Some(last)) => swarm.run(message).after(last.run_id()),
            (None, None) => swarm.run(message),
        };
        let launch = launch.context(&self.case.context);
        self.labels.iter().fold(launch, |launch, (name, value)| launch.label(name, value))
    }

    async fn drive(&self, launch: Launch) -> Result<Run, Error> {
        let script = self.script.clone();
        let launch = (self.variant.prepare)(launch).rehearse(script.clone());
        let mut run = launch.on_pause(move |_, pause| ready(script.decide(&pause))).await?;
        while run.status() == Status::Paused && self.send_signals(&run).await? {
            run = run.resume().await?;
        }
        match (run.error(), self.variant.swarm.team().runs()) {
            // It says nothing of the swarm.
            (Some(error), _) if error.code == ErrorCode::StoreFailed => return Err(error.clone()),
            // Nobody is to find its pauses in an inbox.
            (_, Some(runs)) if run.status() == Status::Paused => runs.cancel(run.id()).await?,
            _ => {}
        }
        Ok(run)
    }

    /// False if the case has none of the signals that the run waits for.
    async fn send_signals(&self, run: &Run) -> Result<bool, Error> {
        let waits = run.pauses().iter().filter(|pause| pause.kind == PauseKind::Signal);
        let mut has_sent = false;
        for name in waits.filter_map(|pause| pause.signal.as_deref()) {
            if let Some(value) = self.script.signal(name) {
                run.signal(name, value).await?;
                has_sent = true;
            }
        }
        Ok(has_sent)
    }
}

fn is_cut_off(recording: &Recording) -> bool {
    let report = recording.report();
    !report.status.has_ended() || (report.status == Status::Failed && is_outage(&report))
}
