//! What an earlier release stored must go on working. The fixtures are never edited.
//!
//! A service's come from one update of `code_deploy()`: to `web:2` and three tasks, from the autoscaler's
//! four, in a group that holds blue for 20 minutes.

use crate::prelude::*;
use ecs_delta_core::machine::Progress;
use ecs_delta_handler::model::Tags;
use ecs_delta_handler::records::{Flag, Journal, Lineage, Marker, Owner, Receipt};
use ecs_delta_tests::routing;
use ecs_delta_tests::stack::Answer;
use ecs_delta_tests::world::EPOCH;

const VERSIONS: [u8; 2] = [1, 2];
/// The deployment's and its task set's ids in each version's fixtures.
const RECORDED_IDS: [[&str; 2]; 2] =
    [["d-00000000D", "ecs-svc/1000000000000000014"], ["d-00000000C", "ecs-svc/1000000000000000013"]];
/// Version 1 has neither of the last two.
const UPDATES_TAGS: &[&str] = &["owner", "update", "receipt", "fence"];

struct Scene {
    version: u8,
    world: World,
    stack: Stack,
    deployment: String,
}

fn text_of(version: u8, name: &str) -> String {
    std::fs::read_to_string(format!("{}/fixtures/v{version}/{name}.json", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn fixture(version: u8, name: &str) -> Value {
    serde_json::from_str(&text_of(version, name)).unwrap()
}

/// The update's request, as Lambda would deliver it again.
fn redelivery(version: u8) -> Value {
    let mut event = fixture(version, "hand-over");
    event.remove_key("EcsDeltaHandOver");
    event
}

fn tags_of(name: &str) -> Tags {
    fixture(2, name).items().iter().map(|tag| (tag["key"].text().into(), tag["value"].text().into())).collect()
}

impl Scene {
    /// The account as that version left it in mid-update, made without today's handler.
    async fn mid_update(version: u8, form: Form, tag_keys: &[&str]) -> Self {
        let world = World::in_process().with_shop();
        let mut stack = Stack::new(&world, form, "shop");
        (stack.physical_id, stack.properties) = (world.create_unmarked(&code_deploy()).await, code_deploy());
        world.add_group(holding_blue(20));
        stack.begin_update(&json!({ "TaskDefinition": world.register("app:2"), "DesiredCount": 3 }));
        sleep(1.0).await;
        world.autoscale(3);
        let content = world.appspec_for(&td(2)).to_string();
        let input = json!({
            "applicationName": "shop",
            "deploymentGroupName": SERVICE,
            "description": fixture(version, "marker"),
            "revision": { "revisionType": "AppSpecContent", "appSpecContent": { "content": content } },
        });
        let deployment = world.call("CreateDeployment", input)["deploymentId"].text().into();
        sleep(EPOCH + 930.0 - world.now()).await;
        let scene = Self { version, world, stack, deployment };
        scene.tag("tags", tag_keys);
        scene
    }

    /// Puts some of a fixture's tags on the service.
    fn tag(&self, name: &str, keys: &[&str]) {
        let mut tags = self.with_our_ids(name).items().to_vec();
        tags.retain(|tag| keys.iter().any(|key| tag["key"].text().starts_with(&format!("ecs-delta:{key}"))));
        self.world.call("TagResource", json!({ "resourceArn": self.stack.physical_id, "tags": tags }));
    }

    fn with_our_ids(&self, name: &str) -> Value {
        let [deployment, task_set] = RECORDED_IDS[usize::from(self.version) - 1];
        let text = text_of(self.version, name).replace(deployment, &self.deployment);
        serde_json::from_str(&text.replace(task_set, self.world.primary()["id"].text())).unwrap()
    }

    /// A handler that had started afresh would have looked the group up.
    fn assert_resumed(&self, answer: Answer) {
        let answer = answer.ok().called(&[]);
        assert!(!answer.apis().iter().any(|api| api.contains("Group")), "{:?}", answer.apis());
        assert_eq!(self.world.deployment(&self.deployment)["status"], "Succeeded");
    }
}

#[test]
fn an_upgraded_handler_resumes_a_wait_from_a_saved_callback_context() {
    for version in VERSIONS {
        on_virtual_time(async {
            let mut scene = Scene::mid_update(version, Form::Registry, &["owner"]).await;
            let mut event = scene.stack.event("Update", &code_deploy(), false);
            event["callbackContext"] = scene.with_our_ids("callback-context");
            let answer = scene.stack.send(event, None).await;
            scene.assert_resumed(answer);
        });
    }
}

#[test]
fn an_upgraded_handler_resumes_a_wait_from_a_saved_hand_over() {
    for version in VERSIONS {
        on_virtual_time(async {
            let mut scene = Scene::mid_update(version, Form::Custom, UPDATES_TAGS).await;
            let answer = scene.stack.send(scene.with_our_ids("hand-over"), None).await;
            scene.assert_resumed(answer);
        });
    }
}

#[test]
fn a_redelivered_request_knows_its_saved_journal_and_marker() {
    for version in VERSIONS {
        on_virtual_time(async {
            let mut scene = Scene::mid_update(version, Form::Custom, UPDATES_TAGS).await;
            scene.stack.send(redelivery(version), None).await.ok().called(&[]);
            assert_eq!(scene.world.deployment(&scene.deployment)["status"], "Succeeded");
        });
    }
}

#[test]
fn each_saved_trace_of_a_rollback_stops_the_update_that_it_undid() {
    let traces = [(1, "tags", "rollback"), (2, "tags-after-rollback", "receipt"), (2, "tags-after-rollback", "fence")];
    for (version, name, key) in traces {
        on_virtual_time(async {
            let mut scene = Scene::mid_update(version, Form::Custom, &["owner", "update"]).await;
            scene.tag(name, &[key]);
            assert_eq!(scene.stack.send(redelivery(version), None).await.called(&[]).status, "UNANSWERED", "{key}");
        });
    }
}

#[test]
fn the_version_2_records_open_and_agree_with_each_other() {
    let tags = tags_of("tags");
    let owner = Owner::from_tags(&tags).unwrap();
    assert_eq!((&*owner.label, owner.reported), ("shop/Service", Some(true)));
    let journal = Journal::from_tags(&tags, Journal::UPDATE).unwrap();
    assert_eq!((&*journal.wrote, &journal.was[&'d']), ("dt", &json!(4)));
    let launch = journal.launch.unwrap();
    assert!(launch.runs("web:2") && launch.since.is_some() && journal.stack.is_some());
    let receipt = Receipt::from_tags(&tags).unwrap();
    assert_eq!((receipt.deployment.as_deref(), receipt.base), (Some(RECORDED_IDS[1][0]), Some(launch.base)));
    assert!(receipt.settled && receipt.mark.is_some() && receipt.undoes.is_none());
    let fence = Flag::from_tags(&tags).unwrap();
    assert!(Flag::shows_in(&fence.nonce, &tags) && !fence.discarding);
    let marker = Marker::parse(fixture(2, "marker").text()).unwrap();
    let undone = Receipt::from_tags(&tags_of("tags-after-rollback")).unwrap().undoes.unwrap();
    assert_eq!([&receipt.operation, &fence.operation, &marker.operation, &undone], [&journal.operation; 4]);
}

#[test]
fn a_derived_revisions_tag_still_names_its_operation() {
    assert_eq!(Lineage::operation(&json!({ "tags": [fixture(2, "derived-tag")] })).unwrap(), "0123456789");
}

both_forms!(
    async fn a_rollback_undoes_an_earlier_releases_update_by_its_journal_and_marker(form: Form) {
        for version in VERSIONS {
            let mut scene = Scene::mid_update(version, form, UPDATES_TAGS).await;
            scene.stack.roll_back().await.ok().called(&["StopDeployment", "UpdateService"]);
            assert_eq!((scene.world.count(), scene.world.serving()), (4, Some(1)));
        }
    }

    async fn a_saved_owner_tag_still_says_whose_the_service_is_and_hides_the_swap(form: Form) {
        for version in VERSIONS {
            let mut scene = Scene::mid_update(version, form, &["owner"]).await;
            assert_eq!(scene.stack.read().await["LoadBalancers"][0]["TargetGroupArn"], BLUE);
            let mut stranger = Stack::new(&scene.world, form, "other");
            stranger.delete_id(&scene.stack.physical_id).await.ok().called(&[]);
            scene.stack.delete().await.ok();
            assert_eq!(scene.world.service()["status"], "INACTIVE");
        }
    }
);

/// The fixtures are from a change of port whose ModifyListener was being throttled.
#[test]
fn an_upgraded_handler_resumes_and_undoes_a_listeners_update() {
    on_virtual_time(async {
        let world = World::in_process();
        let mut stack = routing::created(&world, routing::listener()).await;
        let arn = stack.physical_id.clone();
        world.call("ModifyListener", json!({ "ListenerArn": arn, "Port": 8443 }));
        sleep(10.0).await;
        stack.begin_update(&json!({ "Port": 444 }));
        world.call("AddTags", json!({ "ResourceArns": [arn], "Tags": fixture(2, "listener-tags") }));
        sleep(60.0).await;
        let event = fixture(2, "listener-hand-over");
        // A context that cannot be read would only make the handler start afresh, to the same end.
        let saved = event["EcsDeltaHandOver"]["context"]["progress"].text();
        assert!(serde_json::from_str::<Progress>(saved).is_ok_and(|it| json!(it)["state"]["Routing"].is_object()));
        stack.send(event, None).await.ok().called(&["ModifyListener"]);
        assert_eq!(world.routing(&arn)["Port"], 444);
        stack.roll_back().await.ok();
        assert_eq!(world.routing(&arn)["Port"], 8443);
    });
}
