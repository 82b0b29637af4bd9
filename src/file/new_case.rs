//! Adds a recorded run to a cases file, and leaves the rest of the file as it is written.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use serde_json::{Value, json};

use super::FileError;
use super::cases::{CasesFile, Entries};
use super::source::{Source, from_yaml};
use crate::evals::Outcome;
use crate::journal::Digest;
use crate::{Recording, Status};

const FOLDER: &str = "recordings";

impl CasesFile {
    /// Adds a case of these [turns](crate::evals::turns_up_to) to a file, which is made if it is
    /// missing. Their exports go into `recordings` beside it. The case expects the same calls in the
    /// same order, unless the run failed.
    ///
    /// # Errors
    /// When the file has a mistake or a case of this name, or cannot be written.
    pub fn add(path: impl AsRef<Path>, name: &str, turns: &[Recording]) -> Result<(), FileError> {
        let path = path.as_ref();
        let refusal = |message: String| FileError { path: Some(path.into()), line: None, message };
        let unwritten = |why: io::Error| refusal(format!("the case cannot be written: {why}"));
        let source = if path.exists() { Source::read(path)? } else { Source::of_text("cases:\n") };
        let Entries { cases, .. } = source.parse::<Option<Entries>>()?.unwrap_or_default();
        if let Some(position) = cases.iter().position(|case| case.name == name) {
            let keys = ["cases", &position.to_string()];
            return Err(source.mistake(&keys, format_args!("there is a case `{name}` already")));
        }
        let outcome = Outcome::of(turns.to_vec()).filter(|_| !name.trim().is_empty());
        let outcome = outcome.ok_or_else(|| refusal("a case needs a name and a run".into()))?;

        // A run's id can be any text, so it is no name for a file.
        let export_of = |turn: &Recording| {
            format!("{FOLDER}/{}.jsonl", Digest::of(&(name, turn.origin().nonce)))
        };
        let exports: Vec<_> = turns.iter().map(export_of).collect();
        let entry = json!({"name": name, "recording": exports, "expect": expectation(&outcome)});
        let text = with_entry(source.text(), &entry, cases.len()).ok_or_else(|| {
            refusal("a case can be added only to JSON, or to YAML that ends with its `cases`, each after a `-`".into())
        })?;

        let folder = path.parent().unwrap_or(Path::new(""));
        fs::create_dir_all(folder.join(FOLDER)).map_err(unwritten)?;
        for (turn, export) in turns.iter().zip(exports) {
            let mut file = BufWriter::new(File::create(folder.join(export)).map_err(unwritten)?);
            turn.export(&mut file).and_then(|()| file.flush()).map_err(unwritten)?;
        }
        fs::write(path, text).map_err(unwritten)
    }
}

fn expectation(outcome: &Outcome) -> Value {
    let made = outcome.calls.iter().filter(|call| !call.is_refused);
    let calls: Vec<_> = made.map(|call| &call.tool).collect();
    match outcome.report.status {
        Status::Completed => json!({"calls": calls}),
        Status::Paused => json!({"status": "paused", "calls": calls}),
        _ => json!({"status": "completed"}),
    }
}

/// The file's text with one more case. Each way to write that is tried, and read back.
fn with_entry(text: &str, entry: &Value, count: usize) -> Option<String> {
    if let Ok(Value::Object(mut file)) = serde_json::from_str(text) {
        file.entry("cases").or_insert(json!([])).as_array_mut()?.push(entry.clone());
        return Some(serde_json::to_string_pretty(&file).ok()? + "\n");
    }
    let yaml = serde_saphyr::to_string(&[entry]).ok()?;
    let line_end = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let gap = if text.is_empty() || text.ends_with('\n') { "" } else { line_end };
    let before = from_yaml::<Value>(text).ok()?;
    let heading =
        if before.get("cases").is_some() { String::new() } else { format!("cases:{line_end}") };
    [2, 0, 4, 1, 3, 6, 8].into_iter().find_map(|indent| {
        let lines: String =
            yaml.lines().map(|line| format!("{:indent$}{line}{line_end}", "")).collect();
        let whole = format!("{text}{gap}{heading}{lines}");
        (from_yaml::<Value>(&whole).ok()?["cases"].get(count) == Some(entry)).then_some(whole)
    })
}
