//! An agent's skills, and the tool that loads them.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use korch_core::{Connector, Error, ErrorCode, ToolError, ToolOutput};
use korch_swarm::Capability;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::folder::{Folder, entries, is_manifest, manifest_in};
use crate::manifest::normal_name;

const MAX_SKILLS: usize = 1000;

const INSTRUCTIONS: &str = "You have skills, each a set of instructions for one kind of task. When \
a task fits a skill's description, call `load_skill` with its name before you begin, and follow it. \
The skills:";

/// Agent Skills. The agent is told each one's name and description, and reads the rest with the tool
/// `load_skill`. Clones are cheap.
#[derive(Clone, Debug)]
pub struct Skills(Arc<Found>);

#[derive(Debug, Default)]
struct Found {
    skills: BTreeMap<String, Skill>,
    warnings: Vec<String>,
}

#[derive(Debug)]
struct Skill {
    description: String,
    folder: Folder,
}

/// Read a skill's instructions, or one of the files that come with it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Load {
    /// The skill's name.
    name: String,
    /// A path within the skill's folder. Leave it out for the instructions.
    file: Option<String>,
}

impl Skills {
    /// Finds the skills in these folders. Each is a skill itself, or has skills as its subfolders.
    /// Of two with one name the first is taken. One that is broken is skipped, with a
    /// [warning](Capability::warnings).
    ///
    /// # Errors
    /// `INVALID` if one of the folders cannot be read, or if they hold over 1,000 skills.
    pub fn load(folders: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Self, Error> {
        let mut found = Found::default();
        let mut paths = Vec::new();
        for folder in folders {
            let folder = folder.as_ref();
            let within = skill_folders(folder)?;
            if within.is_empty() {
                found.warnings.push(format!("there is no skill in {}", folder.display()));
            }
            paths.extend(within);
        }
        if paths.len() > MAX_SKILLS {
            let why = format!("the folders hold more than the limit of {MAX_SKILLS} skills");
            return Err(Error::invalid(why));
        }
        for path in paths {
            if let Err(why) = found.add(&path) {
                found.warnings.push(format!("the skill {} is skipped: {why}", path.display()));
            }
        }
        Ok(Self(found.into()))
    }

    /// Their names, in order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.skills.keys().map(String::as_str)
    }
}

fn skill_folders(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    if manifest_in(folder).is_some() {
        return Ok(vec![folder.into()]);
    }
    let mut paths = entries(folder).map_err(|why| {
        Error::invalid(format!("the folder of skills {} cannot be read: {why}", folder.display()))
            .with_source(why)
    })?;
    // A link that leads nowhere stays, to be warned of.
    paths.retain(|path| !path.is_file());
    Ok(paths)
}

impl Found {
    fn add(&mut self, path: &Path) -> Result<(), String> {
        let folder = Folder::open(path).map_err(|why| why.to_string())?;
        let manifest = folder.manifest()?;
        let Entry::Vacant(entry) = self.skills.entry(manifest.name) else {
            return Err("an earlier skill has its name".into());
        };
        entry.insert(Skill { description: manifest.description, folder });
        Ok(())
    }

    fn load(&self, Load { name, file }: Load) -> Result<ToolOutput, ToolError> {
        let refusal = |why: &str| ToolError::with_code(ErrorCode::ToolInvalidArguments, why);
        let Skill { folder, .. } = self.skills.get(&normal_name(&name)).ok_or_else(|| {
            refusal("there is no such skill: give its name as your instructions list it")
        })?;
        if let Some(file) = file.filter(|file| !file.is_empty() && !is_manifest(file)) {
            return folder.read(&file).map(Into::into).map_err(|why| refusal(&why));
        }
        let manifest = folder.manifest().map_err(ToolError::new)?;
        let mut text = format!("The skill `{}`:\n\n{}", manifest.name, manifest.instructions);
        let (files, has_more) = folder.files();
        if !files.is_empty() {
            text += "\n\nIts files, which `load_skill` reads when given `file`:\n- ";
            text += &files.join("\n- ");
            text += if has_more { "\nThere are more." } else { "" };
        }
        Ok(ToolOutput::from(text).kept())
    }
}

impl Capability for Skills {
    fn tools(&self) -> Vec<Connector> {
        if self.0.skills.is_empty() {
            return Vec::new();
        }
        let found = self.0.clone();
        vec![Connector::blocking("load_skill", move |args: Load| found.load(args)).read_only()]
    }

    fn instructions(&self) -> String {
        let line = |(name, skill): (&String, &Skill)| format!("\n- {name}: {}", skill.description);
        let lines: String = self.0.skills.iter().map(line).collect();
        if lines.is_empty() { lines } else { format!("{INSTRUCTIONS}{lines}") }
    }

    fn warnings(&self) -> Vec<String> {
        self.0.warnings.clone()
    }
}
