//! Getting and renewing a server's tokens, on rmcp's OAuth support.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use korch_core::{Secret, ToolError};
use reqwest::StatusCode;
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, AuthorizationMetadata, AuthorizationRequest,
    AuthorizationSession, ClientCredentialsConfig, CredentialStore, InMemoryCredentialStore,
    JwtSigningAlgorithm, OAuthClientConfig, WWWAuthenticateParams,
};
use tokio::sync::Mutex;
use url::Url;

use super::callback::Callback;
use super::endpoint::Errand;
use super::tokens::{TokenFile, Tokens};
use super::{Logins, ShowLogin};
use crate::rpc::{Masks, errors};
use crate::{McpError, McpErrorKind, McpServerConfig, OAuthConfig, OAuthGrant};

pub(super) struct OAuth {
    url: String,
    config: OAuthConfig,
    file: TokenFile,
    show: Option<Arc<ShowLogin>>,
    masks: Arc<Masks>,
    afresh: bool,
    begun: AtomicBool,
    /// Held through a renewal or a login, so that requests which are refused together share one.
    tokens: Mutex<Option<Tokens>>,
}

/// What has been done for one request. Each is done once, so a refusal cannot loop.
#[derive(Default)]
pub(super) struct Tried {
    renewal: bool,
    login: bool,
    step_up: bool,
}

/// The authorisation server that the MCP server names just now.
struct Authority {
    manager: AuthorizationManager,
    metadata: AuthorizationMetadata,
    store: InMemoryCredentialStore,
}

fn failed(error: AuthError) -> McpError {
    let why = format!("OAuth failed: {}", ToolError::from(error).message);
    McpError::new(McpErrorKind::Unauthorized, why)
}

impl OAuth {
    pub(super) fn new(
        server: &McpServerConfig,
        url: &str,
        logins: &Logins,
        masks: Arc<Masks>,
    ) -> Self {
        let (config, file) =
            (server.oauth.clone().unwrap_or_default(), TokenFile::of(logins, server.name(), url));
        let (url, show, afresh) = (url.to_owned(), logins.show.clone(), logins.afresh);
        let uses_file = !afresh && config.grant != Some(OAuthGrant::ClientCredentials);
        let tokens = Mutex::new(file.load().filter(|_| uses_file));
        Self { url, config, file, show, masks, afresh, begun: false.into(), tokens }
    }

    fn is_for_itself(&self) -> bool {
        self.config.grant == Some(OAuthGrant::ClientCredentials)
    }

    /// The token to send, renewed first if it is about to end.
    pub(super) async fn token(self: &Arc<Self>) -> Option<Secret> {
        let held = self.tokens.lock().await.as_ref().map(|held| (held.access(), held.is_stale()));
        let (mut token, is_stale) = held?;
        // If this fails, the server's refusal of the old token brings the cause to light.
        if is_stale && self.renew(None, token.clone()).await.unwrap_or(false) {
            token = self.tokens.lock().await.as_ref()?.access();
        }
        token.inspect(|token| self.masks.learn(token.clone()))
    }

    /// Reacts to a 401 or 403, and says whether there is now a better token to try.
    pub(super) async fn recover(
        self: &Arc<Self>,
        status: StatusCode,
        challenge: &str,
        refused: Option<Secret>,
        errand: Errand,
        tried: &mut Tried,
    ) -> Result<bool, McpError> {
        let first = |done: &mut bool| !std::mem::replace(done, true);
        let challenge = Some(challenge).filter(|challenge| !challenge.is_empty());
        let worth_a_login = if status == StatusCode::UNAUTHORIZED {
            if first(&mut tried.renewal) && self.renew(challenge, refused.clone()).await? {
                return Ok(true);
            }
            first(&mut tried.login)
        } else {
            self.lacking_scope(challenge).is_some() && first(&mut tried.step_up)
        };
        let can_log_in = self.is_for_itself() || (self.show.is_some() && errand == Errand::Awaited);
        if !worth_a_login || !can_log_in {
            return Ok(false);
        }
        let mut held = self.tokens.lock().await;
        if held.as_ref().and_then(Tokens::access) == refused {
            *held = Some(self.log_in(challenge, held.as_ref()).await?);
        }
        Ok(true)
    }

    pub(super) fn advice(&self, name: &str, status: StatusCode, challenge: &str) -> String {
        match self.lacking_scope(Some(challenge)) {
            Some(scope) => {
                format!("add `{scope}` to its `oauth.scopes`, and run `korch mcp login {name}`")
            }
            None if self.is_for_itself() || status == StatusCode::FORBIDDEN => {
                "these credentials are not allowed that".to_owned()
            }
            None => format!("run `korch mcp login {name}`, or give it credentials in `headers`"),
        }
    }

