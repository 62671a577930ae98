//! How `plan` evaluates a template, and what it does with what cannot be known.

use crate::{SHOP, edited, plan};
use serde_json::{Value, json};

const HEAD: &str = "\
Parameters:
  Stage: {Type: String, Default: prod}
  Open: {Type: String}
  Zones: {Type: CommaDelimitedList, Default: 'a, b,c'}
  Stored: {Type: 'AWS::SSM::Parameter::Value<String>', Default: /shop/tag}
  Secret: {Type: String, NoEcho: true, Default: set}
Mappings:
  Sizes: {prod: {Name: large}, test: {Name: small}}
Conditions:
  IsProd: !Equals [!Ref Stage, prod]
  Unknown: !Equals [!Ref Open, x]
  Either: !Or [!Condition Unknown, {Condition: IsProd}]
  Both: !And [!Condition Unknown, !Not [!Condition IsProd]]
  HasSecret: !Not [!Equals [!Ref Secret, '']]
Resources:
  Queue: {Type: 'AWS::SQS::Queue'}
";

fn with_service(properties: &str) -> String {
    format!(
        "{HEAD}  Web:\n    Type: Delta::ECS::Service\n    Properties:\n      \
         TaskDefinition: web:1\n      {properties}\n"
    )
}

fn value_of(expression: &str, flags: &[&str]) -> Value {
    let after = with_service(&format!("Role: {expression}"));
    plan(HEAD, &after, &[&["--json"], flags].concat()).exits(0).service("Web")["calls"][0]["input"]["role"].take()
}

#[test]
fn functions_are_worked_out_in_either_spelling() {
    for (expression, expected) in [
        ("!Ref Stage", "prod"),
        ("{'Fn::Sub': '${Stage}-${!Literal}'}", "prod-${Literal}"),
        ("!Sub ['${Stage}-${Size}', {Stage: own, Size: !FindInMap [Sizes, !Ref Stage, Name]}]", "own-large"),
        ("!Join ['-', [a, 7, !Ref 'AWS::NoValue', true]]", "a-7-true"),
        ("!Join ['', !Ref Zones]", "abc"),
        ("!Select ['1', !Split [/, x/y/z]]", "y"),
        ("!FindInMap [Sizes, dev, Name, {DefaultValue: tiny}]", "tiny"),
        ("{'Fn::Length': !Ref Zones}", "3"),
        ("!If [Either, first, second]", "first"),
        ("!If [Both, first, second]", "second"),
        ("!If [HasSecret, first, second]", "first"),
        ("!If [Unknown, same, same]", "same"),
        ("007", "007"),
        ("!Sub '${AWS::Region}/${Open}/${Queue.Arn}'", "${AWS::Region}/${Open}/${Queue.Arn}"),
        ("!GetAtt [Queue, Arn]", "${Queue.Arn}"),
        ("!If [Unknown, a, !Ref 'AWS::NoValue']", "${If(Unknown, 'a', NoValue)}"),
        ("!Ref Stored", "${ssm:/shop/tag}"),
        ("!Sub '{{resolve:ssm:/${Stage}}}'", "${resolve:ssm:/prod}"),
    ] {
        assert_eq!(value_of(expression, &[]), expected, "{expression}");
    }
    assert_eq!(value_of("!If [IsProd, !Ref 'AWS::NoValue', a]", &[]), Value::Null);
    let flags = ["--region", "cn-north-1", "--parameter", "AWS::StackName=shop"];
    assert_eq!(
        value_of("!Sub ${AWS::Partition}.${AWS::URLSuffix}.${AWS::StackName}", &flags),
        "aws-cn.amazonaws.com.cn.shop"
    );
}

