//! One `ssh` process for one host.
//!
//! Its standard streams carry SFTP, and it is the control master for commands. As it ends when its
//! input does, it cannot outlive this program, however that ends.

use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use korch_core::visible;
use openssh_sftp_client::{Sftp, SftpOptions};
use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::io::AsyncReadExt;
use tokio::process::{Child, Command};
use tokio::sync::Semaphore;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::Config;
use crate::Settings;
use crate::fault::{Fault, Kind, Result};

/// sshd allows 10 sessions on a connection: one is SFTP's, and some may still be closing.
const COMMANDS_AT_ONCE: usize = 6;
/// A socket's whole path must fit in 104 bytes.
const MAX_SOCKET_FOLDER_BYTES: usize = 60;

/// What no config file may change.
const OPTIONS: [&str; 12] = [
    "BatchMode=yes",
    "ClearAllForwardings=yes",
    "ControlMaster=yes",
    "ControlPersist=no",
    "ForwardAgent=no",
    "ForwardX11=no",
    "LogLevel=ERROR",
    "NoHostAuthenticationForLocalhost=no",
    "PermitLocalCommand=no",
    "RemoteCommand=none",
    "RequestTTY=no",
    "ServerAliveInterval=15",
];

pub(crate) struct Connection {
    pub(crate) host: String,
    pub(crate) sftp: Sftp,
    pub(crate) settings: Arc<Settings>,
    pub(super) commands: openssh::Session,
    pub(super) turns: Semaphore,
    pub(super) last_answer: Mutex<Instant>,
    process: Mutex<Child>,
    retired: AtomicBool,
    _socket_folder: TempDir,
}

impl Connection {
    pub(super) async fn open(
        host: &str,
        config: &Config,
        settings: &Arc<Settings>,
    ) -> Result<Self> {
        // sshd hangs up on some newcomers while many are logging in.
        let pauses = ExponentialBuilder::new().with_min_delay(Duration::from_millis(100));
        let attempts = (|| Self::attempt(host, config, settings))
            .retry(pauses.with_jitter().with_max_times(5))
            .when(|fault| fault.kind == Kind::Lost);
        attempts.await.map_err(|fault| match fault.kind {
            Kind::Lost => Kind::Offline.because(fault),
            _ => fault,
        })
    }

    async fn attempt(host: &str, config: &Config, settings: &Arc<Settings>) -> Result<Self> {
        let temp = std::env::temp_dir();
        let short = temp.as_os_str().len() <= MAX_SOCKET_FOLDER_BYTES;
        let folder = tempfile::Builder::new()
            .prefix(".scout-")
            .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700))
            .tempdir_in(if short { &temp } else { Path::new("/tmp") })
            .map_err(|error| Kind::Failed.because(format!("no folder for a socket: {error}")))?;
        let socket = folder.path().join("s");

        let mut ssh = ssh(config, settings);
        ssh.arg("-S").arg(socket.to_string_lossy().replace('%', "%%"));
        ssh.args(["-s", "--", host, "sftp"]).stdin(Stdio::piped());
        let mut process = ssh.spawn().map_err(no_client)?;
        let (Some(input), Some(output), Some(mut errors)) =
            (process.stdin.take(), process.stdout.take(), process.stderr.take())
        else {
            return Err(Kind::Failed.because("ssh has no pipes"));
        };
        let complaints = AbortOnDropHandle::new(tokio::spawn(async move {
            let mut said = Vec::new();
            let _ = (&mut errors).take(1 << 14).read_to_end(&mut said).await;
            let _ = tokio::io::copy(&mut errors, &mut tokio::io::sink()).await;
            String::from_utf8_lossy(&said).into_owned()
        }));
        let options = SftpOptions::new().flush_interval(Duration::ZERO);
        let sftp = match Sftp::new(input, super::names::mended(output), options).await {
            Ok(sftp) => sftp,
            Err(error) => {
                let said = tokio::time::timeout(Duration::from_secs(1), complaints).await;
                let said = said.ok().and_then(Result::ok).filter(|said| !said.trim().is_empty());
                return Err(explain(host, &said.unwrap_or(format!("SFTP did not start: {error}"))));
            }
        };
        // The pipe must be drained for as long as ssh runs.
        complaints.detach();
        tracing::debug!(host, "connected");
        Ok(Self {
            host: host.to_owned(),
            sftp,
            settings: settings.clone(),
            commands: openssh::Session::resume_mux(socket.into(), None),
            turns: Semaphore::new(COMMANDS_AT_ONCE),
            last_answer: Mutex::new(Instant::now()),
            process: Mutex::new(process),
            retired: AtomicBool::new(false),
            _socket_folder: folder,
        })
    }

    pub(super) fn is_usable(&self) -> bool {
        !self.retired.load(Ordering::Relaxed) && matches!(self.process.lock().try_wait(), Ok(None))
    }

    /// Keeps later calls off this connection.
    pub(super) fn retire(&self) {
        self.retired.store(true, Ordering::Relaxed);
    }

    pub(super) fn lost(&self, cause: impl std::fmt::Display) -> Fault {
        self.retire();
        Kind::Lost.because(format!("the connection to {} was lost: {cause}", self.host))
    }
}

