//! `shell`.

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use korch_core::{Connector, HumanDuration, ToolError};
use korch_sandbox::{Reaper, Sandbox};
use parking_lot::Mutex;
use process_wrap::tokio::{ChildWrapper, CommandWrap};
use schemars::JsonSchema;
use serde::Deserialize;
use tempfile::TempDir;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::time::timeout;

use crate::environment;
use crate::guard::Guard;
use crate::output::Ends;
use crate::root::{Root, invalid};

const TIMEOUT: Duration = Duration::from_secs(120);
const MAX_TIMEOUT: Duration = Duration::from_secs(3600);
/// For what is still in the pipes. An unconfined daemon can hold them open for ever.
const TIME_TO_DRAIN: Duration = Duration::from_secs(2);

pub enum Confinement {
    On(Sandbox),
    Off,
    Unavailable(String),
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Run {
    command: String,
    /// When to end it, such as 30s or 10m; 2m by default, and 1h at most.
    timeout: Option<HumanDuration>,
}

struct Shell {
    root: PathBuf,
    variables: Vec<(&'static str, OsString)>,
    sandbox: Option<Sandbox>,
    guard: Guard,
}

pub fn tool(root: &Arc<Root>, confinement: Confinement) -> Connector {
    let (sandbox, obstacle) = match confinement {
        Confinement::On(sandbox) => (Some(sandbox), None),
        Confinement::Off => (None, None),
        Confinement::Unavailable(why) => (None, Some(why)),
    };
    let has_network = sandbox.as_ref().is_none_or(|it| it.network);
    let bounds = match &sandbox {
        Some(_) if has_network => " It can write only there and in $TMPDIR.",
        Some(_) => " It can write only there and in $TMPDIR, and has no network.",
        None => "",
    };
    let variables =
        environment::variables(|path| sandbox.as_ref().is_none_or(|it| it.can_read(path)));
    let guard = Guard::new(root.clone());
    let shell = Arc::new(Shell { root: root.path().into(), variables, sandbox, guard });
    let tool = Connector::with_state(
        "shell",
        shell,
        |shell, run| async move { shell.run(run).await },
    )
    .description(format!(
        "Run a shell command in the workspace's root, and get its output.{bounds} It has no \
             input, and its background processes and $TMPDIR end with it."
    ))
    .destructive()
    .timeout(MAX_TIMEOUT + TIMEOUT);
    let tool = if has_network { tool.open_world() } else { tool };
    obstacle.into_iter().fold(tool, |tool, why| {
        tool.always_ask(format!("this command would run with all of your rights, since {why}"))
    })
}

impl Shell {
    async fn run(&self, run: Run) -> Result<String, ToolError> {
        let limit = run.timeout.map_or(TIMEOUT, Duration::from);
        if limit.is_zero() || limit > MAX_TIMEOUT {
            return Err(invalid("`timeout` must be above zero, and 1h at most"));
        }
        let watch = self.sandbox.is_some().then(|| self.guard.watch());
        let mut job = (self.start(&run.command))
            .map_err(|why| ToolError::new(format_args!("the command was not started: {why}")))?;
        drop(job.child.stdin().take());
        let output = Mutex::new(Ends::default());
        let (stdout, stderr) = (job.child.stdout().take(), job.child.stderr().take());
        let status = {
            let reading = async {
                tokio::join!(collect(stdout, &output), collect(stderr, &output));
            };
            let mut reading = std::pin::pin!(reading);
            let mut ending = std::pin::pin!(job.finish(limit));
            tokio::select! {
                () = &mut reading => ending.await,
                status = &mut ending => {
                    _ = timeout(TIME_TO_DRAIN, reading).await;
                    status
                }
            }
        };
        let text = watch.map(|it| it.undo()).unwrap_or_default() + &output.into_inner().into_text();
        let note = match status {
            Some(Ok(status)) if status.success() && !text.trim().is_empty() => return Ok(text),
            Some(Ok(status)) => status.to_string(),
            Some(Err(why)) => format!("its end is not known: {why}"),
            None => format!("timed out after {}, and was ended", HumanDuration(limit)),
        };
        let gap = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
        Ok(format!("{text}{gap}[{note}]"))
    }

    fn start(&self, line: &str) -> io::Result<Job> {
        let mut command = interpreter(line);
        command.current_dir(&self.root).env_clear().envs(self.variables.iter().cloned());
        if let Some(sandbox) = &self.sandbox {
            let (child, reaper) = sandbox.spawn(&command)?;
            return Ok(Job { child: Box::new(child), reaper: Some(reaper), _temporary: None });
        }
        let temporary = TempDir::with_prefix("korch-")?;
        command.envs(["HOME", "TMPDIR", "TMP", "TEMP"].map(|name| (name, temporary.path())));
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut command = CommandWrap::from(tokio::process::Command::from(command));
        #[cfg(unix)]
        command.wrap(process_wrap::tokio::ProcessGroup::leader());
        #[cfg(windows)]
        command.wrap(process_wrap::tokio::JobObject);
        Ok(Job { child: command.spawn()?, reaper: None, _temporary: Some(temporary) })
    }
}

/// The first shell joins the two streams, so that their lines keep their order.
#[cfg(unix)]
fn interpreter(line: &str) -> Command {
    let shell = if std::path::Path::new("/bin/bash").exists() { "/bin/bash" } else { "/bin/sh" };
    let mut command = Command::new("/bin/sh");
    command.args(["-c", r#"exec "$0" -c -- "$1" 2>&1"#, shell, line]);
    command
}

#[cfg(windows)]
fn interpreter(line: &str) -> Command {
    let mut command = Command::new("cmd");
    std::os::windows::process::CommandExt::raw_arg(&mut command, format!("/D /S /C \"{line}\""));
    command
}

async fn collect(stream: Option<impl AsyncRead + Unpin>, output: &Mutex<Ends>) {
    let Some(mut stream) = stream else { return };
    let mut chunk = Vec::with_capacity(64 << 10);
    while stream.read_buf(&mut chunk).await.is_ok_and(|length| length > 0) {
        output.lock().push(&chunk);
        chunk.clear();
    }
}

/// A command with all that it starts. Dropping it ends them.
struct Job {
    child: Box<dyn ChildWrapper>,
    reaper: Option<Reaper>,
    _temporary: Option<TempDir>,
}

impl Job {
    /// `None` if its time ran out.
    async fn finish(mut self, limit: Duration) -> Option<io::Result<std::process::ExitStatus>> {
        // The shell itself: a group's `wait` would also wait for its background processes.
        let shell = if self.reaper.is_some() { &mut *self.child } else { self.child.inner_mut() };
        let status = timeout(limit, shell.wait()).await.ok();
        if let Some(reaper) = self.reaper.take() {
            reaper.end().await;
        }
        status
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        _ = self.child.start_kill();
    }
}
