//! A stack rollback: what the update did, stopping it, and reverting it.

use super::*;
use crate::machine::bearing::Bearing;
use crate::machine::fence::Fence;
use crate::machine::roll_back::{Grace, RollBack, Trace};
use crate::machine::writer::UNTRACKED;

const GRACE: &str = "wait 5 Letting the update's last writes show.";

fn step(it: &mut RollBack, s: &Scene) -> Step<String> {
    it.step(s, &Bearing::default()).map(|end| end.service.map_or(end.note, |arn| format!("back to {arn}")))
}

fn fresh(w: &mut World) -> Step<String> {
    w.run(&mut RollBack::default(), step)
}

fn after_grace(w: &mut World) -> Step<String> {
    w.run(&mut RollBack { grace: Grace::Over, ..RollBack::default() }, step)
}

/// Shows the service with the records of a settled update, and turns the request into its rollback.
fn undoing(w: &mut World, service: Value, journal: Journal, deployment: Option<&str>) {
    let receipt = Receipt { deployment: deployment.map(String::from), mark: mark(service.clone()), ..receipt("up") };
    let journal = Journal { edit: w.request.edit(), ..journal };
    w.owns(service).tagged(noted(journal)).tagged(receipt.to_tags()).reversed();
    w.on(UpdateService, json!({ "service": reverting("IN_PROGRESS") }));
}

fn release(service: Value) -> World {
    let mut w = world();
    undoing(&mut w, service, journal("up"), Some("ecs-svc/2"));
    w
}

fn setting(wrote: &str) -> Journal {
    Journal { wrote: wrote.into(), launch: None, ..journal("up") }
}

fn reverting(state: &str) -> Value {
    running([fleet(3).with("taskDefinition", "web:1").with("rolloutState", state)])
}

#[test]
fn a_finished_release_is_reverted_followed_and_put_on_record_once() {
    let (w, it) = (&mut release(released()), &mut RollBack::default());
    w.run(it, step).is("wait 1");
    assert_eq!(*w.input(UpdateService), json!({ "cluster": "shop", "service": "web", "taskDefinition": "web:1" }));
    assert!(w.receipt().undoes.as_deref() == Some("up") && !w.receipt().settled && w.journal().operation == "up");
    assert!(it.has_found_the_update() && !RollBack::default().has_found_the_update());
    w.becomes(reverting("COMPLETED")).run(it, step).is("ok");
    assert!(w.receipt().settled && w.writes().is_empty());
    fresh(w.at(1100)).is("ok");
    assert_eq!(w.sent, []);
}

#[test]
fn an_unfinished_release_is_stopped_and_ecs_takes_it_back() {
    let (w, it) = (&mut release(rolling()), &mut RollBack::default());
    w.history([record(2, "IN_PROGRESS")]).run(it, step).is("wait 2 *roll the deployment ecs-svc/2 back.");
    assert_eq!(w.writes(), [StopServiceDeployment]);
    w.becomes(steady().event(1010, "rolled back")).run(it, step).is("ok");
    assert_eq!(w.writes(), []);
}

#[test]
fn a_release_whose_id_was_lost_is_stopped_only_if_it_carries_something_of_the_updates() {
    let force = json!({ "EnableForceNewDeployment": true });
    let unanswered = |w: &mut World, wrote: &str| {
        undoing(w, rolling(), Journal { wrote: wrote.into(), ..journal("up") }, None);
        let _ = fresh(w.history([record(2, "IN_PROGRESS")]));
        w.writes().contains(&StopServiceDeployment)
    };
    assert!(unanswered(&mut world(), "t"));
    assert!(unanswered(world().keeps("TaskDefinition", "web:2").wants("ForceNewDeployment", force), "f"));
    assert!(!unanswered(world().keeps("TaskDefinition", "web:2").wants("PlatformVersion", "1.3.0"), "p"));
    assert!(!unanswered(world().keeps("TaskDefinition", "web:2").had("DesiredCount", 5), "d"));
}

