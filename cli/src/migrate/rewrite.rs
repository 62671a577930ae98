//! Edits a template's text until it means another value, touching as little as it can.
//!
//! The result is parsed again, and is given out only if it means exactly that value.

use super::render::{Style, in_order};
use crate::template::substitution::placeholders;
use crate::template::syntax::{Document, Entry, Kind, Node};
use crate::template::{Source, Template};
use anyhow::{Result, bail};
use serde_json::{Map, Value};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

/// New keys go in front of the first of these that a mapping has, or else in front of its first.
const INSERT_BEFORE: [&str; 5] = ["Mappings", "Rules", "Conditions", "Resources", "Properties"];
const BREAKS: [char; 2] = ['\n', '\r'];

/// `renames` maps the keys that are to keep their place under a new name.
pub fn rewrite(template: &Template, target: &Value, renames: &BTreeMap<String, String>) -> Result<String> {
    let Template { source, document, .. } = template;
    let mut editor = Editor {
        text: &source.text,
        style: Style { json: document.is_json, short_tags: document.has_short_tags, step: indentation_step(template) },
        renames,
        edits: Vec::new(),
        anchors: BTreeMap::new(),
    };
    let edited = editor.node(&document.root, target).and_then(|()| editor.apply());
    let means_target =
        |text: &String| Document::parse(&Source::new("", text)).is_ok_and(|it| it.root.value() == *target);
    let Some(edited) = edited.filter(means_target) else {
        bail!(
            "{}: its layout cannot be edited safely; write the services in plain block style, or as JSON",
            source.name
        );
    };
    Ok(edited)
}

/// What stands between two keys, one of them inside the other.
fn indentation_step(template: &Template) -> String {
    let text = &template.source.text;
    let step = template.document.root.entry("Resources").and_then(|outer| {
        let [outer, inner] = [outer, outer.value.entries().first()?].map(|entry| margin(text, entry.key.start));
        inner?.strip_prefix(outer.unwrap_or(inner?.trim_end_matches([' ', '\t']))).filter(|step| !step.is_empty())
    });
    step.unwrap_or("  ").into()
}

/// The line break and indentation before a place, if nothing else is before it on its line.
fn margin(text: &str, place: usize) -> Option<&str> {
    let before = text[..place].trim_end_matches([' ', '\t']);
    let line_end = ["\r\n", "\n", "\r"].iter().find_map(|line_break| before.strip_suffix(line_break))?;
    Some(&text[line_end.len()..place])
}

/// Whether a key is the first of a list's item, on the line of its `-`.
fn is_beside_dash(text: &str, place: usize) -> bool {
    text[..place].trim_end_matches(' ').strip_suffix('-').is_some_and(|before| margin(text, before.len()).is_some())
}

struct Editor<'a> {
    text: &'a str,
    style: Style,
    renames: &'a BTreeMap<String, String>,
    edits: Vec<(Range<usize>, String)>,
    /// What each anchor means once the edits are made. An alias of any other must be written out.
    anchors: BTreeMap<usize, Value>,
}

