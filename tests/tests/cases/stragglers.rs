//! The custom form removes a service that it made for nothing. A second delivery that falls behind
//! must not do so once the first has reported the service.

use crate::prelude::*;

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
