use serde_json::Value;

/// How deep arguments and outputs may nest. Well past this, a stored run could not be read back.
const MAX_DEPTH: usize = 64;

/// Refuses a value that nests more than 64 levels deep.
///
/// # Errors
/// Says so, in words for a model.
pub fn check_depth(value: &Value) -> Result<(), String> {
    fn fits(value: &Value, room: usize) -> bool {
        match value {
            Value::Array(items) => room > 0 && items.iter().all(|item| fits(item, room - 1)),
            Value::Object(fields) => room > 0 && fields.values().all(|field| fits(field, room - 1)),
            _ => true,
        }
    }
    if fits(value, MAX_DEPTH) {
        Ok(())
    } else {
        Err(format!("the value nests over {MAX_DEPTH} levels deep"))
    }
}
