//! The loopback address that a browser comes back to after a login.

use std::collections::HashMap;
use std::net::Ipv4Addr;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use url::Url;

use crate::{McpError, McpErrorKind};

/// The most that is read of a request. Browsers send every cookie that any local site has set.
const REQUEST_BYTES: u64 = 256 << 10;

pub(super) struct Callback {
    listener: TcpListener,
    pub(super) address: String,
}

impl Callback {
    pub(super) async fn listen(port: Option<u16>) -> Result<Self, McpError> {
        let failed = |error| McpError::config(format_args!("cannot wait for the browser: {error}"));
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port.unwrap_or(0))).await;
        let listener = listener.map_err(failed)?;
        let address = format!("http://{}/callback", listener.local_addr().map_err(failed)?);
        Ok(Self { listener, address })
    }

    /// The address that the browser was sent to at the end of this login. Others are turned away.
    pub(super) async fn wait(&self, login: &str) -> Result<String, McpError> {
        let state = Url::parse(login).ok().and_then(|login| query(&login).remove("state"));
        // Browsers open spare connections and leave them silent, so none is waited for alone.
        let mut visits = FuturesUnordered::new();
        let back = loop {
            tokio::select! {
                Ok((stream, _)) = self.listener.accept() => visits.push(self.visit(stream, &state)),
                Some(visit) = visits.next() => if let Some(back) = visit { break back },
                else => return Err(McpError::config("cannot wait for the browser")),
            }
        };
        let mut said = query(&back);
        let Some(error) = said.remove("error") else { return Ok(back.into()) };
        let refused =
            McpError::new(McpErrorKind::Unauthorized, format!("the login was refused: {error}"));
        Err(refused.and(said.remove("error_description")))
    }

    async fn visit(&self, mut stream: TcpStream, state: &Option<String>) -> Option<Url> {
        let mut lines = BufReader::new((&mut stream).take(REQUEST_BYTES)).lines();
        let first = lines.next_line().await.ok()??;
        while lines.next_line().await.ok()?.is_some_and(|header| !header.is_empty()) {}
        let back = Url::parse(&self.address).ok()?.join(first.split(' ').nth(1)?).ok()?;
        let is_ours = state.is_some() && query(&back).get("state") == state.as_ref();
        let (status, text) = if is_ours {
            ("200 OK", "korch has the answer. You can close this page.")
        } else {
            ("404 Not Found", "This is not the login that korch is waiting for.")
        };
        let length = text.len();
        let head =
            format!("content-type: text/plain\r\ncontent-length: {length}\r\nconnection: close");
        _ = stream.write_all(format!("HTTP/1.1 {status}\r\n{head}\r\n\r\n{text}").as_bytes()).await;
        is_ours.then_some(back)
    }
}

fn query(url: &Url) -> HashMap<String, String> {
    url.query_pairs().into_owned().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn an_endless_request_is_read_up_to_the_limit() {
        let callback = Callback::listen(None).await.unwrap();
        let mut browser =
            TcpStream::connect(callback.listener.local_addr().unwrap()).await.unwrap();
        // One byte more or less, and the state would be another.
        let (start, end) = ("GET /callback?pad=", "&state=ours");
        let padding = "x".repeat((256 << 10) - start.len() - end.len());
        let talk = async {
            browser.write_all(format!("{start}{padding}{end}").as_bytes()).await.unwrap();
            while browser.write_all(&[b'x'; 4096]).await.is_ok() {}
        };
        let (back, ()) = tokio::join!(callback.wait("http://localhost/?state=ours"), talk);
        assert!(back.unwrap().ends_with(end));
    }
}
