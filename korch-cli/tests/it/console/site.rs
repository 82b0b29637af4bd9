//! A folder with a swarm file and a store, and a console on it.

use std::process::Stdio;
use std::sync::Arc;
use std::time::{Duration, Instant};

use korch::store::{RunQuery, SqliteStore};
use korch::{Runs, Status};
use reqwest::Method;
use serde_json::Value;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};

const PATIENCE: Duration = Duration::from_secs(60);

/// Its one call needs approval, and adds a line to bookings.txt.
pub const BOOKING: &str = r#"# The demo server, with one agent.
objective: Book the museum
model: script
models:
  script:
    provider: scripted
    replies:
      clerk: [{call: demo__book, args: {what: museum}}, All booked.]
mcp_servers:
  demo:
    command: ${KORCH_BIN}
    args: [demo-server]
agents:
  - {id: clerk, tools: [demo__book]}
"#;

pub struct Site {
    pub folder: Arc<TempDir>,
    pub runs: Runs,
    /// As printed, with the token.
    pub address: String,
    pub origin: String,
    pub token: String,
    pub http: reqwest::Client,
    pub console: Child,
}

/// What a tab is sent.
pub struct Pushes(reqwest::Response, Vec<u8>);

impl Pushes {
    /// `{"page": markup or null, "fragments": {id: markup}}`, or `None` at the stream's end.
    pub async fn next(&mut self) -> Option<Value> {
        loop {
            if let Some(end) = self.1.iter().position(|byte| *byte == b'\n') {
                return serde_json::from_slice(&Vec::from_iter(self.1.drain(..=end))).unwrap();
            }
            let chunk = tokio::time::timeout(PATIENCE, self.0.chunk()).await;
            self.1.extend(chunk.unwrap().ok()??);
        }
    }

    /// The first push that has this text.
    pub async fn with(&mut self, text: &str) -> Value {
        loop {
            let push = self.next().await.unwrap();
            if push.to_string().contains(text) {
                return push;
            }
        }
    }
}

/// Waits for something that should come soon.
pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let began = Instant::now();
    while !holds().await {
        assert!(began.elapsed() < PATIENCE, "never came: {what}");
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

/// Starts a program that ends with its handle.
pub fn spawn(command: &mut Command) -> (Child, Lines<BufReader<ChildStdout>>) {
    let mut child = command.stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let lines = BufReader::new(child.stdout.take().unwrap()).lines();
    (child, lines)
}

fn korch(folder: &TempDir, args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_korch"));
    command.args(args).current_dir(folder).env("KORCH_STORE", folder.path().join("runs.db"));
    command.stdin(Stdio::null()).stderr(Stdio::null());
    command
}

impl Site {
    pub async fn new(swarm: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("swarm.yaml"), swarm).unwrap();
        let runs = SqliteStore::open(folder.path().join("runs.db")).unwrap().into();
        Self::open(folder.into(), runs).await
    }

    async fn open(folder: Arc<TempDir>, runs: Runs) -> Self {
        let (console, mut lines) = spawn(&mut korch(&folder, &["ui", "--port", "0"]));
        let address = lines.next_line().await.unwrap().unwrap();
        let (origin, token) = address.split_once("/?token=").unwrap();
        let (origin, token) = (origin.into(), token.into());
        let http = reqwest::Client::builder().no_proxy().build().unwrap();
        Self { folder, runs, address, origin, token, http, console }
    }

    /// Kills the console, and starts another.
    pub async fn restart(&mut self) {
        self.console.kill().await.unwrap();
        *self = Self::open(self.folder.clone(), self.runs.clone()).await;
    }

    pub fn korch(&self, args: &[&str]) -> Command {
        korch(&self.folder, args)
    }

    pub fn read(&self, file: &str) -> String {
        std::fs::read_to_string(self.folder.path().join(file)).unwrap_or_default()
    }

    pub fn write(&self, file: &str, text: &str) {
        std::fs::write(self.folder.path().join(file), text).unwrap();
    }

    async fn send(&self, method: Method, path: &str, form: &[(&str, &str)]) -> (u16, String) {
        let body = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(form).finish();
        let request = self.http.request(method, format!("{}{path}", self.origin)).body(body);
        let request = request.header("x-api-key", &self.token).header("x-korch-part", "1");
        let request = request.header("content-type", "application/x-www-form-urlencoded");
        let response = request.send().await.unwrap();
        (response.status().as_u16(), response.text().await.unwrap())
    }

    pub async fn get(&self, path: &str) -> String {
        let (status, page) = self.send(Method::GET, path, &[]).await;
        assert_eq!(status, 200, "{path}: {page}");
        page
    }

    /// Asks for a page as a tab does.
    pub async fn pushes(&self, path: &str) -> Pushes {
        let request = self.http.get(format!("{}{path}", self.origin));
        let request = request.header("x-api-key", &self.token).header("x-korch-live", "1");
        Pushes(request.send().await.unwrap().error_for_status().unwrap(), Vec::new())
    }

    pub async fn post(&self, path: &str, form: &[(&str, &str)]) -> (u16, String) {
        self.send(Method::POST, path, form).await
    }

    /// Has another process run the swarm up to its pause.
    pub async fn pause(&self, run: &str) {
        let ended = self.korch(&["run", "swarm.yaml", "--run-id", run]).output().await.unwrap();
        assert_eq!(ended.status.code(), Some(3));
    }

    /// Decides the oldest pause, once there is one.
    pub async fn decide(&self, form: &[(&str, &str)]) -> (u16, String) {
        eventually("a pause", async || !self.runs.open_pauses(1).await.unwrap().is_empty()).await;
        let (run, pause) = self.runs.open_pauses(1).await.unwrap().remove(0);
        let run: String = url::form_urlencoded::byte_serialize(run.as_bytes()).collect();
        self.post(&format!("/run/decide?id={run}&pause={}", pause.id), form).await
    }

    /// Waits until the newest run has this status, and returns its id.
    pub async fn newest_is(&self, status: Status) -> String {
        let newest =
            async || self.runs.list(&RunQuery::default()).await.unwrap().into_iter().next();
        eventually(status.as_str(), async || newest().await.is_some_and(|it| it.status == status))
            .await;
        newest().await.unwrap().run_id.into()
    }
}
