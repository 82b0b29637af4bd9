//! Running a command on a host, and what its output says.

use crate::Scout;
use crate::fault::{Kind, Result};
use crate::query::Query;
use crate::ssh::{Exit, Output, Script, quote};
use crate::target::Target;
use crate::text::{Answer, Excerpt, Source, decode};

impl Scout {
    /// The script must change nothing, as it may be repeated.
    pub(crate) async fn run(&self, host: &str, script: &Script) -> Result<Output> {
        self.pool.reading(host, |host| async move { host.run(script).await }).await
    }

    pub(crate) async fn run_in(&self, folder: &Target, mut script: Script) -> Result<Output> {
        let complaint = quote(&format!("{folder} is not a folder that can be entered"));
        let (path, fail) = (quote(&folder.path), format!("printf '%s\\n' {complaint} >&2; exit 1"));
        script.guard = format!("cd {path} 2>/dev/null || {{ {fail}; }}");
        self.run(&folder.host, &script).await
    }

    /// Runs a query in a folder, or beside a file and on it.
    pub(crate) async fn query(&self, target: &Target, query: &str) -> Result<Answer> {
        let stat = self.pool.reading(&target.host, |host| async move { host.stat(target).await });
        let (folder, file) = match stat.await?.file_type().is_some_and(|kind| kind.is_dir()) {
            true => (target.clone(), None),
            false => (target.parent(), Some(target.name())),
        };
        self.report(&self.run_in(&folder, Query::compile(query, file)?.script()).await?)
    }

    /// The output, with notes on how the command ended. It has failed if it has only complaints:
    /// `grep` and `diff` give a status of 1 for an ordinary answer.
    pub(crate) fn report(&self, output: &Output) -> Result<Answer> {
        let masker = self.masker(&decode(&output.context));
        let (stdout, stderr) = (&output.stdout, &output.stderr);
        let source = match output.exit {
            Exit::TooLong => Source::Stopped { after: stdout.size },
            _ => Source::Output { size: stdout.size },
        };
        let complaints = || stderr.excerpt(Source::Output { size: stderr.size }, &masker);
        let answer = Answer {
            body: stdout.excerpt(source, &masker),
            stderr: (stderr.size > 0).then(complaints),
            footer: match output.exit {
                Exit::Status(status) if status != 0 => Some(format!("[exit code: {status}]")),
                _ => None,
            },
        };
        let room = self.settings.max_result_size;
        match output.exit {
            Exit::TimedOut => {
                let limit = self.settings.command_timeout;
                let why = format!("the command timed out after {limit:?} and was ended");
                let so_far = answer.fit(room.saturating_sub(why.len() + 1));
                Err(Kind::TimedOut.because(format!("{why}\n{so_far}").trim_end()))
            }
            Exit::Status(1..) if stdout.size == 0 && stderr.size > 0 => {
                Err(Kind::Failed.because(answer.fit(room)))
            }
            _ => Ok(answer),
        }
    }

    /// The output of one of Scout's own pipelines, in which any complaint is a failure.
    pub(crate) fn stdout_alone(&self, host: &str, output: &Output) -> Result<Excerpt> {
        let answer = self.report(output)?;
        // `tail` may complain that `head` has had enough.
        match answer.stderr.filter(|said| output.stdout.size == 0 && !said.start.contains("pipe")) {
            Some(said) => Err(Kind::Failed.because(format!("{host}: {said}"))),
            None => Ok(answer.body),
        }
    }
}
