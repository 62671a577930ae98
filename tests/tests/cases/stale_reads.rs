//! A read from the past must not decide which way a request goes, or what it leaves unwritten.

use crate::prelude::*;
use crate::witness::{Witness, as_of, is_read, landed};
use ecs_delta_sim::Lag;
use ecs_delta_tests::stack::Listing;

const LISTINGS: [Listing; 3] = [Listing::Current, Listing::Trailing, Listing::Absent];

/// The next DescribeStacks shows the stack as it was at `moment`.
fn one_old_view_of_the_stack(world: &World, moment: f64) -> Witness {
    let mut moment = Some(moment);
    Witness::inject(world, move |world, call| {
        moment.take_if(|_| call.api == "DescribeStacks").map_or(Fault::None, |moment| as_of(world, moment))
    })
}

both_forms!(
    async fn a_rollback_resets_a_breakers_members_that_its_view_does_not_show_yet(form: Form) {
        let breaker = |members| json!({ "DeploymentConfiguration": { "DeploymentCircuitBreaker": members } });
        let (world, mut stack) =
            running(form, patched(&rolling(), &breaker(json!({ "Enable": true, "Rollback": true })))).await;
        world.sim.keep_history();
        sleep(60.0).await;
        stack.update(breaker(json!({ "ResetOnHealthyTask": false }))).await.ok();
        let lag = Fault::Apart(ecs_delta_sim::Lag { tags: 0.0, rest: 30.0 });
        world.inject(move |_, call| if call.api == "DescribeServices" { lag } else { Fault::None });
        stack.roll_back().await.ok();
        assert_eq!(world.service()["deploymentConfiguration"]["deploymentCircuitBreaker"]["resetOnHealthyTask"], true);
    }

    async fn a_rollback_takes_back_a_setting_that_its_stale_reads_have_yet_to_show(form: Form) {
        for properties in [rolling(), code_deploy()] {
            let (world, mut stack) = running(form, properties).await;
            world.sim.keep_history();
            sleep(60.0).await;
            stack.update(json!({ "EnableExecuteCommand": true })).await.ok();
            assert_eq!(world.service()["enableExecuteCommand"], true);
            let lag = Witness::inject(&world, |_, call| if is_read(call) { Fault::Stale(20.0) } else { Fault::None });
            stack.roll_back().await.ok();
            lag.saw("DescribeServices");
            assert_eq!(world.service()["enableExecuteCommand"], false);
        }
    }

    /// The quicker tasks start, the further our deployment has got when its CreateDeployment times out.
    async fn a_deployment_queued_behind_a_hidden_release_never_succeeds_on_the_old_revision(form: Form) {
        for start in [1, 3, 5, 30] {
            let properties =
                patched(&code_deploy(), &json!({ "LaunchType": null, "CapacityProviderStrategy": spot(1) }));
            let group = json!({ "deploymentQueue": { "status": "ENABLED" } });
            let (world, mut stack) = running_with_group(form, properties, group).await;
            world.control(json!({ "Timing": { "start": start, "healthy": 1, "drain": 1, "hook": 0, "settle": 0 } }));
            world.sim.keep_history();
            sleep(10.0).await;
            let hidden_from = world.now() - 1.0;
            world.start_pipeline(&world.register("app:2")).unwrap();
            let mut has_sent = false;
            let faults = Witness::inject(&world, move |world, call| match call.api {
                _ if has_sent => Fault::None,
                "ListDeployments" => as_of(world, hidden_from),
                "DescribeServices" => Fault::Apart(Lag { tags: 0.0, rest: world.now() - hidden_from }),
                "CreateDeployment" => {
                    has_sent = true;
                    Fault::Hang
                }
                _ => Fault::None,
            });
            let answer = stack.update(json!({ "CapacityProviderStrategy": spot(2) })).await;
            assert!(faults.saw("ListDeployments") < faults.saw("CreateDeployment"));
            let first = &landed(&world, &answer.request, "CreateDeployment")[0].input;
            assert!(first["revision"]["appSpecContent"]["content"].text().contains(&td(1)));
            if answer.succeeded() {
                let weight = world.primary()["capacityProviderStrategy"][1]["weight"].int();
                assert_eq!((world.serving(), weight), (Some(2), 2), "tasks start in {start} s");
            } else {
                answer.fails(&[world.deployments()[0]["deploymentId"].text()]);
            }
        }
    }
);

#[test]
fn an_old_view_of_an_earlier_rollback_does_not_turn_an_update_into_one() {
    for listing in LISTINGS {
        on_virtual_time(async {
            let (world, mut stack) = running(Form::Custom, rolling()).await;
            world.sim.keep_history();
            stack.listing = listing;
            stack.update(json!({ "DesiredCount": 2 })).await.ok();
            stack.roll_back().await.ok();
            sleep(10.0).await;
            let view = one_old_view_of_the_stack(&world, world.now() - 1.0);
            stack.update(json!({ "TaskDefinition": world.register("app:2") })).await.ok();
            view.saw("DescribeStacks");
            assert_eq!(world.serving(), Some(2), "{listing:?}");
        });
    }
}

