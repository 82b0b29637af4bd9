//! The scripts that a model writes, and their engine.

use korch_code::JavaScript;
use korch_core::{ToolSpec, async_trait};
use korch_swarm::{Script, ScriptCall, ScriptEngine, ScriptResult};
use serde_json::json;

use crate::cast::TOOLS;
use crate::dice::roll;

/// From this seed on, workers write scripts.
pub const FIRST_SEED: u64 = 1 << 40;

/// Some calls at once and then one more. In a race, the calls and their arguments depend on the
/// order in which others ended, on the clock and on chance, so no other run of it can be compared.
pub fn write(from: u64, pick: u64) -> String {
    let tool = |nth: u64| {
        ["pay", "send", TOOLS[roll((pick, nth)) as usize % 8]][roll((nth, pick)) as usize % 3]
    };
    let (first, last) = (json!(Vec::from_iter((0..2 + pick % 2).map(tool))), tool(9));
    let call = format!(
        "const call = (name, nth, more) => tools[name]({{mark: '{from:x}', pick: '{pick:x}', nth, ...more}});
         const brief = result => result.then(text => text.slice(0, 20), error => error.message);"
    );
    let body = match (pick >> 20) % 5 {
        0 => format!(
            "const order = [];
             await Promise.all({first}.map(async (name, nth) => {{
               await brief(call(name, nth));
               order.push(nth);
               await brief(call('{last}', 5 + nth, {{race: order, now: Date.now(), dice: Math.random()}}));
             }}));"
        ),
        1 => format!("for (const [nth, name] of {first}.entries()) await call(name, nth);"),
        2 => format!("await Promise.all({first}.map((name, nth) => call(name, nth, {{race: 1}})));"),
        _ => format!(
            "const all = await Promise.all({first}.map((name, nth) => brief(call(name, nth))));
             return [all, await brief(call('{last}', 5))];"
        ),
    };
    call + &body
}

/// The real engine, waited for in place, so that a seed goes the same way each time.
pub struct InPlace<T>(pub T);

impl ScriptEngine for InPlace<JavaScript> {
    fn description(&self) -> String {
        String::new()
    }

    fn declare(&self, _: &[&ToolSpec]) -> String {
        String::new()
    }

    fn load(&self, code: &str, seed: u32, now: u64) -> Box<dyn Script> {
        Box::new(InPlace(self.0.load(code, seed, now)))
    }
}

#[async_trait]
impl Script for InPlace<Box<dyn Script>> {
    async fn resume(
        &mut self,
        results: Vec<ScriptResult>,
        is_recorded: bool,
    ) -> Result<Vec<ScriptCall>, String> {
        futures::executor::block_on(tokio::task::unconstrained(self.0.resume(results, is_recorded)))
    }

    fn finish(&mut self) -> Result<String, String> {
        self.0.finish()
    }
}
