//! The checks that stand before every HTTP server of korch.

use std::collections::{HashMap, VecDeque};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{HttpBody, to_bytes};
use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::middleware::{FromFnLayer, Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use futures::future::BoxFuture;
use korch_core::Secret;
use parking_lot::Mutex;
use subtle::ConstantTimeEq;
use tokio::time::Instant;

use super::cors;

const MINUTE: Duration = Duration::from_secs(60);

/// The axum layer of a [`Guard`].
pub type GuardLayer = FromFnLayer<
    fn(State<Arc<Guard>>, Request, Next) -> BoxFuture<'static, Response>,
    Arc<Guard>,
    (State<Arc<Guard>>, Request),
>;

/// Lets a request through only if it is meant for this machine, comes from no other site's page,
/// and carries a token. Clones share the rate limit.
///
/// | Check | Refusal |
/// | --- | --- |
/// | `Host` is loopback or [allowed](Self::allow_host); `Origin`, if any, is that same host and port, or [allowed](Self::allow_origin) | 403 |
/// | A token comes as `X-API-Key` or `Authorization: Bearer` | 401 |
/// | The [rate limit](Self::rate_limit), if any | 429, with `Retry-After` |
/// | The [body's size](Self::max_body) | 413 |
///
/// ```
/// use axum::{Router, routing::get};
/// use korch_mcp::server::Guard;
///
/// let guard = Guard::new().for_browsers();
/// let app: Router = Router::new().route("/", get(async || "hello")).layer(guard.layer());
/// let address = format!("http://127.0.0.1:8000/?token={}", guard.token().expose());
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Guard {
    token: Secret,
    more_tokens: Vec<Secret>,
    hosts: Vec<String>,
    origins: Vec<String>,
    any_address: bool,
    browsers: bool,
    max_body: Option<usize>,
    per_minute: usize,
    /// The times of the last minute's requests, by the token's position.
    recent: Arc<Mutex<HashMap<usize, VecDeque<Instant>>>>,
}

enum Refusal {
    Foreign(&'static str),
    NoToken,
    TooOften(Duration),
    TooLarge(usize),
}

impl Guard {
    /// A guard for loopback, with a new random [token](Self::token).
    pub fn new() -> Self {
        let random = rand::random::<[u128; 2]>();
        Self {
            token: random.map(|half| format!("{half:032x}")).concat().into(),
            more_tokens: Vec::new(),
            hosts: Vec::new(),
            origins: Vec::new(),
            any_address: false,
            browsers: false,
            max_body: Some(4 << 20),
            per_minute: 0,
            recent: Arc::default(),
        }
    }

    /// Takes these tokens in place of the random one. Blank ones are left out; if none is left, the
    /// random one stays.
    pub fn tokens(mut self, tokens: impl IntoIterator<Item = impl Into<Secret>>) -> Self {
        let trimmed = tokens.into_iter().map(|token| Secret::from(token.into().expose().trim()));
        let mut tokens = trimmed.filter(|token| !token.expose().is_empty());
        if let Some(first) = tokens.next() {
            (self.token, self.more_tokens) = (first, tokens.collect());
        }
        self
    }

    /// The token to hand to a client: the random one, or the first that was given.
    pub fn token(&self) -> &Secret {
        &self.token
    }

    /// Also answers to this host name, on any port.
    pub fn allow_host(mut self, name: impl Into<String>) -> Self {
        self.hosts.push(name.into());
        self
    }

    /// Lets pages of this origin, such as `https://app.example`, send requests and read their
    /// responses (CORS). They need a token all the same.
    pub fn allow_origin(mut self, origin: impl Into<String>) -> Self {
        self.origins.push(origin.into());
        self
    }

    /// Also answers to any IP address, for a server that listens beyond loopback. Unlike a name, an
    /// address cannot be pointed here by another site.
    pub fn allow_addresses(mut self) -> Self {
        self.any_address = true;
        self
    }

    /// Also takes the token from a GET's address, as `?token=...`, for the page's script to keep and
    /// send as a header. No cookie is set, since a browser would send it to every port of the host.
    /// The token must be of letters, digits and `-._~`, as the random one is.
    pub fn for_browsers(mut self) -> Self {
        self.browsers = true;
        self
    }

    /// Sets the largest body, in bytes; 4 MiB by default.
    pub fn max_body(mut self, bytes: usize) -> Self {
        self.max_body = Some(bytes);
        self
    }

    /// Leaves each body unread, for routes that have a limit of their own and word its error.
    pub fn pass_bodies(mut self) -> Self {
        self.max_body = None;
        self
    }

    /// Allows each token so many requests in any 60 seconds. 0, the default, is no limit.
    pub fn rate_limit(mut self, requests_a_minute: u32) -> Self {
        self.per_minute = requests_a_minute as usize;
        self
    }

    /// The guard as a layer for [`axum::Router::layer`].
    pub fn layer(&self) -> GuardLayer {
        from_fn_with_state(Arc::new(self.clone()), |State(guard), request, next| {
            Box::pin(async move { guard.answer(request, next).await })
        })
    }

    async fn answer(&self, request: Request, next: Next) -> Response {
        let origin = request.headers().get(header::ORIGIN).filter(|it| self.lists(it)).cloned();
        let mut response = self.pass(request, next).await.into_response();
        if !self.origins.is_empty() {
            cors::share(response.headers_mut(), origin);
        }
        response
    }

    fn lists(&self, origin: &HeaderValue) -> bool {
        self.origins.iter().any(|listed| listed.as_bytes().eq_ignore_ascii_case(origin.as_bytes()))
    }

    async fn pass(&self, request: Request, next: Next) -> Result<Response, Refusal> {
        let (head, body) = request.into_parts();
        self.check_host(&head)?;
        // A browser sends no token with a preflight.
        if head.headers.get(header::ORIGIN).is_some_and(|origin| self.lists(origin))
            && let Some(leave) = cors::answer_preflight(&head)
        {
            return Ok(leave);
        }
        let browsed = self.browsers && head.method == Method::GET;
        let query = head.uri.query().filter(|_| browsed).unwrap_or_default();
        let in_address = query.split('&').find_map(|pair| pair.strip_prefix("token="));
        let offered = [text(&head, "x-api-key"), bearer(&head), in_address];
        let known = offered.into_iter().flatten().find_map(|token| self.position(token));
        self.take_turn(known.ok_or(Refusal::NoToken)?)?;

        let body = match self.max_body {
            None => body,
            Some(most) if body.size_hint().lower() > most as u64 => {
                return Err(Refusal::TooLarge(most));
            }
            Some(most) => to_bytes(body, most).await.map_err(|_| Refusal::TooLarge(most))?.into(),
        };
        Ok(next.run(Request::from_parts(head, body)).await)
    }

    fn check_host(&self, head: &Parts) -> Result<(), Refusal> {
        let host = match text(head, "host") {
            Some(host) => host.parse().ok(),
            None => head.uri.authority().cloned(),
        };
        let host = host.filter(|host| self.answers_to(host)).ok_or(Refusal::Foreign("Host"))?;
        let is_own = |origin: &HeaderValue| {
            let parts = origin.to_str().ok().and_then(|origin| origin.split_once("://"));
            matches!(parts, Some(("http" | "https", from)) if host == *from)
        };
        let own =
            head.headers.get_all(header::ORIGIN).iter().all(|it| is_own(it) || self.lists(it));
        own.then_some(()).ok_or(Refusal::Foreign("Origin"))
    }

    fn answers_to(&self, host: &Authority) -> bool {
        let name = host.host().trim_matches(['[', ']']);
        let mut names = self.hosts.iter().map(String::as_str).chain(["localhost"]);
        names.any(|own| own.eq_ignore_ascii_case(name))
            || name.parse::<IpAddr>().is_ok_and(|ip| self.any_address || ip.is_loopback())
    }

    fn position(&self, offered: &str) -> Option<usize> {
        let mut tokens = [&self.token].into_iter().chain(&self.more_tokens);
        tokens.position(|token| token.expose().as_bytes().ct_eq(offered.as_bytes()).into())
    }

    fn take_turn(&self, token: usize) -> Result<(), Refusal> {
        if self.per_minute == 0 {
            return Ok(());
        }
        let (mut recent, now) = (self.recent.lock(), Instant::now());
        let turns = recent.entry(token).or_default();
        while turns.pop_front_if(|turn| *turn + MINUTE <= now).is_some() {}
        if let Some(oldest) = turns.front().filter(|_| turns.len() >= self.per_minute) {
            return Err(Refusal::TooOften(*oldest + MINUTE - now));
        }
        turns.push_back(now);
        Ok(())
    }
}

impl Default for Guard {
    fn default() -> Self {
        Self::new()
    }
}

fn text<'a>(head: &'a Parts, name: &str) -> Option<&'a str> {
    head.headers.get(name)?.to_str().ok()
}

