//! What `plan` reports, in each format.

use crate::{Folder, SHOP, edited, plan};
use ecs_delta_tests::stack::appspec;
use serde_json::{Value, json};

fn with(properties: &str) -> String {
    properties.lines().fold(SHOP.into(), |text, line| format!("{text}      {line}\n"))
}

fn code_deploy() -> String {
    with(
        "DeploymentController: {Type: CODE_DEPLOY}\n\
         LoadBalancers: [{TargetGroupArn: blue, ContainerName: app, ContainerPort: 80}]",
    )
}

fn live(patch: Value) -> String {
    let service = json!({
        "serviceName": "web", "status": "ACTIVE", "desiredCount": 40, "launchType": "FARGATE",
        "enableExecuteCommand": true,
        "serviceArn": "arn:aws:ecs:eu-west-1:111122223333:service/shop/web",
        "clusterArn": "arn:aws:ecs:eu-west-1:111122223333:cluster/shop",
        "taskDefinition": "arn:aws:ecs:eu-west-1:111122223333:task-definition/web:7",
        "networkConfiguration": { "awsvpcConfiguration": { "subnets": ["subnet-a"], "assignPublicIp": "ENABLED" } },
        "createdAt": "2026-01-02T03:04:05.678000+00:00",
    });
    json!({ "services": [ecs_delta_tests::fixtures::patched(&service, &patch)], "failures": [] }).to_string()
}

fn plan_live(before: &str, after: &str, live: &str, flags: &[&str]) -> crate::Run {
    let folder = Folder::new().with("old.yaml", before).with("new.yaml", after).with("live.json", live);
    folder.plan("old.yaml", "new.yaml", &[&["--live", "live.json"], flags].concat())
}

#[test]
fn the_json_has_exactly_the_documented_shape() {
    let run = plan(SHOP, &edited(SHOP, "Count: 2", "Count: 3"), &["--json"])
        .exits(0)
        .says(&["taken to match the old template"]);
    let mut printed: Value = serde_json::from_str(&run.out).unwrap();
    printed["services"][0]["notes"] = json!([]);
    let call = json!({ "api": "UpdateService", "input": { "cluster": "shop", "service": "web", "desiredCount": 3 } });
    let service =
        json!({ "logicalId": "Web", "action": "update", "restartsTasks": false, "calls": [call], "notes": [] });
    assert_eq!(printed, json!({ "services": [service] }));
}

#[test]
fn the_detailed_exit_code_tells_changes_from_none_and_from_a_refusal() {
    let flags = &["--detailed-exitcode"];
    plan(SHOP, &edited(SHOP, "Count: 2", "Count: '2'"), flags).exits(0).says(&["no change"]);
    plan(SHOP, &edited(SHOP, "Count: 2", "Count: 3"), flags).exits(2).says(&["DesiredCount: 2 → 3  [UpdateService]"]);
    plan(SHOP, &with("DesiredCuont: 1"), flags).exits(1).says(&["did you mean DesiredCount"]);
}

#[test]
fn colour_is_for_terminals_only() {
    let folder = Folder::new().with("a.yaml", SHOP);
    folder.plan("a.yaml", "a.yaml", &[]).exits(0).omits(&["\x1b"]);
    let forced =
        folder.command(&["plan", "--before", "a.yaml", "--after", "a.yaml"]).env("CLICOLOR_FORCE", "1").output();
    assert!(forced.unwrap().stdout.contains(&0x1b));
}

#[test]
fn a_container_edit_restarts_tasks_although_the_service_is_unedited() {
    let after = edited(SHOP, "shop:1", "shop:2");
    let service = plan(SHOP, &after, &["--json"]).says(&["Task is replaced", "ContainerDefinitions"]).service("Web");
    assert_eq!(service["restartsTasks"], true);
    assert_eq!(service["calls"][0]["input"]["taskDefinition"], "${new Task}");

    let tagged = edited(SHOP, "Family: web", "Family: web\n      Tags: [{Key: a, Value: b}]");
    plan(SHOP, &tagged, &["--detailed-exitcode"]).exits(0);
    plan(SHOP, &after, &["--detailed-exitcode", "--parameter", "Image=shop:9"]).exits(0);
    plan(SHOP, SHOP, &["--detailed-exitcode", "--before-parameter", "Image=shop:0"]).exits(2);
}

