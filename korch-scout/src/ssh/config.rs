//! The names of the hosts in an SSH config file. All else in it is left to `ssh`.

use std::collections::BTreeSet;
use std::fs::{File, Metadata, Permissions};
use std::io::{ErrorKind, Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};
use korch_core::places::expand_home;
use korch_mcp::Variables;
use tempfile::TempDir;
use uzers::os::unix::UserExt;

use crate::Settings;
use crate::fault::{Fault, Kind, Result, refuse};
use crate::target::one_line;

/// The same as OpenSSH's.
const MAX_INCLUDE_DEPTH: usize = 16;
/// All files together, each counted as often as it is included.
const MAX_CONFIG_BYTES: usize = 16 << 20;
const MAX_INCLUDES: usize = 100_000;
const HOSTS_IN_A_HINT: usize = 50;

#[derive(Debug, Default)]
pub(crate) struct Config {
    pub(crate) hosts: BTreeSet<String>,
    /// The real paths of the file and of those that it includes.
    pub(crate) files: BTreeSet<PathBuf>,
    /// What `ssh` is to read. With `None`, it finds the account's own file and the system's.
    pub(super) file_for_ssh: Option<PathBuf>,
    /// Before OpenSSH 9.9, `ssh` does not expand `${VAR}` in an `Include`. Where there is one, it
    /// gets copies of the files that include each other by their whole paths.
    copies: Option<TempDir>,
    has_variables: bool,
    bytes_read: usize,
    includes: usize,
}

impl Config {
    pub(crate) async fn load(settings: &Settings) -> Result<Self> {
        let path = settings.ssh_config.clone();
        let mut config = tokio::task::spawn_blocking(move || Self::read_all(&path)).await??;
        config.hosts.retain(|host| {
            let listed = |globs: &[String]| globs.iter().any(|glob| matches(glob, host));
            (settings.allowlist.is_empty() || listed(&settings.allowlist))
                && !listed(&settings.blocklist)
        });
        Ok(config)
    }

    fn read_all(path: &Path) -> Result<Self> {
        // With `-F`, ssh leaves out the system-wide file; without, it goes by the account, not $HOME.
        let account = uzers::get_user_by_uid(uzers::get_current_uid());
        let is_default = account.is_some_and(|user| user.home_dir().join(".ssh/config") == path);
        let mut config = Self::default();
        config.read(path, &[])?;
        config.file_for_ssh = (!is_default).then(|| path.to_owned());
        if config.has_variables {
            let mut folder = tempfile::Builder::new();
            let folder = folder.prefix(".scout-").permissions(Permissions::from_mode(0o700));
            config = Self { copies: Some(folder.tempdir().map_err(no_copy)?), ..Self::default() };
            let mut text = config.read(path, &[])?;
            if is_default {
                check_owner(path)?;
                text += "Match all\nInclude /etc/ssh/ssh_config\n";
            }
            config.file_for_ssh = config.keep_copy(&text)?;
        }
        Ok(config)
    }

    fn keep_copy(&self, text: &str) -> Result<Option<PathBuf>> {
        let Some(folder) = &self.copies else { return Ok(None) };
        let (mut file, path) = tempfile::NamedTempFile::new_in(folder)
            .and_then(|file| Ok(file.keep()?))
            .map_err(no_copy)?;
        file.write_all(text.as_bytes()).map_err(no_copy)?;
        Ok(Some(path))
    }

    /// The host as the file spells it. Clients put a URI's scheme in lower case.
    pub(crate) fn find(&self, host: &str) -> Result<&str> {
        let alike = || self.hosts.iter().find(|known| known.eq_ignore_ascii_case(host));
        self.hosts.get(host).or_else(alike).map(String::as_str).ok_or_else(|| {
            let known = Vec::from_iter(self.hosts.iter().take(HOSTS_IN_A_HINT).cloned()).join(", ");
            let known = if known.is_empty() { "none" } else { &known };
            Kind::NotFound.because(format!("Unknown host '{}'. Available: {known}", one_line(host)))
        })
    }

