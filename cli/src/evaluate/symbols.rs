//! Stand-ins for the values that cannot be known before deployment.
//!
//! Equal expressions get the same token, so the planner compares them like any other text. A token
//! is short and has no `/` or `:` to be mistaken for part of an ARN; [`Symbols::reveal`] puts the
//! readable label in its place.

use ecs_delta_handler::json::shorten;
use serde_json::Value;
use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

pub const MASK: &str = "****";
/// `${` is what the planner takes for unknown; the private-use character sets ours apart from users' text.
const OPENING: &str = "${\u{e000}";
const LABEL_BYTES: usize = 160;

#[derive(Clone, Debug, Default)]
pub struct Symbol {
    pub label: String,
    /// It is, or derives from, a value that must not be shown.
    pub secret: bool,
    /// Why CloudFormation would reject the expression.
    pub problem: Option<String>,
    /// Why this edit gives it a new value.
    pub cause: Option<String>,
    /// The resource whose id or attribute it is.
    pub origin: Option<String>,
}

impl Symbol {
    pub fn labelled(label: impl Into<String>) -> Self {
        Self { label: label.into(), ..Self::default() }
    }
}

#[derive(Debug, Default)]
pub struct Symbols(Mutex<Table>);

#[derive(Debug, Default)]
struct Table {
    numbers: HashMap<String, usize>,
    all: Vec<Symbol>,
}

impl Symbols {
    fn table(&self) -> MutexGuard<'_, Table> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The token for the expression that `key` identifies. It inherits from the tokens in the key.
    pub fn token(&self, key: String, describe: impl FnOnce() -> Symbol) -> String {
        let known = self.table().numbers.get(&key).copied();
        let number = known.unwrap_or_else(|| {
            let mut symbol = describe();
            for part in self.within(&key) {
                symbol.secret |= part.secret;
                symbol.problem = symbol.problem.or(part.problem);
                symbol.cause = symbol.cause.or(part.cause);
            }
            // Tokens are revealed inside an AppSpec's JSON text too, which these would break.
            let plain = symbol.label.replace(|c: char| c == '"' || c == '\\' || c.is_control(), "'");
            symbol.label = shorten(&plain, LABEL_BYTES);
            // Another thread may have come first.
            let Table { numbers, all } = &mut *self.table();
            *numbers.entry(key).or_insert_with(|| {
                all.push(symbol);
                all.len() - 1
            })
        });
        format!("{OPENING}{number}}}")
    }

    pub fn named(&self, label: &str) -> String {
        self.token(label.into(), || Symbol::labelled(label))
    }

    /// The symbol whose token `text` continues after its opening, and the text after the token.
    fn split<'a>(&self, text: &'a str) -> Option<(Symbol, &'a str)> {
        let (number, rest) = text.split_once('}')?;
        Some((self.table().all.get(number.parse::<usize>().ok()?)?.clone(), rest))
    }

    /// The symbol that is all of a text.
    pub fn whole(&self, text: &str) -> Option<Symbol> {
        self.split(text.strip_prefix(OPENING)?).filter(|(_, rest)| rest.is_empty()).map(|(symbol, _)| symbol)
    }

    fn within(&self, text: &str) -> Vec<Symbol> {
        text.split(OPENING).skip(1).filter_map(|part| Some(self.split(part)?.0)).collect()
    }

    pub fn inside(&self, value: &Value) -> Vec<Symbol> {
        match value {
            Value::String(text) => self.within(text),
            Value::Array(items) => items.iter().flat_map(|item| self.inside(item)).collect(),
            Value::Object(members) => members.values().flat_map(|member| self.inside(member)).collect(),
            _ => Vec::new(),
        }
    }

    pub fn is_secret(&self, value: &Value) -> bool {
        self.inside(value).iter().any(|symbol| symbol.secret)
    }

    pub fn reveal(&self, text: &str) -> String {
        if !text.contains("${") {
            return text.into();
        }
        // The handler's messages quote some values as Rust literals.
        let text = text.replace("${\\u{e000}", OPENING);
        let mut parts = text.split(OPENING);
        let start = parts.next().unwrap_or_default().to_owned();
        parts.fold(start, |shown, part| match self.split(part) {
            Some((symbol, rest)) if symbol.label == MASK => shown + MASK + rest,
            Some((symbol, rest)) => shown + "${" + &symbol.label + "}" + rest,
            None => shown + OPENING + part,
        })
    }

    /// A value as it reads inside another symbol's label.
    pub fn describe(&self, value: &Value) -> String {
        let list = |parts: Vec<String>| parts.join(", ");
        match value {
            Value::Null => "NoValue".into(),
            Value::String(text) => self.whole(text).map_or_else(|| format!("'{}'", self.reveal(text)), |it| it.label),
            Value::Array(items) => format!("[{}]", list(items.iter().map(|item| self.describe(item)).collect())),
            Value::Object(members) => {
                let members = members.iter().map(|(name, member)| format!("{name}: {}", self.describe(member)));
                format!("{{{}}}", list(members.collect()))
            }
            other => other.to_string(),
        }
    }
}

pub fn has_token(text: &str) -> bool {
    text.contains(OPENING)
}

/// Whether any part of a value is unknown.
pub fn is_unknown(value: &Value) -> bool {
    match value {
        Value::String(text) => has_token(text),
        Value::Array(items) => items.iter().any(is_unknown),
        Value::Object(members) => members.values().any(is_unknown),
        _ => false,
    }
}