#[test]
fn code_deploy_gets_one_deployment_with_a_complete_appspec() {
    let before = edited(&code_deploy(), "[subnet-a]", "[subnet-a], SecurityGroups: [sg-a]");
    let after = edited(&edited(&before, "shop:1", "shop:2"), "Count: 2", "Count: 3");
    let service = plan(&before, &after, &["--json"]).service("Web");
    assert_eq!([&service["calls"][0]["api"], &service["calls"][1]["api"]], ["UpdateService", "CreateDeployment"]);
    let properties = &appspec(&service["calls"][1]["input"])["Resources"][0]["TargetService"]["Properties"];
    assert_eq!(properties["TaskDefinition"], "${new Task}");
    assert_eq!(properties["NetworkConfiguration"]["AwsvpcConfiguration"]["Subnets"], json!(["subnet-a"]));
    plan(&before, &after, &[]).says(&["CodeDeploy shifts traffic", "AppSpec {", "\"ContainerPort\": 80"]);
}

#[test]
fn a_deleted_line_is_shown_as_a_reset_unless_it_is_left_alone() {
    let after = ["      EnableExecuteCommand: true\n", ", AssignPublicIp: ENABLED", "      DesiredCount: 2\n"]
        .iter()
        .fold(SHOP.into(), |text: String, line| edited(&text, line, ""));
    plan(SHOP, &after, &[]).says(&[
        "EnableExecuteCommand: true → false  [UpdateService; reset, because its line was deleted]",
        "AssignPublicIp: ENABLED → (none)  [UpdateService, new tasks; reset",
        "DesiredCount: 2 → (none)  [left alone at 2]",
    ]);
    plan(SHOP, &edited(SHOP, "Ip: ENABLED", "Ip: DISABLED"), &[]).says(&["ENABLED → DISABLED"]).omits(&["reset"]);
}

#[test]
fn a_refusal_names_the_property_and_lists_no_call() {
    let after = code_deploy() + "      ServiceRegistries: [{RegistryArn: arn}]\n";
    let run =
        plan(&code_deploy(), &after, &["--json"]).exits(1).says(&["ServiceRegistries: neither UpdateService nor"]);
    assert_eq!([&run.service("Web")["action"], &run.service("Web")["calls"]], [&json!("refuse"), &json!([])]);
    plan(SHOP, &edited(SHOP, "Custom::EcsService", "Delta::ECS::Service"), &[]).exits(1).says(&["ecs-delta migrate"]);
    plan(SHOP, &edited(SHOP, "  Web:", "  Renamed:"), &[]).exits(1).says(&["creates before it deletes"]);
}

#[test]
fn services_are_created_replaced_deleted_and_retained() {
    let bare = &SHOP[..SHOP.find("  Web:").unwrap()];
    let outcome = |before: &str, after: &str| {
        let service = plan(before, after, &["--json"]).exits(0).service("Web");
        let calls = service["calls"].as_array().unwrap().iter().map(|call| call["api"].clone());
        json!([service["action"], calls.collect::<Value>()])
    };
    assert_eq!(outcome(bare, SHOP), json!(["create", ["CreateService"]]));
    assert_eq!(outcome(SHOP, bare), json!(["delete", ["DeleteService"]]));
    assert_eq!(
        outcome(SHOP, &edited(SHOP, "Cluster: shop", "Cluster: other")),
        json!(["replace", ["CreateService", "DeleteService"]])
    );
    assert_eq!(outcome(&format!("{SHOP}    DeletionPolicy: Retain\n"), bare), json!(["none", []]));
    assert_eq!(outcome(&with("AdoptExisting: true"), bare), json!(["none", []]));
    let switched_off = format!("{SHOP}    Condition: Never\nConditions:\n  Never: !Equals [a, b]\n");
    assert_eq!(outcome(SHOP, &switched_off), json!(["delete", ["DeleteService"]]));
}

#[test]
fn the_native_type_can_be_tried_before_installing() {
    let native = edited(SHOP, "Custom::EcsService", "AWS::ECS::Service");
    plan(&native, &edited(&native, "Count: 2", "Count: 3"), &[])
        .exits(0)
        .says(&["\"desiredCount\": 3", "what ecs-delta would do"]);
}

