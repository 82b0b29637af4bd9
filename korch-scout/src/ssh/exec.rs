//! Commands on a host.
//!
//! A login shell may be fish, csh or anything else, each with its own quoting. So it is only ever
//! given [`START`], and the command goes to that POSIX shell on its input. The input then stays open
//! as a lifeline: when it closes, for a timeout, a cancellation or a crash, the command is killed.

use std::io::ErrorKind;
use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use openssh::Stdio;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::time::{Instant, timeout_at};

use super::{CHUNK, Connection};
use crate::fault::{Kind, Result};
use crate::text::{Ends, decode};

const START: &str = "exec sh";
/// An output is read to its end, for its last lines, up to this many times what is kept of it.
pub(crate) const MAX_READ_THROUGH: u64 = 512;
const MAX_CONTEXT_BYTES: u64 = 512 << 10;
const NOT_INSTALLED: i32 = 127;

/// sshd makes each session a process group; under a `ForceCommand` wrapper the shell may not lead it,
/// and ends just its children. A relative folder in `PATH` would find programs in the folder being
/// looked at, and the variables that are cleared can name further options or programs.
const PRELUDE: &str = r#"
exec 3<&0 </dev/null
(read -r _ <&3; kill -9 -$$ || pkill -9 -P $$) >/dev/null 2>&1 &
exec 3<&-
set -f; IFS=:; folders=
for folder in $PATH; do case $folder in /*) folders=$folders$folder: ;; esac; done
set +f; unset IFS
PATH=$folders/usr/local/bin:/usr/sbin:/sbin
unset CDPATH ENV BASH_ENV GREP_OPTIONS GZIP RIPGREP_CONFIG_PATH ZPOOL_SCRIPTS_PATH
export PATH PAGER=cat SYSTEMD_PAGER=cat NO_COLOR=1
"#;

/// Commands of the POSIX shell, which run in the order of the fields.
#[derive(Default)]
pub(crate) struct Script {
    pub(crate) setup: String,
    /// May end the script, with a complaint.
    pub(crate) guard: String,
    /// Prints text whose secrets are to be masked in the command's output.
    pub(crate) context: String,
    pub(crate) command: String,
}

#[derive(Debug, Default)]
pub(crate) struct Output {
    pub(crate) context: Vec<u8>,
    pub(crate) stdout: Ends,
    pub(crate) stderr: Ends,
    pub(crate) exit: Exit,
    /// Whether the shell has answered at all.
    has_started: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Exit {
    Status(i32),
    /// It was ended for writing more than is read.
    TooLong,
    #[default]
    TimedOut,
}

/// A word that means itself to a POSIX shell.
pub(crate) fn quote(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}

impl Script {
    pub(crate) fn new(command: String) -> Self {
        Self { command, ..Self::default() }
    }

    /// A line of `mark` parts the context from whatever the login shell's own start-up files print,
    /// and another the command's output from the context.
    fn text(&self, mark: &str, with_context: bool) -> String {
        let Self { setup, guard, context, command } = self;
        let context = match with_context && !context.is_empty() {
            true => format!("({context}\n) 2>/dev/null | command head -c {MAX_CONTEXT_BYTES}"),
            false => String::new(),
        };
        let steps = format!("{setup}\necho {mark}\n{guard}\n{context}\necho {mark}\n{command}");
        // One compound command, so that the shell has read all of it before it gives up its input.
        format!("{{{PRELUDE}{steps}\nexit\n}}\n")
    }
}

impl Connection {
    /// Runs a script within the limits of time and output. The wait for a turn counts.
    pub(crate) async fn run(&self, script: &Script) -> Result<Output> {
        let (host, limit) = (&self.host, self.settings.command_timeout);
        let deadline = Instant::now() + limit;
        let busy =
            || format!("{host} was busy with other commands for {limit:?}; this one never ran");
        let turn = timeout_at(deadline, self.turns.acquire()).await;
        let _turn = turn.map_err(|_| Kind::TimedOut.because(busy()))?;
        let had_time = deadline.saturating_duration_since(Instant::now()) > limit / 2;

        let mut output = Output::default();
        match timeout_at(deadline, self.collect(script, &mut output)).await {
            Ok(Err(fault)) => Err(fault),
            _ if output.has_started => Ok(output),
            Ok(Ok(())) => {
                let said = [decode(&output.context), decode(&output.stderr.start)].concat();
                Err(Kind::Failed.because(format!("{host} ran no `sh`: {}", said.trim())))
            }
            Err(_) if had_time => {
                self.retire();
                Err(Kind::TimedOut.because(format!("{host} did not answer within {limit:?}")))
            }
            Err(_) => Err(Kind::TimedOut.because(busy())),
        }
    }

    async fn collect(&self, script: &Script, output: &mut Output) -> Result<()> {
        let spawn = || async {
            let mut shell = self.commands.raw_command(START);
            shell.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
            shell.spawn().await
        };
        // A host with a low `MaxSessions` refuses a session until another has closed.
        let pauses = ConstantBuilder::new().with_delay(Duration::from_millis(50));
        let spawned = spawn.retry(pauses.with_max_times(100)).when(|_| self.is_usable()).await;
        let mut shell = spawned.map_err(|error| self.lost(error))?;
        let (Some(mut lifeline), Some(stdout), Some(stderr)) =
            (shell.stdin().take(), shell.stdout().take(), shell.stderr().take())
        else {
            return Err(self.lost("the session has no pipes"));
        };
        let mark = format!("scout-{}", uuid::Uuid::new_v4().simple());
        // If this fails, the output says why.
        let _ = lifeline.write_all(script.text(&mark, self.settings.mask_secrets).as_bytes()).await;

        let limit = self.settings.max_file_size;
        let results = async {
            let mut stdout = BufReader::with_capacity(CHUNK, stdout);
            output.has_started = read_to_mark(&mut stdout, &mark, &mut output.context).await?;
            if output.has_started {
                output.context.clear();
                read_to_mark(&mut stdout, &mark, &mut output.context).await?;
            }
            read_ends(stdout, limit, &mut output.stdout).await
        };
        let errors = read_ends(BufReader::new(stderr), limit, &mut output.stderr);
        output.exit = match tokio::try_join!(results, errors) {
            Err(error) if error.kind() == ErrorKind::FileTooLarge => Exit::TooLong,
            Err(error) => return Err(self.lost(error)),
            Ok(_) => match shell.wait().await {
                Ok(status) => Exit::Status(status.code().unwrap_or(-1)),
                Err(openssh::Error::Remote(error)) if error.kind() == ErrorKind::NotFound => {
                    Exit::Status(NOT_INSTALLED)
                }
                Err(error) => return Err(self.lost(error)),
            },
        };
        Ok(())
    }
}

/// Whether the mark came. What stands before it is added to `before`.
async fn read_to_mark(
    stream: impl AsyncBufRead + Unpin,
    mark: &str,
    before: &mut Vec<u8>,
) -> std::io::Result<bool> {
    let (mut stream, mark) = (stream.take(2 * MAX_CONTEXT_BYTES), format!("{mark}\n"));
    while stream.read_until(b'\n', before).await? > 0 {
        if before.ends_with(mark.as_bytes()) {
            before.truncate(before.len() - mark.len());
            return Ok(true);
        }
    }
    Ok(false)
}

async fn read_ends(
    mut stream: impl AsyncBufRead + Unpin,
    limit: usize,
    ends: &mut Ends,
) -> std::io::Result<()> {
    while ends.size <= (limit as u64).saturating_mul(MAX_READ_THROUGH) {
        let bytes = stream.fill_buf().await?;
        let length = bytes.len();
        if length == 0 {
            return Ok(());
        }
        ends.push(bytes, limit);
        stream.consume(length);
    }
    Err(ErrorKind::FileTooLarge.into())
}

impl Output {
    pub(crate) fn is_not_installed(&self) -> bool {
        self.exit == Exit::Status(NOT_INSTALLED)
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::os::unix::process::CommandExt;
    use std::process::{Command, Stdio};

    use super::*;

    fn assert_words_survive(shell: &[&str]) {
        let word = "it's \"$HOME\" `id` \\' \\\\ !! ; & * ~ é\nnext";
        let mut session = Command::new(shell[0]);
        session.args(&shell[1..]).args(["-c", START]).process_group(0);
        let mut session = session.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let script = Script::new(format!("printf %s {}", quote(word))).text("mark", true);
        session.stdin.as_mut().unwrap().write_all(script.as_bytes()).unwrap();
        let mut said = String::new();
        session.stdout.take().unwrap().read_to_string(&mut said).unwrap();
        session.wait().unwrap();
        assert_eq!(said.rsplit_once("mark\n").unwrap().1, word, "{shell:?}");
    }

    #[test]
    fn quoted_words_reach_the_program_as_they_are() {
        assert_words_survive(&["sh"]);
    }

    #[test]
    #[ignore = "needs fish, tcsh, zsh and busybox"]
    fn scout_works_under_any_login_shell() {
        for shell in [&["fish"][..], &["tcsh"], &["zsh"], &["bash"], &["busybox", "ash"]] {
            assert_words_survive(shell);
        }
    }
}
