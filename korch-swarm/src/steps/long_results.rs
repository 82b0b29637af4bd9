//! The tool `read_result`, with which a model pages through a result that was cut, or searches it.

use std::fmt::Write;

use korch_core::{Content, Error, ErrorCode, Message, ToolError, ToolResult, Trust};
use korch_journal::state::{StepState, ToolPhase};
use korch_journal::{RunState, ToolOutcome, Transcript};
use serde_json::Value;

use super::activation::Scope;

const PAGE_BYTES: usize = 16_000;
/// What a page leaves of a result's room for its own note.
const NOTE_BYTES: usize = 200;
const MIN_PAGE_BYTES: usize = 100;
/// How much is shown on each side of a match.
const CONTEXT_BYTES: usize = 200;

impl Scope {
    /// What the model asks for, which is outside text if its result is.
    pub(super) async fn read_result(
        &self,
        args: &Value,
    ) -> Result<Result<(Content, Trust), ToolError>, Error> {
        let id = args["id"].as_str().unwrap_or_default();
        let Some(outcome) = self.find_result(id).await? else {
            let why = "there is no such result: give the `id` exactly as its note has it";
            return Ok(Err(ToolError::with_code(ErrorCode::ToolInvalidArguments, why)));
        };
        let text = outcome.whole_text();
        // `100.0` is an integer too, and the cast saturates.
        let offset = args["offset"].as_f64().map_or(0, |it| it as usize);
        let offset = text.floor_char_boundary(offset);
        let room = self
            .swarm()
            .limits
            .max_result_bytes
            .saturating_sub(NOTE_BYTES)
            .clamp(MIN_PAGE_BYTES, PAGE_BYTES);
        let content = match args["find"].as_str().filter(|it| !it.is_empty()) {
            Some(wanted) => matches(text, offset, wanted, room).into(),
            // Its first page has its files too.
            None if offset == 0 => {
                let mut first = outcome.result.content.clone();
                first.text = page(text, offset, room);
                first
            }
            None => page(text, offset, room).into(),
        };
        // The model chooses where a page ends, and so could cut a trusted word into another.
        let is_outside = outcome.result.trust == Trust::Untrusted;
        Ok(Ok((content, if is_outside { Trust::Untrusted } else { Trust::Unknown })))
    }

    /// Looks in this run, and then in those before it. An id cannot be guessed without the text.
    async fn find_result(&self, id: &str) -> Result<Option<ToolOutcome>, Error> {
        let found = find_in(&self.journal().state(), id);
        let Some(runs) = self.journal().runs().filter(|_| found.is_none()) else {
            return Ok(found);
        };
        let _working = self.activation.activity.work();
        // This one again, since a worker has only its own task's records.
        let mut next = Some(self.journal().id().clone());
        while let Some(run) = next {
            let state = runs.state(&run).await?;
            if let Some(found) = find_in(&state, id) {
                return Ok(Some(found));
            }
            next = state.origin().after.clone();
        }
        Ok(None)
    }
}

fn find_in(state: &RunState, id: &str) -> Option<ToolOutcome> {
    let is_wanted =
        |it: &ToolResult| id.starts_with(&it.call_id) && *Transcript::result_id(it) == *id;
    let mut steps = state.conversations().rev().flat_map(|(_, it)| it.steps().rev());
    let made = steps.find_map(|(_, step)| match step {
        StepState::Tool(tool) => match &tool.phase {
            ToolPhase::Done(it) if is_wanted(&it.result) => Some(it.clone()),
            _ => None,
        },
        _ => None,
    });
    made.or_else(|| {
        state.imported().iter().find_map(|message| match message {
            Message::Tool(it) if is_wanted(it) => {
                Some(ToolOutcome { result: it.clone(), ms: 0, effects: None })
            }
            _ => None,
        })
    })
}

fn page(text: &str, offset: usize, room: usize) -> String {
    let end = text.floor_char_boundary(offset.saturating_add(room));
    let (part, size) = (&text[offset..end], text.len());
    match end == size {
        true => format!("{part}\n[bytes {offset} to {end}: the end]"),
        false => {
            format!("{part}\n[bytes {offset} to {end} of {size}; for more, give the offset {end}]")
        }
    }
}

/// The places from the offset on that hold the wanted text, in any ASCII case.
fn matches(text: &str, offset: usize, wanted: &str, room: usize) -> String {
    let (lower, wanted) = (text[offset..].to_ascii_lowercase(), wanted.to_ascii_lowercase());
    let places: Vec<_> = lower.match_indices(&wanted).map(|(at, _)| offset + at).collect();
    let mut shown = format!("[matches: {}]", places.len());
    let context = CONTEXT_BYTES.min(room / 4);
    let mut end = 0;
    for place in places {
        if place + wanted.len() <= end {
            continue;
        }
        let start = text.floor_char_boundary(place.saturating_sub(context)).max(end);
        let next_end = text.floor_char_boundary(place + wanted.len().min(context) + context);
        if end > 0 && shown.len() + next_end - start > room {
            write!(shown, "\n[for the rest, give the offset {place}]").ok();
            break;
        }
        end = next_end;
        write!(shown, "\n[at byte {start}]\n{}", &text[start..end]).ok();
    }
    shown
}
