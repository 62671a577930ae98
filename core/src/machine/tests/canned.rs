//! What AWS says about the service `shop/web`. Release 1 is from long before the request, at 100.
//! Release `n` runs `web:n` in the fleet `ecs-svc/n`, made at 1000 + `n` by the deployment `d-n`.

use super::*;
use crate::machine::group::Group;
use crate::records::Marker;

pub const PREFIX: &str = "arn:aws:ecs:us-east-1:123456789012";
pub const ARN: &str = "arn:aws:ecs:us-east-1:123456789012:service/shop/web";
pub const SHORT_ARN: &str = "arn:aws:ecs:us-east-1:123456789012:service/web";
pub const BLUE: &str = "arn:aws:elasticloadbalancing:us-east-1:123456789012:targetgroup/blue/1";
pub const GREEN: &str = "arn:aws:elasticloadbalancing:us-east-1:123456789012:targetgroup/green/2";

pub trait Edit {
    fn with(self, path: &str, value: impl Into<Value>) -> Value;
    fn tagged(self, tags: Tags) -> Value;
    fn status(self, status: &str) -> Value;
    fn event(self, at: u32, message: &str) -> Value;
}

impl Edit for Value {
    fn with(mut self, path: &str, value: impl Into<Value>) -> Value {
        self.put(path, value.into());
        self
    }

    fn tagged(self, tags: Tags) -> Value {
        let live = Live::new(self);
        let all = live.tags().into_iter().chain(tags).collect();
        live.with_tags(&all).raw().clone()
    }

    fn status(self, status: &str) -> Value {
        self.with("status", status)
    }

    fn event(self, at: u32, message: &str) -> Value {
        self.with("events", json!([{ "id": format!("event-{at}"), "createdAt": at, "message": message }]))
    }
}

pub fn place() -> Place {
    Place::new("shop", "web")
}

fn made_at(release: u32) -> f64 {
    if release == 1 { 100.0 } else { 1000.0 + f64::from(release) }
}

/// A primary ECS deployment that has completed.
pub fn fleet(release: u32) -> Value {
    json!({
        "id": format!("ecs-svc/{release}"), "status": "PRIMARY", "rolloutState": "COMPLETED",
        "taskDefinition": format!("{PREFIX}:task-definition/web:{release}"), "createdAt": made_at(release),
        "desiredCount": 2, "runningCount": 2,
    })
}

pub fn starting(release: u32) -> Value {
    fleet(release).with("rolloutState", "IN_PROGRESS").with("runningCount", 0)
}

/// The first of the fleets is the primary one.
pub fn running(fleets: impl AsRef<[Value]>) -> Value {
    let mut fleets = fleets.as_ref().to_vec();
    fleets.iter_mut().skip(1).for_each(|fleet| fleet["status"] = "ACTIVE".into());
    json!({
        "serviceArn": ARN, "serviceName": "web", "clusterArn": format!("{PREFIX}:cluster/shop"), "status": "ACTIVE",
        "createdAt": 100, "desiredCount": 2, "runningCount": 2,
        "taskDefinition": fleets.first().map(|primary| &primary["taskDefinition"]), "deployments": fleets,
    })
}

pub fn steady() -> Value {
    running([fleet(1)])
}

pub fn rolling() -> Value {
    running([starting(2), fleet(1)])
}

pub fn released() -> Value {
    running([fleet(2)])
}

pub fn named(name: &str, service: Value) -> Value {
    service.with("serviceName", name).with("serviceArn", format!("{PREFIX}:service/shop/{name}"))
}

pub fn task_set(release: u32) -> Value {
    let group = if release % 2 == 1 { BLUE } else { GREEN };
    let balancers = json!([{ "targetGroupArn": group, "containerName": "app", "containerPort": 80 }]);
    let set = fleet(release).with("rolloutState", ()).with("stabilityStatus", "STEADY_STATE");
    set.with("externalId", format!("d-{release}")).with("loadBalancers", balancers)
}

/// A CODE_DEPLOY service. The first of the task sets is the primary one.
pub fn serving(sets: impl AsRef<[Value]>) -> Value {
    let mut service = running(sets).with("deploymentController.type", "CODE_DEPLOY");
    service["taskSets"] = service["deployments"].take();
    service
}

pub fn blue() -> Value {
    serving([task_set(1)])
}

pub fn shifting() -> Value {
    serving([task_set(1), task_set(2)])
}

pub fn green() -> Value {
    serving([task_set(2)])
}

/// Somebody's CodeDeploy deployment.
pub fn deployment(release: u32, status: &str) -> Value {
    json!({
        "deploymentId": format!("d-{release}"), "status": status, "createTime": made_at(release) - 0.5,
        "applicationName": "app", "deploymentGroupName": "group",
    })
}

