//! What lies outside all processes: the services behind the tools, the pager, and the true time.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::channel::mpsc::UnboundedSender;
use korch_core::{CallContext, ErrorCode, Reconciled, ToolError, ToolOutput};
use korch_journal::{Pause, timer_now};
use parking_lot::{Mutex, MutexGuard};
use tokio::time::{Instant, sleep};

use crate::world::World;

pub const RESULT_TIMEOUT: Duration = Duration::from_secs(80);

#[derive(Clone)]
pub struct Outside {
    pub world: World,
    facts: Arc<Mutex<Facts>>,
    errands: UnboundedSender<(Duration, Errand)>,
}

/// Something that somebody outside is to send.
pub enum Errand {
    Signal { run: String, name: String },
    Result { key: String, result: Result<String, ToolError> },
    Decision { run: String, pause: Box<Pause> },
}

/// Times are those of [`timer_now`].
#[derive(Default)]
pub struct Facts {
    pub effects: Vec<Effect>,
    /// How often a tool or a model has been called.
    pub calls: usize,
    /// When each signal and result was said to be stored, by its value or its call's key.
    pub acknowledged: BTreeMap<String, u64>,
    /// Each decision that was said to be stored: its pause, and who made it.
    pub decisions: Vec<(String, String)>,
    /// The pauses that the pager has been given, whether or not that worked.
    pub paged: BTreeSet<String>,
    pub told: BTreeSet<String>,
    /// From when to when the clock has jumped.
    pub jumps: Vec<(u64, u64)>,
    pub sights: BTreeSet<&'static str>,
    waits: BTreeMap<String, Instant>,
}

/// A call that took effect.
#[derive(Debug)]
pub struct Effect {
    pub run: String,
    pub tool: &'static str,
    pub order: String,
    key: String,
}

impl Facts {
    /// How long processes had to act between two times.
    pub fn time_between(&self, from: u64, to: u64) -> Duration {
        let skipped = self.jumps.iter().map(|jump| to.min(jump.1).saturating_sub(from.max(jump.0)));
        Duration::from_millis(to.saturating_sub(from).saturating_sub(skipped.sum()))
    }
}

impl Outside {
    pub fn new(world: World, errands: UnboundedSender<(Duration, Errand)>) -> Self {
        Self { world, facts: Arc::default(), errands }
    }

    pub fn facts(&self) -> MutexGuard<'_, Facts> {
        self.facts.lock()
    }

    pub fn saw(&self, what: &'static str) {
        self.facts().sights.insert(what);
    }

    pub fn send(&self, after: Duration, errand: Errand) {
        self.errands.unbounded_send((after, errand)).ok();
    }

    /// A delay that is well before a deadline, about as long, or well past it.
    fn delay_around(&self, deadline: Duration) -> Duration {
        let (near, far) = (Duration::from_secs(3), Duration::from_secs(70));
        let delays =
            [Duration::ZERO, near, deadline / 2, deadline - near, deadline, deadline + near];
        delays.get(self.world.chance(delays.len() + 1)).copied().unwrap_or(deadline + far)
    }

    /// Notes that an agent is about to wait. False if it has been here before.
    pub fn begin_wait(&self, id: &str) -> bool {
        let waits = &mut self.facts().waits;
        !waits.contains_key(id) && waits.insert(id.into(), Instant::now()).is_none()
    }

    pub fn expect_signal(&self, run: &str, name: &str, timeout: Option<Duration>) {
        // A spare one is early for the next wait.
        for _ in 0..[0, 1, 1, 1, 2][self.world.chance(5)] {
            let delay = self.delay_around(timeout.unwrap_or(RESULT_TIMEOUT));
            self.send(delay, Errand::Signal { run: run.into(), name: name.into() });
        }
    }

    /// Notes that an agent has been told that so much time has passed since it began to wait.
    pub fn end_wait(&self, id: &str, duration: Duration) {
        let waited = self.facts().waits[id].elapsed();
        if waited + Duration::from_secs(1) < duration {
            self.world.state().faults.push(format!("a wait of {duration:?} took {waited:?}"));
        }
    }

    pub async fn call(
        &self,
        tool: &'static str,
        call: &CallContext,
        order: &str,
    ) -> Result<ToolOutput, ToolError> {
        self.facts().calls += 1;
        let takes_effect = self.world.chance(6) > 0;
        if takes_effect {
            let (run, key) = (call.run_id().to_string(), call.idempotency_key().unwrap());
            self.facts().effects.push(Effect { run, tool, order: order.into(), key });
        }
        let done = format!("<did:{order}>");
        if tool == "render" {
            let result = if takes_effect { Ok(done) } else { Err(ToolError::new("no disk")) };
            let key = call.result_key().unwrap();
            self.send(self.delay_around(RESULT_TIMEOUT), Errand::Result { key, result });
            sleep(Duration::from_secs(4 * self.world.chance(2) as u64)).await;
            return Ok(ToolOutput::pending_for(RESULT_TIMEOUT));
        }
        match self.world.chance(6) {
            0 => std::future::pending().await,
            1 => sleep(Duration::from_secs(4)).await,
            _ => {}
        }
        match takes_effect && self.world.chance(6) > 0 {
            true => Ok(done.into()),
            false => Err(ToolError::with_code(ErrorCode::ToolConnectionLost, "it hung up")),
        }
    }

    /// Tells the truth, or nothing.
    pub fn look_up(&self, call: &CallContext) -> Result<Reconciled, ToolError> {
        let key = call.idempotency_key().unwrap();
        let mut facts = self.facts();
        facts.calls += 1;
        let effect = facts.effects.iter().find(|effect| effect.key == key);
        let (sight, found) = match (self.world.chance(5), effect) {
            (0, _) => return Err(ToolError::new("the service is down")),
            (1, _) => return Ok(Reconciled::Unknown),
            (_, Some(it)) => ("found_done", Reconciled::done(format!("<did:{}>", it.order))),
            (_, None) => ("found_not_done", Reconciled::NotDone),
        };
        facts.sights.insert(sight);
        Ok(found)
    }

    /// People decide only what they have been told of, and now and then two of them do.
    pub fn page(&self, run: &str, pause: Pause) -> Result<(), ToolError> {
        let is_first = self.facts().paged.insert(pause.id.to_string());
        if is_first && self.world.chance(4) == 0 {
            self.saw("notice_failed");
            return Err(ToolError::new("the pager is down"));
        }
        self.facts().told.insert(pause.id.to_string());
        let left = pause.until.map_or(0, |until| until.saturating_sub(timer_now()));
        let left = Duration::from_millis(left).max(Duration::from_secs(10));
        for _ in 0..[1, 1, 2][self.world.chance(3)] {
            let errand = Errand::Decision { run: run.into(), pause: pause.clone().into() };
            self.send(self.delay_around(left), errand);
        }
        Ok(())
    }
}
