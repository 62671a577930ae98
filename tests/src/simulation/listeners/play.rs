//! Plays a listener's story as CloudFormation would, and notes what the checks need.

use super::settings::{Choices, Setting, TAKEN_PRIORITY, template};
use super::story::{Story, Subject, Update};
use crate::fixtures::{CLUSTER, SERVICE, patched};
use crate::generate::difference;
use crate::network::Fault;
use crate::routing::{self, ALB, NLB, not_found, stack_for};
use crate::simulation::story::{Ending, LEAST_PAUSE};
use crate::stack::{Answer, Stack};
use crate::world::{EPOCH, World};
use ecs_delta_handler::clock::{Seconds, sleep};
use ecs_delta_handler::json::JsonExt;
use ecs_delta_sim::Call;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

/// The live values, by their number.
pub type Snapshot = BTreeMap<Setting, Option<usize>>;

pub struct Attempt {
    pub at: Seconds,
    pub request: String,
    pub invocation: usize,
    pub api: String,
    pub fault: Fault,
}

/// One stack update, with its rollback if it had one.
pub struct Round {
    pub by_hand_at: Seconds,
    pub by_hand: Choices,
    pub previous: Choices,
    pub desired: Choices,
    pub before: Snapshot,
    /// When that was taken: the stack reaches the resource a little later.
    pub before_at: Seconds,
    pub update: Answer,
    pub is_cancelled: bool,
    pub after_update: Snapshot,
    pub rollback: Option<(Answer, Snapshot)>,
}

pub struct History {
    pub story: Story,
    pub arn: String,
    pub create: Answer,
    pub after_create: Snapshot,
    pub rounds: Vec<Round>,
    pub delete: Answer,
    pub is_left: bool,
    pub attempts: Vec<Attempt>,
    pub writes: Vec<Call>,
    /// The simulator's record of each write of the actions.
    pub reroutings: Vec<Value>,
}

pub async fn play(story: &Story, narrate: bool) -> History {
    let world = World::in_process().with_shop();
    let base = match story.subject {
        Subject::Listener => json!({ "LoadBalancerArn": ALB, "Protocol": "HTTPS" }),
        Subject::NetworkListener => json!({ "LoadBalancerArn": NLB, "Protocol": "TLS" }),
        Subject::Rule => {
            let listener =
                world.create_by_hand(&patched(&routing::listener(), &json!({ "DefaultActions": not_found() })));
            let rival = json!({ "Priority": TAKEN_PRIORITY, "Actions": not_found() });
            world.create_by_hand(&patched(&routing::rule(&listener), &rival));
            json!({ "ListenerArn": listener })
        }
    };
    let mut properties = template(&base, &story.first, story.lists_green);
    let mut stack = stack_for(&world, &properties);
    let base = if story.is_adopted { patched(&base, &json!({ "AdoptExisting": true })) } else { base };
    if story.is_adopted {
        let arn = world.create_by_hand(&patched(&properties, &json!({ "ListenerAttributes": null })));
        let attribute = story.first.get(&Setting::Attribute).filter(|number| **number > 0);
        attribute.into_iter().for_each(|number| Setting::Attribute.set_by_hand(&world, &arn, *number));
        properties["AdoptExisting"] = true.into();
    }
    let attempts = set_the_weather(&world, story, narrate);
    (stack.lead, stack.listing) = (story.lead, story.listing);
    stack.duplicate_after = story.updates[0].duplicate_rollback_after;
    let create = stack.create(properties).await;
    let (arn, mut rounds) = (create.physical_id.clone(), Vec::new());
    let mut player = Player { world: &world, story, stack, base, choices: story.first.clone(), narrate };
    player.tell("Create", &create);
    let after_create = if create.succeeded() { player.snapshot() } else { Snapshot::new() };
    if create.succeeded() {
        player.stack.set_status("CREATE_COMPLETE");
        match player.base["ListenerArn"].as_str() {
            listener if story.is_code_deploy => world.start_code_deploy_behind(listener.unwrap_or(&arn)),
            _ => world.start_canary_behind(&arn),
        }
        sleep(30.0).await;
        for update in &story.updates {
            rounds.push(player.round(update).await);
            if rounds.last().and_then(|round| round.rollback.as_ref()).is_some_and(|(it, _)| !it.succeeded()) {
                break;
            }
        }
    }
    sleep(LEAST_PAUSE).await;
    let delete = player.stack.delete().await;
    player.tell("Delete", &delete);
    world.quiesce().await;
    let mut reroutings = world.control(json!({ "Reroutings": {} })).items().to_vec();
    reroutings.retain(|it| it["arn"] == *arn);
    let writes = world.sim.calls().into_iter().filter(|call| call.write && call.error.is_none()).collect();
    let (is_left, attempts) = (!world.routing(&arn).is_null(), std::mem::take(&mut *attempts.lock().unwrap()));
    History { story: story.clone(), arn, create, after_create, rounds, delete, is_left, attempts, writes, reroutings }
}

