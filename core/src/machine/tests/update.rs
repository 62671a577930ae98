//! An update: what it takes for evidence, and what remains to be done on it.

use super::*;
use crate::machine::bearing::Bearing;
use crate::machine::update::{End, Update};
use crate::machine::watch::Subject;

pub const DONE: &str = "ok Finished()";
pub const STALE: &str = "wait * Waiting for ECS to show the service as it was last written.";
pub const LOOKING: &str = "wait 2 Looking for a deployment that an interrupted attempt may have started.";
pub const GRACE_PERIOD: &str = "HealthCheckGracePeriodSeconds";

pub fn step(it: &mut Update, s: &Scene) -> Step<End> {
    it.step(s, &Bearing::default())
}

pub fn fresh(w: &mut World) -> Step<End> {
    w.run(&mut Update::default(), step)
}

/// UpdateService answers with this service.
pub fn leading_to(after: Value) -> (World, Update) {
    let mut w = world();
    w.owns(steady()).on(UpdateService, json!({ "service": after }));
    (w, Update::default())
}

pub fn code_deploy() -> (World, Update) {
    let mut w = world();
    w.code_deploy().owns(blue()).on(CreateDeployment, json!({ "deploymentId": "d-2" }));
    (w, Update::default())
}

pub fn force() -> Value {
    json!({ "EnableForceNewDeployment": true, "ForceNewDeploymentNonce": "1" })
}

pub fn tag(key: &str) -> Value {
    json!([{ "Key": key, "Value": "value" }])
}

/// Each write, with the keys that a TagResource sets.
pub fn trail(w: &World) -> String {
    let words = |call: &Call| match call.api {
        TagResource => call.input["tags"].items().iter().map(|tag| tag["key"].text()).collect::<Vec<_>>().join("+"),
        api => api.to_string(),
    };
    w.sent.iter().map(words).collect::<Vec<_>>().join(", ").replace("ecs-delta:", "")
}

pub fn is_ours(it: &Update) -> bool {
    matches!(&it.writer.watch().unwrap().subject, Subject::Rollout(rollout) if rollout.ours)
}

#[test]
fn a_setting_needs_no_fence_and_no_wait() {
    let (mut w, mut it) = leading_to(steady().with("healthCheckGracePeriodSeconds", 30));
    w.wants_only(GRACE_PERIOD, 30).run(&mut it, step).is(DONE);
    assert_eq!(trail(&w), "update, UpdateService, receipt");
    assert!(!it.writer.has_launched());
}

#[test]
fn a_fence_comes_first_whenever_something_may_have_happened_since_the_last_template() {
    let begins = |arrange: &dyn Fn(&mut World) -> &mut World| {
        let (mut w, mut it) = leading_to(rolling());
        arrange(&mut w).run(&mut it, step).is("wait *");
        trail(&w).starts_with("fence, ")
    };
    assert!(begins(&|w| w.custom()));
    assert!(begins(&|w| w.shows(steady())));
    assert!(begins(&|w| w.keeps("AdoptExisting", true)));
    assert!(begins(&|w| w.becomes(running([fleet(1).with("taskDefinition", "web:7")]))));
    assert!(begins(&|w| w.tagged(noted(journal("failed"))).tagged(receipt("failed").to_tags())));
    assert!(begins(&|w| w.wants("ForceNewDeployment", force()).becomes(running([starting(1)]))));
    assert!(!begins(&|w| w.wants("ForceNewDeployment", force())));
    assert!(!begins(&|w| w.becomes(running([starting(1)]))));
    assert!(!begins(&|w| w
        .tagged(noted(Journal { edit: "other".into(), ..journal("up") }))
        .tagged(receipt("up").to_tags())));
    assert!(!begins(&|w| w.wants("DesiredCount", ()).becomes(steady().with("desiredCount", 9))));
}

#[test]
fn an_update_that_changes_nothing_writes_nothing_and_claims_nothing() {
    for service in [steady(), steady().tagged(world().mine().to_tags()), steady().tagged(anothers())] {
        let w = &mut world();
        fresh(w.custom().wants("TaskDefinition", "web:1").shows(service)).is(DONE);
        assert_eq!(w.sent, []);
    }
}