#[test]
fn a_release_that_cannot_be_stopped_is_superseded_or_else_named() {
    let (w, it) =
        (&mut release(rolling().with("deploymentConfiguration.strategy", "CANARY")), &mut RollBack::default());
    w.run(it, step).is("wait 1");
    w.becomes(reverting("COMPLETED")).run(it, step).is("ok");

    let w = &mut world();
    w.keeps("TaskDefinition", "web:2").wants("ForceNewDeployment.EnableForceNewDeployment", true);
    undoing(w, rolling(), Journal { wrote: "f".into(), ..journal("up") }, Some("ecs-svc/2"));
    let it = &mut RollBack::default();
    w.run(it, step).is("ok The deployment ecs-svc/2 could not be stopped.");
    // A second delivery finds the rollback settled, and CloudFormation may take either answer.
    fresh(w).is("ok The deployment ecs-svc/2 could not be stopped.");
    fresh(w.becomes(released())).is("ok");
    for service in [released(), running([starting(3)])] {
        w.owns(service).run(&mut it.clone(), step).is("ok");
    }
}

#[test]
fn a_codedeploy_release_is_stopped_if_unfinished_and_otherwise_deployed_over_once_it_shows() {
    let (w, it) = (&mut world(), &mut RollBack::default());
    undoing(w.code_deploy(), shifting(), journal("up"), Some("d-2"));
    w.lists([marked(2, "InProgress", "up")]).run(it, step).is("wait 2 *d-2 to stop.");
    w.lists([marked(2, "Succeeded", "up")]).run(it, step).is("wait *");
    assert_eq!(w.writes(), []);
    w.becomes(green()).on(CreateDeployment, json!({ "deploymentId": "d-3" })).run(it, step).is("wait 1");
    assert!(w.input(CreateDeployment)["revision"].to_string().contains("task-definition/web:1"));
}

#[test]
fn an_earlier_attempts_codedeploy_deployment_is_audited_whatever_the_view_shows() {
    let theirs = serving([task_set(3).with("taskDefinition", "web:1")]);
    for service in [green(), theirs] {
        let w = &mut world();
        undoing(w.code_deploy(), green(), journal("up"), Some("d-2"));
        w.becomes(service).lists([
            marked(2, "Succeeded", "up"),
            marked(3, "Succeeded", "other"),
            marked(4, "Succeeded", ME),
        ]);
        fresh(w).is("fail The deployment d-4 *older than the release*");
        assert_eq!((w.receipt().deployment.as_deref(), w.writes()), (Some("d-4"), vec![]));
    }
}

#[test]
fn a_value_goes_back_to_what_was_live_unless_somebody_has_changed_it() {
    let scaled = |count| {
        let mut w = world();
        let journal = Journal { was: [('d', json!(40))].into(), ..setting("d") };
        undoing(w.wants_only("DesiredCount", 5), rolling().with("desiredCount", count), journal, Some("ecs-svc/2"));
        w.history([record(2, "IN_PROGRESS")]);
        w
    };
    let w = &mut scaled(5);
    fresh(w).is("wait 1");
    assert!(w.writes() == [UpdateService] && w.input(UpdateService)["desiredCount"] == 40);
    let w = &mut scaled(9);
    fresh(w).is("ok DesiredCount stays as it is*");
    assert_eq!(w.writes(), []);
    fresh(scaled(5).becomes(rolling().with("desiredCount", 9))).is("wait 1 *as it was last written.");
}

#[test]
fn a_port_goes_back_on_a_swapped_target_group_though_the_journal_had_no_room_for_what_was_put() {
    let declared =
        |group: &str, port| json!([{ "TargetGroupArn": group, "ContainerName": "app", "ContainerPort": port }]);
    let live = json!([{ "targetGroupArn": GREEN, "containerName": "app", "containerPort": 8080 }]);
    let (w, journal) = (&mut world(), Journal { was: [('l', declared(GREEN, 80))].into(), ..setting("l") });
    w.had("LoadBalancers", declared(BLUE, 80)).wants_only("LoadBalancers", declared(BLUE, 8080));
    undoing(w, steady().with("loadBalancers", live.clone()), journal, None);
    fresh(w).is("wait 1");
    assert_eq!(w.input(UpdateService)["loadBalancers"][0], live[0].clone().with("containerPort", 80));
}

