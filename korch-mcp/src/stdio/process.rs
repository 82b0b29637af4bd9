//! A child process that leaves nothing behind.

use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use parking_lot::Mutex;
use process_wrap::tokio::{ChildWrapper, CommandWrap};
use tokio::io::AsyncReadExt;
use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::confine::{self, Reaper, Sandbox};
use crate::rpc::Masks;
use crate::{McpError, McpErrorKind};

/// How long a server gets to leave once its input is closed, and then once it is told to.
const AFTER_INPUT: Duration = Duration::from_secs(1);
const AFTER_TERM: Duration = Duration::from_secs(2);
/// More of standard error is kept than is shown, so that a secret is masked before it is cut.
const KEPT: usize = 16 << 10;
const SHOWN: usize = 2 << 10;

/// Dropping this ends the process, and all that it started, in the background.
pub(crate) struct Process {
    remarks: Arc<Mutex<Remarks>>,
    ending: CancellationToken,
    ended: CancellationToken,
    _end: DropGuard,
}

/// What is known of a server that may explain its failure.
#[derive(Default)]
pub(super) struct Remarks {
    /// What was wrong with its standard output.
    pub(super) output: Option<String>,
    stderr: Vec<u8>,
    status: Option<ExitStatus>,
}

impl Process {
    pub(super) fn start(
        mut command: Command,
        sandbox: Option<Sandbox>,
    ) -> Result<(Self, ChildStdout, ChildStdin), McpError> {
        let program = command.as_std().get_program().display().to_string();
        let failed = |error| {
            McpError::new(McpErrorKind::CommandNotFound, format!("cannot start {program}: {error}"))
        };
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let (mut family, reaper) = match sandbox {
            Some(sandbox) => {
                let (child, reaper) = confine::spawn(&sandbox, &command).map_err(failed)?;
                (Family::of(Box::new(child)), Some(reaper))
            }
            None => (Family::start(command).map_err(failed)?, None),
        };
        let child = &mut family.child;
        let (Some(input), Some(output), Some(stderr)) =
            (child.stdin().take(), child.stdout().take(), child.stderr().take())
        else {
            return Err(failed(std::io::ErrorKind::BrokenPipe.into()));
        };
        let remarks = Arc::<Mutex<Remarks>>::default();
        let (ending, ended) = (CancellationToken::new(), CancellationToken::new());
        let done = ended.clone().drop_guard();
        tokio::spawn(
            supervise(family, reaper, stderr, remarks.clone(), ending.clone()).map(|()| drop(done)),
        );
        Ok((Self { remarks, _end: ending.clone().drop_guard(), ending, ended }, output, input))
    }

    pub(super) fn remarks(&self) -> Arc<Mutex<Remarks>> {
        self.remarks.clone()
    }

    pub(crate) fn is_ending(&self) -> bool {
        self.ending.is_cancelled()
    }

    /// Ends the process, whose input should be closed, and waits until all of it is gone.
    pub(crate) async fn end(&self) {
        self.ending.cancel();
        self.ended.cancelled().await;
    }

    pub(crate) fn last_words(&self, masks: &Masks) -> Option<String> {
        let remarks = self.remarks.lock();
        let tail = |text: &str| {
            let text = masks.text(text.trim());
            text[text.ceil_char_boundary(text.len().saturating_sub(SHOWN))..].replace('\r', "")
        };
        let stderr = tail(&String::from_utf8_lossy(&remarks.stderr));
        let facts = [
            remarks.output.as_deref().map(tail),
            remarks.status.map(|status| format!("the process ended ({status})")),
            (!stderr.is_empty()).then(|| format!("its last words on standard error:\n{stderr}")),
        ];
        facts.into_iter().flatten().reduce(|all, fact| format!("{all}; {fact}"))
    }
}

