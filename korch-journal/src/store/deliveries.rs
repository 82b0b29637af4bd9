//! What anybody can send a run through its inbox: decisions, signals and results.

use std::borrow::Cow;

use korch_core::{Error, ErrorCode, Secrets, ToolError, ToolOutput, check_depth, mask_credentials};
use serde::Serialize;
use serde_json::Value;

use super::runs::Runs;
use crate::decision::{Decided, Decision, Signed};
use crate::digest::Digest;
use crate::id::check_id;
use crate::pause::Pause;
use crate::record::{Entry, Record, RunEntry, Signal, StepEntry, ToolEntry};
use crate::recording::Recording;
use crate::time::timer_now;

const MAX_SIGNAL_BYTES: usize = 1 << 20;
const MAX_RESULT_BYTES: usize = 16 << 20;

impl Runs {
    /// Decides a pause, given as itself or by its id. A live run goes on at once; any other when it
    /// is resumed. `Launch::decide` does both. [`Decision::ApproveAlways`] also approves the same
    /// tool's other calls that wait.
    ///
    /// # Errors
    /// `PAUSE_NOT_FOUND`, `ALREADY_DECIDED`, `RUN_CANCELLED`, and those of [`Pause::check`].
    pub async fn decide(
        &self,
        run: &str,
        pause: impl AsRef<str>,
        decision: impl Into<Signed>,
    ) -> Result<(), Error> {
        let signed = decision.into();
        let pause = self.store().pause(run, pause.as_ref()).await?;
        self.decide_one(run, &pause, signed.clone()).await?;
        if signed.decision == Decision::ApproveAlways {
            let alike = self.open_pauses_of(run, usize::MAX).await?.into_iter();
            let approval = Signed { decision: Decision::Approve, ..signed };
            self.decide_each(run, alike.filter(|it| it.grant() == pause.grant()), approval).await?;
        }
        Ok(())
    }

    /// Gives one decision to each open pause of a run that can take it, and returns those. A pause
    /// about a call in doubt is never approved this way: it has to be looked at.
    pub async fn decide_all(
        &self,
        run: &str,
        decision: impl Into<Signed>,
    ) -> Result<Vec<Pause>, Error> {
        let signed = decision.into();
        let is_refusal = matches!(signed.decision, Decision::Reject(_));
        let mut open = self.open_pauses_of(run, usize::MAX).await?;
        open.retain(|pause| pause.needs_person() && (is_refusal || !pause.is_about_doubt()));
        self.decide_each(run, open.into_iter(), signed).await
    }

    async fn decide_each(
        &self,
        run: &str,
        pauses: impl Iterator<Item = Pause>,
        signed: Signed,
    ) -> Result<Vec<Pause>, Error> {
        let mut decided = Vec::new();
        for pause in pauses {
            match self.decide_one(run, &pause, signed.clone()).await {
                Ok(()) => decided.push(pause),
                Err(error) if error.code == ErrorCode::StoreFailed => return Err(error),
                Err(_) => {}
            }
        }
        Ok(decided)
    }

    async fn decide_one(&self, run: &str, pause: &Pause, signed: Signed) -> Result<(), Error> {
        self.check(pause, &signed.decision)?;
        self.store().deliver(run, decision_record(pause, signed, self.secrets())?).await
    }

    /// Sends a run a signal, which ends each wait for that name that is open. If none is, it is kept
    /// for the next. A run at rest is due from then on.
    ///
    /// # Errors
    /// `RUN_CANCELLED`; `INVALID` if the run has completed, the name has over 200 bytes or a control
    /// character, or the value is over 1 MiB; `LIMIT_REACHED` after 10,000 signals.
    pub async fn signal(&self, run: &str, name: &str, value: impl Serialize) -> Result<(), Error> {
        let record = signal_record(name, serde_json::to_value(value)?, self.secrets())?;
        self.store().deliver(run, record).await
    }

