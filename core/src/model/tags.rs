//! A service's tags, and ECS's limit on them.

use std::collections::BTreeMap;

pub type Tags = BTreeMap<String, String>;

/// What the keys of our own tags begin with.
pub const PREFIX: &str = "ecs-delta:";
pub const MAX_TAGS: usize = 50;

pub const CHARACTERS: &str = "letters, digits, spaces and _ . : / = + - @";

/// The API's pattern: letters, numbers and separators of any script, and a few signs.
pub fn is_allowed(character: char) -> bool {
    character.is_alphanumeric()
        || (character.is_whitespace() && !character.is_control())
        || "_.:/=+-@".contains(character)
}

/// Keys that belong to AWS or to our bookkeeping.
pub fn is_reserved(key: &str) -> bool {
    key.starts_with(PREFIX) || is_system(key)
}

/// AWS's own tags count towards no limit.
pub fn is_system(key: &str) -> bool {
    key.get(..4).is_some_and(|start| start.eq_ignore_ascii_case("aws:"))
}

/// Whether a service with `existing` tags has room for `added` as well.
pub fn fits(existing: &Tags, added: &Tags) -> bool {
    let kept = existing.keys().filter(|key| !is_system(key) && !added.contains_key(*key));
    kept.count() + added.len() <= MAX_TAGS
}