    /// `within` has the patterns of the `Host` block around each `Include` that led here: ssh reads
    /// the file only for hosts that match them all. It returns the text for the file's copy.
    fn read(&mut self, path: &Path, within: &[Vec<String>]) -> Result<String> {
        if within.len() > MAX_INCLUDE_DEPTH {
            let path = path.display();
            return refuse(format!(
                "at {path}, includes go in a circle or over {MAX_INCLUDE_DEPTH} deep"
            ));
        }
        let mut bytes = Vec::new();
        let limit = MAX_CONFIG_BYTES as u64 + 1;
        self.bytes_read += match File::open(path)
            .and_then(|f| f.take(limit).read_to_end(&mut bytes))
        {
            Ok(length) => length,
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::IsADirectory) => {
                return Ok(String::new());
            }
            Err(error) => return Err(Kind::Failed.because(format!("{}: {error}", path.display()))),
        };
        if self.bytes_read > MAX_CONFIG_BYTES {
            let (limit, path) = (MAX_CONFIG_BYTES >> 20, path.display());
            return refuse(format!("with {path}, the SSH config is over {limit} MiB"));
        }
        self.files.extend(path.canonicalize());
        let (mut block, mut copy) = (vec!["*".to_owned()], String::new());
        for line in String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').lines() {
            let (keyword, rest) = line.trim().split_once([' ', '\t', '=']).unwrap_or_default();
            let words = || shlex::Shlex::new(rest.trim_start_matches([' ', '\t', '=']));
            match keyword.to_ascii_lowercase().as_str() {
                "host" => {
                    block = words().collect();
                    let applies = |name: &str| within.iter().all(|outer| selects(outer, name));
                    let names = block.iter().filter(|name| is_name(name) && applies(name));
                    self.hosts.extend(names.cloned());
                }
                "match" => block = vec!["*".to_owned()],
                "include" => {
                    let within = [within, std::slice::from_ref(&block)].concat();
                    for pattern in words() {
                        copy += &self.include(&pattern, &within)?;
                    }
                    continue;
                }
                _ => {}
            }
            copy.extend([line, "\n"]);
        }
        Ok(copy)
    }

    /// It returns the lines that include the files' copies.
    fn include(&mut self, written: &str, within: &[Vec<String>]) -> Result<String> {
        let mut pattern = written.to_owned();
        if written.contains("${") {
            self.has_variables = true;
            let unset =
                |error| Kind::Refused.because(format!("in the SSH config's `Include`: {error}"));
            pattern = Variables::from_env().expand(written).map_err(unset)?;
        }
        let pattern = expand_home("~/.ssh").join(expand_home(&pattern));
        let options = MatchOptions { require_literal_leading_dot: true, ..Default::default() };
        let mut lines = String::new();
        let found = glob::glob_with(&pattern.to_string_lossy(), options);
        for file in found.into_iter().flatten().flatten() {
            self.includes += 1;
            if self.includes > MAX_INCLUDES {
                return refuse(format!("the SSH config has over {MAX_INCLUDES} includes"));
            }
            let text = self.read(&file, within)?;
            if let Some(copy) = self.keep_copy(&text)? {
                check_owner(&file)?;
                lines += &format!("Include \"{}\"\n", copy.display());
            }
        }
        // Tokens such as `%h` are left to `ssh`.
        Ok(if written.contains('%') {
            format!("{lines}Include \"{}\"\n", pattern.display())
        } else {
            lines
        })
    }
}

/// `ssh` refuses a file that others could have written, and cannot tell that from a copy.
fn check_owner(path: &Path) -> Result<()> {
    let is_safe = |file: Metadata| {
        let others = if file.gid() == uzers::get_current_gid() { 0o002 } else { 0o022 };
        [0, uzers::get_current_uid()].contains(&file.uid()) && file.mode() & others == 0
    };
    match path.metadata().map(is_safe) {
        Ok(false) => refuse(format!("others can write to the SSH config {}", path.display())),
        _ => Ok(()),
    }
}

