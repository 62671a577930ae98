//! The handler is upgraded in mid-operation. Each fixture in `v1/phases` holds the event that version 1
//! would have had next, and every write in the account up to that moment.

use crate::prelude::*;
use ecs_delta_sim::Call;
use ecs_delta_tests::stack::{Answer, essence};
use std::collections::BTreeSet;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/v1/phases");

struct Phase {
    name: &'static str,
    /// What the resumed request has yet to write.
    writes: &'static [&'static str],
    /// Part of its message, if it fails.
    failure: Option<&'static str>,
    /// The count of `web` and the revision that it serves, once the request has ended. None if it is gone.
    after: Option<(i64, i64)>,
    /// For an update in place, the same once it has been rolled back.
    undone: Option<(i64, i64)>,
}

const CREATE: Phase = Phase { name: "", writes: &[], failure: None, after: Some((1, 1)), undone: None };
/// The template goes from one task of `web:1` to three of `web:2`, while the autoscaler runs four.
const UPDATE: Phase = Phase { after: Some((3, 2)), undone: Some((4, 1)), ..CREATE };
const UNCHANGED: Phase = Phase { after: Some((4, 1)), ..CREATE };
const DEPLOYS: &[&str] = &["CreateDeployment"];
const NO_IMAGE: Option<&str> = Some("CannotPullContainerError");

const PHASES: [Phase; 14] = [
    Phase { name: "create-rollout", ..CREATE },
    Phase { name: "create-waiting", writes: &["CreateService"], ..CREATE },
    Phase { name: "delete", after: None, ..CREATE },
    Phase { name: "replace-discard", failure: NO_IMAGE, ..UNCHANGED },
    Phase { name: "replace-rollout", ..UNCHANGED },
    Phase { name: "rollback-rollout", ..UNCHANGED },
    Phase { name: "rollback-shift", ..UNCHANGED },
    Phase { name: "rollback-stopping", writes: &["UpdateService"], ..UNCHANGED },
    Phase { name: "update-abandon", failure: NO_IMAGE, after: Some((3, 1)), ..UPDATE },
    Phase { name: "update-blue-green", ..UPDATE },
    Phase { name: "update-rollout", ..UPDATE },
    Phase { name: "update-scale", writes: DEPLOYS, undone: Some((2, 1)), ..UPDATE },
    Phase { name: "update-shift", ..UPDATE },
    // It changes the security groups alone, behind a pipeline's release of `web:2`.
    Phase { name: "update-waiting", writes: DEPLOYS, after: Some((4, 2)), undone: Some((4, 2)), ..UPDATE },
];

/// Every capture, with its file's name. The registry form leaves a replacement to CloudFormation.
fn captures() -> impl Iterator<Item = (String, Form, &'static Phase)> {
    [("custom", Form::Custom), ("registry", Form::Registry)].into_iter().flat_map(|(prefix, form)| {
        let phases = PHASES.iter().filter(move |phase| form == Form::Custom || !phase.name.starts_with("replace"));
        phases.map(move |phase| (format!("{prefix}-{}.json", phase.name), form, phase))
    })
}

struct Scene {
    world: World,
    stack: Stack,
    phase: &'static Phase,
    event: Value,
}

async fn sleep_until(world: &World, moment: f64) {
    // The timer counts whole milliseconds, and rounds up.
    let span = moment - world.now() - 0.0005;
    if span > 0.0 {
        sleep(span).await;
    }
}

/// When the update that a rollback undoes began, by its journal.
fn journal_time(writes: &[Value]) -> f64 {
    let mut tags = writes.iter().flat_map(|write| write["input"]["tags"].items());
    let journal = tags.find(|tag| tag["key"] == "ecs-delta:update").unwrap();
    journal["value"].text().split('+').find_map(|field| field.strip_prefix("at=")).unwrap().parse().unwrap()
}

impl Scene {
    /// The account and the stack at the moment of the capture, made without today's handler.
    async fn replay(file: &str, form: Form, phase: &'static Phase) -> Self {
        let capture: Value =
            serde_json::from_str(&std::fs::read_to_string(format!("{FOLDER}/{file}")).unwrap()).unwrap();
        let world = World::in_process();
        let (account, writes) = (world.clone(), capture["writes"].clone());
        let replay = tokio::spawn(async move {
            for write in writes.items() {
                sleep_until(&account, write["at"].as_f64().unwrap()).await;
                account.call(write["api"].text(), write["input"].clone());
            }
        });

        let mut stack = Stack::new(&world, form, "shop");
        stack.properties = capture["properties"].clone();
        stack.begin_operation("CREATE_STACK", "CREATE_IN_PROGRESS");
        let (kind, began) = (phase.name.split('-').next().unwrap(), capture["began"].as_f64().unwrap());
        if kind != "create" {
            stack.physical_id = format!("{ECS}:service/{CLUSTER}/{SERVICE}");
            // Uses up the Create's request id, so that no later request repeats a captured one.
            stack.event("Create", &Value::Null, false);
        }
        if kind == "rollback" {
            sleep_until(&world, journal_time(capture["writes"].items())).await;
            stack.begin_update(&capture["patch"]);
        }
        sleep_until(&world, began).await;
        match kind {
            "create" => {}
            "delete" => stack.begin_operation("DELETE_STACK", "DELETE_IN_PROGRESS"),
            "rollback" => stack.begin_rollback(),
            _ => drop(stack.begin_update(&capture["patch"])),
        }
        replay.await.unwrap();
        sleep_until(&world, capture["at"].as_f64().unwrap()).await;
        Self { world, stack, phase, event: capture["event"].clone() }
    }

