//! The HTTP client. It follows no redirect, which would carry the key and the conversation to an
//! address that nobody chose. It speaks HTTP/1.1, since HTTP/2 would queue a wide swarm behind one
//! connection's limit on streams.

use std::sync::OnceLock;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::header::{ACCEPT, HeaderMap, HeaderValue, PROXY_AUTHORIZATION, USER_AGENT};
use hyper::{Request, Uri};
use hyper_util::client::legacy::{self, ResponseFuture};
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::TokioTimer;

use super::connector::{AGENT, Connector, TLS, is_https};
use super::inline::Executor;
use crate::fault::Fault;

pub(super) type Response = hyper::Response<Incoming>;

/// An HTTP client that is made at the first request.
///
/// Each gateway has its own, as a pooled connection dies with the runtime that opened it.
#[derive(Default)]
pub(super) struct LazyClient(OnceLock<Result<Client, Fault>>);

impl LazyClient {
    pub fn get(&self, server: &Uri) -> Result<&Client, Fault> {
        let client = self.0.get_or_init(|| Client::new(server, &Matcher::from_system()));
        client.as_ref().map_err(Clone::clone)
    }
}

/// The connections to one server.
pub(super) struct Client {
    pool: legacy::Client<Connector, Full<Bytes>>,
    /// A request's own win over these.
    headers: HeaderMap,
}

impl Client {
    fn new(server: &Uri, proxies: &Matcher) -> Result<Self, Fault> {
        if is_https(server)
            && let Err(error) = &*TLS
        {
            return Err(Fault::lasting(format!("no CA certificates could be read: {error}")));
        }
        let is_local = server.host().is_some_and(korch_core::places::is_loopback);
        let proxy = proxies.intercept(server).filter(|_| !is_local);
        let scheme = proxy.as_ref().and_then(|proxy| proxy.uri().scheme_str());
        if let Some(scheme) = scheme.filter(|scheme| !matches!(*scheme, "http" | "https")) {
            let why = format!("its proxy speaks `{scheme}`: set an HTTP proxy, or `NO_PROXY`");
            return Err(Fault::lasting(why).outage());
        }
        let mut headers = HeaderMap::new();
        headers.insert(ACCEPT, HeaderValue::from_static("*/*"));
        headers.insert(USER_AGENT, HeaderValue::from_static(AGENT));
        // Through a tunnel, a header would reach the server and not the proxy.
        let login = proxy.as_ref().and_then(|it| it.basic_auth()).filter(|_| !is_https(server));
        headers.extend(login.map(|login| (PROXY_AUTHORIZATION, login.clone())));
        let mut builder = legacy::Client::builder(Executor);
        Ok(Self { pool: builder.pool_timer(TokioTimer::new()).build(Connector { proxy }), headers })
    }

    pub fn send(&self, mut request: Request<Bytes>) -> ResponseFuture {
        for (name, value) in &self.headers {
            request.headers_mut().entry(name).or_insert_with(|| value.clone());
        }
        self.pool.request(request.map(Full::new))
    }
}

/// The next piece of a response's body. Trailers come last, and so end it.
pub(super) async fn chunk(response: &mut Response) -> hyper::Result<Option<Bytes>> {
    let frame = response.body_mut().frame().await.transpose()?;
    Ok(frame.and_then(|frame| frame.into_data().ok()))
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
    use tokio::net::{TcpListener, TcpStream};

    use super::*;

    /// Sends a request with a key, where every proxy is a listener of the test's. Returns the head
    /// that the listener reads, and the rest of its connection.
    async fn intercepted(url: impl Fn(u16) -> String) -> (String, BufReader<TcpStream>) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let proxies = Matcher::builder().all(format!("http://ann:pw@127.0.0.1:{port}"));
        let request = Request::post(url(port)).header("x-key", "k").body(Bytes::new()).unwrap();
        let client = Client::new(request.uri(), &proxies.build_strict().unwrap()).unwrap();
        tokio::spawn(client.send(request));
        let (mut socket, mut head) =
            (BufReader::new(listener.accept().await.unwrap().0), String::new());
        while socket.read_line(&mut head).await.unwrap() > 2 {}
        (head.to_lowercase(), socket)
    }

    const LOGIN: &str = "proxy-authorization: basic yw5uonb3\r\n";

    #[tokio::test]
    async fn a_proxy_gets_the_whole_url_and_its_login() {
        let (head, _) = intercepted(|_| "http://model.test/v1?a=b".into()).await;
        assert!(head.starts_with("post http://model.test/v1?a=b http/1.1\r\n"), "{head}");
        assert!(head.contains(LOGIN) && head.contains("user-agent: korch/"), "{head}");
    }

    #[tokio::test]
    async fn https_goes_through_a_tunnel_that_sees_no_key() {
        let (head, mut socket) = intercepted(|_| "https://model.test/v1".into()).await;
        assert!(head.starts_with("connect model.test:443 http/1.1\r\n"), "{head}");
        assert!(head.contains(LOGIN) && !head.contains("x-key"), "{head}");
        assert!(head.contains("user-agent: korch/"), "{head}");
        socket.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
        const TLS_HANDSHAKE: u8 = 22;
        assert_eq!(socket.read_u8().await.unwrap(), TLS_HANDSHAKE);
    }

    #[tokio::test]
    async fn a_local_server_is_reached_directly() {
        let (head, _) = intercepted(|port| format!("http://127.0.0.1:{port}/v1")).await;
        assert!(head.starts_with("post /v1 http/1.1\r\n") && !head.contains("proxy-"), "{head}");
    }

    #[test]
    fn the_login_of_a_proxy_stays_out_of_its_tunnel() {
        let proxies = Matcher::builder().all("http://ann:pw@127.0.0.1:1").build_strict().unwrap();
        let client = Client::new(&Uri::from_static("https://model.test"), &proxies).unwrap();
        assert!(!client.headers.contains_key(PROXY_AUTHORIZATION));
    }

    #[test]
    fn a_socks_proxy_is_refused_and_not_passed_by() {
        let proxies = Matcher::builder().all("socks5://127.0.0.1:1").build_strict().unwrap();
        let refused = Client::new(&Uri::from_static("http://model.test"), &proxies).err().unwrap();
        assert!(refused.error.message.contains("`socks5`"), "{refused:?}");
    }
}
