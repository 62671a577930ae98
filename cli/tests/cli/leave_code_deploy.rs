//! `migrate --to-ecs-blue-green`. The command reads a shop on a loopback port, and its steps are then deployed to a
//! copy of that shop on a virtual clock.

use crate::shop::{instant_world, manual_group};
use crate::{Folder, Run, edited};
use ecs_delta::evaluate::{Context, Scope};
use ecs_delta::template::{Source, Template};
use ecs_delta_handler::arn::target_group_name;
use ecs_delta_handler::clock::sleep;
use ecs_delta_handler::json::JsonExt;
use ecs_delta_tests::bootstrap::offline_environment;
use ecs_delta_tests::fixtures::{self, BLUE, CANARY, CLUSTER, GREEN, ROLE, SERVICE, holding_blue, patched, primary_of};
use ecs_delta_tests::routing::{self, ALB, NLB, not_found};
use ecs_delta_tests::stack::{Form, Stack};
use ecs_delta_tests::world::{World, on_virtual_time};
use serde_json::{Value, json};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

const STACK: &str = "arn:aws:cloudformation:us-east-1:123456789012:stack/shop/1";
const ALL_AT_ONCE: &str = "CodeDeployDefault.ECSAllAtOnce";
const LINEAR: &str = "CodeDeployDefault.ECSLinear10PercentEvery1Minutes";
const STEPS: [&str; 4] = ["1-role", "2-routes", "3-move", "4-clean-up"];

const TEMPLATE: &str = "\
# The shop.
Resources:
  Web:
    Type: Delta::ECS::Service
    Properties:
      Cluster: shop
      ServiceName: web
      TaskDefinition: arn:aws:ecs:us-east-1:123456789012:task-definition/web:1
      DesiredCount: 1  # One is enough.
      LaunchType: FARGATE
      NetworkConfiguration:
        AwsvpcConfiguration: {Subnets: [subnet-a, subnet-b], SecurityGroups: [sg-a]}
      DeploymentController:
        Type: CODE_DEPLOY
      LoadBalancers:
        # Where it starts.
        - TargetGroupArn: !Ref Blue
          ContainerName: app
          ContainerPort: 80  # Plain HTTP.
  # Production's.
  Route:
    Type: AWS::ElasticLoadBalancingV2::Listener
    Properties:
      DefaultActions:
        - Type: forward  # All of it.
          TargetGroupArn: !Ref Blue
  Blue:
    Type: AWS::ElasticLoadBalancingV2::TargetGroup
  Green:
    Type: AWS::ElasticLoadBalancingV2::TargetGroup
  Application:
    Type: AWS::CodeDeploy::Application
  DeployRole:
    Type: AWS::IAM::Role
  Group:
    Type: AWS::CodeDeploy::DeploymentGroup
    Properties:
      ApplicationName: !Ref Application
      ServiceRoleArn: !GetAtt DeployRole.Arn
      ECSServices: [{ClusterName: shop, ServiceName: !GetAtt Web.Name}]
";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Front {
    DefaultRule,
    Rule,
    Network,
}

impl Front {
    fn template(self) -> String {
        match self {
            Self::Rule => edited(&edited(TEMPLATE, "::Listener\n", "::ListenerRule\n"), "DefaultActions", "Actions"),
            _ => TEMPLATE.into(),
        }
    }

    /// Makes the listener, and returns it with whatever holds the forward action.
    fn make(self, world: &World) -> (String, String) {
        let listener = world.create_by_hand(&match self {
            Self::DefaultRule => routing::listener(),
            Self::Rule => {
                patched(&routing::listener(), &json!({ "DefaultActions": not_found(), "LoadBalancerArn": ALB }))
            }
            Self::Network => patched(
                &routing::listener(),
                &json!({ "LoadBalancerArn": NLB, "Protocol": "TCP", "Certificates": null }),
            ),
        });
        let rule = patched(&routing::rule(&listener), &json!({ "Actions": routing::listener()["DefaultActions"] }));
        let holder = if self == Self::Rule { world.create_by_hand(&rule) } else { listener.clone() };
        (listener, holder)
    }
}

fn add_group(world: &World, listener: &str, group: &Value) {
    let pair = json!({ "targetGroups": [{ "name": "blue" }, { "name": "green" }], "prodTrafficRoute": { "listenerArns": [listener] } });
    world.add_group(patched(group, &json!({ "loadBalancerInfo": { "targetGroupPairInfoList": [pair] } })));
}

/// The shop as the command sees it.
struct Shop {
    world: World,
    folder: Folder,
    listener: String,
    holder: String,
}

