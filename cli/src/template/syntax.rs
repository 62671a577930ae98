//! YAML or JSON as a tree that remembers where each node stands in the text.

use super::Source;
use anyhow::{Error, Result, bail};
use granit_parser::{Event, Parser, ScalarStyle, Span, StrInput, StructureStyle, Tag};
use serde::de::IgnoredAny;
use serde_json::{Map, Value, json};
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

pub const MAX_DEPTH: usize = 100;
/// Both hold after aliases and loops are expanded.
pub const MAX_VALUES: usize = 1_000_000;
pub const MAX_TEXT_MIB: usize = 64;

#[derive(Debug)]
pub struct Node {
    /// From its tag, if it has one, to its last character.
    pub span: Range<usize>,
    /// The long name of its short tag: `Fn::Sub` for `!Sub`.
    pub function: Option<String>,
    pub anchor: Option<usize>,
    pub kind: Kind,
    height: usize,
    size: Size,
}

#[derive(Debug)]
pub enum Kind {
    Scalar(Value),
    List { items: Vec<Arc<Node>>, flow: bool },
    Map { entries: Vec<Entry>, flow: bool },
    Alias(Arc<Node>),
}

#[derive(Debug)]
pub struct Entry {
    pub name: String,
    pub key: Range<usize>,
    pub value: Arc<Node>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Size {
    values: usize,
    bytes: usize,
}

impl Size {
    pub fn of_one(bytes: usize) -> Self {
        Self { values: 1, bytes }
    }

    /// Fails with the limit that the sum exceeds.
    pub fn add(&mut self, more: Self) -> Result<(), String> {
        *self = Self { values: self.values + more.values, bytes: self.bytes + more.bytes };
        match self {
            Self { values, .. } if *values > MAX_VALUES => Err(format!("the limit of {MAX_VALUES} values")),
            Self { bytes, .. } if *bytes > MAX_TEXT_MIB << 20 => Err(format!("the limit of {MAX_TEXT_MIB} MiB")),
            _ => Ok(()),
        }
    }
}

impl Entry {
    /// The mappings that a `<<` key merges in, the strongest first.
    pub fn merged(&self) -> Option<&[Arc<Node>]> {
        (self.name == "<<").then(|| match &self.value.kind {
            Kind::List { items, .. } => items,
            _ => std::slice::from_ref(&self.value),
        })
    }
}

impl Node {
    /// As JSON, with aliases and merges expanded and every function in its long form.
    pub fn value(&self) -> Value {
        let value = match &self.kind {
            Kind::Scalar(value) => value.clone(),
            Kind::List { items, .. } => items.iter().map(|item| item.value()).collect(),
            Kind::Map { entries, .. } => members(entries).into(),
            Kind::Alias(node) => node.value(),
        };
        match &self.function {
            Some(name) => Value::Object(Map::from_iter([(name.clone(), value)])),
            None => value,
        }
    }

    pub fn entries(&self) -> &[Entry] {
        match &self.kind {
            Kind::Map { entries, .. } => entries,
            _ => &[],
        }
    }

    pub fn entry(&self, name: &str) -> Option<&Entry> {
        self.entries().iter().rfind(|entry| entry.name == name)
    }

    fn is_map(&self) -> bool {
        match &self.kind {
            Kind::Alias(node) => node.is_map(),
            kind => matches!(kind, Kind::Map { .. }),
        }
    }
}

/// Of two equal keys the later wins, as in CloudFormation.
fn members(entries: &[Entry]) -> Map<String, Value> {
    let mut members = Map::new();
    for entry in entries {
        let Some(sources) = entry.merged() else {
            members.insert(entry.name.clone(), entry.value.value());
            continue;
        };
        for source in sources {
            let Value::Object(merged) = source.value() else { continue };
            for (name, value) in merged {
                members.entry(name).or_insert(value);
            }
        }
    }
    members
}

#[derive(Clone, Debug)]
pub struct Document {
    pub root: Arc<Node>,
    pub is_json: bool,
    pub has_short_tags: bool,
}

impl Document {
    pub fn parse(source: &Source) -> Result<Self> {
        // A slash starts a comment, which JSON has not, and no YAML file.
        let braced = source.text.trim_start().starts_with(['{', '[', '/']);
        let as_json = braced.then(|| serde_json::from_str::<IgnoredAny>(&source.text));
        // YAML would forgive what CloudFormation does not, such as a trailing comma.
        if let Some(Err(error)) = &as_json
            && source.name.to_lowercase().ends_with(".json")
        {
            // Only a full parse tells a trailing comma from other slips.
            let message =
                serde_json::from_str::<Value>(&source.text).err().map_or(error.to_string(), |it| it.to_string());
            let cause = message.split(" at line ").next().unwrap_or(&message);
            return Err(source.error_on_line(error.line(), format!("invalid JSON: {cause}")));
        }
        let parser = Parser::new_from_str(&source.text);
        let mut builder = Builder { source, parser, anchors: HashMap::new(), has_short_tags: false };
        let root = builder.only_document()?;
        Ok(Self { root, is_json: matches!(as_json, Some(Ok(_))), has_short_tags: builder.has_short_tags })
    }
}

struct Builder<'a> {
    source: &'a Source,
    parser: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Arc<Node>>,
    has_short_tags: bool,
}