    /// Gives the result of a call that has ended as [pending](ToolOutput::pending), or is about to,
    /// by its [key](korch_core::CallContext::result_key). The first result counts. An error says that
    /// the call had no effect, unless it is [in doubt](ToolError::in_doubt). Credentials in it are
    /// masked before it is stored, unless the call is under `reveal`.
    ///
    /// # Errors
    /// `RUN_NOT_FOUND` for a key that no run has given out; `RUN_CANCELLED`; `INVALID` if the run has
    /// completed or the result is over 16 MiB.
    pub async fn give_result(
        &self,
        key: &str,
        result: Result<impl Into<ToolOutput>, ToolError>,
    ) -> Result<(), Error> {
        let mut result = match result {
            Ok(output) => Ok(output.into().into_content()),
            Err(error) => Err((error.message.clone(), error.is_in_doubt())),
        };
        let (name, run) = key.split_once('@').unwrap_or_default();
        let unknown = || Error::new(ErrorCode::RunNotFound, "no call has this key");
        let beginning = match self.read(run, 0, 1).await {
            Err(error) if error.code == ErrorCode::RunNotFound => return Err(unknown()),
            read => Recording::new(run, read?)?,
        };
        let nonce = beginning.origin().nonce;
        if name.split_once('-').map(|(nonce, _)| nonce) != Some(&nonce.to_string()) {
            return Err(unknown());
        }
        Error::check_size("the result", serde_json::to_string(&result)?.len(), MAX_RESULT_BYTES)?;
        let text = match &mut result {
            Ok(content) => &mut content.text,
            Err((message, _)) => message,
        };
        // Known secrets first, so that none is left in part.
        self.secrets().mask_string(text);
        if let Cow::Owned(masked) = mask_credentials(text)
            && !self.reveals(run, nonce, name).await?
        {
            *text = masked;
        }
        let value = serde_json::to_value(result)?;
        let signal = Signal { id: Digest::random(), name: name.into(), value, is_result: true };
        self.store().deliver(run, record_of(signal, self.secrets())).await
    }

    /// Whether the call of this idempotency key was made under `reveal`.
    async fn reveals(&self, run: &str, nonce: Digest, key: &str) -> Result<bool, Error> {
        let records = self.read(run, 0, usize::MAX).await?;
        Ok(records.iter().any(|record| match &record.entry {
            Entry::Step(step, StepEntry::Tool(ToolEntry::Started { reveals: true, .. })) => {
                step.idempotency_key(nonce) == key
            }
            _ => false,
        }))
    }
}

pub(crate) fn signal_record(name: &str, value: Value, secrets: &Secrets) -> Result<Record, Error> {
    check_id("signal's name", name)?;
    check_depth(&value)
        .map_err(|why| Error::invalid(format!("the signal cannot be sent: {why}")))?;
    Error::check_size("the signal", value.to_string().len(), MAX_SIGNAL_BYTES)?;
    let name = secrets.mask(name).into_owned();
    Ok(record_of(Signal { id: Digest::random(), name, value, is_result: false }, secrets))
}

fn record_of(mut signal: Signal, secrets: &Secrets) -> Record {
    secrets.mask_value(&mut signal.value);
    Record { at: timer_now(), entry: Entry::Run(RunEntry::Signal(signal.into())) }
}

pub(crate) fn decision_record(
    pause: &Pause,
    signed: Signed,
    secrets: &Secrets,
) -> Result<Record, Error> {
    let Signed { mut decision, mut by, message_id } = signed;
    message_id.iter().try_for_each(|id| check_id("message's id", id))?;
    if let Some(name) = &mut by {
        check_id("decider's name", name)?;
        secrets.mask_string(name);
    }
    decision.mask(secrets);
    // Before the check of the deadline, so that no decision has a time past that.
    let at = timer_now();
    let decision = pause.check(decision)?;
    let grant = pause.grant().filter(|_| decision == Decision::ApproveAlways);
    let decided = Decided { pause: pause.id.clone(), decision, by, message_id, grant };
    Ok(Record { at, entry: Entry::Step(pause.key(), StepEntry::Decided(decided.into())) })
}