#[test]
fn an_unsettled_update_gets_ten_seconds_and_its_late_records_are_taken_in() {
    let (w, it) = (&mut world(), &mut RollBack::default());
    w.reversed().owns(steady()).run(it, step).is(GRACE);
    assert!(matches!(it.trace, Trace::Nothing));
    let early = Journal { launch: Some(Launch { at: 990.0, ..launch() }), ..setting("d") };
    w.tagged(noted(early)).at(1007).run(it, step).is("wait 3 Letting*");
    let sent = |answered: &str| Receipt { settled: false, answered: answered.into(), ..receipt("up") };
    for (journal, receipt) in [(journal("up"), sent("t")), (setting("d"), sent("td")), (journal("other"), sent(""))] {
        w.tagged(noted(journal)).tagged(receipt.to_tags()).run(it, step).is("wait 3 Letting*");
    }
    w.tagged(receipt("other").to_tags()).run(it, step).is("wait 3 Letting*");
    let Trace::Recorded(records) = &it.trace else { panic!("the update is not found") };
    assert_eq!(records.journal, Journal { wrote: "dt".into(), ..journal("up") });
    assert_eq!(records.receipt, Some(sent("td")));
    w.tagged(noted(Journal { settled: true, ..journal("up") })).run(it, step).is("ok");
}

#[test]
fn the_grace_is_short_under_a_short_limit_and_ends_with_a_new_fence() {
    let (w, it) = (&mut world(), &mut RollBack::default());
    w.request.time_limit = 30.0;
    w.reversed().owns(steady()).run(it, step).is("wait 3 Letting*");
    w.at(1003).run(it, step).is("ok");
    assert!(w.sent.len() == 1 && it.grace == Grace::Over);
}

#[test]
fn without_a_journal_nothing_is_reverted_where_one_could_have_been_kept() {
    let w = &mut world();
    after_grace(w.reversed().owns(released())).is("ok No journal says that the update wrote TaskDefinition,*");
    after_grace(w.owns(rolling()).tagged(user_tags(48))).is("ok No journal says*");
    after_grace(w.shows(released()).tagged(noted(Journal { edit: "older".into(), ..setting("") })))
        .is("ok No journal*");
    after_grace(w.shows(steady())).is("ok");
    after_grace(w.shows(released()).had("ForceNewDeployment.EnableForceNewDeployment", true)).is("ok");
    assert_eq!(w.writes(), []);
}

#[test]
fn a_service_that_could_hold_no_journal_goes_back_to_the_old_templates_values() {
    let mine = world().mine().to_tags();
    for service in [
        released().tagged(mine.clone()).tagged(user_tags(49)),
        released().tagged(mine).with("serviceArn", SHORT_ARN),
        released(),
        rolling().with("deploymentConfiguration.strategy", "CANARY"),
    ] {
        let (w, it) = (&mut world(), &mut RollBack { grace: Grace::Over, ..RollBack::default() });
        let after = reverting("IN_PROGRESS").with("serviceArn", service["serviceArn"].clone());
        w.reversed().shows(service).on(UpdateService, json!({ "service": after }));
        w.run(it, step).is("wait 1");
        assert_eq!(w.writes(), [UpdateService]);
        w.becomes(reverting("COMPLETED")).run(it, step).is("ok The service could hold no journal*");
        assert!(it.writer.is_settled());
    }
}

#[test]
fn a_second_delivery_names_what_a_rollback_without_a_journal_cannot_have_restored() {
    let retold = |w: &mut World| {
        let receipt = Receipt { undoes: Some(UNTRACKED.into()), ..receipt(ME) };
        fresh(w.owns(released()).tagged(receipt.to_tags()).reversed())
    };
    retold(&mut world()).is("ok The service could hold no journal*");
    retold(world().had("ExternallyManaged", ["DesiredCount"]).wants("DesiredCount", 5))
        .is("ok DesiredCount stays as it is: the earlier value is not on record. The service*");
    retold(world().keeps("ExternallyManaged", ["DesiredCount"]).wants("DesiredCount", 5)).is("ok The service*");
    retold(world().keeps("KeepLiveImages", ["app"])).is("ok TaskDefinition may not be as it was*");
    retold(world().had("TaskDefinition", "web")).is("ok TaskDefinition may not be as it was*");
}

