//! The part of this machine's disk that transfers may touch.

use std::io;
use std::path::{Path, PathBuf};

use crate::Settings;
use crate::fault::{Fault, Kind, Result, refuse};
use crate::ssh::Config;

/// The real path of a file that may or may not exist, if that is within the roots and not hidden.
pub(super) async fn resolve(path: &Path, settings: &Settings) -> Result<PathBuf> {
    let (given, roots) = (path.to_owned(), settings.local_roots.clone());
    let real = tokio::task::spawn_blocking(move || confine(&given, &roots)).await??;
    // Whoever writes that file chooses the hosts, and can have ssh start any program.
    if Config::load(settings).await?.files.contains(&real) {
        return refuse(format!("{} is Scout's SSH configuration", path.display()));
    }
    Ok(real)
}

fn confine(path: &Path, roots: &[PathBuf]) -> Result<PathBuf> {
    let path = std::path::absolute(path).map_err(|error| failure(path, error))?;
    // The part that exists decides, so that no answer tells what there is outside the roots.
    let real = path.ancestors().find_map(|ancestor| {
        let rest = path.strip_prefix(ancestor).ok()?;
        Some(ancestor.canonicalize().ok()?.components().chain(rest.components()).collect())
    });
    let real: PathBuf = real.unwrap_or_default();
    let inside = roots.iter().filter_map(|root| real.strip_prefix(root.canonicalize().ok()?).ok());
    let is_hidden = |part: &Path| part.iter().any(|name| name.as_encoded_bytes().starts_with(b"."));
    let shown = path.display();
    match inside.map(is_hidden).min() {
        None => {
            let roots = Vec::from_iter(roots.iter().map(|root| root.to_string_lossy())).join(", ");
            refuse(format!("{shown} is outside SCOUT_LOCAL_ROOTS ({roots})"))
        }
        Some(true) => refuse(format!("{shown} is hidden, or in a hidden folder")),
        Some(false) if real.ancestors().any(Path::is_symlink) => {
            refuse(format!("{shown} is behind a link that leads nowhere"))
        }
        Some(false) => Ok(real),
    }
}

pub(super) fn failure(path: &Path, error: io::Error) -> Fault {
    Kind::Failed.because(format!("{}: {error}", path.display()))
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn a_path_stays_within_the_roots_and_in_plain_sight() {
        let folder = tempfile::tempdir().unwrap();
        let at = |name: &str| folder.path().canonicalize().unwrap().join(name);
        for name in ["root/.git", "root/sub", "root-2"] {
            fs::create_dir_all(at(name)).unwrap();
        }
        for (link, to) in
            [("out", "root-2"), ("git", "root/.git"), ("in", "root/sub"), ("void", "x")]
        {
            symlink(at(to), at("root").join(link)).unwrap();
        }
        let confined =
            |name: &str| confine(&at(name), &[at("root")]).map_err(|fault| fault.message);
        assert_eq!(confined("root/in/new.txt"), Ok(at("root/sub/new.txt")));
        for (name, why) in [
            ("root-2/a", "outside"),
            ("root/out/a", "outside"),
            ("root/.env", "hidden"),
            ("root/git/config", "hidden"),
            ("root/void", "nowhere"),
            ("root/void/a", "nowhere"),
        ] {
            assert!(confined(name).unwrap_err().contains(why), "{name}");
        }
    }
}
