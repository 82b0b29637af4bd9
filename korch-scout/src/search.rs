//! `find` and `tree`: one run of the host's own `find` each.

use std::collections::BTreeMap;

use crate::Scout;
use crate::fault::{Result, refuse};
use crate::files::text_of;
use crate::ssh::{Output, quote};
use crate::target::{Target, check_path, one_line};

pub(crate) const DEEPEST: u32 = 64;

impl Scout {
    /// Runs a command of the POSIX shell on a host. It must change nothing, as it may be repeated.
    pub(crate) async fn run(&self, host: &str, command: &str) -> Result<Output> {
        self.pool.reading(host, |host| async move { host.run(command).await }).await
    }

    pub(crate) async fn run_in(&self, folder: &Target, command: &str) -> Result<Output> {
        let complaint = quote(&format!("{folder} is not a folder that can be entered"));
        let enter = format!("cd {} 2>/dev/null", quote(&folder.path));
        let command =
            format!("{enter} || {{ printf '%s\\n' {complaint} >&2; exit 1; }}\n{command}");
        self.run(&folder.host, &command).await
    }

    pub(crate) async fn find(&self, folder: &Target, glob: &str, depth: u32) -> Result<String> {
        check_path(glob)?;
        let test = match glob.trim_start_matches("./").trim_start_matches("**/") {
            "" => return refuse("`find` needs a glob, such as *.log"),
            // In `-path`, a star crosses folders already.
            glob if glob.contains('/') => {
                format!("-path {}", quote(&format!("*/{}", glob.replace("**/", "*"))))
            }
            glob => format!("-name {}", quote(glob)),
        };
        let output = self.walk(folder, depth, &format!("{test} -print0")).await?;
        let found = paths(&output).map(|path| one_line(&folder.join(&path).written_path()));
        let mut found = Vec::from_iter(found);
        found.sort_unstable();
        if found.is_empty() && output.status == Some(0) {
            found.push(format!("No files matching '{}' found in {folder}", one_line(glob)));
        }
        output.report(found.join("\n"))
    }

    pub(crate) async fn tree(&self, folder: &Target, depth: u32) -> Result<String> {
        // A folder is printed twice: POSIX has no other way to tell it from a file in one pass.
        let output = self.walk(folder, depth, "-print0 -type d -print0").await?;
        let mut root = Node::default();
        for path in paths(&output) {
            path.split('/').take(DEEPEST as usize).fold(&mut root, Node::child).sightings += 1;
        }
        let mut text = format!("{folder}\n");
        root.draw("", &mut text);
        output.report(text)
    }

    async fn walk(&self, folder: &Target, depth: u32, rest: &str) -> Result<Output> {
        self.run_in(folder, &format!("command find . -mindepth 1 -maxdepth {depth} {rest}")).await
    }
}

/// The whole paths in the output, without their `./`.
fn paths(output: &Output) -> impl Iterator<Item = String> {
    let records = output.stdout.split_inclusive(|byte| *byte == 0);
    let paths = records.filter_map(|record| record.strip_prefix(b"./")?.strip_suffix(b"\0"));
    paths.map(|path| text_of(path).into_owned())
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
