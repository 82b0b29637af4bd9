use korch_core::{
    Delta, ModelError, ModelErrorKind, ModelGateway, ModelInfo, ModelRequest, Reply, async_trait,
};

use super::retry::is_passing;

/// Asks a spare model when the first has a passing fault, is unavailable or has spent its credit.
///
/// Every request goes to the first model first. A fault of the request or the set-up, such as a
/// wrong key, is not hidden behind the spare.
#[derive(Debug)]
#[must_use]
pub struct Fallback<G, S> {
    first: G,
    spare: S,
}

impl<G, S> Fallback<G, S> {
    /// `first`, and `spare` when that fails.
    pub fn new(first: G, spare: S) -> Self {
        Self { first, spare }
    }
}

#[async_trait]
impl<G: ModelGateway, S: ModelGateway> ModelGateway for Fallback<G, S> {
    async fn complete(&self, request: ModelRequest<'_>) -> Result<Reply, ModelError> {
        let fault = match self.first.complete(request).await {
            Err(fault) if another_model_may_help(&fault) => fault,
            settled => return settled,
        };
        let (first, spare) = (self.first.info().name, self.spare.info().name);
        tracing::warn!(agent = request.agent, "{fault}; falling back on `{spare}`");
        request.emit(Delta::Restart);
        match self.spare.complete(request).await {
            Ok(mut reply) => {
                reply.warnings.push(format!("model `{first}` failed, so `{spare}` was asked"));
                Ok(reply)
            }
            Err(mut error) => {
                error.message = format!("{fault}; then its fallback failed: {error}");
                Err(error)
            }
        }
    }

    fn info(&self) -> ModelInfo {
        let (mut info, spare) = (self.first.info(), self.spare.info());
        info.priced &= spare.priced;
        info.secrets.extend(spare.secrets);
        info
    }
}

fn another_model_may_help(error: &ModelError) -> bool {
    is_passing(error)
        || matches!(error.kind, ModelErrorKind::QuotaSpent | ModelErrorKind::Unavailable)
}
