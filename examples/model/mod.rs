//! Lets an example run on a real model: `KORCH_MODEL=anthropic/claude-sonnet-5 cargo run --example …`

use std::sync::Arc;

use korch::ModelGateway;
use korch::models::{ConfigError, from_name};

/// The model that `KORCH_MODEL` names, or else this script.
pub fn real_or(script: impl ModelGateway) -> Result<Arc<dyn ModelGateway>, ConfigError> {
    std::env::var("KORCH_MODEL").map_or_else(
        |_| {
            eprintln!("(the model is a script; set KORCH_MODEL=provider/name for a real one)");
            Ok(Arc::new(script) as Arc<dyn ModelGateway>)
        },
        |name| from_name(&name),
    )
}
