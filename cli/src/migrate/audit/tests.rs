//! The shapes that AWS gives a change, and ministack does not.

use super::*;
use serde_json::json;

/// The verdict on a change to `Task`, whose one property goes from `old` to `new`.
fn verdict(stack: &str, [old, new]: [Value; 2], moved: &[&str], details: &[[&str; 3]]) -> String {
    let index = json!({
        "version": 1, "is_back": false, "services": ["Web"], "adopters": [], "renamed": [], "steps": [], "origin": {},
    });
    let templates = [old, new].map(|value| {
        let parameters =
            json!({ "Image": { "Type": "AWS::SSM::Parameter::Value<String>" }, "Vpc": { "Type": "String" } });
        let task = json!({ "Type": "AWS::ECS::TaskDefinition", "Properties": { "Family": value } });
        json!({ "Parameters": parameters, "Resources": { "Task": task, "Web": { "Type": "AWS::ECS::Service" } } })
    });
    let detail = |[evaluation, source, cause]: &[&str; 3]| Detail {
        attribute: "Properties".into(),
        property: "Family".into(),
        evaluation: evaluation.to_string(),
        source: source.to_string(),
        cause: cause.to_string(),
    };
    let details = details.iter().map(detail).collect();
    let change = Change { action: "Modify".into(), id: "Task".into(), details, ..Change::default() };
    let (index, templates) = (&serde_json::from_value(index).unwrap(), [&templates[0], &templates[1]]);
    Audit { index, step: ADOPT, stack, templates, moved: moved.to_vec() }.objection(&change).unwrap_or_default()
}

const DIRECT: [&str; 3] = ["Static", "DirectModification", ""];

fn kept(value: Value) -> [Value; 2] {
    [value.clone(), value]
}

#[test]
fn a_moved_stored_parameter_is_refused_beside_a_redirected_reference_and_in_a_child() {
    let redirected = ["Web", "WebLiveArn"].map(|name| json!([{ "Ref": name }, { "Ref": "Image" }]));
    assert_eq!(verdict("", redirected.clone(), &[], &[DIRECT]), "");
    assert!(verdict("", redirected, &["Image"], &[DIRECT]).ends_with("the parameter Image has another value"));
    assert!(verdict("Shop", kept(json!({ "Ref": "Image" })), &[], &[DIRECT]).ends_with("outside the template"));
}

#[test]
fn a_moved_dynamic_reference_is_refused_whatever_else_is_listed_or_respelt() {
    let attributes = [json!("A.B"), json!(["A", "B"])];
    let respelt = attributes.map(|it| json!([{ "Fn::GetAtt": it }, "{{resolve:ssm:tag}}"]));
    let cascade = ["Dynamic", "ResourceAttribute", "A.B"];
    assert_eq!(verdict("", respelt.clone(), &[], &[cascade]), "");
    assert!(verdict("", respelt, &[], &[cascade, DIRECT]).ends_with("outside the template"));
}

#[test]
fn what_a_child_cannot_know_yet_passes_there_and_not_in_the_root() {
    for detail in [DIRECT, ["Static", "ParameterReference", "Vpc"]] {
        assert_eq!(verdict("Shop", kept(json!({ "Ref": "Vpc" })), &[], &[detail]), "");
        assert_ne!(verdict("", kept(json!({ "Ref": "Vpc" })), &[], &[detail]), "");
    }
}

#[test]
fn a_reference_may_be_folded_into_text_but_nothing_beside_it_may_change() {
    let joined = |first: &str, name: &str| json!({ "Fn::Join": ["/", [first, { "Ref": name }]] });
    assert_eq!(verdict("", [joined("a", "Web"), json!("a/web")], &[], &[DIRECT]), "");
    assert!(
        verdict("", [joined("a", "Web"), joined("b", "WebLiveArn")], &[], &[DIRECT]).ends_with("another definition")
    );
}
