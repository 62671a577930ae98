//! What happens to one service, as data: drawn from a seed, or written by hand.

use super::field::Field;
use super::weather::{Staleness, Weather};
use crate::fixtures::{self, CANARY, holding_blue, patched, spot};
use crate::shared_definition::kept_images;
use crate::stack::{FORMS, Form, Listing};
use ecs_delta_handler::clock::Seconds;
use ecs_delta_handler::json::JsonExt;
use fastrand::Rng;
use serde_json::{Value, json};

/// Seeds from this one on are rough: never calm, and most updates are delivered twice, close together.
pub const FIRST_ROUGH_SEED: u64 = 1_000_000;
/// Seeds from this one on have hostile weather, clocks that disagree, and calls that are denied.
pub const FIRST_HOSTILE_SEED: u64 = 100_000_000;
/// The profiles then begin again, so that none runs out of fresh seeds.
pub const SEEDS_A_CYCLE: u64 = 1_000_000_000;

/// Between one stack operation's end and the next one's start.
pub const LEAST_PAUSE: Seconds = 5.0;

/// The calls that an operation has to be able to do without.
const OPTIONAL: [&str; 17] = [
    "ContinueDeployment",
    "DeregisterTaskDefinition",
    "DescribeListeners",
    "DescribeLogStreams",
    "DescribeRules",
    "DescribeServiceDeployments",
    "DescribeServiceRevisions",
    "DescribeStacks",
    "DescribeTaskDefinition",
    "DescribeTasks",
    "GetDeploymentConfig",
    "GetDeploymentTarget",
    "ListDeployments",
    "ListServiceDeployments",
    "ListTaskDefinitions",
    "ListTasks",
    "StopServiceDeployment",
];

