//! The layers that `docs/architecture.md` describes.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

const LAYERED: [&str; 6] = [
    "korch-core",
    "korch-journal",
    "korch-sqlite",
    "korch-postgres",
    "korch-swarm",
    "korch-temporal",
];

/// Each source file of a crate, by its module's path, without its comments and tests.
fn modules(name: &str) -> BTreeMap<Vec<String>, String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join(name).join("src");
    let mut modules = BTreeMap::new();
    let mut open: Vec<PathBuf> = vec![root.clone()];
    while let Some(path) = open.pop() {
        if path.is_dir() {
            open.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
        } else if path.extension().is_some_and(|extension| extension == "rs")
            && !path.ends_with("tests.rs")
        {
            let within = path.strip_prefix(&root).unwrap().with_extension("");
            let names = within.iter().map(|name| name.to_str().unwrap().to_owned());
            let text = fs::read_to_string(&path).unwrap();
            let code = text.split("#[cfg(test)]\nmod tests").next().unwrap().lines();
            let code: Vec<_> = code.filter(|line| !line.trim_start().starts_with("//")).collect();
            modules.insert(
                names.filter(|name| name != "mod" && name != "lib").collect(),
                code.join("\n"),
            );
        }
    }
    modules
}

/// The names that follow a prefix such as `crate::`, alone or in braces.
fn names_after(code: &str, prefix: &str) -> Vec<String> {
    let name =
        |rest: &str| rest.trim().chars().take_while(|c| c.is_alphanumeric() || *c == '_').collect();
    let uses = code.match_indices(prefix).filter(|(at, _)| !code[..*at].ends_with('$'));
    let lists =
        uses.map(|(at, _)| &code[at + prefix.len()..]).map(|rest| match rest.strip_prefix('{') {
            Some(list) => list.split('}').next().unwrap().split(',').collect(),
            None => vec![rest],
        });
    lists.flatten().filter(|it| !it.trim().is_empty()).map(name).collect()
}

#[test]
fn no_modules_import_each_other_and_no_export_is_hidden() {
    for name in LAYERED {
        let modules = modules(name);
        let mut imports = BTreeMap::<Vec<String>, BTreeSet<Vec<String>>>::new();
        for (module, code) in &modules {
            assert!(!code.contains("doc(hidden)"), "{name} {module:?}");
            let Some((_, parent)) = module.split_last() else { continue };
            let siblings = names_after(code, "super::")
                .into_iter()
                .map(|it| (module, [parent, &[it]].concat()));
            let top = module[..1].to_vec();
            let others = names_after(code, "crate::").into_iter().map(|it| (&top, vec![it]));
            for (from, to) in siblings.chain(others).filter(|(from, to)| *from != to) {
                // An import through a parent's re-export would hide a cycle.
                let is_constant = to.last().is_some_and(|it| it == "FORMAT");
                assert!(
                    modules.contains_key(&to) || is_constant,
                    "{name} {module:?} imports {to:?} through its parent"
                );
                imports.entry(from.clone()).or_default().insert(to);
            }
        }
        while let Some(leaf) =
            imports.iter().find(|(_, used)| used.iter().all(|it| !imports.contains_key(it)))
        {
            imports.remove(&leaf.0.clone());
        }
        assert!(imports.is_empty(), "{name} has a cycle among {imports:#?}");
    }
}

#[test]
fn the_runtime_depends_on_no_database() {
    for name in ["korch-journal", "korch-swarm"] {
        let manifest =
            fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(name).join("Cargo.toml"))
                .unwrap();
        assert!(!manifest.contains("sqlite") && !manifest.contains("postgres"), "{name}");
    }
}
