//! Plays a story as CloudFormation would, against the real handler and the simulator.

use super::actors::{act, edit_by_hand};
use super::edits::{self, SECOND_CLUSTER};
use super::field::{Field, snapshot};
use super::history::{Attempt, Deployment, HandEdit, History, Kind, Operation, code_deploy_deployment, ecs_deployment};
use super::story::{Birth, Ending, LEAST_PAUSE, Story, Update};
use crate::fixtures::{CLUSTER, ECS, SERVICE, patched, td};
use crate::generate::difference;
use crate::shared_definition::{kept_images, template_definition};
use crate::stack::{Answer, Form, Stack};
use crate::world::{EPOCH, World};
use ecs_delta_handler::clock::{Seconds, sleep};
use ecs_delta_handler::json::JsonExt;
use ecs_delta_handler::model::Properties;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

/// Longer than any rival's deployment takes.
const TIME_TO_SETTLE: Seconds = 1800.0;
/// The id that CloudFormation makes up for a custom Create that it has stopped waiting for.
const MADE_UP_ID: &str = "shop-Service-1A2B3C";

struct Player<'a> {
    story: &'a Story,
    world: World,
    stack: Stack,
    operations: Vec<Operation>,
    hand_edits: Vec<HandEdit>,
    healthy_revisions: Vec<String>,
    defects: BTreeMap<String, &'static str>,
    has_group: bool,
    /// The template and the service when the latest request was sent.
    before: (Value, Value),
    narrate: bool,
}

/// With `narrate`, prints every operation, call and fault as it happens.
pub async fn play(story: &Story, narrate: bool) -> History {
    let world = World::in_process().with_shop();
    world.call("CreateCluster", json!({ "clusterName": SECOND_CLUSTER }));
    let first_revision = if story.shares_definition { world.register_template(512) } else { td(1) };
    world.sim.keep_history();
    world.control(json!({ "Timing": story.timing }));
    world.deny(&story.denied);
    world.state().lambda_timeout = story.lambda_timeout;
    world.state().skew = story.skew;
    world.state().bypasses_sdk = !story.through_sdk;
    let attempts = Arc::<Mutex<Vec<Attempt>>>::default();
    let (mut faults, noted, shares_definition) = (story.weather.faults(), attempts.clone(), story.shares_definition);
    world.inject(move |world, call| {
        let (fault, at, invocation) = (faults(call), world.now(), call.invocation);
        let may_deploy = shares_definition && ["UpdateService", "CreateDeployment"].contains(&call.api);
        let over = may_deploy.then(|| world.primary()["taskDefinition"].text().into());
        let is_journal =
            call.api == "TagResource" && String::from_utf8_lossy(call.body).contains("\"ecs-delta:update\"");
        let attempt =
            Attempt { at, request: call.request.into(), invocation, api: call.api.into(), fault, over, is_journal };
        noted.lock().unwrap().push(attempt);
        if narrate {
            let body = String::from_utf8_lossy(call.body);
            println!("{:8.2} {}#{invocation} {} {fault:.1?} {body:.700}", at - EPOCH, call.request, call.api);
        }
        fault
    });
    let mut stack = Stack::new(&world, story.form, "shop");
    (stack.lead, stack.listing) = (story.lead, story.listing);
    let player = Player {
        story,
        world,
        stack,
        operations: Vec::new(),
        hand_edits: Vec::new(),
        healthy_revisions: vec![first_revision],
        defects: BTreeMap::new(),
        has_group: false,
        before: Default::default(),
        narrate,
    };
    let history = player.live_out().await;
    History { attempts: std::mem::take(&mut attempts.lock().unwrap()), ..history }
}

