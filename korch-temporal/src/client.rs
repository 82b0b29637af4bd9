use std::fmt;
use std::sync::Arc;

use korch_core::{Error, ErrorCode, async_trait};
use korch_swarm::executor::{ActiveRun, Executor, Team};
use temporalio_client::errors::{WorkflowInteractionError, WorkflowStartError};
use temporalio_client::grpc::WorkflowService;
use temporalio_client::tonic::{Code, IntoRequest};
use temporalio_client::{
    Client, ClientOptions, ConnectionOptions, NamespacedClient, WorkflowExecutionStatus,
    WorkflowStartOptions,
};
use temporalio_common::envconfig::load_client_config_profile;
use temporalio_common::protos::temporal::api::enums::v1::TaskQueueType;
use temporalio_common::protos::temporal::api::taskqueue::v1::TaskQueue;
use temporalio_common::protos::temporal::api::workflowservice::v1::{
    DescribeNamespaceRequest, DescribeTaskQueueRequest,
};

use crate::dispatch::{Dispatch, Engine, Job};
use crate::error::{explain, failed};
use crate::workflow::{RunWorkflow, Start};

/// A Temporal namespace and one task queue in it. Give it to
/// [`Launch::on`](korch_swarm::Launch::on) to submit a run, or make a [`Worker`](crate::Worker) of it.
/// Clones share the connection.
#[derive(Clone)]
pub struct Temporal {
    pub(crate) client: Client,
    queue: String,
}

impl Temporal {
    /// Connects to the server at this `host:port`, with all else as [`from_env`](Self::from_env).
    ///
    /// # Errors
    /// `INVALID` for a mistake in the settings; `ENGINE_FAILED` if the server does not answer, or
    /// does not have the namespace.
    pub async fn connect(address: &str) -> Result<Self, Error> {
        Self::connect_to(Some(address)).await
    }

    /// Connects as Temporal's own tools do: by the profile in `temporal.toml`, and by
    /// `TEMPORAL_ADDRESS`, `TEMPORAL_NAMESPACE`, `TEMPORAL_API_KEY` and the `TEMPORAL_TLS` variables.
    /// The task queue is `TEMPORAL_TASK_QUEUE`, or else `korch`.
    ///
    /// # Errors
    /// As [`connect`](Self::connect).
    pub async fn from_env() -> Result<Self, Error> {
        Self::connect_to(None).await
    }

    async fn connect_to(address: Option<&str>) -> Result<Self, Error> {
        let invalid = |why| {
            Error::new(ErrorCode::Invalid, format!("Temporal's settings cannot be used: {why}"))
        };
        let mut profile = load_client_config_profile(Default::default(), None).map_err(invalid)?;
        profile.address = address.map(|address| address.trim().into()).or(profile.address);
        let namespace = profile.namespace.clone().unwrap_or_else(|| "default".into());
        let options = ConnectionOptions::try_from(profile).map_err(invalid)?;
        let place = options.target.origin().ascii_serialization();

        // The SDK takes the process's default, and panics if two are compiled in and none is set.
        rustls::crypto::aws_lc_rs::default_provider().install_default().ok();
        let client = Client::connect(options, ClientOptions::new(&namespace).build()).await;
        let client = client
            .map_err(|why| failed(&format!("Temporal at {place} cannot be reached"), &why))?;
        let request =
            DescribeNamespaceRequest { namespace: namespace.clone(), ..Default::default() };
        match client.clone().describe_namespace(request.into_request()).await {
            Err(status) if status.code() == Code::NotFound => Err(Error::new(
                ErrorCode::EngineFailed,
                format!("Temporal at {place} has no namespace `{namespace}`"),
            )),
            _ => Ok(client.into()),
        }
    }

    /// Sets the task queue. All workers of one queue serve the same swarm.
    #[must_use]
    pub fn task_queue(self, name: impl Into<String>) -> Self {
        Self { queue: name.into(), ..self }
    }

    async fn has_workers(&self, queue: &str) -> bool {
        let request = DescribeTaskQueueRequest {
            namespace: self.client.namespace(),
            task_queue: Some(TaskQueue { name: queue.into(), ..Default::default() }),
            task_queue_type: TaskQueueType::Workflow.into(),
            ..Default::default()
        };
        let described = self.client.clone().describe_task_queue(request.into_request()).await;
        !described.is_ok_and(|queue| queue.get_ref().pollers.is_empty())
    }
}

/// For a client that the program has set up itself.
impl From<Client> for Temporal {
    fn from(client: Client) -> Self {
        let queue = std::env::var("TEMPORAL_TASK_QUEUE").ok().filter(|name| !name.is_empty());
        Self { client, queue: queue.unwrap_or_else(|| "korch".into()) }
    }
}

#[async_trait]
impl Executor for Temporal {
    fn accepts(&self, team: &Arc<Team>) -> Result<(), Error> {
        Dispatch(self.clone()).accepts(team)
    }

    async fn submit(&self, run: &ActiveRun) -> Result<(), Error> {
        Dispatch(self.clone()).submit(run).await
    }

    async fn follow(&self, run: &ActiveRun) -> Result<(), Error> {
        Dispatch(self.clone()).follow(run).await
    }
}

#[async_trait]
impl Engine for Temporal {
    fn queue(&self) -> &str {
        &self.queue
    }

    async fn wake(&self, job: &Job, has_news: bool) -> Result<(), Error> {
        let options = WorkflowStartOptions::new(job.queue(), job.ticket().name()).build();
        let (client, start) = (&self.client, Start { job: job.clone(), has_news });
        let started = if has_news {
            client
                .signal_with_start_workflow(
                    RunWorkflow::run,
                    start,
                    RunWorkflow::decided,
                    (),
                    options,
                )
                .await
        } else {
            client.start_workflow(RunWorkflow::run, start, options).await
        };
        match started {
            Ok(_) | Err(WorkflowStartError::AlreadyStarted { .. }) => Ok(()),
            Err(why) => Err(failed("Temporal did not take the run", &why)),
        }
    }

    async fn check(&self, job: &Job) -> Result<Option<String>, Error> {
        let workflow = self.client.get_workflow_handle::<RunWorkflow>(job.ticket().name());
        let described = match workflow.describe(Default::default()).await {
            Err(WorkflowInteractionError::NotFound(_)) => {
                return self.wake(job, true).await.map(|()| None);
            }
            described => described.map_err(|why| failed("Temporal cannot be asked", &why))?,
        };
        if described.status() != WorkflowExecutionStatus::Running {
            let why = workflow.get_result(Default::default()).await.err();
            return Ok(why.map(|why| format!("Temporal has given the run up: {}", explain(&why))));
        }
        let pending = &described.raw().pending_activities;
        if pending.is_empty() && !self.has_workers(job.queue()).await {
            tracing::warn!("the run waits for a worker on the task queue `{}`", job.queue());
        }
        Ok(None)
    }
}

impl fmt::Debug for Temporal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Temporal")
            .field("namespace", &self.client.namespace())
            .field("task_queue", &self.queue)
            .finish_non_exhaustive()
    }
}
