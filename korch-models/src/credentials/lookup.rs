use std::fmt;
use std::sync::Arc;

use korch_core::{Context, Error, mask_credentials};
use serde::de::DeserializeOwned;
use tokio::time::timeout;

use super::{Credential, FETCH_TIMEOUT, Fetching, too_late};

type Find = dyn Fn(&Context) -> Result<Fetching, Error> + Send + Sync;

/// A program's function from a run's context to that run's credential.
#[derive(Clone)]
pub(crate) struct CredentialLookup(Arc<Find>);

impl CredentialLookup {
    pub fn new<T, F, C, E>(find: impl Fn(T) -> F + Send + Sync + 'static) -> Self
    where
        T: DeserializeOwned,
        F: Future<Output = Result<C, E>> + Send + 'static,
        C: Into<Credential>,
        E: fmt::Display,
    {
        Self(Arc::new(move |context| {
            let finding = find(context.parse()?);
            Ok(Box::pin(async { finding.await.map(C::into).map_err(|why| format!("{why:#}")) }))
        }))
    }

    pub async fn find(&self, context: &Context) -> Result<Credential, String> {
        let finding = self.0(context).map_err(|error| error.message)?;
        let found = timeout(FETCH_TIMEOUT, finding).await.map_err(|_| too_late())?;
        let found = found.map_err(|why| mask_credentials(&why).into_owned())?;
        if found.secrets().first().is_none_or(|secret| secret.expose().is_empty()) {
            return Err("the function gave an empty key".into());
        }
        Ok(found)
    }
}

impl PartialEq for CredentialLookup {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}