impl Shop {
    async fn new(front: Front, group: &Value) -> Self {
        let world = instant_world().await;
        let (listener, holder) = front.make(&world);
        world.start_unmarked(&fixtures::code_deploy());
        add_group(&world, &listener, group);
        let shop = Self { world, folder: Folder::new(), listener, holder };
        shop.deploy(&front.template());
        shop
    }

    fn physical_ids(&self) -> Vec<(&str, String)> {
        let service = self.world.service()["serviceArn"].text().into();
        vec![
            ("Errors", "errors".into()),
            ("Web", service),
            ("Route", self.holder.clone()),
            ("Blue", BLUE.into()),
            ("Green", GREEN.into()),
        ]
    }

    fn deploy(&self, template: &str) {
        let resources: Value =
            self.physical_ids().iter().map(|(id, physical)| json!([id, "Some::Type", physical])).collect();
        self.world.control(json!({ "Stack": { "id": STACK, "status": "UPDATE_COMPLETE" } }));
        self.world.control(json!({ "StackContents": { "id": STACK, "resources": resources, "template": template } }));
    }

    /// A pipeline's, which swaps the target groups at once.
    fn release(&self) {
        let appspec = self.world.appspec_for(&self.world.register("app:2")).to_string();
        let revision = json!({ "revisionType": "AppSpecContent", "appSpecContent": { "content": appspec } });
        let input = json!({
            "applicationName": "shop", "deploymentGroupName": SERVICE, "revision": revision, "deploymentConfigName": ALL_AT_ONCE,
        });
        let id = self.world.call("CreateDeployment", input)["deploymentId"].take();
        for wait in ["READY_WAIT", "TERMINATION_WAIT"] {
            self.world
                .sim
                .call("test", "ContinueDeployment", json!({ "deploymentId": id, "deploymentWaitType": wait }))
                .ok();
        }
    }

    async fn run(&self, arguments: &[&str]) -> Run {
        let mut command = self.folder.command(arguments);
        command.envs(offline_environment(&self.world.endpoint));
        let first_call = self.world.sim.call_count();
        let run = Run::from(tokio::process::Command::from(command).output().await.unwrap());
        assert!(self.world.sim.calls_since(first_call).iter().all(|call| !call.write));
        run
    }

    async fn migrate(&self) -> Run {
        self.run(&["migrate", "--to-ecs-blue-green", "--stack", "shop"]).await
    }

    fn step(&self, name: &str) -> String {
        self.folder.read(&format!("steps/{name}.yaml"))
    }

    /// What CloudFormation would send for a resource in a step.
    fn properties(&self, step: &str, id: &str) -> Value {
        let text = self.step(step).replace("!GetAtt [WebTrafficRole, Arn]", ROLE);
        let physical_ids = self.physical_ids().into_iter().map(|(id, physical)| (id.into(), physical)).collect();
        let (template, context) =
            (Template::parse(Source::new(step, &text)).unwrap(), Context { physical_ids, ..Context::default() });
        Scope::new(&template, &Default::default(), &context).unwrap().properties(id)
    }
}

/// The target groups in which the service has a task that serves.
fn groups_with_tasks(world: &World) -> Vec<String> {
    let service = world.service();
    let fleets = service["taskSets"].items().iter().chain(service["deployments"].items());
    let group = |fleet: &Value| {
        let arn = format!(
            "{}:service-revision/{CLUSTER}/{SERVICE}/{}",
            fixtures::ECS,
            fleet["id"].text().trim_start_matches("ecs-svc/")
        );
        let revision = world.call("DescribeServiceRevisions", json!({ "serviceRevisionArns": [arn] }));
        let revision = &revision["serviceRevisions"][0];
        let mut named = [&revision["resolvedConfiguration"], fleet, revision].into_iter();
        target_group_name(named.find_map(|it| it["loadBalancers"][0]["targetGroupArn"].some_text()).unwrap()).to_owned()
    };
    let tasks = world.control(json!({ "Tasks": { "cluster": CLUSTER, "service": SERVICE } }));
    let serves = |fleet: &&Value| {
        let is_healthy = |task: &Value| task["healthStatus"] == "HEALTHY" && task["desiredStatus"] == "RUNNING";
        tasks.items().iter().any(|task| task["startedBy"] == fleet["id"] && is_healthy(task))
    };
    fleets.filter(serves).map(group).collect()
}