impl<'a> Builder<'a> {
    fn next(&mut self) -> Result<(Event<'a>, Span)> {
        match self.parser.next() {
            Some(Ok(event)) => Ok(event),
            Some(Err(error)) => Err(explain(self.source, error.marker().line(), &error.info())),
            None => Err(self.source.error_at(self.source.text.len(), "the file ends too early")),
        }
    }

    fn only_document(&mut self) -> Result<Arc<Node>> {
        let mut found = None;
        loop {
            match self.next()? {
                (Event::StreamStart { .. } | Event::DocumentStart { .. } | Event::DocumentEnd { .. }, _) => {}
                (Event::StreamEnd { .. }, _) => break,
                (event, span) => match self.node(event, span, 0)? {
                    // A stray `---` makes an empty document.
                    node if matches!(node.kind, Kind::Scalar(Value::Null)) => {}
                    node if found.is_none() => found = Some(node),
                    node => return Err(self.source.error_at(node.span.start, "a second YAML document starts here")),
                },
            }
        }
        let Some(root) = found else { bail!("{}: the file is empty", self.source.name) };
        Ok(root)
    }

    fn node(&mut self, event: Event<'a>, span: Span, depth: usize) -> Result<Arc<Node>> {
        let (source, place) = (self.source, span.byte_range().unwrap_or_default());
        let too_deep =
            || source.error_at(place.start, format!("nested more deeply than the limit of {MAX_DEPTH} levels"));
        if depth > MAX_DEPTH {
            return Err(too_deep());
        }
        let function = event.tag().and_then(function_of);
        self.has_short_tags |= function.is_some();
        let mut node = Node {
            span: span.tag_start().and_then(|tag| tag.byte_offset()).unwrap_or(place.start)..place.end,
            function,
            anchor: event.anchor_id(),
            kind: Kind::Scalar(Value::Null),
            height: 0,
            size: Size::of_one(0),
        };
        match event {
            Event::Scalar { value, style, tag, .. } => {
                let typed = matches!(style, ScalarStyle::Plain { .. })
                    && tag.is_none_or(|tag| tag.is_yaml_core_schema() && tag.suffix() != "str");
                // A block scalar's span takes in the line breaks after it.
                node.span.end = node.span.start + source.text[node.span.clone()].trim_end().len();
                node.size = Size::of_one(value.len());
                let absent = place.is_empty() || value.is_empty();
                let text = if absent && matches!(style, ScalarStyle::Plain { .. }) { "" } else { &value };
                node.kind = Kind::Scalar(if typed { plain_value(text) } else { text.into() });
            }
            Event::SequenceStart { style, .. } => {
                let flow = style == StructureStyle::Flow;
                node.kind = Kind::List { items: self.children(&mut node, flow, depth)?, flow };
            }
            Event::MappingStart { style, .. } => {
                let flow = style == StructureStyle::Flow;
                let children = self.children(&mut node, flow, depth)?;
                let entries = children.chunks_exact(2).map(|pair| self.entry(&pair[0], &pair[1]));
                node.kind = Kind::Map { entries: entries.collect::<Result<_>>()?, flow };
            }
            Event::Alias { anchor_id, .. } => {
                let Some(target) = self.anchors.get(&anchor_id) else {
                    return Err(source.error_at(place.start, "this alias is inside the value that it stands for"));
                };
                (node.height, node.size, node.kind) = (target.height, target.size, Kind::Alias(target.clone()));
            }
            _ => return Err(source.error_at(place.start, "expected a value")),
        }
        if depth + node.height > MAX_DEPTH {
            return Err(too_deep());
        }
        let node = Arc::new(node);
        self.anchors.extend(node.anchor.map(|anchor| (anchor, node.clone())));
        Ok(node)
    }

