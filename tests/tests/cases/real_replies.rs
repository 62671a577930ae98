//! Replies as AWS is recorded or reported to give them: counts that lag, and values that read back otherwise.

use crate::prelude::*;

fn lagging_counts(seconds: i64) -> Value {
    json!({ "Timing": { "countLag": seconds } })
}

both_forms!(
    async fn a_create_behind_a_classic_load_balancer_is_not_settled_at_no_tasks_of_none(form: Form) {
        let world = World::in_process().with_shop();
        world.control(lagging_counts(4));
        let classic = json!([{ "LoadBalancerName": "old", "ContainerName": "app", "ContainerPort": 80 }]);
        let broken = json!({ "TaskDefinition": world.register("missing"), "LoadBalancers": classic });
        Stack::new(&world, form, "shop")
            .create(patched(&rolling(), &broken))
            .await
            .fails(&["CannotPullContainerError"]);
    }

    async fn a_task_set_that_is_steady_at_the_old_count_does_not_end_a_scaling(form: Form) {
        let external = json!({
            "Cluster": CLUSTER, "ServiceName": SERVICE, "DesiredCount": 2,
            "DeploymentController": { "Type": "EXTERNAL" },
        });
        let (world, mut stack) = running(form, external).await;
        let address = json!({ "cluster": CLUSTER, "service": SERVICE });
        let half = json!({ "taskDefinition": td(1), "scale": { "value": 50, "unit": "PERCENT" } });
        let id = world.call("CreateTaskSet", patched(&address, &half))["taskSet"]["id"].clone();
        world.call("UpdateServicePrimaryTaskSet", patched(&address, &json!({ "primaryTaskSet": id })));
        sleep(120.0).await;
        world.control(lagging_counts(8));
        stack.update(json!({ "DesiredCount": 9 })).await.ok();
        assert_eq!(world.primary()["runningCount"], 5);
    }

    /// <https://github.com/aws/containers-roadmap/issues/2840>
    async fn latest_is_no_drift_although_code_deploy_reads_it_back_as_a_version(form: Form) {
        let (world, mut stack) = running(form, patched(&code_deploy(), &json!({ "PlatformVersion": "LATEST" }))).await;
        assert_eq!(world.service()["platformVersion"], "1.4.0");
        assert_eq!(stack.read().await["PlatformVersion"], "LATEST");
        stack.update(json!({ "PlatformVersion": "1.4.0" })).await.ok().called(&[]);
        assert_eq!(stack.read().await["PlatformVersion"], "1.4.0");
    }

    /// <https://github.com/hashicorp/terraform-provider-aws/issues/48945>
    async fn a_task_definitions_own_volume_is_neither_drift_nor_sent_back(form: Form) {
        let (world, mut stack) = running(form, rolling()).await;
        let mut definition = json!({ "family": "web", "containerDefinitions": [{ "name": "app", "image": "app" }] });
        definition["volumes"] = json!([
            { "name": "data", "configuredAtLaunch": true }, { "name": "files", "s3filesVolumeConfiguration": {} },
        ]);
        world.call("RegisterTaskDefinition", definition);
        stack.update(json!({ "TaskDefinition": td(2) })).await.ok();
        assert_eq!(world.primary()["volumeConfigurations"], json!([{ "name": "files" }]));
        assert_eq!(stack.read().await["VolumeConfigurations"], json!([]));

        let volume = json!([{ "Name": "data", "ManagedEBSVolume": { "RoleArn": ROLE, "SizeInGiB": 10 } }]);
        stack.update(json!({ "VolumeConfigurations": volume })).await.ok();
        stack.roll_back().await.ok().wrote(json!([{ "UpdateService": { "volumeConfigurations": [] } }]));
    }

    /// <https://github.com/aws/containers-roadmap/issues/1206>
    async fn tasks_that_exit_uncounted_by_the_circuit_breaker_fail_the_release(form: Form) {
        let breaker = json!({ "DeploymentCircuitBreaker": { "Enable": true, "Rollback": true } });
        let (world, mut stack) =
            running(form, patched(&rolling(), &json!({ "DeploymentConfiguration": breaker }))).await;
        let answer = stack.update(json!({ "TaskDefinition": world.register("exiting") })).await;
        answer.fails(&["failed 5 times", "exited 113"]).called(&["UpdateService", "StopServiceDeployment"]);
    }

    /// <https://github.com/aws/copilot-cli/issues/3342>
    async fn a_service_that_was_deleted_by_hand_is_made_again_under_a_new_name(form: Form) {
        let (world, mut stack) = running(form, rolling()).await;
        world.call("DeleteService", json!({ "cluster": CLUSTER, "service": SERVICE, "force": true }));
        sleep(120.0).await;
        for edit in [json!({ "DesiredCount": 2 }), json!({ "Role": ROLE })] {
            stack.update(edit).await.fails(&["has been deleted", "new ServiceName"]).called(&[]);
            stack.roll_back().await.ok().called(&[]);
        }
        let old = stack.physical_id.clone();
        stack.update(json!({ "ServiceName": "web2" })).await.ok().called(&["CreateService"]);
        stack.delete_id(&old).await.ok();
        assert_eq!(world.describe(CLUSTER, "web2")["runningCount"], 1);
    }
);
