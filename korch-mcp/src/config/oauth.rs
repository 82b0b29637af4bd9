use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How to get a token for a server. Most servers need none of this: the client registers itself
/// at the login.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct OAuthConfig {
    /// Who is authorised: a person who logs in (the default), or this client itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grant: Option<OAuthGrant>,
    /// The id of a client that was registered beforehand.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_id: Option<String>,
    /// That client's secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_secret: Option<String>,
    /// For `client_credentials`, a PEM key that signs in place of a secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub private_key: Option<String>,
    /// That key's algorithm: RS256 (the default), RS384, RS512, ES256 or ES384.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub algorithm: Option<String>,
    /// The only authorisation server that may get these credentials.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub issuer: Option<String>,
    /// The address of a Client ID Metadata Document, used where the server supports one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_metadata_url: Option<String>,
    /// The scopes to ask for; by default those that the server names.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub scopes: Vec<String>,
    /// The port of `http://127.0.0.1:PORT/callback`, for a client that is registered with one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub callback_port: Option<u16>,
    /// Lets the server name an authorisation server on a private network.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub allow_private_addresses: bool,
}

/// The way that a token is granted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum OAuthGrant {
    /// A person logs in with a browser.
    AuthorizationCode,
    /// The client gets a token for itself, with its secret or its key.
    ClientCredentials,
}

impl OAuthConfig {
    /// The client gets tokens for itself, and nobody logs in.
    pub fn client_credentials(id: impl Into<String>, secret: impl Into<String>) -> Self {
        Self {
            grant: Some(OAuthGrant::ClientCredentials),
            client_id: Some(id.into()),
            client_secret: Some(secret.into()),
            ..Self::default()
        }
    }

    pub(crate) fn texts(&mut self) -> impl Iterator<Item = &mut String> {
        let Self { client_id, client_secret, private_key, issuer, client_metadata_url, .. } = self;
        [client_id, client_secret, private_key, issuer, client_metadata_url, &mut self.algorithm]
            .into_iter()
            .flatten()
            .chain(&mut self.scopes)
    }

    pub(crate) fn check(&self) -> Result<(), &'static str> {
        let has_proof = self.client_secret.is_some() || self.private_key.is_some();
        let for_itself = self.grant == Some(OAuthGrant::ClientCredentials);
        if has_proof && self.client_id.is_none() {
            Err("`oauth` has a secret or a key, but no `client_id`")
        } else if for_itself && !has_proof {
            Err("`client_credentials` needs a `client_id`, and a `client_secret` or `private_key`")
        } else if !for_itself && self.private_key.is_some() {
            Err("`private_key` needs `grant: client_credentials`")
        } else {
            Ok(())
        }
    }
}

impl fmt::Debug for OAuthConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("OAuthConfig");
        fields.field("grant", &self.grant).field("client_id", &self.client_id);
        fields.finish_non_exhaustive()
    }
}
