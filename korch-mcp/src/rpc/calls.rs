//! The calls that a server may be working on, and which of them a message is about.

use std::collections::{HashMap, HashSet};

use korch_core::CallContext;
use rmcp::model::RequestId;
use tokio_util::sync::{CancellationToken, DropGuard};

#[derive(Default)]
pub(super) struct Calls {
    waiting: HashMap<RequestId, Call>,
    /// Given up here without an answer. The server need not have stopped.
    abandoned: HashSet<RequestId>,
    /// Whether an abandoned call has stood in the way of a question.
    was_ambiguous: bool,
}

pub(super) struct Call {
    pub(super) cx: CallContext,
    /// Withdraws the call's open questions when it ends.
    questions: Vec<DropGuard>,
}

impl Call {
    /// Gives a token that is cancelled when the call ends.
    pub(super) fn open_question(&mut self) -> CancellationToken {
        let withdrawn = CancellationToken::new();
        self.questions.push(withdrawn.clone().drop_guard());
        withdrawn
    }
}

impl Calls {
    pub(super) fn begin(&mut self, id: RequestId, cx: CallContext) {
        self.waiting.insert(id, Call { cx, questions: Vec::new() });
    }

    /// The server has answered the call, or never got it.
    pub(super) fn end(&mut self, id: &RequestId) {
        self.waiting.remove(id);
        self.abandoned.remove(id);
        self.was_ambiguous &= !self.abandoned.is_empty();
    }

    pub(super) fn abandon(&mut self, id: &RequestId) {
        if self.waiting.remove(id).is_some() {
            self.abandoned.insert(id.clone());
        }
    }

    pub(super) fn get(&mut self, id: &RequestId) -> Option<&mut Call> {
        self.waiting.get_mut(id)
    }

    /// The call behind a message that names none, if it can be no other.
    pub(super) fn only(&mut self) -> Option<&mut Call> {
        let is_alone = self.waiting.len() == 1 && self.abandoned.is_empty();
        self.waiting.values_mut().next().filter(|_| is_alone)
    }

    /// As [`only`](Self::only), for a question.
    pub(super) fn only_asker(&mut self) -> Option<&mut Call> {
        self.was_ambiguous |= !self.abandoned.is_empty() && !self.waiting.is_empty();
        self.only()
    }

    /// A server that heeds a cancellation never answers, so on this connection every further
    /// question would have to be declined too.
    pub(super) fn blocks_questions(&self) -> bool {
        self.was_ambiguous
    }
}
