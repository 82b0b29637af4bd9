//! Masks a key that the swarm does not know in what a provider answers.

use korch_core::{
    Delta, ModelError, ModelGateway, ModelInfo, ModelRequest, Reply, Secrets, async_trait,
};
use parking_lot::Mutex;

/// Masks replies and their pieces. Errors are masked where they are made, before any is logged.
pub(super) struct Masked<G> {
    inner: G,
    secrets: Secrets,
}

/// The ends that may be the beginning of a secret, and have not been passed on.
#[derive(Default)]
struct Held {
    text: String,
    reasoning: String,
}

impl<G> Masked<G> {
    pub fn new(inner: G, secrets: Secrets) -> Self {
        Self { inner, secrets }
    }
}

#[async_trait]
impl<G: ModelGateway> ModelGateway for Masked<G> {
    async fn complete(&self, request: ModelRequest<'_>) -> Result<Reply, ModelError> {
        let (secrets, held) = (&self.secrets, Mutex::new(Held::default()));
        let emit = |delta: Delta<'_>| {
            if !matches!(delta, Delta::Text("") | Delta::Reasoning("")) {
                request.emit(delta);
            }
        };
        let end_reasoning = |held: &mut Held| {
            emit(Delta::Reasoning(&secrets.mask(&std::mem::take(&mut held.reasoning))));
        };
        let take = |delta: Delta<'_>| {
            let held = &mut *held.lock();
            match delta {
                Delta::Text(piece) => {
                    end_reasoning(held);
                    emit(Delta::Text(&secrets.mask_piece(&mut held.text, piece)));
                }
                Delta::Reasoning(piece) => {
                    emit(Delta::Reasoning(&secrets.mask_piece(&mut held.reasoning, piece)));
                }
                Delta::Call { index, name, arguments } => {
                    let (name, arguments) = (&secrets.mask(name), &secrets.mask(arguments));
                    emit(Delta::Call { index, name, arguments });
                }
                Delta::Restart => {
                    *held = Held::default();
                    emit(delta);
                }
                _ => emit(delta),
            }
        };
        let mut screened = request;
        if request.deltas.is_some() {
            screened.deltas = Some(&take);
        }
        let mut reply = self.inner.complete(screened).await?;
        let held = &mut *held.lock();
        end_reasoning(held);
        emit(Delta::Text(&secrets.mask(&held.text)));
        reply.mask(secrets);
        let ids = reply.calls.iter_mut().map(|call| &mut call.id);
        ids.chain(&mut reply.warnings).for_each(|text| secrets.mask_string(text));
        Ok(reply)
    }

    fn info(&self) -> ModelInfo {
        self.inner.info()
    }
}
