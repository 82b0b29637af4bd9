//! Passes the pieces of a reply to the run's listener.

use korch_core::Delta;
use parking_lot::Mutex;

use super::site::Site;
use crate::EventKind;

/// Holds back the text and the reasoning that may be the beginning of a secret.
pub(super) struct Deltas<'a> {
    site: &'a Site,
    held: Mutex<[String; 2]>,
}

impl<'a> Deltas<'a> {
    pub fn new(site: &'a Site) -> Self {
        Self { site, held: Mutex::default() }
    }

    pub fn forward(&self, delta: Delta<'_>) {
        let ([text, reasoning], secrets) = (&mut *self.held.lock(), self.site.secrets());
        match delta {
            Delta::Text(piece) => self.emit(secrets.mask_piece(text, piece), String::new()),
            Delta::Reasoning(piece) => {
                self.emit(String::new(), secrets.mask_piece(reasoning, piece))
            }
            _ => {
                (*text, *reasoning) = Default::default();
                self.site.emit(|| EventKind::ReplyRestarted);
            }
        }
    }

    /// Lets go of what was held back, once the reply is whole.
    pub fn finish(&self) {
        let (held, secrets) = (std::mem::take(&mut *self.held.lock()), self.site.secrets());
        let [text, reasoning] = held.map(|end| secrets.mask(&end).into_owned());
        self.emit(text, reasoning);
    }

    fn emit(&self, text: String, reasoning: String) {
        if !reasoning.is_empty() {
            self.site.emit(|| EventKind::ReasoningDelta { text: reasoning });
        }
        if !text.is_empty() {
            self.site.emit(|| EventKind::TextDelta { text });
        }
    }
}
