//! Holds what has really been done against the journal: no side effect twice without a decision,
//! none unasked, none after a cancellation.

use korch_core::json_equal;
use korch_journal::{
    Decision, EffectEntry, ModelEntry, Path, PauseKind, Repeat, StepEntry, StepKey, ToolEntry,
};
use serde_json::Value;
use tokio::time::Instant;

use crate::check::{Checked, ensure};
use crate::journal::{Decided, Journal, Try};

/// Ends the text of a reply whose call has just given the same result three times.
pub const STUCK: &str = ", and stuck";

#[derive(Clone, Default)]
pub struct Judge {
    pub run: &'static str,
    pub journal: Journal,
    /// How many records would outlast a power cut.
    pub synced: usize,
    pub deeds: Vec<Deed>,
    /// What the runs that this one follows have left in doubt.
    pub inherited: Vec<Foreign>,
    /// The side effects that a fork's original made after the point of the fork.
    pub original: Vec<Foreign>,
}

/// A call of a tool, or a named step, as it really went.
#[derive(Clone, Debug)]
pub struct Deed {
    pub key: String,
    /// Which try of its step it is. The judge says.
    pub nth: usize,
    pub name: String,
    /// A named step has none.
    pub args: Option<Value>,
    pub repeat: Repeat,
    pub end: End,
    /// When it ends or times out.
    pub due: Instant,
    pub has_returned: bool,
    /// What a person can give as its result, if the run would then go on just as after the call.
    pub answer: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum End {
    Done,
    /// It says that it did nothing.
    Refused,
    TimesOut,
    ConnectionLost,
}

/// A side effect of another run.
#[derive(Clone, Debug)]
pub struct Foreign {
    pub run: &'static str,
    pub step: StepKey,
    pub deed: Deed,
}

impl End {
    pub fn is_known(self) -> bool {
        matches!(self, Self::Done | Self::Refused)
    }
}

/// The agents and items that a conversation works for, outermost first. Rounds, delegates and
/// branches all go on with the same work; only an item begins afresh in each round.
fn line_of(path: &Path) -> impl Iterator<Item = &str> {
    let named = path.as_str().split('/').filter(|part| part.parse::<u32>().is_err());
    named.map(|part| if part.contains('[') { part } else { part.split('#').next().unwrap() })
}

fn do_the_same_work(one: &Path, other: &Path) -> bool {
    line_of(one).zip(line_of(other)).all(|(one, other)| one == other)
}

impl Judge {
    /// Takes in a deed as it begins, and says what is wrong with that. With `gated`, it needs an
    /// approval of its arguments.
    pub fn admit(&mut self, mut deed: Deed, gated: bool) -> Checked {
        let unused = self.journal.tries.iter().rfind(|it| {
            it.key == deed.key && self.deed_of(it).is_none() && it.repeat == deed.repeat
        });
        let this = unused.ok_or_else(|| format!("{deed:?} ran with no start of its own"))?;
        deed.nth = this.nth;
        let checked = self.check(this, &deed, gated).map_err(|why| format!("{why}: {this:?}"));
        self.deeds.push(deed);
        checked
    }

    pub fn deed_of(&self, started: &Try) -> Option<&Deed> {
        self.deeds.iter().rfind(|deed| deed.nth == started.nth && deed.key == started.key)
    }

    fn check(&self, this: &Try, deed: &Deed, gated: bool) -> Checked {
        ensure(deed.repeat == Repeat::ReadOnly || this.started < self.synced, || {
            "a side effect ran before its start was on disk".into()
        })?;
        ensure(self.journal.cancelled.is_none_or(|position| this.started < position), || {
            "a call started after the cancellation".into()
        })?;
        ensure(!self.had_finished(this), || "a finished call was repeated".into())?;
        if gated || self.is_stuck(this) {
            let approved = self.approvals_of(this).next_back().and_then(|it| match &it.decision {
                Decision::ApproveWith(args) => Some(args),
                _ => it.pause.args.as_ref(),
            });
            ensure(approved == deed.args.as_ref(), || "a call ran without its approval".into())?;
        }
        if deed.repeat != Repeat::Unsafe {
            return Ok(());
        }
        match self.try_before(this) {
            Some(before) => self.check_retry(before, this),
            None => self.check_doubts(this, deed).and(self.check_original(this, deed)),
        }
    }

