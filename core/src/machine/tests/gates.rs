//! What must hold before a deployment, and where the listener sends traffic.

use super::*;
use crate::machine::gates::{Gates, is_behind_its_deployments};
use crate::machine::group::Finder;
use crate::machine::listener::{Bypass, Traffic, stranded_traffic, wrong_listener};
use crate::plan::waits::ecs_waits;
use crate::plan::{Situation, plan};

fn pass(gates: &mut Gates, s: &Scene) -> Step<Option<String>> {
    let live = live(s)?;
    gates.pass(s, live, &plan(&Situation::new(&s.request.previous, &s.request.desired, live))?)
}

fn gates(is_rollback: bool, shift: u32, hold: u32) -> Gates {
    let mut gates = Gates::default();
    (gates.is_rollback, gates.finder) = (is_rollback, Finder::Found(group(shift, hold)));
    gates
}

fn forward(w: &mut World) -> Step<Option<String>> {
    w.run(&mut gates(false, 0, 0), pass)
}

fn back(w: &mut World) -> Step<Option<String>> {
    w.run(&mut gates(true, 0, 0), pass)
}

#[test]
fn an_ecs_deployment_takes_its_shift_and_its_bake_time() {
    for (strategy, minutes) in [("ROLLING", 0.0), ("BLUE_GREEN", 5.0), ("CANARY", 12.0), ("LINEAR", 14.0)] {
        let settings = json!({ "DeploymentConfiguration": {
            "Strategy": strategy, "BakeTimeInMinutes": 5, "CanaryConfiguration": { "CanaryBakeTimeInMinutes": 7 },
            "LinearConfiguration": { "StepPercent": 30, "StepBakeTimeInMinutes": 3 },
        }});
        assert_eq!(ecs_waits(false, |path| settings.at(path)), minutes * 60.0);
    }
}

#[test]
fn a_bake_that_cannot_fit_refuses_an_update_that_deploys_but_no_rollback() {
    let w = &mut world();
    w.shows(steady()).wants("DeploymentConfiguration", json!({ "Strategy": "BLUE_GREEN", "BakeTimeInMinutes": 60 }));
    forward(w).is("fail *take 60 minutes, and this update has 50 minutes left. Set Rollout.CompleteOn*, shorten them.");
    forward(w.custom().wants("Rollout.TimeoutMinutes", 50)).is("fail *, raise Rollout.TimeoutMinutes, or use the*");
    back(w).is("ok None");
    forward(w.wants("TaskDefinition", "web:1")).is("ok None");
    forward(w.wants("TaskDefinition", "web:2").until(4601)).is("ok None");
    forward(w.until(4000).wants("Rollout.CompleteOn", "TRAFFIC_SHIFTED")).is("ok None");
    let canary = json!({ "Strategy": "CANARY", "CanaryConfiguration": { "CanaryBakeTimeInMinutes": 60 } });
    forward(w.wants("DeploymentConfiguration", canary)).is("fail *minutes left. Shorten them*");
}

#[test]
fn a_shift_that_cannot_fit_refuses_an_update_and_hurries_a_rollback() {
    let w = &mut world();
    w.code_deploy().run(&mut gates(false, 1000, 1999), pass).is("ok None");
    w.run(&mut gates(false, 1000, 2000), pass).is("fail CodeDeploy: *CompleteOn: TRAFFIC_SHIFTED*");
    w.run(&mut gates(false, 3000, 0), pass).is("fail CodeDeploy: *Choose a faster*");
    for (shift, all_at_once) in [(1499, false), (1500, true)] {
        let gates = &mut gates(true, shift, 2000);
        w.run(gates, pass).is("ok None");
        let Finder::Found(group) = &gates.finder else { panic!("the group is lost") };
        assert!(group.skip_hold && group.config_override.is_some() == all_at_once);
    }
    w.wants("CodeDeploy.CompleteOn", "TRAFFIC_SHIFTED").run(&mut gates(false, 1000, 9000), pass).is("ok None");
}

