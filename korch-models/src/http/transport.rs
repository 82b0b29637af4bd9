//! One HTTP request, from its credentials to its last event.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use korch_core::{ModelError, ModelInfo, Secret, Secrets};

use super::client::{LazyClient, Response, chunk};
use super::endpoint::Endpoint;
use super::events::Events;
use super::inline;
use super::patience::Patience;
use crate::credentials::{CredentialCache, CredentialSource};
use crate::fault::{Blame, Fault};
use crate::wire::{Draft, Reader, Route, Wire};
use crate::{ConfigError, Credential, ModelConfig};

const IDLE_TIMEOUT: Duration = Duration::from_secs(300);
const MAX_ERROR_BODY_BYTES: usize = 64 << 10;
const MAX_ERROR_MESSAGE_BYTES: usize = 2000;

type Header = Option<(&'static str, String)>;

pub(super) struct Transport {
    pub endpoint: Arc<Endpoint>,
    credentials: Option<CredentialCache>,
    client: Arc<LazyClient>,
    idle: Duration,
}

impl Transport {
    pub fn new<W: Wire>(config: &ModelConfig, route: Route) -> Result<Self, ConfigError> {
        let config = super::environment::fill_in(config, |name| std::env::var(name).ok())?;
        Ok(Self {
            endpoint: Endpoint::new::<W>(&config, route)?.into(),
            idle: config.idle_timeout.map_or(IDLE_TIMEOUT, Duration::from),
            credentials: config.credentials.map(CredentialCache::new),
            client: Arc::default(),
        })
    }

    /// Shares the HTTP client, whose connections hold nothing of a key.
    pub fn with_credential(&self, credential: Credential) -> Self {
        Self {
            endpoint: self.endpoint.clone(),
            credentials: Some(CredentialCache::new(CredentialSource::Fixed(credential))),
            client: self.client.clone(),
            idle: self.idle,
        }
    }

    /// Those of the config, and of the credentials that were fetched since.
    pub fn secrets(&self) -> Vec<Secret> {
        let fetched = self.credentials.iter().flat_map(CredentialCache::secrets);
        self.endpoint.secrets.iter().cloned().chain(fetched).collect()
    }

    /// Who is asked, and with which keys.
    pub fn info(&self, config: &ModelConfig) -> ModelInfo {
        let url = &self.endpoint.url;
        let mut info = ModelInfo::default();
        info.provider = config.provider.preset().traced_as.into();
        info.name = config.name.clone();
        info.server_address = url.host_str().map(|host| host.trim_matches(['[', ']']).into());
        info.server_port = url.port_or_known_default();
        info.secrets = self.endpoint.secrets.clone();
        info
    }

    /// Says whose fault it is. Providers quote a wrong key back, so the words are masked.
    pub fn explain(&self, config: &ModelConfig, Fault { mut error, .. }: Fault) -> ModelError {
        let private = super::private::in_config(config);
        let secrets: Secrets = self.secrets().into_iter().chain(private).collect();
        let said = format!("model `{}` at {}: {error}", config.name, self.endpoint.shown);
        let said = secrets.mask(&said);
        let kept = &said[..said.floor_char_boundary(MAX_ERROR_MESSAGE_BYTES)];
        error.message = korch_core::visible(kept).into();
        error
    }

    /// Sends the body, and reads the whole response.
    pub async fn fetch(&self, body: Bytes, max_bytes: usize) -> Result<Vec<u8>, Fault> {
        inline::drive(pin!(async {
            let patience = &mut Patience::new(self.idle);
            let (mut response, mut whole) = (self.send(body, &None, patience).await?, Vec::new());
            while let Some(piece) = patience.wait(chunk(&mut response)).await? {
                whole.extend_from_slice(&piece);
                if whole.len() > max_bytes {
                    return Err(Fault::lasting(format!(
                        "the response is over {} MiB",
                        max_bytes >> 20
                    )));
                }
            }
            Ok(whole)
        }))
        .await
    }

    /// Sends the body, and reads the response into the draft.
    pub async fn stream<W: Wire>(
        &self,
        body: Vec<u8>,
        reader: &mut W::Reader,
        draft: &mut Draft<'_>,
    ) -> Result<(), Fault> {
        inline::drive(pin!(async {
            let patience = &mut Patience::new(self.idle);
            let mut response = self.send(body.into(), &W::header(draft.turn), patience).await?;
            let (mut events, mut is_open) = (Events::new(W::FRAMING), true);
            while is_open && !draft.closed {
                let piece = patience.wait(chunk(&mut response)).await?;
                is_open = piece.is_some();
                events.feed(piece.as_deref(), |event| {
                    if draft.closed { Ok(()) } else { reader.read(event, draft) }
                })?;
            }
            if is_open {
                patience
                    .linger(async { while let Ok(Some(_)) = chunk(&mut response).await {} })
                    .await;
            }
            Ok(())
        }))
        .await
    }

    /// A credential can be revoked or expire early, so a refused one is replaced once.
    async fn send(
        &self,
        body: Bytes,
        header: &Header,
        patience: &mut Patience,
    ) -> Result<Response, Fault> {
        let Some(cache) = &self.credentials else {
            return self.post(body, header, None, patience).await;
        };
        let credential = cache.get(None).await?;
        match self.post(body.clone(), header, Some(&credential), patience).await {
            Err(fault) if fault.blame == Blame::Credentials => {
                let fresh = cache.get(Some(&credential)).await?;
                if fresh.proof == credential.proof {
                    return Err(fault);
                }
                self.post(body, header, Some(&fresh), patience).await
            }
            settled => settled,
        }
    }

    async fn post(
        &self,
        body: Bytes,
        header: &Header,
        credential: Option<&Credential>,
        patience: &mut Patience,
    ) -> Result<Response, Fault> {
        let client = self.client.get(&self.endpoint.uri)?;
        let request = self.endpoint.post(body, header.as_ref(), credential)?;
        let response = patience.wait(client.send(request)).await?;
        if response.status().is_success() {
            Ok(response)
        } else {
            Err(self.refusal(response, patience).await)
        }
    }

    async fn refusal(&self, mut response: Response, patience: &mut Patience) -> Fault {
        let mut body = Vec::new();
        while body.len() < MAX_ERROR_BODY_BYTES
            && let Ok(Some(piece)) = patience.wait(chunk(&mut response)).await
        {
            body.extend_from_slice(&piece);
        }
        let mut fault = Fault::of_response(response.status(), response.headers(), &body);
        if fault.blame == Blame::Credentials && self.secrets().is_empty() {
            fault.error.message += " (no key was sent: a model with a `base_url` needs `api_key`)";
        }
        fault
    }
}
