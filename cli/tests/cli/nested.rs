//! Nested stacks, and the CDK's folders.

use crate::{Folder, Run, SHOP, edited, plan};
use serde_json::json;

const ROOT: &str = "\
Parameters:
  Tag: {Type: String, Default: '1.4'}
Resources:
  Queue: {Type: 'AWS::SQS::Queue'}
  Network:
    Type: AWS::Serverless::Application
    Properties: {Location: stacks/network.yaml}
  Shop:
    Type: AWS::CloudFormation::Stack
    Properties:
      TemplateURL: ./stacks/shop.yaml
      Parameters: {Version: !Ref Tag, Nets: !GetAtt Network.Outputs.Subnets}
";
const NETWORK: &str = "\
Resources:
  A: {Type: 'AWS::EC2::Subnet', Properties: {CidrBlock: 10.0.1.0/24}}
Outputs:
  Subnets: {Value: !Sub '${A},subnet-b'}
";
const MIDDLE: &str = "\
Parameters:
  Version: {Type: String}
  Nets: {Type: String}
Resources:
  Api:
    Type: AWS::CloudFormation::Stack
    Properties:
      TemplateURL: service.yaml
      Parameters: {Image: !Sub 'shop/web:${Version}', Nets: !Ref Nets}
";

fn service() -> String {
    edited(
        &edited(SHOP, "[subnet-a]", "!Ref Nets"),
        "Parameters:\n",
        "Parameters:\n  Nets: {Type: CommaDelimitedList}\n",
    )
}

/// Two checkouts, with these files otherwise in each.
fn compare(old: &[(&str, &str)], new: &[(&str, &str)], flags: &[&str]) -> Run {
    let (mut folder, service) = (Folder::new(), service());
    let usual = [
        ("root.yaml", ROOT),
        ("stacks/network.yaml", NETWORK),
        ("stacks/shop.yaml", MIDDLE),
        ("stacks/service.yaml", &service),
    ];
    for (side, files) in [("old", old), ("new", new)] {
        folder = usual.iter().chain(files).fold(folder, |it, (name, text)| it.with(&format!("{side}/{name}"), text));
    }
    folder.plan("old/root.yaml", "new/root.yaml", &[flags, &["--detailed-exitcode"]].concat())
}

#[test]
fn an_image_tag_that_is_passed_down_two_levels_plans_the_release() {
    compare(&[], &[], &[]).exits(0).says(&["Shop/Api/Web", "no change"]);
    let run = compare(&[], &[("root.yaml", &edited(ROOT, "1.4", "1.5"))], &["--json"]).exits(2);
    let input = json!({ "cluster": "shop", "service": "web", "taskDefinition": "${new Shop/Api/Task}" });
    assert_eq!(run.service("Shop/Api/Web")["calls"], json!([{ "api": "UpdateService", "input": input }]));
    run.says(&["app: image shop/web:1.4 → 1.5"]);
    compare(&[], &[("stacks/service.yaml", &edited(&service(), "Count: 2", "Count: 3"))], &[])
        .exits(2)
        .says(&["2 → 3"]);
}

#[test]
fn an_output_carries_a_replacement_to_another_nested_stack() {
    let moved = edited(NETWORK, "10.0.1", "10.0.2");
    compare(&[], &[("stacks/network.yaml", &moved)], &[]).exits(2).says(&["${new Network/A}", "subnet-b", "CidrBlock"]);
    compare(&[], &[("stacks/network.yaml", &edited(NETWORK, "Subnets:", "Nets:"))], &[])
        .exits(1)
        .says(&["no output Subnets"]);
    compare(&[], &[("stacks/shop.yaml", &edited(MIDDLE, ", Nets: !Ref Nets", ""))], &[])
        .exits(1)
        .says(&["no value for Nets"]);
}

#[test]
fn a_task_definition_in_the_parent_is_compared_and_checked() {
    let (head, web) = SHOP.split_once("  Web:").unwrap();
    let balanced = "      LoadBalancers: [{TargetGroupArn: blue, ContainerName: app, ContainerPort: 80}]\n";
    let child = format!("Parameters: {{Task: {{Type: String}}}}\nResources:\n  Web:{web}{balanced}");
    let nest = "  Shop: {Type: 'AWS::CloudFormation::Stack', \
                Properties: {TemplateURL: child.yaml, Parameters: {Task: !Ref Task}}}\n";
    let root = format!("{head}{nest}");
    let folder = Folder::new().with("child.yaml", child).with("old.yaml", &root);
    folder.with("new.yaml", edited(&root, "{Name: app", "{Name: web")).plan("old.yaml", "new.yaml", &[]).exits(1).says(
        &["no container \"app\" for the load balancer", "app: container removed", "Both templates nest these files"],
    );
}

