//! The web console. Pages are rendered here; `live` pushes them to a script that morphs them in.

mod actions;
mod assets;
mod chat;
mod decide;
mod drives;
mod fields;
mod kept;
mod live;
mod markdown;
mod model;
mod pages;
mod reply;
mod servers;
mod spending;
mod start;
mod waiting;

use std::path::PathBuf;
use std::sync::Arc;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::middleware::{from_fn, from_fn_with_state};
use axum::routing::{get, post};
use korch::Runs;
use korch::mcp::server::Guard;

use self::drives::Drives;
use self::fields::MAX_BODY_BYTES;
use self::live::Tabs;
use self::model::Views;
use self::servers::Tests;
use self::spending::Spending;
use self::start::Starts;
use self::waiting::KnownDoubts;

pub struct Console {
    runs: Runs,
    /// The swarm that new runs get, and whose servers are shown.
    file: PathBuf,
    views: Views,
    drives: Arc<Drives>,
    starts: Starts,
    tabs: Arc<Tabs>,
    tests: Tests,
    doubts: KnownDoubts,
    spending: Spending,
    /// Held from a rewind until its new message is stored.
    rewinding: tokio::sync::Mutex<()>,
}

type Shared = axum::extract::State<Arc<Console>>;

impl Console {
    pub fn new(runs: Runs, file: PathBuf) -> Arc<Self> {
        let (views, drives) = (Views::new(runs.clone()), Drives::new(runs.clone()));
        let tabs = Tabs::new(runs.clone());
        Arc::new(Self {
            runs,
            file,
            views,
            drives,
            starts: Starts::default(),
            tabs,
            tests: Tests::default(),
            doubts: KnownDoubts::default(),
            spending: Spending::default(),
            rewinding: Default::default(),
        })
    }

    pub fn router(self: Arc<Self>, guard: &Guard) -> Router {
        Router::new()
            .route("/", get(pages::inbox))
            .route("/chats", get(pages::chats))
            .route("/chat", get(pages::chat))
            .route("/chat/send", post(chat::send))
            .route("/chat/retry", post(chat::retry))
            .route("/chat/resume", post(chat::resume))
            .route("/chat/stop", post(chat::stop))
            .route("/chat/delete", post(chat::delete))
            .route("/runs", get(pages::runs).post(start::start))
            .route("/runs/stop", post(start::stop))
            .route("/inbox/decide", post(decide::many))
            .route("/inbox/dismiss", post(decide::dismiss))
            .route("/run", get(pages::run))
            .route("/run/step", get(pages::step))
            .route("/run/image", get(actions::image))
            .route("/run/export", get(actions::export))
            .route("/run/decide", post(decide::one))
            .route("/run/pause", get(decide::ending))
            .route("/run/resume", post(actions::resume))
            .route("/run/cancel", post(actions::cancel))
            .route("/run/fork", post(actions::fork))
            .route("/run/signal", post(pages::send_signal))
            .route("/run/case", post(pages::save_case))
            .route("/usage", get(pages::usage))
            .route("/evals", get(pages::evals))
            .route("/eval", get(pages::eval))
            .route("/memory", get(pages::memory))
            .route("/memory/delete", post(pages::delete_notes))
            .route("/servers", get(pages::servers).post(servers::add))
            .route("/servers/edit", post(servers::edit))
            .route("/servers/{action}", post(servers::act))
            .fallback(pages::unknown)
            .with_state(self.clone())
            .layer(from_fn_with_state(self, live::push_pages))
            .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
            .layer(guard.clone().max_body(MAX_BODY_BYTES).layer())
            .layer(from_fn(reply::wrap_response))
    }

    /// Stops the runs that the console drives so that they can be resumed, and ends their servers.
    pub async fn shutdown(&self) {
        self.tabs.close();
        self.drives.shutdown().await;
    }
}
