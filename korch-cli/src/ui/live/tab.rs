//! One tab's stream. Nothing is drawn until the tab has taken the line before, so one that stalls
//! costs nothing, and then gets only the latest.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, to_bytes};
use axum::extract::Request;
use axum::http::request::Parts;
use axum::middleware::Next;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use korch::RunId;
use serde_json::json;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};
use tokio_util::task::AbortOnDropHandle;

use super::follower::{Follower, Progress};
use super::{Fragment, Live, Tabs};
use crate::ui::pages;
use crate::ui::reply::{Page, Problem};

/// The least time between two lines. A slow page or fragment rests for as long as it took.
const FRAME: Duration = Duration::from_millis(16);
/// A busy store has a page drawn no more often than this, and a slow page for a tenth of the time.
const STORE_PACE: Duration = Duration::from_millis(200);
/// So that the first look at a long run, which is slow only once, does not freeze its page.
const MAX_STORE_PACE: Duration = Duration::from_secs(2);
const MAX_REFUSAL_BYTES: usize = 4096;

struct Followed {
    progress: watch::Receiver<Progress>,
    /// The version of the progress that the page has.
    drawn: u64,
    _follower: Arc<Follower>,
}

pub struct Tab {
    tabs: Arc<Tabs>,
    request: Parts,
    handler: Next,
    changes: watch::Receiver<()>,
    followed: HashMap<RunId, Followed>,
    fragments: Vec<Fragment>,
    sent_page: Option<String>,
    sent_fragments: HashMap<String, String>,
    next_frame: Instant,
    next_page: Instant,
    next_for_store: Instant,
    _watcher: Arc<AbortOnDropHandle<()>>,
}

impl Tab {
    pub async fn open(tabs: Arc<Tabs>, request: Parts, handler: Next) -> Self {
        Self {
            _watcher: tabs.watch_store().await,
            changes: tabs.changes.subscribe(),
            tabs,
            request,
            handler,
            followed: HashMap::new(),
            fragments: Vec::new(),
            sent_page: None,
            sent_fragments: HashMap::new(),
            next_frame: Instant::now(),
            next_page: Instant::now(),
            next_for_store: Instant::now(),
        }
    }

    /// Waits until there is something new: `{"page": markup or null, "fragments": {id: markup}}`.
    pub async fn next_line(&mut self) -> String {
        loop {
            let is_page_due = self.sent_page.is_none() || self.wait().await;
            let page = if is_page_due { self.changed_page().await } else { None };
            let began = Instant::now();
            let fragments = self.changed_fragments(page.is_some());
            self.next_frame = Instant::now() + began.elapsed().max(FRAME);
            if page.is_some() || !fragments.is_empty() {
                return format!("{}\n", json!({"page": page, "fragments": fragments}));
            }
        }
    }

    /// Waits for a change, and says whether it may be of more than the fragments.
    async fn wait(&mut self) -> bool {
        sleep_until(self.next_frame).await;
        let store = async {
            sleep_until(self.next_for_store).await;
            self.changes.changed().await
        };
        let mut runs =
            FuturesUnordered::from_iter(self.followed.values_mut().map(|it| it.progress.changed()));
        tokio::select! {
            biased;
            _ = store => return true,
            Some(_) = runs.next() => {}
        }
        drop(runs);
        self.followed.values().any(|it| it.progress.borrow().version != it.drawn)
    }

    async fn changed_page(&mut self) -> Option<String> {
        sleep_until(self.next_page).await;
        self.changes.mark_unchanged();
        for run in self.followed.values_mut() {
            run.drawn = run.progress.borrow_and_update().version;
        }
        let (live, began) = (Live::default(), Instant::now());
        let page = self.draw(live.clone()).await;
        let (now, work) = (Instant::now(), began.elapsed());
        self.next_page = now + work;
        self.next_for_store = now + (work * 9).clamp(STORE_PACE, MAX_STORE_PACE);
        let wishes = std::mem::take(&mut *live.0.lock());
        self.fragments = wishes.fragments;
        self.followed.retain(|run, _| wishes.runs.contains(run));
        for run in wishes.runs {
            self.followed.entry(run).or_insert_with_key(|run| {
                let follower = self.tabs.follower(run);
                let mut progress = follower.progress.subscribe();
                // It may have gone on while the page was drawn.
                progress.mark_changed();
                Followed { progress, drawn: 0, _follower: follower }
            });
        }
        (self.sent_page.as_ref() != Some(&page)).then(|| self.sent_page.insert(page).clone())
    }

    async fn draw(&mut self, live: Live) -> String {
        let mut request = Request::from_parts(self.request.clone(), Body::empty());
        request.extensions_mut().insert(live);
        let mut response = self.handler.clone().run(request).await;
        if let Some(Page(_, page)) = response.extensions_mut().remove() {
            return page.into_string();
        }
        let is_refusal = !response.status().is_success();
        let words = to_bytes(response.into_body(), MAX_REFUSAL_BYTES).await.unwrap_or_default();
        let problem = match is_refusal && !words.is_empty() {
            true => Problem::new(String::from_utf8_lossy(&words)),
            false => Problem::missing("There is no such page."),
        };
        pages::refusal(&problem).into_string()
    }

    /// With a new page they all go, since the script may have made their places anew.
    fn changed_fragments(&mut self, has_new_page: bool) -> HashMap<String, String> {
        if has_new_page {
            self.sent_fragments.clear();
        }
        let mut changed = HashMap::new();
        for Fragment { id, run, draw } in &self.fragments {
            let Some(run) = self.followed.get(run) else { continue };
            // A copy, so that the follower does not wait for the drawing.
            let replies = run.progress.borrow().replies.clone();
            let markup = draw(&replies).into_string();
            if self.sent_fragments.get(id) != Some(&markup) {
                self.sent_fragments.insert(id.clone(), markup.clone());
                changed.insert(id.clone(), markup);
            }
        }
        changed
    }
}
