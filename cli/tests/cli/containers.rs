//! What `plan` says has changed in a task definition.

use crate::{SHOP, edited, plan};
use serde_json::json;

const APP: &str = "[{Name: app, Image: !Ref Image, PortMappings: [{ContainerPort: 80}]}]";

fn with_containers(containers: &str) -> String {
    edited(&edited(SHOP, APP, containers), "Parameters:\n", "Parameters:\n  Key: {Type: String, NoEcho: true}\n")
}

#[test]
fn an_image_bump_comes_first_in_every_format() {
    let [before, after] = ["shop/web:1.4", "shop/web:1.5"].map(|image| edited(SHOP, "shop:1", image));
    for flags in [&[][..], &["--markdown"]] {
        let out = plan(&before, &after, flags).exits(0).out;
        assert!(out.find("app: image shop/web:1.4 → 1.5").unwrap() < out.find("TaskDefinition").unwrap(), "{out}");
    }
    let service = plan(&before, &after, &["--json"]).service("Web");
    assert_eq!(service["notes"][0], "app: image shop/web:1.4 → 1.5");
    let change = json!({ "container": "app", "setting": "image", "old": "shop/web:1.4", "new": "shop/web:1.5" });
    assert_eq!(service["taskChanges"], json!([change]));
    for (old, new) in [("host:5000/a", "host:5000/b"), ("a:1", "b:1")] {
        plan(&edited(SHOP, "shop:1", old), &edited(SHOP, "shop:1", new), &[]).says(&[&format!("image {old} → {new}")]);
    }
}

#[test]
fn containers_variables_and_secrets_are_told_apart_by_name() {
    let before = with_containers(
        "[{Name: log, Image: 'fluent:2'}, {Name: app, Image: a, Cpu: 256, Secrets: [{Name: DB, ValueFrom: one}],
          Environment: [{Name: LEVEL, Value: info}, {Name: OLD, Value: x}, {Name: SAME, Value: y}]}]",
    );
    let after = with_containers(
        "[{Name: app, Image: a, Cpu: 512, Secrets: [{Name: DB, ValueFrom: two}],
          Environment: [{Name: SAME, Value: y}, {Name: NEW, Value: z}, {Name: LEVEL, Value: debug}]},
          {Name: proxy, Image: 'envoy:1'}]\n      Memory: 1024",
    );
    let notes = plan(&before, &after, &["--json"]).service("Web")["notes"].take();
    let expected = [
        "app: variable LEVEL info → debug",
        "app: variable NEW added: z",
        "app: variable OLD removed: x",
        "app: Cpu 256 → 512",
        "app: secret DB one → two",
        "proxy: container added: envoy:1",
        "log: container removed: fluent:2",
        "(task): Memory added: 1024",
    ];
    assert_eq!(notes.as_array().unwrap()[..expected.len()], expected);
}

#[test]
fn a_no_echo_value_stays_hidden() {
    let template = with_containers("[{Name: app, Image: a, Environment: [{Name: KEY, Value: !Sub 'k-${Key}'}]}]");
    for format in ["--json", "--markdown", "--detailed-exitcode"] {
        plan(&template, &template, &[format, "--before-parameter", "Key=hunter1", "--parameter", "Key=hunter2"])
            .says(&["app: variable KEY k-**** → k-**** (another value)"])
            .omits(&["hunter"]);
    }
}

#[test]
fn an_image_that_comes_from_an_edited_resource_is_a_change() {
    for (kind, expected) in [("AWS::SSM::Parameter", "image a:1 → 2"), ("Custom::Image", "→ ${new Source.Value}")] {
        let source = format!("Resources:\n  Source: {{Type: '{kind}', Properties: {{Value: 'a:1'}}}}\n");
        let before = edited(&edited(SHOP, "Resources:\n", &source), "!Ref Image", "!GetAtt Source.Value");
        plan(&before, &edited(&before, "a:1", "a:2"), &["--detailed-exitcode"]).exits(2).says(&[expected]);
    }
}