    /// Reads to the end of a collection, which grows by what it holds.
    fn children(&mut self, parent: &mut Node, flow: bool, depth: usize) -> Result<Vec<Arc<Node>>> {
        let bracketed = flow && self.source.text[parent.span.clone()].trim_end().ends_with(['[', '{']);
        let mut children = Vec::new();
        loop {
            let (event, span) = self.next()?;
            if matches!(event, Event::SequenceEnd { .. } | Event::MappingEnd { .. }) {
                if bracketed {
                    parent.span.end = span.start.byte_offset().unwrap_or_default() + 1;
                }
                return Ok(children);
            }
            let child = self.node(event, span, depth + 1)?;
            parent.size.add(child.size).map_err(|limit| {
                self.source.error_at(child.span.start, format!("with its aliases expanded, the file exceeds {limit}"))
            })?;
            parent.height = parent.height.max(child.height + 1);
            parent.span.end = parent.span.end.max(child.span.end);
            children.push(child);
        }
    }

    fn entry(&self, key: &Node, value: &Arc<Node>) -> Result<Entry> {
        let name = match key.value() {
            Value::String(name) if name.starts_with('\u{a0}') => {
                return Err(self
                    .source
                    .error_at(key.span.start, "this line is indented with no-break spaces; use plain ones"));
            }
            Value::String(name) => name,
            Value::Array(_) | Value::Object(_) => {
                let cause = "a key must be text; if this is a `{{…}}` placeholder, put it in quotes";
                return Err(self.source.error_at(key.span.start, cause));
            }
            other => other.to_string(),
        };
        let entry = Entry { name, key: key.span.clone(), value: value.clone() };
        if entry.merged().is_some_and(|sources| !sources.iter().all(|source| source.is_map())) {
            return Err(self.source.error_at(key.span.start, "`<<` takes a mapping, or a list of mappings"));
        }
        Ok(entry)
    }
}

/// The parser's complaint, unless it comes from a character that cannot be seen.
fn explain(source: &Source, line: usize, cause: &str) -> Error {
    let lines = || source.text.lines().zip(1..);
    // The parser may point at the value before a tab, or at the key after a no-break space.
    let tabbed = lines().skip(line.saturating_sub(1)).find(|(text, _)| text.trim_start_matches(' ').starts_with('\t'));
    let pasted = lines()
        .take(line)
        .find(|(text, _)| text.contains(":\u{a0}") || text.trim_start_matches(' ').starts_with('\u{a0}'));
    match (tabbed.filter(|_| cause.contains("tab")), pasted) {
        _ if lines().any(|(text, number)| number == line && text.starts_with("```")) => {
            source.error_on_line(line, "this is a Markdown code fence; remove it")
        }
        (Some((_, line)), _) => source.error_on_line(line, "YAML is indented with spaces, and this line has a tab"),
        (_, Some((_, other))) => source.error_on_line(line, format!("{cause}; line {other} has a no-break space")),
        _ => source.error_on_line(line, cause),
    }
}

fn function_of(tag: &Tag) -> Option<String> {
    match tag.parts() {
        ("!", name @ ("Ref" | "Condition")) => Some(name.into()),
        ("!", name) if !name.is_empty() => Some(format!("Fn::{name}")),
        _ => None,
    }
}

/// What unquoted text means in YAML 1.1, which CloudFormation reads. A number that would not print
/// the same again, such as `007` or `1.10`, stays text.
pub fn plain_value(text: &str) -> Value {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "true" | "True" | "TRUE" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" => json!(true),
        "false" | "False" | "FALSE" | "no" | "No" | "NO" | "off" | "Off" | "OFF" => json!(false),
        _ if text.starts_with(|c: char| c.is_ascii_digit() || c == '-') => {
            let number = text.parse::<serde_json::Number>().ok().filter(|number| number.to_string() == text);
            number.map_or_else(|| text.into(), Value::Number)
        }
        _ => text.into(),
    }
}
