//! Parameter values, from the command line and from the files that deployment tools take.

mod assignments;
mod file;
mod samconfig;

use super::syntax::plain_value;
use super::{Source, scalar_text};
use anyhow::{Result, ensure};
pub use assignments::{assignment, in_argument};
use ecs_delta_handler::json::JsonExt;
pub use file::{Reader, parse_file};
pub use samconfig::{find_samconfig, is_samconfig};
use serde_json::Value;
use std::collections::BTreeMap;
use std::path::Path;

pub type Parameters = BTreeMap<String, String>;

/// What the templates say of a parameter's name.
#[derive(Clone, Copy)]
pub struct Declared<'a> {
    pub has: &'a dyn Fn(&str) -> bool,
    /// It is NoEcho.
    pub hides: &'a dyn Fn(&str) -> bool,
}

/// The AWS CLI takes a file with `file://` before its path.
pub fn source(path: &Path) -> Result<Source> {
    Source::read(path.to_str().and_then(|it| it.strip_prefix("file://")).map_or(path, Path::new))
}

/// Rejects what CloudFormation would: such a slip would otherwise flip a condition in silence.
/// The value is not quoted, since it may be a secret.
pub fn check(name: &str, value: &str, definition: &Value) -> Result<()> {
    let kind = definition["Type"].text();
    let is_list = kind == "CommaDelimitedList" || kind.starts_with("List<");
    let items: Vec<&str> = if is_list { value.split(',').map(str::trim).collect() } else { vec![value] };
    let number = |text: &str| text.trim().parse::<f64>().ok().filter(|number| number.is_finite());
    let takes_numbers = matches!(kind, "Number" | "List<Number>");
    ensure!(!takes_numbers || items.iter().all(|item| number(item).is_some()), "{name} must be a number");

    let allowed: Vec<String> = definition["AllowedValues"].items().iter().filter_map(scalar_text).collect();
    // An unquoted `Yes` in the template has become `true`.
    let is_same = |item: &str, allowed: &str| match plain_value(item) {
        _ if item == allowed => true,
        Value::Bool(flag) => definition["AllowedValues"].items().contains(&flag.into()),
        _ => takes_numbers && number(item) == number(allowed),
    };
    let is_allowed = |item: &&str| allowed.is_empty() || allowed.iter().any(|allowed| is_same(item, allowed));
    ensure!(items.iter().all(is_allowed), "{name} must be one of its AllowedValues: {}", allowed.join(", "));
    Ok(())
}
