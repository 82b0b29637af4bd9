//! Whose name goes on a decision.

use korch::{Decision, Signed};

/// The login name of whoever runs this command.
pub fn name() -> Option<String> {
    let set = ["USER", "LOGNAME"].into_iter().filter_map(|name| std::env::var(name).ok());
    set.chain(whoami::username()).find(|name| !name.trim().is_empty())
}

/// The decision under the login name, if the account has one.
pub fn sign(decision: Decision) -> Signed {
    match name() {
        Some(name) => decision.by(name),
        None => decision.into(),
    }
}
