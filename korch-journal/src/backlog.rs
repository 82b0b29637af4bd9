//! The events that one reader has yet to take.

use std::collections::VecDeque;

use foldhash::HashMap;

use crate::event::{Event, EventKind};
use crate::path::Path;

/// A reader that is this far behind gets its deltas joined, and loses notices.
const MAX_EVENTS: usize = 4096;

/// Each event has a mark, and only deltas with the same mark are joined.
#[derive(Debug, Default)]
pub(crate) struct Backlog {
    events: VecDeque<(usize, Event)>,
    taken: usize,
    /// Where each conversation's latest event is, counted from the first ever. It is kept only
    /// while the reader is behind.
    latest: HashMap<Path, usize>,
}

impl Backlog {
    pub fn push(&mut self, mark: usize, event: Event) {
        if self.events.len() < MAX_EVENTS {
            self.latest.clear();
            return self.events.push_back((mark, event));
        }
        let place = self.latest.get(&event.path).and_then(|place| place.checked_sub(self.taken));
        let latest = place.and_then(|place| self.events.get_mut(place));
        let is_joined = latest.is_some_and(|(known, it)| *known == mark && it.join(&event));
        if !is_joined && !matches!(event.kind, EventKind::ToolNotice { .. }) {
            self.latest.insert(event.path.clone(), self.taken + self.events.len());
            self.events.push_back((mark, event));
        }
    }

    /// The mark of the next event.
    pub fn next_mark(&self) -> Option<usize> {
        self.events.front().map(|(mark, _)| *mark)
    }

    pub fn pop(&mut self) -> Option<Event> {
        let (_, event) = self.events.pop_front()?;
        self.taken += 1;
        Some(event)
    }
}