    fn lacking_scope(&self, challenge: Option<&str>) -> Option<String> {
        let asked = WWWAuthenticateParams::parse(challenge?, &Url::parse(&self.url).ok()?);
        asked.is_insufficient_scope().then_some(asked.scope)?
    }

    pub(super) fn has_begun_a_login(&self) -> bool {
        self.begun.load(Ordering::Relaxed)
    }

    pub(super) async fn log_in_now(&self) -> Result<(), McpError> {
        self.log_in(None, None).await.map(drop)
    }

    /// Replaces the refused token without a person, if that can be done.
    async fn renew(
        self: &Arc<Self>,
        challenge: Option<&str>,
        refused: Option<Secret>,
    ) -> Result<bool, McpError> {
        let (oauth, challenge) = (self.clone(), challenge.map(str::to_owned));
        // A task of its own: dropped halfway, a refresh would use up the token and lose the new one.
        let renewal = tokio::spawn(async move {
            let mut held = oauth.tokens.lock().await;
            if held.as_ref().and_then(Tokens::access) != refused {
                return Ok(true);
            }
            let renewed = if oauth.is_for_itself() {
                Some(oauth.log_in(challenge.as_deref(), held.as_ref()).await?)
            } else {
                oauth.refresh(challenge.as_deref(), refused).await?
            };
            Ok(renewed.map(|renewed| *held = Some(renewed)).is_some())
        });
        renewal.await.unwrap_or(Ok(false))
    }

    async fn refresh(
        &self,
        challenge: Option<&str>,
        refused: Option<Secret>,
    ) -> Result<Option<Tokens>, McpError> {
        let _only_here = self.file.lock().await;
        let Some(kept) = self.file.load().filter(|_| !self.afresh) else { return Ok(None) };
        if kept.access() != refused && !kept.is_stale() {
            return Ok(Some(kept));
        }
        let Some(refresh_token) = kept.refresh() else { return Ok(None) };
        self.masks.learn(refresh_token);
        let mut authority = self.authority(challenge).await.map_err(failed)?;
        let mut client = OAuthClientConfig::new(&kept.credentials.client_id, &self.url);
        client.client_secret = kept.client_secret.clone().or(self.config.client_secret.clone());
        authority.manager.configure_client(client).map_err(failed)?;
        authority.store.save(kept.credentials).await.map_err(failed)?;
        // rmcp refuses if the tokens are from another authorisation server than this one.
        match authority.manager.refresh_token().await {
            Ok(_) => self.keep(&authority.store, kept.client_secret).await.map(Some),
            Err(AuthError::AuthorizationRequired | AuthError::TokenRefreshRejected(_)) => Ok(None),
            Err(error) => Err(failed(error)),
        }
    }

    async fn authority(&self, challenge: Option<&str>) -> Result<Authority, AuthError> {
        let mut manager = if self.config.allow_private_addresses {
            AuthorizationManager::new_allowing_private_addresses(&self.url).await?
        } else {
            AuthorizationManager::new(&self.url).await?
        };
        if let Some(issuer) = &self.config.issuer {
            manager.set_expected_issuer(issuer)?;
        }
        let metadata = manager.resolve_metadata_from_challenge(challenge).await?.metadata;
        let store = InMemoryCredentialStore::new();
        manager.set_metadata(metadata.clone());
        manager.set_credential_store(store.clone());
        Ok(Authority { manager, metadata, store })
    }

    async fn log_in(
        &self,
        challenge: Option<&str>,
        earlier: Option<&Tokens>,
    ) -> Result<Tokens, McpError> {
        self.begun.store(true, Ordering::Relaxed);
        let authority = self.authority(challenge).await.map_err(failed)?;
        let mut scopes = self.config.scopes.clone();
        if scopes.is_empty() {
            scopes = authority.manager.select_initial_scopes(&[]).await;
        }
        if let Some(lacking) = self.lacking_scope(challenge) {
            scopes.extend(lacking.split_whitespace().map(str::to_owned));
            scopes.extend(earlier.iter().flat_map(|held| held.credentials.granted_scopes.clone()));
            scopes.sort();
            scopes.dedup();
        }
        let store = authority.store.clone();
        let registered_secret = if self.is_for_itself() {
            self.authorize_itself(authority.manager, scopes).await.map(|()| None)?
        } else {
            self.authorize_person(authority, scopes).await?
        };
        self.keep(&store, registered_secret).await
    }

