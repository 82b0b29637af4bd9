//! The journal of a run that this process drives or follows.

use std::sync::{Arc, OnceLock};

use futures::FutureExt;
use futures::future::BoxFuture;
use korch_core::{Error, ErrorCode, RunId};
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use tokio::sync::Notify;

use crate::channel::EventSender;
use crate::event::Event;
use crate::feed::Publisher;
use crate::record::{Entry, Record, RunEntry};
use crate::recording::Recording;
use crate::state::{IndexChange, Resolution, RunState};
use crate::status::Status;
use crate::store::{Delivered, Lease, Runs, Watch};

/// A run's records and state in memory, and the one writer to its store.
///
/// A record changes the state at once, and reaches the store with the next [`commit`](Self::commit).
/// Its event goes out only then, in the store's order.
pub struct Journal {
    id: RunId,
    memory: Mutex<Memory>,
    link: Option<Box<Link>>,
    events: Option<EventSender>,
    is_excerpt: bool,
    /// Woken when a pause closes, the run is cancelled, or a write fails.
    delivered: Notify,
}

struct Memory {
    state: RunState,
    /// The records that have their place, in the store's order.
    records: Vec<Record>,
    /// The position of the next of them.
    position: usize,
    /// The records that follow them once they are stored.
    unstored: Vec<(Record, Option<Box<Event>>)>,
    /// How many records have left `unstored`.
    written: usize,
}

impl Memory {
    /// Whether a record that the store has before the unstored ones changes what they say: a
    /// cancellation does that to a stop, and the end of a pause to its withdrawal.
    fn is_overtaken_by(&self, record: &Record) -> bool {
        let closes = IndexChange::of(record).closes;
        !self.unstored.is_empty()
            && (matches!(record.entry, Entry::Run(RunEntry::Cancelled))
                || closes.and_then(|id| self.state.resolution(id)) == Some(&Resolution::Withdrawn))
    }

    /// The event of such a record. Those of the unstored ones are made again, as a reader of the
    /// store makes them.
    fn retell_after(&mut self, earlier: &Record) -> Option<Box<Event>> {
        let mut state = RunState::new(self.state.summary().run_id.as_str());
        self.records.iter().for_each(|record| state.apply(record));
        let first = state.observe(earlier).event.map(Box::new);
        for (record, event) in &mut self.unstored {
            *event = state.observe(record).event.map(Box::new);
        }
        first
    }
}

struct Link {
    runs: Runs,
    watch: Watch,
    /// Reaches this process's subscribers, if this is the whole run's one writer.
    publisher: Option<Publisher>,
    lease: Mutex<Option<Arc<dyn Lease>>>,
    writer: tokio::sync::Mutex<Writer>,
    failure: OnceLock<Error>,
}

#[derive(Default)]
struct Writer {
    /// It is kept here, so that a committer that is dropped leaves it for the next to finish.
    append: Option<BoxFuture<'static, Result<Written, Error>>>,
    inbox_read: usize,
}

enum Write {
    Next,
    Last,
}

/// So many records went to this position, and the inbox had these that were new.
#[derive(Default)]
struct Written {
    count: usize,
    position: usize,
    inbox: Vec<Delivered>,
}

impl Journal {
    /// A journal that begins with these records, and has no store.
    pub fn new(recording: Recording, events: Option<EventSender>) -> Self {
        let id = recording.run_id().clone();
        let state = recording.state();
        let records = recording.into_records();
        let position = records.iter().filter(|record| !record.is_inherited()).count();
        let memory =
            Mutex::new(Memory { state, records, position, unstored: Vec::new(), written: 0 });
        Self { id, memory, link: None, events, is_excerpt: false, delivered: Notify::new() }
    }

    /// A journal that begins with some of a run's records, and has no store. Their number says
    /// nothing of positions in the store, so no delivery is taken for one that it has already.
    pub fn of_excerpt(excerpt: Recording) -> Self {
        let mut journal = Self::new(excerpt, None);
        journal.memory.get_mut().position = 0;
        journal.is_excerpt = true;
        journal
    }