impl Editor<'_> {
    fn apply(&mut self) -> Option<String> {
        self.edits.sort_by_key(|(place, _)| (place.start, place.end));
        let (mut edited, mut copied) = (String::new(), 0);
        for (place, new) in &self.edits {
            edited += self.text.get(copied..place.start)?;
            edited += new;
            copied = place.end;
        }
        Some(edited + &self.text[copied..])
    }

    /// None, with nothing edited, if the node has to be replaced whole.
    fn node(&mut self, node: &Node, target: &Value) -> Option<()> {
        let (edits, anchors) = (self.edits.len(), self.anchors.last_key_value().map_or(0, |(last, _)| last + 1));
        let inner = match &node.function {
            Some(name) => target.as_object().filter(|members| members.len() == 1)?.get(name)?,
            None => target,
        };
        let done = match &node.kind {
            Kind::Scalar(value) => self.scalar(node.span.clone(), value, inner),
            Kind::List { items, flow } => self.list(items, *flow, inner.as_array()?),
            Kind::Map { entries, flow } => self.map(entries, *flow, inner.as_object()?),
            Kind::Alias(anchored) => (self.anchors.get(&anchored.anchor?)? == inner).then_some(()),
        };
        match done {
            Some(()) => self.anchors.extend(node.anchor.map(|anchor| (anchor, target.clone()))),
            None => {
                self.edits.truncate(edits);
                self.anchors.split_off(&anchors);
            }
        }
        done
    }

    /// Keeps the quotes and the line breaks.
    fn scalar(&mut self, place: Range<usize>, old: &Value, new: &Value) -> Option<()> {
        if old == new {
            return Some(());
        }
        let (raw, old, new) = (&self.text[place.clone()], old.as_str()?, new.as_str()?);
        let [in_raw, in_old, in_new] = [raw, old, new].map(placeholders);
        let without = |text: &str| crate::template::substitution::replace(text, |_| "${}".into());
        if in_raw.len() == in_old.len() && in_old.len() == in_new.len() && without(old) == without(new) {
            let changed =
                in_raw.into_iter().zip(in_old).zip(in_new).filter(|((_, was), is)| old[was.clone()] != new[is.clone()]);
            let shifted = |at: Range<usize>| place.start + at.start..place.start + at.end;
            self.edits.extend(changed.map(|((at, _), is)| (shifted(at), new[is].to_owned())));
            return Some(());
        }
        let needs_no_quoting = |c: char| c.is_ascii_alphanumeric() || c == ':' || old.contains(c);
        let start = place.start
            + raw.rfind(old).filter(|_| !old.is_empty() && !new.is_empty() && new.chars().all(needs_no_quoting))?;
        self.edits.push((start..start + old.len(), new.into()));
        Some(())
    }

    fn list(&mut self, items: &[Arc<Node>], flow: bool, target: &[Value]) -> Option<()> {
        if items.len() == target.len() {
            for (item, wanted) in items.iter().zip(target) {
                if self.node(item, wanted).is_none() {
                    self.edits.push((item.span.clone(), self.style.inline(wanted)));
                }
            }
            return Some(());
        }
        let mut wanted = target.iter().peekable();
        let kept: Vec<bool> = items.iter().map(|item| wanted.next_if(|it| self.node_is(item, it)).is_some()).collect();
        let dash =
            |start: usize| self.text[..start].trim_end().strip_suffix('-').filter(|_| !flow).map_or(start, str::len);
        let places: Vec<_> = items.iter().map(|item| dash(item.span.start)..item.span.end).collect();
        wanted.peek().is_none().then_some(())?;
        self.remove(&places, &kept, flow)
    }

    fn node_is(&mut self, node: &Node, value: &Value) -> bool {
        node.value() == *value && self.node(node, value).is_some()
    }

    fn map(&mut self, entries: &[Entry], flow: bool, target: &Map<String, Value>) -> Option<()> {
        let own = entries.iter().enumerate().filter(|(_, entry)| entry.merged().is_none());
        let own: HashMap<&str, usize> = own.map(|(index, entry)| (entry.name.as_str(), index)).collect();
        let (mut inherited, mut covered, mut kept) = (Map::new(), HashSet::new(), Vec::new());
        for (index, entry) in entries.iter().enumerate() {
            if let Some(sources) = entry.merged() {
                for source in sources {
                    let supplies = |name: &str| !own.contains_key(name) && !inherited.contains_key(name);
                    for (name, value) in self.merge_source(source, target, supplies)? {
                        inherited.entry(name).or_insert(value);
                    }
                }
                kept.push(true);
                continue;
            }
            let renamed = || self.renames.get(&entry.name).filter(|new| !own.contains_key(new.as_str()));
            let found = target.get_key_value(&entry.name).or_else(|| target.get_key_value(renamed()?));
            kept.push(found.is_some());
            let Some((name, value)) = found else { continue };
            covered.insert(name);
            let key = &self.text[entry.key.clone()];
            if own[entry.name.as_str()] == index && self.node(&entry.value, value).is_none() {
                let new =
                    self.style.entry(&key.replace(&entry.name, name), value, margin(self.text, entry.key.start), flow);
                self.edits.push((entry.key.start..self.end_of(entry), new));
            } else {
                self.scalar(entry.key.clone(), &entry.name.as_str().into(), &name.as_str().into())?;
            }
        }
        inherited.keys().all(|name| target.contains_key(name)).then_some(())?;

        let places: Vec<_> = entries.iter().map(|entry| entry.key.start..self.end_of(entry)).collect();
        if kept.contains(&false) {
            self.remove(&places, &kept, flow)?;
        }
        let added = in_order(
            target.iter().filter(|(name, value)| !covered.contains(name) && inherited.get(*name) != Some(value)),
        );
        if !added.is_empty() {
            let mut staying = entries.iter().zip(&kept).filter(|(_, kept)| **kept).map(|(entry, _)| entry);
            let next = staying
                .clone()
                .find(|entry| INSERT_BEFORE.contains(&entry.name.as_str()))
                .or_else(|| staying.clone().find(|entry| flow || !is_beside_dash(self.text, entry.key.start)))
                .or_else(|| staying.next())?;
            self.insert(next.key.start, &added, flow)?;
        }
        Some(())
    }

    /// What a `<<` source holds after the edit. One that is written in place is edited there.
    fn merge_source(
        &mut self,
        source: &Node,
        target: &Map<String, Value>,
        supplies: impl Fn(&str) -> bool,
    ) -> Option<Map<String, Value>> {
        if let Kind::Alias(anchored) = &source.kind {
            return self.anchors.get(&anchored.anchor?)?.as_object().cloned();
        }
        let members = source.value().as_object()?.clone().into_iter();
        let wanted: Map<_, _> = members
            .filter_map(|(name, value)| {
                if supplies(&name) { Some((name.clone(), target.get(&name)?.clone())) } else { Some((name, value)) }
            })
            .collect();
        self.node(source, &wanted.clone().into()).map(|()| wanted)
    }

    /// An entry with no value ends at its colon.
    fn end_of(&self, entry: &Entry) -> usize {
        match self.text[entry.key.end..].trim_start_matches(' ').strip_prefix(':') {
            Some(rest) if entry.value.span.is_empty() || matches!(&self.text[entry.value.span.clone()], ":") => {
                self.text.len() - rest.len()
            }
            _ => entry.value.span.end.max(entry.key.end),
        }
    }

    fn insert(&mut self, before: usize, added: &[(&String, &Value)], flow: bool) -> Option<()> {
        let own_line = margin(self.text, before);
        let line_break = || ["\r\n", "\n", "\r"].into_iter().find(|line_break| self.text.contains(line_break));
        // A key at the very start of the file has no line break before it.
        let own_line = if before == 0 { line_break() } else { own_line };
        let column = before - self.text[..before].rfind(BREAKS).map_or(0, |at| at + 1);
        let below = line_break().map(|line_break| line_break.to_owned() + &" ".repeat(column));
        let own_line = own_line.or(below.as_deref().filter(|_| !flow && is_beside_dash(self.text, before)));
        let separator = match (flow, own_line) {
            (true, _) => format!(",{}", own_line.unwrap_or(" ")),
            (false, _) => own_line?.into(),
        };
        let entry = |(name, value): &(&String, &Value)| {
            self.style.entry(&self.style.text(name), value, own_line, flow) + &separator
        };
        let mut place = before;
        // A comment belongs to the key below it.
        while let Some(margin) = margin(self.text, place).filter(|margin| Some(*margin) == own_line) {
            let above = &self.text[..place - margin.len()];
            let comment = above[above.rfind(BREAKS).map_or(0, |at| at + 1)..].trim_start();
            if !comment.starts_with('#') || self::margin(self.text, above.len() - comment.len()) != own_line {
                break;
            }
            place = above.len() - comment.len();
        }
        self.edits.push((place..place, added.iter().map(entry).collect()));
        Some(())
    }

    /// Takes out the entries or items that are not kept, of which one at least must be.
    fn remove(&mut self, places: &[Range<usize>], kept: &[bool], flow: bool) -> Option<()> {
        let (first_kept, last_kept) = (kept.iter().position(|kept| *kept)?, kept.iter().rposition(|kept| *kept)?);
        for (index, place) in places.iter().enumerate().filter(|(index, _)| !kept[*index]) {
            // What follows a key on a `-` line moves up to it, so none of those go by whole lines.
            let moves_up = index < first_kept && margin(self.text, places[0].start).is_none();
            let line = margin(self.text, place.start).filter(|_| !flow && !moves_up);
            let removed = if let Some(line) = line {
                let end = self.text[place.end..].find(BREAKS).map_or(self.text.len(), |at| place.end + at);
                place.start - line.len()..end
            } else if index < last_kept {
                place.start..places[index + 1].start
            } else {
                places[index - 1].end..place.end
            };
            self.edits.push((removed, String::new()));
        }
        Some(())
    }
}
