//! One step of a conversation: what is recorded for it, and how it records and waits.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use korch_core::{CallContext, ErrorCode};

use super::host::Host;
use super::site::Site;
use crate::journal::{Digest, Entry, Record};
use crate::{Decision, Error, EventKind, Pause, PauseKind};

/// The kind of step that an agent's code takes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Want<'a> {
    Tell,
    Think,
    Call,
    Named(&'a str),
}

impl<'a> Want<'a> {
    fn of(entry: &'a Entry) -> Option<Self> {
        use Entry::{
            Held, Instructed, Named, Replaced, Replied, Result, Shed, Spent, Started, Told, Uses,
        };
        match entry {
            Named(name) => Some(Self::Named(name)),
            Told(_) => Some(Self::Tell),
            Uses(_) | Instructed(_) | Shed(_) | Replaced { .. } | Spent(_) | Replied { .. } => {
                Some(Self::Think)
            }
            Entry::Paused(pause) if !pause.live => {
                Some(if pause.tool.is_some() { Self::Call } else { Self::Think })
            }
            Started | Held { .. } | Result(_) => Some(Self::Call),
            _ => None,
        }
    }

    fn describe(self) -> &'a str {
        match self {
            Self::Tell => "a message to the model",
            Self::Think => "a model request",
            Self::Call => "a tool call",
            Self::Named(name) => name,
        }
    }
}

/// How far a step with a side effect has come.
pub(super) enum Standing {
    /// Nothing may have happened yet.
    Fresh,
    /// It runs, or runs again, only if this pause is approved.
    Gated(Arc<Pause>),
    /// It began, and has no recorded end.
    CutOff,
}

pub(super) struct Step {
    pub site: Arc<Site>,
    pub number: u32,
    /// What was recorded before, and what has been remembered since.
    past: Vec<Entry>,
    retried: bool,
    unannounced: Option<Arc<Pause>>,
}

impl Step {
    pub fn new(site: Arc<Site>, number: u32, past: Vec<Entry>, retried: bool) -> Self {
        Self { site, number, past, retried, unannounced: None }
    }

    /// Checks that the step is the one recorded here, if one is.
    pub fn expecting(self, want: Want<'_>) -> Result<Self, Error> {
        match (self.past.iter().find_map(Want::of), want) {
            (Some(recorded), _) if recorded != want => {
                return Err(self.differs("step", recorded.describe(), want.describe()));
            }
            (None, Want::Named(name)) => {
                self.check_live()?;
                self.record(Entry::Named(name.into()));
            }
            _ => {}
        }
        Ok(self)
    }

    pub fn is_replayed(&self) -> bool {
        self.site.run().is_replay()
    }

    pub fn past(&self) -> &[Entry] {
        &self.past
    }

    /// What this picks from the latest entry that it picks from.
    pub fn find<'a, T>(&'a self, pick: impl FnMut(&'a Entry) -> Option<T>) -> Option<T> {
        self.past.iter().rev().find_map(pick)
    }

    /// The latest pause of one of these kinds that a running call did not raise.
    pub fn pause_of(&self, kinds: &[PauseKind]) -> Option<Arc<Pause>> {
        self.find(|entry| match entry {
            Entry::Paused(pause) if !pause.live && kinds.contains(&pause.kind) => {
                Some(pause.clone())
            }
            _ => None,
        })
    }

    pub fn standing(&self) -> Standing {
        let standing = self.find(|entry| match entry {
            Entry::Started => Some(Standing::CutOff),
            Entry::Faulted(_) => Some(Standing::Fresh),
            Entry::Paused(pause)
                if matches!(pause.kind, PauseKind::Approval | PauseKind::InDoubt) =>
            {
                Some(Standing::Gated(pause.clone()))
            }
            _ => None,
        });
        standing.unwrap_or(Standing::Fresh)
    }

    /// The recorded failure of the step, unless it is to be tried again.
    pub fn fault(&self) -> Option<Error> {
        match self.past.last() {
            Some(Entry::Faulted(error)) if !self.retried => Some(Error::clone(error)),
            _ => None,
        }
    }

    pub fn now(&self) -> u64 {
        self.site.frame.activity().now()
    }

    pub fn record(&self, entry: Entry) {
        let (at, path) = (self.now(), self.site.path.clone());
        self.site.run().journal.push(Record { at, path, step: self.number, entry });
    }

    /// Records something that the rest of the step looks back on.
    pub fn remember(&mut self, entry: Entry) {
        self.record(entry.clone());
        self.past.push(entry);
    }

    /// Records that the step failed, and returns the error with its secrets masked.
    pub fn record_fault(&self, mut error: Error) -> Error {
        self.site.secrets().mask_string(&mut error.message);
        if self.site.frame.check().is_ok() {
            self.record(Entry::Faulted(error.clone().into()));
        }
        error
    }