    /// Ties the journal to the store that has its records. With a lease it writes there, and
    /// without one it only follows. It has seen the first `inbox_read` records of the inbox.
    #[must_use]
    pub fn stored(self, runs: Runs, lease: Option<Arc<dyn Lease>>, inbox_read: usize) -> Self {
        let watch = runs.store().watch(&self.id);
        let writer = Writer { inbox_read, ..Writer::default() }.into();
        let is_driver = lease.is_some() && !self.is_excerpt;
        let publisher = is_driver.then(|| watch.feed().publisher(self.position()));
        let link =
            Link { runs, watch, publisher, lease: lease.into(), writer, failure: OnceLock::new() };
        Self { link: Some(Box::new(link)), ..self }
    }

    /// The run's id.
    pub fn id(&self) -> &RunId {
        &self.id
    }

    /// The runs of the store that it is tied to.
    pub fn runs(&self) -> Option<&Runs> {
        Some(&self.link.as_ref()?.runs)
    }

    /// The state, locked. Drop it before anything else is asked of the journal.
    pub fn state(&self) -> MappedMutexGuard<'_, RunState> {
        MutexGuard::map(self.memory.lock(), |memory| &mut memory.state)
    }

    /// How many of the store's records it has.
    pub fn position(&self) -> usize {
        self.memory.lock().position
    }

    /// How much of the run's inbox it has taken in.
    pub async fn inbox_read(&self) -> usize {
        match &self.link {
            Some(link) => link.writer.lock().await.inbox_read,
            None => 0,
        }
    }

    /// Every record so far, stored or not.
    pub fn recording(&self) -> Recording {
        let memory = self.memory.lock();
        let records = memory.records.iter().chain(memory.unstored.iter().map(|(record, _)| record));
        Recording::of_state(&memory.state, records.cloned().collect())
    }

    /// Whether it was given a stream to send events to, even if that has been dropped since.
    pub fn has_events(&self) -> bool {
        self.events.is_some()
    }

    /// Whether anybody takes its events.
    pub fn has_listener(&self) -> bool {
        self.events.as_ref().is_some_and(EventSender::has_listener)
    }

    /// Whether an event that is not journaled can reach anybody: a listener, or a later subscriber.
    pub fn has_audience(&self) -> bool {
        self.has_listener() || self.publisher().is_some()
    }

    fn publisher(&self) -> Option<&Publisher> {
        self.link.as_ref()?.publisher.as_ref()
    }

    /// Sends an event that is not journaled. It is built only if it has an audience.
    pub fn emit(&self, event: impl FnOnce() -> Event) {
        if !self.has_audience() {
            return;
        }
        let event = Event { run: self.id.clone(), ..event() };
        if let Some(publisher) = self.publisher() {
            publisher.publish(&event);
        }
        if let Some(events) = &self.events {
            events.send(event);
        }
    }

    /// Adds a record.
    pub fn push(&self, record: Record) {
        self.push_all([record]);
    }

    /// Adds records that the store gets all together or not at all.
    pub fn push_all(&self, records: impl IntoIterator<Item = Record>) {
        let mut memory = self.memory.lock();
        for record in records {
            let event = self.apply(&mut memory, &record);
            if self.link.is_some() {
                memory.unstored.push((record, event));
            } else {
                self.place(&mut memory, record, event);
            }
        }
    }

    fn apply(&self, memory: &mut Memory, record: &Record) -> Option<Box<Event>> {
        if !self.has_listener() {
            memory.state.apply(record);
            return None;
        }
        memory.state.observe(record).event.map(Box::new)
    }

    fn place(&self, memory: &mut Memory, record: Record, event: Option<Box<Event>>) {
        if let Some((events, event)) = self.events.as_ref().zip(event) {
            events.send(Event { seq: Some(memory.position), ..*event });
        }
        memory.position += 1;
        if let Some(publisher) = self.publisher() {
            publisher.advance(memory.position, record.ends_reply());
        }
        memory.records.push(record);
    }

    /// Returns once every record so far is in the store, and all that the inbox got before them is
    /// in the state. Whoever comes first writes for all who wait.
    ///
    /// # Errors
    /// Those of [`Lease::append`]. After one nothing more is written, so the store never has a gap.
    pub async fn commit(&self) -> Result<(), Error> {
        self.commit_as(Write::Next).await
    }

    /// As [`commit`](Self::commit), just before the journal is [closed](Self::close).
    ///
    /// # Errors
    /// As that.
    pub async fn commit_last(&self) -> Result<(), Error> {
        self.commit_as(Write::Last).await
    }

    async fn commit_as(&self, write: Write) -> Result<(), Error> {
        match &self.link {
            // Boxed, so that a run with no store has small futures (`fanout_10000`).
            Some(link) => Box::pin(self.write(link, write)).await,
            None => Ok(()),
        }
    }

    async fn write(&self, link: &Link, write: Write) -> Result<(), Error> {
        let wanted = {
            let memory = self.memory.lock();
            memory.written + memory.unstored.len()
        };
        let mut writer = link.writer.lock().await;
        self.finish_append(&mut writer).await?;
        // To write later records too would have each who waits write the few that came since the last.
        if matches!(write, Write::Next) && self.memory.lock().written >= wanted {
            return Ok(());
        }
        let batch: Vec<_> =
            self.memory.lock().unstored.iter().map(|(record, _)| record.clone()).collect();
        if batch.is_empty() {
            return Ok(());
        }
        let lease = link.lease.lock().clone().ok_or_else(closed)?;
        let store = link.runs.store().clone();
        let id = self.id.clone();
        let inbox_read = writer.inbox_read;
        let append = async move {
            let count = batch.len();
            let appended = match write {
                Write::Next => lease.append(batch).await?,
                Write::Last => lease.append_last(batch).await?,
            };
            let unread = appended.inbox_len.saturating_sub(inbox_read);
            let mut inbox =
                if unread > 0 { store.inbox(&id, inbox_read).await? } else { Vec::new() };
            if matches!(write, Write::Last) {
                // What has come since may be for the run's next driver.
                inbox.truncate(unread);
            }
            Ok(Written { count, position: appended.position, inbox })
        };
        writer.append = Some(append.boxed());
        self.finish_append(&mut writer).await
    }

    async fn finish_append(&self, writer: &mut Writer) -> Result<(), Error> {
        if let Some(append) = &mut writer.append {
            let written = append.await;
            writer.append = None;
            match written {
                Ok(written) => self.take_written(writer, written),
                Err(error) => self.fail(error),
            }
        }
        self.failure().cloned().map_or(Ok(()), Err)
    }

    pub(crate) fn fail(&self, error: Error) {
        if let Some(link) = &self.link {
            link.failure.get_or_init(|| error);
            self.delivered.notify_waiters();
        }
    }

    /// The write that has failed. From then on nothing is stored, and no delivery is taken in.
    pub fn failure(&self) -> Option<&Error> {
        self.link.as_ref()?.failure.get()
    }

    fn take_written(&self, writer: &mut Writer, Written { count, position, inbox }: Written) {
        writer.inbox_read += inbox.len();
        let mut memory = self.memory.lock();
        let known = memory.position;
        let mut inbox = inbox.into_iter().filter(|it| it.position >= known).peekable();
        while let Some(earlier) = inbox.next_if(|it| it.position < position) {
            self.take_foreign(&mut memory, earlier.record);
        }
        let later = memory.unstored.split_off(count);
        memory.written += count;
        for (record, event) in std::mem::replace(&mut memory.unstored, later) {
            self.place(&mut memory, record, event);
        }
        for later in inbox {
            self.take_foreign(&mut memory, later.record);
        }
    }

    /// Takes in a record that another writer has stored.
    fn take_foreign(&self, memory: &mut Memory, mut record: Record) {
        if let Some(link) = &self.link {
            record.mask_delivered(link.runs.secrets());
        }
        let retells = self.has_listener() && memory.is_overtaken_by(&record);
        let mut event = self.apply(memory, &record);
        if retells {
            event = memory.retell_after(&record);
        }
        self.place(memory, record, event);
        self.delivered.notify_waiters();
    }

    /// Takes in what others have written: the inbox, or without a lease every new record. Returns
    /// whether there was any.
    ///
    /// # Errors
    /// Those of the store.
    pub async fn catch_up(&self) -> Result<bool, Error> {
        let Some(link) = &self.link else { return Ok(false) };
        let mut writer = link.writer.lock().await;
        self.finish_append(&mut writer).await?;
        let store = link.runs.store();
        let known = self.position();
        if link.lease.lock().is_some() {
            let inbox = store.inbox(&self.id, writer.inbox_read).await?;
            self.take_written(&mut writer, Written { inbox, ..Written::default() });
        } else {
            let records = store.read(&self.id, known, usize::MAX).await?;
            let mut memory = self.memory.lock();
            for record in records {
                self.take_foreign(&mut memory, record);
            }
        }
        Ok(self.position() > known)
    }

    /// Takes in what the run's other writers have [shared](Self::share), if it has any.
    ///
    /// # Errors
    /// Those of the store.
    pub async fn catch_up_with_others(&self) -> Result<(), Error> {
        if self.is_excerpt { self.catch_up().await.map(drop) } else { Ok(()) }
    }

    /// Adds a record that all who work on the run have to see in the same order. Where several
    /// processes do, it goes through the inbox, and the state has all that came before it.
    ///
    /// # Errors
    /// Those of the store.
    pub async fn share(&self, record: Record) -> Result<(), Error> {
        if !self.is_excerpt || self.link.is_none() {
            self.push(record);
            return Ok(());
        }
        // A writer that has been fenced off fails here.
        self.commit().await?;
        // It may have been stored, so the step must not end as failed and be made anew.
        let shared = async { self.deliver(record).await.and(self.catch_up().await).map(drop) };
        shared.await.inspect_err(|error| self.fail(error.clone()))
    }

    /// Returns when the inbox may have something new, and never without a store.
    pub async fn inbox_changed(&self) {
        match &self.link {
            Some(link) => link.watch.changed().await,
            None => std::future::pending().await,
        }
    }

    /// Waits until this finds something in the state, looking again whenever something is delivered.
    pub async fn until<T>(&self, mut find: impl FnMut(&RunState) -> Option<T>) -> T {
        loop {
            let next = self.delivered.notified();
            if let Some(found) = find(&self.state()) {
                return found;
            }
            next.await;
        }
    }

    /// Has each [`until`](Self::until) look again.
    pub fn wake_waiters(&self) {
        self.delivered.notify_waiters();
    }

    /// Ends the run for good, as [`Runs::cancel`] does.
    ///
    /// # Errors
    /// As that.
    pub async fn cancel(&self) -> Result<(), Error> {
        if self.state().status() == Status::Cancelled {
            return Ok(());
        }
        match self.runs() {
            Some(runs) => runs.cancel(&self.id).await,
            None => self.deliver(Record::of_run(RunEntry::Cancelled)).await,
        }
    }

    pub(crate) async fn deliver(&self, record: Record) -> Result<(), Error> {
        if let Some(runs) = self.runs() {
            return runs.store().deliver(&self.id, record).await;
        }
        let mut memory = self.memory.lock();
        let pause = IndexChange::of(&record).closes.and_then(|id| memory.state.pause(id));
        memory.state.summary().admit(&record, pause.map(|it| it.resolution.is_none()))?;
        self.take_foreign(&mut memory, record);
        Ok(())
    }

    /// Takes the lease away: nothing is stored after this.
    pub fn close(&self) -> Option<Arc<dyn Lease>> {
        let link = self.link.as_ref()?;
        if let Ok(mut writer) = link.writer.try_lock()
            && writer.append.take().is_some()
        {
            self.fail(closed());
        }
        if let Some(publisher) = &link.publisher {
            publisher.close();
        }
        link.lease.lock().take()
    }

    /// Ends the stream of events, and wakes those in this process who wait for the run.
    pub fn end_events(&self) {
        if let Some(link) = &self.link {
            link.watch.wake_all();
        }
        if let Some(events) = &self.events {
            events.end();
        }
    }
}

fn closed() -> Error {
    Error::new(ErrorCode::StoreFailed, "this process no longer drives the run")
}

impl std::fmt::Debug for Journal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Journal").field("id", &self.id).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests;
