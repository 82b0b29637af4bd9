//! The results for a person to read.

use std::fmt::{self, Formatter};

use korch_core::{Usage, visible};

use crate::results::{CaseScore, Results, Scores};

/// A name or a message on one line, so that it cannot pass for a row.
fn line(text: &str) -> String {
    visible(text).replace('\n', "\\n").replace('\t', " ")
}

fn write_rows(f: &mut Formatter<'_>, rows: &[Vec<String>]) -> fmt::Result {
    const MAX_WIDTH: usize = 48;
    let width = |column: usize| {
        let cells = rows.iter().filter_map(|row| row.get(column));
        cells.map(|cell| cell.chars().count().min(MAX_WIDTH)).max().unwrap_or_default()
    };
    let widths: Vec<_> = (0..rows.first().map_or(0, Vec::len)).map(width).collect();
    for row in rows {
        let cells: String =
            row.iter().zip(&widths).map(|(it, width)| format!("{it:width$}  ")).collect();
        writeln!(f, "{}", cells.trim_end())?;
    }
    Ok(())
}

fn cost(usage: Usage) -> String {
    match usage.cost_usd {
        0.0 => format!("{} tokens", usage.total_tokens()),
        dollars => format!("${dollars:.4}"),
    }
}

fn time(ms: u64) -> String {
    format!("{:.1}s", ms as f64 / 1000.0)
}

fn cells(case: &CaseScore) -> [String; 3] {
    [format!("{}/{}", case.passed, case.runs), cost(case.usage()), time(case.ms())]
}

impl Results {
    /// Whether the swarm is better than the other, with the interval, as a sentence.
    pub fn conclusion(&self) -> Option<String> {
        let (other, difference) = self.against.as_ref().zip(self.difference)?;
        let (own, other) = (line(&self.scores.swarm), line(&other.swarm));
        let finding = match (difference.is_better(), difference.is_worse()) {
            (true, _) => format!("{own} is better than {other}"),
            (_, true) => format!("{own} is worse than {other}"),
            _ => "The difference may be only noise".into(),
        };
        let [mean, low, high] =
            [difference.mean, difference.low, difference.high].map(|it| it * 100.0);
        Some(format!("{finding}: {mean:+.1} points (95% interval {low:+.1} to {high:+.1})"))
    }

    /// How the swarm did, and then the other one, if there is one.
    pub fn sides(&self) -> impl Iterator<Item = &Scores> {
        [&self.scores].into_iter().chain(&self.against)
    }

    fn write_cases(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let headings = self.sides().flat_map(|it| [line(&it.swarm), "cost".into(), "time".into()]);
        let mut rows = vec![["case".into(), String::new()].into_iter().chain(headings).collect()];
        for (position, case) in self.scores.cases.iter().enumerate() {
            let other = self.against.as_ref().and_then(|other| other.cases.get(position));
            let verdict = case.verdict(other);
            let cells = [case].into_iter().chain(other).flat_map(cells);
            rows.push([line(&case.name), verdict.into()].into_iter().chain(cells).collect());
        }
        let totals = self
            .sides()
            .flat_map(|it| [format!("{}/{}", it.passed, it.runs), cost(it.usage), time(it.ms)]);
        rows.push(["all".into(), String::new()].into_iter().chain(totals).collect());
        write_rows(f, &rows)
    }

    /// Those of each case's first try that failed.
    fn write_failures(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for case in &self.scores.cases {
            if let Some(failed) = case.tries.iter().find(|it| !it.failures.is_empty()) {
                writeln!(f, "\n{} (run {}):", line(&case.name), failed.run_id)?;
                failed.failures.iter().try_for_each(|why| writeln!(f, "    {}", line(why)))?;
            }
        }
        Ok(())
    }
}

impl fmt::Display for Results {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.write_cases(f)?;
        self.write_failures(f)?;
        writeln!(f)?;
        for warning in &self.warnings {
            writeln!(f, "warning: {}", line(warning))?;
        }
        for side in self.sides() {
            write!(f, "{}: {} of {} tries passed", line(&side.swarm), side.passed, side.runs)?;
            if side.unanswered > 0 {
                write!(f, "; calls with no answer: {}", side.unanswered)?;
            }
            if side.judge_usage != Usage::default() {
                write!(f, "; the judge cost {}", cost(side.judge_usage))?;
            }
            writeln!(f)?;
        }
        if let Some(conclusion) = self.conclusion() {
            writeln!(f, "{conclusion}")?;
        }
        write!(f, "eval {}", line(&self.id))
    }
}
