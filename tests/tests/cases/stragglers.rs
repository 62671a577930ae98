//! The custom form removes a service that it made for nothing. A second delivery that falls behind
//! must not do so once the first has reported the service.

use crate::prelude::*;
use ecs_delta_tests::simulation::Weather;
use fastrand::Rng;

const SEEDS: u64 = 300;

/// Delivers the next request twice. Once the second delivery is following the new service, its
/// looks at it fail until `span` after the first has answered.
fn with_straggler(world: &World, stack: &mut Stack, span: f64) {
    stack.duplicate_after = Some(1.5);
    let began = world.now();
    let mut first = None;
    let mut answered = None;
    world.inject(move |world, call| {
        let (request, invocation) = first.get_or_insert_with(|| (call.request.to_owned(), call.invocation));
        if call.api == "Answer" {
            answered.get_or_insert(world.now());
        }
        let behind = world.now() - began > 10.0 && answered.is_none_or(|at| world.now() - at < span);
        let is_second = call.request == request && call.invocation != *invocation;
        if is_second && behind && call.api == "DescribeServices" { Fault::ServerError } else { Fault::None }
    });
}

/// An update of other resources, which fails.
fn update_elsewhere(world: &World, stack: &Stack, fails_after: f64) {
    let mut stack = stack.clone();
    world.later(5.0, move |world| {
        stack.begin_update(&json!({}));
        world.later(fails_after, move |_| stack.set_status("UPDATE_ROLLBACK_IN_PROGRESS"));
    });
}

#[test]
fn a_straggling_create_spares_its_service_when_the_next_update_rolls_back() {
    for fails_after in [1.0, 15.0, 30.0, 45.0] {
        on_virtual_time(async {
            let world = World::in_process().with_shop();
            let mut stack = Stack::new(&world, Form::Custom, "shop");
            with_straggler(&world, &mut stack, 6.0);
            let create = stack.create(code_deploy()).await.ok();
            // While new tasks start, a task set looks just as it did before it first came up.
            world.control(json!({ "Timing": { "start": 90 } }));
            world.autoscale(4);
            update_elsewhere(&world, &stack, fails_after);
            world.quiesce().await;
            assert_eq!(world.service()["status"], "ACTIVE", "after {fails_after} s");
            assert!(world.state().answers[&create.request].iter().all(|(_, answer)| answer["Status"] == "SUCCESS"));
        });
    }
}

/// Moves the service from `old` to `web`, runs `afterwards`, and lets the straggler go on.
fn replace_with_straggler(afterwards: impl FnOnce(&World, &Stack)) -> String {
    on_virtual_time(async {
        let (world, mut stack) = running(Form::Custom, patched(&rolling(), &json!({ "ServiceName": "old" }))).await;
        with_straggler(&world, &mut stack, 120.0);
        let replace = stack.update(json!({ "ServiceName": SERVICE })).await.ok();
        afterwards(&world, &stack);
        world.quiesce().await;
        assert_eq!(world.service()["status"], "ACTIVE");
        world.state().answers[&replace.request][1].1["Reason"].text().to_owned()
    })
}

#[test]
fn a_straggling_replacement_spares_its_service_when_the_next_update_rolls_back() {
    let reason = replace_with_straggler(|world, stack| update_elsewhere(world, stack, 10.0));
    assert!(reason.contains("web was left running"), "{reason}");
}

#[test]
fn a_straggling_replacement_spares_its_service_when_a_pipeline_has_released_to_it() {
    for status in ["UPDATE_IN_PROGRESS", "UPDATE_COMPLETE"] {
        for image in ["app:2", "stuck"] {
            let reason = replace_with_straggler(|world, stack| {
                stack.set_status(status);
                world.start_pipeline(&world.register(image)).unwrap();
            });
            assert!(reason.contains("web was left running"), "{status}, {image}: {reason}");
        }
    }
}

/// A Create or a replacement, delivered twice in bad weather, and whatever may follow it.
/// Returns the status of the service that the stack then holds, if it holds one.
async fn status_after_a_storm(seed: u64) -> Option<Value> {
    let rng = &mut Rng::with_seed(seed);
    let world = World::in_process().with_shop();
    world.sim.keep_history();
    world.control(json!({ "Timing": { "start": rng.u8(2..20), "healthy": 2, "drain": 2, "settle": rng.u8(0..4) } }));
    let mut stack = Stack::new(&world, Form::Custom, "shop");
    let properties = if rng.bool() { rolling() } else { code_deploy() };
    let replacing = rng.u8(0..3) > 0;
    if replacing {
        stack.create(patched(&properties, &json!({ "ServiceName": "old" }))).await.ok();
        sleep(5.0).await;
    }
    let old = stack.physical_id.clone();
    let mut faults = Weather::Random { seed, faults: 0.25 * rng.f64(), stale: 0.5 * rng.f64() }.faults();
    world.inject(move |_, call| faults(call));
    stack.duplicate_after = Some(rng.f64().powi(2) * 60.0);
    let answer =
        if replacing { stack.update(json!({ "ServiceName": SERVICE })).await } else { stack.create(properties).await };
    if !answer.succeeded() {
        return None;
    }

    if rng.bool() {
        world.autoscale(4);
    }
    if rng.bool() {
        let image = ["app:2", "crash", "stuck"][rng.usize(..3)];
        world.later(rng.f64() * 30.0, move |world| drop(world.start_pipeline(&world.register(image))));
    }
    sleep(rng.f64().powi(3) * 120.0).await;
    if replacing && rng.bool() {
        stack.set_status("UPDATE_COMPLETE_CLEANUP_IN_PROGRESS");
        stack.delete_id(&old).await;
    }
    stack.set_status(if replacing { "UPDATE_COMPLETE" } else { "CREATE_COMPLETE" });
    if rng.bool() {
        update_elsewhere(&world, &stack, rng.f64() * 40.0);
    }
    world.quiesce().await;
    Some(world.service()["status"].take())
}

#[test]
fn no_storm_makes_a_second_delivery_remove_the_service_that_the_stack_holds() {
    let held: Vec<_> =
        (0..SEEDS).filter_map(|seed| Some((seed, on_virtual_time(status_after_a_storm(seed))?))).collect();
    assert!(held.len() as u64 > SEEDS * 9 / 10, "only {} requests succeeded", held.len());
    let lost: Vec<_> = held.iter().filter(|(_, status)| status != "ACTIVE").map(|(seed, _)| seed).collect();
    assert!(lost.is_empty(), "the service was deleted with the seeds {lost:?}");
}

#[test]
fn a_late_create_that_has_seen_its_service_deleted_does_not_make_it_again_on_an_older_view() {
    on_virtual_time(async {
        let world = World::in_process().with_shop();
        let mut stack = Stack::new(&world, Form::Custom, "shop");
        world.sim.keep_history();
        let create = stack.create(code_deploy()).await.ok();
        stack.delete().await.ok();
        world.deny(&["DescribeStacks"]);
        let mut looks = 0..;
        let lag = crate::witness::Witness::inject(&world, move |_, call| match call.api {
            "DescribeServices" if looks.next() == Some(1) => Fault::Stale(300.0),
            _ => Fault::None,
        });
        world.deliver(create.event, 0.0);
        world.quiesce().await;
        lag.saw("DescribeServices");
        assert_eq!(crate::witness::landed(&world, &create.request, "CreateService").len(), 1);
    });
}