#[test]
fn an_old_view_of_the_update_does_not_turn_its_rollback_into_one() {
    for listing in LISTINGS {
        on_virtual_time(async {
            let (world, mut stack) = running(Form::Custom, patched(&rolling(), &json!({ "DesiredCount": 2 }))).await;
            world.sim.keep_history();
            stack.listing = listing;
            world.autoscale(12);
            sleep(120.0).await;
            stack.update(json!({ "DesiredCount": 20 })).await.ok();
            let view = one_old_view_of_the_stack(&world, world.now() - 1.0);
            stack.roll_back().await.ok();
            view.saw("DescribeStacks");
            assert_eq!(world.count(), 12, "{listing:?}");
        });
    }
}

#[test]
fn a_view_from_before_the_stack_was_made_does_not_turn_a_rollback_into_an_update() {
    on_virtual_time(async {
        let (world, mut stack) = running(Form::Custom, rolling()).await;
        world.autoscale(5);
        stack.update(json!({ "DesiredCount": 3 })).await.ok();
        let until = world.now() + 30.0;
        let views = Witness::inject(&world, move |world, call| match call.api {
            "DescribeStacks" if world.now() < until => Fault::Stale(300.0),
            _ => Fault::None,
        });
        world.sim.keep_history();
        stack.roll_back().await.ok();
        views.saw("DescribeStacks");
        assert_eq!(world.service()["desiredCount"], 5);
    });
}

#[test]
fn an_update_after_a_rollback_that_reverted_nothing_is_not_taken_for_one() {
    on_virtual_time(async {
        let (world, mut stack) = running(Form::Custom, rolling()).await;
        world.sim.keep_history();
        stack.lead = 3.0;
        // It is cancelled before the handler hears of it.
        stack.begin_update(&json!({ "DesiredCount": 2 }));
        sleep(5.0).await;
        let rolling_back = stack.roll_back().await.ok().ended - 1.0;
        sleep(10.0).await;
        let until = world.now() + 60.0;
        let faults = Witness::inject(&world, move |world, call| match call.api {
            "DescribeStacks" if world.now() < until => as_of(world, rolling_back),
            _ => Fault::None,
        });
        stack.update(json!({ "DesiredCount": 3 })).await.ok();
        faults.saw("DescribeStacks");
        assert_eq!(world.count(), 3);
    });
}

both_forms!(
    async fn a_rollback_is_not_refused_for_a_setting_that_it_has_reverted_itself(form: Form) {
        let (world, mut stack) = running(form, code_deploy()).await;
        let canary = json!({ "CanaryBakeTimeInMinutes": 1, "CanaryPercent": 1 });
        let config = json!({ "Strategy": "CANARY", "CanaryConfiguration": canary });
        world.sim.keep_history();
        stack
            .update(json!({ "DeploymentController": { "Type": "ECS" }, "DeploymentConfiguration": config }))
            .await
            .ok();
        sleep(10.0).await;
        let (before, mut writes, mut stale) = (world.now(), 0, 0..2);
        let faults = Witness::inject(&world, move |world, call| {
            writes += usize::from(call.api == "UpdateService");
            match (call.api, writes) {
                ("UpdateService", 2) => Fault::LoseReply,
                ("DescribeServices", 2) if stale.next().is_some() => as_of(world, before),
                _ => Fault::None,
            }
        });
        stack.roll_back().await.ok();
        faults.saw("DescribeServices");
        assert_eq!(world.service()["deploymentController"]["type"], "CODE_DEPLOY");
    }
);

#[test]
fn a_late_delivery_of_a_rollback_that_reverted_nothing_is_not_taken_for_an_update() {
    on_virtual_time(async {
        let (world, mut stack) = running(Form::Custom, rolling()).await;
        world.sim.keep_history();
        world.autoscale(5);
        stack.begin_update(&json!({ "DesiredCount": 3 }));
        sleep(5.0).await;
        let going_forward = world.now() - 1.0;
        stack.duplicate_after = Some(60.0);
        stack.roll_back().await.ok();
        let faults = Witness::inject(&world, move |world, call| match call.api {
            "DescribeStacks" => as_of(world, going_forward),
            _ => Fault::None,
        });
        world.quiesce().await;
        faults.saw("DescribeStacks");
        assert_eq!(world.count(), 5);
    });
}

both_forms!(
    async fn what_ecs_changes_as_a_side_effect_is_not_saved_from_a_view_before_the_last_update(form: Form) {
        let (world, mut stack) = running(form, rolling()).await;
        world.sim.keep_history();
        sleep(10.0).await;
        let before = world.now();
        stack.update(json!({ "DeploymentConfiguration": { "BakeTimeInMinutes": 1 } })).await.ok();
        sleep(10.0).await;
        let faults = Witness::inject(&world, move |world, call| match call.api {
            "DescribeServices" if world.now() < before + 60.0 => {
                Fault::Apart(Lag { tags: 0.0, rest: world.now() - before })
            }
            _ => Fault::None,
        });
        stack.update(json!({ "DeploymentConfiguration": { "Strategy": "BLUE_GREEN" } })).await.ok();
        faults.saw("DescribeServices");
        stack.roll_back().await.ok();
        assert_eq!(world.service()["deploymentConfiguration"]["bakeTimeInMinutes"], 1);
    }
);
