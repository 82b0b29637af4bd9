//! Evals: a swarm runs [`Case`]s on its live model, while its tools answer from each case.
//!
//! Programs depend on the `korch` crate, whose feature `evals` has all of this as `korch::evals`.

mod attempt;
mod calls;
mod case;
mod check;
mod eval;
mod expect;
mod interval;
mod judge;
mod junit;
mod outcome;
mod recorded;
mod results;
mod script;
mod table;
mod texts;
mod variant;

pub use calls::ExpectedCall;
pub use case::{Case, ScriptedResult};
pub use check::Mistake;
pub use eval::{Eval, Progress};
pub use expect::Expect;
pub use interval::Difference;
pub use outcome::{Call, Outcome};
pub use recorded::turns_up_to;
pub use results::{CaseScore, Results, Scores, Try};
pub use texts::texts;
pub use variant::Variant;

/// The labels that an eval gives its runs.
pub mod labels {
    /// The eval's id, on each of its runs.
    pub const EVAL: &str = "eval";
    /// The eval's [name](crate::Eval::name), if it has one.
    pub const NAME: &str = "eval_name";
    /// What the run is there for: `case`, `judge` or `results`.
    pub const PART: &str = "eval_part";
    /// The case's name.
    pub const CASE: &str = "eval_case";
    /// The name of the swarm that ran it.
    pub const SWARM: &str = "eval_swarm";

    pub(crate) const ALL: [&str; 5] = [EVAL, NAME, PART, CASE, SWARM];
}

type Labels = std::collections::BTreeMap<String, String>;
