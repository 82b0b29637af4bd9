//! Servers that speak in lines: child processes, and servers in this process.

mod command;
mod confine;
mod lines;
mod process;

use std::convert::identity;
use std::sync::Arc;

use rmcp::model::ProtocolVersion;
use tokio::time::{Instant, timeout};

pub(crate) use self::confine::reach;
use self::lines::Lines;
pub(crate) use self::process::Process;
use crate::config::StartServer;
use crate::rpc::{Masks, Origin, RpcSession, no_answer, revisions};
use crate::{McpError, McpErrorKind, McpServerConfig};

/// Whether the program, its working folder and its sandbox can be had.
pub(crate) fn check_command(config: &McpServerConfig, program: &str) -> Result<(), McpError> {
    confine::sandbox_of(config, &command::build(config, program)?).map(drop)
}

pub(crate) async fn connect(
    config: &McpServerConfig,
    program: &str,
) -> Result<RpcSession, McpError> {
    with_each_revision(config, || {
        let command = command::build(config, program)?;
        let sandbox = confine::sandbox_of(config, &command)?;
        let (process, output, input) = Process::start(command, sandbox)?;
        Ok((Lines::new(output, input, Some(process.remarks())), Some(process)))
    })
    .await
}

pub(crate) async fn connect_in_process(
    config: &McpServerConfig,
    start: &StartServer,
) -> Result<RpcSession, McpError> {
    with_each_revision(config, || {
        let (ours, theirs) = tokio::io::duplex(64 << 10);
        start(theirs);
        let (output, input) = tokio::io::split(ours);
        Ok((Lines::new(output, input, None), None))
    })
    .await
}

/// A server that refuses one way of opening is started afresh for the next.
async fn with_each_revision(
    config: &McpServerConfig,
    start: impl Fn() -> Result<(Lines, Option<Process>), McpError>,
) -> Result<RpcSession, McpError> {
    let (began, masks, mut first) = (Instant::now(), Arc::new(Masks::of(config)), None);
    for revision in revisions(config) {
        match open(config, revision, &masks, began, start()?).await {
            Ok(session) => return Ok(session),
            Err(error) if error.kind == McpErrorKind::Failed => _ = first.get_or_insert(error),
            Err(error) => return Err(first.unwrap_or(error)),
        }
    }
    Err(first.unwrap_or_else(|| no_answer(config)))
}

async fn open(
    config: &McpServerConfig,
    revision: ProtocolVersion,
    masks: &Arc<Masks>,
    began: Instant,
    (lines, process): (Lines, Option<Process>),
) -> Result<RpcSession, McpError> {
    let opening =
        RpcSession::open(config, revision, masks.clone(), Origin::default(), (lines, identity));
    let left = config.time_to_start().saturating_sub(began.elapsed());
    match (timeout(left, opening).await.unwrap_or_else(|_| Err(no_answer(config))), process) {
        (Ok(mut session), process) => {
            session.process = process;
            Ok(session)
        }
        (Err(error), None) => Err(error),
        (Err(error), Some(process)) => {
            // Only of a server that went away does the way that it ended say anything.
            let so_far = process.last_words(masks);
            process.end().await;
            let went_away =
                matches!(error.kind, McpErrorKind::ConnectionLost | McpErrorKind::NotSent);
            Err(error.and(if went_away { process.last_words(masks) } else { so_far }))
        }
    }
}

/// The messages in a server's output, for the targets in `fuzz/`.
#[cfg(fuzzing)]
pub async fn fuzz_lines(output: impl tokio::io::AsyncRead + Send + Unpin + 'static) -> Vec<String> {
    let (mut lines, mut messages) = (Lines::new(output, tokio::io::sink(), None), Vec::new());
    while let Some(message) = rmcp::transport::Transport::receive(&mut lines).await {
        messages.push(format!("{message:?}"));
    }
    messages
}