async fn supervise(
    mut family: Family,
    reaper: Option<Reaper>,
    stderr: ChildStderr,
    remarks: Arc<Mutex<Remarks>>,
    ending: CancellationToken,
) {
    let mut all_gone = tokio::spawn(keep_tail(stderr, remarks.clone()));
    let left_by_itself = match ending.run_until_cancelled(family.child.wait()).await {
        Some(status) => status.ok(),
        None => timeout(AFTER_INPUT, family.child.wait()).await.ok().and_then(Result::ok),
    };
    ending.cancel();
    remarks.lock().status = left_by_itself;
    family.ask_to_leave();
    // Standard error ends with the last process that holds it, which may outlast a launcher.
    _ = timeout(AFTER_TERM, async { tokio::join!(family.child.wait(), &mut all_gone) }).await;
    family.kill().await;
    if let Some(reaper) = reaper {
        reaper.end().await;
    }
    all_gone.abort();
}

async fn keep_tail(mut stderr: ChildStderr, remarks: Arc<Mutex<Remarks>>) {
    let mut chunk = Vec::with_capacity(KEPT);
    while stderr.read_buf(&mut chunk).await.is_ok_and(|length| length > 0) {
        let tail = &mut remarks.lock().stderr;
        tail.append(&mut chunk);
        tail.drain(..tail.len().saturating_sub(KEPT));
    }
}

/// A process and all that it starts.
struct Family {
    child: Box<dyn ChildWrapper>,
    #[cfg(unix)]
    group: Option<rustix::process::Pid>,
    #[cfg(unix)]
    watchdog: Option<tokio::process::Child>,
}

#[cfg(unix)]
impl Family {
    /// Waits in the server's group until its input ends, which happens however this process goes,
    /// even by `kill -9`. While it lives, the group's id cannot pass to another program.
    const WATCHDOG: &str =
        "trap '' TERM HUP INT; read -r _; sleep 1; kill -TERM 0; sleep 2; kill -KILL 0";

    fn start(mut command: Command) -> std::io::Result<Self> {
        command.process_group(0);
        CommandWrap::from(command).spawn().map(Self::of)
    }

    /// The child leads its own group.
    fn of(child: Box<dyn ChildWrapper>) -> Self {
        let id = child.id().and_then(|id| i32::try_from(id).ok());
        let watchdog = id.and_then(|id| {
            let mut shell = Command::new("/bin/sh");
            shell.args(["-c", Self::WATCHDOG, "korch-watchdog"]).process_group(id).current_dir("/");
            shell.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
            shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok()
        });
        Self { child, group: id.and_then(rustix::process::Pid::from_raw), watchdog }
    }

    fn signal(&self, signal: rustix::process::Signal) {
        if let Some(group) = self.group {
            _ = rustix::process::kill_process_group(group, signal);
        }
    }

    fn ask_to_leave(&mut self) {
        self.signal(rustix::process::Signal::TERM);
    }

    async fn kill(&mut self) {
        self.signal(rustix::process::Signal::KILL);
        self.group = None;
        _ = timeout(AFTER_INPUT, self.child.wait()).await;
        if let Some(watchdog) = &mut self.watchdog {
            _ = timeout(AFTER_INPUT, watchdog.wait()).await;
        }
    }
}

#[cfg(unix)]
impl Drop for Family {
    fn drop(&mut self) {
        // Where there is no shell, nothing else would do it.
        if self.watchdog.is_none() {
            self.signal(rustix::process::Signal::KILL);
        }
    }
}

#[cfg(windows)]
impl Family {
    fn start(command: Command) -> std::io::Result<Self> {
        use process_wrap::tokio::{JobObject, KillOnDrop};
        CommandWrap::from(command).wrap(KillOnDrop).wrap(JobObject).spawn().map(Self::of)
    }

    fn of(child: Box<dyn ChildWrapper>) -> Self {
        Self { child }
    }

    fn ask_to_leave(&mut self) {
        _ = self.child.start_kill();
    }

    async fn kill(&mut self) {
        _ = timeout(AFTER_INPUT, self.child.wait()).await;
    }
}
