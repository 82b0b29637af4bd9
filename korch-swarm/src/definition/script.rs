//! What the runtime needs of an engine that runs a model's scripts.

use std::fmt;
use std::sync::Arc;

use korch_core::{ErrorCode, ToolSpec, async_trait};

/// Runs the code that a model gives to `run_code`. The runtime makes and journals its calls.
///
/// A resume runs a script again from its beginning, so what it does must follow from its code, its
/// seed, its start and the results that it is given, in their order.
pub trait ScriptEngine: Send + Sync + 'static {
    /// The description of `run_code`: the language, and how a script calls and returns.
    fn description(&self) -> String;

    /// How the model is shown the tools that its scripts can call.
    fn declare(&self, tools: &[&ToolSpec]) -> String;

    /// A script that has yet to run, and whose clock stands at `now`, in milliseconds since 1970.
    fn load(&self, code: &str, seed: u32, now: u64) -> Box<dyn Script>;
}

/// One run of a script. Dropping it stops it.
#[async_trait]
pub trait Script: Send {
    /// Gives the script these results, one after another, and runs it until it can only wait. The
    /// first call has none, and starts it. With `is_recorded` it has come this far before, and
    /// must not fail for a slower machine.
    ///
    /// Returns the calls that it has made meanwhile. They are numbered in that order, from 1.
    ///
    /// # Errors
    /// Why the script has failed, for the model. It is not resumed after that.
    async fn resume(
        &mut self,
        results: Vec<ScriptResult>,
        is_recorded: bool,
    ) -> Result<Vec<ScriptCall>, String>;

    /// What the model reads of a script whose calls have all returned. It may be empty.
    ///
    /// # Errors
    /// As for [`resume`](Self::resume).
    fn finish(&mut self) -> Result<String, String>;
}

/// A call that a script makes.
#[derive(Clone, Debug, PartialEq)]
pub struct ScriptCall {
    /// The tool's name.
    pub tool: String,
    /// The arguments, as JSON.
    pub args: String,
}

/// The end of a script's call.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ScriptResult {
    /// The call's number.
    pub call: u32,
    /// The whole result, or why there is none.
    pub text: String,
    /// Whether the text stands for structured data, unless a hook has changed it.
    pub is_json: bool,
    /// The code, if the call failed.
    pub error: Option<ErrorCode>,
    /// What the script's clock says from now on.
    pub now: u64,
}

#[derive(Clone)]
pub(crate) struct Engine(pub Arc<dyn ScriptEngine>);

impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Engine")
    }
}
