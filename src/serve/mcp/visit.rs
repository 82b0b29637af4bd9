//! Whose runs a request starts, and which it can reach.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

use super::SwarmService;
use crate::journal::Digest;
use crate::store::RunSummary;
use crate::{Decision, Error, ErrorCode, Launch, Pause, Question, Signed};

/// The label that holds a digest of the user for whom a run was started. `user` is the program's to set,
/// and two ids can be masked to the same text.
const SERVED_TO: &str = "served_to";

/// What the service needs of a visitor.
#[derive(Clone)]
pub(super) struct Visit {
    user: String,
    labels: BTreeMap<String, String>,
    context: Option<Value>,
    may_decide: Arc<dyn Fn(&Pause) -> bool + Send + Sync>,
}

impl Visit {
    fn mark(&self) -> String {
        Digest::of(&self.user).to_string()
    }
}

impl SwarmService {
    /// The service for many users, at the root of a router to nest. The host says whose request it is.
    /// Each user's runs have their labels and context, and no other user can reach them. A user is
    /// asked for approvals only if they [may approve](crate::serve::Visitor::may_approve).
    ///
    /// The runs are those of the service's own swarm, and stop at its [`shutdown`](Self::shutdown).
    #[cfg(feature = "serve")]
    pub fn router(&self, host: &crate::serve::Host) -> axum::Router {
        let host = host.clone();
        let identify = async |host: crate::serve::Host, request| {
            let visitor = host.identify(request).await?;
            let visit = Visit {
                user: visitor.user().into(),
                labels: visitor.labels().clone(),
                context: visitor.run_context()?.cloned(),
                may_decide: Arc::new({
                    let visitor = visitor.clone();
                    move |pause| visitor.may_decide(pause)
                }),
            };
            Ok::<_, crate::serve::Refusal>(
                crate::mcp::server::Caller::new(visitor.user()).with(visit),
            )
        };
        self.server().into_router_for(move |request| {
            let caller = identify(host.clone(), request);
            async { caller.await.map_err(|refusal| (refusal.status, refusal.message)) }
        })
    }

    pub(super) fn visited_by(&self, visit: Option<&Visit>) -> Self {
        Self { visit: visit.cloned(), ..self.clone() }
    }

    pub(super) fn user(&self) -> Option<&str> {
        self.visit.as_ref().map(|visit| &*visit.user)
    }

    /// A client with no visitor has the server's own token.
    pub(super) fn may_decide(&self, pause: &Pause) -> bool {
        self.visit.as_ref().map_or(pause.needs_person(), |visit| (visit.may_decide)(pause))
    }

    /// The pause as its person is asked it. Advice on the rules is for whoever can change them.
    pub(super) fn question(&self, pause: &Pause) -> Question {
        super::ask::question(pause, pause.advice.as_ref().filter(|_| self.visit.is_none()))
    }

    pub(super) fn signed(&self, decision: Decision) -> Signed {
        match self.user() {
            Some(user) => decision.by(user),
            None => decision.into(),
        }
    }

    /// Gives a new run all that makes it this service's and this user's.
    pub(super) fn claim(&self, mut launch: Launch) -> Launch {
        if let Some(visit) = &self.visit {
            launch = visit.labels.iter().fold(launch, |it, (name, value)| it.label(name, value));
            launch = visit.context.iter().fold(launch, Launch::context);
            launch = launch.label(SERVED_TO, visit.mark());
        }
        self.labels.iter().fold(launch, |it, (name, value)| it.label(name, value))
    }

    /// The run of this id, unless there is none or it is another service's or another user's.
    pub(super) async fn own_run(&self, run: &str) -> Result<Option<RunSummary>, Error> {
        let swarm = self.swarm();
        let summary = match swarm.runs()?.summary(run).await {
            Err(error) if error.code == ErrorCode::RunNotFound => return Ok(None),
            summary => summary?,
        };
        let secrets = swarm.secrets();
        let has = |name: &str, value: Option<&str>| {
            let stored = summary.labels.get(&*secrets.mask(name)).map(String::as_str);
            stored == value.map(|value| secrets.mask(value)).as_deref()
        };
        let is_own = has(SERVED_TO, self.visit.as_ref().map(Visit::mark).as_deref())
            && self.labels.iter().all(|(name, value)| has(name, Some(value)));
        Ok(is_own.then_some(summary))
    }

    /// An error as this caller may hear it. What has failed within the server is not for a visitor.
    pub(super) fn told(&self, mut error: Error) -> Error {
        if self.visit.is_some() && error.code.http_status() >= 500 {
            tracing::error!(%error, "a request has failed");
            error.message = "the server has failed; its log says why".into();
        }
        error
    }
}
