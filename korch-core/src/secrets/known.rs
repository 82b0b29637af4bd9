//! Masks the secrets that a process knows.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fmt;
use std::sync::{Arc, OnceLock};

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};
use base64::Engine;
use base64::prelude::{BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD};
use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::escapes::{Escapes, plain_form};
use super::secret::Secret;
use super::spans::{MASK, Span, masked, merged};
use super::weak::WeakSecrets;
use super::wrapped::Unwrapped;
use crate::schema::Schema;

/// A shorter form of a secret would be found in ordinary text.
const MIN_FORM_BYTES: usize = 6;

/// A weak secret that is shorter still is a stand-in, such as the key `x` for a local model.
const MIN_WEAK_BYTES: usize = 3;

/// The most patterns for which `aho_corasick` has a vectorised search.
const MAX_VECTORISED: usize = 64;

/// Masks a set of secrets, in time that grows with the text alone.
///
/// A secret is found as it is, JSON-escaped or percent-encoded to any depth, percent-decoded, and
/// in Base64. One that ordinary text could hold, such as `admin`, is masked only after a label
/// such as `password=` and in a URL.
#[derive(Clone, Default)]
pub struct Secrets(Option<Arc<Known>>);

struct Known {
    /// Sorted.
    forms: Vec<Vec<u8>>,
    weak: WeakSecrets,
    escapes: Escapes,
    /// In bytes. Names and ids are often shorter, and need no search.
    shortest: usize,
    longest: usize,
    has_number: bool,
    /// Finds the start of any form or weak secret. It clears most texts far faster than `finder`.
    filter: OnceLock<Option<AhoCorasick>>,
    finder: OnceLock<Option<AhoCorasick>>,
}

impl Secrets {
    /// Replaces each secret with [`MASK`].
    #[inline]
    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match &self.0 {
            Some(known) if text.len() >= known.shortest => masked(text, known.spans(text)),
            _ => text.into(),
        }
    }

    /// Masks a string in place.
    #[inline]
    pub fn mask_string(&self, text: &mut String) {
        if let Cow::Owned(masked) = self.mask(text) {
            *text = masked;
        }
    }

    /// Masks the next piece of a text that comes in pieces, as the whole would be masked. An end
    /// that may be part of a secret waits in `held`. After the last piece, [`mask`](Self::mask)
    /// what is left there.
    pub fn mask_piece(&self, held: &mut String, piece: &str) -> String {
        let waited = held.len();
        held.push_str(piece);
        let Some(known) = &self.0 else { return std::mem::take(held) };
        // A long wait is looked at again only as it doubles, which keeps the cost linear.
        if waited >= 256 && waited.ilog2() == held.len().ilog2() {
            return String::new();
        }
        let mut spans = known.spans(held);
        let settled = known.settled(held, &spans);
        spans.retain(|span| span.end <= settled);
        let shown = masked(&held[..settled], spans).into_owned();
        held.drain(..settled);
        shown
    }

    /// Masks every string, number and key of a JSON value in place.
    pub fn mask_value(&self, value: &mut Value) {
        let Some(known) = &self.0 else { return };
        match value {
            Value::String(text) => self.mask_string(text),
            Value::Number(number) if known.has_number && self.are_in_text(&number.to_string()) => {
                *value = MASK.into();
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.mask_value(item)),
            Value::Object(fields) => {
                for (key, field) in fields.iter_mut() {
                    if field.as_str().is_some_and(|text| known.weak.is_field(key, text)) {
                        *field = MASK.into();
                    } else {
                        self.mask_value(field);
                    }
                }
                if fields.keys().any(|key| self.are_in_text(key)) {
                    let unmasked = std::mem::take(fields).into_iter();
                    fields.extend(unmasked.map(|(key, field)| (self.mask(&key).into(), field)));
                }
            }
            _ => {}
        }
    }

    /// The schema with its secrets masked. One that holds none is shared, not copied.
    pub fn mask_schema(&self, schema: &Schema) -> Schema {
        if self.0.is_none() || !self.are_in(schema.as_value()) {
            return schema.clone();
        }
        let mut json = schema.as_value().clone();
        self.mask_value(&mut json);
        json.into()
    }

    fn are_in_text(&self, text: &str) -> bool {
        matches!(self.mask(text), Cow::Owned(_))
    }

    fn are_in(&self, value: &Value) -> bool {
        match value {
            Value::String(text) => self.are_in_text(text),
            Value::Array(items) => items.iter().any(|item| self.are_in(item)),
            Value::Object(fields) => {
                fields.iter().any(|(key, field)| self.are_in_text(key) || self.are_in(field))
            }
            _ => false,
        }
    }
}

impl Known {
    fn spans(&self, text: &str) -> Vec<Span> {
        let bytes = text.as_bytes();
        let mut spans = Vec::new();
        if self.may_be_in(bytes) {
            spans = self.forms_in(bytes);
            spans.extend(self.weak.find(text).into_iter().filter_map(|found| found.value));
        }
        if let Some(plain) = self.escapes.undo(bytes).filter(|plain| self.may_be_in(plain)) {
            let mut source_of = self.escapes.sources(bytes);
            let escaped = self.forms_in(&plain).into_iter();
            spans.extend(
                escaped.map(|span| source_of(span.start).start..source_of(span.end - 1).end),
            );
        }
        if let Some(joined) = Unwrapped::of(text).filter(|joined| self.may_be_in(&joined.bytes)) {
            spans.extend(self.forms_in(&joined.bytes).into_iter().map(|it| joined.source_of(it)));
        }
        // A percent-decoded form need not be whole characters.
        for span in &mut spans {
            *span = text.floor_char_boundary(span.start)..text.ceil_char_boundary(span.end);
        }
        spans
    }