#[test]
fn an_edit_inside_something_unknown_is_never_missed() {
    for (properties, old, new) in [
        ("DesiredCount: !If [Unknown, 11, 2]", "11", "12"),
        ("DesiredCount: !If [Unknown, 1, 2]", "Open, x", "Open, y"),
        ("PlatformVersion: !FindInMap [Sizes, !Ref Open, Name]", "small", "medium"),
        ("DeploymentConfiguration: !If [Unknown, {MaximumPercent: 150}, !Ref 'AWS::NoValue']", "150", "175"),
        ("Tags: [!If [Unknown, {Key: a, Value: one}, !Ref 'AWS::NoValue']]", "one", "two"),
        ("Tags: !If [Unknown, [{Key: a, Value: one}], []]", "one", "two"),
        ("DesiredCount: !ImportValue one", "one", "two"),
        (
            "LaunchType: !If [Unknown, FARGATE, !Ref 'AWS::NoValue']\n      DesiredCount: 11\n      \
             CapacityProviderStrategy: !If [Unknown, [], [{CapacityProvider: a}]]",
            "11",
            "12",
        ),
    ] {
        let before = with_service(properties);
        plan(&before, &before, &["--detailed-exitcode"]).exits(0);
        plan(&before, &edited(&before, old, new), &["--detailed-exitcode"]).exits(2);
    }
}

#[test]
fn another_spelling_of_a_reference_is_no_change() {
    let cluster = edited(SHOP, "Resources:\n", "Resources:\n  Home: {Type: 'AWS::ECS::Cluster'}\n");
    let before = edited(&cluster, "Cluster: shop", "Cluster: !Ref Home");
    let after =
        edited(&edited(&before, "!Ref Home", "!GetAtt Home.Arn"), "!Ref Task", "!Sub ${Task.TaskDefinitionArn}");
    plan(&before, &after, &["--detailed-exitcode"]).exits(0);
}

#[test]
fn a_replacement_carries_along_a_chain_of_any_length() {
    let link = |n: usize| format!("  R{}: {{Type: 'AWS::IAM::Role', Properties: {{Path: !GetAtt R{n}.Arn}}}}\n", n + 1);
    let chain = format!(
        "Resources:\n  R0: {{Type: 'AWS::IAM::Role', Properties: {{RoleName: first, Description: old}}}}\n{}",
        (0..3000).map(link).collect::<String>()
    );
    let before = edited(&edited(SHOP, "Resources:\n", &chain), "Family: web", "TaskRoleArn: !GetAtt R3000.Arn");
    plan(&before, &edited(&before, "first", "second"), &["--detailed-exitcode"]).exits(2).says(&["TaskRoleArn"]);
    plan(&before, &edited(&before, "Description: old", "Description: new"), &["--detailed-exitcode"]).exits(0);
    let cycle = edited(&before, "RoleName: first", "RoleName: !Ref R3000");
    plan(&cycle, &cycle, &["--detailed-exitcode"]).exits(0);
}

#[test]
fn a_changed_resource_of_another_type_is_named_as_an_assumption() {
    let nested = "Resources:\n  Net: {Type: 'AWS::EC2::Route', Properties: {URL: one}}\n";
    let before = edited(&edited(SHOP, "Resources:\n", nested), "subnet-a", "!GetAtt Net.Subnet");
    plan(&before, &edited(&before, "URL: one", "URL: two"), &["--detailed-exitcode"])
        .exits(0)
        .says(&["attributes and outputs: Net."]);
}

#[test]
fn an_expression_that_cloudformation_would_reject_is_an_error_with_its_line() {
    for (expression, cause) in [
        ("!Ref Stgae", "there is no parameter or resource Stgae"),
        ("!Select [3, !Ref Zones]", "wants item 3 of a list of 3"),
        ("!FindInMap [Sizes, dev, Name]", "nothing at Sizes/dev/Name"),
        ("!If [Nope, a, b]", "there is no condition Nope"),
        ("!Join [a]", "Fn::Join has the wrong arguments"),
        ("!ref Stage", "no function ref (did you mean Ref?)"),
        ("{'Fn::Ref': Stage}", "no function Fn::Ref (did you mean Ref?)"),
        ("!GetAttr Queue.Arn", "no function GetAttr (did you mean GetAtt?)"),
    ] {
        plan(HEAD, &with_service(&format!("Role: {expression}")), &[])
            .exits(1)
            .says(&["new.yaml, line 17: Web", cause]);
    }
    plan(SHOP, SHOP, &["--parameter", "Imgae=x"]).exits(1).says(&["Imgae", "neither template"]);
}

