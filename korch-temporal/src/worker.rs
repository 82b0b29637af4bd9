use std::sync::Arc;
use std::time::Duration;

use korch_core::Error;
use korch_swarm::Swarm;
use temporalio_common::worker::WorkerDeploymentOptions;
use temporalio_sdk::runtime::worker_tuner::{FixedSizeSlotSupplier, TunerHolder};
use temporalio_sdk::{Runtime, WorkerOptions};
use tokio_util::sync::CancellationToken;

use crate::activities::{Activities, BEATS};
use crate::client::Temporal;
use crate::dispatch::{Engine, Host};
use crate::error::failed;
use crate::local;
use crate::workflow::RunWorkflow;

const SECOND: Duration = Duration::from_secs(1);

/// Serves the runs of one swarm on a task queue. [`Temporal::worker`] makes one.
#[derive(Debug)]
#[must_use = "a worker does nothing until it serves"]
pub struct Worker {
    temporal: Temporal,
    host: Host,
    slots: usize,
    heartbeat_timeout: Duration,
    grace: Duration,
}

impl Temporal {
    /// A worker for this swarm on the task queue. One connection serves a queue with one worker at
    /// a time, so for more work at once give it more [slots](Worker::slots).
    ///
    /// # Errors
    /// `INVALID` unless the swarm's store is PostgreSQL.
    pub fn worker(&self, swarm: &Swarm) -> Result<Worker, Error> {
        Worker::new(self.clone(), swarm)
    }
}

impl Worker {
    fn new(temporal: Temporal, swarm: &Swarm) -> Result<Self, Error> {
        let host = Host::new(swarm)?;
        Ok(Self { temporal, host, slots: 100, heartbeat_timeout: 20 * SECOND, grace: 20 * SECOND })
    }

    /// Sets how many activations it works on at once, from 1 to 100,000. The default is 100.
    pub fn slots(self, slots: usize) -> Self {
        Self { slots: slots.clamp(1, 100_000), ..self }
    }

    /// Sets how long a worker may be silent before another takes its activations over, from a
    /// second to an hour. The default is 20 seconds.
    pub fn heartbeat_timeout(self, timeout: Duration) -> Self {
        Self { heartbeat_timeout: timeout.clamp(SECOND, 3600 * SECOND), ..self }
    }

    /// Sets how long the steps in flight have to finish at a shutdown. A side effect that is cut
    /// off after that will be in doubt. The default is 20 seconds.
    pub fn grace(self, grace: Duration) -> Self {
        Self { grace, ..self }
    }

    /// Gives every run a value that handlers, hooks and agents find by its type.
    pub fn with<T: Send + Sync + 'static>(self, value: T) -> Self {
        Self { host: self.host.with(value), ..self }
    }

    /// Works until `shutdown` is ready, then lets the steps in flight finish and leaves the rest to
    /// other workers. Dropping the future begins the same shutdown, without waiting for it.
    ///
    /// # Errors
    /// `ENGINE_FAILED` if Temporal refuses the worker. An outage of either server is waited out.
    pub async fn serve(self, shutdown: impl Future<Output = ()>) -> Result<(), Error> {
        self.host.check_values()?;
        let stop = CancellationToken::new();
        let _stop_when_dropped = stop.clone().drop_guard();
        let stopped = stop.clone();
        // Workflows are not `Send`, so they get a thread. Activities run on the caller's runtime.
        let mut thread = local::spawn(move || self.work(stopped));
        let ended = tokio::select! {
            ended = &mut thread => ended,
            () = shutdown => {
                stop.cancel();
                thread.await
            }
        };
        ended.map_err(|why| failed("the worker has ended", &why))?.unwrap_or(Ok(()))
    }

    async fn work(self, stop: CancellationToken) -> Result<(), Error> {
        let Self { temporal, host, slots, heartbeat_timeout, grace } = self;
        let (host, refused) = (Arc::new(host), "the worker cannot start");
        let tuner = TunerHolder::builder()
            .activity_task_slot_supplier(FixedSizeSlotSupplier::new(slots))
            .workflow_task_slot_supplier(FixedSizeSlotSupplier::new(100))
            .local_activity_task_slot_supplier(FixedSizeSlotSupplier::new(1))
            .nexus_task_slot_supplier(FixedSizeSlotSupplier::new(1));
        let build = concat!("korch-", env!("CARGO_PKG_VERSION"));
        let options = WorkerOptions::new(temporal.queue())
            .register_activities(Activities {
                host: host.clone(),
                engine: Box::new(temporal.clone()),
                grace,
            })
            .register_workflow_with_factory(move || RunWorkflow::new(heartbeat_timeout))
            .map_err(|why| failed(refused, &why))?
            .deployment_options(WorkerDeploymentOptions::from_build_id(build.into()))
            .tuner(tuner.build())
            .max_heartbeat_throttle_interval(heartbeat_timeout / BEATS)
            .sticky_queue_schedule_to_start_timeout(3 * SECOND)
            .graceful_shutdown_period(Duration::ZERO)
            .build();
        let runtime =
            Runtime::from_current_tokio(Default::default()).map_err(|why| failed(refused, &why))?;
        let mut worker = temporalio_sdk::Worker::new(&runtime, temporal.client.clone(), options)
            .map_err(|why| failed(refused, &why))?;
        let shut_down = worker.shutdown_handle();
        let relay = async {
            stop.run_until_cancelled(host.relay(&temporal)).await;
            shut_down();
            // Activities have ended by then, and the SDK would wait for a server that is away.
            tokio::time::sleep(grace.saturating_add(5 * SECOND)).await;
        };
        tokio::select! {
            ran = worker.run() => ran.map_err(|why| failed("Temporal has ended the worker", &why)),
            () = relay => Ok(()),
        }
    }
}
