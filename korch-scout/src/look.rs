//! The read-only tool: its arguments, and what each does.

use futures::{StreamExt, stream};
use korch_core::{Image, ToolOutput};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::Scout;
use crate::address::Address;
use crate::diff::Side;
use crate::fault::{Result, refuse};
use crate::files::Contents;
use crate::many::{Section, combine};
use crate::query::Query;
use crate::search::MAX_DEPTH;
use crate::target::Target;
use crate::text::{Answer, Ends, Page};

const MAX_TARGETS: usize = 1000;

/// Look at files and folders on remote hosts over SSH. Start with target "hosts".
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Look {
    /// "hosts" to list the hosts, or "host:/path" or "host:~/path" to read a file or list a folder;
    /// a long file gives its size and both its ends. A host alone is its home folder. Also
    /// "host://syslog", "host://docker", "host://compose" and "host://zfs".
    target: Option<String>,
    /// Several targets, for the same work on all of them at once.
    #[schemars(length(max = MAX_TARGETS))]
    targets: Option<Vec<String>>,
    /// A read-only command to run in the target folder, or on the target file, such as
    /// "grep ERROR app.log | tail -20". `|`, `;`, `&&` and globs work; variables and `>` do not.
    query: Option<String>,
    /// The first line to show, from 1. A negative one counts from the end: -100 for the last 100.
    offset: Option<i64>,
    /// How many lines to show.
    limit: Option<u64>,
    /// Show the folder as a tree.
    tree: Option<bool>,
    /// Find the files below the folder whose names match this glob, such as "*.py".
    find: Option<String>,
    /// How many levels `find` (5 by default) or `tree` (3) go down.
    #[schemars(range(min = 1, max = MAX_DEPTH))]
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
            // A refusal needs no host, and is said once for all of them.
            Query::compile(query, None)?;
            asked.push(Work::Query(query.to_owned()));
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

    pub(crate) fn page(&self) -> Option<Page> {
        Page::new(self.offset, self.limit)
    }

    /// The target, if all that is asked is to read that one.
    pub(crate) fn plain_read(&self) -> Option<Address> {
        let alone = self.targets.as_ref().is_none_or(Vec::is_empty);
        let plain = alone && matches!(self.work(), Ok(Work::Read));
        Address::of_target(given(&self.target).filter(|target| plain && !is_hosts(target))?).ok()
    }
}

fn is_hosts(target: &str) -> bool {
    ["hosts", "hosts://list"].iter().any(|name| target.trim().eq_ignore_ascii_case(name))
}

enum Seen {
    Text(Answer),
    Image(Image),
}

impl Scout {
    pub(crate) async fn look(&self, look: Look) -> Result<ToolOutput> {
        let (work, page, target) = (look.work()?, look.page(), given(&look.target));
        let mut targets = look.targets.unwrap_or_default();
        if !targets.is_empty() {
            let further = |one: &&str| !is_hosts(one) && !targets.iter().any(|other| other == one);
            targets.splice(..0, target.filter(further).map(String::from));
            return Ok(self.on_many(targets, &work, page).await?.into());
        }
        let Some(target) = target else { return refuse("give a target: \"hosts\", or host:/path") };
        Ok(match self.on_one(target, &work, page).await? {
            Seen::Text(answer) => answer.fit(self.settings.max_result_size).to_string().into(),
            Seen::Image(image) => image.into(),
        })
    }

    async fn on_one(&self, target: &str, work: &Work, page: Option<Page>) -> Result<Seen> {
        if is_hosts(target) {
            let Work::Read = work else {
                return refuse(
                    "\"hosts\" only lists the hosts; name those to work on in `targets`",
                );
            };
            return paged(self.hosts().await?.into(), page);
        }
        let target = match (Address::of_target(target)?, work) {
            (Address::Path(target), _) => target,
            (Address::Service { host, path }, Work::Read) => {
                return paged(self.service(&host, &path).await?.into(), page);
            }
            (Address::Service { host, .. }, _) => {
                return refuse(format!(
                    "a service can only be read. Give the target `{host}`, and a query such as \
                     `docker compose -p NAME logs --tail 500 | grep ERROR` or `journalctl -p err -n 50`"
                ));
            }
        };
        let answer = match work {
            Work::Read => match self.read(&target, page, self.settings.max_result_size).await? {
                Contents::Text(text) if text.size() == 0 => "(empty file)".to_owned().into(),
                Contents::Text(text) => return Ok(Seen::Text(text.into())),
                Contents::Binary(file) => return Ok(binary(&file)),
                Contents::Folder(folder) => folder.listing(),
            },
            Work::Query(query) => self.query(&target, query).await?,
            Work::Tree(depth) => self.tree(&target, *depth).await?,
            Work::Find(glob, depth) => self.find(&target, glob, *depth).await?,
            Work::Diff(other) => {
                let (old, new) = tokio::try_join!(self.side(&target), self.side(other))?;
                let same = format!("Files are identical:\n  {target}\n  {other}");
                self.diff(old, new).await?.unwrap_or(same).into()
            }
            Work::DiffContent(text) => {
                let expected = Side { name: "expected".into(), bytes: text.clone().into() };
                let same = format!("File matches expected content: {target}");
                self.diff(expected, self.side(&target).await?).await?.unwrap_or(same).into()
            }
        };
        paged(answer, page)
    }

    async fn side(&self, target: &Target) -> Result<Side> {
        Ok(Side { name: target.to_string(), bytes: self.read_whole(target).await? })
    }

    async fn on_many(
        &self,
        targets: Vec<String>,
        work: &Work,
        page: Option<Page>,
    ) -> Result<String> {
        let room = self.settings.max_result_size;
        let sections =
            stream::iter(targets.into_iter().enumerate()).map(|(at, target)| async move {
                let answer = self.on_one(&target, work, page).await.map(|seen| match seen {
                    Seen::Text(answer) => answer,
                    Seen::Image(_) => "(an image; read it alone to see it)".to_owned().into(),
                });
                (at, Section::new(&target, answer, room))
            });
        let mut sections: Vec<_> = sections.buffer_unordered(self.fan_out()).collect().await;
        sections.sort_unstable_by_key(|(at, _)| *at);
        combine(sections.into_iter().map(|(_, section)| section).collect(), room)
    }
}

fn paged(mut answer: Answer, page: Option<Page>) -> Result<Seen> {
    if let Some(page) = page {
        answer.body = answer.body.page(page)?;
    }
    Ok(Seen::Text(answer))
}

fn binary(file: &Ends) -> Seen {
    match Image::from_bytes(&file.start).filter(|_| file.is_whole()) {
        Some(image) => Seen::Image(image),
        None => {
            let hint = "`beam` can fetch it, and a query such as `file` or `zcat` look into it";
            Seen::Text(format!("(a binary file of {} bytes; {hint})", file.size).into())
        }
    }
}
