use std::time::{Duration, SystemTime};

use korch_core::Secret;
use tokio::time::{Instant, timeout};

use super::{Credential, CredentialSource, FETCH_TIMEOUT, too_late};
use crate::fault::Fault;

/// How long a credential is used that does not say when it expires.
const USUAL_LIFETIME: Duration = Duration::from_secs(300);
/// How long before its expiry a credential is replaced.
const MARGIN: Duration = Duration::from_secs(120);
/// Enough for the credentials of every request that can still be in flight.
const SECRETS_KEPT: usize = 8;

/// Fetches a credential once for all requests, and again before it expires.
pub(crate) struct CredentialCache {
    source: CredentialSource,
    /// Held during a fetch, so that the other requests wait for that one.
    state: tokio::sync::Mutex<State>,
    secrets: parking_lot::Mutex<Vec<Secret>>,
}

#[derive(Default)]
struct State {
    /// With the time to replace it, on the wall clock, which goes on while a machine sleeps.
    current: Option<(Credential, SystemTime)>,
    last_failure: Option<(Fault, Instant)>,
}

impl CredentialCache {
    pub fn new(source: CredentialSource) -> Self {
        Self { source, state: tokio::sync::Mutex::default(), secrets: Vec::new().into() }
    }

    /// A credential to use. If the provider has just refused one, a newer one.
    pub async fn get(&self, refused: Option<&Credential>) -> Result<Credential, Fault> {
        let asked_at = Instant::now();
        let mut state = self.state.lock().await;
        state.current.take_if(|(current, _)| Some(&*current) == refused);
        if let Some((current, replace_at)) = &state.current
            && SystemTime::now() < *replace_at
        {
            return Ok(current.clone());
        }
        // Those who waited for a fetch share its failure.
        let fault = match state.last_failure.take_if(|(_, failed_at)| *failed_at <= asked_at) {
            None if let Some((fault, _)) = &state.last_failure => fault.clone(),
            _ => match self.fetch().await {
                Ok(fresh) => {
                    state.current = Some((fresh.clone(), replace_at(&fresh)));
                    return Ok(fresh);
                }
                Err(fault) => state.last_failure.insert((fault, Instant::now())).0.clone(),
            },
        };
        let is_valid = |old: &&Credential| old.expires_at.is_some_and(|at| SystemTime::now() < at);
        state.current.as_ref().map(|(old, _)| old).filter(is_valid).cloned().ok_or(fault)
    }

    async fn fetch(&self) -> Result<Credential, Fault> {
        let fetched = timeout(FETCH_TIMEOUT, self.source.fetch()).await;
        let fresh = fetched.map_err(|_| Fault::passing(too_late()))?;
        let fresh =
            fresh.map_err(|why| Fault::lasting(format!("no credentials: {why}")).outage())?;
        let mut secrets = self.secrets.lock();
        secrets.splice(..0, fresh.secrets());
        secrets.truncate(SECRETS_KEPT);
        Ok(fresh)
    }

    /// The secrets of the latest credentials, which an error must not repeat.
    pub fn secrets(&self) -> Vec<Secret> {
        self.secrets.lock().clone()
    }
}

fn replace_at(credential: &Credential) -> SystemTime {
    let now = SystemTime::now();
    let Some(expires_at) = credential.expires_at else { return now + USUAL_LIFETIME };
    let left = expires_at.duration_since(now).unwrap_or_default();
    now + (left - MARGIN.min(left / 2))
}
