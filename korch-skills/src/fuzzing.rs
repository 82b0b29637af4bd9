//! A `SKILL.md` without its folder, for the targets in `fuzz/`.

use crate::manifest::Manifest;

/// The name, the description and the instructions of the skill in the folder of this name.
pub fn manifest(text: &str, folder: &str) -> Option<[String; 3]> {
    Manifest::parse(text, folder).ok().map(|it| [it.name, it.description, it.instructions])
}
