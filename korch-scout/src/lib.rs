//! A fleet of machines over SSH, as korch connectors and as an MCP server.
//!
//! Scout reads files, runs read-only commands and copies files on the hosts of an SSH config file,
//! through the system's OpenSSH client. It is for Unix.
//!
//! ```no_run
//! use korch_scout::{Scout, Settings};
//!
//! # async fn look() -> Result<(), Box<dyn std::error::Error>> {
//! let scout = Scout::new(Settings::from_env()?);
//! let search = serde_json::json!({"target": "web1:/var/log", "query": "grep ERROR app.log"});
//! let found = scout.scout().call(search).await?;
//! # Ok(()) }
//! ```
#![cfg(unix)]

mod address;
mod beam;
mod commands;
mod diff;
mod fault;
mod files;
mod folders;
#[cfg(fuzzing)]
pub mod fuzzing;
mod hosts;
mod look;
mod many;
mod pages;
mod query;
mod resources;
mod search;
mod services;
mod settings;
mod ssh;
mod target;
mod text;
mod tools;

use std::fmt;
use std::sync::Arc;

pub use settings::{HttpSettings, Settings, SettingsError};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

/// The hosts of one SSH config file, and the connections to them. A clone shares the connections,
/// which are made when first needed.
#[derive(Clone)]
pub struct Scout {
    settings: Arc<Settings>,
    pool: ssh::Pool,
    transfers: TaskTracker,
    closing: CancellationToken,
}

impl Scout {
    /// A fleet with these settings.
    pub fn new(settings: Settings) -> Self {
        let settings = Arc::new(settings);
        let pool = ssh::Pool::new(settings.clone());
        Self { settings, pool, transfers: TaskTracker::new(), closing: CancellationToken::new() }
    }

    /// For a program that is about to end: stops the transfers for good, waits until their
    /// unfinished files are removed, and closes the connections.
    pub async fn close(&self) {
        self.closing.cancel();
        self.transfers.close();
        self.transfers.wait().await;
        self.pool.clear();
    }
}

impl fmt::Debug for Scout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Scout").field(&self.settings).finish()
    }
}