fn no_copy(error: std::io::Error) -> Fault {
    Kind::Failed.because(format!("cannot write a copy of the SSH config: {error}"))
}

fn is_name(word: &str) -> bool {
    !word.is_empty() && !word.starts_with(['-', '!']) && !word.contains(['*', '?'])
}

fn matches(glob: &str, host: &str) -> bool {
    let options = MatchOptions { case_sensitive: false, ..MatchOptions::new() };
    Pattern::new(glob).is_ok_and(|glob| glob.matches_with(host, options))
}

fn selects(patterns: &[String], host: &str) -> bool {
    let excluded = |pattern: &String| pattern.strip_prefix('!').is_some_and(|p| matches(p, host));
    patterns.iter().any(|pattern| matches(pattern, host)) && !patterns.iter().any(excluded)
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn load(files: &[(&str, &str)], edit: impl FnOnce(&mut Settings)) -> Result<Vec<String>> {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let text = text.replace("HERE", folder.path().to_str().unwrap());
            std::fs::write(folder.path().join(name), text).unwrap();
        }
        let mut settings =
            Settings { ssh_config: folder.path().join("main"), ..Default::default() };
        edit(&mut settings);
        Ok(Config::load(&settings).await?.hosts.into_iter().collect())
    }

    #[tokio::test]
    async fn hosts_are_found_however_the_file_is_written() {
        let main = "\u{feff}Include \"HERE/a *.conf\" HERE/none\r\nHOST a b # it's c\r\n\
                    \tHostName not-a-host\nHost=c\n host = \"d\" *.lan !e -oProxyCommand=x\n#Host f";
        let files = [("main", main), ("a 1.conf", "Host\tg"), ("a 2.conf", "Host h")];
        assert_eq!(load(&files, |_| ()).await.unwrap(), ["a", "b", "c", "d", "g", "h"]);
        assert!(load(&[], |_| ()).await.unwrap().is_empty());
    }

    #[tokio::test]
    async fn an_include_in_a_block_counts_only_for_that_block() {
        let files = [("main", "Host web* !web2\nInclude HERE/more"), ("more", "Host web1 web2 db")];
        assert_eq!(load(&files, |_| ()).await.unwrap(), ["web1"]);
        let circle = load(&[("main", "Include HERE/main")], |_| ()).await.unwrap_err();
        assert!(circle.message.contains("circle"));
    }

    #[tokio::test]
    async fn includes_that_multiply_meet_a_limit() {
        let fan = |next: &str| format!("Include HERE/{next}\n").repeat(1000);
        let (main, more) = (fan("more"), fan("last"));
        for (last, limit) in [("", "100000 includes"), (&*"#".repeat(1 << 20), "16 MiB")] {
            let files = [("main", &*main), ("more", &*more), ("last", last)];
            let refusal = load(&files, |_| ()).await.unwrap_err();
            assert!(refusal.message.contains(limit), "{}", refusal.message);
        }
    }

    #[tokio::test]
    async fn includes_that_nest_meet_a_limit() {
        let chain = async |depth: usize| {
            let link = |n: usize| (n.to_string(), format!("Include HERE/{}", n + 1));
            let mut files: Vec<_> = (0..depth).map(link).collect();
            files[0].0 = "main".into();
            files.push((depth.to_string(), "Host deep".into()));
            let files: Vec<_> = files.iter().map(|(name, text)| (&**name, &**text)).collect();
            load(&files, |_| ()).await
        };
        assert_eq!(chain(16).await.unwrap(), ["deep"]);
        assert!(chain(17).await.unwrap_err().message.contains("over 16 deep"));
    }

    #[tokio::test]
    async fn the_blocklist_wins_over_the_allowlist() {
        let lists = |settings: &mut Settings| {
            (settings.allowlist, settings.blocklist) = (vec!["web*".into()], vec!["*2".into()]);
        };
        assert_eq!(load(&[("main", "Host web1 web2 db1")], lists).await.unwrap(), ["web1"]);
    }
}
