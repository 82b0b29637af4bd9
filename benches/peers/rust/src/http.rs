//! As much of HTTP/1.1 and of server-sent events as the endpoint and its plain clients need.

use anyhow::{Context, Result, bail, ensure};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

/// The head of a request or of a response.
pub struct Head {
    pub first_line: String,
    pub length: Option<usize>,
}

pub async fn read_head(socket: &mut BufReader<TcpStream>) -> Result<Head> {
    let mut lines = socket.lines();
    let first_line = lines.next_line().await?.context("the connection was closed")?;
    let mut length = None;
    while let Some(line) = lines.next_line().await?.filter(|line| !line.is_empty()) {
        if let Some(value) = line.to_ascii_lowercase().strip_prefix("content-length:") {
            length = Some(value.trim().parse()?);
        }
    }
    Ok(Head { first_line, length })
}

/// Splits a stream of server-sent events, each of one line, however it is cut into pieces.
#[derive(Default)]
pub struct Events(Vec<u8>);

impl Events {
    /// Calls `on_data` with each event that this piece completes.
    pub fn push(
        &mut self,
        piece: &[u8],
        mut on_data: impl FnMut(&str) -> Result<()>,
    ) -> Result<()> {
        self.0.extend_from_slice(piece);
        let whole = self.0.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1);
        let lines = std::str::from_utf8(&self.0[..whole])?.lines();
        lines.filter_map(|line| line.strip_prefix("data:")).try_for_each(|d| on_data(d.trim()))?;
        self.0.drain(..whole);
        Ok(())
    }
}

/// One kept-alive connection, for POSTs to one URL.
pub struct Connection {
    socket: BufReader<TcpStream>,
    head: String,
}

impl Connection {
    pub async fn open(url: &str) -> Result<Self> {
        let parts = url.strip_prefix("http://").and_then(|rest| rest.split_once('/'));
        let (host, path) = parts.with_context(|| format!("{url} is not http://HOST:PORT/PATH"))?;
        let socket = TcpStream::connect(host).await.with_context(|| format!("no server: {url}"))?;
        socket.set_nodelay(true)?;
        let headers = "content-type: application/json\r\naccept: text/event-stream";
        let head = format!("POST /{path} HTTP/1.1\r\nhost: {host}\r\n{headers}");
        Ok(Self { socket: BufReader::new(socket), head })
    }

    /// Posts JSON, and calls `on_data` with each event of the response as it arrives.
    pub async fn post(
        &mut self,
        body: &str,
        mut on_data: impl FnMut(&str) -> Result<()>,
    ) -> Result<()> {
        let request = format!("{}\r\ncontent-length: {}\r\n\r\n{body}", self.head, body.len());
        self.socket.write_all(request.as_bytes()).await?;
        let Head { first_line, length } = read_head(&mut self.socket).await?;
        if length.is_some() || first_line.split(' ').nth(1) != Some("200") {
            let why = if length == Some(0) { &[] } else { self.socket.fill_buf().await? };
            bail!("not a stream: {first_line}: {}", String::from_utf8_lossy(why));
        }
        let (mut events, mut line, mut chunk) = (Events::default(), String::new(), Vec::new());
        loop {
            line.clear();
            ensure!(self.socket.read_line(&mut line).await? > 0, "the stream was cut");
            let size = usize::from_str_radix(line.trim_end(), 16)?;
            chunk.resize(size + "\r\n".len(), 0);
            self.socket.read_exact(&mut chunk).await?;
            if size == 0 {
                return Ok(());
            }
            events.push(&chunk[..size], &mut on_data)?;
        }
    }
}
