//! The shapes that List and Describe replies share.

use serde_json::{Value, json};

use crate::error::{Result, invalid, refuse_if};
use crate::json::Members;

pub fn page(key: &str, items: Vec<Value>, input: &Value, default_size: i64) -> Result<Value> {
    let size = input["maxResults"].as_i64().unwrap_or(default_size);
    refuse_if(!(1..=100).contains(&size), "maxResults must be between 1 and 100.")?;
    crate::json::page(key, items, input, size as usize, "InvalidParameterException")
}

/// Describes each name under `from`. What is not found is a failure in a successful reply (API model).
pub fn describe_each(
    input: &Value,
    (from, to): (&str, &str),
    limit: usize,
    describe: impl Fn(&str) -> Result<std::result::Result<Value, String>>,
) -> Result<Value> {
    if !(1..=limit).contains(&input.list(from).len()) {
        return Err(invalid(format!("{from} must have between 1 and {limit} items.")));
    }
    let (mut found, mut failures) = (Vec::new(), Vec::new());
    for name in input.texts(from) {
        match describe(name)? {
            Ok(item) => found.push(item),
            Err(arn) => failures.push(json!({"arn": arn, "reason": "MISSING"})),
        }
    }
    let mut reply = json!({"failures": failures});
    reply[to] = found.into();
    Ok(reply)
}