fn set_the_weather(world: &World, story: &Story, narrate: bool) -> Arc<Mutex<Vec<Attempt>>> {
    world.sim.keep_history();
    world.control(json!({ "Timing": { "start": 4, "healthy": 2, "drain": 2, "settle": 2, "hook": 2 } }));
    world.deny(if story.is_stack_denied { &["DescribeStacks"] } else { &[] });
    let mut state = world.state();
    (state.lambda_timeout, state.skew, state.bypasses_sdk) = (story.lambda_timeout, story.skew, !story.through_sdk);
    let attempts = Arc::<Mutex<Vec<Attempt>>>::default();
    let (mut faults, noted) = (story.weather.faults(), attempts.clone());
    world.inject(move |world, call| {
        let (fault, at, invocation) = (faults(call), world.now(), call.invocation);
        noted.lock().unwrap().push(Attempt {
            at,
            request: call.request.into(),
            invocation,
            api: call.api.into(),
            fault,
        });
        if narrate {
            let body = String::from_utf8_lossy(call.body);
            println!("{:8.2} {}#{invocation} {} {fault:.1?} {body:.900}", at - EPOCH, call.request, call.api);
        }
        fault
    });
    attempts
}

struct Player<'a> {
    world: &'a World,
    story: &'a Story,
    stack: Stack,
    base: Value,
    choices: Choices,
    narrate: bool,
}

impl Player<'_> {
    fn snapshot(&self) -> Snapshot {
        self.choices.keys().map(|setting| (*setting, setting.live(self.world, &self.stack.physical_id))).collect()
    }

    fn tell(&self, what: &str, answer: &Answer) {
        if self.narrate {
            println!("== {what} {} {}: {}", answer.request, answer.status, answer.message);
        }
    }

    async fn round(&mut self, update: &Update) -> Round {
        let by_hand_at = self.world.now();
        update.by_hand.iter().for_each(|(it, number)| it.set_by_hand(self.world, &self.stack.physical_id, *number));
        if let Some((delay, stop_after)) = update.release {
            self.world.later(delay, move |world| release(world, stop_after));
        }
        sleep(LEAST_PAUSE + update.pause).await;
        let (previous, before, before_at) = (self.choices.clone(), self.snapshot(), self.world.now());
        let desired: Choices = previous.clone().into_iter().chain(update.edits.clone()).collect();
        let patch = difference(&self.stack.properties, &template(&self.base, &desired, self.story.lists_green));
        let cancel_after = if let Ending::CancelledAfter(seconds) = update.ending { Some(seconds) } else { None };
        self.stack.duplicate_after = update.duplicate_after;
        let answer = self.stack.update_until(patch, cancel_after).await;
        self.tell("Update", &answer);
        let (after_update, mut rollback) = (self.snapshot(), None);
        // CloudFormation sends no Update for a template that has not changed, and so no rollback.
        if previous != desired && (!answer.succeeded() || update.ending != Ending::Kept) {
            self.stack.begin_rollback();
            sleep(LEAST_PAUSE).await;
            self.stack.duplicate_after = update.duplicate_rollback_after;
            let undone = self.stack.send_rollback().await;
            self.tell("Rollback", &undone);
            rollback = Some((undone, self.snapshot()));
        } else {
            self.stack.set_status("UPDATE_COMPLETE");
            self.choices.clone_from(&desired);
        }
        let (by_hand, is_cancelled) = (update.by_hand.clone(), cancel_after.is_some() && answer.status == "UNANSWERED");
        Round {
            by_hand_at,
            by_hand,
            previous,
            desired,
            before,
            before_at,
            update: answer,
            is_cancelled,
            after_update,
            rollback,
        }
    }
}

fn release(world: &World, stop_after: Option<Seconds>) {
    let Some((id, delay)) = world.start_pipeline(&world.register("app:next")).zip(stop_after) else { return };
    world.later(delay, move |world| {
        let listed =
            world.sim.call("pipeline", "ListServiceDeployments", json!({ "cluster": CLUSTER, "service": SERVICE }));
        let latest = listed.unwrap_or_default()["serviceDeployments"][0]["serviceDeploymentArn"].clone();
        let (api, input) = match id.starts_with("d-") {
            true => ("StopDeployment", json!({ "deploymentId": id, "autoRollbackEnabled": true })),
            false => ("StopServiceDeployment", json!({ "serviceDeploymentArn": latest, "stopType": "ROLLBACK" })),
        };
        // It may have ended.
        world.sim.call("pipeline", api, input).ok();
    });
}
