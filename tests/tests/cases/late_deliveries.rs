//! A delivery that has fallen behind acts on a world that has moved on, and must leave no mark on it.

use crate::prelude::*;
use crate::witness::{Witness, as_of, is_read, landed};

/// How long a late delivery's reads go on showing the world from before the update.
const LAGS: [f64; 3] = [0.1, 4.0, 30.0];

/// A request is delivered twice, and a pipeline releases `web:3` between the two deliveries.
struct Race {
    form: Form,
    image: &'static str,
    duplicate_after: f64,
    /// Counted from our UpdateService.
    release_after: f64,
    /// The first delivery is the late one: it meets server errors until the release.
    held_up: bool,
}

impl Race {
    fn assert_one_deployment(&self) {
        for lag in LAGS {
            println!("with reads behind for {lag} s");
            on_virtual_time(self.run(lag));
        }
    }

    async fn run(&self, lag: f64) {
        let &Self { form, image, duplicate_after, release_after, held_up } = self;
        let (world, mut stack) = running(form, rolling()).await;
        world.sim.keep_history();
        sleep(10.0).await;
        let [ours, theirs] = [image, "app:3"].map(|image| world.register(image));
        let (began, mut theirs) = (world.now(), Some(theirs));
        let (mut first, mut newest, mut late, mut behind_since) = (None, 0, None, None);
        let faults = Witness::inject(&world, move |world, call| {
            let first = *first.get_or_insert(call.invocation);
            let is_new = call.invocation > newest;
            newest = newest.max(call.invocation);
            if held_up {
                late = Some(first);
            } else if is_new && world.now() - began >= duplicate_after {
                late.get_or_insert(call.invocation);
            }
            if let Some(theirs) = theirs.take_if(|_| call.api == "UpdateService") {
                world.later(release_after, move |world| drop(world.start_pipeline(&theirs)));
            }
            if late != Some(call.invocation) || !is_read(call) || call.api == "DescribeStacks" {
                Fault::None
            } else if held_up && landed(world, "pipeline", "UpdateService").is_empty() {
                Fault::ServerError
            } else if world.now() - *behind_since.get_or_insert(world.now()) < lag {
                as_of(world, began - 1.0)
            } else {
                Fault::None
            }
        });
        stack.duplicate_after = Some(duplicate_after);
        let answer = stack.update(json!({ "TaskDefinition": ours, "DesiredCount": 3 })).await;
        world.quiesce().await;
        assert!(faults.saw("DescribeServices") > landed(&world, "pipeline", "UpdateService")[0].at);
        assert_eq!(landed(&world, &answer.request, "UpdateService").len(), 1);
        assert_eq!(world.primary()["taskDefinition"], td(3));
        answer.fails(&["superseded", "web:3"]);
    }
}

#[test]
fn a_prompt_second_delivery_does_not_deploy_over_a_release_that_it_cannot_see() {
    Race { form: Form::Custom, image: "app:2", duplicate_after: 0.34, release_after: 0.05, held_up: false }
        .assert_one_deployment();
}

#[test]
fn a_second_registry_call_does_not_put_an_unhealthy_revision_over_a_release_that_it_cannot_see() {
    Race { form: Form::Registry, image: "unhealthy", duplicate_after: 4.76, release_after: 3.5, held_up: false }
        .assert_one_deployment();
}

#[test]
fn a_first_delivery_held_up_by_server_errors_does_not_deploy_over_a_release_that_it_cannot_see() {
    Race { form: Form::Custom, image: "app:2", duplicate_after: 1.4, release_after: 1.7, held_up: true }
        .assert_one_deployment();
}

#[test]
fn a_late_create_whose_first_look_hangs_does_not_bring_back_the_service_that_the_stack_deleted() {
    on_virtual_time(async {
        let world = World::in_process().with_shop();
        let mut stack = Stack::new(&world, Form::Custom, "shop");
        let broken = json!({
            "TaskDefinition": world.register("crash"),
            "DeploymentConfiguration": { "DeploymentCircuitBreaker": { "Enable": true, "Rollback": true } },
        });
        let create = stack.create(patched(&rolling(), &broken)).await.fails(&["exited 1"]);
        let hang = Witness::once(&world, "DescribeServices", Fault::Hang);
        world.deliver(create.event, 0.0);
        sleep(1.0).await;
        let hung_at = hang.saw("DescribeServices");
        let delete = stack.delete().await.ok();
        assert!(landed(&world, &delete.request, "DeleteService")[0].at - hung_at < 10.0);
        world.quiesce().await;
        sleep(300.0).await;
        assert_eq!(world.call("ListServices", json!({ "cluster": CLUSTER }))["serviceArns"], json!([]));
    });
}

struct Straggler {
    deployments: usize,
    outlived_its_rollback: bool,
}

