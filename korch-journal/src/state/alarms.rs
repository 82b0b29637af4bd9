//! The open pauses that time or a signal can end. A pause is named by its position among all.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::digest::Digest;
use crate::pause::Pause;
use crate::record::Signal;

#[derive(Clone, Debug, Default)]
pub(super) struct Alarms {
    pub deadlines: BTreeSet<(u64, usize)>,
    /// The waits whose signal has come, and whether that is known to have been in time.
    pub ready: BTreeMap<usize, bool>,
    channels: HashMap<String, Channel>,
    /// A worker can read a signal both from its excerpt and from the inbox.
    seen: HashSet<Digest>,
}

/// The signals of one name.
#[derive(Clone, Debug, Default)]
struct Channel {
    sent: Vec<Arc<Signal>>,
    /// How many of them have ended a wait.
    taken: usize,
    /// The numbers of those that are about to, each with its wait.
    claimed: BTreeSet<(usize, usize)>,
    /// The waits for the next one, each with its number and its deadline.
    waiting: HashMap<usize, (usize, u64)>,
}

impl Alarms {
    pub fn set(&mut self, position: usize, pause: &Pause) {
        self.deadlines.extend(pause.until.map(|until| (until, position)));
        let Some(name) = &pause.signal else { return };
        let channel = self.channels.entry(name.clone()).or_default();
        if pause.signal_number < channel.sent.len() {
            self.ready.insert(position, true);
            channel.claimed.insert((pause.signal_number, position));
        } else {
            channel
                .waiting
                .insert(position, (pause.signal_number, pause.until.unwrap_or(u64::MAX)));
        }
    }

    pub fn clear(&mut self, position: usize, pause: &Pause) {
        if let Some(until) = pause.until {
            self.deadlines.remove(&(until, position));
        }
        self.ready.remove(&position);
        if let Some(channel) = pause.signal.as_ref().and_then(|name| self.channels.get_mut(name)) {
            channel.waiting.remove(&position);
            channel.claimed.remove(&(pause.signal_number, position));
        }
    }

    pub fn receive(&mut self, signal: &Arc<Signal>, at: u64) {
        if self.seen.insert(signal.id) {
            let channel = self.channels.entry(signal.name.clone()).or_default();
            channel.sent.push(signal.clone());
            for (position, (number, until)) in channel.waiting.drain() {
                self.ready.insert(position, at <= until);
                channel.claimed.extend((at <= until).then_some((number, position)));
            }
        }
    }

    pub fn take(&mut self, name: &str, number: usize) {
        if let Some(channel) = self.channels.get_mut(name) {
            channel.taken = channel.taken.max(number.saturating_add(1));
        }
    }

    pub fn next_signal(&self, name: &str) -> usize {
        let Some(channel) = self.channels.get(name) else { return 0 };
        channel.taken.max(channel.claimed.last().map_or(0, |(number, _)| number.saturating_add(1)))
    }

    pub fn signal(&self, name: &str, number: usize) -> Option<&Arc<Signal>> {
        self.channels.get(name)?.sent.get(number)
    }
}
