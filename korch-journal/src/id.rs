use korch_core::Error;

const MAX_ID_BYTES: usize = 200;

/// Checks an id or a name that a caller has chosen. `what` is such as `run's id`.
///
/// # Errors
/// `INVALID` unless it has 1 to 200 bytes and no control character.
pub fn check_id(what: &str, id: &str) -> Result<(), Error> {
    if id.is_empty() || id.len() > MAX_ID_BYTES || id.contains(char::is_control) {
        let why = format!("a {what} has 1 to {MAX_ID_BYTES} bytes and no control character");
        return Err(Error::invalid(why));
    }
    Ok(())
}
