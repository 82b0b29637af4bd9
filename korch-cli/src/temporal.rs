//! `--temporal`. A build without the feature knows the option, and says how to get it.

use korch::{Launch, Runs, Thread};

use crate::exit::Failure;
use crate::store::StoreChoice;

/// The options of a command that can use Temporal.
#[derive(clap::Args)]
#[command(next_help_heading = "Temporal")]
pub struct TemporalChoice {
    /// Use the Temporal server at this host:port; needs a PostgreSQL store. Namespace, TLS and API
    /// key come from Temporal's own variables and profile
    #[arg(long = "temporal", value_name = "ADDRESS")]
    address: Option<String>,
    /// The task queue; all its workers serve one swarm [default: $TEMPORAL_TASK_QUEUE, else korch]
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    task_queue: Option<String>,
}

#[cfg(feature = "temporal")]
pub use korch::temporal::Temporal;

#[cfg(not(feature = "temporal"))]
pub enum Temporal {}

/// Where runs are carried out: on Temporal, or in this process.
pub struct Placement(Option<Temporal>);

impl Placement {
    pub fn launch(&self, launch: Launch) -> Launch {
        match &self.0 {
            #[cfg(feature = "temporal")]
            Some(temporal) => launch.on(temporal.clone()),
            _ => launch,
        }
    }

    pub fn thread(&self, thread: Thread) -> Thread {
        match &self.0 {
            #[cfg(feature = "temporal")]
            Some(temporal) => thread.on(temporal.clone()),
            _ => thread,
        }
    }
}

impl TemporalChoice {
    pub fn is_chosen(&self) -> bool {
        self.address.is_some()
    }

    /// The store, whose hints on how to resume name this server too.
    pub fn hinting(&self, store: &StoreChoice) -> StoreChoice {
        let options = [("--temporal", &self.address), ("--task-queue", &self.task_queue)];
        let given =
            options.into_iter().filter_map(|(name, value)| Some([name.into(), value.clone()?]));
        store.resuming_with(given.flatten().collect())
    }

    /// Connects if `--temporal` was given.
    pub async fn placement(&self, runs: &Runs) -> Result<Placement, Failure> {
        let temporal = match (&self.address, &self.task_queue) {
            (Some(_), _) => Some(self.connect(runs).await?),
            (None, Some(_)) => {
                return Err(Failure::refused("--task-queue needs --temporal ADDRESS"));
            }
            (None, None) => None,
        };
        Ok(Placement(temporal))
    }

    /// Connects to the given server, or else to that of Temporal's own settings.
    #[cfg(feature = "temporal")]
    pub async fn connect(&self, runs: &Runs) -> Result<Temporal, Failure> {
        if runs.store().shared().is_none() {
            return Err(Failure::refused(
                "on Temporal, all processes share one store: give --store postgres://...",
            ));
        }
        let connect = async {
            match &self.address {
                Some(address) => Temporal::connect(address).await,
                None => Temporal::from_env().await,
            }
        };
        let temporal = crate::interrupt::unless_stopped(connect).await??;
        Ok(self.task_queue.iter().fold(temporal, Temporal::task_queue))
    }

    #[cfg(not(feature = "temporal"))]
    pub async fn connect(&self, _: &Runs) -> Result<Temporal, Failure> {
        Err(Failure::refused(
            "this korch was built without Temporal: build it with `--features temporal`",
        ))
    }
}