    async fn resume(&mut self) -> Answer {
        let answer = self.stack.send(self.event.clone(), None).await;
        match self.phase.failure {
            Some(cause) => answer.fails(&[cause]),
            None => answer.ok(),
        }
    }

    fn live(&self) -> Option<(i64, i64)> {
        let is_gone = self.world.service()["status"] == "INACTIVE";
        (!is_gone).then(|| (self.world.count(), self.world.serving().expect("one revision has all the traffic")))
    }

    fn security_group(&self) -> Value {
        self.world.primary()["networkConfiguration"]["awsvpcConfiguration"]["securityGroups"][0].take()
    }

    async fn assert_rolls_back(&mut self) {
        assert!(self.stack.roll_back().await.ok().seconds() < 600.0);
        self.world.quiesce().await;
        assert_eq!(self.world.count(), self.phase.undone.unwrap().0);
        // Whatever has been left running gets the time to take over.
        sleep(900.0).await;
        assert_eq!((self.live(), self.security_group()), (self.phase.undone, json!("sg-a")));
    }
}

/// Runs `test` on each wanted capture, and names all that fail.
fn for_each(wanted: impl Fn(&Phase) -> bool, test: impl AsyncFn(Scene)) {
    let fails = |(file, form, phase): &(String, Form, &'static Phase)| {
        println!("from {file}");
        let run = || on_virtual_time(async { test(Scene::replay(file, *form, phase).await).await });
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(run)).is_err()
    };
    let failed: Vec<_> = captures().filter(|(.., phase)| wanted(phase)).filter(fails).map(|(file, ..)| file).collect();
    assert!(failed.is_empty(), "{failed:?}");
}

fn is_update(phase: &Phase) -> bool {
    phase.name.starts_with("update")
}

#[test]
fn every_captured_phase_of_version_1_is_tested() {
    let files = std::fs::read_dir(FOLDER).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    assert_eq!(files.collect::<BTreeSet<_>>(), captures().map(|(file, ..)| file).collect());
}

#[test]
fn every_phase_of_version_1_is_resumed_and_repeats_no_write() {
    for_each(
        |_| true,
        async |mut scene| {
            let captured = scene.world.sim.calls().pop().unwrap();
            let answer = scene.resume().await;
            // A stop that has yet to show may be asked for again, which changes nothing.
            let is_stop_again = |call: &&Call| call.api == "StopDeployment" && call.input == captured.input;
            let writes = answer.calls.iter().filter(|call| essence(call).is_some() && !is_stop_again(call));
            assert_eq!(writes.map(|call| &call.api).collect::<Vec<_>>(), scene.phase.writes);
            assert_eq!(scene.live(), scene.phase.after);
            let replacement = scene.world.describe(CLUSTER, "web2");
            match scene.phase.name {
                "replace-discard" => assert_eq!(replacement["status"], "INACTIVE"),
                "replace-rollout" => {
                    assert_eq!(replacement["serviceArn"], answer.physical_id);
                    assert_eq!(replacement["runningCount"], 4);
                }
                "update-waiting" => assert_eq!(scene.security_group(), "sg-b"),
                _ => {}
            }
        },
    );
}

#[test]
fn a_resumed_version_1_update_leaves_the_count_to_the_autoscaler() {
    for_each(is_update, async |mut scene| {
        scene.world.autoscale(6);
        scene.resume().await;
        assert_eq!(scene.world.count(), 6);
    });
}

#[test]
fn a_version_1_update_is_rolled_back_after_it_was_resumed() {
    for_each(is_update, async |mut scene| {
        scene.resume().await;
        scene.assert_rolls_back().await;
    });
}

#[test]
fn a_version_1_update_is_rolled_back_without_being_resumed() {
    for_each(is_update, async |mut scene| scene.assert_rolls_back().await);
}

/// Nothing tells the custom form's chain of hand-overs, or a registry call under way, of the cancel.
#[test]
fn a_version_1_update_is_rolled_back_while_its_last_event_is_still_on_its_way() {
    for_each(is_update, async |mut scene| {
        scene.world.deliver(scene.event.clone(), 0.5);
        scene.assert_rolls_back().await;
    });
}