#[test]
fn a_refusal_comes_before_any_write() {
    let w = &mut world();
    fresh(w.shows(steady().status("DRAINING"))).is("fail The ECS service*does not exist*");
    fresh(w.shows(steady().tagged(anothers()))).is("fail ServiceArn: web belongs to other/Api.*");
    fresh(w.owns(steady()).on(DescribeTaskDefinition, json!({}).with("taskDefinition.status", "INACTIVE")))
        .is("fail *INACTIVE*");
    assert_eq!(w.sent, []);
}

#[test]
fn only_a_task_definition_that_is_newly_deployed_is_checked() {
    let (mut w, mut it) = leading_to(rolling());
    w.keeps("Rollout.Preflight", false).wants_only("ForceNewDeployment", force()).run(&mut it, step).is("wait 1");
    assert_eq!(w.reads(DescribeTaskDefinition), 0);
    let (mut w, mut it) = code_deploy();
    w.wants_only("ForceNewDeployment", force()).run(&mut it, step).is("wait 1");
    assert_eq!(w.reads(DescribeTaskDefinition), 1);
}

#[test]
fn an_update_whose_values_are_live_says_so_in_a_settled_journal() {
    let w = &mut world();
    fresh(w.owns(released())).is(DONE);
    assert!(trail(w) == "fence, update" && w.journal().settled && w.journal().wrote.is_empty());
    let w = &mut world();
    fresh(w.keeps("ExternallyManaged", ["TaskDefinition"]).owns(steady()))
        .is("ok *TaskDefinition is externally managed*");
    assert_eq!(w.writes(), []);
}

#[test]
fn values_that_are_live_but_unproven_are_followed_and_never_stopped() {
    let (w, it) = (&mut world(), &mut Update::default());
    w.owns(rolling()).run(it, step).is("wait 1");
    assert!(!is_ours(it) && w.writes().is_empty());
    let (w, it) = (&mut world(), &mut Update::default());
    w.owns(running([starting(2).with("rolloutState", "FAILED")])).run(it, step).is("wait 1");
    w.run(it, step).is("fail The deployment ecs-svc/2 failed*");
    fresh(world().wants_only("DesiredCount", 5).owns(rolling().with("desiredCount", 5))).is(DONE);
}

#[test]
fn a_view_from_before_the_last_operation_is_not_written_on() {
    let (mut w, mut it) = leading_to(rolling());
    w.tagged(Receipt { mark: mark(steady().event(500, "later")), ..receipt("earlier") }.to_tags());
    w.run(&mut it, step).is(STALE);
    assert_eq!(w.writes(), []);
}

#[test]
fn a_controller_that_only_a_doubtful_view_shows_as_switched_is_not_taken_for_done() {
    let (mut w, mut it) = leading_to(steady());
    let (journal, external) = (
        Journal { wrote: "K".into(), launch: None, ..journal(ME) },
        steady().with("deploymentController.type", "EXTERNAL"),
    );
    w.keeps("TaskDefinition", "web:1").had("DeploymentController.Type", "EXTERNAL");
    w.tagged(noted(journal)).tagged(Receipt { mark: mark(external), ..receipt("earlier") }.to_tags());
    w.run(&mut it, step).is(STALE);
}

#[test]
fn drift_in_a_view_that_cannot_be_vouched_for_is_given_time_and_then_repeated_in_doubt() {
    let (mut w, mut it) = leading_to(steady().with("desiredCount", 5));
    w.wants_only("DesiredCount", 5).becomes(steady().with("desiredCount", 5)).tagged(noted(journal("cut-off")));
    w.run(&mut it, step).is(STALE);
    let repeat = &mut it.clone();
    w.at(1360).refuses(UpdateService, "no").run(repeat, step).is("wait 1");
    assert!(w.writes().is_empty() && w.journal().operation == ME);
    w.run(repeat, step).is("wait 1");
    assert_eq!(w.input(UpdateService)["desiredCount"], 5);
    w.becomes(steady().with("desiredCount", 5).with("runningCount", 5)).run(repeat, step).is(DONE);
    assert_eq!(w.writes(), []);
}

