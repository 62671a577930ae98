//! `KeepLiveImages`: the template owns the task definition, and a pipeline the image.

use crate::prelude::*;
use ecs_delta_tests::shared_definition::{keeping, kept_images, template_definition};
use ecs_delta_tests::stack::Answer;

const REGISTER: &str = "RegisterTaskDefinition";
const ECR: &str = "123456789012.dkr.ecr.us-east-1.amazonaws.com";

fn every_kind_of_service() -> [Value; 5] {
    let paced = |strategy, block: &str, pace| {
        patched(&blue_green(), &json!({ "DeploymentConfiguration": { "Strategy": strategy, block: pace } }))
    };
    let linear = paced("LINEAR", "LinearConfiguration", json!({ "StepPercent": 50, "StepBakeTimeInMinutes": 1 }));
    let canary = paced("CANARY", "CanaryConfiguration", json!({ "CanaryPercent": 10, "CanaryBakeTimeInMinutes": 1 }));
    [rolling(), blue_green(), linear, canary, code_deploy()]
}

/// The stack has created the service on `web:2`, with 512 MiB.
async fn created(form: Form, properties: Value) -> (World, Stack) {
    let world = World::in_process().with_shop();
    world.sim.keep_history();
    let mut stack = Stack::new(&world, form, "shop");
    stack.create(keeping(&properties, &world.register_template(512))).await.ok();
    if properties["DeploymentController"]["Type"] == "CODE_DEPLOY" {
        world.add_group(json!({}));
    }
    (world, stack)
}

/// And a pipeline has shipped release 7 as `web:3`.
pub async fn released(form: Form, properties: Value) -> (World, Stack) {
    let (world, stack) = created(form, properties).await;
    world.start_release(7);
    sleep(1200.0).await;
    (world, stack)
}

async fn raise_memory(world: &World, stack: &mut Stack) -> Answer {
    stack.update(json!({ "TaskDefinition": world.register_template(1024) })).await
}

fn edited(change: impl FnOnce(&mut Value)) -> Value {
    let mut definition = template_definition("proxy:1", 1024);
    change(&mut definition);
    definition
}

#[track_caller]
fn says(answer: &Answer, fragment: &str) {
    assert!(answer.message.contains(fragment), "{fragment:?} is not in: {}", answer.message);
}

/// A release starts once, just before the handler's first call of `api` after it has called `after`.
fn release_before(world: &World, api: &'static str, after: &'static str) {
    let (mut is_armed, mut is_due) = (false, true);
    world.inject(move |world, call| {
        if is_armed && call.api == api && std::mem::take(&mut is_due) {
            world.start_release(8);
        }
        is_armed |= call.api == after;
        Fault::None
    });
}