#[test]
fn tags_that_the_update_would_have_had_cleared_or_been_refused_for_do_not_make_it_untracked() {
    let w = &mut world();
    w.owns(released()).tagged(user_tags(48)).tagged(receipt("earlier").to_tags());
    after_grace(w.reversed()).is("ok No journal says*");

    let w = &mut world();
    let tags = ["key-0", "a", "b"].map(|key| json!({ "Key": key, "Value": "value" }));
    after_grace(w.wants_only("Tags", tags).owns(steady()).tagged(user_tags(49)).reversed()).is("ok");
    assert_eq!(w.writes(), []);
}

#[test]
fn a_second_delivery_goes_on_with_an_untracked_rollback_though_there_is_room_by_now() {
    let w = &mut world();
    let begun = Receipt { undoes: Some("unknown".into()), settled: false, ..receipt(ME) };
    w.reversed().owns(released()).tagged(begun.to_tags());
    after_grace(w.on(UpdateService, json!({ "service": reverting("IN_PROGRESS") }))).is("wait 1");
    assert_eq!(w.input(UpdateService)["taskDefinition"], "web:1");
}

#[test]
fn nothing_is_repeated_in_doubt_after_an_update_that_is_known_to_have_sent_nothing() {
    let w = &mut world();
    undoing(w.wants_only("HealthCheckGracePeriodSeconds", 30), steady(), setting("g"), None);
    w.tagged(Receipt { failed: true, ..w.receipt() }.to_tags()).becomes(steady().with("enableExecuteCommand", true));
    fresh(w).is("ok");
    assert_eq!(w.writes(), []);
}

#[test]
fn a_repeat_that_ecs_refused_is_sent_again_once_a_view_shows_the_need() {
    let (w, it) = (&mut world(), &mut RollBack::default());
    let updated = steady().with("healthCheckGracePeriodSeconds", 30);
    undoing(w.wants_only("HealthCheckGracePeriodSeconds", 30), updated.clone(), setting("g"), None);
    w.becomes(steady()).refuses(UpdateService, "no").run(it, step).is("wait * *as it was last written.");
    w.becomes(updated).on(UpdateService, json!({ "service": steady() })).run(it, step).is("ok");
    assert_eq!(w.input(UpdateService)["healthCheckGracePeriodSeconds"], 0);
}

#[test]
fn a_deployment_that_a_second_delivery_has_erased_from_the_records_is_stopped_by_its_marker() {
    let w = &mut world();
    w.code_deploy().owns(shifting()).tagged(noted(setting("m"))).lists([marked(2, "InProgress", "up")]);
    after_grace(w.reversed()).is("wait 2 *d-2 to stop.");
}

#[test]
fn tags_that_go_back_in_time_do_not_end_a_rollback_that_has_raised_its_fence() {
    let mut it = RollBack::default();
    it.writer.evidence.fence = Fence::Raised { nonce: "unshown".into(), since: 1000.0, misses: 0 };
    let w = &mut world();
    w.owns(steady()).wants_only("Rollout.OnBusy", "FAIL").reversed().run(&mut it, step).is("wait * *latest tags.");
}

#[test]
fn an_update_that_could_not_have_written_is_rolled_back_without_a_call() {
    let is_free = |w: &mut World| fresh(w.reversed()).is_ok() && w.sent.is_empty();
    assert!(is_free(world().shows(released().tagged(anothers()))));
    assert!(is_free(world().owns(steady()).wants("DesiredCount", -1).wants("Role", "other")));
    assert!(is_free(world().owns(steady()).wants_only("Rollout.OnBusy", "FAIL")));
    assert!(!is_free(world().owns(steady()).wants_only("AdoptExisting", true)));
    assert!(!is_free(world().owns(steady()).wants("Role", "other")));
    let registries = json!([{ "RegistryArn": "registry" }]);
    assert!(is_free(world().code_deploy().wants("ServiceRegistries", registries.clone())));
    assert!(!is_free(world().shows(blue()).wants("ServiceRegistries", registries)));
    let w = &mut world();
    let stack_tags = StackTags { previous: user_tags(1), desired: Tags::new() };
    w.request.form = Form::Registry { rollback: true, stack_tags };
    assert!(!is_free(w.owns(steady()).wants("TaskDefinition", "web:1")));
}