#[test]
fn live_values_are_reported_and_decide_whether_work_remains() {
    let saved = live(json!({}));
    plan_live(SHOP, SHOP, &saved, &["--detailed-exitcode"])
        .exits(0)
        .says(&["DesiredCount: 40 live, 2 in the template", "To apply"]);
    plan_live(SHOP, &edited(SHOP, "Count: 2", "Count: 40"), &saved, &["--detailed-exitcode"])
        .exits(0)
        .says(&["live already"]);
    let moved = plan_live(SHOP, &edited(SHOP, "Cluster: shop", "Cluster: other"), &saved, &["--json"]).service("Web");
    assert_eq!(moved["calls"][0]["input"]["desiredCount"], 40);
}

#[test]
fn a_live_file_without_tags_does_not_hide_a_removed_tag() {
    let run = plan_live(&with("Tags: [{Key: team, Value: a}]"), SHOP, &live(json!({})), &["--json"])
        .says(&["--include TAGS"]);
    assert_eq!(run.service("Web")["calls"][0]["input"]["tagKeys"], json!(["team"]));
}

#[test]
fn a_live_file_that_fits_nothing_is_an_error() {
    plan_live(SHOP, SHOP, &live(json!({ "serviceName": "other" })), &[])
        .exits(1)
        .says(&["shop/other", "cannot be matched"]);
    plan_live(SHOP, SHOP, r#"{"services": [], "failures": [{"reason": "MISSING"}]}"#, &[])
        .exits(1)
        .says(&["live.json", "MISSING"]);
    plan_live(SHOP, SHOP, &live(json!({ "status": null })), &[]).exits(1).says(&["service 1 has no status"]);
    plan_live(SHOP, SHOP, &live(json!({ "status": "active" })), &[]).exits(1).says(&["is \"active\", not ACTIVE"]);
    plan_live(SHOP, SHOP, r#"{"clusters": []}"#, &[]).exits(1).says(&["describe-services"]);
}

#[test]
fn no_echo_values_are_masked_in_every_format_even_in_pieces_and_in_live_state() {
    let template = |subnets: &str| {
        let tags =
            "Tags: [{Key: whole, Value: !Ref Secret}, {Key: piece, Value: !Select [1, !Split ['-', !Ref Secret]]}]";
        let text = code_deploy() + "      " + tags + "\n";
        let text = edited(
            &text,
            "Parameters:",
            "Parameters:\n  Secret: {Type: String, NoEcho: true}\n  Net: {Type: String, NoEcho: 'true'}",
        );
        edited(&text, "[subnet-a]", &format!("[!Ref Net], SecurityGroups: [{subnets}]"))
    };
    let saved = live(json!({
        "deploymentController": { "type": "CODE_DEPLOY" },
        "networkConfiguration": { "awsvpcConfiguration": { "subnets": ["subnet-hidden"] } },
        "tags": [{ "key": "whole", "value": "old-hunter1" }, { "key": "piece", "value": "hunter1" }],
    }));
    for format in ["--json", "--markdown", "--detailed-exitcode"] {
        let flags = [format, "--before-parameter", "Secret=old-hunter1", "--parameter", "Secret=new-hunter2"];
        let run = plan_live(&template("sg-a"), &template("sg-b"), &saved, &flags);
        run.says(&["****", "TagResource", "CreateDeployment"]).omits(&["hunter", "subnet-hidden"]);
    }
}

#[test]
fn template_text_cannot_become_markup_or_steer_a_terminal() {
    let hostile = concat!(
        "PlacementConstraints: [{Type: memberOf, Expression: ",
        r#""a | b\n# x ``` </details> @team [l](http://x) \e[2J"}]"#,
    );
    let run = plan(SHOP, &with(hostile), &["--markdown"]).exits(0).omits(&["\x1b", "\n# x"]);
    let row = run.out.lines().find(|line| line.starts_with("| `PlacementConstraints`")).unwrap();
    assert_eq!(row.matches('|').count() - row.matches("\\|").count(), 5, "{row}");
    assert!(["@team", "[l]", "http://", "<"].iter().all(|markup| !row.contains(markup)), "{row}");
    assert_eq!(run.out.matches("```").count(), 2);
    assert_eq!(run.out.matches("</details>").count(), run.out.matches("<details>").count());
    plan(SHOP, &with(hostile), &[]).exits(0).omits(&["\x1b", "\n# x"]);
}

#[test]
fn offline_a_setting_that_ecs_chose_is_not_taken_to_be_live_already() {
    for value in ["ENABLED", "DISABLED"] {
        plan(SHOP, &with(&format!("AvailabilityZoneRebalancing: {value}")), &["--detailed-exitcode"]).exits(2);
    }
}
