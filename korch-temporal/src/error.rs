use korch_core::{Error, ErrorCode};

/// An error with its causes, of which the SDK's outermost is seldom the telling one.
pub(crate) fn explain(error: &(dyn std::error::Error + 'static)) -> String {
    let mut text = String::new();
    for cause in std::iter::successors(Some(error), |error| error.source()) {
        let cause = cause.to_string();
        if !text.contains(&cause) {
            text.extend([if text.is_empty() { "" } else { ": " }, &cause]);
        }
    }
    text
}

pub(crate) fn failed(what: &str, error: &(dyn std::error::Error + 'static)) -> Error {
    Error::new(ErrorCode::EngineFailed, format!("{what}: {}", explain(error)))
}
