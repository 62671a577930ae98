//! Delete, and the draining of a service.

use super::*;
use crate::machine::delete::Delete;
use crate::machine::drain::Drain;

fn delete(w: &mut World) -> Step<String> {
    w.doing(Action::Delete).run(&mut Delete::default(), Delete::step)
}

#[test]
fn a_service_of_ours_or_of_nobody_is_deleted_behind_a_fence() {
    for tags in [world().mine().to_tags(), Tags::new()] {
        let w = &mut world();
        delete(w.shows(steady().tagged(tags))).is("wait 1 Deleting the service web.");
        assert_eq!(w.sent[0].api, TagResource);
        assert_eq!(*w.input(DeleteService), json!({ "cluster": "shop", "service": "web", "force": true }));
    }
}

#[test]
fn anothers_service_is_spared_untouched() {
    let w = &mut world();
    delete(w.shows(steady().tagged(anothers()))).is("ok The service web was left running: it belongs to other/Api.");
    assert_eq!(w.sent, []);
}

#[test]
fn an_adopted_service_is_spared_and_let_go_of_once() {
    let w = &mut world();
    delete(w.shows(steady().tagged(Owner { adopted: true, ..world().mine() }.to_tags())))
        .is("ok *adopted, not created.");
    assert_eq!((w.owner(), w.writes()), (Owner::released(), vec![]));
    delete(w.at(1100)).is("ok *adopted, not created.");
    assert_eq!(w.sent, []);
    delete(w.shows(steady()).wants("AdoptExisting", true)).is("ok *adopted, not created.");
    assert_eq!(w.sent, []);
}

#[test]
fn a_namesake_that_is_newer_than_the_request_is_spared() {
    let (spared, deleted) = ("ok *newer than this request.", "wait 1 Deleting*");
    for (created, expected) in [(1009, deleted), (1010, spared), (1309, spared), (1310, deleted)] {
        delete(world().custom().at(1300).shows(steady().with("createdAt", created))).is(expected);
    }
    for (created, expected) in [(1119, deleted), (1120, spared)] {
        delete(world().at(1300).shows(steady().with("createdAt", created))).is(expected);
    }
}

#[test]
fn a_service_that_no_read_shows_is_gone_only_if_a_write_agrees() {
    delete(world().refuses(TagResource, "not found")).is("fail *does not exist, or has been deleted.");
    delete(world().custom().refuses(TagResource, "not found")).is("ok");
    delete(world().at(1008)).is("wait 2 Waiting for ECS to show the service.");
    delete(world().at(1360)).is("fail ECS takes tags for*");
    delete(world().custom().at(1360).shows(steady().status("INACTIVE"))).is("ok");
    let w = &mut world();
    w.custom().request.physical_id = "never-created".into();
    delete(w).is("ok");
    assert!(w.sent.is_empty() && w.looked.is_empty());
}

#[test]
fn clusters_are_searched_only_for_a_short_arn_that_comes_alone() {
    let searches = |arn: &str, is_bare, is_custom| {
        let w = &mut world();
        w.request.physical_id = arn.into();
        if is_bare {
            w.wants("Cluster", ()).wants("TaskDefinition", ());
        }
        if is_custom {
            w.custom();
        }
        w.on(ListClusters, json!({ "clusterArns": ["shop"] })).shows(steady().with("serviceArn", arn));
        let _ = delete(w);
        (w.reads(ListClusters), w.writes().len())
    };
    assert_eq!(searches(SHORT_ARN, true, false), (1, 1));
    assert_eq!(searches(SHORT_ARN, false, false), (0, 1));
    assert_eq!(searches(SHORT_ARN, true, true), (0, 0));
    assert_eq!(searches(ARN, true, false), (0, 1));
}

fn drain(it: &mut Drain, s: &Scene) -> Step {
    it.step(s, &place())
}

fn draining() -> Drain {
    Drain::new(&Live::new(steady()))
}

#[test]
fn a_service_is_deleted_once_and_awaited_until_it_is_inactive() {
    let (w, it) = (&mut world(), &mut draining());
    w.at(1002).run(it, drain).is("wait 4 Waiting for ECS to show the service.");
    w.at(1000).shows(steady()).run(it, drain).is("wait 1 Deleting*");
    w.run(it, drain).is("wait 2 The service web is draining, with 2 tasks still running.");
    w.shows(steady().status("INACTIVE")).run(it, drain).is("ok");
    world().run(it, drain).is("ok");
    w.shows(steady().status("DRAINING")).run(&mut draining(), drain).is("wait 2 *is draining*");
}

#[test]
fn a_namesake_is_never_taken_for_the_service_being_deleted() {
    world().shows(steady().with("createdAt", 101)).run(&mut draining(), drain).is("ok");
    world().shows(steady().with("createdAt", 99)).run(&mut draining(), drain).is("wait 2 *show the service.");
}

#[test]
fn a_refusal_to_delete_fails_unless_the_service_is_busy_or_gone() {
    for (code, message, expected) in [
        ("Invalid", "deployments are active", "wait 4 ECS will not delete*"),
        ("ServiceNotFoundException", "gone", "wait 1 Deleting*"),
        ("AccessDenied", "never", "fail *never"),
    ] {
        world().shows(steady()).errs(DeleteService, "", code, message).run(&mut draining(), drain).is(expected);
    }
}

#[test]
fn only_a_running_deployment_of_ours_is_stopped_first_and_one_that_holds_blue_is_not_rolled_back() {
    for (service, deployment, rolls_back) in [
        (shifting(), ours(2, "InProgress"), Some(true)),
        (serving([task_set(2), task_set(1)]), ours(2, "InProgress"), Some(false)),
        (shifting(), deployment(2, "InProgress"), None),
        (shifting(), ours(2, "Failed"), None),
        (green(), ours(2, "InProgress"), None),
    ] {
        let w = &mut world();
        w.shows(service).knows(deployment).run(&mut draining(), drain).is("wait 1 Deleting*");
        let stop = w.sent.iter().find(|call| call.api == StopDeployment);
        assert_eq!(stop.and_then(|call| call.input["autoRollbackEnabled"].as_bool()), rolls_back);
    }
}
