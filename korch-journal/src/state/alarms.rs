//! The open pauses that time or a signal can end. A pause is named by its position among all.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::digest::Digest;
use crate::pause::Pause;
use crate::record::Signal;

#[derive(Clone, Debug, Default)]
pub(super) struct Alarms {
    pub deadlines: BTreeSet<(u64, usize)>,
    /// The waits whose signal has come in time.
    pub ready: BTreeSet<usize>,
    channels: HashMap<String, Channel>,
    /// A worker can read a signal both from its excerpt and from the inbox.
    seen: HashSet<Digest>,
}

/// The signals of one name.
#[derive(Clone, Debug, Default)]
struct Channel {
    /// Each with its time.
    sent: Vec<(Arc<Signal>, u64)>,
    /// How many of them have ended a wait.
    taken: usize,
    /// The waits for the next one, each with its deadline.
    waiting: HashMap<usize, u64>,
}

impl Alarms {
    pub fn set(&mut self, position: usize, pause: &Pause) {
        self.deadlines.extend(pause.until.map(|until| (until, position)));
        let Some(name) = &pause.signal else { return };
        let channel = self.channels.entry(name.clone()).or_default();
        let until = pause.until.unwrap_or(u64::MAX);
        match channel.sent.get(pause.signal_number) {
            Some((_, at)) => self.ready.extend((*at <= until).then_some(position)),
            None => _ = channel.waiting.insert(position, until),
        }
    }

    pub fn clear(&mut self, position: usize, pause: &Pause) {
        if let Some(until) = pause.until {
            self.deadlines.remove(&(until, position));
        }
        self.ready.remove(&position);
        if let Some(channel) = pause.signal.as_ref().and_then(|name| self.channels.get_mut(name)) {
            channel.waiting.remove(&position);
        }
    }

    pub fn receive(&mut self, signal: &Arc<Signal>, at: u64) {
        if self.seen.insert(signal.id) {
            let channel = self.channels.entry(signal.name.clone()).or_default();
            channel.sent.push((signal.clone(), at));
            let in_time = channel.waiting.drain().filter(|(_, until)| at <= *until);
            self.ready.extend(in_time.map(|(position, _)| position));
        }
    }

    pub fn take(&mut self, name: &str, number: usize) {
        if let Some(channel) = self.channels.get_mut(name) {
            channel.taken = channel.taken.max(number.saturating_add(1));
        }
    }

    pub fn taken(&self, name: &str) -> usize {
        self.channels.get(name).map_or(0, |channel| channel.taken)
    }

    pub fn signal(&self, name: &str, number: usize) -> Option<&Arc<Signal>> {
        Some(&self.channels.get(name)?.sent.get(number)?.0)
    }
}
