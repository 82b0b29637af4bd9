//! A new run, from what its caller says and from the run that it follows.

use std::collections::BTreeMap;
use std::sync::Arc;

use korch_core::{Content, Context, Error, File, RunId};
use korch_journal::store::{RunSummary, check_id};
use korch_journal::{Client, Digest, InThread, Origin, Recording};

use crate::executor::Team;

/// About four million tokens, which is more than any model takes.
const MAX_OBJECTIVE_BYTES: usize = 16 << 20;
/// All binary files of an objective together, in bytes of Base64.
const MAX_FILE_BYTES: usize = 128 << 20;
const MAX_FILES: usize = 1000;

pub(super) type Labels = BTreeMap<String, String>;

/// What a caller says of a new run, checked and masked.
#[derive(Clone)]
pub(super) struct Draft {
    pub id: RunId,
    pub objective: Arc<Content>,
    context: Option<Context>,
    labels: Labels,
    pub is_rehearsal: bool,
    client: Option<Arc<Client>>,
}

pub(super) fn new_id(chosen: Option<RunId>) -> Result<RunId, Error> {
    match chosen {
        None => Ok(Digest::random().to_string().into()),
        Some(id) => check_id("run's id", &id).map(|()| id),
    }
}

fn check_size(objective: &Content) -> Result<(), Error> {
    let count = objective.files.len();
    if count > MAX_FILES {
        return Err(Error::invalid(format!(
            "the objective has {count} files, and may have {MAX_FILES}"
        )));
    }
    let all: usize = objective.files.iter().map(|file| file.data().len()).sum();
    let texts: usize = objective.files.iter().filter_map(File::text).map(str::len).sum();
    Error::check_size("the objective", objective.text.len() + texts, MAX_OBJECTIVE_BYTES)?;
    Error::check_size("the Base64 of the objective's files", all - texts, MAX_FILE_BYTES)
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
        if objective.text.trim().is_empty() && objective.files.is_empty() {
            return Err(Error::invalid("the objective is empty"));
        }
        check_size(&objective)?;
        let secrets = team.definition.registered.secrets();
        objective.mask(&secrets);
        team.check_objective(&objective)?;
        if let Some(context) = &mut context {
            context.mask(&secrets);
        }
        let objective = objective.into();
        Ok(Self { id, objective, context, labels, is_rehearsal: false, client: None })
    }

    pub fn with_client(mut self, team: &Team, client: Option<Box<Client>>) -> Result<Self, Error> {
        if let Some(mut client) = client {
            client.check()?;
            client.mask(&team.definition.registered.secrets());
            self.client = Some(client.into());
        }
        Ok(self)
    }

    /// The run's first record, and its labels. It has the context and the labels of the run that it
    /// follows, but for those that it is given; an empty value takes a label away.
    pub fn begin(
        self,
        team: &Team,
        after: Option<&RunSummary>,
        thread: Option<Arc<InThread>>,
    ) -> Result<(Recording, Labels), Error> {
        let Self { id, objective, context, mut labels, is_rehearsal, client } = self;
        if let Some(after) = after {
            labels = after.labels.clone().into_iter().chain(labels).collect();
        }
        if after.is_some() || thread.is_some() {
            labels.retain(|_, value| !value.is_empty());
        }
        let context = context.or_else(|| after.map(|it| it.context.clone())).unwrap_or_default();
        team.check_context(&context)?;
        team.check_labels(&labels)?;
        let origin = Origin {
            nonce: Digest::random(),
            after: after.map(|run| run.run_id.clone()),
            forked_from: None,
            objective,
            context,
            thread,
            client,
            is_rehearsal,
        };
        Ok((Recording::begin(id, origin.into()), labels))
    }
}