    fn may_be_in(&self, text: &[u8]) -> bool {
        let filter = self.filter.get_or_init(|| {
            let weak = self.weak.0.iter().map(String::as_bytes);
            let all = self.forms.iter().map(Vec::as_slice).chain(weak);
            let starts: BTreeSet<_> = all.map(|form| &form[..form.len().min(16)]).collect();
            let kind = if starts.len() <= MAX_VECTORISED {
                AhoCorasickKind::NoncontiguousNFA
            } else {
                AhoCorasickKind::DFA
            };
            let mut builder = AhoCorasick::builder();
            builder.match_kind(MatchKind::LeftmostFirst).kind(Some(kind)).build(starts).ok()
        });
        filter.as_ref().is_none_or(|filter| filter.is_match(text))
    }

    /// Sorted, and with no overlap.
    fn forms_in(&self, text: &[u8]) -> Vec<Span> {
        // Building fails only past two billion states, which is gigabytes of secrets.
        let finder = self.finder.get_or_init(|| AhoCorasick::new(&self.forms).ok());
        let mut spans: Vec<Span> = Vec::new();
        // Matches come ordered by end.
        for found in finder.iter().flat_map(|finder| finder.find_overlapping_iter(text)) {
            let mut start = found.start();
            while let Some(earlier) = spans.pop_if(|earlier| earlier.end > start) {
                start = start.min(earlier.start);
            }
            spans.push(start..found.end());
        }
        spans
    }

    /// How much of a text is masked the same way whatever follows it.
    fn settled(&self, text: &str, spans: &[Span]) -> usize {
        let bytes = text.as_bytes();
        let past_end = bytes.len() + 1;
        // The stretches that must not be cut. Those that are unfinished end past the text.
        let mut whole = spans.to_vec();
        whole.extend(self.weak.find(text).into_iter().map(|found| found.context));
        whole.extend(self.unfinished_form(bytes).map(|start| start..past_end));
        let mut closed = bytes.len();
        for escape in self.escapes.find(bytes) {
            if escape.is_open {
                closed = escape.source.start;
                whole.push(closed..past_end);
                break;
            }
            whole.push(escape.source);
        }
        let closed = &bytes[..closed];
        let plain = self.escapes.undo(closed);
        if let Some(start) = self.unfinished_form(plain.as_deref().unwrap_or(closed)) {
            whole.push(self.escapes.sources(closed)(start).start..past_end);
        }
        let unfinished = merged(whole).pop().filter(|last| last.end == past_end);
        unfinished.map_or(bytes.len(), |last| text.floor_char_boundary(last.start))
    }

    /// Where the longest end of the text starts that more text could make into a form.
    fn unfinished_form(&self, text: &[u8]) -> Option<usize> {
        (text.len().saturating_sub(self.longest)..text.len()).find(|start| {
            let end = &text[*start..];
            let next = self.forms.partition_point(|form| form.as_slice() <= end);
            self.forms.get(next).is_some_and(|form| form.starts_with(end))
        })
    }
}

/// The secret as it is, as a URL or a form gives it, and in Base64.
fn spellings(secret: &str) -> Vec<Vec<u8>> {
    let mut spellings = vec![
        secret.into(),
        secret.trim().into(),
        secret.replace(' ', "+").into(),
        percent_decode_str(secret).collect(),
    ];
    // Base64 depends on where in a group of three bytes the secret starts. The characters at its
    // two ends also hold bits of its neighbours.
    for offset in 0..3 {
        let shifted = [&[0; 2][..offset], secret.as_bytes()].concat();
        let own = (offset * 8).div_ceil(6)..shifted.len() * 8 / 6;
        for alphabet in [BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD] {
            spellings.extend(alphabet.encode(&shifted).get(own.clone()).map(Vec::from));
        }
    }
    spellings
}

impl FromIterator<Secret> for Secrets {
    fn from_iter<I: IntoIterator<Item = Secret>>(secrets: I) -> Self {
        let mut forms = BTreeSet::new();
        let mut weak = Vec::new();
        for secret in secrets.into_iter().collect::<BTreeSet<_>>() {
            if !secret.is_weak {
                let spellings = spellings(secret.expose()).into_iter();
                forms.extend(spellings.flat_map(|spelling| [plain_form(&spelling), spelling]));
            } else if secret.expose().len() >= MIN_WEAK_BYTES {
                weak.push(secret.expose().to_owned());
            }
        }
        forms.retain(|form| form.len() >= MIN_FORM_BYTES);
        let forms: Vec<_> = forms.into_iter().collect();
        let lengths = forms.iter().map(Vec::len).chain(weak.iter().map(String::len));
        let known = lengths.clone().min().zip(lengths.max()).map(|(shortest, longest)| Known {
            escapes: Escapes::needed_for(&forms.concat()),
            has_number: forms.iter().any(|form| form.iter().all(u8::is_ascii_digit)),
            forms,
            weak: WeakSecrets(weak),
            shortest,
            longest,
            filter: OnceLock::new(),
            finder: OnceLock::new(),
        });
        Self(known.map(Arc::new))
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Secrets").finish_non_exhaustive()
    }
}
