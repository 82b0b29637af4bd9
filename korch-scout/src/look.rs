//! The read-only tool: its arguments, and what each does.

use futures::{StreamExt, stream};
use korch_core::ToolOutput;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::fault::{Kind, Result, refuse};
use crate::files::{diff, text_of};
use crate::search::DEEPEST;
use crate::target::{Target, one_line};
use crate::{Scout, query};

const MOST_TARGETS: usize = 1000;
/// The text of one call on many targets, as a multiple of the limit for one. It stays below the
/// 16 MiB that MCP clients take in a message.
const FILES_IN_A_RESULT: usize = 8;

/// Look at files and folders on remote hosts over SSH. Start with target "hosts".
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Look {
    /// "hosts" to list the hosts, or "host:/path" or "host:~/path" to read a file or list a folder.
    target: Option<String>,
    /// Several targets, for the same work on all of them at once.
    #[schemars(length(max = MOST_TARGETS))]
    targets: Option<Vec<String>>,
    /// A read-only command to run in the target folder, such as "tail -100 app.log | grep ERROR".
    /// Pipes and file globs work; redirection, variables and `;` do not.
    query: Option<String>,
    /// Show the folder as a tree.
    tree: Option<bool>,
    /// Find the files below the folder whose names match this glob, such as "*.py".
    find: Option<String>,
    /// How many levels `find` (5 by default) or `tree` (3) go down.
    #[schemars(range(min = 1, max = DEEPEST))]
    depth: Option<u32>,
    /// Another "host:/path" to compare the target file with.
    diff: Option<String>,
    /// The text that the target file is expected to have; shows how it differs.
    diff_content: Option<String>,
}

enum Work {
    Read,
    Query(String),
    Tree(u32),
    Find(String, u32),
    Diff(Target),
    DiffContent(String),
}

/// Models fill in arguments that they do not mean with a blank.
pub(crate) fn given(text: &Option<String>) -> Option<&str> {
    text.as_deref().filter(|text| !text.trim().is_empty())
}

impl Look {
    fn work(&self) -> Result<Work> {
        let mut asked = Vec::new();
        if let Some(query) = given(&self.query) {
            asked.push(Work::Query(query::compile(query)?));
        }
        if self.tree == Some(true) {
            asked.push(Work::Tree(self.depth.unwrap_or(3)));
        }
        if let Some(glob) = given(&self.find) {
            asked.push(Work::Find(glob.to_owned(), self.depth.unwrap_or(5)));
        }
        if let Some(other) = given(&self.diff) {
            asked.push(Work::Diff(other.parse()?));
        }
        if let Some(text) = self.diff_content.as_ref().filter(|text| !text.is_empty()) {
            asked.push(Work::DiffContent(text.clone()));
        }
        if asked.len() > 1 {
            return refuse("give only one of query, tree, find, diff and diff_content");
        }
        Ok(asked.pop().unwrap_or(Work::Read))
    }

    /// The target, if all that is asked is to read that one.
    pub(crate) fn plain_read(&self) -> Option<Target> {
        let alone = self.targets.as_ref().is_none_or(Vec::is_empty);
        let plain = alone && matches!(self.work(), Ok(Work::Read));
        given(&self.target).filter(|_| plain)?.parse().ok()
    }
}

impl Scout {
    pub(crate) async fn look(&self, look: Look) -> Result<ToolOutput> {
        let (work, target) = (look.work()?, given(&look.target).map(str::trim));
        let mut targets = look.targets.unwrap_or_default();
        match target {
            Some(hosts) if hosts.eq_ignore_ascii_case("hosts") && targets.is_empty() => {
                match work {
                    Work::Read => Ok(self.hosts().await?.into()),
                    _ => {
                        refuse("\"hosts\" only lists the hosts; name those to work on in `targets`")
                    }
                }
            }
            Some(target) if targets.is_empty() => self.on_one(target, &work).await,
            None if targets.is_empty() => refuse("give a target: \"hosts\", or host:/path"),
            _ => {
                let further = |one: &&str| one.contains(':') && !targets.iter().any(|t| t == one);
                targets.splice(..0, target.filter(further).map(String::from));
                self.on_many(targets, &work).await
            }
        }
    }

    async fn on_one(&self, target: &str, work: &Work) -> Result<ToolOutput> {
        let target: &Target = &target.parse()?;
        let text = match work {
            Work::Read => return Ok(self.read(target).await?.into()),
            Work::Query(command) => {
                let output = self.run_in(target, command).await?;
                output.report(text_of(&output.stdout).into_owned())?
            }
            Work::Tree(depth) => self.tree(target, *depth).await?,
            Work::Find(glob, depth) => self.find(target, glob, *depth).await?,
            Work::Diff(other) => {
                let (old, new) = tokio::try_join!(self.read_whole(target), self.read_whole(other))?;
                let changes = diff((target.to_string(), old), (other.to_string(), new)).await?;
                changes.unwrap_or(format!("Files are identical:\n  {target}\n  {other}"))
            }
            Work::DiffContent(expected) => {
                let real = (target.to_string(), self.read_whole(target).await?);
                let changes = diff(("expected".into(), expected.clone().into()), real).await?;
                changes.unwrap_or(format!("File matches expected content: {target}"))
            }
        };
        Ok(text.into())
    }

    async fn on_many(&self, targets: Vec<String>, work: &Work) -> Result<ToolOutput> {
        let count = targets.len();
        let share = self.settings.max_file_size.saturating_mul(FILES_IN_A_RESULT) / count.max(1);
        let sections =
            stream::iter(targets.into_iter().enumerate()).map(|(at, target)| async move {
                let result = self.on_one(&target, work).await;
                let (flag, mut body) = match &result {
                    Ok(output) if output.content.images.is_empty() => {
                        ("", output.content.text.clone())
                    }
                    Ok(_) => ("", "(an image; read it alone to see it)".into()),
                    Err(fault) => ("[FAILED] ", format!("Error: {fault}")),
                };
                if body.len() > share.max(1024) {
                    body.truncate(body.floor_char_boundary(share.max(1024)));
                    body.push_str("\n[truncated; read this target alone for more]");
                }
                let section =
                    format!("═══ {} {flag}═══\n{}\n\n", one_line(&target), body.trim_end());
                (at, result.is_ok(), section)
            });
        let mut sections: Vec<_> = sections.buffer_unordered(self.fan_out()).collect().await;
        sections.sort_unstable_by_key(|(at, ..)| *at);
        let succeeded = sections.iter().filter(|(_, ok, _)| *ok).count();
        let mut text: String = sections.into_iter().map(|(.., section)| section).collect();
        text.push_str(&format!("─── {succeeded}/{count} hosts succeeded ───"));
        if succeeded == 0 { Err(Kind::Failed.because(text)) } else { Ok(text.into()) }
    }
}