#[test]
fn a_service_that_is_gone_leaves_nothing_to_roll_back() {
    let gone = "ok The service is gone*";
    fresh(world().at(1008)).is("wait 2 Waiting for ECS to show the service.");
    fresh(world().refuses(TagResource, "not found")).is(gone);
    fresh(world().shows(steady().status("INACTIVE"))).is(gone);
}

#[test]
fn a_finished_replacement_goes_back_to_the_service_that_it_replaced() {
    let (old, back) = (|| named("old", steady()), "ok back to *service/shop/old");
    let roll_back = |old: Value, tags: Tags| {
        fresh(world().custom().wants("ServiceName", "old").shows(released().tagged(tags)).shows(old))
    };
    let replaces = |place: &str| Owner { replaces: Some(place.into()), ..world().mine() }.to_tags();
    roll_back(old(), replaces("shop/old")).is(back);
    roll_back(old(), Tags::new()).is(back);
    roll_back(old(), replaces("shop/web")).is(GRACE);
    roll_back(old(), replaces("shop/unshown")).is("wait 1 Waiting for ECS to show the service.");
    for old in [old().status("DRAINING"), old().with("createdAt", 101), old().tagged(anothers())] {
        roll_back(old, replaces("shop/old")).is(GRACE);
    }
    let w = &mut world();
    w.shows(released().tagged(replaces("shop/old"))).shows(old());
    fresh(w).is(GRACE);
    fresh(w.had("ServiceName", "new")).is(GRACE);
    fresh(w.wants("ServiceName", "old")).is(GRACE);
}

/// The update was cut off before its receipt, so no view can be vouched for.
fn cut_off(w: &mut World, service: Value, journal: Journal) -> Step<String> {
    let journal = Journal { edit: w.request.edit(), ..journal };
    after_grace(w.owns(service).tagged(noted(journal)).reversed().on(UpdateService, json!({ "service": steady() })))
}

#[test]
fn a_value_that_only_looks_reverted_or_foreign_is_sent_in_doubt_or_given_time() {
    let stale = "wait 1 *as it was last written.";
    let w = &mut world();
    cut_off(w.wants_only("DesiredCount", 5), steady(), setting("d")).is("ok");
    assert_eq!(w.input(UpdateService)["desiredCount"], 2);
    let scaled = || steady().with("desiredCount", 9);
    cut_off(world().wants_only("DesiredCount", 5), scaled(), setting("d")).is(stale);
    cut_off(world().wants_only("DesiredCount", 5).at(1260), scaled(), setting("d")).is("ok DesiredCount stays*");
    let w = &mut world();
    cut_off(w.wants_only("DesiredCount", 5).wants("EnableExecuteCommand", true), scaled(), setting("dx")).is("ok *");
    assert_eq!(w.input(UpdateService)["enableExecuteCommand"], false);

    cut_off(world().wants_only("DeploymentController.Type", "EXTERNAL"), steady(), setting("K")).is(stale);
    cut_off(
        world().wants_only("CapacityProviderStrategy", json!([{ "CapacityProvider": "a" }])),
        steady(),
        setting("a"),
    )
    .is(stale);
}

#[test]
fn tags_are_reverted_only_behind_the_fence() {
    for (wrote, expected) in [("T", "wait * *latest tags."), ("", "ok")] {
        let (w, it) = (&mut world(), &mut RollBack::default());
        it.writer.evidence.prior = Some(Default::default());
        undoing(w.wants_only("Tags", json!([{ "Key": "key-0", "Value": "value" }])), steady(), setting(wrote), None);
        w.lagging().run(it, step).is(expected);
    }
}