/// `user@hostname:port`, as ssh works it out.
pub(crate) async fn address(host: &str, config: &Config, settings: &Settings) -> Result<String> {
    let output =
        ssh(config, settings).args(["-G", "--", host]).output().await.map_err(no_client)?;
    let text = String::from_utf8_lossy(&output.stdout);
    let value = |key| text.lines().find_map(|line| line.strip_prefix(key));
    match (value("user "), value("hostname "), value("port ")) {
        (Some(user), Some(name), Some(port)) => Ok(format!("{user}@{name}:{port}")),
        _ => Err(explain(host, &String::from_utf8_lossy(&output.stderr))),
    }
}

fn ssh(config: &Config, settings: &Settings) -> Command {
    let mut ssh = Command::new("ssh");
    if let Some(file) = &config.file_for_ssh {
        ssh.arg("-F").arg(file);
    }
    let checking = if settings.strict_host_key_checking { "yes" } else { "accept-new" };
    ssh.arg(format!("-oStrictHostKeyChecking={checking}"));
    if let Some(file) = &settings.known_hosts {
        let file = file.to_string_lossy().replace('%', "%%");
        ssh.arg(format!("-oUserKnownHostsFile=\"{file}\""));
    }
    ssh.args(OPTIONS.map(|option| format!("-o{option}")));
    // The ssh for a jump host gets none of these options, and must not prompt either.
    ssh.env("SSH_ASKPASS_REQUIRE", "force").env("SSH_ASKPASS", "false");
    ssh.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    // In its own group, it survives a Ctrl-C long enough for a transfer to be cleaned up.
    ssh.kill_on_drop(true).process_group(0);
    ssh
}

fn no_client(error: std::io::Error) -> Fault {
    Kind::Failed.because(format!("cannot start `ssh`; is the OpenSSH client installed? {error}"))
}

fn explain(host: &str, said: &str) -> Fault {
    let has = |words: &[&str]| words.iter().any(|words| said.contains(words));
    let lines = Vec::from_iter(said.lines().map(str::trim).filter(|line| !line.is_empty()));
    let last = visible(&lines[lines.len().saturating_sub(2)..].join(" ")).into_owned();
    let (kind, why) = if has(&["HOST IDENTIFICATION HAS CHANGED"]) {
        (Kind::Failed, "its host key has changed; find out why before you trust it".to_owned())
    } else if has(&["Host key verification failed"]) {
        (Kind::Failed, format!("its host key is unknown; verify it once with `ssh {host}`"))
    } else if has(&["subsystem request failed"]) {
        (Kind::Failed, "it does not offer SFTP, which Scout needs".to_owned())
    } else if has(&["connect to host", "Could not resolve", "stdio forwarding failed"]) {
        (Kind::Offline, last)
    } else if has(&["Connection closed by", "Connection reset by"]) && !has(&["Permission"]) {
        (Kind::Lost, last)
    } else {
        (Kind::Failed, last)
    };
    kind.because(format!("cannot connect to {host}: {why}"))
}
