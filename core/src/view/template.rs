//! A deployed template as GetTemplate shows it, in YAML or JSON, as far as a resource's DeletionPolicy goes.

use granit_parser::{Event, Parser};

/// True only if the template certainly declares the resource, and certainly does not retain it.
pub fn is_deleted_with_resource(template: &str, logical_id: &str) -> bool {
    // For each open collection: whether it is a mapping, and the key whose value comes next.
    let mut open: Vec<(bool, Option<String>)> = Vec::new();
    let mut is_deleted = false;
    for event in Parser::new_from_str(template.trim_start_matches('\u{feff}')) {
        let Ok((event, _)) = event else { return false };
        let keys: Vec<_> = open.iter().take(4).map(|(_, key)| key.as_deref()).collect();
        match (&keys[..], &event) {
            (_, Event::MappingEnd { .. } | Event::SequenceEnd { .. }) => {}
            ([Some("Resources"), Some(id)], event) if *id == logical_id => {
                is_deleted = matches!(event, Event::MappingStart { .. });
            }
            ([Some("Resources"), Some(id), Some("DeletionPolicy" | "<<")], event) if *id == logical_id => {
                is_deleted = matches!(event, Event::Scalar { value, tag: None, .. } if value == "Delete");
            }
            _ => {}
        }
        match (event, open.last_mut()) {
            (Event::MappingStart { .. }, _) => open.push((true, None)),
            (Event::SequenceStart { .. }, _) => open.push((false, None)),
            (Event::MappingEnd { .. } | Event::SequenceEnd { .. }, _) => {
                open.pop();
                open.last_mut().into_iter().for_each(|(_, key)| *key = None);
            }
            (Event::Scalar { value, .. }, Some((true, key @ None))) => *key = Some(value.into()),
            (Event::Scalar { .. } | Event::Alias { .. }, Some((_, key))) => *key = None,
            _ => {}
        }
    }
    is_deleted
}
