//! `notify`: a webhook or a command that tells people of a pause.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use process_wrap::tokio::{ChildWrapper, CommandWrap};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, Url, redirect};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::io::AsyncWriteExt;

use super::{FileError, SwarmFile, or_empty};
use crate::{Pause, Secret, ToolError};

/// Their values are common words, which would be masked wherever they stand.
const PLAIN_HEADERS: [&str; 3] = ["accept", "content-type", "user-agent"];

/// Who is told of each pause that needs a person: a `url` or a `command`. Values may hold `${VAR}`.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct NotifyEntry {
    /// Gets the pause and its `run_id` as JSON, in a POST.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// The headers of that request.
    #[serde(skip_serializing_if = "BTreeMap::is_empty", deserialize_with = "or_empty")]
    pub headers: BTreeMap<String, String>,
    /// A program that gets the same JSON on standard input. No shell reads this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    /// That program's arguments.
    #[serde(skip_serializing_if = "Vec::is_empty", deserialize_with = "or_empty")]
    pub args: Vec<String>,
}

impl std::fmt::Debug for NotifyEntry {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("NotifyEntry").finish_non_exhaustive()
    }
}

/// A [`NotifyEntry`] with its variables expanded.
#[derive(Clone)]
pub(super) enum Notifier {
    Webhook { url: Url, headers: HeaderMap },
    Command { program: PathBuf, args: Vec<String>, folder: PathBuf },
}

impl SwarmFile {
    fn notify_mistake(&self, key: &str, why: impl std::fmt::Display) -> FileError {
        self.source.mistake(&["notify", key], format_args!("notify: {why}"))
    }

    /// Checks all of `notify` that holds no variable.
    pub(super) fn check_notify(&self) -> Result<(), FileError> {
        let Some(NotifyEntry { url, headers, command, args }) = &self.notify else { return Ok(()) };
        let (key, why) = match (url, command) {
            (None, None) => ("", "it needs a `url` or a `command`"),
            (Some(_), Some(_)) => ("command", "it takes a `url` or a `command`, not both"),
            (Some(_), None) if !args.is_empty() => ("args", "`args` are for a `command`"),
            (None, Some(_)) if !headers.is_empty() => ("headers", "`headers` are for a `url`"),
            (None, Some(command)) if command.trim().is_empty() => ("command", "`command` is empty"),
            (Some(url), None) if !url.contains("${") => return self.webhook_url(url).map(drop),
            _ => return Ok(()),
        };
        Err(self.notify_mistake(key, why))
    }

    fn webhook_url(&self, text: &str) -> Result<Url, FileError> {
        let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        url.ok_or_else(|| self.notify_mistake("url", "`url` is not an http:// or https:// address"))
    }

