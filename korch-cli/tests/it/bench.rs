//! A folder with a store, in which the binary runs with no variable of ours.

use std::path::PathBuf;
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

/// The `mcp_servers` of a file that uses the binary's own server.
pub const DEMO_SERVER: &str = "mcp_servers: {demo: {command: '${KORCH_BIN}', args: [demo-server]}}";

pub struct Bench {
    folder: TempDir,
    pub env: Vec<(&'static str, String)>,
}

#[derive(Debug)]
pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Bench {
    pub fn new() -> Self {
        Self { folder: TempDir::new().unwrap(), env: Vec::new() }
    }

    /// A bench with this as `swarm.yaml`.
    pub fn with(swarm: &str) -> Self {
        let bench = Self::new();
        bench.write("swarm.yaml", swarm);
        bench
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), content).unwrap();
    }

    /// A file's text; empty if it is missing.
    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    /// The binary with the arguments of this line, which is split as a shell would.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_korch"));
        let kept = std::env::vars().filter(|(name, _)| ["PATH", "SYSTEMROOT"].contains(&&**name));
        command.args(shlex::split(line).unwrap()).current_dir(self.folder.path());
        command.env_clear().envs(kept).env("HOME", self.folder.path());
        command.env("KORCH_STORE", self.path("store/runs.db")).envs(self.env.clone());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn start(&self, line: &str) -> Child {
        self.command(line).spawn().unwrap()
    }

    pub fn korch(&self, line: &str) -> Outcome {
        self.command(line).output().unwrap().into()
    }
}

impl From<Output> for Outcome {
    fn from(output: Output) -> Self {
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        Self { code: output.status.code(), stdout, stderr }
    }
}

impl Outcome {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{self:#?}");
        self
    }

    /// Asserts that standard error holds this.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no {text:?} in {self:#?}");
        self
    }

    /// Asserts that standard output holds this.
    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "no {text:?} in {self:#?}");
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        self.stdout.parse().map_err(|why| (why, self)).unwrap()
    }
}

#[track_caller]
pub fn wait_for(mut condition: impl FnMut() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < Duration::from_secs(120), "still waiting");
        std::thread::sleep(Duration::from_micros(500));
    }
}
