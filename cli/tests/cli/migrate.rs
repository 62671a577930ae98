//! The templates and commands that `migrate` writes. tests/external deploys them.

use crate::files::utf16;
use crate::{Folder, Run, edited};
use ecs_delta::template::{Source, Template};
use serde_json::{Value, json};
use std::fs;

/// `@` marks each place where the service's logical id must gain its suffix.
const MARKED: &str = r#"# The shop.
Parameters:
  Service2: {Type: String, Default: Service}
Resources:
  # Takes the traffic.
  Service@:   # keep me
    Type: 'AWS::ECS::Service'
    DeletionPolicy: Delete # and me
    Properties:
      # Made by hand.
      Cluster: shop
      TaskDefinition: "web:1"

  Scaling:
    Type: AWS::ApplicationAutoScaling::ScalableTarget
    DependsOn: Service@
    Metadata: {Note: Service, Arn: {Ref: Service@}}
    Properties:
      Short: !GetAtt Service@.Name
      Quoted: !GetAtt "Service@.ServiceArn"
      Listed: !GetAtt [Service@, Name]
      Long:
        Fn::GetAtt:
        - 'Service@'
        - Name
      Dotted: {"Fn::GetAtt": Service@.Name}
      Sub: !Sub service/shop/${Service@.Name}/${!Service}/${Service2}
      Shadowed: !Sub ['${Service}-${Other}', {Service: own, Other: !Ref Service@}]
      Block: !Sub |
        {"Service": "${Service@}", # é
         "name": "${Service@.Name}"}
      Folded: !Sub "a\n${Service@}
        b ${Service@.Name}"
      Principal: {Service: Service}
  Alarm:
    Type: AWS::CloudWatch::Alarm
    DependsOn:
      - Service@ # first
      - Scaling
  Queue: {Type: 'AWS::SQS::Queue', DependsOn: [Alarm, Service@]}
Outputs:
  Service:
    Value: !Ref Service@
    Export: {Name: Service}
"#;

fn native() -> String {
    MARKED.replace('@', "")
}

fn migrated(template: impl AsRef<[u8]>, name: &str, flags: &[&str]) -> (Folder, Run) {
    let folder = Folder::new().with(name, template);
    let run = folder.run(&[&["migrate", name, "--out", "steps"], flags].concat());
    (folder, run)
}

fn value(folder: &Folder, step: &str) -> Value {
    Template::read(&folder.0.join("steps").join(step)).unwrap().value
}