/// Counts the moments, four to a second, at which the route has weight on a group with no healthy task.
fn count_outages(world: &World, holder: &str) -> Arc<AtomicUsize> {
    let outages = Arc::new(AtomicUsize::new(0));
    let (world, holder, counter) = (world.clone(), holder.to_owned(), outages.clone());
    tokio::spawn(async move {
        loop {
            let (weights, healthy) = (world.weights(&holder), groups_with_tasks(&world));
            let is_lost =
                weights.as_object().unwrap().iter().any(|(group, weight)| weight.int() > 0 && !healthy.contains(group));
            counter.fetch_add(usize::from(is_lost), Ordering::Relaxed);
            sleep(0.25).await;
        }
    });
    outages
}

/// One move: its shop, and what the steps say.
#[derive(Clone, Debug)]
struct Move {
    front: Front,
    group: Value,
    is_green_live: bool,
    holder: String,
    route: Value,
    service: Value,
}

impl Move {
    async fn written(front: Front, config: &str, is_green_live: bool) -> Self {
        let group = patched(&holding_blue(1), &json!({ "deploymentConfigName": config }));
        let shop = Shop::new(front, &group).await;
        if is_green_live {
            shop.release();
        }
        shop.migrate().await.exits(0).says(&[if is_green_live { "serves from green" } else { "serves from blue" }]);
        for text in STEPS.map(|name| shop.step(name)) {
            let comments = [
                "# The shop.",
                "# One is enough.",
                "# Where it starts.",
                "# Production's.",
                "# Plain HTTP.",
                "# All of it.",
            ];
            assert!(comments.iter().all(|comment| text.contains(comment)), "{text}");
        }
        let (route, service) = (shop.properties("2-routes", "Route"), shop.properties("3-move", "Web"));
        Self { front, group, is_green_live, holder: shop.holder.clone(), route, service }
    }

    /// The shop again, with 2-routes deployed as the native type would, and its outages from before that on.
    async fn begin(&self, form: Form) -> (World, Stack, Arc<AtomicUsize>) {
        let world = World::in_process().with_shop();
        let (listener, holder) = self.front.make(&world);
        assert_eq!(holder, self.holder);
        let mut stack = Stack::new(&world, form, "shop");
        stack.create(fixtures::code_deploy()).await.ok();
        add_group(&world, &listener, &self.group);
        if self.is_green_live {
            world.ship().await;
        }
        let outages = count_outages(&world, &holder);
        let (api, arn, member) = match self.front {
            Front::Rule => ("ModifyRule", "RuleArn", "Actions"),
            _ => ("ModifyListener", "ListenerArn", "DefaultActions"),
        };
        let groups = self.route[member][0]["ForwardConfig"]["TargetGroups"].items().iter();
        let groups: Vec<_> =
            groups.map(|it| (it["TargetGroupArn"].text(), it["Weight"].text().parse().unwrap())).collect();
        world.call(api, json!({ arn: holder, member: [routing::forward(&groups)] }));
        sleep(5.0).await;
        (world, stack, outages)
    }

    fn live_group(&self, world: &World) -> String {
        let weights = world.weights(&self.holder);
        let serving: Vec<_> = weights.as_object().unwrap().iter().filter(|(_, weight)| weight.int() > 0).collect();
        assert_eq!(serving.len(), 1, "{weights}");
        serving[0].0.clone()
    }
}

fn on_a_virtual_clock(work: impl Future<Output = ()> + Send + 'static) {
    std::thread::spawn(|| on_virtual_time(work)).join().unwrap();
}

async fn moves_with_no_outage(front: Front, config: &str, expected: Value) {
    for is_green_live in [false, true] {
        let plan = Move::written(front, config, is_green_live).await;
        let settings = &plan.service["DeploymentConfiguration"];
        assert_eq!(patched(settings, &expected), *settings);
        on_a_virtual_clock(async move {
            let (world, mut stack, outages) =
                plan.begin(if is_green_live { Form::Custom } else { Form::Registry }).await;
            let revision = world.primary()["taskDefinition"].take();
            stack.update(plan.service.clone()).await.ok().called(&["UpdateService"]);
            assert_eq!(world.primary()["taskDefinition"], revision);

            let (before, by_code_deploy) = (plan.live_group(&world), world.deployments().len());
            let next = world.register("app:next");
            stack.update(json!({ "TaskDefinition": next })).await.ok().called(&["UpdateService"]);
            assert_eq!(
                (primary_of(&world.service())["taskDefinition"].text(), world.deployments().len()),
                (&*next, by_code_deploy)
            );
            assert_ne!(plan.live_group(&world), before);
            assert_eq!(outages.load(Ordering::Relaxed), 0, "{plan:?}");
        });
    }
}

