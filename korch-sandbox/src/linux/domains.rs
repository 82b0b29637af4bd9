//! The Landlock domains: files, signals, tracing and abstract sockets.

use std::io;
use std::path::Path;

use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, PathFd, Ruleset,
    RulesetAttr, RulesetCreatedAttr, RulesetError, RulesetStatus, Scope,
};

use crate::Sandbox;

/// The first with scopes.
const NEEDED: ABI = ABI::V6;
const SINKS: [&str; 3] = ["/dev/null", "/dev/zero", "/dev/full"];

/// Keeps signals within the new domain, and restricts nothing else.
pub fn scope_signals() -> io::Result<()> {
    // A domain that says nothing of moving files forbids it to those within.
    let moving = AccessFs::Refer.into();
    enter(moving, Scope::Signal.into(), [(Path::new("/"), moving)])
}

pub fn restrict(sandbox: &Sandbox, temporary: Option<&Path>) -> io::Result<()> {
    let all = AccessFs::from_all(NEEDED);
    let change = all & !(AccessFs::MakeChar | AccessFs::MakeBlock | AccessFs::IoctlDev);
    let (readable, writable) = (sandbox.readable(), sandbox.writable());
    let reads = readable.iter().map(|path| (path.as_path(), AccessFs::from_read(NEEDED)));
    let writes = writable.iter().map(|path| path.as_path()).chain(temporary);
    let writes = writes.chain(SINKS.iter().map(Path::new)).map(|path| (path, change));
    enter(all, Scope::from_all(NEEDED), reads.chain(writes))
}

fn enter<'a>(
    handled: BitFlags<AccessFs>,
    scopes: BitFlags<Scope>,
    grants: impl IntoIterator<Item = (&'a Path, BitFlags<AccessFs>)>,
) -> io::Result<()> {
    let rules = grants.into_iter().filter_map(|(path, rights)| {
        let rights = if path.is_dir() { rights } else { rights & AccessFs::from_file(NEEDED) };
        Some(Ok::<_, RulesetError>(PathBeneath::new(PathFd::new(path).ok()?, rights)))
    });
    let restrict = || {
        let ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
        ruleset.handle_access(handled)?.scope(scopes)?.create()?.add_rules(rules)?.restrict_self()
    };
    let status = restrict().map_err(io::Error::other)?;
    if status.ruleset == RulesetStatus::FullyEnforced && status.no_new_privs {
        Ok(())
    } else {
        Err(io::Error::other("Landlock is not fully enforced"))
    }
}
