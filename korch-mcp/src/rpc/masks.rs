use std::collections::VecDeque;

use korch_core::{Secret, Secrets};
use parking_lot::RwLock;
use serde_json::Value;

use crate::{McpError, McpServerConfig};

/// How many of the secrets that were met at run time stay masked. Older ones have long expired.
const REMEMBERED: usize = 64;

/// A server's secrets: those of its config, and those that only the connection comes to know.
pub(crate) struct Masks(RwLock<Known>);

struct Known {
    configured: Vec<Secret>,
    learned: VecDeque<Secret>,
    all: Secrets,
}

impl Masks {
    pub(crate) fn of(config: &McpServerConfig) -> Self {
        let configured = config.secrets();
        let all = configured.iter().cloned().collect();
        Self(RwLock::new(Known { configured, learned: config.looked_up.clone().into(), all }))
    }

    #[cfg_attr(not(feature = "http"), expect(dead_code))]
    pub(crate) fn learn(&self, secret: Secret) {
        if self.0.read().learned.contains(&secret) {
            return;
        }
        let mut known = self.0.write();
        known.learned.truncate(REMEMBERED - 1);
        known.learned.push_front(secret);
        known.all = known.configured.iter().chain(&known.learned).cloned().collect();
    }

    pub(crate) fn text(&self, text: &str) -> String {
        self.0.read().all.mask(text).into_owned()
    }

    pub(crate) fn error(&self, error: McpError) -> McpError {
        error.masked(&self.0.read().all)
    }

    /// The configured secrets travel with the connectors, and a swarm masks those itself.
    pub(crate) fn result(&self, result: &mut Value) {
        let known = self.0.read();
        if !known.learned.is_empty() {
            known.all.mask_value(result);
        }
    }
}