    pub async fn commit(&self) -> Result<(), Error> {
        if !self.site.run().journal.is_stored() {
            return Ok(());
        }
        let _working = self.site.frame.activity().work();
        self.site.run().journal.commit().await.map_err(|error| self.site.frame.fail(error))
    }

    /// Checks that something new may be done: not in a replay, and not after a fault.
    pub fn check_live(&self) -> Result<(), Error> {
        if self.is_replayed() {
            return Err(self.diverged("the recording does not have this step, or not its end"));
        }
        self.site.frame.check()
    }

    /// As `check_live`, before something that takes time. In a run that is stopping it never returns.
    pub async fn go_live(&self) -> Result<(), Error> {
        self.check_live()?;
        if self.site.run().is_stopping() {
            let _waiting = self.site.frame.activity().wait(Arc::new([]));
            std::future::pending::<()>().await;
        }
        Ok(())
    }

    pub fn context(&self, tool: Option<usize>) -> CallContext {
        CallContext::new(Host { site: self.site.clone(), step: self.number, tool })
    }

    /// A pause of this step that has only its kind. Its id follows from the step's key.
    pub fn draft(&self, kind: PauseKind) -> Pause {
        let (path, step) = (self.site.path.clone(), self.number);
        let earlier = self
            .past
            .iter()
            .filter(|entry| matches!(entry, Entry::Paused(pause) if !pause.live))
            .count();
        Pause {
            id: Digest::of(&(&path, step, earlier)).to_string(),
            kind,
            agent: self.site.member().id.to_string(),
            tool: None,
            args: None,
            result: None,
            question: None,
            reason: None,
            schema: None,
            live: false,
            path,
            step,
        }
    }

    /// Records a pause. Nobody hears of it until it is announced.
    pub fn raise(&mut self, mut pause: Pause) -> Arc<Pause> {
        let secrets = self.site.secrets();
        [&mut pause.tool, &mut pause.question, &mut pause.reason]
            .into_iter()
            .flatten()
            .for_each(|text| secrets.mask_string(text));
        pause.schema = pause.schema.map(|schema| secrets.mask_schema(&schema));
        let pause = Arc::new(pause);
        self.remember(Entry::Paused(pause.clone()));
        self.unannounced.insert(pause).clone()
    }

    pub async fn announce(&mut self) -> Result<(), Error> {
        if let Some(pause) = self.unannounced.take() {
            Box::pin(self.commit()).await?;
            self.site.emit(|| EventKind::Paused { pause });
        }
        Ok(())
    }

    /// Waits for a pause's decision, from the run's handler or from anywhere else.
    pub async fn decision(&mut self, pause: &Pause) -> Result<Decision, Error> {
        self.announce().await?;
        let run = self.site.run();
        let decided = || run.upon_decision(|log| log.decision(&pause.id));
        if run.decision(&pause.id).is_none() && !run.is_stopping() {
            let _working = self.site.frame.activity().work();
            tokio::select! {
                biased;
                _ = decided() => {}
                handled = self.ask_handler(pause) => handled?,
            }
        }
        let is_reachable = run.journal.is_stored() || run.is_heard();
        if pause.live && !is_reachable && run.decision(&pause.id).is_none() {
            return Ok(Decision::Reject("there is nobody to ask".into()));
        }
        let _waiting = self.site.frame.activity().wait(Arc::new([pause.id.clone()]));
        Ok(Decision::clone(&*decided().await))
    }

    async fn ask_handler(&self, pause: &Pause) -> Result<(), Error> {
        let run = self.site.run();
        let Some(handler) = &run.caller.on_pause else { return Ok(()) };
        let asked = AssertUnwindSafe(async { handler(self.context(None), pause.clone()).await });
        let Ok(Some(decision)) = asked.catch_unwind().await else { return Ok(()) };
        match run.decide(&pause.id, decision).await {
            Err(error) if error.code == ErrorCode::AlreadyDecided => run.read_signals().await,
            Err(error)
                if matches!(error.code, ErrorCode::Invalid | ErrorCode::ToolInvalidArguments) =>
            {
                let message = format!(
                    "the handler's decision on pause {} was refused: {}",
                    pause.id, error.message
                );
                run.record(&self.site.path, 0, Entry::Warning(message));
            }
            other => other.map_err(|error| self.site.frame.fail(error))?,
        }
        Ok(())
    }
}

/// "a person said no", with the reason if one was given.
pub(super) fn refusal(reason: &str) -> String {
    match reason.trim() {
        "" => "a person said no".into(),
        reason => format!("a person said no: {reason}"),
    }
}