#[test]
fn deleting_a_nested_stack_deletes_its_services_unless_it_is_retained() {
    let without = ROOT.split_once("  Shop:").unwrap().0;
    let run = compare(&[], &[("root.yaml", without)], &["--json"]).exits(2);
    assert_eq!(run.service("Shop/Api/Web")["action"], "delete");
    compare(&[("root.yaml", without)], &[], &[]).exits(2).says(&["CreateService"]);
    let off = format!("{ROOT}    Condition: Never\nConditions: {{Never: !Equals [a, b]}}\n");
    compare(&[], &[("root.yaml", &off)], &[]).exits(2).says(&["DeleteService"]);
    let retained = format!("{ROOT}    DeletionPolicy: Retain\n");
    compare(&[("root.yaml", &retained)], &[("root.yaml", without)], &[]).exits(0).says(&["retained"]);
}

#[test]
fn a_child_that_cannot_be_read_is_named_and_counts_as_a_change_if_its_inputs_change() {
    for (location, cause) in
        [("gone.yaml", "there is no file"), ("https://example.com/shop.yaml", "its template is remote")]
    {
        let root = edited(ROOT, "./stacks/shop.yaml", location);
        let old = [("root.yaml", &*root)];
        compare(&old, &old, &[]).exits(0).says(&["could not be read", cause]).omits(&["no ECS service in either"]);
        let run = compare(&old, &[("root.yaml", &edited(&root, "1.4", "1.5"))], &["--json"]).exits(2).says(&[cause]);
        assert_eq!([&run.service("Shop")["action"], &run.service("Shop")["unread"]], [&json!("update"), &json!(true)]);
        compare(&old, &[("stacks/network.yaml", &edited(NETWORK, "10.0.1", "10.0.2")), old[0]], &[]).exits(2);
        let without = [("root.yaml", ROOT.split_once("  Shop:").unwrap().0)];
        compare(&old, &without, &[]).exits(2).says(&["may delete services", "1 changed that cannot be read"]);
        compare(&[], &old, &[]).exits(2).omits(&["DeleteService"]);
    }
}

#[test]
fn so_does_anything_else_that_may_hold_services() {
    for resource in [
        "Web: {Type: 'My::Shop::Web::MODULE', Properties: {Tag: one}}",
        "Fn::Transform: {Name: 'AWS::Include', Parameters: {Location: 's3://b/one.yaml'}}",
        "Web: {'Fn::Transform': {Name: 'AWS::Include', Parameters: {Location: 's3://b/one.yaml'}}}",
        "Web: {Type: 'Custom::EcsService', Properties: {'Fn::Transform': {Name: Defaults, Parameters: {Of: one}}}}",
        "Web: {Type: 'Acme::Service', Properties: {Tag: one}}\nTransform: Acme",
        "A: {Type: 'AWS::SQS::Queue'}\nMappings: !Transform {Name: 'AWS::Include', \
         Parameters: {Location: 's3://b/one'}}",
        "Set: {Type: 'AWS::CloudFormation::StackSet', Properties: {TemplateURL: 'https://example.com/one'}}",
    ] {
        let template = format!("Resources:\n  {resource}\n");
        plan(&template, &template, &["--detailed-exitcode"]).exits(0).says(&["could not be read"]);
        plan(&template, &edited(&template, "one", "two"), &["--detailed-exitcode"]).exits(2).says(&["cannot be read"]);
    }
}

#[test]
fn an_edit_to_an_included_file_counts_and_one_to_an_apis_definition_does_not() {
    let include = "{Name: 'AWS::Include', Parameters: {Location: part.yaml}}";
    let api =
        format!("Api: {{Type: 'AWS::ApiGateway::RestApi', Properties: {{Body: {{'Fn::Transform': {include}}}}}}}");
    for (resource, code) in [(format!("Fn::Transform: {include}"), 2), (api, 0)] {
        let root = format!("Resources:\n  {resource}\n");
        compare(&[("root.yaml", &root), ("part.yaml", "a")], &[("root.yaml", &root), ("part.yaml", "b")], &[])
            .exits(code);
    }
}

#[test]
fn a_parameter_that_the_child_does_not_declare_is_named() {
    compare(&[], &[("root.yaml", &edited(ROOT, "{Version:", "{Verison: a, Version:"))], &[])
        .exits(1)
        .says(&["passed Verison"]);
}

#[test]
fn cdk_stacks_are_paired_by_their_name_and_environment() {
    let compared = |id: &str, environment: &str| {
        let manifest = |id: &str, environment: &str| {
            let properties = json!({ "templateFile": "app.yaml", "stackName": "shop" });
            let stack =
                json!({ "type": "aws:cloudformation:stack", "environment": environment, "properties": properties });
            json!({ "artifacts": { id: stack } }).to_string()
        };
        let folder = Folder::new().with("old/manifest.json", manifest("Old", "aws://1/a")).with("old/app.yaml", SHOP);
        let folder = folder.with("new/manifest.json", manifest(id, environment));
        folder.with("new/app.yaml", edited(SHOP, "Count: 2", "Count: 3")).plan("old", "new", &["--json"])
    };
    assert_eq!(compared("New", "aws://1/a").service("Web")["action"], "update");
    assert_eq!(compared("Old", "aws://1/b").service("shop (1 b)/Web")["action"], "create");
}