    async fn keep(
        &self,
        store: &InMemoryCredentialStore,
        client_secret: Option<String>,
    ) -> Result<Tokens, McpError> {
        let credentials =
            store.load().await.and_then(|kept| kept.ok_or(AuthError::AuthorizationRequired));
        let tokens = Tokens { credentials: credentials.map_err(failed)?, client_secret };
        if !self.is_for_itself() {
            self.file.save(&tokens)?;
        }
        Ok(tokens)
    }

    /// Gives the client's secret, if it got one by registering.
    async fn authorize_person(
        &self,
        authority: Authority,
        scopes: Vec<String>,
    ) -> Result<Option<String>, McpError> {
        let nobody = || McpError::config("a login needs `McpClient::on_login`");
        let show = self.show.as_ref().ok_or_else(nobody)?;
        let Authority { mut manager, metadata, .. } = authority;
        let callback = Callback::listen(self.config.callback_port).await?;
        let mut request =
            AuthorizationRequest::new(&callback.address).with_initial_scope_selection();
        request.client_id = self.config.client_id.clone();
        request.client_secret = self.config.client_secret.clone();
        request.client_metadata_url = self.config.client_metadata_url.clone();
        let takes_documents =
            metadata.additional_fields.get("client_id_metadata_document_supported");
        let has_document =
            request.client_metadata_url.is_some() && takes_documents == Some(&true.into());
        let mut registered_secret = None;
        // rmcp would register too, but keep the secret to itself, and a later refresh needs it.
        if request.client_id.is_none() && !has_document {
            let scopes: Vec<_> = scopes.iter().map(String::as_str).collect();
            let client = manager.register_client("korch", &callback.address, &scopes).await;
            let advice = || Some("without registration, it needs an `oauth.client_id`".into());
            let client = client.map_err(|error| failed(error).and(advice()))?;
            registered_secret = client.client_secret.clone();
            (request.client_id, request.client_secret) =
                (Some(client.client_id), client.client_secret);
        }
        let session = AuthorizationSession::new(manager, request.with_scopes(scopes)).await;
        let session = session.map_err(|(_, error)| failed(error))?;
        // The address goes to a program that opens any kind of address.
        if !["https://", "http://"].iter().any(|web| session.auth_url.starts_with(web)) {
            return Err(McpError::new(
                McpErrorKind::Unauthorized,
                "its login is not at a web address",
            ));
        }
        let showing = async {
            show(session.auth_url.clone()).await;
            std::future::pending().await
        };
        let back = tokio::select! { back = callback.wait(&session.auth_url) => back, never = showing => never };
        session.handle_callback_url(&back?).await.map_err(failed)?;
        Ok(registered_secret)
    }

    async fn authorize_itself(
        &self,
        mut manager: AuthorizationManager,
        scopes: Vec<String>,
    ) -> Result<(), McpError> {
        let client_id = self.config.client_id.clone().unwrap_or_default();
        let resource = Some(self.url.clone());
        let grant = match &self.config.private_key {
            Some(key) => ClientCredentialsConfig::PrivateKeyJwt {
                signing_key: key.clone().into_bytes(),
                signing_algorithm: algorithm(self.config.algorithm.as_deref())?,
                token_endpoint_audience: None,
                client_id,
                scopes,
                resource,
            },
            None => {
                let client_secret = self.config.client_secret.clone().unwrap_or_default();
                ClientCredentialsConfig::ClientSecret { client_id, client_secret, scopes, resource }
            }
        };
        manager.validate_client_credentials_metadata(&grant).map_err(failed)?;
        manager.configure_client_credentials(&grant).map_err(failed)?;
        // rmcp's future for this is not `Send`, so it stays on one thread.
        let runtime = tokio::runtime::Handle::current();
        let exchange = move || runtime.block_on(manager.exchange_client_credentials(&grant));
        let exchanged = tokio::task::spawn_blocking(exchange).await.map_err(|_| errors::lost())?;
        exchanged.map(drop).map_err(failed)
    }
}

fn algorithm(name: Option<&str>) -> Result<JwtSigningAlgorithm, McpError> {
    Ok(match name.unwrap_or("RS256") {
        "RS256" => JwtSigningAlgorithm::RS256,
        "RS384" => JwtSigningAlgorithm::RS384,
        "RS512" => JwtSigningAlgorithm::RS512,
        "ES256" => JwtSigningAlgorithm::ES256,
        "ES384" => JwtSigningAlgorithm::ES384,
        _ => {
            return Err(McpError::config(
                "`oauth.algorithm` is RS256, RS384, RS512, ES256 or ES384",
            ));
        }
    })
}
