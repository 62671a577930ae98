//! Create, with adoption, and the custom form's report or removal of a new service.

use super::*;
use crate::machine::bearing::Bearing;
use crate::machine::create::{Create, Phase};
use crate::machine::discard::Discard;
use crate::machine::report::Report;

type State = (Create, Bearing);

fn create(state: &mut State, s: &Scene) -> Step<String> {
    state.0.step(s, &mut state.1)
}

fn fresh() -> State {
    (Create::new(None), Bearing::default())
}

fn young() -> Value {
    running([starting(2)]).with("createdAt", 1001)
}

fn creating() -> World {
    let mut w = world();
    w.doing(Action::Create).on(CreateService, json!({ "service": young() }));
    w
}

fn sent_owner(w: &World) -> Option<Owner> {
    Owner::from_tags(&Live::new(w.input(CreateService).clone()).tags())
}

#[test]
fn a_service_is_created_with_our_mark_and_followed_until_it_is_up() {
    let (w, state) = (&mut creating(), &mut fresh());
    w.wants("LaunchType", "EC2").run(state, create).is("wait 1 Creating the service web.");
    assert_eq!(w.input(CreateService)["clientToken"], w.request.token);
    assert_eq!(sent_owner(w), Some(Owner { launched_as: Some("EC2".into()), ..w.mine() }));
    assert_eq!(state.0.service.as_deref(), Some(ARN));
    w.owns(young()).run(state, create).is("wait 2 0 of 2 tasks of web:2 are running.");
    w.owns(released()).run(state, create).is("ok");
    assert_eq!(w.sent, []);
}

#[test]
fn our_mark_gives_way_to_the_users_fiftieth_tag() {
    for (count, is_marked) in [(49, true), (50, false)] {
        let tags: Value = user_tags(count).keys().map(|key| json!({ "Key": key, "Value": "v" })).collect();
        let w = &mut creating();
        w.wants("Tags", tags).run(&mut fresh(), create).is("wait 1 Creating*");
        assert_eq!(sent_owner(w).is_some(), is_marked);
    }
}

#[test]
fn a_late_delivery_that_cannot_see_the_stack_does_not_bring_back_a_service_made_and_deleted_since_its_request() {
    for (created, expected) in [(991, "fail *deleted since."), (989, "wait 1 Creating*")] {
        let w = &mut creating();
        w.custom().denies(DescribeStacks).request.issued = Some(990.0);
        w.shows(steady().status("INACTIVE").with("createdAt", created)).run(&mut fresh(), create).is(expected);
    }
}

#[test]
fn a_namesake_is_followed_if_ours_awaited_if_draining_and_otherwise_refused() {
    let (taken, sent) = ("fail ServiceName: a service called web exists*AdoptExisting*", "wait 1 Creating*");
    let short = |created| steady().with("serviceArn", SHORT_ARN).with("createdAt", created);
    let mine = world().mine().to_tags();
    for (service, expected, sends) in [
        (young().tagged(mine.clone()), sent, false),
        (young().tagged(mine).status("DRAINING"), "fail *deleted since.", false),
        (steady().status("INACTIVE"), sent, true),
        (steady().status("DRAINING"), "wait 4 *finish draining.", false),
        (steady().with("createdAt", 1000), taken, false),
        (young(), sent, true),
        (young().tagged(user_tags(1)), taken, false),
        (young().tagged(user_tags(49)).tagged(anothers()), taken, false),
        (steady().tagged(user_tags(50)), sent, true),
        (short(-199), sent, true),
        (short(-200), taken, false),
    ] {
        let w = &mut creating();
        w.shows(service).run(&mut fresh(), create).is(expected);
        assert_eq!(w.writes() == [CreateService], sends);
    }
}

#[test]
fn a_refusal_that_may_pass_is_sat_out_for_a_while() {
    for (code, message, span, during, after) in [
        ("Invalid", "not idempotent", 10, "wait 2", "fail ServiceName*"),
        ("Invalid", "Unable to assume the service linked role", 120, "wait 4 *needs*", "fail *linked role"),
        ("ClusterNotFoundException", "none", 10, "wait 4 *needs*", "fail *none"),
        ("Invalid", "still Draining", 999, "wait 4 *draining.", "wait 4 *draining."),
        ("Invalid", "bad port", 9, "fail *bad port", "fail *bad port"),
    ] {
        let (w, state) = (&mut creating(), &mut fresh());
        w.errs(CreateService, "", code, message).run(state, create).is(during);
        w.at(999 + span).run(state, create).is(during);
        w.at(1000 + span).run(state, create).is(after);
    }
}

