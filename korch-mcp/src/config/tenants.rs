//! Headers that depend on a run's context, and the config of a connection that carries them.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::{FutureExt, TryFutureExt};
use korch_core::{Context, Error, Secret, ToolError, mask_credentials};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::timeout;

use super::{Headers, McpServerConfig, owned};
use crate::{McpError, McpErrorKind};

const MAX_CONNECTIONS: usize = 64;

type HeaderLookup = dyn Fn(&Context) -> Result<Headers, Error> + Send + Sync;

/// The headers that a context was given, by their names in lower case.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Credential(BTreeMap<String, String>);

#[derive(Clone, Default)]
pub(super) struct Tenants {
    lookup: Option<Arc<HeaderLookup>>,
    discovery: Option<Context>,
    max_connections: Option<usize>,
}

impl McpServerConfig {
    /// Gets each call's headers from its run's [`Context`], such as a tenant. The function is asked
    /// at each call, and each set of headers has a connection of its own. Their values are masked
    /// in all that comes over it.
    ///
    /// A call is not sent if the context does not fit `T` or the function fails. The credentials in
    /// [`header`](Self::header), and all of [`headers_from`](Self::headers_from) and
    /// [`oauth`](Self::oauth), then serve only to list the tools.
    pub fn headers_for<T, F, H, N, V>(
        mut self,
        find: impl Fn(T) -> F + Send + Sync + 'static,
    ) -> Self
    where
        T: DeserializeOwned,
        F: Future<Output = Result<H, ToolError>> + Send + 'static,
        H: IntoIterator<Item = (N, V)>,
        N: Into<String>,
        V: Into<String>,
    {
        self.tenants.lookup = Some(Arc::new(move |context| {
            Ok(find(context.parse()?).map_ok(|headers| owned(headers)).boxed())
        }));
        self
    }

    /// Lists the tools with the headers that [`headers_for`](Self::headers_for) gives this context.
    /// Every run gets that list, and the server's instructions that come with it.
    pub fn discover_as(mut self, context: impl Serialize) -> Self {
        match Context::new(context) {
            Ok(context) => self.tenants.discovery = Some(context),
            Err(error) => self.problem = Some(format!("`discover_as`: {}", error.message)),
        }
        self
    }

    /// Sets how many of the connections of [`headers_for`](Self::headers_for) stay open; 64 by
    /// default. A further one lasts only as long as all have calls in flight.
    pub fn max_connections(mut self, connections: usize) -> Self {
        self.tenants.max_connections = Some(connections);
        self
    }

    pub(crate) fn connection_limit(&self) -> usize {
        self.tenants.max_connections.unwrap_or(MAX_CONNECTIONS)
    }

    pub(crate) fn has_tenants(&self) -> bool {
        self.tenants.lookup.is_some()
    }

    pub(super) fn check_tenants(&self, is_url: bool) -> Result<(), McpError> {
        let Tenants { lookup, discovery, max_connections } = &self.tenants;
        let mistake = match lookup {
            None if discovery.is_some() => "`discover_as` needs `headers_for`",
            None if max_connections.is_some() => "`max_connections` needs `headers_for`",
            Some(_) if !is_url => "`headers_for` needs a `url`: a process is sent no headers",
            Some(_) if self.url.as_deref().is_some_and(holds_credential) => {
                "its `url` holds a credential, which every call would carry beside those of \
                 `headers_for`; give it as a header"
            }
            _ => return Ok(()),
        };
        Err(McpError::config(mistake))
    }

    /// What [`headers_for`](Self::headers_for) gives this context. No error shows any of it.
    pub(crate) async fn credential(&self, context: &Context) -> Result<Credential, McpError> {
        let finding = async {
            let lookup = self.tenants.lookup.as_ref().ok_or("it has no `headers_for`")?;
            let headers = lookup(context).map_err(|error| error.message)?;
            let headers = headers.await.map_err(|it| mask_credentials(&it.message).into_owned())?;
            Credential::new(headers).map_err(String::from)
        };
        let limit = self.time_to_start().min(self.time_to_send());
        let found = match timeout(limit, AssertUnwindSafe(finding).catch_unwind()).await {
            Ok(found) => found.unwrap_or_else(|_| Err("`headers_for` panicked".into())),
            Err(_) => Err(format!("`headers_for` gave none within {limit:?}")),
        };
        found.map_err(|why| {
            McpError::new(McpErrorKind::NotSent, format_args!("no headers for this run: {why}"))
        })
    }

    /// The config of a connection that has this credential, and none of the config's own.
    pub(crate) fn with_credential(&self, Credential(given): &Credential) -> Self {
        let mut own = self.clone();
        own.nearby_secrets = self.secrets().into();
        own.headers.retain(|name, value| {
            let name = name.trim().to_ascii_lowercase();
            let is_secret = name == "authorization"
                || !Secret::in_setting(&name, value).is_empty()
                || self.expanded_secrets.iter().any(|secret| value.contains(secret.expose()));
            !is_secret && !given.contains_key(&name)
        });
        own.headers.extend(given.clone());
        own.looked_up = given.iter().flat_map(|(name, value)| secrets_in(name, value)).collect();
        Self { tenants: Tenants::default(), header_provider: None, oauth: None, ..own }
    }

    /// The config of the connection that lists the tools.
    pub(crate) async fn for_discovery(&self) -> Result<Cow<'_, Self>, McpError> {
        Ok(match &self.tenants.discovery {
            Some(context) => Cow::Owned(self.with_credential(&self.credential(context).await?)),
            None => Cow::Borrowed(self),
        })
    }
}

impl Credential {
    fn new(headers: Vec<(String, String)>) -> Result<Self, &'static str> {
        let (count, mut given) = (headers.len(), BTreeMap::new());
        for (name, value) in headers {
            let (name, value) = (name.trim().to_ascii_lowercase(), value.trim());
            // A later error would show the name, which may be a whole line with its value.
            if !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte)) {
                return Err("`headers_for` gave an illegal name for a header");
            } else if value.is_empty() {
                return Err("`headers_for` gave a header with no value");
            }
            given.insert(name, value.to_owned());
        }
        match given.len() {
            0 => Err("`headers_for` gave none"),
            kept if kept < count => Err("`headers_for` gave one header twice"),
            _ => Ok(Self(given)),
        }
    }
}

/// Under any name, the value and what follows a scheme count as secret.
fn secrets_in(name: &str, value: &str) -> Vec<Secret> {
    let after_scheme = value.split_once(' ').map(|(_, rest)| rest.trim());
    let whole = [value].into_iter().chain(after_scheme).map(Secret::from);
    whole.chain(Secret::in_setting(name, value)).collect()
}

fn holds_credential(url: &str) -> bool {
    let has_login = url.split(['/', '?']).nth(2).is_some_and(|host| host.contains('@'));
    has_login || !McpServerConfig::http("", url).secrets().is_empty()
}