/// One that an operation of ours has built on release 1.
pub fn marked(release: u32, status: &str, operation: &str) -> Value {
    let marker = Marker { operation: operation.into(), edit: world().request.edit() };
    deployment(release, status).with("description", marker.description_on(Live::new(blue()).primary()))
}

pub fn ours(release: u32, status: &str) -> Value {
    marked(release, status, ME)
}

pub fn undone_by(rollback: &str, deployment: Value) -> Value {
    deployment.with("rollbackInfo.rollbackDeploymentId", rollback)
}

pub fn undoing(undone: &str, deployment: Value) -> Value {
    deployment.with("rollbackInfo.rollbackTriggeringDeploymentId", undone)
}

/// A deployment's target, with green's share of the traffic and its running tasks, out of two.
pub fn target(status: &str, share: u32, running: u32) -> Value {
    let green = json!({ "identifer": "ecs-svc/2", "taskSetLabel": "Green", "desiredCount": 2 });
    json!({ "status": status, "taskSetsInfo": [green.with("trafficWeight", share).with("runningCount", running)] })
}

/// Its tasks were up at 1040, when traffic began to shift.
pub fn shift_begun(target: Value) -> Value {
    let install = json!({ "lifecycleEventName": "Install", "status": "Succeeded", "endTime": 1040 });
    target.with("lifecycleEvents", [install, json!({ "lifecycleEventName": "AllowTraffic", "startTime": 1040 })])
}

/// ECS's record of a deployment.
pub fn record(release: u32, status: &str) -> Value {
    json!({
        "serviceDeploymentArn": format!("record-{release}"), "status": status, "createdAt": made_at(release),
        "targetServiceRevisionArn": format!("{PREFIX}:service-revision/shop/web/{release}"),
    })
}

pub fn group_info() -> Value {
    let pair = json!({
        "prodTrafficRoute": { "listenerArns": ["listener"] },
        "targetGroups": [{ "name": "blue" }, { "name": "green" }],
    });
    json!({
        "applicationName": "app", "deploymentGroupName": "group",
        "ecsServices": [{ "clusterName": "shop", "serviceName": "web" }],
        "loadBalancerInfo": { "targetGroupPairInfoList": [pair] },
    })
}

/// That group as it is understood, with the seconds that it takes to shift traffic and holds blue for.
pub fn group(shift: u32, hold: u32) -> Group {
    let (listener, target_groups) = (Some("listener".into()), vec!["blue".into(), "green".into()]);
    let (shift, hold) = (shift.into(), hold.into());
    Group { application: "app".into(), name: "group".into(), listener, target_groups, shift, hold, ..Group::default() }
}

pub fn to(target_group: &str) -> Value {
    json!([{ "TargetGroupArn": target_group }])
}

pub fn split(blue: u32, green: u32) -> Value {
    let groups = [(BLUE, blue), (GREEN, green)].map(|(arn, weight)| json!({ "TargetGroupArn": arn, "Weight": weight }));
    json!([{ "ForwardConfig": { "TargetGroups": groups } }])
}

pub fn stack(status: &str, began: u32) -> Value {
    json!({ "StackStatus": status, "LastUpdatedTime": format!("1970-01-01T00:{:02}:{:02}Z", began / 60, began % 60) })
}

pub fn user_tags(count: usize) -> Tags {
    (0..count).map(|number| (format!("key-{number}"), "value".into())).collect()
}

pub fn anothers() -> Tags {
    Owner { id: Some("another".into()), label: "other/Api".into(), ..Owner::default() }.to_tags()
}

/// The note, made at 1000, of a launch of `web:2` on release 1.
pub fn launch() -> Launch {
    Launch::new(&Live::new(steady()), "web:2", 1000.0)
}

/// The journal of an update from `web:1` to `web:2` that was sent at 900.
pub fn journal(operation: &str) -> Journal {
    let (operation, edit) = (operation.into(), world().request.edit());
    Journal { operation, edit, started: 900.0, wrote: "t".into(), launch: Some(launch()), ..Journal::default() }
}

pub fn noted(journal: Journal) -> Tags {
    journal.to_tags(Journal::UPDATE)
}

/// That update's receipt, once it has nothing more to send.
pub fn receipt(operation: &str) -> Receipt {
    let (operation, edit) = (operation.into(), world().request.edit());
    Receipt { operation, edit, started: 900.0, settled: true, filed: 950.0, ..Receipt::default() }
}

pub fn deployed(operation: &str, id: &str) -> Receipt {
    Receipt { deployment: Some(id.into()), ..receipt(operation) }
}

pub fn mark(service: Value) -> Option<crate::view::Mark> {
    Some(Live::new(service).mark())
}