#[test]
fn an_account_with_short_arns_gets_one_more_try_without_tags() {
    let (w, state) = (&mut creating(), &mut fresh());
    w.refuses(CreateService, "Long arn format must be enabled").step(state, create).is("again");
    w.step(state, create).is("fail *Long arn*");
    assert_eq!(sent_owner(w), None);
}

#[test]
fn a_cancelled_create_first_looks_for_what_an_unanswered_call_may_have_made() {
    let (w, state) = (&mut creating(), &mut fresh());
    w.request.resource.stack_id = Some("arn:aws:cloudformation:us-east-1:123456789012:stack/shop/1".into());
    w.custom().stack("CREATE_IN_PROGRESS", 990).faults(CreateService).run(state, create).is("trouble");
    w.stack("ROLLBACK_IN_PROGRESS", 990).at(1008).run(state, create).is("wait 2 *show the new service.");
    assert_eq!(w.input(UntagResource)["resourceArn"], "arn:aws:ecs:us-east-1:123456789012:service/shop/web");
    w.answers(UntagResource, "ResourceNotFoundException").run(state, create).is("wait 2 Looking for the service*");
    w.at(1360).run(state, create).is("fail *rolled back or deleted*");
    assert!(w.sent.iter().all(|call| call.input["tagKeys"] == json!(["ecs-delta:probe"])));
}

#[test]
fn a_service_under_an_external_controller_has_no_tasks_to_wait_for() {
    let w = &mut creating();
    w.on(CreateService, json!({ "service": young().with("deploymentController.type", "EXTERNAL") }));
    w.run(&mut fresh(), create).is("ok");
    w.on(CreateService, json!({})).run(&mut fresh(), create).is("fail *deleted since.");
}

