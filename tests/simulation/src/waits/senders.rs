//! Sends signals, results and decisions. A sender whose clock is wrong writes the record itself.

use std::time::Duration;

use korch_core::{Error, ErrorCode};
use korch_journal::{
    Decided, Decision, Digest, Entry, Pause, Record, RunEntry, Signal, StepEntry, timer_now,
};

use super::outside::Errand;
use super::scene::Scene;
use crate::check::{Checked, ensure};
use crate::store::at_once;

const SKEW_MILLIS: i64 = 300_000;

impl Scene {
    pub async fn run_errand(&self, errand: Errand) -> Checked {
        let (run, id, sent) = match errand {
            Errand::Decision { run, pause } => return self.decide(&run, &pause).await,
            Errand::Signal { run, name } => {
                let value = format!("<signal:{}>", self.world.chance(usize::MAX));
                let sent = self.signal(&run, &name, &value).await;
                (run, value, sent)
            }
            Errand::Result { key, result } => {
                let (name, run) = key.split_once('@').unwrap();
                let give = async |swarm: korch_swarm::Swarm| {
                    swarm.runs().unwrap().give_result(&key, result.clone()).await
                };
                (run.into(), name.into(), self.insist(give).await)
            }
        };
        if let Err(error) = sent {
            let has_ended = at_once(self.cold().summary(&run)).unwrap().is_final();
            return ensure(has_ended, || format!("{run} refused {id}: {error}"));
        }
        self.outside.facts().acknowledged.insert(id, timer_now());
        // The run's driver may not have heard of it yet when it finds its deadline past.
        if self.world.chance(12) == 0 {
            self.jump(Duration::from_secs(300)).await;
        }
        Ok(())
    }

    /// The time on a wrong clock, or `None` for a right one.
    fn wrong_time(&self) -> Option<u64> {
        let skews = [("sender_ahead", SKEW_MILLIS), ("sender_behind", -SKEW_MILLIS)];
        let (sight, skew) = *skews.get(self.world.chance(8))?;
        self.outside.saw(sight);
        timer_now().checked_add_signed(skew)
    }

    async fn deliver(&self, run: &str, record: Record) -> Result<(), Error> {
        self.insist(async |swarm| swarm.runs().unwrap().store().deliver(run, record.clone()).await)
            .await
    }

    async fn signal(&self, run: &str, name: &str, value: &str) -> Result<(), Error> {
        let Some(at) = self.wrong_time() else {
            return self.insist(async |it| it.runs().unwrap().signal(run, name, value).await).await;
        };
        let id = Digest::random();
        let signal = Signal { id, name: name.into(), value: value.into(), is_result: false };
        self.deliver(run, Record { at, entry: Entry::Run(RunEntry::Signal(signal.into())) }).await
    }

    async fn decide(&self, run: &str, pause: &Pause) -> Checked {
        let by = format!("person {}", self.world.chance(usize::MAX));
        let decision = match self.world.chance(5) {
            0 => Decision::Reject("no".into()),
            1 if pause.can_allow => Decision::ApproveAlways,
            _ => Decision::Approve,
        };
        let is_open_at = |time: &u64| pause.until.is_none_or(|until| *time < until);
        let decided = match self.wrong_time().filter(is_open_at) {
            Some(at) if decision != Decision::ApproveAlways => {
                let mut decided = Decided::new(&*pause.id, decision);
                decided.by = Some(by.clone());
                let entry = Entry::Step(pause.key(), StepEntry::Decided(decided.into()));
                self.deliver(run, Record { at, entry }).await
            }
            _ => {
                let signed = decision.by(&by);
                self.insist(async |it| it.runs().unwrap().decide(run, pause, signed.clone()).await)
                    .await
            }
        };
        match decided.map_err(|error| error.code) {
            Ok(()) => self.outside.facts().decisions.push((pause.id.to_string(), by)),
            Err(ErrorCode::PauseExpired) if !is_open_at(&(timer_now() + 1000)) => {
                self.outside.saw("too_late");
            }
            Err(ErrorCode::AlreadyDecided) => self.outside.saw("decided_by_another"),
            Err(code) => return Err(format!("a decision on {pause:?} was refused with {code}")),
        }
        Ok(())
    }
}