#[test]
fn a_rolling_deployment_is_superseded_and_one_that_shifts_traffic_is_waited_for() {
    let (w, rival) = (&mut world(), running([starting(3), fleet(1)]));
    forward(w.shows(rival.clone())).is("ok None");
    w.shows(rival.with("deploymentConfiguration.strategy", "BLUE_GREEN"));
    forward(w.at(1090)).is("wait 9 Waiting for the deployment ecs-svc/3, which is not this update's, to end.");
    forward(w.wants("Rollout.OnBusy", "FAIL")).is("fail Rollout.OnBusy: the deployment ecs-svc/3*");
    for (id, expected) in [("ecs-svc/3", "ok None"), ("ecs-svc/2", "wait 9 *")] {
        let gates = &mut gates(true, 0, 0);
        gates.supersedes = Some(id.into());
        w.run(gates, pass).is(expected);
    }
    forward(w.wants_only("DesiredCount", 5)).is("ok None");
}

#[test]
fn a_controller_changes_only_between_deployments() {
    let w = &mut world();
    w.code_deploy().wants_only("DeploymentController.Type", "ECS").lists([deployment(2, "InProgress")]);
    forward(w).is("ok None");
    forward(w.shows(shifting())).is("wait 2 *d-2*");
    forward(w.lists([deployment(2, "Failed")]).forwards(to(GREEN))).is("ok None");
    forward(w.reversed().wants("Rollout.OnBusy", "FAIL").shows(rolling())).is("wait 2 *ecs-svc/2*");
}

#[test]
fn a_busy_group_is_waited_for_unless_it_is_busy_with_this_request() {
    let w = &mut world();
    forward(w.code_deploy().lists([deployment(2, "InProgress"), ours(3, "Queued")])).is("ok Some(d-3)");
    forward(w.lists([deployment(2, "InProgress")]).target(target("Succeeded", 100, 2))).is("wait 2 *d-2*");
    assert_eq!(w.sent, []);
    forward(w.wants("Rollout.OnBusy", "FAIL")).is("fail Rollout.OnBusy*");
    back(w).is("wait 2 *d-2*");
    forward(w.lists([deployment(2, "Succeeded")]).shows(shifting())).is("wait 2 *how the last deployment ended.");
}

#[test]
fn an_earlier_release_of_ours_that_only_holds_blue_is_ended_once() {
    let (w, it) = (&mut world(), &mut gates(false, 0, 0));
    w.code_deploy().wants("Rollout.OnBusy", "FAIL").lists([marked(1, "InProgress", "earlier")]);
    w.target(target("InProgress", 10, 2)).run(it, pass).is("wait 2 *d-1*");
    assert_eq!(w.sent, []);
    w.target(target("Succeeded", 100, 2)).run(it, pass).is("wait 2 *d-1*");
    assert_eq!(w.input(ContinueDeployment)["deploymentWaitType"], "TERMINATION_WAIT");
    w.run(it, pass).is("wait 2 *d-1*");
    assert_eq!(w.sent, []);

    forward(w.forwards(to(GREEN))).is("wait 2 Looking at the listener again.");
    back(w).is("wait 2 *d-1*");
    assert_eq!(w.sent, []);
}

#[test]
fn a_listener_on_the_idle_group_refuses_an_update_after_ten_seconds() {
    let (w, it) = (&mut world(), &mut gates(false, 0, 0));
    w.code_deploy().forwards(to(BLUE)).at(940).run(it, pass).is("ok None");
    back(w.forwards(to(GREEN))).is("ok None");
    let refusal = "fail LoadBalancers: *to the target group green, but the live tasks are in blue.*";
    for (now, expected) in [(999, "ok None"), (1000, "wait 2 Looking*"), (1009, "wait 2 Looking*"), (1010, refusal)] {
        w.at(now).run(it, pass).is(expected);
    }
}

#[test]
fn a_view_that_disagrees_with_how_the_last_deployment_ended_is_behind() {
    let (swapped, undone) = (|| serving([task_set(2), task_set(1)]), || undone_by("d-3", deployment(2, "Stopped")));
    for (service, maker, rollback, expected) in [
        (green(), undone(), "Succeeded", false),
        (shifting(), deployment(2, "Succeeded"), "", true),
        (shifting(), deployment(2, "Failed"), "", false),
        (swapped(), deployment(2, "Succeeded"), "", false),
        (swapped(), undone(), "Succeeded", true),
        (swapped(), undone(), "Failed", false),
    ] {
        let w = &mut world();
        w.shows(service).knows(maker).knows(deployment(3, rollback));
        assert_eq!(w.ask(|s| is_behind_its_deployments(s, live(s)?)), Ok(expected));
    }
}

