//! The syntax of every record: `v2+name=value+...`, in the characters that tags allow. One that is
//! longer than a tag goes on in `<key>-2`, `<key>-3` and so on.

use crate::model::Tags;
use crate::time::Seconds;
use std::collections::BTreeMap;

pub const TAG_LENGTH: usize = 256;
const VERSION: &str = "v2";

#[derive(Default)]
pub struct Fields(BTreeMap<String, String>);

impl Fields {
    /// Fields that a later version added are carried but not understood.
    pub fn parse(text: &str) -> Self {
        let fields = text.split('+').filter_map(|field| field.split_once('='));
        Self(fields.map(|(name, value)| (name.into(), value.into())).collect())
    }

    pub fn from_tags(tags: &Tags, key: &str) -> Option<Self> {
        let mut text = tags.get(key)?.clone();
        for part in 2.. {
            match tags.get(&part_key(key, part)) {
                Some(more) if text.len() == (part - 1) * TAG_LENGTH => text += more,
                _ => break,
            }
        }
        Some(Self::parse(&text))
    }

    pub fn get(&self, name: &str) -> Option<String> {
        self.0.get(name).cloned()
    }

    pub fn time(&self, name: &str) -> Option<Seconds> {
        time(self.0.get(name)?)
    }

    pub fn list(&self, name: &str) -> Vec<String> {
        self.0.get(name).into_iter().flat_map(|list| list.split('.')).map(String::from).collect()
    }
}

/// Empty fields are left out. Values are made safe for a tag.
pub fn render(fields: &[(&str, &str)]) -> String {
    let safe = |c: char| if c.is_ascii_alphanumeric() || "_.:/=-@".contains(c) { c } else { '_' };
    let fields = fields.iter().filter(|(_, value)| !value.is_empty());
    fields.fold(VERSION.into(), |text, (name, value)| {
        format!("{text}+{name}={}", value.chars().map(safe).collect::<String>())
    })
}

pub fn split_into_tags(key: &str, mut text: String) -> Tags {
    // A full last part would make a reader append whatever an earlier, longer record left behind.
    if text.len().is_multiple_of(TAG_LENGTH) {
        text.push('+');
    }
    let parts = text.as_bytes().chunks(TAG_LENGTH).zip(1..);
    parts.map(|(bytes, part)| (part_key(key, part), String::from_utf8_lossy(bytes).into())).collect()
}

fn part_key(key: &str, part: usize) -> String {
    if part == 1 { key.into() } else { format!("{key}-{part}") }
}

pub fn time(text: &str) -> Option<Seconds> {
    text.parse().ok().filter(|seconds: &Seconds| seconds.is_finite())
}

pub fn flag(on: bool) -> &'static str {
    if on { "yes" } else { "" }
}
