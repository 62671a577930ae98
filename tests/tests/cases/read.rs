//! Read and List, and with them drift.

use crate::prelude::*;
use std::collections::BTreeSet;

both_forms!(
    /// <https://github.com/aws-cloudformation/cloudformation-coverage-roadmap/issues/1259>
    async fn defaults_and_empty_lists_show_no_drift(form: Form) {
        let written_out = json!({
            "DeploymentController": { "Type": "ECS" },
            "LoadBalancers": [],
            "Tags": [],
            "PlatformVersion": "LATEST",
            "EnableExecuteCommand": false,
            "ServiceConnectConfiguration": { "Enabled": false },
        });
        let (_, mut stack) = running(form, rolling()).await;
        stack.update(written_out.clone()).await.ok().called(&[]);
        let model = stack.read().await;
        assert_eq!(patched(&model, &written_out), model);
    }

    /// <https://github.com/aws-cloudformation/cloudformation-coverage-roadmap/issues/2234>
    async fn a_pipelines_release_is_drift_only_if_the_template_owns_the_revision(form: Form) {
        let (world, mut stack) = running(form, patched(&code_deploy(), &json!({ "PlatformVersion": "LATEST" }))).await;
        let shipped = world.ship().await;
        world.autoscale(7);
        let model = stack.read().await;
        assert_eq!((&model["TaskDefinition"], &model["DesiredCount"]), (&json!(shipped), &json!(7)));
        assert_eq!(
            (&model["LoadBalancers"], &model["PlatformVersion"]),
            (&balancer(80), &json!("LATEST")),
            "a swap is no drift"
        );
        stack.update(json!({ "ExternallyManaged": ["TaskDefinition", "DesiredCount"] })).await.ok().called(&[]);
        let model = stack.read().await;
        assert_eq!((&model["TaskDefinition"], &model["DesiredCount"]), (&json!(td(1)), &json!(1)));
    }

    async fn stack_tags_and_bookkeeping_stay_out_and_a_strangers_tag_shows(form: Form) {
        let world = World::in_process().with_shop();
        let mut stack = Stack::new(&world, form, "shop");
        stack.tags = (0..45).map(|number| (format!("stack-{number}"), "x")).collect();
        stack.create(patched(&rolling(), &json!({ "Tags": [{ "Key": "team", "Value": "007" }] }))).await.ok();
        world.call(
            "TagResource",
            json!({ "resourceArn": stack.physical_id, "tags": [{ "key": "audit", "value": "1" }] }),
        );
        assert_eq!(
            stack.read().await["Tags"],
            json!([{ "Key": "audit", "Value": "1" }, { "Key": "team", "Value": "007" }])
        );
    }
);

#[test]
fn list_pages_through_every_cluster() {
    on_virtual_time(async {
        let world = World::in_process().with_shop();
        let mut expected = BTreeSet::new();
        for (cluster, services) in
            (0..120).map(|number| (format!("c{number}"), if number == 7 { 130 } else { number % 2 }))
        {
            world.call("CreateCluster", json!({ "clusterName": cluster }));
            for name in 0..services {
                let input = json!({
                    "cluster": cluster,
                    "serviceName": format!("s{name}"),
                    "taskDefinition": td(1),
                    "desiredCount": 0,
                });
                expected.insert(world.call("CreateService", input)["service"]["serviceArn"].text().to_owned());
            }
        }
        let mut event = Stack::new(&world, Form::Registry, "shop").event("List", &Value::Null, false);
        let mut listed = Vec::new();
        loop {
            let page = world.invoke(&event).await.unwrap();
            listed.extend(
                page["resourceModels"].as_array().unwrap().iter().map(|model| model["ServiceArn"].text().to_owned()),
            );
            let Some(token) = page.get("nextToken") else { break };
            event["nextToken"] = token.clone();
        }
        listed.sort();
        assert_eq!(listed, Vec::from_iter(expected));
    });
}

#[test]
fn registry_errors_have_the_right_codes() {
    on_virtual_time(async {
        let (world, mut stack) = running(Form::Registry, rolling()).await;
        let twin = Stack::new(&world, Form::Registry, "twin").create(rolling()).await;
        assert_eq!((twin.code.as_str(), twin.physical_id.as_str()), ("AlreadyExists", ""));
        let moved = stack.clone().begin_update(&json!({ "Cluster": "annex" }));
        assert_eq!(world.invoke(&moved).await.unwrap()["errorCode"], "NotUpdatable");
        assert_eq!(stack.clone().update(json!({ "DesiredCount": "many" })).await.code, "InvalidRequest");
        world.deny(&["UpdateService"]);
        assert_eq!(stack.clone().update(json!({ "DesiredCount": 2 })).await.code, "AccessDenied");

        assert!(stack.delete().await.ok().reply.get("resourceModel").is_none());
        for action in ["Read", "Update", "Delete"] {
            assert_eq!(world.invoke(&stack.event(action, &rolling(), false)).await.unwrap()["errorCode"], "NotFound");
        }
        let mut anonymous = stack.event("Read", &Value::Null, false);
        anonymous["requestData"]["callerCredentials"] = Value::Null;
        assert_eq!(world.invoke(&anonymous).await.unwrap()["errorCode"], "InvalidCredentials");
    });
}