fn bearer(head: &Parts) -> Option<&str> {
    let (scheme, token) = text(head, "authorization")?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token.trim())
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        match self {
            Self::Foreign(name) => {
                (StatusCode::FORBIDDEN, format!("This server does not answer to that {name}.\n"))
                    .into_response()
            }
            Self::NoToken => {
                let help = "This server needs its token: open the whole address that it printed, \
                            or send the token as X-API-Key or as a bearer token.\n";
                (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Bearer")], help)
                    .into_response()
            }
            Self::TooOften(wait) => {
                let seconds = wait.as_secs_f64().ceil().to_string();
                let help = format!("Too many requests; try again in {seconds} s.\n");
                (StatusCode::TOO_MANY_REQUESTS, [(header::RETRY_AFTER, seconds)], help)
                    .into_response()
            }
            Self::TooLarge(most) => {
                (StatusCode::PAYLOAD_TOO_LARGE, format!("A body may have {most} bytes at most.\n"))
                    .into_response()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use axum::Router;
    use axum::body::Body;
    use tower_service::Service;

    use super::*;

    const KEY: (&str, &str) = ("x-api-key", "first");

    fn guard() -> Guard {
        Guard::new().tokens(["first", " second ", ""])
    }

    async fn send(guard: &Guard, uri: &str, headers: &[(&str, &str)], body: Body) -> Response {
        let mut request = Request::get(format!("http://127.0.0.1:7000{uri}"));
        for (name, value) in headers {
            request = request.header(*name, value.as_bytes());
        }
        let mut app = Router::new().fallback(async || "inside").layer(guard.layer());
        app.call(request.body(body).unwrap()).await.unwrap()
    }

    async fn status(guard: &Guard, headers: &[(&str, &str)]) -> u16 {
        send(guard, "/", headers, Body::empty()).await.status().as_u16()
    }

    #[tokio::test]
    async fn a_token_is_needed() {
        assert_eq!(status(&guard(), &[KEY]).await, 200);
        assert_eq!(status(&guard(), &[("authorization", "bearer second")]).await, 200);
        for wrong in [("x-api-key", ""), ("x-api-key", "firs"), ("authorization", "Basic first")] {
            assert_eq!(status(&guard(), &[wrong]).await, 401);
        }
        let random = Guard::new().tokens([" "]);
        assert_eq!(status(&random, &[]).await, 401);
        assert_eq!(status(&random, &[("x-api-key", random.token().expose())]).await, 200);
        assert_ne!(random.token(), Guard::new().token());
        assert!(!format!("{random:?}").contains(random.token().expose()));
    }

    #[tokio::test]
    async fn a_foreign_host_or_origin_is_refused() {
        for (header, expected) in [
            (("host", "LOCALHOST:7000"), 200),
            (("host", "[::1]:7000"), 200),
            (("host", "localhost.example"), 403),
            (("host", "192.0.2.1:7000"), 403),
            (("origin", "http://127.0.0.1:7000"), 200),
            (("origin", "http://127.0.0.1:7001"), 403),
            (("origin", "https://site.example"), 403),
            (("origin", "null"), 403),
        ] {
            assert_eq!(status(&guard(), &[KEY, header]).await, expected, "{header:?}");
        }
        let wide = guard().allow_host("nas").allow_addresses();
        for (host, expected) in [("nas:1", 200), ("192.0.2.1", 200), ("site.example", 403)] {
            assert_eq!(status(&wide, &[KEY, ("host", host)]).await, expected, "{host}");
        }
    }

    #[tokio::test]
    async fn a_browser_may_bring_the_token_in_the_address() {
        assert_eq!(send(&guard(), "/?token=first", &[], Body::empty()).await.status(), 401);
        let guard = guard().for_browsers();
        assert_eq!(send(&guard, "/?token=third", &[], Body::empty()).await.status(), 401);
        let opened = send(&guard, "/?a=1&token=first", &[], Body::empty()).await;
        assert_eq!(opened.status(), 200);
        assert!(!opened.headers().contains_key("set-cookie"));
    }

    #[tokio::test]
    async fn a_body_has_a_limit_with_or_without_a_length() {
        for (bytes, status) in [(4 << 20, 200), ((4 << 20) + 1, 413)] {
            assert_eq!(send(&guard(), "/", &[KEY], vec![0; bytes].into()).await.status(), status);
        }
        let guard = guard().max_body(4);
        let chunks = futures::stream::iter(["123", "45"].map(Ok::<_, std::io::Error>));
        assert_eq!(send(&guard, "/", &[KEY], "1234".into()).await.status(), 200);
        assert_eq!(send(&guard, "/", &[KEY], "12345".into()).await.status(), 413);
        assert_eq!(send(&guard, "/", &[KEY], Body::from_stream(chunks)).await.status(), 413);
    }

    #[tokio::test(start_paused = true)]
    async fn each_token_has_its_own_rate_limit() {
        let guard = guard().rate_limit(1);
        assert_eq!((status(&guard, &[]).await, status(&guard, &[KEY]).await), (401, 200));
        tokio::time::advance(Duration::from_secs(20)).await;
        let refused = send(&guard, "/", &[KEY], Body::empty()).await;
        assert_eq!(refused.status(), 429);
        assert_eq!(refused.headers()["retry-after"], "40");
        assert_eq!(status(&guard, &[("x-api-key", "second")]).await, 200);
        tokio::time::advance(Duration::from_secs(40)).await;
        assert_eq!(status(&guard, &[KEY]).await, 200);
    }
}
