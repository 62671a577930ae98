//! The writer: journal, write, receipt.

use super::update::*;
use super::*;
use crate::machine::launch::Launching;
use crate::machine::watch::Subject;
use crate::machine::writer::{Effects, Writer};
use crate::seen::Sight;

#[test]
fn a_release_is_journalled_sent_receipted_and_followed_to_its_end() {
    let (mut w, mut it) = leading_to(rolling());
    w.run(&mut it, step).is("wait 1");
    assert_eq!(trail(&w), "fence+update, UpdateService, receipt");
    assert_eq!(*w.input(UpdateService), json!({ "cluster": "shop", "service": "web", "taskDefinition": "web:2" }));
    assert_eq!(w.journal(), Journal { started: 1000.0, ..journal(ME) });
    let receipt = Receipt { started: 1000.0, filed: 1000.0, answered: "t".into(), ..deployed(ME, "ecs-svc/2") };
    assert_eq!(w.receipt(), Receipt { mark: mark(rolling()), ..receipt });
    assert!(is_ours(&it) && it.writer.has_launched() && it.writer.is_settled());
    w.becomes(rolling()).run(&mut it, step).is("wait 2 0 of 2*");
    w.becomes(released()).run(&mut it, step).is(DONE);
    assert_eq!(trail(&w), "");
}

#[test]
fn a_launch_that_is_noted_anew_takes_the_place_of_one_in_doubt() {
    let (mut w, mut it) = leading_to(rolling());
    it.writer.launching = Launching::InDoubt(Launch { base: "ecs-svc/0".into(), ..launch() }, 990.0);
    w.throttles(UpdateService).run(&mut it, step).is("trouble");
    assert_eq!(it.writer.launching, Launching::Intended(launch()));
}

#[test]
fn new_tags_ride_with_the_journal_and_removals_follow_it() {
    let (mut w, mut it) = leading_to(steady());
    w.wants_only("Tags", tag("team")).run(&mut it, step).is(DONE);
    assert!(trail(&w) == "update+team" && w.journal().settled);

    let (mut w, mut it) = leading_to(steady());
    w.had("Tags", tag("key-0")).tagged(user_tags(1)).wants_only("Tags", tag("team")).run(&mut it, step).is(DONE);
    assert!(trail(&w) == "update, UntagResource, team, update" && w.journal().settled);
    assert!(w.tags().contains_key("team") && !w.tags().contains_key("key-0"));
}

#[test]
fn the_owner_records_a_stack_tag_as_inherited_until_it_is_gone() {
    let (mut w, mut it) = leading_to(steady());
    let stack_tags = StackTags { previous: user_tags(1), desired: Tags::new() };
    let owner = w.mine().declaring(&w.request.resource, &w.request.desired, &stack_tags.previous);
    w.request.form = Form::Registry { rollback: false, stack_tags };
    w.tagged(owner.to_tags()).tagged(user_tags(1)).throttles(UntagResource).run(&mut it, step).is("trouble");
    assert!(w.owner().inherits("key-0"));
}

#[test]
fn the_journal_takes_the_tags_of_an_earlier_fence_and_receipt_if_it_must() {
    for (others, clears) in [(40, false), (48, true)] {
        let (mut w, mut it) = leading_to(rolling());
        w.tagged(user_tags(others)).tagged(receipt("earlier").to_tags()).run(&mut it, step).is("wait 1");
        assert_eq!((w.writes().contains(&UntagResource), &*w.journal().operation), (clears, ME));
    }
}

#[test]
fn a_service_that_refuses_our_tags_still_updates() {
    let (mut w, mut it) = leading_to(rolling());
    w.denies(TagResource).run(&mut it, step).is("wait 1");
    assert_eq!(w.writes(), [UpdateService]);
}

