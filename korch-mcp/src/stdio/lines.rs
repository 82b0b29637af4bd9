//! One message a line, in bounded memory.

use std::sync::Arc;

use memchr::{memchr, memmem};
use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, RequestId, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::Mutex;

use super::process::Remarks;
use crate::rpc::{decode, errors};
use crate::{McpError, McpErrorKind, limits};

const BUFFER: usize = 64 << 10;
/// How much of each end of an overlong line is kept, to find its id in.
const END: usize = 256;

pub(super) struct Lines {
    output: BufReader<Box<dyn AsyncRead + Send + Unpin>>,
    input: Arc<Mutex<Option<Box<dyn AsyncWrite + Send + Unpin>>>>,
    /// The line so far. It lives here because a read may be dropped and begun again.
    line: Vec<u8>,
    skipped: usize,
    remarks: Option<Arc<parking_lot::Mutex<Remarks>>>,
}

impl Lines {
    pub(super) fn new(
        output: impl AsyncRead + Send + Unpin + 'static,
        input: impl AsyncWrite + Send + Unpin + 'static,
        remarks: Option<Arc<parking_lot::Mutex<Remarks>>>,
    ) -> Self {
        let output = BufReader::with_capacity(BUFFER, Box::new(output) as Box<_>);
        let input = Arc::new(Mutex::new(Some(Box::new(input) as Box<_>)));
        Self { output, input, line: Vec::new(), skipped: 0, remarks }
    }

    /// Reads to the end of a line. Of an overlong one only the two ends are kept.
    async fn read_line(&mut self) -> Option<()> {
        loop {
            let chunk = self.output.fill_buf().await.ok()?;
            if chunk.is_empty() {
                return (!self.line.is_empty()).then_some(());
            }
            let end = memchr(b'\n', chunk);
            let length = end.map_or(chunk.len(), |end| end + 1);
            self.line.extend_from_slice(&chunk[..length]);
            self.output.consume(length);
            if self.line.len() > if self.skipped > 0 { 2 * END } else { limits::MESSAGE_BYTES } {
                self.skipped += self.line.drain(END..self.line.len() - END).len();
            }
            if end.is_some() || self.skipped > limits::SKIPPED_BYTES {
                return Some(());
            }
        }
    }

    fn remark(&self, remark: impl FnOnce() -> String) {
        if let Some(remarks) = &self.remarks {
            remarks.lock().output = Some(remark());
        }
    }
}

/// The id of an answer, from its ends: it stands before the result, or after the result's `}`.
fn id_in_ends(line: &[u8]) -> Option<RequestId> {
    let (head, tail) = line.split_at_checked(END)?;
    let before = head.get(..memmem::find(head, b"\"result\"")?)?;
    let after = tail.trim_ascii_end().strip_suffix(b"}")?.rsplit(|byte| *byte == b'}').next()?;
    [before, after].iter().find_map(|part| {
        let value = std::str::from_utf8(part).ok()?.split_once("\"id\"")?.1;
        value.split(',').next()?.trim_matches([' ', ':', '"']).parse().ok().map(RequestId::Number)
    })
}

impl Transport<RoleClient> for Lines {
    type Error = McpError;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), McpError>> + Send + 'static {
        let (input, line) = (self.input.clone(), serde_json::to_vec(&message));
        async move {
            let mut line = line.map_err(McpError::config)?;
            line.push(b'\n');
            let mut input = input.lock().await;
            let unsent =
                || McpError::new(McpErrorKind::NotSent, "it has stopped reading its input");
            let input = input.as_mut().ok_or_else(unsent)?;
            let begun = input.write(&line).await.map_err(|_| unsent())?;
            input.write_all(&line[begun..]).await.map_err(|_| errors::lost())
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            self.read_line().await?;
            let message = if std::mem::take(&mut self.skipped) > 0 {
                let Some(id) = id_in_ends(&self.line) else {
                    let limit = limits::MESSAGE_BYTES >> 20;
                    self.remark(|| format!("it wrote a line of more than {limit} MiB"));
                    return None;
                };
                Some(decode::too_large(id))
            } else {
                decode::message(&self.line)
            };
            // A banner does no harm, but a usage message may be all that a failing server says.
            if message.is_none() && (1..=END * 8).contains(&self.line.trim_ascii().len()) {
                let line = String::from_utf8_lossy(self.line.trim_ascii());
                self.remark(|| format!("it wrote a line that is not MCP: {line}"));
            }
            self.line.clear();
            self.line.shrink_to(BUFFER);
            if message.is_some() {
                return message;
            }
        }
    }

    async fn close(&mut self) -> Result<(), McpError> {
        if let Some(mut input) = self.input.lock().await.take() {
            _ = input.shutdown().await;
        }
        Ok(())
    }
}
