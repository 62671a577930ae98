//! The control commands: how a test stages what AWS would do on its own.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::ecs::tasks;
use crate::error::{Result, misuse};
use crate::handlers::ecs::lookup::find_service;
use crate::json::without_nulls;
use crate::model::inventory::Inventory;
use crate::model::knobs::{Behaviour, Knobs};
use crate::state::State;
use crate::world::World;
use crate::{api, handlers};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all_fields = "camelCase")]
enum Command {
    Timing(TimingChange),
    Speed(f64),
    Image {
        image: String,
        behaviour: Behaviour,
    },
    Alarm {
        name: String,
        firing: bool,
    },
    SpotInterruption {
        cluster: String,
        service: String,
        count: usize,
    },
    Listener {
        arn: String,
        target_group_arn: String,
        #[serde(default)]
        rule: bool,
    },
    Stack {
        id: String,
        status: String,
        #[serde(default)]
        tags: BTreeMap<String, String>,
        updated: Option<String>,
        /// Each one's type and id, newest first (API model, `LastOperations`).
        operations: Option<Vec<(String, String)>>,
    },
    StackContents {
        id: String,
        /// Each one's logical id, type and physical id.
        resources: Vec<(String, String, String)>,
        #[serde(default)]
        template: String,
    },
    ChangeSet {
        stack: String,
        execution: String,
        /// Each removed resource's logical id and `PolicyAction`.
        removes: Vec<(String, String)>,
    },
    Inventory(Inventory),
    ControllerChangeDeploys(bool),
    Deny {
        apis: BTreeSet<String>,
    },
    NotReady {
        cause: NotReady,
        seconds: f64,
    },
    ShortArns(bool),
    RateLimits(bool),
    StrictGracePeriod(bool),
    AutoCreate(bool),
    AllAtOnceIgnoresHealth(bool),
    RefusesEmptyModify(bool),
    Logs {},
    Reroutings {},
    ClientSecret(String),
    Tasks {
        cluster: String,
        service: String,
    },
    Traffic {
        cluster: String,
        service: String,
    },
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct TimingChange {
    service: Option<String>,
    start: Option<f64>,
    healthy: Option<f64>,
    drain: Option<f64>,
    hook: Option<f64>,
    settle: Option<f64>,
    rollback_link: Option<f64>,
    count_lag: Option<f64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum NotReady {
    TargetGroup,
    ServiceLinkedRole,
    Role,
}

impl NotReady {
    /// Built around the fragments that terraform-provider-aws retries on.
    fn message(&self) -> &'static str {
        match self {
            Self::TargetGroup => "The target group does not have an associated load balancer.",
            Self::ServiceLinkedRole => {
                "Unable to assume the service linked role. Please verify that the ECS service linked role exists."
            }
            Self::Role => {
                "Unable to assume role and validate the specified targetGroupArn. Please verify that the ECS service \
                 role being passed has the proper permissions."
            }
        }
    }
}

pub fn run(state: &mut State, command: Value) -> Result<Value> {
    let command = serde_json::from_value(command).map_err(|error| misuse(format!("bad control command: {error}")))?;
    let world = &mut state.world;
    match command {
        Command::Logs {} => return Ok(state.logs.events.clone().into()),
        Command::Reroutings {} => return Ok(world.env.balancers.reroutings.iter().map(|it| json!(**it)).collect()),
        Command::ClientSecret(arn) => return Ok(json!(world.env.balancers.routers.get(&arn).map(|it| &it.secret))),
        Command::Tasks { cluster, service } => {
            return Ok(handlers::ecs::tasks::all(&world.services[find_service(world, &cluster, &service)?]));
        }
        Command::Traffic { cluster, service } => {
            return Ok(json!(world.services[find_service(world, &cluster, &service)?].traffic()));
        }
        Command::Timing(change) => change_timing(knobs(world), change)?,
        Command::Speed(speed) if speed > 0.0 => knobs(world).speed = Some(speed),
        Command::Speed(_) => return Err(misuse("Speed must be above 0")),
        Command::Image { image, behaviour } => {
            knobs(world).images.insert(image, behaviour);
        }
        Command::Alarm { name, firing } => set_alarm(world, name, firing),
        Command::SpotInterruption { cluster, service, count } => {
            let (service, env) = world.edit(find_service(world, &cluster, &service)?);
            tasks::interrupt(service, env, count);
        }
        Command::Listener { arn, target_group_arn, rule } => {
            Arc::make_mut(&mut world.env.balancers).stage(&arn, &target_group_arn, rule);
        }
        Command::Stack { id, status, tags, updated, operations } => {
            let entry = |(kind, id): (String, String)| json!({"OperationType": kind, "OperationId": id});
            let operations = operations.map(|operations| operations.into_iter().map(entry).collect::<Value>());
            let tags: Value = tags.iter().map(|(key, value)| json!({"Key": key, "Value": value})).collect();
            let stack = without_nulls(json!({
                "StackId": id, "StackName": id.split('/').nth(1).unwrap_or(&id), "StackStatus": status,
                "CreationTime": "2026-01-01T00:00:00Z", "LastUpdatedTime": updated, "Tags": tags,
                "LastOperations": operations,
            }));
            knobs(world).stacks.insert(id, stack);
        }
        Command::StackContents { id, resources, template } => {
            let resources = resources.into_iter().map(|(logical_id, kind, physical_id)| {
                json!({
                    "StackId": id, "StackName": id.split('/').nth(1), "LogicalResourceId": logical_id,
                    "ResourceType": kind, "PhysicalResourceId": physical_id, "ResourceStatus": "CREATE_COMPLETE",
                    "Timestamp": "2026-01-01T00:00:00Z",
                })
            });
            let contents = (resources.collect(), template);
            knobs(world).stack_contents.insert(id, contents);
        }
        Command::ChangeSet { stack, execution, removes } => {
            let changes = removes.into_iter().map(|(id, policy)| {
                json!({"ResourceChange": {"Action": "Remove", "LogicalResourceId": id, "PolicyAction": policy}})
            });
            knobs(world).change_sets.insert(stack, (execution, changes.collect()));
        }
        Command::Inventory(inventory) => knobs(world).inventory = Some(inventory),
        Command::ControllerChangeDeploys(on) => knobs(world).controller_change_deploys = on,
        Command::Deny { apis } => {
            apis.iter().try_for_each(|name| api::find(name).map(drop))?;
            state.gate.denied = apis;
        }
        Command::NotReady { cause, seconds } => {
            knobs(world).not_ready = Some((cause.message(), world.env.after(seconds)));
        }
        Command::RateLimits(on) => state.gate.rate_limits = on,
        Command::ShortArns(on) => knobs(world).short_arns = on,
        Command::StrictGracePeriod(on) => knobs(world).strict_grace_period = on,
        Command::RefusesEmptyModify(on) => knobs(world).refuses_empty_modify = on,
        Command::AutoCreate(on) => knobs(world).auto_create = on,
        Command::AllAtOnceIgnoresHealth(on) => knobs(world).all_at_once_ignores_health = on,
    }
    state.remember();
    Ok(json!({}))
}

fn knobs(world: &mut World) -> &mut Knobs {
    Arc::make_mut(&mut world.env.knobs)
}

fn set_alarm(world: &mut World, name: String, firing: bool) {
    if firing {
        knobs(world).firing_alarms.insert(name);
    } else {
        knobs(world).firing_alarms.remove(&name);
    }
    for index in 0..world.services.len() {
        if world.services[index].is_deploying() {
            world.edit(index);
        }
    }
}

fn change_timing(knobs: &mut Knobs, change: TimingChange) -> Result<()> {
    let scoped = change.service.as_ref().and_then(|name| knobs.timing_by_service.get(name));
    let mut timing = *scoped.unwrap_or(&knobs.timing);
    for (field, seconds) in [
        (&mut timing.start, change.start),
        (&mut timing.healthy, change.healthy),
        (&mut timing.drain, change.drain),
        (&mut timing.hook, change.hook),
        (&mut timing.settle, change.settle),
        (&mut timing.rollback_link, change.rollback_link),
        (&mut timing.count_lag, change.count_lag),
    ] {
        *field = seconds.unwrap_or(*field);
        if *field < 0.0 {
            return Err(misuse("a Timing duration cannot be negative"));
        }
    }
    match change.service {
        Some(name) => {
            knobs.timing_by_service.insert(name, timing);
        }
        None => knobs.timing = timing,
    }
    Ok(())
}
