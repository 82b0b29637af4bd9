//! Puts streamed calls together. Servers leave out or repeat indexes, ids, names and arguments,
//! so no one of them tells calls apart.

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::nesting::Nesting;
use crate::fault::Fault;
use crate::wire::Draft;
use crate::wire::draft::DraftCall;
use crate::wire::json::{Text, parse};

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(super) struct CallPiece<'a> {
    index: Option<i64>,
    id: Text<'a>,
    function: Option<Function<'a>>,
    /// Where Gemini puts a call's signature.
    extra_content: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(super) struct Function<'a> {
    name: Text<'a>,
    /// A string of JSON, or from some servers the JSON itself.
    arguments: Option<&'a RawValue>,
}

impl<'a> From<Function<'a>> for CallPiece<'a> {
    fn from(function: Function<'a>) -> Self {
        Self { index: Some(0), function: Some(function), ..Self::default() }
    }
}

#[derive(Default)]
pub(super) struct Calls {
    streamed: Vec<Streamed>,
    /// How many the listener has been told of.
    ended: usize,
}

/// What is known of a call of the draft beyond its id, name and arguments.
struct Streamed {
    index: Option<i64>,
    signature: Option<Value>,
    /// Where the last two pieces of the arguments begin.
    last_pieces: [usize; 2],
    nesting: Nesting,
}

impl Calls {
    pub fn add(&mut self, piece: CallPiece<'_>, draft: &mut Draft<'_>) -> Result<(), Fault> {
        self.merge(piece, draft)?;
        while self.is_over(self.ended, &draft.calls) {
            draft.end_call(self.ended);
            self.ended += 1;
        }
        Ok(())
    }

    /// No event ends a call, so its arguments have to show it. `{}` may only have opened them.
    fn is_over(&self, at: usize, calls: &[DraftCall]) -> bool {
        self.streamed.get(at).zip(calls.get(at)).is_some_and(|(streamed, call)| {
            streamed.nesting.is_closed()
                && !call.name.is_empty()
                && (at + 1 < calls.len() || !is_empty_object(&call.arguments))
        })
    }

    fn merge(&mut self, piece: CallPiece<'_>, draft: &mut Draft<'_>) -> Result<(), Fault> {
        let CallPiece { index, id, function, extra_content: signature } = piece;
        let Function { name, arguments } = function.unwrap_or_default();
        let arguments = arguments.map_or("", RawValue::get);
        let unquoted = arguments.starts_with('"').then(|| parse::<Text<'_>>(arguments));
        let unquoted = unquoted.transpose()?;
        let arguments = unquoted.as_deref().unwrap_or(arguments);
        let piece = Fragment { index, id: &id, name: &name, arguments };
        let Some(at) = self.continued_by(&piece, &draft.calls) else {
            if [piece.id, piece.name, arguments] == [""; 3] {
                return Ok(());
            }
            let mut nesting = Nesting::default();
            nesting.feed(arguments);
            self.streamed.push(Streamed { index, signature, last_pieces: [0; 2], nesting });
            return draft.call(piece.id, piece.name, arguments);
        };
        let (call, streamed) = (&mut draft.calls[at], &mut self.streamed[at]);
        if call.id.is_empty() {
            call.id.push_str(piece.id);
        }
        if call.name != piece.name {
            call.name.push_str(piece.name);
        }
        streamed.signature = signature.or(streamed.signature.take());
        // Some servers open or close a call with `{}`, and some end by sending all of it again.
        if is_empty_object(&call.arguments) && !arguments.trim().is_empty() {
            call.arguments.clear();
            streamed.last_pieces = [0; 2];
            streamed.nesting = Nesting::default();
        }
        let adds_nothing = arguments.is_empty()
            || (is_empty_object(arguments) && is_whole(&call.arguments))
            || is_same(&call.arguments, arguments);
        if !adds_nothing {
            streamed.last_pieces = [streamed.last_pieces[1], call.arguments.len()];
            call.arguments.push_str(arguments);
            streamed.nesting.feed(arguments);
        }
        Ok(())
    }

    /// The position of the call that this piece is more of.
    fn continued_by(&self, piece: &Fragment<'_>, calls: &[DraftCall]) -> Option<usize> {
        let in_slot = |at: &usize| piece.index.is_none() || self.streamed[*at].index == piece.index;
        let mut slot = (0..calls.len()).rev().filter(in_slot);
        let by_id = slot.clone().find(|at| !piece.id.is_empty() && calls[*at].id == piece.id);
        // Some servers count the pieces, not the calls.
        let unfinished = || {
            let last = calls.len().checked_sub(1)?;
            let is_its_own = piece.id.is_empty() || piece.id == calls[last].id;
            (piece.name.is_empty() && is_its_own && !is_whole(&calls[last].arguments))
                .then_some(last)
        };
        by_id.or_else(|| slot.next()).or_else(unfinished).filter(|at| !piece.follows(&calls[*at]))
    }

    /// Mends the calls of a server whose every piece has all of the arguments so far.
    pub fn end(&self, draft: &mut Draft<'_>) {
        for (call, streamed) in draft.calls.iter_mut().zip(&self.streamed) {
            let [before_last, last] = streamed.last_pieces;
            let (earlier, latest) = (&call.arguments[before_last..last], &call.arguments[last..]);
            if last > 0
                && latest.starts_with(earlier)
                && is_whole(latest)
                && !is_whole(&call.arguments)
            {
                call.arguments.drain(..last);
            }
        }
    }

    /// One for each call, if any has one.
    pub fn signatures(&self) -> Option<Vec<Option<&Value>>> {
        let signatures = || self.streamed.iter().map(|call| call.signature.as_ref());
        signatures().any(|signature| signature.is_some()).then(|| signatures().collect())
    }
}

struct Fragment<'a> {
    index: Option<i64>,
    id: &'a str,
    name: &'a str,
    arguments: &'a str,
}

impl Fragment<'_> {
    /// Whether this begins another call, although it has the slot of that one.
    fn follows(&self, call: &DraftCall) -> bool {
        if self.name.is_empty() || call.name.is_empty() {
            return false;
        }
        if !self.id.is_empty() && !call.id.is_empty() && call.id != self.id {
            return true;
        }
        // The name may be a repeat. After whole arguments, something new makes it another call.
        let is_unplaced = self.index.is_none() && self.id.is_empty();
        let only_closes = is_empty_object(self.arguments) && !self.id.is_empty();
        let opens = self.arguments.trim_start().starts_with('{')
            && !(only_closes || is_empty_object(&call.arguments))
            && !is_same(&call.arguments, self.arguments);
        (opens || is_unplaced || call.name != self.name) && is_whole(&call.arguments)
    }
}

fn is_whole(arguments: &str) -> bool {
    arguments.trim_end().ends_with('}') && serde_json::from_str::<&RawValue>(arguments).is_ok()
}

fn is_empty_object(arguments: &str) -> bool {
    arguments.trim().strip_prefix('{').is_some_and(|rest| rest.trim_start() == "}")
}

/// Whether both are the same whole object, however it is spaced.
fn is_same(known: &str, new: &str) -> bool {
    let value = |text| serde_json::from_str::<Value>(text).ok();
    is_whole(new) && is_whole(known) && value(known) == value(new)
}