#[tokio::test]
async fn an_all_at_once_group_moves_with_no_outage_behind_either_load_balancer() {
    for front in [Front::DefaultRule, Front::Rule, Front::Network] {
        moves_with_no_outage(front, ALL_AT_ONCE, json!({ "Strategy": "BLUE_GREEN", "BakeTimeInMinutes": "1" })).await;
    }
}

#[tokio::test]
async fn a_canary_group_moves_with_its_timing_and_no_outage() {
    let pace = json!({ "CanaryPercent": "10", "CanaryBakeTimeInMinutes": "5" });
    moves_with_no_outage(Front::DefaultRule, CANARY, json!({ "Strategy": "CANARY", "CanaryConfiguration": pace }))
        .await;
}

#[tokio::test]
async fn a_linear_group_moves_with_its_timing_and_no_outage() {
    let pace = json!({ "StepPercent": "10", "StepBakeTimeInMinutes": "1" });
    moves_with_no_outage(Front::Rule, LINEAR, json!({ "Strategy": "LINEAR", "LinearConfiguration": pace })).await;
}

#[tokio::test]
async fn steps_that_were_written_for_the_other_group_would_be_an_outage() {
    let plan = Move { is_green_live: true, ..Move::written(Front::Rule, ALL_AT_ONCE, false).await };
    on_a_virtual_clock(async move { assert!(plan.begin(Form::Custom).await.2.load(Ordering::Relaxed) > 0) });
}

#[tokio::test]
async fn a_failed_move_rolls_back_to_code_deploy_with_traffic_where_it_was() {
    for (is_green_live, image, group) in [(false, "app:1", "blue"), (true, "app:pipeline", "green")] {
        let plan = Move::written(Front::Rule, CANARY, is_green_live).await;
        on_a_virtual_clock(async move {
            let (world, mut stack, outages) = plan.begin(Form::Custom).await;
            world.control(json!({ "Image": { "image": image, "behaviour": "crash" } }));
            stack.update(plan.service.clone()).await.fails(&["exited 1"]);
            world.control(json!({ "Image": { "image": image, "behaviour": "healthy" } }));
            stack.roll_back().await.ok();
            assert_eq!(world.service()["deploymentController"]["type"], "CODE_DEPLOY");
            assert_eq!((&*plan.live_group(&world), outages.load(Ordering::Relaxed)), (group, 0));
            stack
                .update(json!({ "TaskDefinition": world.register("app:next") }))
                .await
                .ok()
                .called(&["CreateDeployment"]);
        });
    }
}

#[tokio::test]
async fn approval_and_alarms_are_carried_over_and_code_deploy_goes_last() {
    let alarms = json!({ "alarmConfiguration": { "enabled": true, "ignorePollAlarmFailure": true, "alarms": [{ "name": "errors" }] } });
    let shop = Shop::new(Front::DefaultRule, &patched(&manual_group(), &alarms)).await;
    shop.deploy(&edited(TEMPLATE, "Delta::ECS::Service", "Custom::EcsService"));
    shop.migrate().await.exits(0).says(&["no match for ignorePollAlarmFailure", "Rollout.CompleteOn", "default rule"]);
    let service = shop.properties("3-move", "Web");
    let settings = &service["DeploymentConfiguration"];
    assert_eq!(settings["Alarms"], json!({ "AlarmNames": ["errors"], "Enable": "true", "Rollback": "true" }));
    assert_eq!(
        settings["LifecycleHooks"][0]["TimeoutConfiguration"],
        json!({ "TimeoutInMinutes": "600", "Action": "ROLLBACK" })
    );
    assert_eq!([&settings["BakeTimeInMinutes"], &service["Rollout"]["CompleteOn"]], ["60", "TRAFFIC_SHIFTED"]);
    let has =
        |step: &str| ["Group:", "Application:", "DeployRole:"].map(|id| shop.step(step).contains(&format!("\n  {id}")));
    assert_eq!([has("3-move"), has("4-clean-up")], [[true; 3], [false; 3]]);

    shop.deploy(&format!("{TEMPLATE}Outputs:\n  Role: {{Value: !Ref DeployRole}}\n"));
    shop.migrate().await.exits(0).says(&["DeployRole stays, since Role refers"]);
    assert_eq!(has("4-clean-up"), [false, false, true]);
    // Deleting an application deletes all its groups, and they may share the role.
    shop.world.start_unmarked(&patched(&fixtures::code_deploy(), &json!({ "ServiceName": "api" })));
    shop.world.add_group_for("api", "shop");
    shop.deploy(TEMPLATE);
    shop.migrate().await.exits(0).says(&["Application stays, since the application has other"]);
    assert_eq!(has("4-clean-up"), [false, true, true]);
}

