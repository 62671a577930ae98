//! What counts as proof that a thing is not there.

use crate::aws::{Api, AwsError};
use crate::json::JsonExt;
use crate::seen::{Need, Seen, Step};
use serde_json::Value;

/// A listing that is longer than this is not read to its end, and so shows no miss.
const MOST_PAGES: usize = 10;

pub fn is_missing(reply: Result<&Value, &AwsError>, codes: &[&str]) -> bool {
    reply.is_err_and(|error| codes.contains(&error.code.as_str()))
}

/// Whether a listing has been read to its end, and holds nothing that `fits`.
pub fn lists_none(
    seen: &Seen,
    api: Api,
    mut input: Value,
    [items, token]: [&str; 2],
    fits: impl Fn(&Value) -> bool,
) -> Step<bool> {
    for _ in 0..MOST_PAGES {
        let Ok(page) = seen.look(Need::Brief, api, input.clone())? else { break };
        if page[items].items().iter().any(&fits) {
            break;
        }
        let Some(next) = page[token].some_text() else { return Ok(true) };
        input[token] = next.into();
    }
    Ok(false)
}

/// It becomes part of an endpoint's name.
pub fn is_region(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-')
}