#[test]
fn a_listener_is_wrong_only_if_no_action_or_rule_leads_to_the_live_tasks() {
    let is_wrong =
        |w: &mut World| w.shows(blue()).ask(|s| Ok(wrong_listener(s.seen, &group(0, 0), live(s)?)?.is_some()));
    let w = &mut world();
    is_wrong(w).is("ok false");
    is_wrong(w.forwards(split(1, 9))).is("ok false");
    assert_eq!(w.reads(DescribeRules), 0);
    is_wrong(w.forwards(to("arn:targetgroup/other/3"))).is("ok false");
    is_wrong(w.forwards(split(0, 1))).is("ok true");
    is_wrong(w.on(DescribeRules, json!({ "Rules": [{ "Actions": to(BLUE) }] }))).is("ok false");
}

#[test]
fn traffic_is_stranded_if_both_the_target_and_the_listener_say_so() {
    let stranded = |w: &mut World, id| w.ask(|s| stranded_traffic(s.seen, &group(0, 0), live(s)?, id));
    let w = &mut world();
    stranded(w.shows(shifting()).target(target("Failed", 10, 2)), "d-2").is("ok None");
    stranded(w.forwards(split(9, 1)), "d-2").is("ok Some(*10% of traffic is still on web:2*blue/1 alone*");
    stranded(w, "d-1").is("ok None");
    stranded(w, "d-3").is("ok None");
    stranded(w.forwards(to(GREEN)), "d-2").is("ok Some(*");
    stranded(w.forwards(to(BLUE)).on(DescribeRules, json!({ "Rules": [{ "Actions": to(GREEN) }] })), "d-2")
        .is("ok None");
    stranded(w.forwards(to(GREEN)).target(target("Failed", 0, 2)), "d-2").is("ok None");
}

#[test]
fn a_replacement_takes_the_images_only_of_a_service_at_rest() {
    let rest = |w: &mut World| w.run(&mut gates(false, 0, 0), |it, s| it.await_rest(s, live(s)?));
    let w = &mut world();
    rest(w.shows(steady())).is("ok");
    rest(w.shows(rolling())).is("wait 2 *ecs-svc/2*");
    rest(w.code_deploy()).is("ok");
    rest(w.shows(shifting()).lists([deployment(2, "InProgress")])).is("wait 2 *d-2*");
    rest(w.lists([marked(2, "InProgress", "earlier")])).is("wait 2 *d-2*");
    rest(w.lists([deployment(2, "Succeeded")])).is("wait 2 *how the last deployment ended.");
    rest(w.shows(serving([task_set(2), task_set(1)])).lists([deployment(2, "InProgress")])).is("wait 2 *d-2*");
    rest(w.lists([marked(2, "InProgress", "earlier")])).is("ok");
    assert_eq!(w.sent, []);
}

#[test]
fn production_traffic_is_astray_if_any_of_it_misses_the_live_tasks() {
    let bypass = Bypass { router: "listener".into(), idle: GREEN.into(), serving: BLUE.into() };
    assert_eq!(bypass.remedy(), format!("Point the listener listener at {BLUE}"));
    let astray = || Traffic::Astray(bypass.clone());
    for (routes, expected) in [
        (vec![], Traffic::Unknown),
        (vec![vec![]], Traffic::Unknown),
        (vec![vec![BLUE]], Traffic::OnTheTasks),
        (vec![vec![GREEN], vec![BLUE]], Traffic::OnTheTasks),
        (vec![vec![GREEN]], astray()),
        (vec![vec![BLUE, GREEN]], astray()),
    ] {
        assert_eq!(Traffic::of_routes("listener", &routes, BLUE), expected);
    }
    let of_group = |w: &mut World| w.ask(|s| Traffic::of_group(s.seen, &group_info(), live(s)?));
    assert_eq!(of_group(world().shows(blue()).forwards(to(GREEN))), Ok(astray()));
    assert_eq!(of_group(world().shows(blue()).forwards(to(BLUE))), Ok(Traffic::OnTheTasks));
}