#[test]
fn loops_are_expanded() {
    let before = "\
Transform: AWS::LanguageExtensions
Parameters:
  Names: {Type: CommaDelimitedList, Default: 'web-1,api'}
Resources:
  Fn::ForEach::Services:
    - Name
    - !Ref Names
    - Task&{Name}: {Type: 'AWS::ECS::TaskDefinition', Properties: {Cpu: 256}}
      Fn::ForEach::Zones:
        - Zone
        - [A]
        - Service&{Name}${Zone}:
            Type: Delta::ECS::Service
            Properties:
              ServiceName: !Ref Name
              TaskDefinition: {Ref: !Sub 'Task&{Name}'}
";
    let run = plan(before, &edited(&edited(before, "256", "512"), ",api", ""), &["--json"]);
    let input = json!({ "cluster": "default", "service": "web-1", "taskDefinition": "${new Taskweb1}" });
    assert_eq!(run.service("Serviceweb1A")["calls"][0]["input"], input);
    assert_eq!(run.service("ServiceapiA")["action"], "delete");

    let open = edited(before, ", Default: 'web-1,api'", "");
    plan(&open, &open, &["--detailed-exitcode"]).exits(0).says(&["Service${each(Names)}A", "one item stands for all"]);
    plan(&open, &edited(&open, "256", "512"), &["--detailed-exitcode"]).exits(2);
}

#[test]
fn an_edit_to_a_condition_that_cannot_be_decided_is_a_change() {
    let always = with_service("DesiredCount: 1");
    let sometimes = format!("{always}    Condition: Unknown\n");
    let flags = &["--detailed-exitcode"];
    plan(&always, &sometimes, flags).exits(2).says(&["it may be deleted", "--parameter"]);
    plan(&sometimes, &always, flags).exits(2).says(&["it may be created,"]).omits(&["deleted"]);
    plan(&sometimes, &edited(&sometimes, "Open, x", "Open, y"), flags).exits(2).says(&["be created, or be deleted"]);
    plan(&always, &edited(&sometimes, "Count: 1", "Count: 2"), flags).says(&["UpdateService", "it may be deleted"]);
    plan(&sometimes, &edited(&sometimes, "Unknown", "Renamed"), flags).exits(0);
    plan(&always, &sometimes, &["--detailed-exitcode", "--parameter", "Open=x"]).exits(0);
}

#[test]
fn a_function_that_nobody_knows_stays_symbolic_and_is_named() {
    plan(HEAD, &with_service("Role: !CopyValue role"), &[]).exits(0).says(&["not run", "Fn::CopyValue"]);
    plan(HEAD, &with_service("Role: !Base64 role"), &[]).exits(0).omits(&["not run"]);
}

#[test]
fn a_value_that_cloudformation_would_reject_is_an_error_that_does_not_quote_it() {
    let parameters = "Parameters:
  Count: {Type: Number, Default: 1, AllowedValues: [1, 2]}
  Ports: {Type: List<Number>, Default: 80}
  Launch: {Type: String, Default: EC2, AllowedValues: [EC2, Fargate]}
  Zones: {Type: CommaDelimitedList, Default: a, AllowedValues: [a, b]}
  Public: {Type: String, Default: No, AllowedValues: [Yes, No]}
";
    let template = edited(SHOP, "Parameters:\n", parameters);
    for value in ["Count=2.0", "Ports=80, 443", "Launch=Fargate", "Zones=b, a", "Public=Yes", "Public=true"] {
        plan(&template, &template, &["--parameter", value]).exits(0);
    }
    for (value, cause) in [
        ("Count=hunter2", "Count must be a number"),
        ("Count=", "Count must be a number"),
        ("Ports=80,hunter2", "Ports must be a number"),
        ("Count=3", "AllowedValues: 1, 2"),
        ("Launch=FARGATE", "AllowedValues: EC2, Fargate"),
        ("Zones=a,hunter2", "AllowedValues: a, b"),
    ] {
        plan(&template, &template, &["--parameter", value]).exits(1).says(&["new.yaml", cause]).omits(&["hunter2"]);
        plan(&template, &template, &["--before-parameter", value]).exits(1).says(&["old.yaml", cause]);
    }
}

#[test]
fn a_value_that_describe_stacks_masked_decides_no_condition() {
    let template = with_service("Role: !If [HasSecret, one, two]");
    plan(HEAD, &template, &["--parameter", "Secret=****"]).exits(0).says(&["cannot be decided", "HasSecret"]);
}
