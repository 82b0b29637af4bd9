//! A model whose key depends on the run's context.

use std::collections::HashMap;
use std::sync::Arc;

use korch_core::{
    Context, Delta, ModelError, ModelErrorKind, ModelGateway, ModelInfo, ModelRequest, Reply,
    async_trait, visible,
};
use parking_lot::Mutex;

use super::masked::Masked;
use crate::Credential;
use crate::credentials::{CredentialLookup, Proof};

/// How many keys keep their gateway, unless more have a request in flight.
const MAX_KEYS: usize = 1024;

type Gateway = Arc<dyn ModelGateway>;

/// Gives each key a gateway of its own, so that nothing which one key meets touches another: not a
/// 429, an outage, or what the model refused.
pub(crate) struct PerKey {
    lookup: CredentialLookup,
    info: ModelInfo,
    build: Box<dyn Fn(Credential) -> Gateway + Send + Sync>,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    /// Each with the count of uses at its own last one.
    gateways: HashMap<Proof, (Gateway, u64)>,
    uses: u64,
}

impl Known {
    fn make_room(&mut self) {
        while self.gateways.len() >= MAX_KEYS {
            let idle = self.gateways.iter().filter(|(_, (it, _))| Arc::strong_count(it) == 1);
            let Some((oldest, _)) = idle.min_by_key(|(_, (_, used))| *used) else { return };
            self.gateways.remove(&oldest.clone());
        }
    }
}

impl PerKey {
    pub fn new(
        lookup: CredentialLookup,
        info: ModelInfo,
        build: impl Fn(Credential) -> Gateway + Send + Sync + 'static,
    ) -> Self {
        Self { lookup, info, build: Box::new(build), known: Mutex::default() }
    }

    /// A failure is lasting, so that no fallback answers on somebody else's key.
    async fn credential(&self, context: &Context) -> Result<Credential, ModelError> {
        self.lookup.find(context).await.map_err(|why| {
            let why = format!("model `{}` has no key for this run: {why}", self.info.name);
            ModelError::new(ModelErrorKind::Lasting, visible(&why))
        })
    }

    fn gateway(&self, credential: &Credential) -> Gateway {
        let known = &mut *self.known.lock();
        if !known.gateways.contains_key(&credential.proof) {
            known.make_room();
        }
        let (gateway, used) = known.gateways.entry(credential.proof.clone()).or_insert_with(|| {
            let secrets = credential.secrets().into_iter().collect();
            (Arc::new(Masked::new((self.build)(credential.clone()), secrets)), 0)
        });
        known.uses += 1;
        *used = known.uses;
        gateway.clone()
    }

    async fn ask(&self, request: ModelRequest<'_>) -> Result<Reply, ModelError> {
        let credential = self.credential(request.context).await?;
        let refusal = match self.gateway(&credential).complete(request).await {
            Err(error) if error.kind == ModelErrorKind::Lasting && error.is_outage => error,
            settled => return settled,
        };
        // The key may have expired or been replaced while the request waited.
        match self.credential(request.context).await {
            Ok(fresh) if fresh.proof != credential.proof => {
                request.emit(Delta::Restart);
                self.gateway(&fresh).complete(request).await
            }
            _ => Err(refusal),
        }
    }
}

#[async_trait]
impl ModelGateway for PerKey {
    async fn complete(&self, request: ModelRequest<'_>) -> Result<Reply, ModelError> {
        // A wrapper around this one serves all keys, and must not hold one's fault against the rest.
        self.ask(request).await.map_err(|mut error| {
            error.is_outage = false;
            if error.kind == ModelErrorKind::RateLimited {
                error.kind = ModelErrorKind::Passing;
            }
            error
        })
    }

    fn info(&self) -> ModelInfo {
        self.info.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Silent;

    #[async_trait]
    impl ModelGateway for Silent {
        async fn complete(&self, _: ModelRequest<'_>) -> Result<Reply, ModelError> {
            Ok(Reply::default())
        }
    }

    #[test]
    fn past_the_limit_of_keys_the_longest_idle_is_forgotten() {
        let lookup = CredentialLookup::new(|key: String| async { Ok::<_, String>(key) });
        let model = PerKey::new(lookup, ModelInfo::default(), |_| Arc::new(Silent));
        let busy = model.gateway(&"busy".into());
        let [old, recent] =
            ["old", "recent"].map(|key| Arc::downgrade(&model.gateway(&key.into())));
        for number in 0..2 * MAX_KEYS {
            model.gateway(&number.to_string().into());
            model.gateway(&"recent".into());
        }
        assert_eq!(model.known.lock().gateways.len(), MAX_KEYS);
        assert!(Arc::ptr_eq(&busy, &model.gateway(&"busy".into())));
        assert_eq!((old.strong_count(), recent.strong_count()), (0, 1));
    }
}