both_forms!(
    /// https://github.com/aws/aws-cdk/issues/14437
    async fn a_template_edit_ships_with_the_live_image_and_rolls_back_to_the_live_revision(form: Form) {
        for properties in every_kind_of_service() {
            let (world, mut stack) = released(form, properties).await;
            assert_eq!(stack.read().await["TaskDefinition"], td(2));
            let answer = raise_memory(&world, &mut stack).await.ok();
            assert_eq!(
                answer.message,
                "web:5 = the template's web:4 with app's live image shop/web:7 in place of shop/web:0 and app's live \
                 GIT_HASH."
            );
            assert_eq!((answer.writes().len(), world.serving(), world.running_release()), (2, Some(5), (7, 1024)));
            assert_eq!(world.definition("web:5")["containerDefinitions"][1]["environment"][0]["value"], "hash-7");
            assert_eq!(stack.read().await["TaskDefinition"], td(4));

            let answer = stack.roll_back().await.ok();
            assert!(!answer.apis().contains(&REGISTER));
            says(&answer, "web:5, which was rolled back, has been deregistered");
            assert_eq!((world.serving(), &world.definition("web")["revision"]), (Some(3), &json!(4)));
            assert_eq!(stack.read().await["TaskDefinition"], td(2));
        }
    }

    async fn a_failing_edit_says_what_it_ran_and_its_copy_is_named_unless_it_may_be_deregistered(form: Form) {
        for properties in [rolling(), code_deploy()] {
            let (world, mut stack) = released(form, properties).await;
            world.deny(&["DeregisterTaskDefinition"]);
            let broken = world.register_definition(template_definition("oom", 256));
            let failure = stack.update(json!({ "TaskDefinition": broken })).await;
            failure.fails(&["web:5 failed", "OutOfMemoryError", "web:5 = the template's web:4"]);
            says(&stack.roll_back().await.ok(), "web:5, which was rolled back, is still ACTIVE");
            sleep(300.0).await;
            assert_eq!(world.serving(), Some(3));
        }
    }

    async fn nothing_is_registered_for_a_result_that_is_live_or_the_templates_own(form: Form) {
        let (world, mut stack) = created(form, rolling()).await;
        let answer = raise_memory(&world, &mut stack).await.ok().called(&["UpdateService"]);
        says(&answer, "web:3 = the template's web:3");
        world.start_release(7);
        sleep(600.0).await;
        let other_image = edited(|it| it["containerDefinitions"][1]["image"] = "shop/web:1".into());
        let answer = stack.update(json!({ "TaskDefinition": world.register_definition(other_image) })).await;
        says(&answer.ok().called(&[]), "It is live already.");
        assert_eq!(stack.read().await["TaskDefinition"], td(5));
        stack.roll_back().await.ok().called(&[]);
    }

    async fn a_copy_has_every_member_and_tag_of_the_templates_revision(form: Form) {
        let (world, mut stack) = released(form, rolling()).await;
        let definition = edited(|it| {
            it["containerDefinitions"][1]["memberOfTheFuture"] = json!({ "isKept": true });
            it["containerDefinitions"][1]["environment"] = json!([{ "name": "MODE", "value": "fast" }]);
            it["tags"] = json!([{ "key": "team", "value": "shop" }, { "key": "ecs-delta:derived", "value": "old" }]);
        });
        let answer =
            stack.update(json!({ "TaskDefinition": world.register_definition(definition.clone()) })).await.ok();
        let (mut expected, sent) = (definition, answer.input(REGISTER));
        expected["containerDefinitions"][1]["image"] = "shop/web:7".into();
        expected["containerDefinitions"][1]["environment"] =
            json!([{ "name": "MODE", "value": "fast" }, { "name": "GIT_HASH", "value": "hash-7" }]);
        expected["tags"][1]["value"] = sent["tags"][1]["value"].clone();
        assert_eq!(*sent, expected);
        assert!(sent["tags"][1]["value"].text().ends_with("+template=4+live=web:3"), "{}", sent["tags"]);
    }

    async fn a_container_that_is_not_live_yet_starts_on_the_templates_image(form: Form) {
        let (world, mut stack) = released(form, rolling()).await;
        let worker = json!({ "name": "worker", "image": "shop/worker:0" });
        let definition = edited(|it| it["containerDefinitions"].as_array_mut().unwrap().push(worker.clone()));
        let kept = json!([{ "ContainerName": "app" }, { "ContainerName": "worker", "Environment": ["GIT_HASH"] }]);
        let edit = json!({ "TaskDefinition": world.register_definition(definition), "KeepLiveImages": kept });
        let answer = stack.update(edit).await.ok();
        says(&answer, "worker is not live yet, so it starts on the template's image shop/worker:0.");
        let containers = &answer.input(REGISTER)["containerDefinitions"];
        assert_eq!((&containers[1]["environment"], &containers[2]), (&Value::Null, &worker));
        assert_eq!(world.running_release(), (7, 1024));
    }

    async fn a_release_under_way_is_waited_for_and_its_image_kept(form: Form) {
        for properties in every_kind_of_service() {
            let (world, mut stack) = released(form, properties).await;
            world.start_release(8);
            let answer = raise_memory(&world, &mut stack).await.ok();
            assert_eq!((answer.writes().len(), world.running_release()), (2, (8, 1024)));
        }
        let (world, mut stack) = released(form, patched(&rolling(), &json!({ "Rollout": { "OnBusy": "FAIL" } }))).await;
        world.start_release(8);
        raise_memory(&world, &mut stack).await.refused(&["Rollout.OnBusy"]);
    }

    async fn the_image_of_a_release_that_fails_is_not_kept(form: Form) {
        let breaker = json!({ "DeploymentCircuitBreaker": { "Enable": true, "Rollback": true } });
        let (world, mut stack) =
            released(form, patched(&rolling(), &json!({ "DeploymentConfiguration": breaker }))).await;
        world.start_pipeline(&world.register_release(&world.register_definition(template_definition("crash", 512)), 8));
        raise_memory(&world, &mut stack).await.ok();
        assert_eq!(world.running_release(), (7, 1024));
    }

    async fn a_release_that_begins_while_the_copy_is_registered_is_seen_by_the_second_look(form: Form) {
        for (properties, tags) in [(rolling(), 0), (rolling(), 50), (code_deploy(), 0)] {
            let tags: Value = (0..tags).map(|key| json!({ "Key": format!("k{key}"), "Value": "x" })).collect();
            let (world, mut stack) = released(form, patched(&properties, &json!({ "Tags": tags }))).await;
            release_before(&world, REGISTER, "ListTaskDefinitions");
            raise_memory(&world, &mut stack).await.ok();
            assert_eq!(world.running_release(), (8, 1024));
        }
    }

    async fn a_release_after_the_last_look_is_named_under_ecs_and_kept_under_code_deploy(form: Form) {
        let (world, mut stack) = released(form, rolling()).await;
        release_before(&world, "UpdateService", REGISTER);
        says(&raise_memory(&world, &mut stack).await.ok(), "The release web:6 began after our last look");

        let (world, mut stack) = released(form, code_deploy()).await;
        release_before(&world, "CreateDeployment", REGISTER);
        raise_memory(&world, &mut stack).await.ok();
        assert_eq!(world.running_release(), (8, 1024));
    }

    async fn a_release_that_builds_on_our_deployment_carries_the_edit_and_survives_the_rollback(form: Form) {
        let (world, mut stack) = released(form, rolling()).await;
        release_before(&world, "DescribeServices", "UpdateService");
        raise_memory(&world, &mut stack).await.ok();
        assert_eq!((world.serving(), world.running_release()), (Some(6), (8, 1024)));
        says(&stack.roll_back().await.ok().called(&[]), "TaskDefinition stays as it is");
    }

    async fn a_release_from_a_checked_in_file_over_our_deployment_fails_the_update_and_stays(form: Form) {
        let (world, mut stack) = released(form, rolling()).await;
        world.later(10.0, |world| drop(world.start_pipeline(&world.register_release(&td(2), 8))));
        raise_memory(&world, &mut stack).await.fails(&["superseded"]);
        stack.roll_back().await.ok().called(&[]);
        assert_eq!(world.running_release(), (8, 512));
    }

    async fn a_retry_reuses_the_copy_that_it_can_see(form: Form) {
        for fault in [Fault::CrashAfter, Fault::LoseReply] {
            let (world, mut stack) = released(form, rolling()).await;
            world.inject_once(REGISTER, fault);
            raise_memory(&world, &mut stack).await.ok().called(&[REGISTER, "UpdateService"]);
        }
        let (world, mut stack) = released(form, rolling()).await;
        world.deny(&["ListTaskDefinitions"]);
        world.inject_once(REGISTER, Fault::LoseReply);
        raise_memory(&world, &mut stack).await.ok().called(&[REGISTER, REGISTER, "UpdateService"]);
    }

    async fn a_retry_after_the_write_still_says_what_was_deployed(form: Form) {
        let (world, mut stack) = released(form, rolling()).await;
        world.inject_once("UpdateService", Fault::CrashAfter);
        let answer = raise_memory(&world, &mut stack).await.ok().called(&[REGISTER, "UpdateService"]);
        says(&answer, "web:5 = the template's web:4 with app's live image shop/web:7");
    }

    async fn a_rollback_knows_a_twins_copy_by_its_content(form: Form) {
        let (world, mut stack) = released(form, rolling()).await;
        let twin = raise_memory(&world, &mut stack).await.ok().input(REGISTER).clone();
        world.start_pipeline(&world.register_definition(twin));
        sleep(600.0).await;
        stack.roll_back().await.ok();
        assert_eq!(world.serving(), Some(3));
    }

    async fn without_a_journal_a_rollback_does_not_ship_the_old_templates_image(form: Form) {
        let tags: Value = (0..50).map(|key| json!({ "Key": format!("k{key}"), "Value": "x" })).collect();
        let (world, mut stack) = released(form, patched(&rolling(), &json!({ "Tags": tags }))).await;
        let same_image =
            edited(|it| it["containerDefinitions"][1] = world.definition("web:3")["containerDefinitions"][1].take());
        stack.update(json!({ "TaskDefinition": world.register_definition(same_image) })).await.ok();
        says(&stack.roll_back().await.ok().called(&[]), "TaskDefinition stays as it is");
        assert_eq!(world.running_release(), (7, 1024));
    }

    async fn without_a_journal_a_rollback_returns_to_the_revision_that_the_copy_names(form: Form) {
        let tags: Value = (0..50).map(|key| json!({ "Key": format!("k{key}"), "Value": "x" })).collect();
        for properties in [rolling(), code_deploy()] {
            let (world, mut stack) = released(form, patched(&properties, &json!({ "Tags": tags }))).await;
            raise_memory(&world, &mut stack).await.ok();
            says(&stack.roll_back().await.ok(), "It runs web:3 again");
            assert_eq!((world.serving(), world.running_release()), (Some(3), (7, 512)));

            // This release inherits the copy's tag, and must stay.
            let copy = raise_memory(&world, &mut stack).await.ok().input(REGISTER).clone();
            let mut release = copy;
            release["containerDefinitions"][1]["image"] = "shop/web:8".into();
            world.start_pipeline(&world.register_definition(release));
            sleep(1200.0).await;
            says(&stack.roll_back().await.ok().called(&[]), "TaskDefinition stays as it is");
            assert_eq!(world.running_release(), (8, 1024));
        }
    }

    async fn without_a_journal_a_rollback_returns_to_the_tasks_that_an_unfinished_deployment_replaces(form: Form) {
        let tags: Value = (0..50).map(|key| json!({ "Key": format!("k{key}"), "Value": "x" })).collect();
        let (world, mut stack) = created(form, patched(&rolling(), &json!({ "Tags": tags }))).await;
        world.start_pipeline(&world.register_template(768));
        sleep(1200.0).await;
        let stuck = world.register_definition(template_definition("stuck", 1024));
        stack.update_until(json!({ "TaskDefinition": stuck }), Some(30.0)).await;
        stack.roll_back().await.ok();
        assert_eq!(world.running_release(), (0, 768));
    }

    async fn without_a_journal_a_rollback_gives_the_pipeline_its_revision_back_and_names_the_count(form: Form) {
        let tags: Value = (0..50).map(|key| json!({ "Key": format!("k{key}"), "Value": "x" })).collect();
        for kept in [kept_images(), Value::Null] {
            let (world, mut stack) = released(form, patched(&rolling(), &json!({ "Tags": tags }))).await;
            let managed = json!({ "KeepLiveImages": null, "ExternallyManaged": ["TaskDefinition", "DesiredCount"] });
            stack.update(managed).await.ok();
            world.autoscale(6);
            sleep(60.0).await;
            let stuck = world.register_definition(template_definition("stuck", 1024));
            let edit = json!({ "ExternallyManaged": null, "KeepLiveImages": kept, "TaskDefinition": stuck, "DesiredCount": 4 });
            stack.update_until(edit, Some(30.0)).await;
            says(&stack.roll_back().await.ok(), "DesiredCount stays as it is");
            assert_eq!((world.primary()["taskDefinition"].text(), world.count()), (&*td(3), 4));
        }
    }

    async fn a_replacement_leaves_an_earlier_hold_on_blue_alone(form: Form) {
        let properties = patched(&code_deploy(), &json!({ "CodeDeploy": { "CompleteOn": "TRAFFIC_SHIFTED" } }));
        let world = World::in_process().with_shop();
        let mut stack = Stack::new(&world, form, "shop");
        stack.create(keeping(&properties, &world.register_template(512))).await.ok();
        world.add_group(holding_blue(240));
        raise_memory(&world, &mut stack).await.ok();
        let live = json!([{ "TargetGroupArn": GREEN, "ContainerName": "app", "ContainerPort": 80 }]);
        stack.update(json!({ "ServiceName": "web2", "LoadBalancers": live })).await.ok();
        assert!(world.sim.calls().iter().all(|call| call.api != "ContinueDeployment"));
    }

    async fn changing_only_the_owner_deploys_nothing_and_says_what_comes_next(form: Form) {
        let (world, mut stack) = released(form, rolling()).await;
        let managed = json!({ "KeepLiveImages": null, "ExternallyManaged": ["TaskDefinition"] });
        stack.update(managed).await.ok().called(&[]);
        let answer = stack.update(json!({ "KeepLiveImages": kept_images(), "ExternallyManaged": null })).await;
        says(&answer.ok().called(&[]), "ships the template's revision with the live images");
        stack.update(json!({ "KeepLiveImages": [{ "ContainerName": "app" }] })).await.ok().called(&[]);
        assert_eq!(stack.read().await["TaskDefinition"], td(2));

        let answer = stack.update(json!({ "KeepLiveImages": null })).await;
        says(&answer.ok().called(&[]), "ships the template's image for app, in place of the pipeline's");
        assert_eq!(stack.read().await["TaskDefinition"], td(3));
        stack.roll_back().await.ok().called(&[]);
        assert_eq!(stack.read().await["TaskDefinition"], td(2));

        let answer =
            stack.update(json!({ "KeepLiveImages": null, "TaskDefinition": world.register_template(1024) })).await;
        says(&answer.ok().called(&["UpdateService"]), "this update ships the template's image for app");
        assert_eq!(world.running_release(), (0, 1024));
    }

    async fn what_cannot_be_shared_is_refused_before_any_write(form: Form) {
        let (world, mut stack) = released(form, rolling()).await;
        let renamed = world.register_definition(edited(|it| it["containerDefinitions"][1]["name"] = "web".into()));
        let confidential =
            world.register_definition(edited(|it| it["trustedExecutionConfiguration"] = json!({ "a": 1 })));
        let twice = json!([{ "ContainerName": "app" }, { "ContainerName": "app", "Environment": ["A"] }]);
        for (edit, cause) in [
            (json!({ "TaskDefinition": renamed }), r#"no container "app", only "proxy", "web""#),
            (json!({ "KeepLiveImages": [{ "ContainerName": "ap" }] }), r#"no container "ap""#),
            (json!({ "KeepLiveImages": twice }), "given twice"),
            (json!({ "TaskDefinition": confidential }), "attestation policy"),
            (json!({ "TaskDefinition": "web" }), "exact revision"),
            (json!({ "ExternallyManaged": ["TaskDefinition"] }), "keep one of them"),
            (json!({ "DeploymentController": { "Type": "EXTERNAL" } }), "EXTERNAL"),
        ] {
            stack.update(edit).await.refused(&["KeepLiveImages: ", cause]);
            stack.roll_back().await.ok().called(&[]);
        }
        let other = patched(&keeping(&rolling(), &renamed), &json!({ "ServiceName": "other" }));
        Stack::new(&world, form, "other").create(other).await.refused(&["no container"]);
    }

    async fn a_missing_permission_is_named_and_the_templates_image_is_never_the_fallback(form: Form) {
        for (api, cause) in
            [(REGISTER, "AllowRegisterTaskDefinition=true"), ("DescribeTaskDefinition", "cannot be read")]
        {
            let (world, mut stack) = released(form, rolling()).await;
            world.deny(&[api]);
            raise_memory(&world, &mut stack).await.fails(&["KeepLiveImages: ", cause]);
            stack.roll_back().await.ok().called(&[]);
            assert_eq!(world.serving(), Some(3));
        }
    }

    async fn a_replacement_takes_the_live_image_or_is_refused(form: Form) {
        let (world, mut stack) = released(form, rolling()).await;
        let answer = stack.update(json!({ "ServiceName": "web2" })).await;
        if form == Form::Custom {
            says(&answer.ok(), "web:3 = the template's web:2 with app's live image");
            assert_eq!(world.describe(CLUSTER, "web2")["taskDefinition"], td(3));
        } else {
            answer.refused(&["KeepLiveImages: ", "does not see the old service"]);
        }
        let (world, mut stack) = created(form, rolling()).await;
        stack.update(json!({ "ServiceName": "web2" })).await.ok();
        world.call("DeleteService", json!({ "cluster": CLUSTER, "service": "web2", "force": true }));
        sleep(600.0).await;
        stack.update(json!({ "ServiceName": "web3" })).await.refused(&["the old service is gone"]);
    }

    async fn pre_flight_checks_the_image_that_will_run_and_a_moved_tag_is_said(form: Form) {
        let (world, mut stack) = created(form, rolling()).await;
        let (live, mut memory) = (format!("{ECR}/web:latest"), 600..);
        let mut with_image = |image: &str| {
            let mut definition = template_definition("proxy:1", memory.next().unwrap());
            definition["containerDefinitions"][1]["image"] = image.into();
            world.register_definition(definition)
        };
        let stage = |images: Value, pushes: Value| {
            let groups = ["us-east-1:/ecs/web"];
            world.control(
                json!({ "Inventory": { "images": images, "pushes": { &live: pushes }, "logGroups": groups } }),
            );
        };
        stage(json!({ &live: [] }), json!([[0, "sha256:1"]]));
        world.start_pipeline(&with_image(&live));
        sleep(600.0).await;
        let mut edit = || json!({ "TaskDefinition": with_image(&format!("{ECR}/web:placeholder")) });
        assert!(!stack.update(edit()).await.ok().message.contains("pushed again"));
        stage(json!({ &live: [] }), json!([[0, "sha256:1"], [world.now(), "sha256:2"]]));
        says(&stack.update(edit()).await.ok(), "web:latest has been pushed again");
        stage(json!({ format!("{ECR}/web:placeholder"): [] }), json!([]));
        stack.update(edit()).await.refused(&["wants image web:latest, which is not in ECR"]);
    }

    async fn variables_and_log_options_reach_no_log_error_tag_or_context(form: Form) {
        let (world, mut stack) = released(form, rolling()).await;
        (stack.logging, world.state().lambda_timeout) = (true, 60.0);
        let secretive = |value: &str| {
            world.register_definition(edited(|it| {
                let app = &mut it["containerDefinitions"][1];
                app["environment"] = json!([{ "name": "PASSWORD", "value": value }]);
                app["logConfiguration"]["options"]["token"] = "log-token-42".into();
            }))
        };
        let good = stack.update(json!({ "TaskDefinition": secretive("correct-horse") })).await.ok();
        // The simulator's denial quotes no request, so here a word of it is the secret.
        world.deny(&[REGISTER]);
        let bad = stack.update(json!({ "TaskDefinition": secretive("identity-based") })).await.fails(&["****"]);
        let (logs, hand_overs) = (world.control(json!({ "Logs": {} })), world.state().hand_overs.clone());
        let answers = [&good, &bad].map(|it| json!([it.message, it.progress]));
        let public =
            json!([logs, hand_overs, answers, world.service()["tags"], good.input(REGISTER)["tags"]]).to_string();
        assert!(public.contains("GIT_HASH") && (!good.progress.is_empty() || !hand_overs.is_empty()));
        for secret in ["correct-horse", "identity-based", "log-token-42", "hash-7"] {
            assert!(!public.contains(secret), "{secret} got out");
        }
    }
);
