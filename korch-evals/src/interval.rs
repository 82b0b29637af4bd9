//! Tells a difference from noise.

use serde::{Deserialize, Serialize};

/// By how much one pass rate is above another, from -1 to 1, with a 95% interval.
///
/// The interval is about cases like these, not only these. So the tries of one case count as one
/// piece of evidence, and fewer than six cases prove nothing however often they are tried.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Difference {
    /// The difference that was measured.
    pub mean: f64,
    /// The interval's lower end.
    pub low: f64,
    /// Its upper end.
    pub high: f64,
}

impl Difference {
    /// A paired t interval, after one case that got better and one that got worse are added, as in
    /// Bonett and Price's for paired proportions. Without them, cases that agree would give it no width.
    pub(crate) fn of(cases: &[f64]) -> Self {
        let sum: f64 = cases.iter().sum();
        let mean = sum / cases.len().max(1) as f64;
        if cases.len() < 2 {
            return Self { mean, low: -1.0, high: 1.0 };
        }
        let count = cases.len() as f64 + 2.0;
        let centre = sum / count;
        let squares: f64 = cases.iter().chain(&[-1.0, 1.0]).map(|it| (it - centre).powi(2)).sum();
        let margin = t_quantile(cases.len() - 1) * (squares / (count - 1.0) / count).sqrt();
        Self { mean, low: (centre - margin).max(-1.0), high: (centre + margin).min(1.0) }
    }

    /// Whether the swarm is better than the other, beyond noise.
    pub fn is_better(&self) -> bool {
        self.low > 0.0
    }

    /// Whether it is worse, beyond noise.
    pub fn is_worse(&self) -> bool {
        self.high < 0.0
    }
}

/// Student's t at 97.5%: a table where the Cornish-Fisher series is off by over 0.001.
fn t_quantile(degrees: usize) -> f64 {
    match degrees {
        0 | 1 => 12.706,
        2 => 4.303,
        3 => 3.182,
        4 => 2.776,
        _ => [1.5895, 2.5558, 2.8225, 2.3723, 1.959_964]
            .iter()
            .fold(0.0, |sum, term| sum / degrees as f64 + term),
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn quantiles_are_those_of_the_tables() {
        for (degrees, t) in [(5, 2.571), (10, 2.228), (19, 2.093), (1000, 1.962)] {
            assert!((t_quantile(degrees) - t).abs() < 0.001, "{degrees}");
        }
    }

    #[test]
    fn it_takes_six_cases_to_prove_anything_as_in_the_sign_test() {
        assert!(!Difference::of(&[1.0; 5]).is_better() && Difference::of(&[1.0; 6]).is_better());
        assert!(Difference::of(&[-1.0; 6]).is_worse() && Difference::of(&[0.0; 20]).high > 0.1);
    }

    #[test]
    fn the_interval_covers_the_truth_for_few_cases_and_for_repeats() {
        const EVALS: usize = 1000;
        let mut random = StdRng::seed_from_u64(23);
        // Two kinds of case: the share of the first, and each kind's pass rates on the two swarms.
        for (share, first, second) in [
            (1.0, (0.5, 0.5), (0.0, 0.0)),
            (1.0, (0.9, 0.6), (0.0, 0.0)),
            (1.0, (0.98, 0.02), (0.0, 0.0)),
            (0.5, (1.0, 0.0), (0.0, 1.0)),
            (0.15, (1.0, 0.0), (1.0, 1.0)),
            (0.3, (0.2, 0.7), (0.95, 0.9)),
        ] {
            let truth: f64 = share * (first.0 - first.1) + (1.0 - share) * (second.0 - second.1);
            for (cases, repeat) in [(1, 5), (3, 1), (6, 1), (10, 5), (20, 1), (20, 3), (60, 1)] {
                let mut case = || {
                    let (own, other) = if random.random_bool(share) { first } else { second };
                    let mut passes =
                        |rate| (0..repeat).filter(|_| random.random_bool(rate)).count();
                    (passes(own) as f64 - passes(other) as f64) / f64::from(repeat)
                };
                let covered = (0..EVALS).filter(|_| {
                    let found = Difference::of(&(0..cases).map(|_| case()).collect::<Vec<_>>());
                    (found.low..=found.high).contains(&truth)
                });
                // 95%, less three standard errors of this simulation.
                let covered = covered.count();
                assert!(covered >= 930, "{covered} for {cases} x {repeat} of {first:?}");
            }
        }
    }
}