#[test]
fn a_refused_write_fails_and_is_put_on_record_as_settled_unless_an_earlier_one_is_in_doubt() {
    let (mut w, mut it) = leading_to(rolling());
    w.refuses(UpdateService, "bad grace period").run(&mut it, step).is("fail UpdateService failed*bad grace period");
    assert!(w.receipt().settled && w.receipt().answered.is_empty());
    let (mut w, mut it) = leading_to(rolling());
    w.faults(UpdateService).run(&mut it, step).is("trouble");
    w.at(1005).refuses(UpdateService, "bad").run(&mut it, step).is("fail *bad");
    assert_eq!(Receipt::from_tags(&w.tags()), None);
}

#[test]
fn a_refused_update_hands_on_the_last_mark_and_not_that_of_its_own_view() {
    let (mut w, mut it) = leading_to(steady());
    let last = mark(steady().with("enableExecuteCommand", true));
    w.tagged(Receipt { mark: last.clone(), ..receipt("earlier") }.to_tags());
    w.wants_only(GRACE_PERIOD, 30).refuses(UpdateService, "bad").run(&mut it, step).is("fail *bad");
    assert!(w.receipt().failed && last != mark(steady()));
    assert_eq!(w.receipt().mark, last);
}

#[test]
fn a_busy_service_is_tried_again_and_an_unready_one_for_two_minutes() {
    let unready = "does not have an associated load balancer";
    for (message, after) in [("deployment is in progress", "wait 4 *"), (unready, "fail *")] {
        let (mut w, mut it) = leading_to(rolling());
        w.refuses(UpdateService, message).run(&mut it, step).is("wait 4 Waiting to try again*");
        w.at(1119).run(&mut it, step).is("wait 4 *");
        w.at(1120).run(&mut it, step).is(after);
    }
}

