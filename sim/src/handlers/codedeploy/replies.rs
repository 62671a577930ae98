//! Pages, batches and ids, as CodeDeploy's APIs share them.

use serde_json::Value;

use crate::error::{ApiError, Result};
use crate::json::Members;

pub fn page(key: &str, items: Vec<Value>, input: &Value) -> Result<Value> {
    crate::json::page(key, items, input, 100, "InvalidNextTokenException")
}

pub fn batch<'a>(
    input: &'a Value,
    key: &'a str,
    limit: usize,
    empty_code: &str,
) -> Result<impl Iterator<Item = &'a str> + use<'a>> {
    match input.list(key).len() {
        0 => Err(ApiError::new(empty_code, format!("{key} cannot be empty."))),
        length if length > limit => {
            Err(ApiError::new("BatchLimitExceededException", format!("{key} can have at most {limit} items.")))
        }
        _ => Ok(input.list(key).iter().filter_map(Value::as_str)),
    }
}

pub fn uuid(id: u64) -> String {
    format!("00000000-0000-4000-8000-{id:012x}")
}