    fn had_finished(&self, this: &Try) -> bool {
        this.nth > 0
            && self.journal.steps().any(|(position, step, entry)| {
                let is_end = matches!(
                    entry,
                    StepEntry::Tool(ToolEntry::Held { .. } | ToolEntry::Finished(_))
                        | StepEntry::Effect(EffectEntry::Finished(_))
                );
                is_end && position < this.started && *step == this.step
            })
    }

    fn is_stuck(&self, this: &Try) -> bool {
        let reply = self.journal.steps().rev().find_map(|(_, step, entry)| match entry {
            StepEntry::Model(ModelEntry::Replied { reply, .. })
                if step.0 == this.step.0 && step.1 + 1 == this.step.1 =>
            {
                Some(reply)
            }
            _ => None,
        });
        this.is_call && reply.is_some_and(|reply| reply.text.ends_with(STUCK))
    }

    /// The approvals of a step that came before this try of it.
    fn approvals_of<'a>(&'a self, this: &'a Try) -> impl DoubleEndedIterator<Item = &'a Decided> {
        let before = self.journal.decided.iter().filter(|it| it.position < this.started);
        before.filter(|it| it.approves() && it.pause.key() == this.step)
    }

    fn try_before(&self, this: &Try) -> Option<&Try> {
        self.journal.tries.iter().find(|it| it.key == this.key && it.nth + 1 == this.nth)
    }

    /// The same step runs again only if it is known to have failed, or a person says so.
    fn check_retry(&self, before: &Try, this: &Try) -> Checked {
        let has_failed = before.ended.is_some()
            && self.deed_of(before).is_some_and(|deed| deed.end == End::Refused);
        let mut approvals = self.approvals_of(this);
        let was_asked =
            approvals.any(|it| it.pause.kind == PauseKind::InDoubt && it.raised > before.started);
        ensure(has_failed || was_asked, || "a side effect ran twice unasked".into())
    }

    /// Another call of a tool that is in doubt runs only once a person has seen the earlier one.
    fn check_doubts(&self, this: &Try, deed: &Deed) -> Checked {
        let is_like = |step: &StepKey, earlier: &Deed| {
            this.is_call
                && earlier.args.is_some()
                && earlier.name == deed.name
                && do_the_same_work(&step.0, &this.step.0)
        };
        for earlier in self.latest_side_effects().filter(|it| self.has_no_known_end(it)) {
            let was_left = earlier.left.is_some_and(|position| position < this.started);
            let is_like = self.deed_of(earlier).is_some_and(|deed| is_like(&earlier.step, deed));
            let is_settled =
                self.decisions_on(earlier).any(|it| !it.rejects() && it.position < this.started);
            ensure(!was_left || !is_like || is_settled, || {
                format!("a tool ran unasked while {earlier:?} was in doubt")
            })?;
        }
        let mut inherited = self.inherited.iter().filter(|it| is_like(&it.step, &it.deed));
        match inherited.find(|it| !self.has_settled(it, this.started)) {
            Some(earlier) => Err(format!("a tool ran unasked while {earlier:?} was in doubt")),
            None => Ok(()),
        }
    }

    /// A fork repeats a side effect of its original only once a person has been shown that.
    fn check_original(&self, this: &Try, deed: &Deed) -> Checked {
        let is_same = |earlier: &&Foreign| match (&earlier.deed.args, &deed.args) {
            _ if earlier.deed.name != deed.name => false,
            (Some(earlier), Some(args)) => json_equal(earlier, args),
            (None, None) => earlier.step.0 == this.step.0,
            _ => false,
        };
        let same: Vec<_> = self.original.iter().filter(is_same).collect();
        let was_shown = |it: &&Foreign| self.approvals_of(this).any(|asked| shows(asked, it));
        ensure(
            same.iter().any(was_shown) || same.iter().all(|it| self.has_settled(it, this.started)),
            || format!("a fork repeated {:?} unasked", same[0]),
        )
    }

