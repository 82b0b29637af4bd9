//! Three hosts that are all the test sshd, and a folder that they see.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use korch_core::ToolError;
use korch_scout::{Scout, Settings};
use serde_json::{Value, json};
use tempfile::TempDir;

pub struct Fleet {
    folder: TempDir,
    pub scout: Scout,
}

pub fn sshd_folder() -> PathBuf {
    env::var_os("KORCH_TEST_SSHD").expect("run this through .ci/suites/scout").into()
}

/// Bound, so that nothing else can have the port, but not listening.
pub fn closed_port() -> (tokio::net::TcpSocket, u16) {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let port = socket.local_addr().unwrap().port();
    (socket, port)
}

impl Fleet {
    pub fn new() -> Self {
        Self::with("", |_| ())
    }

    /// `config` goes first in the SSH config; HERE in it stands for the folder.
    pub fn with(config: &str, edit: impl FnOnce(&mut Settings)) -> Self {
        let folder = tempfile::Builder::new().prefix("fleet").tempdir().unwrap();
        let here = folder.path().to_str().unwrap();
        let options = fs::read_to_string(sshd_folder().join("ssh_options")).unwrap();
        let config =
            format!("{}\nHost web1 web2 web3\nHost *\n{options}", config.replace("HERE", here));
        let mut settings = Settings::default();
        settings.ssh_config = folder.path().join("ssh_config");
        settings.local_roots = vec![here.into()];
        fs::write(&settings.ssh_config, config).unwrap();
        edit(&mut settings);
        Self { folder, scout: Scout::new(settings) }
    }

    pub fn path(&self, name: &str) -> String {
        format!("{}/{name}", self.folder.path().display())
    }

    /// The name as a target on `web1`.
    pub fn at(&self, name: &str) -> String {
        format!("web1:{}", self.path(name))
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        let path = self.path(name);
        fs::create_dir_all(Path::new(&path).parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn names_in(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).unwrap();
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
    }

    pub async fn look(&self, args: Value) -> Result<String, ToolError> {
        Ok(self.scout.scout().call(args).await?.content.text)
    }

    pub async fn query(&self, folder: &str, query: &str) -> Result<String, ToolError> {
        self.look(json!({"target": self.at(folder), "query": query})).await
    }

    pub async fn beam(&self, args: Value) -> Result<String, ToolError> {
        Ok(self.scout.beam().call(args).await?.content.text)
    }

    /// The `ssh` processes that use this fleet's config.
    pub fn connections(&self) -> Vec<String> {
        processes_with(&format!("ssh\0-F\0{}", self.path("ssh_config")))
    }
}

/// The ids of the processes whose command line holds this.
pub fn processes_with(text: &str) -> Vec<String> {
    let holds = |entry: &fs::DirEntry| {
        let line = fs::read(entry.path().join("cmdline")).unwrap_or_default();
        String::from_utf8_lossy(&line).contains(text)
    };
    let found = fs::read_dir("/proc").unwrap().flatten().filter(holds);
    found.map(|entry| entry.file_name().into_string().unwrap()).collect()
}

pub fn signal(name: &str, process: &str) {
    let kill = format!("kill -s {name} {process}");
    assert!(std::process::Command::new("sh").args(["-c", &kill]).status().unwrap().success());
}

pub async fn eventually(what: &str, holds: impl Fn() -> bool) {
    let wait = async {
        while !holds() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), wait).await.expect(what);
}

#[track_caller]
pub fn assert_has(text: impl AsRef<str>, part: &str) {
    assert!(text.as_ref().contains(part), "no {part:?} in:\n{}", text.as_ref());
}

#[track_caller]
pub fn assert_fails(result: Result<String, ToolError>, part: &str) {
    assert_has(result.unwrap_err().to_string(), part);
}