impl Player<'_> {
    async fn live_out(mut self) -> History {
        let (world, story) = (self.world.clone(), self.story);
        let first = format!("{ECS}:service/{CLUSTER}/{SERVICE}");
        let created = self.create().await;
        let mut stuck = false;
        for update in &story.updates {
            stuck = stuck || (created && !self.update(update).await);
        }
        // A Delete comes at once half of the time, so that it meets deployments and stragglers.
        let mut at_rest = None;
        if created && !(story.delete && story.updates.len() % 2 == 1) {
            world.quiesce().await;
            sleep(TIME_TO_SETTLE).await;
            let comparable = !stuck && self.stack.physical_id == first;
            at_rest = comparable.then(|| (world.now(), snapshot(&world, &world.service())));
        }
        let mut deployments = self.deployments();
        let mut wanted = vec![self.stack.physical_id.clone()];
        if story.delete || !created {
            wanted.clear();
            self.delete(created).await;
            deployments.extend(self.deployments());
        }
        world.quiesce().await;
        // Long enough for a write that lands late.
        sleep(120.0).await;
        if story.birth == Birth::NameTaken || self.is_adopted() {
            wanted = vec![first];
        } else if self.operations.iter().any(|it| it.kind == Kind::Delete && it.properties["AdoptExisting"] == true) {
            wanted.push(first);
        }
        let (writes, refusals): (Vec<_>, _) =
            world.sim.calls().into_iter().filter(|call| call.write).partition(|call| call.error.is_none());
        let registered = writes.iter().filter(|call| call.api == "RegisterTaskDefinition");
        let definitions = registered.map(|call| call.output["taskDefinition"].clone());
        let definitions = definitions.map(|it| (it["taskDefinitionArn"].text().into(), it)).collect();
        let survivors = self.survivors();
        let state = world.state();
        History {
            story: story.clone(),
            operations: self.operations,
            writes,
            refusals,
            attempts: Vec::new(),
            hand_edits: self.hand_edits,
            answers: state.answers.clone(),
            deployments,
            definitions,
            at_rest,
            survivors,
            wanted,
            longest_call: state.longest_call,
        }
    }

    fn is_adopted(&self) -> bool {
        self.stack.properties["AdoptExisting"] == true
    }

    async fn create(&mut self) -> bool {
        let story = self.story;
        let mut properties = story.properties.clone();
        if matches!(story.birth, Birth::NameTaken | Birth::Adopted) {
            self.world.create_unmarked(&properties).await;
        }
        match story.birth {
            Birth::Broken => properties["TaskDefinition"] = self.register(Some("crash"), 0).into(),
            Birth::Adopted => properties["AdoptExisting"] = true.into(),
            Birth::Cancelled(delay) => self.stack.cancel_create_after = Some(delay),
            Birth::Healthy | Birth::NameTaken => {}
        }
        self.stack.duplicate_after = story.duplicate_create_after;
        let answer = self.stack.create(properties).await;
        let operation = self.record(Kind::Create, answer, &[]);
        operation.defect = (story.birth == Birth::Broken).then_some("crash");
        operation.cancelled = matches!(story.birth, Birth::Cancelled(_)) && operation.answer.status == "UNANSWERED";
        let created = operation.answer.succeeded() && !matches!(story.birth, Birth::Cancelled(_));
        if created {
            self.stack.set_status("CREATE_COMPLETE");
            self.add_group();
        } else {
            self.stack.begin_operation("ROLLBACK", "ROLLBACK_IN_PROGRESS");
        }
        created
    }

    async fn delete(&mut self, created: bool) {
        sleep(if created { LEAST_PAUSE } else { 1.0 }).await;
        if created {
            self.stack.begin_operation("DELETE_STACK", "DELETE_IN_PROGRESS");
        }
        match (self.stack.physical_id.clone(), self.story.form) {
            (id, Form::Registry) if id.is_empty() => {}
            (id, _) => self.clean_up(if id.is_empty() { MADE_UP_ID } else { &id }).await,
        }
        self.stack.set_status(if created { "DELETE_COMPLETE" } else { "ROLLBACK_COMPLETE" });
    }

    async fn clean_up(&mut self, id: &str) {
        self.note_start();
        let answer = self.stack.delete_id(id).await;
        self.record(Kind::Delete, answer, &[]);
    }

    /// The service that a replacement has left over is deleted with the properties that it had.
    async fn clean_up_replaced(&mut self, id: &str, properties: Value) {
        let current = std::mem::replace(&mut self.stack.properties, properties);
        self.clean_up(id).await;
        self.stack.properties = current;
    }

    /// False if the stack is stuck afterwards.
    async fn update(&mut self, update: &Update) -> bool {
        // Nothing else happens at the very moment of the last answer.
        sleep(0.01).await;
        for &field in &update.by_hand {
            let edits = edit_by_hand(&self.world, field, &self.stack.properties, update.variant / 7).await;
            for edit in edits.iter().filter(|_| self.narrate) {
                println!("{:8.2} by hand: {} = {}", edit.at - EPOCH, edit.field.0, edit.value);
            }
            self.hand_edits.extend(edits);
        }
        for &(delay, rival) in &update.rivals {
            let (shares_definition, narrate) = (self.story.shares_definition, self.narrate);
            self.world.later(delay, move |world| act(world, rival, shares_definition, narrate));
        }
        sleep(LEAST_PAUSE + update.pause).await;
        let old = self.stack.properties.clone();
        let new = update.edits.iter().fold(old.clone(), |properties, field| self.edited(properties, *field, update));
        let managed = |field: &Field| new["ExternallyManaged"].items().iter().any(|item| item == field.0);
        let mut touched: Vec<_> =
            Field::all().filter(|field| field.declared(&old) != field.declared(&new) && !managed(field)).collect();
        let patch = difference(&old, &new);
        if self.narrate {
            println!("== {patch}");
        }
        let cancel_after = if let Ending::CancelledAfter(delay) = update.ending { Some(delay) } else { None };
        let old_id = self.stack.physical_id.clone();
        self.stack.duplicate_after = update.duplicate_after;
        self.note_start();
        let answer = self.stack.update_until(patch, cancel_after).await;
        let defect = self.defects.get(new["TaskDefinition"].text()).copied();
        let operation = self.record(Kind::Update, answer, &touched);
        let runs_it = touched.contains(&Field::TASK_DEFINITION) || operation.answer.apis().contains(&"CreateService");
        operation.defect = defect.filter(|_| runs_it);
        operation.cancelled = cancel_after.is_some() && operation.answer.status == "UNANSWERED";
        let new_id = Some(self.stack.physical_id.clone()).filter(|id| *id != old_id);
        if self.operations.last().unwrap().answer.succeeded() && update.ending == Ending::Kept {
            if new_id.is_some() {
                self.stack.set_status("UPDATE_COMPLETE_CLEANUP_IN_PROGRESS");
                self.clean_up_replaced(&old_id, old).await;
            }
            self.stack.set_status("UPDATE_COMPLETE");
            self.add_group();
            return true;
        }
        if new_id.is_some() && self.story.form == Form::Registry {
            self.stack.begin_rollback();
            self.stack.physical_id = old_id;
        } else {
            self.stack.duplicate_after = update.duplicate_rollback_after;
            self.note_start();
            let answer = self.stack.roll_back().await;
            touched.retain(|field| *field != Field::FORCE);
            if !self.record(Kind::Rollback, answer, &touched).answer.succeeded() {
                return false;
            }
        }
        if let Some(id) = new_id.filter(|id| *id != self.stack.physical_id) {
            self.stack.set_status("UPDATE_ROLLBACK_COMPLETE_CLEANUP_IN_PROGRESS");
            self.clean_up_replaced(&id, new).await;
            self.stack.set_status("UPDATE_ROLLBACK_COMPLETE");
        }
        true
    }

    /// The template with one field changed, if there is a valid way to do that.
    fn edited(&mut self, properties: Value, field: Field, update: &Update) -> Value {
        let patches = match field {
            Field::FORCE => {
                let nonce = self.operations.len().to_string();
                let force = json!({ "EnableForceNewDeployment": true, "ForceNewDeploymentNonce": nonce });
                vec![json!({ "ForceNewDeployment": force })]
            }
            Field::TASK_DEFINITION => {
                let revision = self.register(update.defect, update.variant);
                if let Some(defect) = update.defect {
                    self.defects.insert(revision.clone(), defect);
                    vec![json!({ "TaskDefinition": revision })]
                } else {
                    self.healthy_revisions.insert(0, revision);
                    self.healthy_revisions.iter().map(|revision| json!({ "TaskDefinition": revision })).collect()
                }
            }
            Field::KEPT_IMAGES if self.story.shares_definition => {
                let managed = properties["ExternallyManaged"].is_array().then(|| json!([Field::COUNT.0]));
                let kept = properties[field.0].is_null().then(kept_images);
                vec![json!({ "KeepLiveImages": kept, "ExternallyManaged": managed })]
            }
            Field::KEPT_IMAGES => Vec::new(),
            // Adoption begins at a Create, and ends with the line.
            Field("AdoptExisting") => vec![json!({ "AdoptExisting": null })],
            _ => edits::patches(field, &properties),
        };
        let mut edited: Vec<Value> = patches.iter().map(|patch| patched(&properties, patch)).collect();
        edited.retain(|edited| *edited != properties && Properties::parse(edited).check().is_ok());
        if edited.is_empty() { properties } else { edited.swap_remove(update.variant % edited.len()) }
    }

    /// A new revision of the template's. A shared one often holds just what an earlier one does.
    fn register(&self, defect: Option<&str>, variant: usize) -> String {
        if !self.story.shares_definition {
            return self.world.register(defect.unwrap_or("app"));
        }
        let memory = 512 << (variant / 11 % 4);
        self.world.register_definition(template_definition(defect.unwrap_or("proxy:1"), memory))
    }

    fn note_start(&mut self) {
        self.before = (self.stack.properties.clone(), self.world.service());
    }

    fn record(&mut self, kind: Kind, answer: Answer, touched: &[Field]) -> &mut Operation {
        if self.narrate {
            println!("== {kind:?} {} {}: {}", answer.request, answer.status, answer.message);
        }
        let (service, (previous, service_before)) = (self.world.service(), std::mem::take(&mut self.before));
        self.operations.push(Operation {
            kind,
            answer,
            previous,
            properties: self.stack.properties.clone(),
            touched: touched.into(),
            defect: None,
            cancelled: false,
            service_before,
            snapshot: snapshot(&self.world, &service),
            service,
            deployments: self.deployments(),
        });
        self.operations.last_mut().unwrap()
    }

    /// A deployment group can be made only for a service that is under CodeDeploy already.
    fn add_group(&mut self) {
        let service = self.world.service();
        if !self.has_group && service["status"] == "ACTIVE" && service["deploymentController"]["type"] == "CODE_DEPLOY"
        {
            self.world.add_group(self.story.group.clone());
            self.has_group = true;
        }
    }

    fn deployments(&self) -> BTreeMap<String, Deployment> {
        let ask = |api, input| self.world.sim.call("test", api, input).unwrap_or_default();
        let by_ecs =
            ask("ListServiceDeployments", json!({ "cluster": CLUSTER, "service": SERVICE, "maxResults": 100 }));
        let listed = ask("ListDeployments", json!({ "applicationName": "shop", "deploymentGroupName": SERVICE }));
        let by_code_deploy = listed["deployments"].items().iter().map(|id| {
            let info = self.world.deployment(id.text());
            let target =
                ask("GetDeploymentTarget", json!({ "deploymentId": id, "targetId": format!("{CLUSTER}:{SERVICE}") }));
            code_deploy_deployment(&info, &target["deploymentTarget"]["ecsTarget"])
        });
        by_ecs["serviceDeployments"].items().iter().map(ecs_deployment).chain(by_code_deploy).collect()
    }

    fn survivors(&self) -> Vec<String> {
        let places = [CLUSTER, SECOND_CLUSTER].into_iter().flat_map(|cluster| [(cluster, SERVICE), (cluster, "web2")]);
        let services = places.map(|(cluster, name)| self.world.describe(cluster, name));
        services.filter(|it| it["status"] == "ACTIVE").map(|it| it["serviceArn"].text().into()).collect()
    }
}