    /// The latest try of each side effect, but for any that found its run cancelled.
    pub fn latest_side_effects(&self) -> impl Iterator<Item = &Try> {
        let Journal { tries, cancelled, .. } = &self.journal;
        tries.iter().filter(|it| {
            it.repeat == Repeat::Unsafe
                && cancelled.is_none_or(|position| it.started < position)
                && !tries.iter().any(|later| later.nth > it.nth && later.key == it.key)
        })
    }

    fn has_no_known_end(&self, started: &Try) -> bool {
        started.ended.is_none() || self.deed_of(started).is_some_and(|deed| !deed.end.is_known())
    }

    /// The decisions that bear on whether a try is in doubt: on its own step, and the approvals
    /// and answers on other calls that were shown with it.
    fn decisions_on<'a>(&'a self, doubt: &'a Try) -> impl Iterator<Item = &'a Decided> {
        let later = self.journal.decided.iter().filter(|it| it.raised > doubt.started);
        later.filter(|it| {
            let mut shown = it.pause.earlier.iter().filter(|call| call.run.is_none());
            let is_shown =
                shown.any(|call| (&call.path, call.step) == (&doubt.step.0, doubt.step.1));
            it.pause.kind == PauseKind::InDoubt
                && (it.pause.key() == doubt.step || (is_shown && !it.rejects()))
        })
    }

    fn has_settled(&self, earlier: &Foreign, before: usize) -> bool {
        let mut decided = self.journal.decided.iter();
        decided.any(|it| it.position < before && !it.rejects() && shows(it, earlier))
    }

    /// What the report of a run at rest has to list.
    pub fn in_doubt(&self) -> impl Iterator<Item = &Try> {
        self.latest_side_effects().filter(|it| {
            self.has_no_known_end(it) && self.decisions_on(it).last().is_none_or(Decided::rejects)
        })
    }

    fn foreign(&self, started: &Try) -> Option<Foreign> {
        let deed = self.deed_of(started)?.clone();
        Some(Foreign { run: self.run, step: started.step.clone(), deed })
    }

    /// The judge of a run that follows this one. Its items have nothing to do with this one's.
    pub fn of_follow_up(&self, run: &'static str) -> Self {
        let own = self.in_doubt().filter(|it| !it.step.0.activation().contains('['));
        let older = self.inherited.iter().filter(|it| !self.has_settled(it, usize::MAX));
        let inherited = own.filter_map(|it| self.foreign(it)).chain(older.cloned()).collect();
        Self { run, inherited, ..Self::default() }
    }

    /// The judge of a fork of this run, which is to begin with the tries that `copy` has.
    pub fn of_fork(&self, run: &'static str, copy: &Journal) -> Self {
        let is_copied = |key: &str, nth| copy.tries.iter().any(|it| it.nth == nth && it.key == key);
        let later = self.latest_side_effects().filter(|it| !is_copied(&it.key, it.nth));
        let original = later.filter_map(|it| self.foreign(it));
        let deeds = self.deeds.iter().filter(|deed| is_copied(&deed.key, deed.nth));
        Self {
            run,
            original: original.filter(|it| it.deed.end != End::Refused).collect(),
            deeds: deeds.cloned().collect(),
            ..Self::default()
        }
    }
}

fn shows(decided: &Decided, earlier: &Foreign) -> bool {
    decided.pause.kind == PauseKind::InDoubt
        && decided.pause.earlier.iter().any(|call| {
            call.run.as_deref() == Some(earlier.run)
                && (&call.path, call.step) == (&earlier.step.0, earlier.step.1)
        })
}