#[test]
fn a_cycle_and_a_broken_child_are_errors() {
    let circular = edited(MIDDLE, "service.yaml", "../root.yaml");
    compare(&[], &[("stacks/shop.yaml", &circular)], &[]).exits(1).says(&["cycle: new/root.yaml → ", "shop.yaml → "]);
    compare(&[], &[("stacks/shop.yaml", "Resources:\n\tA: b")], &[]).exits(1).says(&["shop.yaml, line 2"]);
}

#[test]
fn a_secret_stays_hidden_in_a_child_that_does_not_know_it_for_one() {
    let secret = edited(ROOT, "Default: '1.4'", "NoEcho: true");
    let files = [("root.yaml", &*secret)];
    compare(&files, &files, &["--before-parameter", "Tag=hunter1", "--parameter", "Tag=hunter2"])
        .exits(2)
        .says(&["shop/web:****"])
        .omits(&["hunter"]);
}

#[test]
fn one_file_nested_by_a_loop_gives_a_service_for_each_pass_and_live_state_finds_its_own() {
    let root = "Transform: AWS::LanguageExtensions\nResources:\n  Fn::ForEach::All:\n    - Name\n    \
                - [Api, Site]\n    - ${Name}: {Type: 'AWS::CloudFormation::Stack', Properties: {TemplateURL: web.yaml}}\n";
    let live = |name: &str, count: u32| {
        let arn = format!("arn:aws:ecs:eu-west-1:111122223333:service/shop/{name}");
        json!({
            "serviceName": name, "serviceArn": arn, "clusterArn": "shop", "status": "ACTIVE", "desiredCount": count,
        })
    };
    let saved = json!([live("prod-Site-1AB-Web-x", 7), live("prod-Api-2CD-Web-y", 9)]).to_string();
    let folder = Folder::new().with("root.yaml", root).with("web.yaml", edited(SHOP, "      ServiceName: web\n", ""));
    let run =
        folder.with("live.json", saved).plan("root.yaml", "root.yaml", &["--live", "live.json", "--json"]).exits(0);
    for (id, count) in [("Site/Web", 7), ("Api/Web", 9)] {
        assert!(run.service(id)["notes"].to_string().contains(&format!("DesiredCount is {count} live")), "{id}");
    }
}

/// An app with a stack in a stage, which nests the service, and perhaps a second stack.
fn synthesized(folder: Folder, out: &str, count: u32, has_second: bool) -> Folder {
    let stack = |file: &str| json!({ "type": "aws:cloudformation:stack", "properties": { "templateFile": file } });
    let stage = json!({ "type": "cdk:cloud-assembly", "properties": { "directoryName": "prod" } });
    let mut top = json!({ "artifacts": { "prod": stage } });
    if has_second {
        top["artifacts"]["Jobs"] = stack("Jobs.json");
    }
    let assets = json!({ "type": "cdk:asset-manifest", "properties": { "file": "Shop.assets.json" } });
    let url = json!({ "Fn::Sub": format!("https://s3.${{AWS::URLSuffix}}/assets/abc{count}.json") });
    let nested = json!({ "Type": "AWS::CloudFormation::Stack", "Properties": { "TemplateURL": url } });
    let files = [
        ("manifest.json", top),
        ("prod/manifest.json", json!({ "artifacts": { "Shop": stack("Shop.json"), "Shop.assets": assets } })),
        (
            "prod/Shop.assets.json",
            json!({ "files": { format!("abc{count}"): { "source": { "path": "Inner.yaml" } } } }),
        ),
        ("prod/Shop.json", json!({ "Resources": { "Inner": nested } })),
    ];
    let folder = files.iter().fold(folder, |it, (name, value)| it.with(&format!("{out}/{name}"), value.to_string()));
    folder
        .with(&format!("{out}/Jobs.json"), SHOP)
        .with(&format!("{out}/prod/Inner.yaml"), edited(SHOP, "Count: 2", &format!("Count: {count}")))
}

#[test]
fn a_cdk_out_folder_is_planned_with_its_stages_and_nested_stacks() {
    let apps = |second: [bool; 2]| synthesized(synthesized(Folder::new(), "old", 2, second[0]), "new", 3, second[1]);
    let run = apps([false; 2]).plan("old", "new", &["--json"]).exits(0);
    assert_eq!(run.service("Inner/Web")["calls"][0]["input"]["desiredCount"], 3);
    let run = apps([true; 2]).plan("old", "new", &["--json", "--before-parameter", "Image=shop:0"]).exits(0);
    assert_eq!(run.service("Shop/Inner/Web")["calls"][0]["input"]["desiredCount"], 3);
    assert_eq!(run.service("Jobs/Web")["notes"][0], "app: image shop:0 → 1");
    assert_eq!(apps([true, false]).plan("old", "new", &["--json"]).service("Jobs/Web")["action"], "none");
    apps([true; 2]).plan("old/Jobs.json", "new", &[]).exits(1).says(&["several stacks"]);
    apps([true; 2]).plan("old", ".", &[]).exits(1).says(&["no manifest.json"]);
    apps([true; 2]).run(&["plan", "--stack", "Other", "--after", "new"]).exits(1).says(&["it has Jobs, Shop"]);
}
