//! A new run, from what its caller says and from the run that it follows.

use std::collections::BTreeMap;
use std::sync::Arc;

use korch_core::{Content, Context, Error, RunId};
use korch_journal::store::{RunSummary, check_id};
use korch_journal::{Digest, InThread, Origin, Recording};

use crate::executor::Team;

/// About four million tokens, which is more than any model takes.
const MAX_OBJECTIVE_BYTES: usize = 16 << 20;
/// All images of an objective together, in bytes of Base64.
const MAX_IMAGE_BYTES: usize = 128 << 20;

pub(super) type Labels = BTreeMap<String, String>;

/// What a caller says of a new run, checked and masked.
#[derive(Clone)]
pub(super) struct Draft {
    pub id: RunId,
    pub objective: Arc<Content>,
    context: Option<Context>,
    labels: Labels,
}

pub(super) fn new_id(chosen: Option<RunId>) -> Result<RunId, Error> {
    match chosen {
        None => Ok(Digest::random().to_string().into()),
        Some(id) => check_id("run's id", &id).map(|()| id),
    }
}

impl Draft {
    pub fn new(
        team: &Team,
        id: Option<RunId>,
        mut objective: Content,
        mut context: Option<Context>,
        labels: Labels,
    ) -> Result<Self, Error> {
        let id = new_id(id)?;
        if objective.text.trim().is_empty() && objective.images.is_empty() {
            return Err(Error::invalid("the objective is empty"));
        }
        Error::check_size("the objective", objective.text.len(), MAX_OBJECTIVE_BYTES)?;
        let images = objective.images.iter().map(|image| image.base64().len()).sum();
        Error::check_size("the Base64 of the objective's images", images, MAX_IMAGE_BYTES)?;
        let secrets = team.definition.registered.secrets();
        objective.mask(&secrets);
        team.check_objective(&objective)?;
        if let Some(context) = &mut context {
            context.mask(&secrets);
        }
        Ok(Self { id, objective: objective.into(), context, labels })
    }

    /// The run's first record, and its labels. It has the context and the labels of the run that it
    /// follows, but for those that it is given; an empty value takes a label away.
    pub fn begin(
        self,
        team: &Team,
        after: Option<&RunSummary>,
        thread: Option<Arc<InThread>>,
    ) -> Result<(Recording, Labels), Error> {
        let Self { id, objective, context, mut labels } = self;
        if let Some(after) = after {
            labels = after.labels.clone().into_iter().chain(labels).collect();
        }
        if after.is_some() || thread.is_some() {
            labels.retain(|_, value| !value.is_empty());
        }
        let context = context.or_else(|| after.map(|it| it.context.clone())).unwrap_or_default();
        team.check_context(&context)?;
        team.settings.capabilities.iter().try_for_each(|it| it.check(&labels))?;
        let origin = Origin {
            nonce: Digest::random(),
            after: after.map(|run| run.run_id.clone()),
            forked_from: None,
            objective,
            context,
            thread,
        };
        Ok((Recording::begin(id, origin.into()), labels))
    }
}
