//! ECS's own blue/green waits its turn, but a rollback must never wait for the deployment that it is there to undo.

use crate::prelude::*;
use crate::witness::{Witness, as_of, landed};

/// Time for one retry by Lambda, and for a deployment of the old revision with its bake.
const PROMPTLY: f64 = 600.0;

fn stuck(world: &World) -> Value {
    json!({ "TaskDefinition": world.register("stuck"), "NetworkConfiguration": network(&["sg-c"]) })
}

async fn assert_rolls_back_promptly(world: &World, stack: &mut Stack) {
    let seconds = stack.roll_back().await.ok().seconds();
    assert!(seconds < PROMPTLY, "it took {seconds} s");
    world.quiesce().await;
    sleep(300.0).await;
    let primary = world.primary();
    let groups = &primary["networkConfiguration"]["awsvpcConfiguration"]["securityGroups"];
    assert_eq!((primary["taskDefinition"].text(), groups), (td(1).as_str(), &json!(["sg-a"])));
    assert_eq!(world.serving(), Some(1));
}

/// The crash comes at each call in turn, up to the first after the request's UpdateService.
#[test]
fn a_rollback_that_may_not_stop_its_updates_deployment_supersedes_it_whichever_call_crashes() {
    for (crashes_in, crash) in [("request-2", Fault::CrashBefore), ("request-2", Fault::CrashAfter)]
        .into_iter()
        .chain([("request-3", Fault::CrashBefore), ("request-3", Fault::CrashAfter)])
    {
        let crashes_at = |nth: usize| {
            println!("{crash:?} at call {nth} of {crashes_in}");
            on_virtual_time(async {
                let (world, mut stack) = running(Form::Custom, blue_green()).await;
                world.state().bypasses_sdk = true;
                world.deny(&["StopServiceDeployment"]);
                let (mut calls, mut last) = (0.., usize::MAX);
                let crashed = Witness::inject(&world, move |_, call| {
                    let Some(index) = (call.request == crashes_in).then(|| calls.next()).flatten() else {
                        return Fault::None;
                    };
                    if call.api == "UpdateService" {
                        last = last.min(index + 1);
                    }
                    if index == nth && index <= last { crash } else { Fault::None }
                });
                let update = stack.update_until(stuck(&world), Some(150.0)).await;
                assert_eq!(landed(&world, &update.request, "UpdateService").len(), 1);
                assert_rolls_back_promptly(&world, &mut stack).await;
                crashed.saw_any()
            })
        };
        assert!((0..).take_while(|nth| crashes_at(*nth)).count() > 4);
    }
}

#[test]
fn a_rollback_that_crashes_before_its_write_undoes_an_update_that_was_delivered_again_on_an_old_view() {
    // The update is cancelled, or runs out of time.
    for (cancel_after, denied) in
        [(Some(300.0), &[][..]), (Some(300.0), &["StopServiceDeployment"]), (None, &["StopServiceDeployment"])]
    {
        println!("cancelled after {cancel_after:?}, with {denied:?} denied");
        on_virtual_time(async {
            let world = World::in_process().with_shop();
            world.create_unmarked(&blue_green()).await;
            let mut stack = Stack::new(&world, Form::Custom, "shop");
            stack.create(patched(&blue_green(), &json!({ "AdoptExisting": true }))).await.ok();
            world.deny(denied);
            world.sim.keep_history();
            sleep(10.0).await;

            let (began, mut first, mut has_deployed) = (world.now(), None, false);
            let faults = Witness::inject(&world, move |world, call| {
                let is_first = *first.get_or_insert(call.invocation) == call.invocation;
                has_deployed |= call.api == "UpdateService";
                match call.api {
                    // Its receipt is never filed.
                    "TagResource" if is_first && has_deployed => Fault::CrashBefore,
                    "DescribeServices" if !is_first && world.now() - began < 4.0 => as_of(world, began - 0.3),
                    _ => Fault::None,
                }
            });
            stack.duplicate_after = Some(2.46);
            assert!(!stack.update_until(stuck(&world), cancel_after).await.succeeded());
            assert!(faults.saw("TagResource") < faults.saw("DescribeServices"));
            assert_eq!(world.primary()["taskDefinition"], td(2));

            let write = if denied.is_empty() { "StopServiceDeployment" } else { "UpdateService" };
            let crash = Witness::once(&world, write, Fault::CrashBefore);
            assert_rolls_back_promptly(&world, &mut stack).await;
            crash.saw(write);
        });
    }
}