fn expected_steps() -> [(&'static str, String); 3] {
    let retained = |text: &str| edited(text, "Delete # and me\n", "Retain # and me\n    UpdateReplacePolicy: Retain\n");
    let own = edited(&MARKED.replace('@', "Delta"), "AWS::ECS::Service", "Custom::EcsService");
    let own = edited(&own, "      # Made", "      ServiceToken: !ImportValue ecs-delta-service-token\n      # Made");
    let adopt = edited(
        &retained(&own),
        "      # Made",
        "      ServiceName: !Ref ServiceLiveName\n      AdoptExisting: true\n      # Made",
    );
    let parameter =
        "  ServiceLiveName:\n    Type: String\n    Description: The name of the running service Service\n  Service2:";
    [("1-retain", retained(&native())), ("2-adopt", edited(&adopt, "  Service2:", parameter)), ("3-own", own)]
}

#[test]
fn every_reference_follows_and_nothing_else_changes() {
    let (folder, run) = migrated(native(), "app.yml", &[]);
    run.exits(0).omits(&["refused"]);
    for (step, expected) in expected_steps() {
        assert_eq!(folder.read(&format!("steps/{step}.yml")), expected);
    }
    assert_eq!(folder.read("app.yml"), native());
}

#[test]
fn line_ends_and_encodings_survive() {
    let encodings: [fn(&str) -> Vec<u8>; 3] = [
        |text| format!("\u{feff}{}", text.replace('\n', "\r\n")).into(),
        |text| utf16(&text.replace('\n', "\r\n"), u16::to_le_bytes),
        |text| utf16(text.trim_end(), u16::to_be_bytes),
    ];
    for encode in encodings {
        let (folder, _) = migrated(encode(&native()), "app.yaml", &[]);
        for (step, expected) in expected_steps() {
            assert_eq!(fs::read(folder.0.join(format!("steps/{step}.yaml"))).unwrap(), encode(&expected), "{step}");
        }
    }
}

#[test]
fn json_stays_json_in_its_own_layout() {
    let parse = |text: &str| Template::parse(Source::new("", text)).unwrap().value;
    let pretty = format!("{:#}", parse(&native())).replace("  ", "\t");
    for text in [pretty.clone(), parse(&native()).to_string()] {
        let (folder, _) = migrated(&text, "app.json", &[]);
        for (step, expected) in expected_steps() {
            let written = folder.read(&format!("steps/{step}.json"));
            assert_eq!(serde_json::from_str::<Value>(&written).unwrap(), parse(&expected));
            assert_eq!(written.contains("\n\t\t\t\"Type\""), text == pretty);
            assert!(!written.contains("\n "));
        }
    }
}

#[test]
fn each_step_plans_as_harmless_and_a_skipped_one_does_not() {
    let worker = "  Task: {Type: 'AWS::ECS::TaskDefinition', Properties: {Family: !GetAtt Service.Name}}
  Worker: {Type: 'AWS::ECS::Service', Properties: {TaskDefinition: !Ref Task}}\n  Alarm:\n";
    for form in ["custom", "registry"] {
        let (folder, _) =
            migrated(edited(&native(), "  Alarm:\n", worker), "app.yaml", &["--form", form, "--resource", "Service"]);
        let [retain, adopt, own] = ["steps/1-retain.yaml", "steps/2-adopt.yaml", "steps/3-own.yaml"];
        assert_eq!(value(&folder, "3-own.yaml")["Resources"]["Worker"]["Type"], "AWS::ECS::Service");
        folder.plan("app.yaml", retain, &["--detailed-exitcode"]).exits(0);
        let adoption = folder.plan(retain, adopt, &["--json"]).exits(0).omits(&["\"restartsTasks\": true", "\"api\""]);
        assert_eq!(
            ["Service", "ServiceDelta", "Worker"].map(|id| adoption.service(id)["action"].take()),
            ["none", "update", "none"]
        );
        folder.plan(adopt, own, &["--detailed-exitcode"]).exits(0);

        folder
            .plan("app.yaml", adopt, &[])
            .exits(1)
            .says(&["Service is not retained", "would delete the live service"]);
        folder.plan(retain, own, &["--detailed-exitcode"]).exits(2);
        // Under any logical id.
        let folder = Folder::new()
            .with("old", folder.read("app.yaml"))
            .with("new", folder.read(adopt).replace("ServiceDelta", "Web"));
        folder.plan("old", "new", &[]).exits(1).says(&["not retained"]);
    }
}

#[test]
fn a_name_that_only_sometimes_is_generated_keeps_its_condition() {
    let named = edited(&native(), "Cluster: shop", "ServiceName: !If [Named, web, !Ref 'AWS::NoValue']");
    let (folder, _) = migrated(named + "Conditions: {Named: !Equals [a, b]}\n", "app.yaml", &[]);
    assert!(folder.read("steps/2-adopt.yaml").contains("ServiceName: !If [Named, web, !Ref 'ServiceLiveName']"));
}

#[test]
fn shared_anchors_change_only_for_the_services_that_move() {
    let template = "\
Resources:
  A: &whole
    Type: &type AWS::ECS::Service
    Properties: &shared
      <<: &defaults
        Cluster: shop
      TaskDefinition: web:1
  B:
    Type: *type
    Properties:
      <<: *shared
      DesiredCount: 2
  C: *whole
  D: {Type: AWS::ECS::Service, Properties: *shared, Metadata: &link {Of: !Ref A}}
Metadata: [*link, *defaults]
";
    let original = Template::parse(Source::new("", template)).unwrap().value;
    for chosen in [&["A"][..], &["B"], &["C", "D"], &["A", "B", "C", "D"]] {
        let flags: Vec<&str> = chosen.iter().flat_map(|id| ["--resource", id]).collect();
        let (folder, run) = migrated(template, "app.yaml", &flags);
        run.exits(0);
        let adopt = value(&folder, "2-adopt.yaml");
        for id in ["A", "B", "C", "D"] {
            if chosen.contains(&id) {
                let properties = &adopt["Resources"][format!("{id}Delta")]["Properties"];
                assert_eq!(
                    [&properties["ServiceName"]["Ref"], &properties["Cluster"]],
                    [&format!("{id}LiveName"), "shop"]
                );
            } else {
                assert!(
                    ["Type", "Properties", "DeletionPolicy"]
                        .iter()
                        .all(|it| adopt["Resources"][id][it] == original["Resources"][id][it])
                );
            }
        }
        assert!(folder.read("steps/2-adopt.yaml").ends_with("Metadata: [*link, *defaults]\n"));
    }
}

const LOOP: &str = "\
Transform: AWS::LanguageExtensions
Resources:
  Fn::ForEach::Services:
    - Name
    - [Web, Api]
    - ${Name}Service:
        Type: AWS::ECS::Service
        Properties: {TaskDefinition: 'web:1'}
      ${Name}Alarm:
        Type: AWS::CloudWatch::Alarm
        DependsOn: ${Name}Service
        Properties:
          Name: !GetAtt [!Sub '${Name}Service', Name]
          Arn: {Ref: !Sub '${Name}Service'}
Outputs:
  Web: {Value: !Ref WebService}
";

#[test]
fn services_in_a_loop_move_together() {
    let (folder, run) = migrated(LOOP, "app.yaml", &["--form", "registry"]);
    run.exits(0).says(&["ApiService, WebService"]);
    let expected = LOOP
        .replace("}Service", "}ServiceDelta")
        .replace("WebService", "WebServiceDelta")
        .replace("AWS::ECS", "Delta::ECS");
    assert_eq!(folder.read("steps/3-own.yaml"), expected);
    let flags = ["--parameter", "ApiServiceLiveName=api-1"];
    folder
        .plan("steps/1-retain.yaml", "steps/2-adopt.yaml", &flags)
        .exits(0)
        .says(&["ApiServiceDelta", "adopt"])
        .omits(&["create"]);
    folder.run(&["migrate", "steps/3-own.yaml", "--back", "--out", "back"]).exits(0);
    assert!(
        folder
            .read("back/2-remove.yaml")
            .contains("    - ${Name}Alarm:\n        Type: AWS::CloudWatch::Alarm\n        Properties:")
    );
    assert!(folder.read("back/2-remove.yaml").contains("Arn: {Ref: !Sub '${Name}ServiceDeltaLiveArn'}"));
    migrated(LOOP, "app.yaml", &["--resource", "WebService"]).1.exits(1).says(&["ApiService", "split the loop"]);
}

#[test]
fn the_way_back_retains_removes_imports_and_names_what_is_lost() {
    let extras = "      ServiceToken: !ImportValue ecs-delta-service-token\n      \
        ExternallyManaged:\n      - DesiredCount\n      Rollout: {OnBusy: FAIL}\n      # Made";
    let ours = edited(&edited(&native(), "AWS::ECS::Service", "Custom::EcsService"), "      # Made", extras);
    let (folder, run) = migrated(ours, "app.yaml", &["--back"]);
    run.exits(0).says(&["loses ExternallyManaged", "loses Rollout", "aws ecs untag-resource"]);
    assert_eq!(folder.read("steps/4-own.yaml"), native());

    let (removed, mut imported) = (value(&folder, "2-remove.yaml"), value(&folder, "3-import.yaml"));
    let service = imported["Resources"].as_object_mut().unwrap().remove("Service").unwrap();
    assert_eq!([&service["Type"], &service["DeletionPolicy"]], ["AWS::ECS::Service", "Retain"]);
    assert_eq!(imported, removed, "an import may change nothing else");
    let (resources, scaling) = (&removed["Resources"], &removed["Resources"]["Scaling"]["Properties"]);
    assert_eq!(
        ["Scaling", "Alarm", "Queue"].map(|id| resources[id]["DependsOn"].clone()),
        [Value::Null, json!(["Scaling"]), json!(["Alarm"])]
    );
    assert_eq!(
        ["Short", "Quoted", "Long"].map(|name| &scaling[name]["Ref"]),
        ["ServiceLiveName", "ServiceLiveArn", "ServiceLiveName"]
    );
    assert_eq!(scaling["Sub"]["Fn::Sub"], "service/shop/${ServiceLiveName}/${!Service}/${Service2}");

    folder.plan("steps/1-retain.yaml", "steps/2-remove.yaml", &["--detailed-exitcode"]).exits(0);
    folder.plan("app.yaml", "steps/2-remove.yaml", &["--detailed-exitcode"]).exits(2).says(&["DeleteService"]);
}

#[test]
fn a_stack_keeps_a_resource_and_the_arn_while_its_service_is_out() {
    let (folder, _) = migrated("Resources:\n  Web:\n    Type: Delta::ECS::Service\n", "app.yaml", &["--back"]);
    assert_eq!(
        value(&folder, "2-remove.yaml")["Resources"],
        json!({ "EcsDeltaPlaceholder": {
            "Type": "AWS::CloudFormation::WaitConditionHandle", "Metadata": { "Web": { "Ref": "WebLiveArn" } },
        } })
    );
}

#[test]
fn empty_sections_and_a_first_line_are_written_into() {
    for start in ["", "Parameters:\n", "Parameters: {}\n", "Parameters: ~ # none\n", "# a\n", "---\n"] {
        for properties in ["", "    Properties:\n", "    Properties: {}\n", "    Properties:\n      ServiceName: ''\n"]
        {
            let (folder, run) = migrated(
                format!("{start}Resources:\n  Web:\n    Type: AWS::ECS::Service\n{properties}"),
                "app.yaml",
                &[],
            );
            run.exits(0).says(&["Step 2 will be refused for WebDelta. TaskDefinition: required"]);
            assert_eq!(value(&folder, "2-adopt.yaml")["Parameters"]["WebLiveName"]["Type"], "String");
        }
    }
}

#[test]
fn what_cannot_be_migrated_is_refused_before_anything_is_written() {
    let hook = "Hooks: {BlueGreen: {Properties: {Applications: [{Target: {LogicalID: Service}}]}}}\n";
    for (template, flags, cause) in [
        (native(), &["--resource", "Alarm"][..], "it has Service"),
        (native(), &["--back"], "has no ecs-delta service"),
        (edited(&native(), "  Queue:", "  ServiceDelta:"), &[], "needs the name ServiceDelta"),
        (edited(&native(), "  Service:   #", "  $(id):   #"), &[], "only letters and digits"),
        (edited(LOOP, "{TaskDefinition: 'web:1'}", "[]"), &[], "Properties must be a mapping"),
        (native() + hook, &[], "BlueGreen hook"),
    ] {
        let (folder, run) = migrated(template, "app.yaml", flags);
        run.exits(1).says(&[cause]);
        assert!(!folder.0.join("steps").exists());
    }
}

#[test]
fn the_input_is_never_overwritten_even_through_a_link() {
    let folder = Folder::new().with("2-adopt.yaml", native());
    folder.run(&["migrate", "2-adopt.yaml", "--out", "new/.."]).exits(1).says(&["never overwritten"]);
    assert!(!folder.0.join("1-retain.yaml").exists());
    fs::hard_link(folder.0.join("2-adopt.yaml"), folder.0.join("new/3-own.yaml")).unwrap();
    folder.run(&["migrate", "2-adopt.yaml", "--out", "new"]).exits(0);
    assert_eq!(folder.read("2-adopt.yaml"), native());
}

#[test]
fn a_conditional_service_with_a_generated_name_can_be_adopted() {
    let template = edited(&native(), "    DeletionPolicy", "    Condition: Wanted\n    DeletionPolicy");
    let (folder, run) = migrated(template + "Conditions: {Wanted: !Equals [a, a]}\n", "app.yaml", &[]);
    run.exits(0).omits(&["refused"]);
    folder.plan("steps/1-retain.yaml", "steps/2-adopt.yaml", &[]).exits(0).says(&["only tags are written"]);
}

#[test]
fn a_reference_to_a_secret_is_named_where_a_custom_resource_would_not_get_it() {
    for value in ["'{{resolve:secretsmanager:team}}'", "!Join [':', ['{{resolve', ssm-secure, 'team}}']]"] {
        let template = edited(&native(), "Cluster: shop", &format!("Tags: [{{Key: team, Value: {value}}}]"));
        migrated(&template, "app.yaml", &[]).1.exits(0).says(&["reference in Tags", "--form registry"]);
        migrated(&template, "app.yaml", &["--form", "registry"]).1.exits(0).omits(&["reference in Tags"]);
    }
}

const OURS: &str = "\
Resources:
  WebDelta:
    Type: Delta::ECS::Service
    Properties: {ServiceName: web, TaskDefinition: 'web:1'}
Outputs:
  Name: {Value: !Sub '${WebDelta.Name} ${WebDelta}'}
  Arn: {Value: !GetAtt [WebDelta, ServiceArn]}
";

#[test]
fn going_back_and_forth_does_not_grow_the_id() {
    let mut template = OURS.to_owned();
    for expected in ["Web", "WebDelta", "Web"] {
        let (folder, _) = migrated(&template, "app.yaml", &["--back"]);
        folder.run(&["migrate", "steps/4-own.yaml", "--out", "again", "--form", "registry"]).exits(0);
        template = folder.read("again/3-own.yaml");
        assert_eq!(template, OURS.replace("WebDelta", expected));
        folder.plan("again/1-retain.yaml", "again/2-adopt.yaml", &[]).exits(0).says(&["adopt web"]);
    }
    let taken = OURS.replace("Delta::", "AWS::").replace("Outputs:", "  Web: {Type: 'AWS::SQS::Queue'}\nOutputs:");
    assert!(migrated(taken, "app.yaml", &[]).0.read("steps/3-own.yaml").contains("  WebDeltaDelta:"));
}

#[test]
fn a_renamed_service_is_pointed_to_the_migration_that_keeps_it() {
    let worker = "  Task: {Type: 'AWS::ECS::TaskDefinition', Properties: {Family: !GetAtt WebDelta.Name}}
  Worker: {Type: 'AWS::ECS::Service', Properties: {TaskDefinition: !Ref Task}}\nOutputs:";
    let template = edited(OURS, "Outputs:", worker);
    let renamed = template.replace("WebDelta", "Shop");
    crate::plan(&template, &renamed, &[]).exits(1).says(&["ecs-delta migrate --rename WebDelta=Shop"]);

    let (folder, run) = migrated(&template, "app.yaml", &["--rename", "WebDelta=Shop"]);
    run.exits(0).says(&["aws ecs tag-resource"]).omits(&["Install ecs-delta", "refused"]);
    assert_eq!(folder.read("steps/3-own.yaml"), renamed);
    let adoption = folder.plan("steps/1-retain.yaml", "steps/2-adopt.yaml", &["--json"]).exits(0);
    assert_eq!(
        ["WebDelta", "Shop", "Worker"].map(|id| adoption.service(id)["action"].take()),
        ["none", "update", "none"]
    );
    for (rename, cause) in [
        ("WebDelta", "OLD=NEW"),
        ("Task=A", "no service Task"),
        ("WebDelta=Task", "the name Task"),
        ("WebDelta=a b", "only letters"),
    ] {
        migrated(&template, "app.yaml", &["--rename", rename]).1.exits(1).says(&[cause]);
    }
}

#[test]
fn a_service_in_a_nested_stack_is_reached_through_its_parents() {
    let nesting = |id: &str, file: &str| {
        format!(
            "Resources:\n  {id}:\n    Type: AWS::CloudFormation::Stack\n    Properties:\n      TemplateURL: {file}\n"
        )
    };
    let folder =
        Folder::new().with("root.yaml", nesting("Shop", "mid.yaml")).with("mid.yaml", nesting("Api", "leaf.yaml"));
    let folder = folder.with("leaf.yaml", native());
    folder.run(&["migrate", "root.yaml", "--out", "steps"]).exits(0).says(&[
        "steps for Shop/Api/Service",
        "copy steps/3-own.Shop.Api.yaml over leaf.yaml",
        "set BUCKET",
    ]);
    assert_eq!(folder.read("steps/3-own.Shop.Api.yaml"), expected_steps()[2].1);
    let [retain, adopt, own] = ["steps/1-retain.yaml", "steps/2-adopt.yaml", "steps/3-own.yaml"];
    folder.plan("root.yaml", retain, &["--detailed-exitcode"]).exits(0);
    folder
        .plan(retain, adopt, &["--parameter", "ShopApiServiceLiveName=web-1"])
        .exits(0)
        .says(&["ServiceDelta", "adopt"]);
    folder.plan(adopt, own, &["--detailed-exitcode"]).exits(0);
    folder.plan("root.yaml", adopt, &[]).exits(1).says(&["Shop/Api/Service is not retained"]);
    let folder = folder.with("mid.yaml", nesting("Api", "https://example.com/leaf.yaml"));
    folder.run(&["migrate", "root.yaml", "--out", "steps"]).exits(1).says(&["Shop/Api is not looked into", "remote"]);
}

#[test]
fn the_roles_that_a_release_will_pass_are_named() {
    let template = "\
Resources:
  Made: {Type: 'AWS::IAM::Role', Properties: {RoleName: shop-task, Path: /team/}}
  Unnamed: {Type: 'AWS::IAM::Role'}
  Task:
    Type: AWS::ECS::TaskDefinition
    Properties: {TaskRoleArn: !Ref Made, ExecutionRoleArn: !GetAtt Unnamed.Arn}
  Web:
    Type: AWS::ECS::Service
    Properties:
      TaskDefinition: !Ref Task
      VolumeConfigurations: [{Name: data, ManagedEBSVolume: {RoleArn: 'arn:aws:iam::111122223333:role/disks'}}]
  Worker: {Type: 'AWS::ECS::Service', Properties: {TaskDefinition: 'worker:3'}}
";
    let roles = [":role/team/shop-task", "the role Unnamed", "111122223333:role/disks", "roles of worker:3"];
    migrated(template, "app.yaml", &[]).1.exits(0).says(&["PassableRoleArns"]).says(&roles);
}

#[test]
fn a_script_refuses_the_steps_of_a_later_migration() {
    let (folder, first) = migrated(native(), "app.yaml", &[]);
    let id = first.out.split_once("--id ").unwrap().1.split(' ').next().unwrap();
    let next = ["migration", "--steps", "steps", "--id", id, "--stack", "shop", "next", "--work", "work"];
    folder.run(&next).exits(1).says(&["no AWS Region"]);
    folder.run(&["migrate", "steps/3-own.yaml", "--back", "--out", "steps"]).exits(0);
    folder.run(&next).exits(1).says(&["another migration"]);
}

#[test]
fn a_file_that_another_nested_stack_still_needs_is_not_to_be_overwritten() {
    let nest = |id| format!("  {id}: {{Type: 'AWS::CloudFormation::Stack', Properties: {{TemplateURL: web.yaml}}}}\n");
    let folder =
        Folder::new().with("root.yaml", format!("Resources:\n{}{}", nest("A"), nest("B"))).with("web.yaml", native());
    let migrate = |flags: &[&str]| folder.run(&[&["migrate", "root.yaml", "--out", "steps"], flags].concat()).exits(0);
    migrate(&[]).says(&["over web.yaml"]);
    migrate(&["--resource", "A/Service"]).says(&["Leave web.yaml as it is: B uses it too"]).omits(&["over web.yaml"]);
}

#[test]
fn a_saved_template_body_and_a_name_that_a_parameter_leaves_empty_are_migrated() {
    let unnamed =
        edited(&native(), "Cluster: shop", "ServiceName: !Ref Service2").replace("Default: Service}", "Default: ''}");
    let (folder, run) = migrated(json!(unnamed).to_string(), "body.txt", &[]);
    run.exits(0).omits(&["refused"]);
    assert!(folder.read("steps/2-adopt.txt").contains("ServiceName: !Ref ServiceLiveName"));
}