#[test]
fn a_grace_period_that_ecs_refuses_with_the_first_load_balancer_is_sent_after_it() {
    let (mut w, mut it) = leading_to(rolling());
    w.wants("LoadBalancers", json!([{ "TargetGroupArn": BLUE, "ContainerName": "app", "ContainerPort": 80 }]));
    w.wants(GRACE_PERIOD, 30).errs(UpdateService, r#"30,"loadBalancers"#, "Invalid", "grace period");
    w.run(&mut it, step).is("wait 1");
    assert_eq!(w.writes(), [UpdateService; 3]);
    fresh(w.owns(steady()).refuses(UpdateService, "other")).is("fail *other");
    assert_eq!(w.writes(), [UpdateService]);
}

#[test]
fn a_deployment_that_misses_the_launch_type_is_stopped() {
    let (mut w, mut it) = leading_to(rolling().with("launchType", "EC2"));
    w.had("CapacityProviderStrategy", json!([{ "CapacityProvider": "spot" }])).wants_only("LaunchType", "FARGATE");
    w.becomes(steady().with("capacityProviderStrategy", json!([{ "capacityProvider": "spot" }])));
    let tags = w.tags();
    w.history([record(2, "IN_PROGRESS")]).run(&mut it, step).is("fail LaunchType: ECS did not return the service*");
    assert_eq!(w.writes(), [UpdateService, StopServiceDeployment]);
    w.shows(steady().with("capacityProviderStrategy", json!([{ "capacityProvider": "spot" }])).tagged(tags));
    fresh(w.on(UpdateService, json!({ "service": rolling().with("launchType", "FARGATE") }))).is("wait 1");
}

#[test]
fn a_hidden_value_that_could_not_be_read_is_journalled_as_lost() {
    for (is_readable, lost) in [(false, "u"), (true, "")] {
        let (mut w, mut it) = leading_to(rolling());
        let fine = json!([{ "MetricNames": ["CPUUtilization"], "ResolutionSeconds": 20 }]);
        w.wants("Monitoring.MetricConfigurations", fine).history([record(1, "SUCCESSFUL")]);
        if is_readable {
            w.on(DescribeServiceRevisions, json!({ "serviceRevisions": [{}] }));
        }
        w.run(&mut it, step).is("wait 1");
        assert_eq!(w.journal().lost, lost);
    }
}

#[test]
fn a_codedeploy_release_bears_our_marker_and_is_followed_by_its_id() {
    let (mut w, mut it) = code_deploy();
    w.run(&mut it, step).is("wait 1");
    assert_eq!(trail(&w), "fence+update, CreateDeployment, receipt");
    assert_eq!(w.input(CreateDeployment)["description"], ours(2, "")["description"]);
    assert_eq!((w.receipt().deployment.as_deref(), w.receipt().base.as_deref()), (Some("d-2"), Some("ecs-svc/1")));
    assert!(matches!(&it.writer.watch().unwrap().subject, Subject::Shift(it) if it.runs.as_deref() == Some("web:2")));
    w.lists([ours(2, "Succeeded")]).becomes(green()).run(&mut it, step).is(DONE);
    assert_eq!(w.sent, []);
}

#[test]
fn a_count_goes_before_a_codedeploy_release_and_is_journalled_apart() {
    let (mut w, mut it) = code_deploy();
    w.wants("DesiredCount", 3).on(UpdateService, json!({ "service": blue().with("desiredCount", 3) }));
    w.run(&mut it, step).is("wait 1");
    assert!(w.writes() == [UpdateService] && w.journal().wrote == "d" && !w.receipt().settled);
    assert!(matches!(&it.writer.watch().unwrap().subject, Subject::Scale(scale) if scale.is_lenient));
    w.becomes(blue().with("desiredCount", 3)).at(1300).run(&mut it, step).is("wait 1");
    assert!(w.writes() == [CreateDeployment] && w.journal().wrote == "dt" && w.receipt().settled);
}

#[test]
fn an_outdated_deployment_is_withdrawn_on_record_and_built_again_on_the_latest_release() {
    let (mut w, mut it) = code_deploy();
    w.run(&mut it, step).is("wait 1");
    let rival = deployment(7, "Succeeded").with("createTime", 1000);
    w.lists([ours(2, "Queued"), rival.clone()]).on(StopDeployment, json!({ "status": "Succeeded" }));
    w.run(&mut it, step).is("wait 5 Building the deployment again on the latest release.");
    assert!(trail(&w) == "receipt, StopDeployment" && it.writer.launching == Launching::Idle);
    assert!(!it.writer.learnt.applied.contains('t'));
    w.lists([ours(2, "Stopped"), rival]).becomes(serving([task_set(7)])).at(1010);
    w.on(CreateDeployment, json!({ "deploymentId": "d-8" })).run(&mut it, step).is("wait 1");
    assert_eq!(w.writes(), [], "the new journal is saved in the context before its write");
    w.run(&mut it, step).is("wait 1");
    assert!(w.input(CreateDeployment)["description"].text().ends_with("after=d-7"));
    assert!(w.receipt().withdrawn == ["d-2"] && w.journal().launch.unwrap().base == "ecs-svc/7");
    assert!(matches!(&it.writer.watch().unwrap().subject, Subject::Shift(it) if it.withdrawn == ["d-2"]));
}

#[test]
fn a_change_of_controller_is_waited_for_with_the_rollout_that_it_starts() {
    for (after, expected) in [(steady(), DONE), (rolling(), "wait 1")] {
        let (mut w, mut it) = code_deploy();
        w.wants("CodeDeploy", ());
        w.wants_only("DeploymentController.Type", "ECS").on(UpdateService, json!({ "service": after }));
        w.run(&mut it, step).is(expected);
        if expected == DONE {
            w.run(&mut it, step).is("wait 2 Waiting for ECS to show the new deployment controller.");
        }
    }
}

#[test]
fn a_plan_on_an_old_view_is_not_sent_and_a_registry_update_first_yields_to_a_cancel() {
    let send = |w: &mut World, writer: &mut Writer, read_at, is_current| {
        let plan = w.shows(steady()).plan(&steady());
        w.at(1006)
            .step(writer, |it, s| {
                let sight = Sight { read_at, is_current, ..sight(s)?.clone() };
                let situation = crate::plan::Situation::new(&s.request.previous, &s.request.desired, &sight.live);
                it.carry_out(s, &sight, &situation, &plan, true)
            })
            .map_err(|halt| if w.sent.is_empty() { halt } else { Halt::Again })
    };
    let writer = &mut Writer::default();
    send(&mut world(), &mut Writer::default(), 1001.0, false).is("again");
    send(&mut world(), &mut Writer::default(), 1000.0, true).is("wait 1");
    send(&mut world(), writer, 1000.0, false).is("wait 1");
    send(&mut world(), writer, 1000.0, false).is("reread");
    send(world().custom(), &mut Writer::default(), 1000.0, false).is("reread");
    send(&mut world(), &mut Writer::for_rollback(), 1000.0, false).is("reread");
}

#[test]
fn a_deployments_journal_is_read_back_behind_a_new_fence_and_a_retry_needs_none() {
    let (mut w, mut it) = leading_to(rolling());
    w.custom().throttles(UpdateService).run(&mut it, step).is("trouble");
    assert_eq!(trail(&w), "fence, fence+update, UpdateService");
    w.at(1001).run(&mut it, step).is("trouble");
    assert!(trail(&w) == "UpdateService" && w.journal().launch == Some(launch()));
    w.at(1010).run(&mut it, step).is("trouble");
    assert_eq!(trail(&w), "fence, UpdateService");

    let (mut w, mut it) = leading_to(steady());
    w.custom().wants_only(GRACE_PERIOD, 30).run(&mut it, step).is(DONE);
    assert_eq!(trail(&w), "fence, update, UpdateService, receipt");
}

#[test]
fn a_deployment_in_the_reply_to_a_mere_repeat_is_not_ours() {
    let (mut w, mut it) = leading_to(running([starting(3).with("taskDefinition", "web:2")]));
    w.becomes(released()).tagged(noted(journal("cut-off"))).at(1360).run(&mut it, step).is("wait 1");
    w.run(&mut it, step).is("wait 1");
    assert!(!is_ours(&it) && w.writes() == [UpdateService] && w.receipt().deployment.is_none());
}

#[test]
fn a_deployment_in_the_reply_to_a_setting_is_not_followed() {
    let (mut w, mut it) = leading_to(rolling());
    w.wants_only(GRACE_PERIOD, 30).run(&mut it, step).is(DONE);
    assert_eq!(w.receipt().deployment, None);
}

#[test]
fn a_launch_type_is_judged_by_the_write_that_empties_the_strategy_alone() {
    let (mut w, mut it) = code_deploy();
    let on_spot = || serving([task_set(1).with("capacityProviderStrategy", json!([{ "capacityProvider": "spot" }]))]);
    w.had("CapacityProviderStrategy", json!([{ "CapacityProvider": "spot" }])).wants_only("LaunchType", "FARGATE");
    w.wants("DesiredCount", 3).becomes(on_spot());
    w.on(UpdateService, json!({ "service": on_spot().with("desiredCount", 3) })).run(&mut it, step).is("wait 1");
    assert!(matches!(&it.writer.watch().unwrap().subject, Subject::Scale(_)));
}

#[test]
fn a_replys_mark_is_not_replaced_by_that_of_a_view_which_may_be_older() {
    let (mut w, mut it) = code_deploy();
    let after = blue().with("healthCheckGracePeriodSeconds", 30);
    w.wants(GRACE_PERIOD, 30).on(UpdateService, json!({ "service": after })).run(&mut it, step).is("wait 1");
    assert_eq!(w.writes(), [UpdateService, CreateDeployment]);
    assert_eq!(w.receipt().mark, mark(after));
}

#[test]
fn a_withdrawal_is_on_record_before_the_stop_however_long_that_takes() {
    let (mut w, mut it) = code_deploy();
    w.run(&mut it, step).is("wait 1");
    w.lists([ours(2, "Queued"), deployment(7, "Succeeded").with("createTime", 1000)]);
    w.on(StopDeployment, json!({ "status": "Succeeded" })).throttles(TagResource).run(&mut it, step).is("trouble");
    assert_eq!(w.writes(), []);
    w.mends(TagResource).run(&mut it, step).is("wait 5 Building the deployment again*");
    assert!(trail(&w) == "receipt, StopDeployment" && w.receipt().withdrawn == ["d-2"]);
}

#[test]
fn a_fence_leaves_room_for_every_part_of_its_journal() {
    let (mut w, mut it) = leading_to(rolling());
    let groups: Vec<_> = (0..14).map(|number| format!("sg-{number:017}")).collect();
    let by_hand = json!({ "awsvpcConfiguration": { "subnets": groups } });
    w.wants("NetworkConfiguration.AwsvpcConfiguration.Subnets", ["subnet-a"]);
    w.becomes(steady().with("networkConfiguration", by_hand)).tagged(user_tags(46)).run(&mut it, step).is("wait 1");
    assert!(w.journal().was.contains_key(&'n') && w.tags().contains_key("ecs-delta:update-3"));
}

#[test]
fn only_a_codedeploy_deployment_that_is_yet_to_be_waited_for_counts_as_shifting() {
    for ((mut w, mut it), is_shift) in [(code_deploy(), true), (leading_to(rolling()), false)] {
        w.run(&mut it, step).is("wait 1");
        assert!(!it.writer.is_shifting());
        it.writer.effects = Effects::Ahead(it.writer.watch().unwrap().clone());
        assert_eq!(it.writer.is_shifting(), is_shift);
    }
}

#[test]
fn new_tasks_may_be_misrouted_on_a_view_of_another_controller_than_the_templates() {
    let may_misroute = |w: &mut World, service: Value| {
        let plan = w.plan(&steady());
        w.holds(|s| Writer::default().may_misroute(s, &Live::new(service.clone()), &plan))
    };
    assert!(may_misroute(&mut world(), blue()));
    assert!(!may_misroute(&mut world(), steady()));
    assert!(!may_misroute(world().wants_only("DesiredCount", 5), blue()));
}

#[test]
fn a_count_that_was_live_already_is_not_judged_again_after_the_deployment() {
    let at = |count: i64, service: Value| service.with("desiredCount", count);
    let (mut w, mut it) = leading_to(at(5, rolling()));
    w.wants("DesiredCount", 5).becomes(at(5, steady())).run(&mut it, step).is("wait 1");
    assert!(it.writer.learnt.applied.contains('d'));
    w.becomes(at(7, released())).run(&mut it, step).is(DONE);
    assert_eq!(w.writes(), []);
}

#[test]
fn a_throttled_receipt_is_tried_again_while_the_deployment_runs() {
    let (mut w, mut it) = leading_to(rolling());
    w.errs(TagResource, Receipt::KEY, "ThrottlingException", "no").run(&mut it, step).is("wait 1");
    w.mends(TagResource).becomes(rolling()).at(1014).run(&mut it, step).is("wait *");
    assert_eq!(trail(&w), "");
    w.at(1015).run(&mut it, step).is("wait *");
    assert_eq!(w.receipt().deployment.as_deref(), Some("ecs-svc/2"));
}

#[test]
fn tags_that_find_no_room_are_planned_again_for_six_minutes() {
    let (mut w, mut it) = leading_to(steady());
    w.had("Tags", tag("key-0")).tagged(user_tags(1)).wants_only("Tags", tag("team"));
    w.errs(TagResource, r#""key":"team""#, "InvalidParameterException", "at most 50 tags");
    w.run(&mut it, step).is("wait 1 Looking again*");
    w.at(1360).run(&mut it, step).is("fail *at most 50 tags*");
}

#[test]
fn a_setting_that_was_sent_is_not_sent_again_after_a_withdrawal() {
    let (mut w, mut it) = code_deploy();
    let after = blue().with("healthCheckGracePeriodSeconds", 30);
    w.wants(GRACE_PERIOD, 30).on(UpdateService, json!({ "service": after })).run(&mut it, step).is("wait 1");
    w.lists([ours(2, "Queued"), deployment(7, "Succeeded").with("createTime", 1000)]);
    w.on(StopDeployment, json!({ "status": "Succeeded" })).run(&mut it, step).is("wait 5 Building*");
    assert!(it.writer.learnt.applied.contains(crate::policy::row(GRACE_PERIOD).code));
}
