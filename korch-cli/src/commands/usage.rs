use serde_json::json;

use crate::exit::{CommandResult, Exit};
use crate::labels::Filter;
use crate::output;
use crate::store::StoreChoice;

/// Add up the tokens and dollars of the stored runs
///
/// Each model call counts once. A model with no known price counts as free.
#[derive(clap::Args)]
pub struct Usage {
    #[command(flatten)]
    filter: Filter,
    /// Print the sums as JSON
    #[arg(long)]
    json: bool,
}

impl Usage {
    pub async fn execute(self, store: &StoreChoice) -> CommandResult {
        let query = self.filter.query()?;
        let usage = store.open().await?.usage(&query).await?;
        if self.json {
            // A report leaves zeros out; a script that reads sums needs each of them.
            output::json(&json!({
                "input_tokens": usage.input_tokens,
                "output_tokens": usage.output_tokens,
                "cached_input_tokens": usage.cached_input_tokens,
                "cache_write_tokens": usage.cache_write_tokens,
                "cost_usd": usage.cost_usd,
            }))?;
        } else {
            output::line(format_args!(
                "Tokens in   {} ({} read from a cache)\nTokens out  {}\nCost        ${:.4}",
                usage.input_tokens, usage.cached_input_tokens, usage.output_tokens, usage.cost_usd
            ))?;
        }
        Ok(Exit::Done)
    }
}