/// An update is cancelled while replies to its search for the group get lost. `straggle` decides the fate
/// of its other calls, given how long ago it began.
async fn cancel_during_the_search(
    cancel_after: f64,
    mut straggle: impl FnMut(&str, f64) -> Fault + Send + 'static,
    delayed: &str,
) -> Straggler {
    let group = json!({ "deploymentGroupName": "releases", "deploymentConfigName": CANARY });
    let (world, mut stack) = running_with_group(Form::Custom, code_deploy(), group).await;
    let (began, mut cancelled, mut lost) = (world.now(), None, [Fault::LoseReply; 2].into_iter());
    let faults = Witness::inject(&world, move |world, call| match call.api {
        _ if cancelled.get_or_insert_with(|| call.request.to_owned()) != call.request => Fault::None,
        "BatchGetApplications" => lost.next().unwrap_or(Fault::None),
        api => straggle(api, world.now() - began),
    });
    let update = stack.update_until(json!({ "NetworkConfiguration": network(&["sg-b"]) }), Some(cancel_after)).await;
    assert_eq!(update.status, "UNANSWERED");
    stack.roll_back().await.ok();
    sleep(5.0).await;
    let next = stack.update(json!({ "DesiredCount": 2, "TaskDefinition": world.register("app:2") })).await.ok();
    world.quiesce().await;
    sleep(900.0).await;
    assert!(faults.saw("BatchGetApplications") < faults.saw(delayed));

    let made = landed(&world, &update.request, "CreateDeployment");
    for call in &made {
        assert_eq!(world.deployment(call.output["deploymentId"].text())["status"], "Stopped");
    }
    let groups = world.primary()["networkConfiguration"]["awsvpcConfiguration"]["securityGroups"].take();
    assert_eq!((world.count(), world.serving(), groups), (2, Some(2), json!(["sg-a"])));
    let outlived = world.sim.calls().iter().any(|call| call.caller == update.request && call.at > next.began);
    Straggler { deployments: made.len(), outlived_its_rollback: outlived }
}

#[test]
fn an_update_that_hangs_from_its_cancel_into_the_next_update_leaves_no_deployment_running() {
    let stragglers = [1, 2, 3, 4].map(|hangs| {
        println!("with {hangs} looks that hang");
        let mut hangs = std::iter::repeat_n(Fault::Hang, hangs);
        let straggle = move |api: &str, age: f64| match api {
            "DescribeServices" if age > 1.0 => hangs.next().unwrap_or(Fault::None),
            // The stack does not give the cancel away.
            "DescribeStacks" if (1.0..120.0).contains(&age) => Fault::Stale(age - 0.5),
            _ => Fault::None,
        };
        on_virtual_time(cancel_during_the_search(1.5, straggle, "DescribeServices"))
    });
    assert!(stragglers.iter().any(|straggler| straggler.outlived_its_rollback));
}

/// The rollback looks for it for six minutes. Nothing catches a write that takes longer than that to land.
#[test]
fn a_cancelled_updates_deployment_that_lands_late_is_not_left_running() {
    for delay in [5.0, 45.0, 300.0] {
        println!("landing after {delay} s");
        let mut late = Some(Fault::LandsLate(delay));
        let straggle = move |api: &str, _| late.take_if(|_| api == "CreateDeployment").unwrap_or(Fault::None);
        assert_eq!(on_virtual_time(cancel_during_the_search(8.0, straggle, "CreateDeployment")).deployments, 1);
    }
}

both_forms!(
    async fn a_journal_that_lands_late_on_a_newer_one_does_not_hide_the_deployment_from_the_rollback(form: Form) {
        let (world, mut stack) = running(form, rolling()).await;
        let (release, mut journals) = (world.register("app:pipeline"), 0..);
        let faults = Witness::inject(&world, move |world, call| {
            if !String::from_utf8_lossy(call.body).contains("ecs-delta:update") {
                return Fault::None;
            }
            match journals.next() {
                Some(0) => Fault::Throttle,
                Some(1) => {
                    world.start_pipeline(&release);
                    Fault::LandsLate(25.0)
                }
                _ => Fault::None,
            }
        });
        let forced = json!({ "EnableForceNewDeployment": true, "ForceNewDeploymentNonce": "1" });
        let update = stack.update_until(json!({ "ForceNewDeployment": forced }), Some(30.0)).await;
        faults.saw("TagResource");
        assert_eq!(landed(&world, &update.request, "UpdateService").len(), 1);
        let rollback = stack.roll_back().await.ok();
        assert_eq!(landed(&world, &rollback.request, "StopServiceDeployment").len(), 1);
    }

    /// Only the receipt is left of the update, and ECS turns that away at first.
    async fn a_rollback_undoes_an_update_whose_journal_an_earlier_ones_has_erased(form: Form) {
        for (image, cancel_after, refusals) in [("stuck", Some(90.0), 2), ("missing", None, 1), ("crash", None, 4)] {
            println!("{image}, after {refusals} refusals");
            let (world, mut stack) = running(form, rolling()).await;
            let (mut journals, mut receipts) = (0.., 0..);
            let faults = Witness::inject(&world, move |_, call| {
                let writes = |key| call.api == "TagResource" && String::from_utf8_lossy(call.body).contains(key);
                match call.api {
                    _ if writes("ecs-delta:update") && journals.next() == Some(0) => Fault::LandsLate(45.0),
                    _ if writes("+id=") && receipts.next() < Some(refusals) => Fault::Throttle,
                    "StopServiceDeployment" => Fault::Deny,
                    _ => Fault::None,
                }
            });
            stack.update_until(json!({ "NetworkConfiguration": network(&["sg-b"]) }), Some(1.0)).await;
            stack.roll_back().await.ok();
            sleep(5.0).await;
            let update = stack.update_until(json!({ "TaskDefinition": world.register(image) }), cancel_after).await;
            assert!(!update.succeeded() && faults.saw("TagResource") > update.began);
            sleep(45.0).await;
            stack.roll_back().await.ok();
            assert_eq!(world.primary()["taskDefinition"], td(1));
        }
    }
);
