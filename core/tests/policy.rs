//! Holds the policy table to the schema, and the property table in the docs to the policy table.

use ecs_delta_core::model::Controller;
use ecs_delta_core::model::schema::{SCHEMA, Shape};
use ecs_delta_core::policy::{ROWS, Removal, Route, Row, Source};
use std::collections::BTreeSet;

const CONTROLLERS: [Controller; 3] = [Controller::Ecs, Controller::CodeDeploy, Controller::External];

fn listed(keyword: &str) -> BTreeSet<&'static str> {
    let pointers = SCHEMA[keyword].as_array().unwrap().iter();
    pointers.map(|pointer| pointer.as_str().unwrap().trim_start_matches("/properties/")).collect()
}

fn paths(wanted: impl Fn(&Row) -> bool) -> BTreeSet<&'static str> {
    ROWS.iter().filter(|row| wanted(row)).map(|row| row.path).collect()
}

#[test]
fn every_writable_property_has_exactly_one_row() {
    let mut expected = Vec::new();
    for (name, shape) in Shape::root().members().filter(|(name, _)| !listed("readOnlyProperties").contains(name)) {
        match name {
            "DeploymentConfiguration" => expected.extend(shape.members().map(|(member, _)| format!("{name}.{member}"))),
            _ => expected.push(name.to_owned()),
        }
    }
    let mut rows: Vec<_> = ROWS.iter().map(|row| row.path).collect();
    rows.sort();
    expected.sort();
    assert_eq!(rows, expected);
    assert_eq!(ROWS.iter().map(|row| row.code).collect::<BTreeSet<_>>().len(), ROWS.len());
}

#[test]
fn the_schemas_flags_follow_the_rows() {
    assert_eq!(listed("writeOnlyProperties"), paths(|row| row.source == Source::Nowhere));
    assert_eq!(listed("conditionalCreateOnlyProperties"), paths(|row| row.route(Controller::Ecs) == Route::Replace));
}

/// `UPDATE_DOCS=1 cargo test --workspace --test policy` rewrites the table.
#[test]
fn the_property_table_in_the_docs_is_current() {
    const START: &str = "| Property | `ECS` | `CODE_DEPLOY` | `EXTERNAL` | Deleting the line |\n";
    let mut table = format!("{START}| --- | --- | --- | --- | --- |\n");
    for row in &ROWS {
        let routes = CONTROLLERS.map(|controller| row.route(controller).describe()).join(" | ");
        let deleted = match (row.removal, row.default()) {
            (Removal::Keep, _) => "leaves the service alone".into(),
            (Removal::Reset, default) if default.is_null() || row.path == "Tags" => "see the notes".into(),
            (Removal::Reset, default) => format!("means `{default}`"),
        };
        let deleted =
            if row.route(Controller::Ecs) == Route::Handler { "back to the defaults".into() } else { deleted };
        table += &format!("| `{}` | {routes} | {deleted} |\n", row.path);
    }
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/properties.md");
    let page = std::fs::read_to_string(path).unwrap();
    let (before, rest) = page.split_once(START).expect("the page has the table");
    let expected = format!("{before}{table}\n{}", rest.split_once("\n\n").map_or("", |(_, after)| after));
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, &expected).unwrap();
    } else {
        assert!(page == expected, "docs/properties.md is out of date: run this test with UPDATE_DOCS=1");
    }
}
