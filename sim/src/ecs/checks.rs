//! Checks on one member of a request. Wording is invented.

use serde_json::Value;

use crate::error::{Result, invalid};
use crate::json::Members;

pub fn check_choice(parent: &Value, key: &str, choices: &[&str]) -> Result<()> {
    if parent.has(key) && !choices.contains(&parent.text(key)) {
        return Err(invalid(format!("{key} must be one of {}.", choices.join(", "))));
    }
    Ok(())
}

pub fn check_range(parent: &Value, key: &str, low: f64, high: f64) -> Result<()> {
    if parent.has(key) && !parent[key].as_f64().is_some_and(|number| (low..=high).contains(&number)) {
        return Err(invalid(format!("{key} must be between {low} and {high}.")));
    }
    Ok(())
}

pub fn check_length(parent: &Value, key: &str, limit: usize) -> Result<()> {
    if parent.list(key).len() > limit {
        return Err(invalid(format!("{key} can have at most {limit} items.")));
    }
    Ok(())
}

/// Names of clusters, services and families (API model).
pub fn check_name(what: &str, name: &str) -> Result<()> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
    if (1..=255).contains(&name.len()) && name.chars().all(allowed) {
        return Ok(());
    }
    Err(invalid(format!("{what} must be 1 to 255 letters, numbers, hyphens and underscores.")))
}
