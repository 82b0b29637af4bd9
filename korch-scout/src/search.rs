//! `find` and `tree`: one run of the host's own `find` each.

use std::collections::BTreeMap;

use crate::fault::{Result, refuse};
use crate::ssh::{Output, Script};
use crate::target::{Target, check_path, one_line};
use crate::text::Answer;
use crate::{Scout, query};

pub(crate) const MAX_DEPTH: u32 = 64;

impl Scout {
    pub(crate) async fn find(&self, folder: &Target, glob: &str, depth: u32) -> Result<Answer> {
        check_path(glob)?;
        let relative = glob.trim_start_matches("./").trim_start_matches("**/");
        if relative.is_empty() {
            return refuse("`find` needs a glob, such as *.log");
        }
        let test = query::any_of(relative, |glob| match glob.contains('/') {
            // In `-path`, a star crosses folders already.
            true => ("-path", format!("*/{}", glob.replace("**/", "*"))),
            false => ("-name", glob.to_owned()),
        })?;
        let output = self.walk(folder, depth, &format!("{test} -print0")).await?;
        let found = paths(&output).map(|path| one_line(&folder.join(&path).written_path()));
        let mut found = Vec::from_iter(found);
        found.sort_unstable();
        if found.is_empty() && output.stderr.size == 0 {
            found.push(format!("No files matching '{}' found in {folder}", one_line(glob)));
        }
        self.report_as(&output, found.join("\n"))
    }

    pub(crate) async fn tree(&self, folder: &Target, depth: u32) -> Result<Answer> {
        // A folder is printed twice: POSIX has no other way to tell it from a file in one pass.
        let output = self.walk(folder, depth, "-print0 -type d -print0").await?;
        let mut root = Node::default();
        for path in paths(&output) {
            path.split('/').take(MAX_DEPTH as usize).fold(&mut root, Node::child).sightings += 1;
        }
        let mut text = format!("{folder}\n");
        root.draw("", &mut text);
        self.report_as(&output, text)
    }

    async fn walk(&self, folder: &Target, depth: u32, rest: &str) -> Result<Output> {
        let find = format!("command find . -mindepth 1 -maxdepth {depth} {rest}");
        // One byte more than is kept tells that there are more, and ends the search.
        let bytes = self.settings.max_file_size.saturating_add(1);
        self.run_in(folder, Script::new(format!("{find} | command head -c {bytes}"))).await
    }

    fn report_as(&self, output: &Output, text: String) -> Result<Answer> {
        let too_many = "[only some of the names are here; lower `depth`, or start further down]";
        let footer = (!output.stdout.is_whole()).then(|| too_many.to_owned());
        Ok(Answer { body: text.into(), footer, ..self.report(output)? })
    }
}

/// The whole paths at the start of the output, without their `./`.
fn paths(output: &Output) -> impl Iterator<Item = String> {
    let records = output.stdout.start.split_inclusive(|byte| *byte == 0);
    let paths = records.filter_map(|record| record.strip_prefix(b"./")?.strip_suffix(b"\0"));
    paths.map(|path| String::from_utf8_lossy(path).into_owned())
}

#[derive(Default)]
struct Node {
    sightings: u32,
    children: BTreeMap<String, Node>,
}

impl Node {
    fn child(&mut self, name: &str) -> &mut Self {
        self.children.entry(name.to_owned()).or_default()
    }

    fn draw(&self, margin: &str, text: &mut String) {
        for (position, (name, child)) in self.children.iter().enumerate() {
            let last = position + 1 == self.children.len();
            let (branch, below) =
                if last { ("└── ", "    ") } else { ("├── ", "│   ") };
            let slash = if child.sightings > 1 { "/" } else { "" };
            text.extend([margin, branch, &one_line(name), slash, "\n"]);
            child.draw(&format!("{margin}{below}"), text);
        }
    }
}
