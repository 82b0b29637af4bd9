use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use korch_core::{CallContext, Secrets, mask_credentials};

use super::embedder::Embedder;

/// What a search has of the swarm that it runs in. Outside one it knows no secret and no embeddings.
#[derive(Clone)]
pub struct SearchContext {
    pub(crate) embedder: Option<Arc<Embedder>>,
    pub(crate) secrets: Secrets,
    pub(crate) warn: Arc<dyn Fn(&str) + Send + Sync>,
}

impl SearchContext {
    /// That of a call which an agent with a [`Capability`](crate::Capability) makes, or any agent of
    /// a swarm with embeddings.
    pub fn of(call: &CallContext) -> Self {
        call.get::<Self>().cloned().unwrap_or_else(|| {
            let call = call.clone();
            let warn = Arc::new(move |warning: &str| call.log("warning", warning));
            Self { embedder: None, secrets: Secrets::default(), warn }
        })
    }

    /// Masks the swarm's secrets, private keys and tokens. Do this before a text is cut up.
    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match self.secrets.mask(text) {
            Cow::Borrowed(text) => mask_credentials(text),
            Cow::Owned(text) => mask_credentials(&text).into_owned().into(),
        }
    }

    /// Adds a warning to the run's report. Outside a run it goes to the call's log.
    pub fn warn(&self, warning: &str) {
        (self.warn)(warning);
    }
}

impl fmt::Debug for SearchContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let model = self.embedder.as_ref().map(|it| &it.info.name);
        f.debug_struct("SearchContext").field("embeddings", &model).finish_non_exhaustive()
    }
}
