//! The swarms that chats use. They stay up between messages, and with them what their servers hold.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use korch::file::{Connected, SwarmFile};
use korch::{Runs, Swarm};
use parking_lot::Mutex;

use super::reply::Problem;
use crate::due::text_of;

/// A server that is down may hold a message up until its timeout, so not each message tries it.
const RECONNECT_INTERVAL: Duration = Duration::from_secs(30);

/// A share in running servers.
#[derive(Clone)]
pub struct Servers(Arc<tokio::sync::Mutex<Connected>>);

impl Servers {
    /// Ends them, if this is the last share.
    pub async fn close(self) {
        if let Some(servers) = Arc::into_inner(self.0) {
            servers.into_inner().close().await;
        }
    }
}

/// A swarm whose servers run.
#[derive(Clone)]
pub struct LiveSwarm {
    pub swarm: Swarm,
    pub servers: Servers,
}

impl LiveSwarm {
    pub async fn start(file: &SwarmFile, runs: &Runs) -> Result<Self, Problem> {
        let servers = file.connect().await?;
        match servers.build(|swarm| swarm.store(runs.clone())) {
            Ok(swarm) => Ok(Self { swarm, servers: Servers(Arc::new(servers.into())) }),
            Err(error) => {
                servers.close().await;
                Err(error.into())
            }
        }
    }

    pub async fn close(self) {
        self.servers.close().await;
    }
}

/// What a swarm was made from: the file as it was parsed, and its text and that of its configs.
type Version = (Option<String>, Vec<Option<Vec<u8>>>);

fn version_of(file: &SwarmFile) -> Version {
    let configs = file.config_files().map(|config| text_of(config.path()));
    (file.to_yaml().ok(), file.path().map(text_of).into_iter().chain(configs).collect())
}

struct Kept {
    live: LiveSwarm,
    version: Version,
    tried_at: Instant,
}

type Slot = Arc<tokio::sync::Mutex<Option<Kept>>>;
/// A file's path and its model.
type Key = (Option<PathBuf>, Option<String>);

fn key_of(file: &SwarmFile) -> Key {
    (file.path().map(Path::to_owned), file.model.clone())
}

#[derive(Default)]
pub struct KeptSwarms(Mutex<HashMap<Key, Slot>>);

impl KeptSwarms {
    /// Has the file's swarm stay up, from when it is next needed.
    pub fn keep(&self, file: &SwarmFile) {
        self.0.lock().entry(key_of(file)).or_default();
    }

    /// The swarm of the file as it is now: the one that is kept, or else one for this use alone.
    pub async fn get(&self, file: &SwarmFile, runs: &Runs) -> Result<LiveSwarm, Problem> {
        let slot = self.0.lock().get(&key_of(file)).cloned();
        let Some(slot) = slot else { return LiveSwarm::start(file, runs).await };
        let mut slot = slot.lock().await;
        let version = version_of(file);
        // A turn that is under way has a share of its own, and so keeps its servers.
        if let Some(outdated) = slot.take_if(|kept| kept.version != version) {
            outdated.live.close().await;
        }
        let kept = match &mut *slot {
            Some(kept) => kept,
            None => {
                let live = LiveSwarm::start(file, runs).await?;
                slot.insert(Kept { live, version, tried_at: Instant::now() })
            }
        };
        let mut servers = kept.live.servers.0.lock().await;
        if servers.has_servers_down() && kept.tried_at.elapsed() >= RECONNECT_INTERVAL {
            servers.reconnect().await?;
            kept.live.swarm = servers.build(|swarm| swarm.store(runs.clone()))?;
            kept.tried_at = Instant::now();
        }
        Ok(kept.live.clone())
    }

    pub async fn close(&self) {
        let slots = std::mem::take(&mut *self.0.lock());
        for slot in slots.into_values() {
            if let Some(kept) = slot.lock().await.take() {
                kept.live.close().await;
            }
        }
    }
}
