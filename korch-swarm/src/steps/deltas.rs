//! Takes the pieces of a reply as they come.

use korch_core::Delta;
use korch_journal::EventKind;
use parking_lot::Mutex;

use super::activation::Scope;

/// Passes the pieces on to the run's listeners, and keeps the text in case the run is cancelled.
pub(super) struct Deltas<'a> {
    scope: &'a Scope,
    pieces: Mutex<Pieces>,
}

#[derive(Default)]
struct Pieces {
    text: String,
    /// The ends that may be the beginning of a secret, and have not been passed on.
    held_text: String,
    held_reasoning: String,
}

impl<'a> Deltas<'a> {
    pub fn new(scope: &'a Scope) -> Self {
        Self { scope, pieces: Mutex::default() }
    }

    pub fn take(&self, delta: Delta<'_>) {
        let pieces = &mut *self.pieces.lock();
        let secrets = self.scope.secrets();
        let has_audience = self.scope.journal().has_audience();
        match delta {
            // It may become an output that a hook has yet to see.
            Delta::Text(_) if self.scope.swarm().screens_outputs => {}
            Delta::Text(piece) => {
                pieces.text.push_str(piece);
                if has_audience {
                    self.emit_text(secrets.mask_piece(&mut pieces.held_text, piece));
                }
            }
            Delta::Reasoning(piece) if has_audience => {
                self.emit_reasoning(secrets.mask_piece(&mut pieces.held_reasoning, piece));
            }
            Delta::Restart => {
                *pieces = Pieces::default();
                self.scope.emit(|| EventKind::ReplyRestarted);
            }
            _ => {}
        }
    }

    /// Lets go of what was held back, once the reply is whole.
    pub fn finish(&self) {
        let pieces = std::mem::take(&mut *self.pieces.lock());
        self.emit_reasoning(self.scope.secrets().mask(&pieces.held_reasoning).into_owned());
        self.emit_text(self.scope.secrets().mask(&pieces.held_text).into_owned());
    }

    /// The text so far, without an end that may be the beginning of a secret.
    pub fn text_so_far(&self) -> String {
        self.scope.secrets().mask_piece(&mut String::new(), &self.pieces.lock().text)
    }

    fn emit_text(&self, text: String) {
        if !text.is_empty() {
            self.scope.emit(|| EventKind::TextDelta { text });
        }
    }

    fn emit_reasoning(&self, text: String) {
        if !text.is_empty() {
            self.scope.emit(|| EventKind::ReasoningDelta { text });
        }
    }
}
