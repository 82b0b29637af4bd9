//! Landlock, seccomp and capabilities hold for the calling thread and pass to its children. So a
//! thread confines itself, spawns, and ends.

mod domains;
mod syscalls;
#[cfg(test)]
mod tests;

use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::process::{Command, Stdio};
use std::{fs, thread};

use caps::{CapSet, Capability};
use tokio::process::{Child, ChildStdin};
use tokio::runtime::Handle;

use crate::{Reaper, Sandbox};

/// Holds the program back until the thread that spawned it is gone. That thread is in the program's
/// own domain, so it would be a way to signal or trace this process. It also closes the
/// descriptors that whoever started this process may have left open.
const GATE: &str = r#"read -r _ && exec "$@" 3>&- 4>&- 5>&- 6>&- 7>&- 8>&- 9>&-"#;

/// Runs in a domain around the sandbox's: the kernel lets it signal just the sandbox's processes,
/// whatever their session or parent, and lets none of them signal it.
const REAPER: &str = r#"
trap '' HUP INT QUIT TERM
kill -0 "$PPID" && exit
read -r group
read -r _
[ "$group" ] && kill -s KILL -- "-$group"
ended=" $$ " again=yes
while [ "$again" ]; do
  again=
  for id in /proc/[0-9]*; do
    id=${id#/proc/}
    kill -0 "$id" || continue
    case $ended in *" $id "*) continue ;; esac
    kill -s KILL -- "-$id"
    kill -s KILL "$id"
    ended="$ended$id " again=yes
  done
done
rm -rf -- "$1" || { chmod -R u+rwx -- "$1"; rm -rf -- "$1"; }
"#;

pub fn probe() -> io::Result<()> {
    on_own_thread(|| {
        domains::scope_signals()?;
        confine(&Sandbox::default(), None)
    })
    .map_err(|why| {
        io::Error::other(format!(
            "confinement needs Linux 6.12 or later, with Landlock, seccomp and /proc: {why}"
        ))
    })
}

pub fn spawn(sandbox: &Sandbox, command: &Command) -> io::Result<(Child, Reaper)> {
    let runtime = Handle::try_current().map_err(io::Error::other)?;
    let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
    let temporary = tempfile::Builder::new().prefix("korch-").permissions(private).tempdir()?;
    let (input, mut gate) = io::pipe()?;
    let (watched, mut lifeline) = io::pipe()?;
    let (mut child, process) = on_own_thread(|| {
        let _entered = runtime.enter();
        domains::scope_signals()?;
        let reaper = reaper(temporary.path()).stdin(watched).spawn()?;
        confine(sandbox, Some(temporary.path()))?;
        Ok((gated(command, temporary.path()).stdin(input).spawn()?, reaper))
    })?;
    let group = child.id().ok_or(io::ErrorKind::NotFound)?;
    lifeline.write_all(format!("{group}\n").as_bytes())?;
    gate.write_all(b"\n")?;
    child.stdin = Some(ChildStdin::from_std(OwnedFd::from(gate).into())?);
    _ = temporary.keep();
    Ok((child, Reaper { lifeline, process }))
}

fn shell(script: &str, name: &str) -> tokio::process::Command {
    let mut shell = tokio::process::Command::new("/bin/sh");
    shell.args(["-c", script, name]).env_clear().process_group(0);
    shell
}

fn reaper(temporary: &Path) -> tokio::process::Command {
    let mut shell = shell(REAPER, "korch-reaper");
    // It is not confined, so it must not run what a folder on the user's PATH was given.
    shell.arg(temporary).env("PATH", "/usr/bin:/bin:/run/current-system/sw/bin").current_dir("/");
    shell.stdout(Stdio::null()).stderr(Stdio::null());
    shell
}

fn gated(command: &Command, temporary: &Path) -> tokio::process::Command {
    let mut shell = shell(GATE, "korch-sandbox");
    shell.arg(command.get_program()).args(command.get_args()).env("HOME", temporary);
    shell.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    shell.envs(["TMPDIR", "TMP", "TEMP"].map(|name| (name, temporary)));
    if let Some(folder) = command.get_current_dir() {
        shell.current_dir(folder);
    }
    shell.stdout(Stdio::piped()).stderr(Stdio::piped());
    shell
}

/// Returns only once the kernel has let go of the thread, which is a little after it is joined.
fn on_own_thread<T: Send>(work: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
    let (task, outcome) = thread::scope(|scope| {
        let named = || io::Result::Ok((fs::canonicalize("/proc/thread-self")?, work()));
        let ended = thread::Builder::new().spawn_scoped(scope, named)?.join();
        ended.map_err(|_| io::Error::other("the thread that confines has panicked"))?
    })?;
    while task.exists() {
        thread::yield_now();
    }
    outcome
}

fn confine(sandbox: &Sandbox, temporary: Option<&Path>) -> io::Result<()> {
    domains::restrict(sandbox, temporary)?;
    drop_capabilities().map_err(io::Error::other)?;
    syscalls::filter(sandbox.network).map_err(io::Error::other)
}

/// Root keeps only its right to others' files, as a container's mounted folder needs, and Landlock
/// bounds that. With `no_new_privs`, no program gets the rest back.
fn drop_capabilities() -> Result<(), caps::errors::CapsError> {
    let mut kept = caps::read(None, CapSet::Effective)?;
    kept.retain(|it| *it == Capability::CAP_DAC_OVERRIDE);
    caps::clear(None, CapSet::Inheritable)?;
    caps::set(None, CapSet::Effective, &kept)?;
    caps::set(None, CapSet::Permitted, &kept)
}