#[test]
fn a_new_count_is_waited_for_and_not_fought_over() {
    let five = |running| steady().with("desiredCount", 5).with("runningCount", running);
    let (mut w, mut it) = leading_to(five(2));
    w.wants_only("DesiredCount", 5).run(&mut it, step).is("wait 1");
    assert!(matches!(&it.writer.watch().unwrap().subject, Subject::Scale(scale) if scale.to == 5 && !scale.is_lenient));
    w.becomes(five(2)).run(&mut it, step).is("wait 2 2 of 5 tasks are running.");
    w.becomes(steady().with("desiredCount", 9).event(1005, "scaled")).run(&mut it, step).is(DONE);
    fresh(w.at(1010)).is(DONE);
    assert_eq!(w.writes(), []);
}

#[test]
fn tags_that_look_live_are_believed_only_behind_the_fence() {
    for (changes_tags, expected) in [(true, "wait * *latest tags."), (false, DONE)] {
        let (mut w, mut it) = leading_to(steady());
        it.writer.evidence.prior = Some(Default::default());
        w.custom().lagging().becomes(released()).tagged(user_tags(1));
        w.wants("Tags", changes_tags.then(|| tag("key-0"))).run(&mut it, step).is(expected);
    }
}

#[test]
fn a_view_that_cannot_be_vouched_for_is_written_on_at_once_if_it_shows_no_drift() {
    let (mut w, mut it) = leading_to(steady());
    w.custom().wants_only(GRACE_PERIOD, 30).tagged(noted(journal("cut-off"))).run(&mut it, step).is(DONE);
    assert_eq!(w.writes(), [UpdateService]);
}

#[test]
fn a_count_that_was_live_when_the_release_went_out_is_the_autoscalers_afterwards() {
    let (mut w, mut it) = leading_to(rolling().with("desiredCount", 5));
    w.wants("DesiredCount", 5).becomes(steady().with("desiredCount", 5)).run(&mut it, step).is("wait 1");
    w.becomes(released().with("desiredCount", 9)).run(&mut it, step).is(DONE);
    assert_eq!(w.writes(), []);
}

#[test]
fn a_change_of_stack_tags_that_the_service_has_already_still_reaches_the_owners_record() {
    let w = &mut world();
    let stack_tags = StackTags { previous: user_tags(1), desired: user_tags(1) };
    w.request.form = Form::Registry { rollback: false, stack_tags };
    fresh(w.wants("TaskDefinition", "web:1").owns(steady()).tagged(user_tags(1))).is(DONE);
    assert!(w.owner().inherits("key-0"));
}

#[test]
fn a_service_that_no_read_shows_is_missing_only_if_a_write_agrees() {
    fresh(world().at(1008)).is("wait 2 Waiting for ECS to show the service.");
    fresh(world().refuses(TagResource, "not found")).is("fail The ECS service*does not exist*");
}

#[test]
fn a_value_that_was_taken_on_trust_is_judged_again_on_a_writes_reply() {
    for (after, writes) in [(blue(), vec![UpdateService, CreateDeployment]), (green(), vec![UpdateService])] {
        let (mut w, mut it) = code_deploy();
        w.shows(green().tagged(user_tags(50))).wants(GRACE_PERIOD, 30).knows(marked(2, "Succeeded", "other"));
        w.on(UpdateService, json!({ "service": after })).run(&mut it, step).is(if writes.len() > 1 {
            "wait 1"
        } else {
            DONE
        });
        assert_eq!(w.writes(), writes);
    }
}

#[test]
fn a_service_that_is_gone_is_replaced_only_under_another_name_and_never_by_adoption() {
    let gone = |w: &mut World| fresh(w.refuses(TagResource, "The service was not found").at(1400));
    gone(world().wants("ServiceName", "new")).is("ok Replace(*ServiceName*");
    gone(world().wants("ServiceName", ())).is("fail *give it a new ServiceName.");
    gone(world().wants("Role", "other")).is("fail *give it a new ServiceName.");
    gone(world().wants("ServiceName", "new").wants("AdoptExisting", true)).is("fail *give it a new ServiceName.");
    gone(world().wants("ServiceName", "new").keeps("KeepLiveImages", json!([{ "ContainerName": "app" }])))
        .is("fail *the old service is gone*");
}
