//! Late turns or calls beside early ones, for a cost that must stay flat.

use anyhow::{Context, Result};
use serde::Serialize;

#[derive(Serialize)]
pub struct Comparison {
    early: Summary,
    late: Summary,
}

#[derive(Serialize)]
struct Summary {
    median_s: f64,
    mean_s: f64,
    /// Of the whole process. No wait for the disk, or for a core, hides a difference in it.
    mean_cpu_s: f64,
    /// In the mean request.
    messages: usize,
}

pub struct Sample {
    pub seconds: f64,
    pub cpu_s: f64,
    pub messages: usize,
}

impl Comparison {
    pub fn of(early: Vec<Sample>, late: Vec<Sample>) -> Result<Self> {
        Ok(Self { early: Summary::of(early)?, late: Summary::of(late)? })
    }
}

impl Summary {
    fn of(mut samples: Vec<Sample>) -> Result<Self> {
        samples.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
        let count = samples.len();
        Ok(Self {
            median_s: samples.get(count / 2).context("nothing was timed")?.seconds,
            mean_s: samples.iter().map(|it| it.seconds).sum::<f64>() / count as f64,
            mean_cpu_s: samples.iter().map(|it| it.cpu_s).sum::<f64>() / count as f64,
            messages: samples.iter().map(|it| it.messages).sum::<usize>() / count,
        })
    }
}