    pub(super) fn notifier(&self) -> Result<Option<Notifier>, FileError> {
        self.check_notify()?;
        let Some(entry) = &self.notify else { return Ok(None) };
        let variables = self.known_variables();
        let expand = |key: &str, text: &str| {
            variables.expand(text).map_err(|why| self.notify_mistake(key, why))
        };
        if let Some(command) = &entry.command {
            let folder = Path::new(".").join(self.source.folder());
            let program = PathBuf::from(expand("command", command)?);
            let program = korch_core::places::expand_home(&program).to_path_buf();
            // A bare name is looked up in PATH.
            let is_path = program.components().nth(1).is_some();
            let program = if is_path { folder.join(program) } else { program };
            let args =
                entry.args.iter().map(|arg| expand("args", arg)).collect::<Result<_, _>>()?;
            return Ok(Some(Notifier::Command { program, args, folder }));
        }
        let url = self.webhook_url(&expand("url", entry.url.as_deref().unwrap_or_default())?)?;
        let mut headers = HeaderMap::new();
        for (name, value) in &entry.headers {
            let value = HeaderValue::try_from(expand("headers", value)?.trim());
            let (Ok(name), Ok(mut value)) = (HeaderName::try_from(name), value) else {
                let why = format!("the header `{name}` has a character that HTTP does not allow");
                return Err(self.notify_mistake("headers", why));
            };
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        Ok(Some(Notifier::Webhook { url, headers }))
    }

    pub(super) fn notify_secrets(&self) -> Vec<Secret> {
        let Some(entry) = &self.notify else { return Vec::new() };
        let (variables, mut secrets) = (self.known_variables(), Vec::new());
        for text in entry.command.iter().chain(&entry.args) {
            variables.expand_noting(text, &mut secrets).ok();
        }
        let is_plain = |name: &str| PLAIN_HEADERS.contains(&&*name.to_ascii_lowercase());
        let headers = entry.headers.iter().map(|(name, value)| (name.as_str(), value));
        let url = entry.url.iter().map(|url| ("url", url));
        for (name, text) in url.chain(headers.filter(|(name, _)| !is_plain(name))) {
            if let Ok(value) = variables.expand_noting(text, &mut secrets) {
                secrets.extend(Secret::in_setting(name, &value));
                secrets.push(value.trim().into());
            }
        }
        secrets
    }
}

impl Notifier {
    /// Dropping this, as the swarm does at its timeout, ends the request or the program.
    pub(super) async fn tell(self, run: String, pause: Pause) -> Result<(), ToolError> {
        let mut notice = serde_json::to_value(pause)?;
        notice["run_id"] = run.into();
        match self {
            Self::Webhook { url, headers } => post(url, headers, &notice).await,
            Self::Command { program, args, folder } => {
                let mut command = tokio::process::Command::new(&program);
                // Standard output may be an answer's, or a protocol's.
                command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
                let failed = |why: String| ToolError::new(format!("`{}` {why}", program.display()));
                command.args(args).current_dir(folder);
                let mut group = Group::start(command)
                    .map_err(|why| failed(format!("cannot be started: {why}")))?;
                if let Some(mut input) = group.leader.stdin().take() {
                    // A program need not read it. Its exit status says whether it has done its job.
                    input.write_all(format!("{notice}\n").as_bytes()).await.ok();
                }
                let status = group.leader.wait().await?;
                group.has_ended = true;
                status.success().then_some(()).ok_or_else(|| failed(format!("ended with {status}")))
            }
        }
    }
}

/// A program and all that it starts. Dropping this before the program has ended kills them.
struct Group {
    leader: Box<dyn ChildWrapper>,
    has_ended: bool,
}

impl Group {
    fn start(command: tokio::process::Command) -> std::io::Result<Self> {
        let mut command = CommandWrap::from(command);
        #[cfg(unix)]
        command.wrap(process_wrap::tokio::ProcessGroup::leader());
        #[cfg(windows)]
        command.wrap(process_wrap::tokio::JobObject);
        Ok(Self { leader: command.spawn()?, has_ended: false })
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        if !self.has_ended {
            self.leader.start_kill().ok();
        }
    }
}

async fn post(url: Url, headers: HeaderMap, notice: &serde_json::Value) -> Result<(), ToolError> {
    // A redirect would carry the headers and the call's arguments to an address that nobody chose.
    let mut client = Client::builder()
        .redirect(redirect::Policy::none())
        .user_agent(concat!("korch/", env!("CARGO_PKG_VERSION")));
    if url.host_str().is_some_and(korch_core::places::is_loopback) {
        client = client.no_proxy();
    }
    if url.scheme() == "http" {
        client = client.tls_certs_only([]);
    }
    let sent = async { client.build()?.post(url).headers(headers).json(notice).send().await };
    let status = sent.await.map_err(not_reached)?.status();
    let refused = || ToolError::new(format!("the webhook answered {status}"));
    status.is_success().then_some(()).ok_or_else(refused)
}

fn not_reached(error: reqwest::Error) -> ToolError {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |it| it.source());
    let causes: Vec<_> = causes.map(ToString::to_string).collect();
    ToolError::new(format!("the webhook was not reached: {}", causes.join(": ")))
}