#[derive(Clone, Debug)]
pub struct Story {
    pub form: Form,
    pub properties: Value,
    /// A patch on the deployment group.
    pub group: Value,
    /// The simulator's `Timing`.
    pub timing: Value,
    pub lambda_timeout: Seconds,
    /// Its task definitions have a container whose image the pipeline ships, and `KeepLiveImages` may name it.
    pub shares_definition: bool,
    pub birth: Birth,
    pub duplicate_create_after: Option<Seconds>,
    pub updates: Vec<Update>,
    pub delete: bool,
    pub weather: Weather,
    pub denied: Vec<&'static str>,
    /// How far Lambda's clock is ahead.
    pub skew: Seconds,
    /// How long a stack operation runs before it reaches the service.
    pub lead: Seconds,
    pub listing: Listing,
    /// False hands calls straight to the simulator, which is faster and plays out the same.
    pub through_sdk: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Birth {
    Healthy,
    /// The first tasks crash, so Delete follows.
    Broken,
    /// Somebody else's service has the name, so Delete follows.
    NameTaken,
    Adopted,
    /// Another resource fails after this long.
    Cancelled(Seconds),
}

#[derive(Clone, Debug, Default)]
pub struct Update {
    pub edits: Vec<Field>,
    /// What somebody sets by hand beforehand.
    pub by_hand: Vec<Field>,
    /// Picks each new value among those that differ from the old one.
    pub variant: usize,
    /// How the new revision's tasks fail: one of the simulator's image words.
    pub defect: Option<&'static str>,
    pub ending: Ending,
    pub duplicate_after: Option<Seconds>,
    pub duplicate_rollback_after: Option<Seconds>,
    /// The time since the last operation, beyond the least.
    pub pause: Seconds,
    /// Each acts so long after the last operation.
    pub rivals: Vec<(Seconds, Rival)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Ending {
    /// Rolled back only if it fails.
    #[default]
    Kept,
    /// Another resource of the stack fails afterwards.
    RolledBack,
    CancelledAfter(Seconds),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rival {
    Autoscaler(i64),
    Pipeline,
    /// Where the definition is shared: a pipeline that builds on a checked-in file, and not on the service.
    PipelineFromFile,
}

impl Story {
    /// A quiet life with no updates, to build on.
    pub fn of(form: Form, properties: Value) -> Self {
        Self {
            form,
            properties,
            group: json!({}),
            timing: json!({ "start": 6, "healthy": 4, "drain": 4, "settle": 2, "hook": 2 }),
            lambda_timeout: 900.0,
            shares_definition: false,
            birth: Birth::Healthy,
            duplicate_create_after: None,
            updates: Vec::new(),
            delete: false,
            weather: Weather::Calm,
            denied: Vec::new(),
            skew: 0.0,
            lead: 0.0,
            listing: Listing::Current,
            through_sdk: true,
        }
    }

    pub fn from_seed(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let hostile = seed % SEEDS_A_CYCLE >= FIRST_HOSTILE_SEED;
        let rough = seed % SEEDS_A_CYCLE >= FIRST_ROUGH_SEED && !hostile;
        let (properties, group) = service(rng);
        let birth = match rng.u8(0..20) {
            0 => Birth::Broken,
            1 => Birth::NameTaken,
            2 => Birth::Adopted,
            3 => Birth::Cancelled(moment(rng, 60.0)),
            _ => Birth::Healthy,
        };
        let mut updates: Vec<_> = (0..rng.usize(1..=3)).map(|_| update(rng, rough)).collect();
        if let Some(last) = updates.last_mut().filter(|_| one_in(rng, 8)) {
            let replacing: Vec<_> = Field::all().filter(|field| field.replaces()).collect();
            last.edits.push(rng.choice(replacing).unwrap());
        }
        let story = Self {
            form: FORMS[rng.usize(0..2)],
            properties,
            group,
            timing: json!({
                "start": rng.u8(3..20), "healthy": rng.u8(2..10), "drain": rng.u8(1..10),
                "settle": rng.u8(0..6), "hook": 2, "rollbackLink": rng.u8(0..5), "countLag": seed % 5,
            }),
            lambda_timeout: if one_in(rng, 3) { 240.0 } else { 900.0 },
            shares_definition: false,
            birth,
            duplicate_create_after: one_in(rng, 5).then(|| moment(rng, 20.0)),
            updates,
            delete: one_in(rng, 4),
            weather: match rng.u8(if rough { 2..5 } else { 0..4 }) {
                level if hostile => {
                    let [tags, service, deployments, stack] = [(); 4].map(|()| Staleness::any(rng));
                    let (seed, faults) = (rng.u64(..), 0.02 * f64::from(level));
                    Weather::Hostile { seed, faults, tags, service, deployments, stack }
                }
                0 => Weather::Calm,
                level => Weather::Random { seed: rng.u64(..), faults: 0.03 * f64::from(level), stale: 0.5 * rng.f64() },
            },
            denied: OPTIONAL.into_iter().filter(|_| hostile && one_in(rng, 12)).collect(),
            skew: if hostile && rng.bool() { f64::from(rng.i8(-60..=60)) } else { 0.0 },
            lead: rng.choice([0.0, 0.5, 3.0]).unwrap(),
            listing: rng.choice([Listing::Current, Listing::Current, Listing::Trailing, Listing::Absent]).unwrap(),
            through_sdk: true,
        };
        if one_in(rng, 4) { story.sharing().contested(rng) } else { story }
    }

    /// The same life with `KeepLiveImages`, unless the task definition is externally managed at first.
    pub fn sharing(mut self) -> Self {
        let is_managed = self.properties["ExternallyManaged"].items().iter().any(|it| it == "TaskDefinition");
        self.properties["TaskDefinition"] = fixtures::td(2).into();
        if !is_managed {
            self.properties["KeepLiveImages"] = kept_images();
        }
        Self { shares_definition: true, ..self }
    }

    /// More edits of the task definition, and releases around the moment that each begins.
    fn contested(mut self, rng: &mut Rng) -> Self {
        for update in &mut self.updates {
            for (odds, field) in [(2, Field::TASK_DEFINITION), (10, Field::KEPT_IMAGES)] {
                if one_in(rng, odds) && !update.edits.contains(&field) {
                    update.edits.push(field);
                }
            }
            let near_the_start = (LEAST_PAUSE + update.pause + self.lead + moment(rng, 30.0) - 0.1).max(0.0);
            for (odds, delay) in [(3, 0.0), (3, near_the_start)] {
                let rival = if one_in(rng, 5) { Rival::PipelineFromFile } else { Rival::Pipeline };
                update.rivals.extend(one_in(rng, odds).then_some((delay, rival)));
            }
        }
        self
    }
}

fn one_in(rng: &mut Rng, odds: u8) -> bool {
    rng.u8(0..odds) == 0
}

/// Early moments are likelier, because that is when the writes are.
fn moment(rng: &mut Rng, latest: Seconds) -> Seconds {
    (rng.f64().powi(3) * latest * 100.0).round() / 100.0
}

fn service(rng: &mut Rng) -> (Value, Value) {
    let mut group = json!({});
    let mut properties = match rng.u8(0..10) {
        0..3 => fixtures::rolling(),
        3 => patched(&fixtures::rolling(), &json!({ "LoadBalancers": fixtures::balancer(80) })),
        4 => patched(&fixtures::blue_green(), &json!({ "DeploymentConfiguration": { "BakeTimeInMinutes": 1 } })),
        _ => fixtures::code_deploy(),
    };
    let mut options = vec![
        (2, json!({ "LaunchType": null, "CapacityProviderStrategy": spot(1) })),
        (2, json!({ "Rollout": { "MaxFailedTasks": 2 } })),
        (8, json!({ "Rollout": { "OnBusy": "FAIL" } })),
        (8, json!({ "ExternallyManaged": ["DesiredCount"] })),
        (12, json!({ "ExternallyManaged": ["DesiredCount", "TaskDefinition"] })),
        (1, json!({ "Rollout": { "TimeoutMinutes": 40 } })),
    ];
    if properties["DeploymentController"].is_null() {
        let breaker = json!({ "DeploymentCircuitBreaker": { "Enable": true, "Rollback": rng.bool() } });
        options.push((3, json!({ "DeploymentConfiguration": breaker })));
    } else {
        options.push((3, json!({ "CodeDeploy": { "CompleteOn": "TRAFFIC_SHIFTED" } })));
        options.push((3, json!({ "CodeDeploy": { "ApplicationName": "shop", "DeploymentGroupName": "web" } })));
        let variations = [
            (5, json!({ "deploymentConfigName": CANARY })),
            (3, holding_blue(rng.i64(1..4))),
            (5, json!({ "deploymentQueue": { "status": "ENABLED" } })),
            (5, json!({ "autoRollbackConfiguration": { "enabled": false, "events": [] } })),
        ];
        group = with_some(rng, group, variations);
    }
    properties = with_some(rng, properties, options);
    (properties, group)
}

fn with_some(rng: &mut Rng, base: Value, patches: impl IntoIterator<Item = (u8, Value)>) -> Value {
    patches.into_iter().filter(|(odds, _)| one_in(rng, *odds)).fold(base, |base, (_, patch)| patched(&base, &patch))
}

fn update(rng: &mut Rng, rough: bool) -> Update {
    let amount = rng.usize(1..=3);
    // Half of all edits are to what people and pipelines change most, so that they often collide.
    const COMMON: [Field; 7] = [
        Field::COUNT,
        Field::TASK_DEFINITION,
        Field("NetworkConfiguration"),
        Field::CAPACITY,
        Field("HealthCheckGracePeriodSeconds"),
        Field::TAGS,
        Field::FORCE,
    ];
    let in_place: Vec<_> = Field::all().filter(|field| !field.replaces()).collect();
    let mut edits =
        if rng.bool() { rng.choose_multiple(COMMON, amount) } else { rng.choose_multiple(in_place.clone(), amount) };
    if one_in(rng, 3) && !edits.contains(&Field::TASK_DEFINITION) {
        edits.push(Field::TASK_DEFINITION);
    }
    let mut by_hand: Vec<_> = edits.iter().copied().filter(|_| one_in(rng, 5)).collect();
    by_hand.extend(one_in(rng, 6).then(|| rng.choice(in_place).unwrap()));
    let defects = ["crash", "exiting", "oom", "missing", "nosecret", "unhealthy", "unhealthy", "unplaceable"];
    let pause = if one_in(rng, 3) { moment(rng, 300.0) } else { 0.0 };
    let mut rivals = Vec::new();
    for (odds, rival) in [(3, Rival::Autoscaler(rng.i64(4..6))), (8, Rival::Autoscaler(6)), (4, Rival::Pipeline)] {
        if one_in(rng, odds) {
            rivals.push((moment(rng, 200.0), rival));
        }
    }
    Update {
        edits,
        by_hand,
        variant: rng.usize(0..840),
        defect: one_in(rng, 3).then(|| if one_in(rng, 30) { "stuck" } else { defects[rng.usize(..defects.len())] }),
        ending: match rng.u8(0..6) {
            0 => Ending::RolledBack,
            1 => Ending::CancelledAfter(moment(rng, 200.0)),
            _ => Ending::Kept,
        },
        duplicate_after: if rough {
            (!one_in(rng, 4)).then(|| moment(rng, 40.0))
        } else {
            one_in(rng, 4).then(|| moment(rng, 400.0))
        },
        duplicate_rollback_after: if rough {
            one_in(rng, 2).then(|| moment(rng, 60.0))
        } else {
            one_in(rng, 5).then(|| moment(rng, 200.0))
        },
        pause,
        rivals,
    }
}
