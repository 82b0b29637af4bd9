//! What a turn of a stored thread costs late in the thread, and in a full store.
//!
//! Each case takes the turns that it compares in alternation, so a busy machine slows both alike.

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use korch::prelude::*;
use korch::{ModelRequest, Reply};
use korch_workload::cpu_seconds;

use super::Trial;
use super::comparison::{Comparison, Sample};
use super::stage::{model, prose, swarm, worker};

/// The turn that others are compared with.
const EARLY_TURN: usize = 20;
const MESSAGE_BYTES: usize = 200;
/// In tokens. It is full before the early turn, so that requests are as large there as later.
const SMALL_WINDOW: u64 = 2_000;

#[derive(Clone, Copy, Default)]
struct Setup {
    context_window: Option<u64>,
    /// Whether each timed turn has a new store handle and swarm, as in another process.
    is_cold: bool,
}

impl Setup {
    /// Each reply starts with the number of messages that the model was sent.
    fn swarm(self, file: &Path) -> Result<Swarm> {
        let text = prose(MESSAGE_BYTES);
        let mut gateway = model(move |request: &ModelRequest<'_>| {
            Reply::say(format!("{} {text}", request.messages.len()))
        });
        gateway.context_window = self.context_window;
        Ok(swarm(gateway).add(worker("friend")).store(SqliteStore::open(file)?).build()?)
    }
}

struct Service {
    setup: Setup,
    file: PathBuf,
    swarm: Swarm,
}

impl Service {
    fn open(setup: Setup, file: PathBuf) -> Result<Self> {
        Ok(Self { swarm: setup.swarm(&file)?, setup, file })
    }

    /// Times one of the turns from half of `around` to one and a half times it. Once a thread has
    /// had them all, the next sample starts another.
    async fn sample(&self, name: &str, around: usize, number: usize) -> Result<Sample> {
        let thread = format!("{name}-{}", number / around);
        if number.is_multiple_of(around) {
            for _ in 0..around / 2 {
                send(&self.swarm, &thread).await?;
            }
        }
        let cold = self.setup.is_cold.then(|| self.setup.swarm(&self.file)).transpose()?;
        let sample = send(cold.as_ref().unwrap_or(&self.swarm), &thread).await?;
        let whole = 2 * (around / 2 + number % around) + 1;
        match self.setup.context_window {
            None => ensure!(sample.messages == whole, "history was cut"),
            Some(_) => ensure!(sample.messages < 2 * EARLY_TURN, "no summary was made"),
        }
        Ok(sample)
    }
}

async fn send(swarm: &Swarm, thread: &str) -> Result<Sample> {
    let message = prose(MESSAGE_BYTES);
    let (start, cpu_start) = (Instant::now(), cpu_seconds()?);
    let turn = swarm.thread(thread).label("user", thread).send(message).await?;
    let (seconds, cpu_s) = (start.elapsed().as_secs_f64(), cpu_seconds()? - cpu_start);
    let answer: String = turn.answer_as()?;
    let (messages, _) = answer.split_once(' ').context("the answer has no count")?;
    Ok(Sample { seconds, cpu_s, messages: messages.parse()? })
}

/// Takes so many early turns in one service, and as many around this turn in the other.
async fn compare(
    trial: &mut Trial,
    samples: usize,
    (early_service, late_service): (&Service, &Service),
    late_turn: usize,
) -> Result<()> {
    let (mut early, mut late) = (Vec::new(), Vec::new());
    let turns = async {
        for number in 0..samples {
            early.push(early_service.sample("early", EARLY_TURN, number).await?);
            late.push(late_service.sample("late", late_turn, number).await?);
        }
        Ok(())
    };
    trial.time(turns).await?;
    trial.comparison = Some(Comparison::of(early, late)?);
    Ok(())
}

async fn long_thread(trial: &mut Trial, setup: Setup) -> Result<()> {
    let service = Service::open(setup, trial.folder.join("runs.db"))?;
    compare(trial, trial.size, (&service, &service), trial.size).await
}

pub async fn late_turn(trial: &mut Trial) -> Result<()> {
    long_thread(trial, Setup::default()).await
}

pub async fn late_turn_cold(trial: &mut Trial) -> Result<()> {
    long_thread(trial, Setup { is_cold: true, ..Setup::default() }).await
}

pub async fn summarised_turn(trial: &mut Trial) -> Result<()> {
    long_thread(trial, Setup { context_window: Some(SMALL_WINDOW), is_cold: false }).await
}

pub async fn summarised_turn_cold(trial: &mut Trial) -> Result<()> {
    long_thread(trial, Setup { context_window: Some(SMALL_WINDOW), is_cold: true }).await
}

pub async fn many_threads(trial: &mut Trial) -> Result<()> {
    let empty = Service::open(Setup::default(), trial.folder.join("empty.db"))?;
    let full = Service::open(Setup::default(), trial.folder.join("full.db"))?;
    let fill = |number| {
        let swarm = full.swarm.clone();
        tokio::spawn(async move { send(&swarm, &format!("other-{number}")).await })
    };
    let filled = stream::iter(0..trial.size).map(fill).buffer_unordered(1000).err_into();
    filled.try_for_each(async |sample| sample.map(drop)).await?;
    compare(trial, trial.size.min(1000), (&empty, &full), EARLY_TURN).await
}
