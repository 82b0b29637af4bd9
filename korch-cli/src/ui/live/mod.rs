//! Keeps the page in each visible tab up to date.
//!
//! A page is a plain handler that returns a [`Page`]. For a tab, it is called again whenever the
//! store or the console may have changed, and every two seconds; the markup is sent if it differs.
//! A page that needs more takes a [`Live`] among its arguments:
//!
//! - `live.follow(run)` has it drawn again at once after each of that run's events.
//! - `(live.replies("an-id", run, |replies| html! { ... }))` also places a fragment that shows the
//!   replies which are still coming. At a delta only that closure is called.
//!
//! What changes outside the store and outside a POST calls `console.tabs.wake()`.
//! `assets/main.js` says what the script does with a page's markup.

mod follower;
mod tab;

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::{Arc, Weak};

use axum::body::Body;
use axum::extract::{FromRequestParts, Request, State};
use axum::http::request::Parts;
use axum::http::{Method, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use korch::{RunId, Runs};
use maud::{Markup, html};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use self::follower::Follower;
pub use self::follower::PartialReply;
use self::tab::Tab;
use super::Shared;
#[cfg(doc)]
use super::reply::Page;

/// The header by which the script asks for a page and all its later versions.
const LIVE: &str = "x-korch-live";

type Draw = Box<dyn Fn(&[PartialReply]) -> Markup + Send + Sync>;

struct Fragment {
    id: String,
    run: RunId,
    draw: Draw,
}

/// What a page has asked for while it was drawn.
#[derive(Default)]
struct Wishes {
    runs: Vec<RunId>,
    fragments: Vec<Fragment>,
}

/// How a page asks to follow runs. It has to ask each time that it is drawn.
#[derive(Clone, Default)]
pub struct Live(Arc<Mutex<Wishes>>);

impl Live {
    pub fn follow(&self, run: &str) {
        self.0.lock().runs.push(run.into());
    }

    /// A `div` of this id, which the script fills with what `draw` makes of the run's unfinished
    /// replies, oldest first. Only a run that this process drives has any.
    pub fn replies(
        &self,
        id: &str,
        run: &str,
        draw: impl Fn(&[PartialReply]) -> Markup + Send + Sync + 'static,
    ) -> Markup {
        self.follow(run);
        let fragment = Fragment { id: id.into(), run: run.into(), draw: Box::new(draw) };
        self.0.lock().fragments.push(fragment);
        html! { div id=(id) data-fragment data-keep {} }
    }
}

impl<S: Sync> FromRequestParts<S> for Live {
    type Rejection = Infallible;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, Infallible> {
        Ok(request.extensions.get().cloned().unwrap_or_default())
    }
}

/// What all tabs share: one watcher of the store, and one follower of each run. Each ends with the
/// last tab that uses it.
pub struct Tabs {
    runs: Runs,
    changes: watch::Sender<()>,
    watcher: tokio::sync::Mutex<Weak<AbortOnDropHandle<()>>>,
    followers: Mutex<HashMap<RunId, Weak<Follower>>>,
    closing: CancellationToken,
}

impl Tabs {
    pub fn new(runs: Runs) -> Arc<Self> {
        let (changes, watcher, followers, closing) = Default::default();
        Arc::new(Self { runs, changes, watcher, followers, closing })
    }

    /// Has every tab's page drawn again.
    pub fn wake(&self) {
        self.changes.send_replace(());
    }

    pub fn close(&self) {
        self.closing.cancel();
    }

    async fn watch_store(&self) -> Arc<AbortOnDropHandle<()>> {
        let mut shared = self.watcher.lock().await;
        if let Some(watcher) = shared.upgrade() {
            return watcher;
        }
        let (mut store, changes) = (self.runs.changes().await, self.changes.clone());
        let watcher = Arc::new(AbortOnDropHandle::new(tokio::spawn(async move {
            loop {
                store.changed().await;
                changes.send_replace(());
            }
        })));
        *shared = Arc::downgrade(&watcher);
        watcher
    }

    fn follower(&self, run: &RunId) -> Arc<Follower> {
        let mut followers = self.followers.lock();
        followers.get(run).and_then(Weak::upgrade).unwrap_or_else(|| {
            let follower = Follower::start(&self.runs, run, self.changes.subscribe());
            followers.retain(|_, it| it.strong_count() > 0);
            followers.insert(run.clone(), Arc::downgrade(&follower));
            follower
        })
    }
}

/// Answers a tab's request with a line of JSON for each version of its page.
pub async fn push_pages(State(console): Shared, request: Request, next: Next) -> Response {
    let tabs = &console.tabs;
    if request.method() == Method::POST {
        let response = next.run(request).await;
        tabs.wake();
        return response;
    }
    if request.method() != Method::GET || !request.headers().contains_key(LIVE) {
        return next.run(request).await;
    }
    let tab = Tab::open(tabs.clone(), request.into_parts().0, next).await;
    let lines = futures::stream::unfold((tab, tabs.closing.clone()), async |(mut tab, closing)| {
        let line = closing.run_until_cancelled(tab.next_line()).await?;
        Some((Ok::<_, Infallible>(line), (tab, closing)))
    });
    ([(header::CONTENT_TYPE, "application/jsonl")], Body::from_stream(lines)).into_response()
}