#[test]
fn an_inactive_task_definition_is_revived_for_a_create_only_on_request() {
    let w = &mut creating();
    w.on(DescribeTaskDefinition, json!({ "taskDefinition": { "status": "INACTIVE", "family": "web" } }));
    w.errs(DescribeTaskDefinition, r#""web""#, "ClientException", "none");
    w.on(RegisterTaskDefinition, json!({ "taskDefinition": { "taskDefinitionArn": "web:9" } }));
    for (revives, expected) in [(false, "web:2"), (true, "web:9")] {
        w.wants("Rollout.ReviveTaskDefinition", revives).run(&mut fresh(), create).is("wait 1 Creating*");
        assert_eq!(w.input(CreateService)["taskDefinition"], expected);
    }
}

fn under_way(replaces: Option<Option<i64>>) -> (World, State) {
    let (mut w, mut state) = (creating(), (Create::new(replaces), Bearing::default()));
    w.custom().stack("UPDATE_IN_PROGRESS", 990).run(&mut state, create).is("wait 1 Creating*");
    w.owns(young());
    (w, state)
}

#[test]
fn a_custom_create_marks_its_service_as_reported_before_it_answers() {
    let (mut w, mut state) = under_way(None);
    w.owns(released()).run(&mut state, create).is("ok");
    assert_eq!(w.owner().reported, Some(true));

    let (mut w, mut state) = under_way(None);
    w.crashes(5, 2).run(&mut state, create).is("fail web:2 failed 5 times: No image.");
    assert!(w.owner().reported == Some(false) && state.0.failure().is_some() && w.writes().is_empty());
}

#[test]
fn a_failed_replacement_removes_its_new_service() {
    let (mut w, mut state) = under_way(Some(None));
    w.crashes(5, 2).run(&mut state, create).is("wait 1 Deleting the service web.");
    assert!(matches!(state.0.phase, Phase::Discarding(_)) && state.0.failure().is_some());
    w.becomes(young().status("INACTIVE")).run(&mut state, create).is("fail web:2 failed*The new service is removed.");
}

#[test]
fn a_custom_create_asks_every_fifteen_seconds_whether_it_is_still_awaited() {
    for (replaces, cause) in [(None, "rolled back or deleted"), (Some(None), "is rolling back")] {
        let (mut w, mut state) = under_way(replaces);
        w.stack("UPDATE_ROLLBACK_IN_PROGRESS", 990).at(1014).run(&mut state, create).is("wait 4 0 of 2*");
        w.at(1015).run(&mut state, create).is("wait 1 Deleting*");
        assert!(state.0.failure().unwrap().message.contains(cause));
    }
}

#[test]
fn a_service_that_another_delivery_has_reported_is_left_to_it() {
    let (mut w, mut state) = under_way(Some(None));
    w.tagged(Owner { reported: Some(true), ..world().mine() }.to_tags());
    w.crashes(5, 2).run(&mut state, create).is("ok *another delivery of this request has reported it.");
}

#[test]
fn adoption_writes_only_tags_and_says_where_the_template_differs() {
    let (w, state) = (&mut creating(), &mut fresh());
    w.wants("AdoptExisting", true).run(state, create).is("fail AdoptExisting: there is no ACTIVE service web*");
    w.shows(steady()).denies(TagResource).run(state, create).is("fail TagResource*");
    assert_eq!(state.0.service, None);
    w.mends(TagResource).run(state, create).is("ok Adopted web as it is. The template differs in TaskDefinition;*");
    assert!(w.owner().adopted && w.writes().is_empty() && state.0.service.as_deref() == Some(ARN));
    w.becomes(released()).run(state, create).is("ok Adopted web, which matches the template.");
    assert_eq!(w.sent, []);
}

fn report(it: &mut Report, s: &Scene) -> Step {
    it.step(s, &place())
}

#[test]
fn a_contested_report_is_read_back() {
    let (w, contested) = (&mut creating(), &mut Report::new(None, true));
    w.at(1008).step(contested, report).is("wait 2 *show the service.");
    w.owns(released()).lagging().step(&mut Report::new(None, false), report).is("ok");
    w.step(contested, report).is("reread");
    w.at(1024).step(contested, report).is("wait 2 *latest tags.");
    w.tagged(Owner { reported: Some(true), ..world().mine() }.to_tags()).step(contested, report).is("ok");
    w.owns(released()).denies(TagResource).step(&mut Report::new(None, true), report).is("ok");
}

#[test]
fn success_is_not_reported_for_a_service_that_another_delivery_is_removing() {
    let given_up = "fail Another delivery*";
    for (operation, discarding, expected) in [(ME, true, given_up), (ME, false, "ok"), ("other", true, "ok")] {
        let flag = Flag {
            operation: operation.into(),
            edit: "e".into(),
            sent: 1.0,
            nonce: "n".into(),
            discarding,
            undoing: None,
        };
        let w = &mut creating();
        w.owns(released()).tagged(flag.to_tags(&Tags::new()).unwrap());
        w.step(&mut Report::new(None, false), report).is(expected);
    }
    let w = &mut creating();
    w.owns(released().status("DRAINING")).step(&mut Report::new(None, false), report).is(given_up);
    w.step(&mut Report::new(Some(Failure::unstable("Broken.")), false), report).is("fail Broken.");
    assert_eq!(w.sent, []);
}

fn discard(it: &mut Discard, s: &Scene) -> Step {
    it.step(s, &place())
}

fn discarding() -> Discard {
    Discard::new(Failure::unstable("Broken."), 1000.0)
}

#[test]
fn a_new_service_that_may_be_in_use_is_never_removed() {
    let mine = || young().tagged(world().mine().to_tags());
    for (service, fate) in [
        (mine().event(1003, "steady state"), "left running: it has been healthy*"),
        (mine().tagged(noted(journal("later"))), "left running: it may be in use already."),
        (young().tagged(Owner { reported: Some(false), ..world().mine() }.to_tags()), "it may be in use already."),
        (young().tagged(anothers()), "left running: without our tags*"),
        (mine().tagged(user_tags(49)), "left running: without our tags*"),
        (mine().status("INACTIVE"), "is removed."),
    ] {
        let w = &mut creating();
        w.shows(service).run(&mut discarding(), discard).is(&format!("fail Broken. *{fate}"));
        assert_eq!(w.writes(), []);
    }
}

#[test]
fn removing_a_new_service_gets_fifteen_minutes() {
    let (w, it) = (&mut creating(), &mut discarding());
    w.at(1008).run(it, discard).is("wait 2 ECS does not show it yet.");
    w.at(1901).run(it, discard).is("fail Broken. *left running: ECS does not show it yet.");
    w.owns(young().status("DRAINING")).at(1008).run(&mut discarding(), discard).is("wait 4 *is draining*");
    w.at(1900).owns(young()).run(it, discard).is("wait 1 Deleting*");
    assert!(Flag::from_tags(&w.tags()).unwrap().discarding);
    w.at(1901).run(it, discard).is("fail Broken. Cleaning up had not finished: *draining*");
}

#[test]
fn a_replacement_is_still_one_after_a_hand_over() {
    use crate::machine::create::Create;
    for replaces in [None, Some(None), Some(Some(4))] {
        let stored = serde_json::to_string(&Create::new(replaces)).unwrap();
        assert_eq!(serde_json::from_str::<Create>(&stored).unwrap().replaces, replaces);
    }
}

#[test]
fn an_arn_is_announced_only_where_no_other_service_is_known_to_have_it() {
    let announced = |w: &mut World| {
        let state = &mut fresh();
        w.run(state, create).is("*");
        state.0.announce(&w.request, PREFIX);
        state.0.announced.clone()
    };
    assert_eq!(announced(creating().throttles(CreateService)).as_deref(), Some(ARN));
    assert_eq!(announced(creating().shows(steady().status("DRAINING"))).as_deref(), Some(ARN));
    assert_eq!(announced(creating().throttles(DescribeServices)), None);
    assert_eq!(announced(creating().refuses(CreateService, "Creation of service was not idempotent.")), None);
    assert!(announced(creating().throttles(DescribeServices).wants("ServiceName", ())).is_some());
    assert_eq!(announced(creating().wants("AdoptExisting", true).wants("ServiceName", ())), None);
}

#[test]
fn a_namesake_that_takes_an_announced_arn_is_marked_so_that_delete_spares_it() {
    for (announced, service, is_marked) in
        [(true, steady(), true), (false, steady(), false), (true, steady().tagged(anothers()), false)]
    {
        let (w, state) = (&mut creating(), &mut fresh());
        state.0.announced = announced.then(|| ARN.into());
        w.shows(service).run(state, create).is("fail ServiceName: *exists*");
        assert_eq!((w.sent.len(), &state.0.announced), (usize::from(is_marked), &None));
    }
}

#[test]
fn a_create_announces_only_a_name_that_is_generated_or_has_been_seen_free() {
    let announced = |w: &mut World| {
        let mut progress = w.begin();
        let _ = w.throttles(CreateService).throttles(TagResource).invoke(&mut progress);
        progress.announce(&w.request, PREFIX);
        progress.identifier().map(String::from)
    };
    assert_eq!(announced(&mut creating()).as_deref(), Some(ARN));
    assert_eq!(announced(creating().throttles(DescribeServices)), None);
    assert_eq!(announced(creating().shows(steady())), None);
    assert_eq!(announced(creating().wants("AdoptExisting", true).shows(steady())), None);
    let generated = announced(creating().wants("ServiceName", ()).throttles(DescribeServices));
    assert!(generated.is_some_and(|arn| arn.starts_with(&format!("{PREFIX}:service/shop/prod-Web-"))));
}

#[test]
fn a_create_that_has_seen_its_service_deleted_never_makes_it_again() {
    let (w, state) = (&mut creating(), &mut fresh());
    w.owns(young().status("INACTIVE")).throttles(ListTasks).run(state, create).is("wait 2 *why the tasks stopped.");
    let w = &mut creating();
    w.run(state, create).is("wait 1 Waiting for ECS to show the deleted service.");
    w.at(1360).run(state, create).is("fail *deleted*");
    assert_eq!(w.sent, []);
}

#[test]
fn a_namesake_that_was_made_and_deleted_since_the_request_is_ours_only_if_the_stack_cannot_say() {
    let gone = || young().status("INACTIVE");
    let is_made = |w: &mut World| {
        let _ = w.shows(gone()).run(&mut fresh(), create);
        w.writes() == [CreateService]
    };
    assert!(is_made(&mut creating()));
    assert!(is_made(creating().custom().stack("CREATE_IN_PROGRESS", 990)));
    assert!(!is_made(creating().custom()));
}