#[tokio::test]
async fn the_service_refers_to_what_it_can_without_a_cycle() {
    let alarms = json!({ "alarmConfiguration": { "enabled": true, "alarms": [{ "name": "errors" }] } });
    let shop = Shop::new(Front::DefaultRule, &alarms).await;
    let ours = edited(
        TEMPLATE,
        "AWS::ElasticLoadBalancingV2::Listener\n    Properties:\n",
        "Custom::EcsListener\n    Properties:\n      LoadBalancerArn: shop\n",
    );
    for (needs, name) in [("Blue", "!Ref Errors"), ("Web", "errors"), ("Group", "errors")] {
        shop.deploy(&format!("{ours}  Errors:\n    Type: AWS::CloudWatch::Alarm\n    DependsOn: {needs}\n"));
        shop.migrate().await.exits(0).omits(&["written out"]);
        let step = shop.step("3-move");
        assert!(step.contains(&format!("AlarmNames: [{name}]")) && step.contains("[Route, DefaultRuleArn]"), "{step}");
    }
}

#[tokio::test]
async fn what_cannot_move_safely_is_refused_with_the_way_out() {
    let shop = Shop::new(Front::DefaultRule, &holding_blue(60)).await;
    let hook = "      CodeDeploy: {Hooks: {BeforeAllowTraffic: smoke}}\n      LaunchType";
    for (template, way_out) in [
        (edited(TEMPLATE, "      LaunchType", hook), "POST_TEST_TRAFFIC_SHIFT for BeforeAllowTraffic"),
        (edited(TEMPLATE, "      LaunchType", hook), "return {\"hookStatus\": \"SUCCEEDED\"}"),
        (edited(TEMPLATE, "Delta::ECS::Service", "AWS::ECS::Service"), "move it to ecs-delta first"),
        (edited(TEMPLATE, "CODE_DEPLOY", "ECS"), "no service with the CODE_DEPLOY controller"),
        (edited(TEMPLATE, "  Route:", "  Elsewhere:"), "give blue the weight 1 and green the weight 0"),
        (edited(TEMPLATE, "  DeployRole:", "  WebTrafficRole:"), "needs the name WebTrafficRole"),
    ] {
        shop.deploy(&template);
        shop.migrate().await.exits(1).says(&[way_out]);
    }
    shop.deploy(TEMPLATE);
    let rule = shop.world.create_by_hand(&routing::rule(&shop.listener));
    shop.migrate().await.exits(1).says(&["ECS shifts one rule", &rule]);
    shop.world.call("DeleteRule", json!({ "RuleArn": rule }));
    let id = shop.world.start_pipeline(&shop.world.register("app:2")).unwrap();
    shop.migrate().await.exits(1).says(&[&id, "`ecs-delta finish`"]);
    shop.world.call("ContinueDeployment", json!({ "deploymentId": id, "deploymentWaitType": "TERMINATION_WAIT" }));
    shop.world.control(json!({ "Listener": { "arn": shop.listener, "targetGroupArn": BLUE } }));
    shop.migrate().await.exits(1).says(&["does not send all its traffic to green"]);
    assert!(!shop.folder.0.join("steps").exists());
}

#[tokio::test]
async fn the_script_stops_once_a_release_has_swapped_the_groups_and_can_be_written_again() {
    let shop = Shop::new(Front::Rule, &json!({})).await;
    let next = async |script: &str| {
        let id = script.split(" --id ").nth(1).unwrap().split(' ').next().unwrap();
        shop.run(&["migration", "--steps=steps", "--id", id, "--stack", "shop", "next", "--work", "work"]).await
    };
    let script = shop.migrate().await.exits(0).out;
    shop.deploy(&shop.step("1-role"));
    next(&script).await.exits(0).says(&["Next is 2-routes"]);
    shop.release();
    next(&script).await.exits(1).says(&["a release has moved web to the target group green"]);

    let script = shop.migrate().await.exits(0).says(&["If 2-routes fails"]).out;
    next(&script).await.exits(0).says(&["Next is 2-routes"]);
    shop.world.call("ModifyRule", json!({ "RuleArn": shop.holder, "Actions": [routing::forward(&[(BLUE, 1)])] }));
    next(&script).await.exits(1).says(&["does not send all its traffic to green"]);
    shop.deploy(&shop.step("3-move"));
    next(&script).await.exits(1).says(&["so CodeDeploy stays"]);
}
