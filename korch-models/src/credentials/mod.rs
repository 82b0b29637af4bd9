//! Credentials from a function or a command: ones that expire, and each tenant's own.

mod cache;
mod command;
mod lookup;

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use korch_core::{HumanDuration, Secret};
use serde::Deserialize;

pub(crate) use self::cache::CredentialCache;
pub(crate) use self::command::CredentialCommand;
pub(crate) use self::lookup::CredentialLookup;

const FETCH_TIMEOUT: Duration = Duration::from_secs(60);

/// What proves to a provider who is asking. Its `Debug` form shows no secret.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Credential {
    pub(crate) proof: Proof,
    expires_at: Option<SystemTime>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Proof {
    Token(Secret),
    Aws { key_id: String, secret_key: Secret, session_token: Option<Secret> },
}

impl Credential {
    /// An access token of Azure, Vertex AI or Bedrock, or any other provider's API key.
    pub fn token(token: impl AsRef<str>) -> Self {
        Self { proof: Proof::Token(token.as_ref().trim().into()), expires_at: None }
    }

    /// The AWS keys that requests to Bedrock are signed with.
    pub fn aws(access_key_id: &str, secret_access_key: &str, session_token: Option<&str>) -> Self {
        let proof = Proof::Aws {
            key_id: access_key_id.into(),
            secret_key: secret_access_key.into(),
            session_token: session_token.map(Secret::from),
        };
        Self { proof, expires_at: None }
    }

    /// Says when it expires. One that does not say is used for 5 minutes.
    pub fn expires_at(self, time: SystemTime) -> Self {
        Self { expires_at: Some(time), ..self }
    }

    /// Says how long it lasts from now.
    pub fn expires_in(self, lifetime: Duration) -> Self {
        Self { expires_at: SystemTime::now().checked_add(lifetime), ..self }
    }

    pub(crate) fn secrets(&self) -> Vec<Secret> {
        match &self.proof {
            Proof::Token(token) => vec![token.clone()],
            Proof::Aws { secret_key, session_token, .. } => {
                [secret_key].into_iter().chain(session_token).cloned().collect()
            }
        }
    }
}

/// As [`Credential::token`].
impl From<String> for Credential {
    fn from(token: String) -> Self {
        Self::token(token)
    }
}

/// As [`Credential::token`].
impl From<&str> for Credential {
    fn from(token: &str) -> Self {
        Self::token(token)
    }
}

fn too_late() -> String {
    format!("no credentials came within {}", HumanDuration(FETCH_TIMEOUT))
}

type Fetching = Pin<Box<dyn Future<Output = Result<Credential, String>> + Send>>;

/// Where a model's credentials come from.
#[derive(Clone, Deserialize)]
#[serde(from = "CredentialCommand")]
pub(crate) enum CredentialSource {
    Fixed(Credential),
    Command(CredentialCommand),
    Function(Arc<dyn Fn() -> Fetching + Send + Sync>),
    ByContext(CredentialLookup),
}

impl CredentialSource {
    pub fn function<F, E>(fetch: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Credential, E>> + Send + 'static,
        E: fmt::Display,
    {
        Self::Function(Arc::new(move || {
            let fetching = fetch();
            Box::pin(async { fetching.await.map_err(|error| format!("{error:#}")) })
        }))
    }

    async fn fetch(&self) -> Result<Credential, String> {
        match self {
            Self::Fixed(credential) => Ok(credential.clone()),
            Self::Command(command) => command.run().await,
            Self::Function(fetch) => fetch().await,
            Self::ByContext(_) => Err("they depend on a run's context".into()),
        }
    }
}

impl From<CredentialCommand> for CredentialSource {
    fn from(command: CredentialCommand) -> Self {
        Self::Command(command)
    }
}

impl PartialEq for CredentialSource {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Fixed(one), Self::Fixed(other)) => one == other,
            (Self::Command(one), Self::Command(other)) => one == other,
            (Self::Function(one), Self::Function(other)) => Arc::ptr_eq(one, other),
            (Self::ByContext(one), Self::ByContext(other)) => one == other,
            _ => false,
        }
    }
}
