//! Values as the tables hold them.

use korch_core::Usage;
use korch_journal::store::{IndexKey, RunSummary};
use serde::de::DeserializeOwned;
use tokio_postgres::Row;

use crate::fault::Fault;

/// Stands for NUL, which no column of text can hold. JSON has an escape of its own.
const NUL: &str = "\u{1}0";

pub(crate) fn escape(text: &str) -> String {
    text.replace('\0', NUL)
}

pub(crate) fn unescape(text: &str) -> String {
    text.replace(NUL, "\0")
}

pub(crate) fn bigint(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

pub(crate) fn keys<'a>(keys: impl IntoIterator<Item = &'a IndexKey>) -> Vec<&'a [u8]> {
    keys.into_iter().map(|key| key.0.as_slice()).collect()
}

/// The `search` column.
pub(crate) fn search(run: &RunSummary) -> [String; 2] {
    [run.run_id.as_str(), &run.objective].map(|text| escape(text).to_ascii_lowercase())
}

pub(crate) fn count(row: &Row, column: &str) -> Result<usize, Fault> {
    Ok(row.try_get::<_, i64>(column)?.try_into().unwrap_or_default())
}

pub(crate) fn json<T: DeserializeOwned>(row: &Row, column: &str) -> Result<T, Fault> {
    Ok(serde_json::from_str(row.try_get(column)?)?)
}

/// The `usage` column, whose `numeric`s travel as text. They are whole, so the server's sums are exact.
pub(crate) fn usage(usage: &Usage) -> Vec<String> {
    let nanodollars = (usage.cost_usd * 1e9).round() as i128;
    vec![
        usage.input_tokens.to_string(),
        usage.output_tokens.to_string(),
        usage.cached_input_tokens.to_string(),
        usage.cache_write_tokens.to_string(),
        nanodollars.to_string(),
    ]
}

/// Reads the columns `summary` and `usage::text[]`.
pub(crate) fn summary(row: &Row) -> Result<RunSummary, Fault> {
    let numbers: Vec<&str> = row.try_get("usage")?;
    let &[input, output, cached, cache_write, nanodollars] = numbers.as_slice() else {
        return Err(Fault::permanent("a run's usage is damaged"));
    };
    // A sum saturates, as that of two `Usage`s does.
    let tokens = |sum: &str| sum.parse().unwrap_or(u64::MAX);
    let mut summary: RunSummary = json(row, "summary")?;
    summary.usage = Usage::new(tokens(input), tokens(output));
    summary.usage.cached_input_tokens = tokens(cached);
    summary.usage.cache_write_tokens = tokens(cache_write);
    summary.usage.cost_usd = nanodollars.parse::<f64>().map_err(Fault::permanent)? / 1e9;
    Ok(summary)
}