#[test]
fn a_rollback_does_not_insist_on_the_count_that_it_restores() {
    let (w, it) = (&mut world(), &mut RollBack::default());
    undoing(w.wants_only("DesiredCount", 0), steady().with("desiredCount", 0), setting("d"), None);
    w.on(UpdateService, json!({ "service": steady() })).run(it, step).is("wait 1");
    w.becomes(steady().with("runningCount", 0)).crashes(5, 1).run(it, step).is("ok");
}

#[test]
fn an_equal_receipt_does_not_replace_the_one_that_is_known() {
    let (w, it) = (&mut world(), &mut RollBack::default());
    let sent = |answered: &str| Receipt { settled: false, answered: answered.into(), ..receipt("up") };
    w.reversed().owns(steady()).tagged(noted(journal("up"))).tagged(sent("t").to_tags()).run(it, step).is(GRACE);
    w.tagged(sent("d").to_tags()).run(it, step).is(GRACE);
    assert!(matches!(&it.trace, Trace::Recorded(records) if records.receipt == Some(sent("t"))));
}

#[test]
fn an_unanswered_launch_that_no_repeat_would_bring_to_light_is_given_time_to_show() {
    let w = &mut world();
    w.wants_only("ForceNewDeployment", json!({ "EnableForceNewDeployment": true }));
    let journal = Journal { edit: w.request.edit(), wrote: "f".into(), ..journal("up") };
    after_grace(w.owns(steady()).tagged(noted(journal)).reversed()).is("wait * *as it was last written.");
    after_grace(w.at(1360)).is("ok");
}

#[test]
fn a_deleted_replacement_is_waited_for_since_it_leads_back_to_the_old_service() {
    let replaced = || {
        let mut w = world();
        w.custom().wants("ServiceName", "old").shows(named("old", steady())).refuses(TagResource, "not found");
        w
    };
    let w = &mut replaced();
    fresh(w).is("wait 1 Waiting for ECS to show the deleted service.");
    fresh(w.shows(released().status("INACTIVE"))).is("ok back to *service/shop/old");
    fresh(replaced().at(1360)).is("ok The service is gone*");
    let registry = &mut replaced();
    registry.request.form = world().request.form;
    fresh(registry).is("ok The service is gone*");
    fresh(world().custom().refuses(TagResource, "not found")).is("ok The service is gone*");
}

#[test]
fn a_rollback_that_deploys_nothing_names_the_deployment_that_was_stopped_in_its_receipt() {
    let w = &mut world();
    undoing(w.code_deploy(), blue(), journal("up"), Some("d-2"));
    fresh(w.lists([undone_by("d-1", marked(2, "Stopped", "up"))])).is("ok");
    assert!(w.writes().is_empty() && w.receipt().withdrawn == ["d-2"]);
}

#[test]
fn a_rollback_whose_tags_push_the_journal_out_leaves_a_receipt_for_its_retry() {
    let w = &mut world();
    let all: Value = user_tags(48).keys().map(|key| json!({ "Key": key, "Value": "value" })).collect();
    w.wants("TaskDefinition", "web:1").had("Tags", all);
    let long = Journal { past: vec!["x".repeat(300)], ..setting(&crate::policy::row("Tags").code.to_string()) };
    undoing(w, steady(), long, None);
    w.errs(TagResource, "key-0", "ThrottlingException", "no");
    fresh(w).is("trouble");
    assert!(!w.tags().contains_key(Journal::UPDATE) && w.receipt().undoes.as_deref() == Some("up"));
    fresh(w.mends(TagResource)).is("ok");
    assert!(w.tags().contains_key("key-0") && w.tags().contains_key("key-47"));
}

#[test]
fn a_forced_release_is_the_updates_only_if_it_has_the_settings_that_went_with_it() {
    for (live, is_stopped) in [("1.4.0", true), ("1.3.0", false)] {
        let w = &mut world();
        w.keeps("TaskDefinition", "web:2").had("PlatformVersion", "1.3.0").wants("PlatformVersion", "1.4.0");
        w.wants("ForceNewDeployment", super::update::force());
        undoing(w, rolling().with("platformVersion", live), Journal { wrote: "fp".into(), ..journal("up") }, None);
        let _ = fresh(w.history([record(2, "IN_PROGRESS")]));
        assert_eq!(w.writes().contains(&StopServiceDeployment), is_stopped);
    }
}
