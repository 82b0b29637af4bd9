//! The cases file: the cases of an eval in YAML or JSON.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use super::source::Source;
use super::{FileError, or_empty};
use crate::evals::{Case, Expect, Mistake, ScriptedResult, texts};
use crate::{Context, Decision, Recording};

/// The cases of an eval, as `korch eval` reads them.
#[non_exhaustive]
pub struct CasesFile {
    /// The cases, with their recordings read.
    pub cases: Vec<Case>,
    /// The model that is to judge: a key of the swarm file's `models`, or `provider/name`.
    pub judge: Option<String>,
    source: Source,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Entries {
    judge: Option<String>,
    #[serde(deserialize_with = "or_empty")]
    pub cases: Vec<CaseEntry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct CaseEntry {
    pub name: String,
    #[serde(default, deserialize_with = "texts")]
    recording: Vec<String>,
    objective: Option<String>,
    turns: Option<Vec<String>>,
    #[serde(default, deserialize_with = "or_empty")]
    labels: BTreeMap<String, String>,
    context: Option<Value>,
    #[serde(default, deserialize_with = "or_empty")]
    tools: BTreeMap<String, Value>,
    #[serde(default, deserialize_with = "or_empty")]
    results: Vec<ScriptedResult>,
    #[serde(default, deserialize_with = "or_empty")]
    decisions: BTreeMap<String, Value>,
    #[serde(default, deserialize_with = "or_empty")]
    signals: BTreeMap<String, Value>,
    #[serde(default, deserialize_with = "or_empty")]
    expect: Expect,
}

/// What has been made of each list of recordings, since many cases may share one.
type Recordings = HashMap<Vec<String>, Case>;

impl CasesFile {
    /// Reads a file and its recordings, whose paths start from its folder.
    ///
    /// # Errors
    /// The first mistake that shows without a swarm. [`locate`](Self::locate) places the others.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, FileError> {
        let source = Source::read(path.as_ref())?;
        let Entries { judge, cases } = source.parse()?;
        let mut recordings = Recordings::new();
        let cases = cases.into_iter().enumerate().map(|(position, entry)| {
            let name = entry.name.clone();
            entry.into_case(source.folder(), &mut recordings).map_err(|(key, why)| {
                let keys = ["cases", &position.to_string(), key];
                source.mistake(&keys, format_args!("case `{name}`: {why}"))
            })
        });
        Ok(Self { cases: cases.collect::<Result<_, _>>()?, judge, source })
    }

    /// The absolute path that it was loaded from.
    pub fn path(&self) -> Option<&Path> {
        self.source.absolute()
    }

    /// A mistake that [`Eval::check`](crate::evals::Eval::check) has found, with its line.
    pub fn locate(&self, mistake: &Mistake) -> FileError {
        let keys: Vec<_> = mistake.keys.iter().map(String::as_str).collect();
        self.source.mistake(&keys, mistake)
    }
}

impl CaseEntry {
    fn into_case(
        self,
        folder: &Path,
        known: &mut Recordings,
    ) -> Result<Case, (&'static str, String)> {
        if !known.contains_key(&self.recording) {
            let turns = self.recording.iter().map(|path| Recording::from_file(folder.join(path)));
            let turns: Vec<_> =
                turns.collect::<Result<_, _>>().map_err(|it| ("recording", it.message))?;
            known.insert(self.recording.clone(), Case::default().recordings(&turns));
        }
        let mut case = known.get(&self.recording).cloned().unwrap_or_default().named(self.name);
        case = match (self.objective, self.turns) {
            (Some(_), Some(_)) => {
                return Err(("turns", "it takes an `objective` or `turns`, not both".into()));
            }
            (Some(objective), None) => case.objective(objective),
            (None, Some(turns)) => case.turns(turns),
            (None, None) => case,
        };
        if let Some(context) = self.context {
            case = case.context(Context::new(context).map_err(|it| ("context", it.message))?);
        }
        for (subject, written) in self.decisions {
            for written in written.as_array().map_or(std::slice::from_ref(&written), Vec::as_slice)
            {
                case = case.decision(&subject, decision(written).ok_or_else(|| {
                    ("decisions", format!("{written} is no decision: write approve, reject, {{reject: why}}, {{answer: \"text\"}} or {{approve_with: {{…}}}}"))
                })?);
            }
        }
        if let Some((tool, _)) = self.tools.iter().find(|(_, result)| result.is_null()) {
            return Err((
                "tools",
                format!("`{tool}` has no result; a text with a comma needs quotes"),
            ));
        }
        case = self.labels.into_iter().fold(case, |case, (name, value)| case.label(name, value));
        case = self.results.into_iter().fold(case, Case::result);
        case = self.tools.into_iter().fold(case, |case, (tool, result)| case.tool(tool, result));
        case = self.signals.into_iter().fold(case, |case, (name, value)| case.signal(name, value));
        Ok(case.expect(self.expect))
    }
}

fn decision(written: &Value) -> Option<Decision> {
    match written.as_str() {
        Some("reject") => Some(Decision::Reject(String::new())),
        _ => Decision::deserialize(written).ok(),
    }
}

impl fmt::Debug for CasesFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CasesFile").field("path", &self.path()).finish_non_exhaustive()
    }
}
