//! Commands on a host.
//!
//! A login shell may be fish, csh or anything else, each with its own quoting. So it is only ever
//! given [`START`], and the command goes to that POSIX shell on its input. The input then stays open
//! as a lifeline: when it closes, for a timeout, a cancellation or a crash, the command is killed.

use std::io::ErrorKind;
use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use openssh::Stdio;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};

use super::Connection;
use crate::fault::{Kind, Result};
use crate::files::text_of;

const START: &str = "exec sh";
/// Parts the command's output from whatever the login shell's own start-up files print.
const MARK: &str = "--scout--\n";
const MOST_ERRORS: u64 = 1 << 14;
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

#[derive(Debug, Default)]
pub(crate) struct Output {
    pub(crate) stdout: Vec<u8>,
    pub(crate) stderr: Vec<u8>,
    /// `None`: it was stopped, for writing more than is read.
    pub(crate) status: Option<i32>,
}

/// A word that means itself to a POSIX shell.
pub(crate) fn quote(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}

fn script(command: &str) -> String {
    // One compound command, so that the shell has read all of it before it gives up its input.
    format!("{{{PRELUDE}printf %s {}\n{command}\nexit\n}}\n", quote(MARK))
}

impl Connection {
    /// Runs a command of the POSIX shell, within the limits of time and output.
    pub(crate) async fn run(&self, command: &str) -> Result<Output> {
        let _turn = self.turns.acquire().await;
        let (limit, mut output) = (self.settings.command_timeout, Output::default());
        let ended = tokio::time::timeout(limit, self.collect(command, &mut output)).await;
        let mark = output.stdout.windows(MARK.len()).position(|bytes| bytes == MARK.as_bytes());
        output.stdout.drain(..mark.map_or(0, |at| at + MARK.len()));
        if output.stdout.len() > self.settings.max_file_size {
            output.stdout.truncate(self.settings.max_file_size);
            output.status = None;
        }
        let so_far = || [text_of(&output.stdout), text_of(&output.stderr)].concat();
        match ended {
            Ok(Ok(())) if mark.is_some() => Ok(output),
            Ok(Ok(())) => {
                Err(Kind::Failed.because(format!("{} ran no `sh`: {}", self.host, so_far().trim())))
            }
            Ok(Err(fault)) => Err(fault),
            Err(_) => {
                if mark.is_none() {
                    self.retire();
                }
                let why = format!("the command timed out after {limit:?} and was ended");
                Err(Kind::TimedOut.because(format!("{why}\n{}", so_far()).trim_end()))
            }
        }
    }

    async fn collect(&self, command: &str, output: &mut Output) -> Result<()> {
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
        // If this fails, the output says why.
        let _ = lifeline.write_all(script(command).as_bytes()).await;

        let most = (self.settings.max_file_size as u64).saturating_add(MOST_ERRORS);
        let results = async {
            match stdout.take(most).read_to_end(&mut output.stdout).await {
                Ok(read) if read as u64 == most => Err(None),
                read => read.map_err(Some),
            }
        };
        let errors = async { keep_the_start(stderr, &mut output.stderr).await.map_err(Some) };
        match tokio::try_join!(results, errors) {
            Ok(_) => {}
            Err(None) => return Ok(()),
            Err(Some(error)) => return Err(self.lost(error)),
        }
        output.status = match shell.wait().await {
            Ok(status) => status.code(),
            Err(openssh::Error::Remote(error)) if error.kind() == ErrorKind::NotFound => {
                Some(NOT_INSTALLED)
            }
            Err(error) => return Err(self.lost(error)),
        };
        Ok(())
    }
}

async fn keep_the_start(
    mut stream: impl AsyncRead + Unpin,
    start: &mut Vec<u8>,
) -> std::io::Result<u64> {
    (&mut stream).take(MOST_ERRORS).read_to_end(start).await?;
    tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
}

impl Output {
    pub(crate) fn is_not_installed(&self) -> bool {
        self.status == Some(NOT_INSTALLED)
    }

    /// The results, with notes on how the command ended. It has failed if it has only complaints:
    /// `grep` and `diff` give a status of 1 for an ordinary answer.
    pub(crate) fn report(&self, mut text: String) -> Result<String> {
        let failed = self.status.is_some_and(|status| status != 0)
            && self.stdout.is_empty()
            && !self.stderr.is_empty();
        let complaints = Some(text_of(&self.stderr)).filter(|said| !said.is_empty());
        let end = match self.status {
            None => Some(format!("[truncated at {} bytes]", self.stdout.len())),
            Some(0) => None,
            Some(status) => Some(format!("[exit code: {status}]")),
        };
        for note in complaints.map(|said| format!("[stderr]\n{said}")).into_iter().chain(end) {
            if !text.is_empty() && !text.ends_with('\n') {
                text.push('\n');
            }
            text.push_str(&note);
        }
        match text {
            text if failed => Err(Kind::Failed.because(text)),
            text if text.is_empty() => Ok("(no output)".into()),
            text => Ok(text),
        }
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
        let script = script(&format!("printf %s {}", quote(word)));
        session.stdin.as_mut().unwrap().write_all(script.as_bytes()).unwrap();
        let mut said = String::new();
        session.stdout.take().unwrap().read_to_string(&mut said).unwrap();
        session.wait().unwrap();
        assert_eq!(said.split_once(MARK).unwrap().1, word, "{shell:?}");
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
