//! What the model, the tools, the hooks and the person of one seed all go by.

use serde_json::{Value, json};

use crate::dice::roll;
use crate::scripts;
use crate::world::{Climate, World};

pub const TOOLS: [&str; 8] = ["look", "fetch", "put", "send", "pay", "audit", "broken", "confirm"];

/// What goes wrong in a seed's runs, apart from the cuts.
#[derive(Clone, Copy, PartialEq)]
pub enum Trouble {
    None,
    /// Some model calls fail until the run has failed once.
    Outage,
    /// Some model calls and steps always fail, and some agents go on regardless.
    Lasting,
}

/// An output that every edge and `for_each` can work with.
pub fn output(from: u64) -> Value {
    let items: Vec<_> =
        (0..[0, 2, 2, 3][from as usize % 4]).map(|item| from % 1000 + item).collect();
    json!({"again": roll(from).is_multiple_of(3), "items": items, "mark": format!("{from:x}")})
}

impl World {
    pub fn trouble(&self) -> Trouble {
        [Trouble::None, Trouble::Outage, Trouble::Lasting][self.seed as usize % 3]
    }

    pub fn has_hooks(&self) -> bool {
        self.seed % 4 == 1
    }

    pub fn streams_calls(&self) -> bool {
        self.seed % 3 == 2
    }

    pub fn has_scripts(&self) -> bool {
        self.seed >= scripts::FIRST_SEED
    }

    pub fn hook_gates(&self, key: &str) -> bool {
        self.has_hooks() && self.die("call", key, 8) == 0
    }

    /// Whether an `allow` rule lets the destructive tool run, which a doubt has to overrule.
    pub fn allows_pay(&self) -> bool {
        self.climate == Climate::Rough && self.die("allow", "pay", 2) == 0
    }

    /// Whether the call of this step needs an approval, whatever is in doubt.
    pub fn gates(&self, tool: &str, key: &str) -> bool {
        (tool == "pay" && !self.allows_pay()) || self.hook_gates(key)
    }
}
