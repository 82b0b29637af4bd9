//! Evals of many cases.

use anyhow::{Result, ensure};
use korch::evals::{Case, Eval, Expect};
use korch_workload::ANSWER;

use super::Trial;
use super::stage::{check_calls, counter, objective, prose};

fn cases(count: usize) -> impl Iterator<Item = Case> {
    (0..count).map(|number| {
        let case = Case::new(format!("case {number}")).objective(objective(2));
        let case = case.tool("orders", format!("1 {}", prose(100))).tool("orders", "0 orders");
        case.expect(Expect::new().contains(ANSWER).calls(["orders", "orders"]))
    })
}

async fn time(trial: &mut Trial, eval: Eval) -> Result<()> {
    // Earlier cases of this process may have left a count.
    check_calls(0).ok();
    let results = trial.time(async { Ok(eval.await?) }).await?;
    ensure!(results.scores.passed == trial.size, "{results}");
    check_calls(0)
}

pub async fn many_cases(trial: &mut Trial) -> Result<()> {
    time(trial, Eval::new(&counter().build()?, cases(trial.size))).await
}

pub async fn stored_cases(trial: &mut Trial) -> Result<()> {
    let swarm = counter().store(trial.store()?).build()?;
    time(trial, Eval::new(&swarm, cases(trial.size)).against(&swarm)).await
}
